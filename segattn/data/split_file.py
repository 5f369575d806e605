"""The folds in a file of the user's, such as nnU-Net's `splits_final.json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from segattn.runtime.limits import reading_json
from segattn.runtime.outputs import json_text

# How many folds are drawn where one is asked for and their number is not given.
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """The names of the cases on each side."""

    training: list[str]
    validation: list[str]


def read_folds(file: Path) -> list[Fold]:
    def names(listed: list) -> list[str]:
        return list(dict.fromkeys(map(str, listed)))

    remedy = 'Give JSON with an entry for each fold, as in [{"train": ["a", "b"], "val": ["c"]}].'
    with reading_json(file, "This is not a list of up to 100 splits with cases to train on.", remedy) as entries:
        folds = [Fold(names(entry["train"]), names(entry["val"])) for entry in entries]
        if not 0 < len(folds) <= 100 or not all(fold.training for fold in folds):
            raise ValueError("no folds, too many, or an empty one")
    return folds


def folds_text(folds: Iterable[Fold]) -> str:
    """The folds as `read_folds` and nnU-Net read them."""
    return json_text([{"train": fold.training, "val": fold.validation} for fold in folds])
