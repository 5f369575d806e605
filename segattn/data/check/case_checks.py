"""The checks of one case alone, and the summary of it that the checks of the whole dataset compare."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from segattn.data.cases import Case
from segattn.data.reading import read_scan
from segattn.data.reference import read_reference
from segattn.errors import InputError, Problem, collect_problems, warn
from segattn.io import read_mask, read_volume, segment_names
from segattn.runtime.choices import GridMismatch
from segattn.volumes.geometry import Orientation, Shape, Volume
from segattn.volumes.hounsfield import Scale, intensity_scale
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import by_affine
from segattn.volumes.units import pixel_mm2

Measure = Callable[[Volume, np.ndarray], Any]

# Whole scans are worked through in pieces of about this many voxels, so that no step copies one.
_PIECE_VOXELS = 1 << 20


@dataclass(frozen=True)
class CaseSummary:
    """A readable case, without its voxels. Axes are in the canonical order.

    Attributes:
        digest: A hash of the image's voxels and its header's affine, whatever its storage order and type.
        mask_digest: A hash of the mask's values on the image's grid, and of the labels that were not drawn.
        label_voxels: How many voxels hold each value that occurs in the mask, 0 included.
        segment_names: The names that the mask's own file gives to those values.
        pixel_mm2: The area of a pixel, if the scan is a single slice.
        intensities: The lowest and the highest finite value of each channel.
        scales: What each channel would be as a CT.
        calibrated: Whether the voxels' size is known. If it is not, `spacing_mm` and `voxel_ml` count pixels.
        resized: Whether that size comes from elsewhere than the header's affine, and so is no part of `digest`.
        measured: What the caller's `measure` returned.
    """

    case: Case
    digest: str
    mask_digest: str
    label_voxels: dict[int, int]
    segment_names: dict[int, str]
    shape: Shape
    spacing_mm: tuple[float, ...]
    voxel_ml: float
    pixel_mm2: float | None
    intensities: tuple[tuple[float, float], ...]
    scales: tuple[Scale, ...]
    calibrated: bool
    resized: bool
    measured: Any = None

    @property
    def channels(self) -> int:
        return len(self.intensities)

    def voxels(self, name: str, labels: LabelMap) -> int:
        """The size of a label here. It is 0 if the label counts as not drawn, whatever the mask holds."""
        values = [] if name in self.case.not_drawn else labels.values_of(name, self.label_voxels)
        return sum(self.label_voxels[value] for value in values)

    def labels_held(self, labels: LabelMap) -> frozenset[str]:
        return frozenset(name for name in labels.names if self.voxels(name, labels))

    @property
    def finest_mm(self) -> float:
        """The finest spacing, apart from the depth of a single slice, which is often nominal."""
        return min((mm for mm, size in zip(self.spacing_mm, self.shape, strict=True) if size > 1), default=1.0)

    @property
    def width_mm(self) -> float:
        """The longest side of the scan, likewise."""
        return max((mm * size for mm, size in zip(self.spacing_mm, self.shape, strict=True) if size > 1), default=1.0)


def check_case(
    case: Case,
    dataset_labels: LabelMap | None,
    grid_mismatch: GridMismatch,
    measure: Measure | None,
    channels: int | None = None,
    labels: LabelMap | None = None,
) -> tuple[CaseSummary | None, list[Problem]]:
    """The summary of a case, None if it cannot be used, and all that is wrong with its files."""
    with collect_problems() as problems:
        image = read_scan(case, channels)
        mask = read_reference(case, image, dataset_labels, grid_mismatch, labels)
        return _summarise(case, image, mask, measure), problems
    # The first fault hid the files after it, and the user should not find theirs one run at a time.
    refused = {problem.file for problem in problems if problem.severity == "error"}
    masks = case.masks if case.structures is None else ()
    for read, paths in ((read_volume, case.images), (partial(read_mask, threshold=case.mask_threshold), masks)):
        for path in paths:
            if str(path) not in refused:
                with collect_problems() as more:
                    read(path)
                problems += more
    return None, problems


def _summarise(case: Case, image: Volume, mask: np.ndarray, measure: Measure | None) -> CaseSummary:
    intensities = tuple(finite_range(channel) for channel in image.array)
    label_voxels = _count_values(mask)
    mask_range = min(label_voxels), max(label_voxels)
    # The file of each channel. A colour picture holds all of them.
    files = case.images if len(case.images) == len(intensities) else [case.images[0]] * len(intensities)
    for index, (file, (low, high)) in enumerate(zip(files, intensities, strict=True)):
        if low == high:
            what = "the image" if len(intensities) == 1 else f"channel {index}"
            warn(f"Every finite voxel of {what} is {low:g}.", "Check that it was exported whole.", file)
        elif (low, high) == mask_range and np.array_equal(image.array[index], mask):
            raise InputError(
                f"The label holds the same voxels as the image, {file}.",
                "Check the paths: one file seems to be given as both.",
                case.masks[0],
            )
    orientation = Orientation.of(image.affine)
    grid = orientation.apply_to_grid(image.grid)
    # Headers in two orientations agree only to float32, hence the rounding. Adding 0 turns -0 into 0.
    unsized = by_affine(image)
    affine = orientation.apply_to_grid(unsized.grid).affine
    geometry = np.concatenate([affine[:3, :3].round(4).ravel(), affine[:3, 3].round(2)]) + 0.0
    mask_type = np.result_type(*map(np.min_scalar_type, mask_range))
    mask_salt = "\n".join([mask_type.str, *case.not_drawn]).encode(errors="replace")
    names = segment_names(case.mask) if case.mask and case.structures is None else {}
    return CaseSummary(
        case,
        _digest(orientation.apply(image.array), np.dtype(np.float32), geometry.tobytes()),
        _digest(orientation.apply(mask[None]), mask_type, mask_salt),
        label_voxels,
        {value: name for value, name in names.items() if value in label_voxels},
        grid.shape,
        tuple(grid.spacing_mm.tolist()),
        grid.voxel_ml,
        pixel_mm2(grid),
        intensities,
        tuple(map(intensity_scale, image.array)),
        image.calibrated,
        unsized is not image,
        measure(image, mask) if measure else None,
    )


def finite_range(channel: np.ndarray) -> tuple[float, float]:
    low, high = float(channel.min()), float(channel.max())
    if np.isfinite(high - low):
        return low, high
    finite = channel[np.isfinite(channel)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _count_values(mask: np.ndarray) -> dict[int, int]:
    counts: Counter[int] = Counter()
    flat = mask.ravel(order="K")
    for start in range(0, flat.size, _PIECE_VOXELS):
        piece = flat[start : start + _PIECE_VOXELS]
        values, voxels = np.unique(piece[piece != 0], return_counts=True)
        counts.update(dict(zip(values.tolist(), voxels.tolist(), strict=True)))
    counts[0] = mask.size - counts.total()
    return {value: count for value, count in sorted(counts.items()) if count}


def _digest(array: np.ndarray, dtype: np.dtype, salt: bytes) -> str:
    digest = hashlib.sha256(repr(array.shape).encode() + salt)
    step = max(1, _PIECE_VOXELS // (array.shape[1] * array.shape[2]))
    for channel in array:
        for start in range(0, channel.shape[2], step):
            # Transposed, which is the order that most files are stored in.
            with np.errstate(over="ignore"):
                digest.update(np.ascontiguousarray(channel[:, :, start : start + step].T, dtype).data)
    return digest.hexdigest()
