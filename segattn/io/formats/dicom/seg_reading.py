"""Reading a DICOM SEG of any type: binary, fractional or label map."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.formats.dicom.header import read_header
from segattn.io.formats.dicom.objects import first_code, opened, text_of
from segattn.io.formats.dicom.pixels import read_pixels
from segattn.io.formats.dicom.seg_frames import Placement, place_alone, place_on
from segattn.io.formats.dicom.series import slices_of
from segattn.io.formats.dicom.spacing import affine_spacing
from segattn.io.voxels import COPY_AGAIN, too_few_voxels, too_many_voxels
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Grid, Source, Volume
from segattn.volumes.structures import Code, Colour, Structure


class _Segment(NamedTuple):
    number: int
    name: str
    colour: Colour | None
    code: Code | None


class _Segmentation:
    """An open file. Its pixels are read when they are first needed."""

    def __init__(self, path: Path) -> None:
        with opened(path, "SEG") as dataset:
            self.is_label_map = dataset.SegmentationType == "LABELMAP"
            self.is_fractional = dataset.SegmentationType == "FRACTIONAL"
            self.whole = int(dataset.get("MaximumFractionalValue") or 255)
            # In a label map, a segment may describe the background.
            background = dataset.get("PixelPaddingValue", 0) if self.is_label_map else None
            self.segments = [_segment(item) for item in dataset.SegmentSequence if item.SegmentNumber != background]
        self.path, self.header = path, read_header(path)
        if "PixelData" not in self.header:
            raise InputError("The file is truncated: it has no pixels.", COPY_AGAIN, path)
        self.frames = slices_of(path, self.header)
        self.shape = self.frames[0].shape[1:]
        require_voxels(self.shape, path)

    def frames_of(self, segment: _Segment) -> list[int]:
        everywhere = self.is_label_map or len(self.segments) == 1
        numbers = [frame.attributes.get("ReferencedSegmentNumber") for frame in self.frames]
        if not everywhere and not set(numbers) <= {each.number for each in self.segments}:
            raise InputError("A frame belongs to none of the segments.", COPY_AGAIN, self.path)
        return [index for index, number in enumerate(numbers) if everywhere or number == segment.number]

    def inside(self, segment: _Segment, frame: int, threshold: float) -> np.ndarray:
        """Booleans (columns, rows)."""
        pixels = self._pixels(frame)
        if self.is_label_map:
            return pixels == segment.number
        return pixels >= threshold * self.whole if self.is_fractional else pixels != 0

    @cached_property
    def _pixels(self) -> Callable[[int], np.ndarray]:
        stored, count = self.header["PixelData"], len(self.frames)
        if self.header.get("BitsAllocated") != 1 or stored.encapsulated:
            require_voxels((*self.shape, count), self.path)
            # A label map may have a palette, and its values are the indices.
            decoded = read_pixels(self.path, self.header | {"PhotometricInterpretation": "MONOCHROME2"}, count)
            return lambda frame: decoded[0, ..., frame]
        # Any more than a byte of padding means that the frames do not start where the standard puts them.
        surplus = stored.length - math.ceil(math.prod(self.shape) * count / 8)
        if surplus not in (0, 1):
            raise (too_few_voxels if surplus < 0 else too_many_voxels)((*self.shape, count), self.path)
        return partial(self._unpacked, np.fromfile(self.path, np.uint8, stored.length, offset=stored.start))

    def _unpacked(self, packed: np.ndarray, frame: int) -> np.ndarray:
        """A frame may begin in the middle of a byte."""
        size = math.prod(self.shape)
        byte, bit = divmod(frame * size, 8)
        bits = np.unpackbits(packed[byte:], count=bit + size, bitorder="little")
        return bits[bit:].reshape(self.shape, order="F")


def drawn_names(path: Path) -> list[str]:
    file = _Segmentation(path)
    return [segment.name for segment in file.segments if file.frames_of(segment)]


def read_structures(path: Path, scan: Volume | None, threshold: float) -> list[Structure]:
    file = _Segmentation(path)
    placement = place_on(file.frames, scan.grid) if scan else None
    if scan and placement:
        like = scan.with_array(np.broadcast_to(False, scan.grid.shape))
    else:
        placement, first = place_alone(file.frames), file.frames[0]
        source = Source("seg", path, first.has_position, calibrated=bool(affine_spacing(first.attributes)))
        like = Volume(np.broadcast_to(False, placement.grid.shape), placement.grid.affine, source)
    mask = partial(_mask, file, placement, like, threshold)
    return [Structure(each.name, partial(mask, each), colour=each.colour, code=each.code) for each in file.segments]


def lies_on(path: Path, grid: Grid) -> bool:
    """Whether the frames' pixels are the voxels of a grid."""
    placement = place_on(_Segmentation(path).frames, grid)
    return placement is not None and bool(((placement.origins >= 0) & (placement.origins < grid.shape)).all())


def _mask(file: _Segmentation, placement: Placement, like: Volume, threshold: float, segment: _Segment) -> Volume:
    frames = file.frames_of(segment)
    if len(np.unique(placement.origins[frames], axis=0)) < len(frames):
        cause = f"Several frames of {segment.name!r} lie in one place, as in a series in time."
        raise InputError(cause, "Export one segmentation for each time point.", file.path)
    mask = np.zeros(like.grid.shape, bool, order="F")
    outside = sum(placement.paste(frame, file.inside(segment, frame, threshold), mask) for frame in frames)
    if outside and not mask.any():
        cause = f"The segment {segment.name!r} lies outside the scan, {like.path or 'in memory'}."
        raise InputError(cause, "Give the series that it was drawn on.", file.path)
    if outside:
        warn(f"The segment {segment.name!r} goes on beyond the scan, and is cut off.", file=file.path, severity="note")
    return like.with_array(mask)


def _segment(item: Any) -> _Segment:
    number, lab = int(item.SegmentNumber), np.ravel(item.get("RecommendedDisplayCIELabValue") or ())
    name = text_of(item, "SegmentLabel") or f"Segment {number}"
    return _Segment(
        number, name, _rgb(lab) if len(lab) == 3 else None, first_code(item, "SegmentedPropertyTypeCodeSequence")
    )


def _rgb(lab: np.ndarray) -> Colour:
    from highdicom.color import CIELabColor

    return CIELabColor.from_dicom_value(lab.tolist()).to_rgb(clip=True)
