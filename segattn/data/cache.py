"""Preprocessed cases on disk, memory-mapped so that a dataset need not fit in memory."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segattn.config import Plan
from segattn.data.preprocess import preprocess, seen_box
from segattn.runtime.partial_files import atomic
from segattn.volumes.geometry import Orientation, Shape, Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.resampling import resize_bits, resize_codes

# Raise this when a change to preprocessing makes stored entries stale.
_VERSION = 1
_CENTRES_PER_CLASS = 1000
_PARTS = ("image", "codes", "centres")


@dataclass(frozen=True)
class CachedCase:
    """One entry. It holds only its path, so it travels to loader workers without its voxels.

    Attributes:
        folder: Where its parts are.
        drawn: For each label, whether it was drawn in this case. None in a dataset that is fully labelled.
        slice_axis: For a 2D plan, the axis that is stored first, so that a slice lies in one piece of its file.
    """

    folder: Path
    drawn: tuple[bool, ...] | None = None
    slice_axis: int | None = None

    def load(self, part: str) -> np.ndarray:
        """Map a part: "image" (channels, x, y, z), "codes" (x, y, z), or "centres", rows of code, x, y, z."""
        stored = np.load(self.folder / f"{part}.npy", mmap_mode="r")
        return stored if part == "centres" else np.moveaxis(stored, -3, (self.slice_axis or 0) - 3)

    def is_whole(self) -> bool:
        try:
            return (self.folder / "checksum").read_bytes() == self.checksum()
        except OSError:
            return False

    def checksum(self) -> bytes:
        value = 0
        for part in _PARTS:
            with (self.folder / f"{part}.npy").open("rb") as file:
                while block := file.read(1 << 24):
                    value = zlib.crc32(block, value)
        return b"%08x" % value


def cached_case(
    cache: Path,
    content: str,
    plan: Plan,
    read: Callable[[], tuple[Volume, np.ndarray]],
    not_drawn: Sequence[str] | None = None,
) -> CachedCase:
    """The entry for a case, built if it is missing or damaged.

    Args:
        cache: The cache folder. Runs may share it: they write the same bytes, and each file appears whole.
        content: A hash of the scan and its mask, so that an edited case gets a new entry.
        plan: The plan.
        read: Reads the scan, and its mask values in the same order.
        not_drawn: In a partly labelled dataset, the labels that were not drawn in this case.
    """
    labels = plan.label_map
    preprocessing = plan.model_dump_json(include={"labels", "normalization", "spacing_mm", "slice_axis"})
    coding = f"{'overlapping' if labels.overlapping else ''}{not_drawn or ''}"
    coding += "slices first" if plan.slice_axis else ""
    coding += plan.nnunet.model_dump_json() if plan.nnunet else ""
    key = hashlib.sha256(f"{_VERSION}{content}{preprocessing}{coding}".encode()).hexdigest()[:32]
    drawn = None if not_drawn is None else tuple(name not in not_drawn for name in labels.names)
    entry = CachedCase(cache / key, drawn, plan.slice_axis)
    if entry.is_whole():
        return entry
    scan, mask = read()
    image = preprocess(scan, plan)
    # Normalised values are small, and the clip keeps even a lone hot voxel within half precision.
    image = image.clip(-6e4, 6e4, out=image).astype(np.float16)
    codes = Orientation.of(scan.affine).apply(labels.without(labels.encode(mask), not_drawn or ()))
    codes = _resized(codes[seen_box(scan, plan)], image.shape[1:], labels)
    arrays = (*(np.moveaxis(each, (plan.slice_axis or 0) - 3, -3) for each in (image, codes)), _centres(codes, labels))
    for part, array in zip(_PARTS, arrays, strict=True):
        with atomic(entry.folder / f"{part}.npy", "--cache") as path:
            _save(path, array)
    with atomic(entry.folder / "checksum", "--cache") as path:
        path.write_bytes(entry.checksum())
    return entry


def _save(path: Path, array: np.ndarray) -> None:
    """Like `np.save`, which reports a full disk as a count of bytes and without its cause."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)


def _resized(codes: np.ndarray, shape: Shape, labels: LabelMap) -> np.ndarray:
    # A voxel that is ignored is in no label.
    return resize_bits(codes, shape).clip(max=labels.ignore_code) if labels.overlapping else resize_codes(codes, shape)


def _centres(codes: np.ndarray, labels: LabelMap) -> np.ndarray:
    """A sample of each class's voxels, for patches to be centred on."""
    rng = np.random.default_rng(0)
    rows = [np.empty((0, 4), int)]
    for code, box, inside in labels.boxes(codes):
        voxels = np.flatnonzero(inside)
        picked = rng.choice(voxels, min(len(voxels), _CENTRES_PER_CLASS), replace=False)
        points = np.column_stack(np.unravel_index(picked, inside.shape)) + [span.start for span in box]
        rows.append(np.insert(points, 0, code, axis=1))
    return np.concatenate(rows).astype(np.result_type(np.int32, codes))
