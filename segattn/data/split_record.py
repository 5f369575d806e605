"""A run's `split.json`: its folds, and the hashes by which its cases are recognised later."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from segattn.data.splits import Fold, fold_cases
from segattn.errors import listing
from segattn.runtime.limits import reading_json

SPLIT = "split.json"


@dataclass(frozen=True)
class SplitRecord:
    """How a run's cases were split.

    Attributes:
        folds: The cases on each side of each fold.
        scans: The hash of each case's scan.
        masks: The hash of each case's mask.
        inherited: The hashes of the scans that the starting weights were trained on.
        sizes: The spacing of each scan whose size is no part of its hash.
    """

    folds: list[Fold]
    scans: dict[str, str]
    masks: dict[str, str]
    inherited: frozenset[str]
    sizes: dict[str, list[float]]

    @classmethod
    def read(cls, run: Path) -> "SplitRecord | None":
        """The record in a run's folder, or None if there is none."""
        if not (run / SPLIT).is_file():
            return None
        cause = "The run's record of its split is damaged."
        with reading_json(run / SPLIT, cause, "Restore it, or move it away.") as stored:
            folds = [Fold(fold["training"], fold["validation"]) for fold in stored.get("folds", [stored])]
            scans = stored["content_hashes"]
            if not fold_cases(folds) <= scans.keys():
                raise ValueError("a case has no hash")
            return cls(
                folds,
                scans,
                stored["mask_hashes"],
                frozenset(stored["inherited_hashes"]),
                stored.get("spacings_mm", {}),
            )

    def to_json(self) -> dict[str, Any]:
        sides = asdict(self.folds[0]) if len(self.folds) == 1 else {"folds": [asdict(fold) for fold in self.folds]}
        hashes = {"content_hashes": self.scans, "mask_hashes": self.masks, "inherited_hashes": sorted(self.inherited)}
        return sides | hashes | {"spacings_mm": self.sizes}

    def trained_on(self, fold: int) -> frozenset[str]:
        """The hashes of all scans that this fold's weights were trained on."""
        return self.inherited | {self.scans[name] for name in self.folds[fold].training}

    def differences(self, scans: dict[str, str], masks: dict[str, str], sizes: dict[str, list[float]]) -> list[str]:
        """In words, how the cases with these hashes differ from the recorded ones."""
        both = scans.keys() & self.scans.keys()
        changes = {
            "cases are new": scans.keys() - both,
            "cases are gone": self.scans.keys() - both,
            "scans have changed": {name for name in both if scans[name] != self.scans[name]},
            "masks have changed": {name for name in both if masks[name] != self.masks.get(name)},
            "scans have another voxel size": {name for name in both if sizes.get(name) != self.sizes.get(name)},
        }
        return [f"these {what}: {listing(sorted(names), 3)}" for what, names in changes.items() if names]
