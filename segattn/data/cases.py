"""What a dataset is once its files are found, whatever their layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from segattn.errors import Problem
from segattn.runtime.choices import SpacingFrom
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import VoxelSize

Split = Literal["train", "validation", "test"]
# What cases are looked for. Prediction needs no masks, and evaluation needs no scans.
Use = Literal["training", "prediction", "evaluation"]

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Case:
    """One scan and, for training, its reference.

    Attributes:
        name: Unique in its dataset, and safe as a file name.
        images: The files whose channels, in this order, make up the scan. A reference to score against may have none.
        mask: The label map, where there is one file.
        organ_masks: Otherwise one binary mask for each label, by the label's name.
        structures: If `mask` holds named structures, those that make up each label that it has.
        group: The patient. A group stays on one side of every split; None stands for a group of one.
        split: Where the user put the case; None leaves it to the seeded split. Test cases are never read.
        spacing_mm: The voxels' size as the user gave it, which outranks the files.
        spacing_from: With "affine", a size that the files state anywhere else is not used.
        group_guessed: Whether the group was only read from the name, and so is no ground for a refusal.
        suv: Whether DICOM PET series are read in SUV; None in a dataset without any.
        not_drawn: The labels that nobody drew here. A layout gives the user's own words, and `requested_dataset`
            turns them into names.
        mask_threshold: If the masks are soft, the value from which a voxel is inside.
    """

    name: str
    images: tuple[Path, ...]
    mask: Path | None = None
    organ_masks: Mapping[str, Path] = field(default_factory=dict)
    group: str | None = None
    split: Split | None = None
    spacing_mm: VoxelSize | None = None
    spacing_from: SpacingFrom = "auto"
    group_guessed: bool = False
    suv: bool | None = None
    structures: Mapping[str, tuple[str, ...]] | None = None
    not_drawn: tuple[str, ...] = ()
    mask_threshold: float | None = None

    @property
    def organs(self) -> list[str] | None:
        """The labels that have a mask of their own, as a file or as structures. None for a label map."""
        if self.structures is not None:
            return list(self.structures)
        return None if self.mask else list(self.organ_masks)

    @property
    def file(self) -> str:
        """The file by which a message points to the case."""
        return str((*self.images, *self.masks)[0])

    @property
    def masks(self) -> tuple[Path, ...]:
        """The files of the reference."""
        return (self.mask,) if self.mask else tuple(self.organ_masks.values())


# The cases that could be put together from some files, and what is wrong with the others.
FoundCases = tuple[list[Case], list[Problem]]


@dataclass(frozen=True)
class Dataset:
    """Labelled cases, with what their layout declares about them.

    Attributes:
        path: The folder or manifest that the user named.
        cases: Those that have all their files, sorted by name.
        channels: The channels' names; empty where the layout gives none. A column or pattern has one name
            even if its files hold several channels, as colour pictures do.
        labels: The labels that the layout declares, if any.
        problems: What was wrong with the layout, such as an image without a label.
        structure_names: By case, the names of the structures in its mask, where that has any.
    """

    path: Path
    cases: Sequence[Case]
    channels: tuple[str, ...] = ()
    labels: LabelMap | None = None
    problems: Sequence[Problem] = ()
    structure_names: Mapping[str, Sequence[str]] = field(default_factory=dict)


def organ_labels(organs: Iterable[str], file: Path) -> LabelMap | None:
    """The values 1 to n for the organs, in the order of their names; None without any."""
    values = {organ: value for value, organ in enumerate(sorted(organs), start=1)}
    return LabelMap.parse(values, file) if values else None
