"""NRRD, attached or detached.

SimpleITK reads it. Writing is done here, since SimpleITK can write neither units nor an unknown orientation.
"""

import gzip
import math
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from segattn.errors import InputError
from segattn.io.frames import FLIP_LPS, is_flat, warn_unoriented
from segattn.io.text_header import TextHeader, detached_file, header_lines, numbers
from segattn.io.voxels import COPY_AGAIN, require_room, require_shape
from segattn.volumes.geometry import Source, Volume

_MM_PER_UNIT = {"m": 1000, "cm": 10, "nm": 1e-6} | dict.fromkeys(("um", "µm", "μm", "micron", "microns"), 1e-3)
# The signs that turn each space into RAS. Any of these names may go on to add time.
_PATIENT_SPACES = {
    ("right-anterior", "ras"): (1, 1, 1),
    ("left-anterior", "las"): (-1, 1, 1),
    ("left-posterior", "lps"): (-1, -1, 1),
}
_FLOAT_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NrrdGeometry:
    """What an affine in millimetres does not say of a NRRD file: its unit of length, if it has another."""

    unit: str = ""


def read_header(path: Path) -> TextHeader:
    """Field names are in lower case without spaces; the keys of `key:=value` pairs end with a colon."""
    fields = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        if not next(lines, "").startswith("NRRD"):
            raise InputError("The file does not begin with a NRRD header.", COPY_AGAIN, path)
        for line in iter(lambda: next(lines, ""), ""):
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
        for _ in zip(range(int(fields.get("lineskip", 0))), file, strict=False):
            pass
        return TextHeader(fields, data_path, file.tell())


def read(path: Path) -> Volume:
    from segattn.io import itk

    header = read_header(path)
    fields = header.fields
    shape = [int(size) for size in fields.get("sizes", "").split()]
    require_shape(shape, path)
    encoding = fields.get("encoding", "").lower()
    if encoding in ("bz2", "bzip2"):
        raise InputError(
            "The voxels are compressed with bzip2, which SimpleITK cannot read.",
            "Save the scan again with gzip or raw encoding.",
            path,
        )
    require_room(header.data_path, math.prod(shape), compressed=encoding in ("gz", "gzip"))
    if encoding in ("gz", "gzip"):
        header.inflated_bytes()
    image = _load(path, header)
    unit = next(iter(re.findall(r'"([^"]+)"', fields.get("spaceunits", fields.get("units", "")))), "")
    geometry = NrrdGeometry(unit if unit in _MM_PER_UNIT else "")
    placed = _patient_affine(fields)
    if placed is None and image.GetDimension() > 2:
        warn_unoriented(path)
    affine = _to_mm(geometry, min(image.GetDimension(), 3)) @ (itk.affine_of(image) if placed is None else placed)
    return Volume(itk.voxels_of(image, path), affine, Source("nrrd", path, placed is not None, geometry))


def write(path: Path, volume: Volume) -> None:
    array, source = volume.array, volume.source
    kept = source.header if source and isinstance(source.header, NrrdGeometry) else NrrdGeometry()
    oriented = source is None or source.oriented
    dims = 2 if is_flat(volume.grid) and not oriented else 3
    affine = np.linalg.solve(_to_mm(kept, dims), FLIP_LPS @ volume.affine)
    *steps, origin = (f"({numbers(affine[:dims, column], ',')})" for column in (*range(dims), 3))
    lists = int(len(array) > 1)
    lines = [
        "NRRD0004",
        f"type: {_FLOAT_TYPES.get(array.dtype.name, array.dtype.name)}",
        f"dimension: {lists + dims}",
        "space: left-posterior-superior" if oriented else f"space dimension: {dims}",
        f"sizes: {numbers(array.shape[1 - lists : 1 + dims])}",
        f"space directions: {'none ' * lists}{' '.join(steps)}",
        f"space origin: {origin}",
        *(["space units:" + f' "{kept.unit}"' * dims] if kept.unit else []),
        f"kinds:{' list' * lists}{' domain' * dims}",
        f"endian: {'little' if np.little_endian else 'big'}",
        "encoding: gzip",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "\n"]).encode())
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
            for k in range(array.shape[3]):
                stream.write(array[..., k].tobytes("F"))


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


def _to_mm(geometry: NrrdGeometry, dims: int) -> np.ndarray:
    return np.diag([_MM_PER_UNIT.get(geometry.unit, 1)] * dims + [1] * (4 - dims))


def _load(path: Path, header: TextHeader) -> Any:
    from segattn.io import itk

    axes = re.findall(r"none|\(", header.fields.get("spacedirections", ""))
    if "none" not in axes or "kinds" in header.fields:
        return itk.load(path, "NrrdImageIO")
    # ITK takes an axis with no direction for a spatial one unless `kinds` says otherwise, so it is given a
    # detached header that does.
    with path.open("rb") as file:
        lines = list(iter(header_lines(file).__next__, ""))
    skipped = int(header.fields.get("lineskip", 0)) + (len(lines) + 1 if header.data_path == path else 0)
    lines = [line for line in lines if not re.match(r"(data ?file|line ?skip):", line, re.IGNORECASE)]
    kinds = " ".join("list" if axis == "none" else "domain" for axis in axes)
    lines += [f"kinds: {kinds}", f"line skip: {skipped}", f"data file: {header.data_path.absolute()}", ""]
    with TemporaryDirectory() as folder:
        detached = Path(folder, "header.nhdr")
        detached.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
        return itk.load(detached, "NrrdImageIO", shown=path)
