"""Which way nnU-Net's axes ran through the patient. It takes voxels in the order in which a file stores them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from segattn.errors import InputError, unknown_name, warn
from segattn.inference.nnunet.plans import Configuration
from segattn.io import read_volume
from segattn.io.coordinates import FLIP_LPS
from segattn.volumes.geometry import Orientation, is_oriented

T = TypeVar("T")

# By nnU-Net's reader, the affine that segattn gives to what it returns. None where that depends on the file.
_AFFINES = {
    "SimpleITKIO": None,
    "NibabelIO": None,
    "SimpleITKIOWithReorient": np.eye(4),
    "NibabelIOWithReorient": np.eye(4),
    "NaturalImage2DIO": FLIP_LPS,
    "Tiff3DIO": FLIP_LPS,
}
# A scan's spacing may stray this far from the median of the training scans, before it seems to be none of them.
_SPACING_FACTOR = 3


@dataclass(frozen=True)
class Axes:
    """Canonical axis n is nnU-Net's axis `sources[n]`. A 2D network lacks nnU-Net's axis 0.

    Attributes:
        reversed: The canonical axes that nnU-Net counted from the other end.
    """

    sources: list[int]
    reversed: list[int]
    dim: int

    @classmethod
    def of(cls, affine: np.ndarray, configuration: Configuration) -> "Axes":
        """For files with this affine. Every reader of nnU-Net gives a file's axes last to first."""
        orientation = Orientation.of(affine)
        sources = [configuration.transpose_forward.index(2 - stored) for stored in orientation.axes]
        return cls(sources, np.flatnonzero(orientation.flips).tolist(), len(configuration.patch_size))

    @property
    def slice_axis(self) -> int | None:
        return self.sources.index(0) if self.dim == 2 else None

    @property
    def of_patch(self) -> list[int]:
        """The canonical axes that the network sees."""
        return [axis for axis in range(3) if axis != self.slice_axis]

    @property
    def patch_sources(self) -> list[int]:
        """For each axis of segattn's patch, that of nnU-Net's patch."""
        return [self.sources[axis] - (3 - self.dim) for axis in self.of_patch]

    @property
    def reversed_in_patch(self) -> list[int]:
        return [index for index, axis in enumerate(self.of_patch) if axis in self.reversed]

    def canonical(self, values: list[T]) -> list[T]:
        """Values for nnU-Net's three axes, in canonical order."""
        return [values[source] for source in self.sources]

    def in_patch(self, values: list[T]) -> list[T]:
        """Values for the axes of nnU-Net's patch, in the order of segattn's."""
        return [values[source] for source in self.patch_sources]


def find_axes(configuration: Configuration, like: Path | None, file_ending: str, folder: Path) -> Axes:
    """From nnU-Net's reader if that settles them, and otherwise from a training scan."""
    reader = configuration.reader
    if reader not in _AFFINES:
        raise unknown_name("reader of nnU-Net", reader, _AFFINES, folder)
    if (affine := _AFFINES[reader]) is not None:
        if like:
            warn(f"--like is not needed, since nnU-Net's {reader} settles the orientation.", severity="note")
        return Axes.of(affine, configuration)
    if like is None:
        raise InputError(
            f"nnU-Net's {reader} takes voxels in the order of each file, and this folder does not record that order. "
            "A wrong guess would swap left and right.",
            "Pass --like with one of the training scans, as it lay in imagesTr.",
            folder,
        )
    return _axes_of_scan(like, configuration, file_ending)


def _axes_of_scan(like: Path, configuration: Configuration, file_ending: str) -> Axes:
    if not like.name.lower().removesuffix(".gz").endswith(file_ending.lower().removesuffix(".gz")):
        cause = f"The model was trained on {file_ending} files, and a scan in another format may have another order."
        raise InputError(cause, "Give one of the training scans as --like, as it lay in imagesTr.", like)
    scan = read_volume(like)
    if not is_oriented(scan):
        cause = "This scan does not say where left and right are, so the model is right only for scans stored like it."
        warn(cause, file=like)
    axes = Axes.of(scan.affine, configuration)
    grid = scan.canonical().grid
    typical = np.array(axes.canonical(list(configuration.median_spacing)))
    strays = np.abs(np.log(grid.spacing_mm / typical)) > np.log(_SPACING_FACTOR)
    if strays[np.array(grid.shape) > 1].any():
        own, usual = (" × ".join(f"{step:.3g}" for step in each) for each in (grid.spacing_mm, typical))
        cause = f"This scan has a spacing of {own} mm, where the training scans typically had {usual} mm."
        warn(cause, "Check that it is stored as they were, or the masks will be wrong.", like)
    return axes
