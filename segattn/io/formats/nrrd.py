"""NRRD, attached or detached. pynrrd writes, since SimpleITK can write neither units nor an unknown orientation."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import nrrd
import numpy as np

from segattn.errors import InputError
from segattn.io.coordinates import FLIP_LPS, warn_unoriented, written_dims
from segattn.io.formats import Format, _slicer
from segattn.io.formats._nrrd_header import channel_axes, placement, read_header, stored_type
from segattn.io.formats._slicer_writing import segmentation_keys
from segattn.io.formats._text_header import TextHeader, header_and_data, spatial_affine, with_channels
from segattn.io.time_axis import TimeAxis, time_axis
from segattn.io.voxels import Block
from segattn.volumes.geometry import Source, Volume
from segattn.volumes.layers import Layers
from segattn.volumes.structures import Structure

_MM_PER_UNIT = {"m": 1000, "cm": 10, "nm": 1e-6} | dict.fromkeys(("um", "µm", "μm", "micron", "microns"), 1e-3)
_TIME_UNITS = {"sec": "s", "msec": "ms", "µs": "us"} | {unit: unit for unit in ("s", "ms", "us", "min", "h")}


class _Kept(NamedTuple):
    """What a mask takes over from its scan's header. The unit of length is empty for millimetres."""

    unit: str
    time: TimeAxis | None


class Nrrd(Format):
    suffixes = (".seg.nrrd", ".nrrd", ".nhdr")
    mask_suffixes = structure_suffixes = (".seg.nrrd",)
    written_suffixes = (".nrrd",)
    outputs = {"nrrd": ".nrrd", "slicer": ".seg.nrrd"}
    rank = 30

    def read(self, path: Path) -> Volume:
        header = read_header(path)
        voxels = _read_voxels(header)
        channels = channel_axes(header, voxels.ndim)
        axes = [axis for axis in range(voxels.ndim) if axis not in channels]
        steps, origin, oriented, calibrated = placement(header, voxels.shape, axes)
        if len(axes) > 2 and not oriented:
            warn_unoriented()
        units = re.findall(r'"([^"]*)"', header.fields.get("spaceunits", header.fields.get("units", "")))
        unit = next((unit for unit in units if unit), "")
        unit = unit if unit in _MM_PER_UNIT else ""
        time = None
        if steps.shape == (4, 4) and steps[3, 3] > 0:
            time_unit = _TIME_UNITS.get("".join(units[3:4]), "")
            time = TimeAxis(voxels.shape[axes[3]], steps[3, 3], origin[3], time_unit)
        affine = _to_mm(unit, min(len(steps), 3)) @ FLIP_LPS @ spatial_affine(steps, origin)
        source = Source("nrrd", path, oriented, _Kept(unit, time), calibrated)
        return Volume(with_channels(voxels, channels), affine, source)

    def read_labels(self, path: Path) -> Volume:
        return _slicer.unpack(self.read(path), read_header(path).fields)

    def label_names(self, path: Path) -> dict[int, str]:
        return _slicer.names(read_header(path).fields)

    def structure_names(self, path: Path) -> list[str] | None:
        return _slicer.structure_names(read_header(path).fields)

    def read_structures(self, path: Path, scan: Volume | None, threshold: float) -> list[Structure] | None:
        fields = read_header(path).fields
        return _slicer.structures(self.read(path), fields) if _slicer.structure_names(fields) else None

    def write(self, path: Path, volume: Volume) -> None:
        path.write_bytes(_encoded(*_laid_out(volume, written_dims(volume), time_axis(volume))))

    def write_structures(self, path: Path, structures: Sequence[Structure], scan: Volume) -> None:
        masks = (structure.mask().array[0] for structure in structures)
        layers = Layers.of(masks, [structure.value or 0 for structure in structures], scan.grid.shape)
        keys = segmentation_keys(structures, layers.layer_of, scan.grid.shape)
        # Slicer wants three axes in space even for a picture, and its names in UTF-8, which pynrrd cannot write.
        fields, _, voxels = _encoded(*_laid_out(scan.with_array(layers.array), 3, None)).partition(b"\n\n")
        lines = [f"{key}:={value}".encode() for key, value in keys.items()]
        path.write_bytes(b"\n".join([fields, *lines, b"", voxels]))

    def files(self, path: Path) -> list[Path]:
        return header_and_data(path, read_header)


def _read_voxels(header: TextHeader) -> np.ndarray:
    fields = header.fields
    shape = [int(size) for size in fields.get("sizes", "").split()]
    if len(shape) != int(fields.get("dimension", -1)):
        raise header.bad_field("sizes" if "dimension" in fields else "dimension")
    encoding = fields.get("encoding", "").lower()
    if encoding in ("bz2", "bzip2"):
        cause = "The voxels are compressed with bzip2, which segattn does not read."
        raise InputError(cause, "Save the scan again with gzip or raw encoding.")
    compressed, is_text = encoding in ("gz", "gzip"), encoding in ("ascii", "text", "txt")
    if not (compressed or is_text or encoding in ("raw", "hex")):
        raise header.bad_field("encoding")
    dtype = stored_type(header, is_text=is_text)
    block = Block(header.data_path, shape, dtype, compressed, header.data_offset, int(fields.get("byteskip", 0)))
    return block.read() if compressed or encoding == "raw" else block.read_text(hexadecimal=not is_text)


def _encoded(array: np.ndarray, header: dict) -> bytes:
    file = io.BytesIO()
    nrrd.write(file, array, header, compression_level=1)
    # pynrrd's opening comments hold the time, which would make equal masks differ.
    return re.sub(rb"(#.*\n)+", b"", file.getvalue(), count=1)


def _laid_out(volume: Volume, dims: int, time: TimeAxis | None) -> tuple[np.ndarray, dict]:
    """The voxels in the order in which they are stored, and the fields that place them."""
    source = volume.source or Source("nrrd")
    unit = source.header.unit if isinstance(source.header, _Kept) else ""
    # pynrrd writes only ASCII, and the only other units are the two spellings of µm.
    spelt = unit if unit.isascii() else "um"
    if time:
        array = np.moveaxis(volume.array, 0, -1)
        steps, origin = time.extend(np.linalg.solve(_to_mm(unit, 3), FLIP_LPS @ volume.affine))
        space, kinds = "left-posterior-superior-time", ["domain"] * 3 + ["time"]
        units = [spelt or "mm"] * 3 + [time.unit] if unit or time.unit else []
    else:
        array = volume.array if dims == 3 else volume.array[..., 0]
        array = array if len(array) > 1 else array[0]
        affine = np.linalg.solve(_to_mm(unit, dims), FLIP_LPS @ volume.affine)
        steps, origin = affine[:dims, :dims], affine[:dims, 3]
        space, kinds = "left-posterior-superior", ["list"] * (array.ndim - dims) + ["domain"] * dims
        units = [spelt] * dims if unit else []
    header: dict = {"kinds": kinds}
    # Directions always state a size, so they are left out where they would say nothing else.
    if not (source.calibrated or source.oriented) and np.array_equal(volume.affine, FLIP_LPS):
        return array, header
    header["space directions"] = [np.full(len(steps), np.nan)] * kinds.count("list") + list(steps.T)
    header["space origin"] = origin
    header |= {"space": space} if source.oriented else {"space dimension": len(steps)}
    return array, header | ({"space units": units} if units else {})


def _to_mm(unit: str, dims: int) -> np.ndarray:
    return np.diag([_MM_PER_UNIT.get(unit, 1)] * dims + [1] * (4 - dims))
