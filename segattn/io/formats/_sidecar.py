"""The JSON files beside a picture that state its size: BIDS's sidecar, and nnU-Net's for a TIFF stack."""

import json
import math
import re
import sys
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from segattn.errors import InputError
from segattn.runtime.limits import MAX_CONFIG_BYTES

MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("inch", "inche", "in"), 25.4),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "μm", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-7),
    "pm": 1e-9,
}
_BIDS_KEYS, _NNUNET_KEYS = ("PixelSize", "PixelSizeUnits"), ("spacing",)
# A picture lies at most this deep in a BIDS dataset: sub-01/ses-1/micr/picture.png.
_BIDS_DEPTH = 4


def mm_per_unit(unit: object) -> float:
    """The length of a unit however it is spelt, or NaN. ImageJ writes µ as `\\u00B5`."""
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), str(unit))
    return MM_PER_UNIT.get(unicodedata.normalize("NFKC", name).strip().lower().removesuffix("s"), math.nan)


def sidecars(picture: Path, *, nnunet: bool) -> list[Path]:
    """The files that have a say in the picture's size, whether or not they are sound."""
    found = [file for file in _bids_files(picture) if _is_sidecar(file, _BIDS_KEYS)]
    found += [file for file in _nnunet_files(picture) if nnunet and _is_sidecar(file, _NNUNET_KEYS)]
    return list(dict.fromkeys(found))


def bids_size(picture: Path) -> tuple[float, ...]:
    """`PixelSize` in mm, along a row, along a column and perhaps between slices; empty if no sidecar has it."""
    stated = {key: (value, file) for file in _bids_files(picture) for key, value in _entries(file, _BIDS_KEYS).items()}
    if "PixelSize" not in stated:
        return ()
    size, file = stated["PixelSize"]
    lengths = _lengths(size if isinstance(size, list) else [size, size], (2, 3))
    if not lengths:
        raise InputError(f"PixelSize is {size!r:.60}.", "Give two or three positive numbers, as in [0.5, 0.5].", file)
    unit, file = stated.get("PixelSizeUnits", (None, file))
    if math.isnan(mm_per_unit(unit)):
        found = "missing" if unit is None else f"{unit!r:.60}"
        raise InputError(f"PixelSizeUnits is {found}.", 'Give "mm", "um" or "nm".', file)
    return tuple(length * mm_per_unit(unit) for length in lengths)


def nnunet_size(stack: Path) -> tuple[float, ...]:
    """nnU-Net's `spacing` in the same order. Its file lists the distance between slices first, and names no unit."""
    for file in _nnunet_files(stack):
        for spacing in _entries(file, _NNUNET_KEYS).values():
            if lengths := _lengths(spacing, (3,)):
                return lengths[::-1]
            remedy = "Give three positive numbers in mm: between slices, between rows and between columns."
            raise InputError(f"The spacing is {spacing!r:.60}.", remedy, file)
    return ()


def _lengths(values: Any, counts: tuple[int, ...]) -> tuple[float, ...]:
    """Empty unless these are positive numbers, and as many as they should be."""
    if not isinstance(values, list) or len(values) not in counts:
        return ()
    sound = all(type(value) in (int, float) and 0 < value < sys.float_info.max for value in values)
    return tuple(map(float, values)) if sound else ()


def _stem(picture: Path) -> str:
    return re.sub(r"\.ome$", "", picture.stem, flags=re.IGNORECASE)


def _nnunet_files(stack: Path) -> list[Path]:
    """The channels `case_0000.tif` and `case_0001.tif` share `case.json`."""
    return [stack.with_name(f"{name}.json") for name in (_stem(stack), re.sub(r"_\d{4}$", "", _stem(stack)))]


def _bids_files(picture: Path) -> list[Path]:
    """The files that may apply to a picture, each overriding those before it.

    In a BIDS dataset, so does a file in the picture's folder or above it whose name has only parts of the picture's.
    """
    parts = _stem(picture).split("_")
    folders = picture.absolute().parents[:_BIDS_DEPTH] if parts[0].startswith("sub-") else ()
    depth = next((n for n, folder in enumerate(folders, 1) if (folder / "dataset_description.json").is_file()), 0)
    inherited = [
        file
        for folder in reversed(folders[:depth])
        for file in sorted(folder.glob("*.json"), key=lambda file: (file.stem.count("_"), file.name))
        if file.stem.split("_")[-1] == parts[-1] and set(file.stem.split("_")) < set(parts)
    ]
    return [*inherited, picture.with_name(f"{_stem(picture)}.json")]


def _is_sidecar(file: Path, keys: tuple[str, ...]) -> bool:
    with suppress(InputError):
        return bool(_entries(file, keys))
    return True


def _entries(file: Path, keys: tuple[str, ...]) -> dict[str, Any]:
    """What a file says under these keys. One that is missing, or about something else, says nothing."""
    try:
        data = file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_CONFIG_BYTES else b""
    except OSError as error:
        raise InputError(f"Cannot read this sidecar: {error.strerror}.", "Check its permissions.", file) from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not any(f'"{key}"' in text for key in keys):
        return {}
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The sidecar is not valid JSON ({error}).", "Correct it.", file) from None
    return {key: content[key] for key in keys if isinstance(content, dict) and key in content}
