"""MetaImage, as .mha or as .mhd with a data file.

SimpleITK reads it. Writing is done here, so that a full disk is an OSError as it is for every other format.
"""

import math
import zlib
from pathlib import Path

import numpy as np

from segattn.errors import InputError
from segattn.io.frames import FLIP_LPS, is_flat, warn_unoriented
from segattn.io.text_header import TextHeader, detached_file, header_lines, numbers
from segattn.io.voxels import COPY_AGAIN, require_room, require_shape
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
_BYTES = {name: np.dtype(dtype).itemsize for dtype, name in _TYPES.items()} | {"MET_LONG": 4, "MET_ULONG": 4}
_DIRECTION_FIELDS = {"TransformMatrix", "Rotation", "Orientation"}


def read_header(path: Path) -> TextHeader:
    fields = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            name, _, value = (part.strip() for part in line.partition("="))
            fields[name] = value
            if name == "ElementDataFile":
                if value.upper() == "LOCAL":
                    return TextHeader(fields, path, file.tell())
                return TextHeader(fields, detached_file(path, value), max(int(fields.get("HeaderSize", 0)), 0))
    raise InputError("The file has no complete MetaImage header.", COPY_AGAIN, path)


def read(path: Path) -> Volume:
    from segattn.io import itk

    header = read_header(path)
    fields = header.fields
    shape = [int(size) for size in fields.get("DimSize", "").split()]
    shape += [int(count) for count in fields.get("ElementNumberOfChannels", "").split()]
    require_shape(shape, path)
    declared = math.prod(shape) * _BYTES.get(fields.get("ElementType", ""), 1)
    if not fields.get("CompressedData", "").lower().startswith(("t", "1")):
        require_room(header.data_path, header.data_offset + declared, compressed=False)
    # When decompression fails or ends early, ITK returns whatever is in its buffer.
    elif header.inflated_bytes() < declared:
        raise InputError("The file is truncated: it ends before its last voxel.", COPY_AGAIN, path)
    image = itk.load(path, "MetaImageIO")
    oriented = image.GetDimension() > 2 and not _DIRECTION_FIELDS.isdisjoint(fields)
    if not oriented and image.GetDimension() > 2:
        warn_unoriented(path)
    return Volume(itk.voxels_of(image, path), itk.affine_of(image), Source("mha", path, oriented))


def write(path: Path, volume: Volume) -> None:
    array, spacing = volume.array, volume.grid.spacing_mm
    dims = 2 if is_flat(volume.grid) and volume.source and not volume.source.oriented else 3
    affine = FLIP_LPS @ volume.affine
    deflater = zlib.compressobj(level=1)
    data = [*(deflater.compress(array[..., k].tobytes("F")) for k in range(array.shape[3])), deflater.flush()]
    fields = {
        "ObjectType": "Image",
        "NDims": dims,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": not np.little_endian,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, data)),
        "TransformMatrix": numbers((affine[:dims, :dims] / spacing[:dims]).ravel("F")),
        "Offset": numbers(affine[:dims, 3]),
        "ElementSpacing": numbers(spacing[:dims]),
        "DimSize": numbers(array.shape[1 : 1 + dims]),
        "ElementNumberOfChannels": len(array),
        "ElementType": _TYPES[array.dtype.name],
        "ElementDataFile": "LOCAL",
    }
    with path.open("wb") as file:
        file.writelines(["".join(f"{name} = {value}\n" for name, value in fields.items()).encode(), *data])
