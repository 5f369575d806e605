"""What planning needs to know of a dataset, measured in canonical orientation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from segattn.config.plan import Extremes, TrainingRanges
from segattn.data.appearance import appearance
from segattn.data.check.case_checks import finite_range
from segattn.data.preprocess import intensity_range
from segattn.volumes.geometry import Orientation, Volume
from segattn.volumes.hounsfield import Scale, intensity_scale
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import length_text

# The intensities that are sampled from a case are shared among its labels, but each gets a minimum.
_SAMPLES_PER_CASE = 2000
_MIN_SAMPLES_PER_LABEL = 100
# A part smaller than this is taken for a slip of the pen, unless the label has no larger one.
_SPECK_VOXELS = 10
# A thumbnail has this many cells along each axis, and each cell is the mean of this many samples along each.
_THUMBNAIL_CELLS, _CELL_SAMPLES = 8, 3


@dataclass(frozen=True)
class Structure:
    """The voxels of one value or class in one case. Lengths are per axis.

    Attributes:
        voxels: Their number.
        centre_mm: Their centroid, from the middle of the scan.
        spread_mm: The standard deviation of their positions.
        chord_mm: The mean length of a straight run through the thinner of their connected parts.
        intensities: A sample (channels, n) of the scan there.
        parts: The number of their connected parts, apart from specks.
    """

    voxels: int
    centre_mm: np.ndarray
    spread_mm: np.ndarray
    chord_mm: np.ndarray
    intensities: np.ndarray
    parts: int = 1


@dataclass(frozen=True)
class LabelSize:
    """How large a label is along each axis: its length in a typical case, and its chord in the thinner cases."""

    name: str
    extent_mm: np.ndarray
    chord_mm: np.ndarray


@dataclass(frozen=True)
class Measurement:
    """What is measured of one case.

    `intensity_range` is (channels, 2), the 1st and 99th percentiles. The keys of `structures` are mask values.
    `scales` says what each channel would be as a CT, and `extremes` holds its lowest and highest finite value.
    `thumbnail` is a tiny copy of the first channel, with a mean of 0 and a deviation of 1.
    `appearance` is what the function of that name gives. `not_drawn` names the labels of which the case says nothing.
    """

    shape: tuple[int, ...]
    spacing_mm: np.ndarray
    intensity_range: np.ndarray
    structures: Mapping[int, Structure]
    calibrated: bool = True
    scales: tuple[Scale, ...] = ()
    extremes: tuple[tuple[float, float], ...] = ()
    thumbnail: np.ndarray | None = None
    not_drawn: tuple[str, ...] = ()
    appearance: np.ndarray | None = None


@dataclass(frozen=True)
class Fingerprint:
    """A dataset as the planning rules see it. The arrays `shapes` and `spacings_mm` are (cases, 3).

    `suv` says whether its DICOM PET series are read in SUV, and is None if it has none.
    """

    channels: tuple[str, ...]
    labels: LabelMap
    cases: Sequence[Measurement]
    suv: bool | None = None

    @property
    def calibrated(self) -> bool:
        return all(case.calibrated for case in self.cases)

    @property
    def shapes(self) -> np.ndarray:
        return np.array([case.shape for case in self.cases])

    @property
    def spacings_mm(self) -> np.ndarray:
        return np.array([case.spacing_mm for case in self.cases])

    @property
    def intensity_ranges(self) -> np.ndarray:
        return np.array([case.intensity_range for case in self.cases])

    @property
    def extent_mm(self) -> np.ndarray:
        """The median size of a scan along each axis."""
        return np.median(self.shapes * self.spacings_mm, axis=0)

    @property
    def single_slices(self) -> bool:
        """Whether every scan is one voxel deep along some axis."""
        return all(1 in case.shape for case in self.cases)

    @cached_property
    def label_sizes(self) -> list[LabelSize]:
        """The size of each label that some case holds."""
        sizes = []
        for name in self.labels.names:
            if present := self.present(name):
                # A rod's length is √12 times the standard deviation of the positions along it.
                extent = math.sqrt(12) * np.median([found.spread_mm for found in present], axis=0)
                sizes.append(LabelSize(name, extent, np.percentile([found.chord_mm for found in present], 25, axis=0)))
        return sizes

    def length_text(self, mm: float) -> str:
        """A length to two digits, in the dataset's unit."""
        return length_text(float(f"{mm:.2g}"), self.calibrated)

    def structures(self, name: str) -> list[Structure | None]:
        """A label's structure in each case, or None where the case lacks it or it was not drawn."""
        drawn = ({} if name in case.not_drawn else case.structures for case in self.cases)
        return [_merged([found[value] for value in self.labels.values_of(name, found)]) for found in drawn]

    def present(self, name: str) -> list[Structure]:
        """A label's structure in each case that holds it."""
        return list(filter(None, self.structures(name)))

    def one_piece_labels(self) -> list[str]:
        """The labels that are a single connected part in nine tenths of the cases that hold them."""
        parts = {name: [found.parts for found in self.present(name)] for name in self.labels.names}
        return [name for name, counts in parts.items() if counts and counts.count(1) >= 0.9 * len(counts)]

    def ranges(self) -> TrainingRanges:
        """The extremes over all cases, which a model stores."""

        def extremes(values: np.ndarray) -> Extremes:
            return [(min(column), max(column)) for column in values.T.tolist()]

        low, high = np.moveaxis(self.intensity_ranges, -1, 0)
        return TrainingRanges(
            spacing_mm=extremes(self.spacings_mm), low=extremes(low), high=extremes(high), spread=extremes(high - low)
        )


