"""The decoded pixels of a picture, and what the picture formats share about their meaning."""

from dataclasses import dataclass

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.voxels import COPY_AGAIN

ORIENTATION_TAG = 274
# The orientations in which the stored rows are shown as columns.
SIDEWAYS = (5, 6, 7, 8)
_PADDING_BYTES = 8


@dataclass(frozen=True)
class Raster:
    """Pixels in the order of their file.

    Attributes:
        pixels: (layers, slices, rows, columns, samples). The layers are a stack's channels and time frames.
        colours: How many of the samples are grey levels or colours. The others are alpha, or spare.
        orientation: The value of the EXIF or TIFF tag that says how to turn the picture.
        size_mm: The lengths that the file states along a row, along a column and between slices, if any.
        lossy: Whether the file is a JPEG.
        spare: Whether the samples after the colours have no stated meaning.
        premultiplied: Whether the colours are stored multiplied by alpha.
    """

    pixels: np.ndarray
    colours: int
    orientation: int = 1
    size_mm: tuple[float, ...] = ()
    lossy: bool = False
    spare: bool = False
    premultiplied: bool = False


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of pixels (..., rows, columns, samples) that is turned and mirrored as the orientation tag asks."""
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(-3, -2)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, -2)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, -3)
    return pixels


def is_grey(palette: np.ndarray) -> bool:
    return bool((palette == palette[:, :1]).all())


def palette_labels(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The labels of a mask with a palette (entries, 3): its indices, or its grey levels if the palette has no colour.

    Programs that shrink a grey picture number its levels as they meet them, so those indices mean nothing. A palette
    that begins with black is rather how a label map is made visible, and then its indices are the labels.
    """
    used = np.unique(indices)
    if used[-1] >= len(palette) or not is_grey(palette):
        return indices
    greys = palette[:, 0]
    shown = greys[used].astype(int)
    if len(np.unique(shown)) < len(used):
        return indices
    if greys[0] == 0 and (np.diff(shown) < 0).any():
        warn(
            "The mask has a palette of greys in no order. Its indices are read as the labels, and not its grey levels.",
            "If the grey levels are the labels, save the mask without a palette.",
        )
    return indices if greys[0] == 0 else greys[indices]


def require_length(found: int, rows: int, row_bytes: int, declared: int | None = None) -> None:
    """Refuse pixel data that does not fill its rows, or that has enough left over for another row or column."""
    declared = declared or rows * row_bytes
    if found < declared:
        cause = f"The picture is truncated: it has {found:,} bytes of pixels where its header declares {declared:,}."
        raise InputError(cause, COPY_AGAIN)
    if found - declared >= min(rows, row_bytes, _PADDING_BYTES + 1):
        raise InputError("The picture holds more pixels than its header declares.", COPY_AGAIN)
