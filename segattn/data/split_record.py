"""A run's `split.json`: its folds, and the hashes by which its cases are recognised later."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from segattn.data.splits import Fold
from segattn.errors import InputError
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text

SPLIT = "split.json"
_NAMED = 3


@dataclass(frozen=True)
class SplitRecord:
    """`scans` and `masks` are hashes by case. `inherited` are those of scans that the starting weights had seen."""

    folds: list[Fold]
    scans: dict[str, str]
    masks: dict[str, str]
    inherited: frozenset[str] = frozenset()

    @classmethod
    def read(cls, run: Path) -> "SplitRecord | None":
        """None for a folder that has no such record."""
        if not (run / SPLIT).is_file():
            return None
        try:
            stored = json.loads(read_text(run / SPLIT, MAX_MANIFEST_BYTES))
            folds = [Fold(fold["training"], fold["validation"]) for fold in stored.get("folds", [stored])]
            record = cls(folds, stored["content_hashes"], stored["mask_hashes"], frozenset(stored["inherited_hashes"]))
            if {name for fold in folds for name in fold.training + fold.validation} <= record.scans.keys():
                return record
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise InputError("The run's record of its split is damaged.", "Restore it, or move it away.", run / SPLIT)

    def to_json(self) -> dict[str, Any]:
        sides = asdict(self.folds[0]) if len(self.folds) == 1 else {"folds": [asdict(fold) for fold in self.folds]}
        hashes = {"content_hashes": self.scans, "mask_hashes": self.masks, "inherited_hashes": sorted(self.inherited)}
        return sides | hashes

    def trained_on(self, fold: int) -> frozenset[str]:
        return self.inherited | {self.scans[name] for name in self.folds[fold].training}

    def differences(self, scans: dict[str, str], masks: dict[str, str]) -> list[str]:
        """In words, how other data departs from the recorded."""
        both = scans.keys() & self.scans.keys()
        changes = {
            "cases are new": scans.keys() - both,
            "cases are gone": self.scans.keys() - both,
            "scans have changed": {name for name in both if scans[name] != self.scans[name]},
            "masks have changed": {name for name in both if masks[name] != self.masks.get(name)},
        }
        return [
            f"these {what}: {', '.join(sorted(names)[:_NAMED])}"
            + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
            for what, names in changes.items()
            if names
        ]