def measure(image: Volume, mask: np.ndarray, labels: LabelMap | None = None) -> Measurement:
    """Measure each value of a mask that is in the image's own order or, if the `labels` overlap, each label whole."""
    canonical = image.canonical()
    shape, spacing = canonical.grid.shape, canonical.grid.spacing_mm
    present = labels if labels and labels.overlapping else LabelMap.of_values(np.unique(mask[mask != 0]))
    codes = Orientation.of(image.affine).apply(present.encode(mask))
    samples = max(_MIN_SAMPLES_PER_LABEL, _SAMPLES_PER_CASE // max(1, len(present.classes)))
    structures = {}
    for code, box, inside in present.boxes(codes):
        voxels = int(np.count_nonzero(inside))
        centre, spread = np.array([_centre_and_spread(inside, axis) for axis in range(3)]).T
        # Count from the middle of the scan, and not from the corner of the box.
        centre += [span.start - (size - 1) / 2 for span, size in zip(box, shape, strict=True)]
        step = math.ceil(voxels / samples)
        intensities = np.array([channel[box][inside][::step] for channel in canonical.array], dtype=np.float32)
        value = int(present.decode(np.array(code)))
        chords, parts = _chords(inside)
        structures[value] = Structure(voxels, centre * spacing, spread * spacing, chords * spacing, intensities, parts)
    scales, extremes = tuple(map(intensity_scale, canonical.array)), tuple(map(finite_range, image.array))
    ranges = intensity_range(canonical)
    thumbnail = _thumbnail(canonical.array[0], *ranges[0])
    traits = appearance(canonical.array, spacing)
    return Measurement(shape, spacing, ranges, structures, image.calibrated, scales, extremes, thumbnail, (), traits)


def _thumbnail(channel: np.ndarray, low: float, high: float) -> np.ndarray:
    count = _THUMBNAIL_CELLS * _CELL_SAMPLES
    positions = [((np.arange(count) + 0.5) * size / count).astype(int) for size in channel.shape]
    samples = np.nan_to_num(channel[np.ix_(*positions)].astype(float), nan=low).clip(low, high)
    cells = samples.reshape([_THUMBNAIL_CELLS, _CELL_SAMPLES] * 3).mean(axis=(1, 3, 5))
    return ((cells - cells.mean()) / (cells.std() or 1)).astype(np.float32)


def _centre_and_spread(inside: np.ndarray, axis: int) -> tuple[float, float]:
    """The centre and the spread along one axis, in voxels."""
    counts = np.moveaxis(inside, axis, 0).sum(axis=(1, 2))
    positions = np.arange(len(counts))
    centre = np.average(positions, weights=counts)
    # A voxel has a width of its own, with a variance of 1/12.
    return centre, np.sqrt(np.average((positions - centre) ** 2, weights=counts) + 1 / 12)


def _chords(inside: np.ndarray) -> tuple[np.ndarray, int]:
    """How thick a structure is along each axis, in voxels, and the number of its connected parts.

    A chord is a straight run of voxels through a part. The thickness is the lower quartile of the parts' mean chords.
    """
    parts, count = ndimage.label(inside, np.ones((3, 3, 3)))
    voxels = np.bincount(parts[inside], minlength=count + 1)
    kept = voxels >= min(_SPECK_VOXELS, voxels.max())
    chords = []
    for axis in range(3):
        along = np.moveaxis(parts, axis, 0)
        # A chord starts at each voxel of a part that is first in its row, or that follows the background.
        starts = np.concatenate([along[0].ravel(), along[1:][along[1:] > along[:-1]]])
        chords.append(np.percentile(voxels[kept] / np.bincount(starts)[kept.nonzero()], 25))
    return np.array(chords), int(kept.sum())


def _merged(parts: list[Structure]) -> Structure | None:
    """One structure from those of the several mask values that make up a label."""
    if len(parts) < 2:
        return next(iter(parts), None)
    voxels = [part.voxels for part in parts]
    centre = np.average([part.centre_mm for part in parts], axis=0, weights=voxels)
    variances = [part.spread_mm**2 + (part.centre_mm - centre) ** 2 for part in parts]
    return Structure(
        sum(voxels),
        centre,
        np.sqrt(np.average(variances, axis=0, weights=voxels)),
        np.max([part.chord_mm for part in parts], axis=0),
        np.concatenate([part.intensities for part in parts], axis=1),
        sum(part.parts for part in parts),
    )
