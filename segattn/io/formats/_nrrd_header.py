"""What a NRRD header says: the type of the voxels, which axes run through space, and where they lie.

pynrrd's parser does not serve. It takes keys for fields, so it refuses a file with `type:=CT`. It also reads the unit
µm as m, and refuses a vector with spaces, such as `(1, 0, 0)`.
"""

import re
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segattn.errors import InputError
from segattn.io.formats._text_header import TextHeader, detached_file, header_lines
from segattn.io.voxels import COPY_AGAIN

_FIELDS = re.compile(
    "dimension|type|blocksize|encoding|endian|content|(old)?(min|max)|datafile|(line|byte)skip|number|sampleunits"
    "|sizes|spacings|thicknesses|axis(mins|maxs)|center(ing)?s|labels|units|kinds"
    "|space(dimension|units|origin|directions)?|measurementframe"
)
_TYPES = {
    "i1": "signed char|int8(_t)?",
    "u1": "(u|unsigned )char|uint8(_t)?",
    "i2": "(signed )?short( int)?|int16(_t)?",
    "u2": "(u|unsigned )short( int)?|uint16(_t)?",
    "i4": "(signed )?int|int32(_t)?",
    "u4": "(u|unsigned )int|uint32(_t)?",
    "i8": "(signed )?long ?long( int)?|int64(_t)?",
    "u8": "(u|unsigned )long ?long( int)?|uint64(_t)?",
    "f4": "float",
    "f8": "double",
}
_DOMAIN_KINDS = ("domain", "space", "time", "???", "none")
_CHANNEL_KINDS = re.compile(r"list|point|normal|stub|scalar|quaternion|(.+-)?(vector|color|gradient|normal|matrix)")
# The signs that turn each space into LPS. Any of these names may go on to add time.
_PATIENT_SPACES = {
    "ras|right.anterior.superior": (-1, -1),
    "las|left.anterior.superior": (1, -1),
    "lps|left.posterior.superior": (1, 1),
}
_OTHER_SPACES = "scanner.xyz|3d.(right|left).handed"
_TIME = "(t|.time)?"


class Placement(NamedTuple):
    """The steps (coordinates, axes) and the origin, in LPS and in the header's unit."""

    steps: np.ndarray
    origin: np.ndarray
    oriented: bool
    calibrated: bool


def read_header(path: Path) -> TextHeader:
    """Field names are in lower case without spaces; the keys of `key:=value` pairs end with a colon."""
    fields = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        if not re.fullmatch(r"NRRD00[.\d]+\s*", next(lines, "")):
            raise InputError("The file does not begin with a NRRD header.", COPY_AGAIN)
        for line in takewhile(bool, lines):
            name, _, value = line.partition(":")
            field = name.lower().replace(" ", "")
            if _FIELDS.fullmatch(field) and not value.startswith("="):
                fields[field] = value.strip()
            elif ":=" in line:
                key, _, value = line.partition(":=")
                fields[f"{key}:"] = value
            elif not line.startswith("#"):
                raise InputError(f"The header is damaged: NRRD has no field {name[:60]!r}.", COPY_AGAIN)
        data_path, offset = path, file.tell()
    if "datafile" in fields:
        data_path, offset = detached_file(path, fields["datafile"]), 0
    with data_path.open("rb") as file:
        file.seek(offset)
        skipped_lines = islice(file, max(int(fields.get("lineskip", 0)), 0))
        return TextHeader(fields, data_path, offset + sum(map(len, skipped_lines)))


def stored_type(header: TextHeader, *, is_text: bool) -> np.dtype:
    name = header.fields.get("type", "").lower()
    dtype = next((np.dtype(code) for code, names in _TYPES.items() if re.fullmatch(names, name)), None)
    if dtype is None:
        raise header.bad_field("type")
    endian = header.fields.get("endian", "").lower()
    if endian not in ("little", "big") and dtype.itemsize > 1 and not is_text:
        raise header.bad_field("endian")
    return dtype.newbyteorder(">" if endian == "big" else "<")


def channel_axes(header: TextHeader, dims: int) -> list[int]:
    """The axes that run through neither space nor time."""
    kinds = header.fields.get("kinds", "domain " * dims).lower().split()
    if "complex" in kinds:
        raise InputError("The voxels are complex, not real numbers.", "Export their magnitude.")
    if len(kinds) != dims or not all(kind in _DOMAIN_KINDS or _CHANNEL_KINDS.fullmatch(kind) for kind in kinds):
        raise header.bad_field("kinds")
    if "spacedirections" not in header.fields:
        return [axis for axis in range(dims) if kinds[axis] not in _DOMAIN_KINDS]
    directions = _vectors(header, "spacedirections")
    if len(directions) != dims:
        raise header.bad_field("spacedirections")
    return [axis for axis in range(dims) if directions[axis] is None]


def placement(header: TextHeader, shape: tuple[int, ...], axes: list[int]) -> Placement:
    """Where the given axes lie. A space that is no patient's is taken for LPS, as ITK takes it."""
    fields = header.fields
    if "spacedirections" not in fields:
        return _by_spacings(header, shape, axes)
    space = fields.get("space", "").lower()
    flips = next((flips for names, flips in _PATIENT_SPACES.items() if re.fullmatch(f"({names}){_TIME}", space)), None)
    if not (flips or re.fullmatch(f"({_OTHER_SPACES}){_TIME}", space) or "spacedimension" in fields):
        raise header.bad_field("space")
    steps = np.array([vector for vector in _vectors(header, "spacedirections") if vector is not None]).T
    if steps.ndim != 2 or len(steps) < 2:
        raise header.bad_field("spacedirections")
    signs = np.ones(len(steps))
    signs[:2] = flips or 1
    return Placement(steps * signs[:, None], _origin(header, len(steps)) * signs, flips is not None, True)


def _by_spacings(header: TextHeader, shape: tuple[int, ...], axes: list[int]) -> Placement:
    """The older way, which gives each axis a spacing and perhaps the place of its first edge."""
    unknown = np.full(len(shape), np.nan)
    stated = header.numbers("spacings", len(shape), unknown)[axes]
    spacing = np.where(np.isnan(stated), 1, stated)
    centres = header.fields.get("centers", header.fields.get("centerings", "")).lower().split()
    to_centre = np.array([0 if centres[axis : axis + 1] == ["node"] else 0.5 for axis in axes])
    origin = header.numbers("axismins", len(shape), unknown)[axes] + to_centre * stated
    if np.isnan(origin).any():
        origin = _origin(header, len(axes))
    calibrated = not np.isnan(stated[:3])[np.array(shape)[axes][:3] > 1].any()
    return Placement(np.diag(spacing), origin, False, calibrated)


def _origin(header: TextHeader, count: int) -> np.ndarray:
    origin = _vectors(header, "spaceorigin")[0] if "spaceorigin" in header.fields else None
    if origin is not None and len(origin) != count:
        raise header.bad_field("spaceorigin")
    return np.zeros(count) if origin is None else origin


def _vectors(header: TextHeader, name: str) -> list[np.ndarray | None]:
    """The vectors of a field. NRRD spells one that is unknown as `none`, or with NaN."""
    text = header.fields[name].lower()
    items = re.findall(r"none|\([^()]*\)", text)
    if not items or "".join("".join(items).split()) != "".join(text.split()):
        raise header.bad_field(name)
    vectors = [np.array(item.replace("none", "nan").strip("()").split(","), float) for item in items]
    return [None if np.isnan(vector).all() else vector for vector in vectors]
