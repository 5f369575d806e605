"""NRRD, attached or detached.

SimpleITK decodes the voxels. pynrrd writes, since SimpleITK can write neither units nor an unknown orientation.
"""

import io
import math
import re
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nrrd
import numpy as np

from segattn.errors import InputError
from segattn.io import itk
from segattn.io.coordinates import FLIP_LPS, warn_unoriented, written_dims
from segattn.io.formats import Format, _slicer
from segattn.io.formats._text_header import TextHeader, detached_file, header_and_data, header_lines
from segattn.io.voxels import COPY_AGAIN, require_room, require_shape
from segattn.volumes.geometry import Source, Volume

_MM_PER_UNIT = {"m": 1000, "cm": 10, "nm": 1e-6} | dict.fromkeys(("um", "µm", "μm", "micron", "microns"), 1e-3)
# The signs that turn each space into RAS. Any of these names may go on to add time.
_PATIENT_SPACES = {
    ("right-anterior", "ras"): (1, 1, 1),
    ("left-anterior", "las"): (-1, 1, 1),
    ("left-posterior", "lps"): (-1, -1, 1),
}


class Nrrd(Format):
    """A volume's `source.header` is the file's unit of length, or empty for millimetres."""

    suffixes = (".seg.nrrd", ".nrrd", ".nhdr")
    mask_suffixes = (".seg.nrrd",)
    written_suffixes = (".nrrd",)
    outputs = {"nrrd": ".nrrd"}
    rank = 30

    def read(self, path: Path) -> Volume:
        header = _read_header(path)
        fields = header.fields
        shape = [int(size) for size in fields.get("sizes", "").split()]
        require_shape(shape)
        encoding = fields.get("encoding", "").lower()
        if encoding in ("bz2", "bzip2"):
            cause = "The voxels are compressed with bzip2, which SimpleITK cannot read."
            raise InputError(cause, "Save the scan again with gzip or raw encoding.")
        compressed = encoding in ("gz", "gzip")
        require_room(header.data_path, math.prod(shape), compressed=compressed)
        if compressed:
            header.inflated_bytes()  # This verifies the checksum, which ITK does not.
        image = _load(path, header)
        units = re.findall(r'"([^"]+)"', fields.get("spaceunits", fields.get("units", "")))
        unit = units[0] if units and units[0] in _MM_PER_UNIT else ""
        placed = _patient_affine(fields)
        if placed is None and image.GetDimension() > 2:
            warn_unoriented()
        affine = _to_mm(unit, min(image.GetDimension(), 3)) @ (itk.affine_of(image) if placed is None else placed)
        return Volume(itk.voxels_of(image), affine, Source("nrrd", path, placed is not None, unit))

    def read_labels(self, path: Path) -> Volume:
        return _slicer.unpack(self.read(path), _read_header(path).fields)

    def label_names(self, path: Path) -> dict[int, str]:
        return _slicer.names(_read_header(path).fields)

    def write(self, path: Path, volume: Volume) -> None:
        source = volume.source or Source("nrrd")
        unit = source.header if source.format == "nrrd" else ""
        dims = written_dims(volume)
        affine = np.linalg.solve(_to_mm(unit, dims), FLIP_LPS @ volume.affine)
        array = volume.array if dims == 3 else volume.array[..., 0]
        directions = list(affine[:dims, :dims].T)
        kinds = ["domain"] * dims
        if len(array) > 1:
            directions.insert(0, np.full(dims, np.nan))
            kinds.insert(0, "list")
        else:
            array = array[0]
        header: dict = {"space directions": directions, "kinds": kinds, "space origin": affine[:dims, 3]}
        header |= {"space": "left-posterior-superior"} if source.oriented else {"space dimension": dims}
        if unit:
            # pynrrd writes only ASCII, and the only other units are the two spellings of µm.
            header["space units"] = [unit if unit.isascii() else "um"] * dims
        file = io.BytesIO()
        nrrd.write(file, array, header, compression_level=1)
        # pynrrd's opening comments hold the time, which would make equal masks differ.
        path.write_bytes(re.sub(rb"(#.*\n)+", b"", file.getvalue(), count=1))

    def files(self, path: Path) -> list[Path]:
        return header_and_data(path, _read_header)


def _read_header(path: Path) -> TextHeader:
    """Field names are in lower case without spaces; the keys of `key:=value` pairs end with a colon."""
    # pynrrd takes keys for fields, so it refuses a file with `type:=CT`. Even the geometry's lines alone are too
    # much for it: it reads the unit µm as m, and refuses a vector with spaces, such as `(1, 0, 0)`.
    fields = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        if not next(lines, "").startswith("NRRD"):
            raise InputError("The file does not begin with a NRRD header.", COPY_AGAIN)
        for line in takewhile(bool, lines):
            name, _, value = line.partition(":")
            if value.startswith("="):
                fields[f"{name}:"] = value[1:]
            elif not name.startswith("#"):
                fields[name.lower().replace(" ", "")] = value.strip()
        data_path, offset = path, file.tell()
    if "datafile" in fields:
        data_path, offset = detached_file(path, fields["datafile"]), 0
    with data_path.open("rb") as file:
        file.seek(offset)
        skipped_lines = islice(file, max(int(fields.get("lineskip", 0)), 0))
        return TextHeader(fields, data_path, offset + sum(map(len, skipped_lines)))


def _patient_affine(fields: dict[str, str]) -> np.ndarray | None:
    """The affine to RAS, if the header gives one. ITK takes any space that has a time axis for LPS."""
    space = fields.get("space", "").lower()
    signs = next((signs for names, signs in _PATIENT_SPACES.items() if space.startswith(names)), None)
    if signs is None or "spacedirections" not in fields:
        return None
    steps = re.findall(r"\((.*?)\)", fields["spacedirections"])[:3]
    origin = re.findall(r"\((.*?)\)", fields.get("spaceorigin", "")) or ["0,0,0"]
    columns = np.array([vector.split(",")[:3] for vector in steps + origin], float)
    # NRRD spells an unknown origin with NaN.
    return np.vstack([(np.nan_to_num(columns) * signs).T, [0, 0, 0, 1]])


def _to_mm(unit: str, dims: int) -> np.ndarray:
    return np.diag([_MM_PER_UNIT.get(unit, 1)] * dims + [1] * (4 - dims))


def _load(path: Path, header: TextHeader) -> Any:
    axes = re.findall(r"none|\(", header.fields.get("spacedirections", ""))
    if "none" not in axes or "kinds" in header.fields:
        return itk.load(path, "NrrdImageIO")
    # ITK takes an axis with no direction for a spatial one unless `kinds` says otherwise, so it is given a
    # detached header that does.
    with path.open("rb") as file:
        lines = list(takewhile(bool, header_lines(file)))
    skipped = int(header.fields.get("lineskip", 0)) + (len(lines) + 1 if header.data_path == path else 0)
    lines = [line for line in lines if not re.match(r"(data ?file|line ?skip):", line, re.IGNORECASE)]
    kinds = " ".join("list" if axis == "none" else "domain" for axis in axes)
    lines += [f"kinds: {kinds}", f"line skip: {skipped}", f"data file: {header.data_path.absolute()}", ""]
    with TemporaryDirectory() as folder:
        detached = Path(folder, "header.nhdr")
        detached.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
        return itk.load(detached, "NrrdImageIO")
