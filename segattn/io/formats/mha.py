"""MetaImage, as .mha or as .mhd with a data file.

SimpleITK decodes the voxels. It shows neither the data file nor which fields are absent, so the header is also
read here. Writing is done here too: on a full disk its writer leaves a small file truncated without an error, and
it turns the name `a.MHA` into the pair `a.mhd` and `a.zraw`.
"""

import math
import zlib
from pathlib import Path

import numpy as np

from segattn.errors import InputError
from segattn.io import itk
from segattn.io.coordinates import FLIP_LPS, warn_unoriented, written_dims
from segattn.io.formats import Format
from segattn.io.formats._text_header import TextHeader, detached_file, header_and_data, header_lines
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


class MetaImage(Format):
    suffixes = (".mha", ".mhd")
    written_suffixes = (".mha",)
    outputs = {"mha": ".mha"}
    rank = 40

    def read(self, path: Path) -> Volume:
        header = _read_header(path)
        fields = header.fields
        shape = [int(size) for size in fields.get("DimSize", "").split()]
        shape += [int(count) for count in fields.get("ElementNumberOfChannels", "").split()]
        require_shape(shape)
        declared = math.prod(shape) * _BYTES.get(fields.get("ElementType", ""), 1)
        if not fields.get("CompressedData", "").lower().startswith(("t", "1")):
            require_room(header.data_path, header.data_offset + declared, compressed=False)
        # When decompression fails or ends early, ITK returns whatever is in its buffer.
        elif header.inflated_bytes() < declared:
            raise InputError("The file is truncated: it ends before its last voxel.", COPY_AGAIN)
        image = itk.load(path, "MetaImageIO")
        is_volume = image.GetDimension() > 2
        oriented = is_volume and not _DIRECTION_FIELDS.isdisjoint(fields)
        if is_volume and not oriented:
            warn_unoriented()
        return Volume(itk.voxels_of(image), itk.affine_of(image), Source("mha", path, oriented))

    def write(self, path: Path, volume: Volume) -> None:
        array = volume.array
        spacing = volume.grid.spacing_mm
        dims = written_dims(volume)
        affine = FLIP_LPS @ volume.affine
        data = zlib.compress(array.tobytes("F"), level=1)
        fields = {
            "ObjectType": "Image",
            "NDims": dims,
            "BinaryData": True,
            "BinaryDataByteOrderMSB": not np.little_endian,
            "CompressedData": True,
            "CompressedDataSize": len(data),
            "TransformMatrix": (affine[:dims, :dims] / spacing[:dims]).ravel("F"),
            "Offset": affine[:dims, 3],
            "ElementSpacing": spacing[:dims],
            "DimSize": array.shape[1 : 1 + dims],
            "ElementNumberOfChannels": len(array),
            "ElementType": _TYPES[array.dtype.name],
            "ElementDataFile": "LOCAL",
        }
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
                if value.upper() == "LOCAL":
                    return TextHeader(fields, path, file.tell())
                return TextHeader(fields, detached_file(path, value), max(int(fields.get("HeaderSize", 0)), 0))
    raise InputError("The file has no complete MetaImage header.", COPY_AGAIN)
