"""The checkpoints of an nnU-Net folder. They are pickles, so only torch's restricted loader reads them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from segattn.errors import InputError, refusing_os_errors, unknown_name, warn

_NUMPY_NAMES = (
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)
# What DDP and torch.compile put before the name of each weight.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")


class _Unread:
    """Takes the place of NumPy's numbers in a checkpoint's log, so that the file cannot even call NumPy."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


@dataclass(frozen=True)
class Checkpoint:
    """What a fold's file says. `mirror_axes` counts the axes of nnU-Net's patch. `labels` may have been left out."""

    file: Path
    configuration: str
    trainer: str
    labels: dict[str, Any]
    mirror_axes: list[int]
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, file: Path) -> "Checkpoint":
        stored = _load(file)
        try:
            return cls(
                file,
                str(stored["init_args"]["configuration"]),
                str(stored["trainer_name"]),
                dict(stored["init_args"].get("dataset_json", {}).get("labels", {})),
                [int(axis) for axis in stored.get("inference_allowed_mirroring_axes") or ()],
                {_WRAPPERS.sub("", name): weight.float() for name, weight in stored["network_weights"].items()},
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            raise InputError("This is no checkpoint of nnU-Net v2.", "Give a file that it wrote.", file) from None


def find_checkpoints(folder: Path, name: str, folds: Sequence[int | str]) -> list[Path]:
    """The files of these folds. By default, those of the numbered folds, or else that of `fold_all`."""
    with refusing_os_errors():
        found = {path.name.removeprefix("fold_"): path / name for path in sorted(folder.glob("fold_*/"))}
    for fold in map(str, folds):
        if fold not in found:
            raise unknown_name("fold", fold, found, folder)
    if folds:
        return [found[fold] for fold in dict.fromkeys(map(str, folds))]
    finished = {fold: file for fold, file in found.items() if file.is_file()}
    numbered = [file for fold, file in finished.items() if fold.isdigit()]
    if not numbered and "all" not in finished:
        remedy = "If the training did not finish, name another file, as in --checkpoint checkpoint_best.pth."
        raise InputError(f"No fold_* folder here holds a {name}.", remedy, folder)
    if unfinished := [fold for fold in found if fold.isdigit() and fold not in finished]:
        warn(f"Fold {', '.join(unfinished)} has no {name}, and is left out.", file=folder)
    return numbered or [finished["all"]]


def _load(file: Path) -> Any:
    allowed: list[Any] = [(_Unread, name) for name in _NUMPY_NAMES]
    with refusing_os_errors("read the checkpoint"), file.open("rb") as stream:
        try:
            with torch.serialization.safe_globals(allowed):
                return torch.load(stream, map_location="cpu", weights_only=True)
        except MemoryError:
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            if unsafe := re.search(r"GLOBAL (\S+)", str(error)):
                cause = f"The checkpoint holds a {unsafe[1]!r}, and loading that could run code."
                raise InputError(
                    cause, "Ask its author for one that holds only tensors and plain values.", file
                ) from None
            raise InputError("The checkpoint is damaged.", "Copy or download it again.", file) from None
