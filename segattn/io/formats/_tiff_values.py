"""What the samples of a TIFF mean: grey levels, colours or labels."""

from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from segattn.errors import warn
from segattn.io.formats._raster import ORIENTATION_TAG, Raster, palette_labels
from segattn.io.formats._tiff_size import stated_size
from segattn.io.formats._tiff_stack import open_tiff, stack_of

_PHOTOMETRIC_TAG = 262


def decode(path: Path, labels: bool) -> Raster:
    """The pixels as a viewer shows them or, with `labels`, the values that a mask stores."""
    with open_tiff(path) as tiff:
        stack = stack_of(tiff)
        page, pixels = stack.pages[0], stack.pixels()
        photometric = page.tags.valueof(_PHOTOMETRIC_TAG, PHOTOMETRIC.MINISBLACK)
        extra = page.extrasamples[:1]
        has_alpha = bool(extra) and extra[0] != EXTRASAMPLE.UNSPECIFIED
        if photometric == PHOTOMETRIC.PALETTE:
            values = _from_palette(pixels[..., 0], page, labels)
            pixels = np.concatenate([values, pixels[..., 1:]], axis=-1) if extra else values
            colours = values.shape[-1]
        elif photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK):
            colours = 1 if has_alpha and pixels.shape[-1] == 2 else pixels.shape[-1]
            if photometric == PHOTOMETRIC.MINISWHITE and (not labels or _white_is_label(page)):
                pixels[..., :colours] = _inverted(pixels[..., :colours], page.bitspersample)
            if page.bitspersample in (2, 4) and not labels:
                pixels *= 255 // (2**page.bitspersample - 1)
        else:
            colours = min(pixels.shape[-1], 3)
        return Raster(
            pixels,
            colours,
            int(page.tags.valueof(ORIENTATION_TAG, 1)),
            stated_size(tiff, page),
            spare=bool(extra) and not has_alpha,
            premultiplied=extra == (EXTRASAMPLE.ASSOCALPHA,),
        )


def _from_palette(indices: np.ndarray, page: Any, labels: bool) -> np.ndarray:
    # ImageJ's table only chooses how the values are displayed, and a stack has one table for all its channels.
    if page.parent.is_imagej and (labels or indices.shape[:2] != (1, 1)):
        return indices[..., None]
    # The entries have 16 bits, though some programs fill only the lower 8.
    palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    return palette_labels(indices, palette)[..., None] if labels else palette[indices]


def _inverted(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Unsigned values are counted down from the highest. Signed ones and floats are mirrored around zero."""
    if pixels.dtype.kind == "u":
        return (2**bits - 1) - pixels
    return -pixels if pixels.dtype.kind == "f" else ~pixels


def _white_is_label(page: Any) -> bool:
    """Whether a mask that stores white as 0 means what it shows, and not what it stores.

    Fax coding stores any black and white picture so. ImageJ and tifffile store the values that they are given.
    """
    if page.bitspersample > 1 or page.parent.is_imagej or page.software.startswith("tifffile"):
        return False
    warn(
        "This 1-bit mask stores white as 0 (WhiteIsZero). What a viewer shows as white is read as the label 1.",
        "Check that the structure is white, or save the mask as a PNG.",
    )
    return True
