"""The size of a TIFF's pixels, from OME's description, from ImageJ's, or from its resolution."""

import math
from typing import Any

from segattn.io.formats._sidecar import MM_PER_UNIT, mm_per_unit
from segattn.io.formats._tiff_stack import ome_pixels

_X_RESOLUTION_TAG, _Y_RESOLUTION_TAG, _RESOLUTION_UNIT_TAG = 282, 283, 296
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# What programs write for a screen or a printer. ITK writes 25.4 for a picture whose spacing was never set.
_PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 330, 350, 360, 400, 600, 720, 1200, 2400)
_ITK_DPI = 25.4
_FINEST_PRINT_DPI = 4800


def stated_size(tiff: Any, page: Any) -> tuple[float, ...]:
    """The lengths in mm along a row, along a column and between slices, as far as they are stated: 0, 2 or 3."""
    stated = (_from_ome(tiff), _from_imagej(tiff, page), _from_resolution(page))
    return max(map(_known, stated), key=len)


def _known(lengths: list[float]) -> tuple[float, ...]:
    count = next((index for index, length in enumerate(lengths) if not 0 < length < math.inf), len(lengths))
    return tuple(lengths[:count]) if count > 1 else ()


def _from_ome(tiff: Any) -> list[float]:
    pixels = ome_pixels(tiff)
    return [_mm(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XYZ"]


def _from_imagej(tiff: Any, page: Any) -> list[float]:
    """ImageJ names the unit in its description, and keeps the pixels for each unit in the resolution tags."""
    description = tiff.imagej_metadata or {}
    unit = description.get("unit")
    across, down = _resolution(page)
    if _is_for_print(across, unit):
        return []
    depth = _mm(description.get("spacing"), description.get("zunit", unit))
    return [_mm(1 / across, unit), _mm(1 / down, description.get("yunit", unit)), abs(depth)]


def _from_resolution(page: Any) -> list[float]:
    unit = _RESOLUTION_UNITS.get(page.tags.valueof(_RESOLUTION_UNIT_TAG))
    resolution = _resolution(page)
    if any(pixels == 1 or _is_for_print(pixels, unit) for pixels in resolution):
        return []
    return [_mm(1 / pixels, unit) for pixels in resolution]


def _resolution(page: Any) -> list[float]:
    """The pixels for each unit along a row and a column; NaN where they are not stated."""
    ratios = (page.tags.valueof(tag) for tag in (_X_RESOLUTION_TAG, _Y_RESOLUTION_TAG))
    ratios = (ratio if isinstance(ratio, tuple) else (ratio, 1) for ratio in ratios)
    return [ratio[0] / ratio[1] if all(ratio) else math.nan for ratio in ratios]


def _is_for_print(pixels: float, unit: object) -> bool:
    """Whether so many pixels to the inch or the centimetre are a setting for display, and no measurement."""
    if mm_per_unit(unit) == MM_PER_UNIT["cm"]:
        # Some programs round a print resolution to whole pixels to the centimetre.
        rounded = pixels.is_integer() and any(abs(pixels - dpi / 2.54) < 1 for dpi in (72, 96, 150, 300, 600))
        return rounded or _is_near(pixels * 2.54, _PRINT_DPI)
    if mm_per_unit(unit) == MM_PER_UNIT["inch"]:
        # A multiple of 127 dpi is a round length in millimetres, such as 0.2 or 0.1.
        whole = pixels.is_integer() and pixels <= _FINEST_PRINT_DPI and pixels % 127 != 0
        return whole or _is_near(pixels, (*_PRINT_DPI, _ITK_DPI))
    return False


def _is_near(dpi: float, usual: tuple[float, ...]) -> bool:
    return any(math.isclose(dpi, each, rel_tol=1e-3) for each in usual)


def _mm(length: Any, unit: object) -> float:
    """NaN unless both the length and the unit are known."""
    try:
        return float(length) * mm_per_unit(unit)
    except (TypeError, ValueError):
        return math.nan
