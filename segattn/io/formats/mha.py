"""MetaImage, as .mha or as .mhd with a data file.

SimpleITK is not used. Its reader returns leftover memory where `CompressedDataSize` is missing or wrong. On a full
disk its writer leaves a small file truncated without an error.
"""

import zlib
from pathlib import Path

import numpy as np

from segattn.errors import InputError
from segattn.io.coordinates import FLIP_LPS, is_unit, warn_unoriented, written_dims
from segattn.io.formats import Format
from segattn.io.formats._text_header import (
    TextHeader,
    detached_file,
    header_and_data,
    header_lines,
    spatial_affine,
    with_channels,
)
from segattn.io.time_axis import TimeAxis, Timed, time_axis
from segattn.io.voxels import AT_END, COPY_AGAIN, Block
from segattn.volumes.geometry import Source, Volume

_TYPES = {
    "int8": "MET_CHAR",
    "int16": "MET_SHORT",
    "int32": "MET_INT",
    "int64": "MET_LONG_LONG",
    "uint8": "MET_UCHAR",
    "uint16": "MET_USHORT",
    "uint32": "MET_UINT",
    "uint64": "MET_ULONG_LONG",
    "float32": "MET_FLOAT",
    "float64": "MET_DOUBLE",
}
_DTYPES = {name: dtype for dtype, name in _TYPES.items()} | {"MET_LONG": "int32", "MET_ULONG": "uint32"}
# Each field's other names. Where a header has several, the first counts.
_SYNONYMS = {
    "ElementSpacing": ("ElementSpacing", "ElementSize"),
    "Offset": ("Origin", "Offset", "Position"),
    "TransformMatrix": ("TransformMatrix", "Rotation", "Orientation"),
    "BinaryDataByteOrderMSB": ("BinaryDataByteOrderMSB", "ElementByteOrderMSB"),
}
_MAX_DIMS = 10


class MetaImage(Format):
    suffixes = (".mha", ".mhd")
    written_suffixes = (".mha",)
    outputs = {"mha": ".mha"}
    rank = 40

    def read(self, path: Path) -> Volume:
        header = _read_header(path)
        if (dims := int(header.fields.get("NDims", 0))) not in range(1, _MAX_DIMS):
            raise header.bad_field("NDims")
        voxels = _read_voxels(header, dims)
        spacing = header.numbers("ElementSpacing", dims, np.ones(dims))
        origin = header.numbers("Offset", dims, np.zeros(dims))
        directions = header.numbers("TransformMatrix", dims * dims, np.eye(dims)).reshape(dims, dims).T
        affine = FLIP_LPS @ spatial_affine(directions * spacing, origin)
        oriented = dims > 2 and "TransformMatrix" in header.fields
        if dims > 2 and not oriented:
            warn_unoriented()
        time = TimeAxis(voxels.shape[4], spacing[3], origin[3]) if dims == 4 and spacing[3] > 0 else None
        source = Source("mha", path, oriented, Timed(time), calibrated="ElementSpacing" in header.fields)
        return Volume(with_channels(voxels, [0]), affine, source)

    def write(self, path: Path, volume: Volume) -> None:
        array = volume.array
        affine = FLIP_LPS @ volume.affine
        if time := time_axis(volume):
            dims, array = 4, np.moveaxis(array, 0, -1)[None]
            steps, origin = time.extend(affine)
        else:
            dims = written_dims(volume)
            steps, origin = affine[:dims, :dims], affine[:dims, 3]
        spacing = np.linalg.norm(steps, axis=0)
        data = zlib.compress(array.tobytes("F"), level=1)
        fields = {
            "ObjectType": "Image",
            "NDims": dims,
            "BinaryData": True,
            "BinaryDataByteOrderMSB": not np.little_endian,
            "CompressedData": True,
            "CompressedDataSize": len(data),
            "TransformMatrix": (steps / spacing).ravel("F"),
            "Offset": origin,
            "ElementSpacing": spacing,
            "DimSize": array.shape[1 : 1 + dims],
            "ElementNumberOfChannels": len(array),
            "ElementType": _TYPES[array.dtype.name],
            "ElementDataFile": "LOCAL",
        }
        if not volume.calibrated and is_unit(spacing).all():
            del fields["ElementSpacing"]
        # `str` gives a number with every digit, so that the grid survives exactly.
        header = "".join(f"{name} = {' '.join(map(str, np.ravel(value)))}\n" for name, value in fields.items())
        path.write_bytes(header.encode() + data)

    def files(self, path: Path) -> list[Path]:
        return header_and_data(path, _read_header)


def _read_header(path: Path) -> TextHeader:
    fields = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            name, _, value = (part.strip() for part in line.partition("="))
            fields[name] = value
            if name == "ElementDataFile":
                break
        else:
            raise InputError("The file has no complete MetaImage header.", COPY_AGAIN)
        data_path, start = (path, file.tell()) if value.upper() == "LOCAL" else (detached_file(path, value), 0)
    for name, spellings in _SYNONYMS.items():
        if values := [fields[spelling] for spelling in spellings if spelling in fields]:
            fields[name] = values[0]
    return TextHeader(fields, data_path, max(int(fields.get("HeaderSize", 0)), start))


def _read_voxels(header: TextHeader, dims: int) -> np.ndarray:
    """The voxels as they are stored: (channels, i, j, ...)."""
    fields = header.fields
    sizes = fields.get("DimSize", "").split()
    if len(sizes) < dims:
        raise header.bad_field("DimSize")
    shape = [int(size) for size in (fields.get("ElementNumberOfChannels", "1"), *sizes[:dims])]
    if not (name := _DTYPES.get(fields.get("ElementType", "").removesuffix("_ARRAY"))):
        raise header.bad_field("ElementType")
    dtype = np.dtype(name).newbyteorder(">" if _flag(header, "BinaryDataByteOrderMSB") else "<")
    compressed = _flag(header, "CompressedData")
    offset = AT_END if int(fields.get("HeaderSize", 0)) == -1 and not compressed else 0
    block = Block(header.data_path, shape, dtype, compressed, header.data_offset, offset)
    return block.read() if compressed or _flag(header, "BinaryData", "True") else block.read_text()


def _flag(header: TextHeader, name: str, default: str = "False") -> bool:
    letter = header.fields.get(name, default)[:1].lower()
    if letter not in ("t", "1", "f", "0"):
        raise header.bad_field(name)
    return letter in ("t", "1")
