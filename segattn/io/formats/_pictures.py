"""From a picture's pixels to a volume (channels, width, height, slices), and back. PNG and TIFF share this."""

from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.coordinates import FLIP_LPS
from segattn.io.formats._raster import SIDEWAYS, Raster, upright
from segattn.io.formats._sidecar import bids_size, nnunet_size
from segattn.volumes.geometry import Source, Volume
from segattn.volumes.sizes import with_spacing

OTHER_FORMAT = "Choose the format nifti, nrrd or mha"
_TIFF_STARTS = (b"II", b"MM")
_GREYS = slice(48, 208)


def read_picture(path: Path, format: str, *, labels: bool = False, channels: int | None = None) -> Volume:
    """Read a picture by its content, whichever picture suffix it has.

    Args:
        path: The file.
        format: The name that the volume's source gets.
        labels: Whether it is a mask, which gives the values that it stores and not those that a viewer shows.
        channels: How many channels are expected. A picture that stores just so many keeps them all.
    """
    raster = _decode(path, labels)
    pixels = raster.pixels
    if len(pixels) * pixels.shape[-1] != channels:
        pixels = _without_alpha(raster, labels)
        if pixels.shape[-1] == 3 and (pixels[..., 1:] == pixels[..., :1]).all():
            pixels = pixels[..., :1].copy()
    if labels and raster.lossy:
        pixels = _thresholded(pixels)
    if raster.orientation in range(2, 9):
        warn(
            "The picture is turned or mirrored as its EXIF tag asks, which some labelling tools do not do.",
            "Check that its mask lies on it, or save both upright.",
        )
        pixels = upright(pixels, raster.orientation).copy()
    array = pixels.transpose(0, 4, 3, 2, 1)
    source = Source(format, path, oriented=False, calibrated=False)
    volume = Volume(array.reshape(-1, *array.shape[2:]), FLIP_LPS.copy(), source)
    size_mm = _size_mm(path, raster, labels)
    return with_spacing(volume, size_mm) if size_mm else volume


def narrowest(array: np.ndarray, types: list[str], path: Path) -> np.ndarray:
    """The array in the first of these types that holds it, since the narrowest opens in the most viewers."""
    for dtype in map(np.dtype, types):
        if (dtype.kind == "f") == (array.dtype.kind == "f"):
            converted = array.astype(dtype)
            if dtype.kind == "f" or np.array_equal(converted, array):
                return converted
    found = f"{len(array)} channel(s) of {array.dtype} from {array.min()} to {array.max()}"
    raise InputError(f"A {path.suffix} file cannot hold {found}.", f"{OTHER_FORMAT}.", path)


def _decode(path: Path, labels: bool) -> Raster:
    with path.open("rb") as file:
        is_tiff = file.read(2) in _TIFF_STARTS
    if is_tiff:
        from segattn.io.formats._tiff_values import decode
    else:
        from segattn.io.formats._pillow import decode
    return decode(path, labels)


def _size_mm(path: Path, raster: Raster, labels: bool) -> list[float]:
    """The first size that covers every axis: a sidecar's, or else the file's own. Empty if there is none."""
    is_stack = raster.pixels.shape[1] > 1
    axes = 3 if is_stack else 2
    try:
        stated = [bids_size(path), nnunet_size(path) if is_stack else (), raster.size_mm]
    except InputError as error:
        # The pixels are sound, and the user may give their size.
        remedy = f"{error.problem.remedy} Or give the size with --spacing-mm."
        warn(f"{error.problem.cause} The picture's size is therefore unknown.", remedy, error.problem.file)
        return []
    for size in stated:
        if len(size) >= axes:
            order = (1, 0, 2) if raster.orientation in SIDEWAYS else (0, 1, 2)
            return [size[axis] for axis in order[:axes]]
    if not labels and (size := max(stated, key=len)):
        within = f"{size[0]:.6g}x{size[1]:.6g}"
        warn(
            f"The stack states a size of {within} mm within its slices, but the distance between them is missing.",
            f"Its size is unknown unless you give all three lengths, as in --spacing-mm {within}xDISTANCE.",
        )
    return []


def _without_alpha(raster: Raster, labels: bool) -> np.ndarray:
    colours, extra = np.split(raster.pixels, [raster.colours], axis=-1)
    if not extra.size:
        return colours
    opaque = 1 if extra.dtype.kind == "f" else np.iinfo(extra.dtype).max
    if extra.min() >= (extra.max() if raster.spare else opaque):
        return colours
    if labels:
        raise InputError(
            "The mask is partly transparent, so its colours alone may not be its labels.",
            "Save it as a grey or palette PNG without transparency.",
        )
    found = (
        "has samples besides its colours, which are" if raster.spare else "is partly transparent. Its transparency is"
    )
    warn(f"The picture {found} ignored.", "Save it opaque or, if that is a channel, name it in dataset.json.")
    if raster.premultiplied and colours.dtype == np.uint8:
        alpha = extra[..., :1]
        return np.minimum(colours * np.uint16(255) // alpha.clip(1), 255).astype(np.uint8) * (alpha > 0)
    return colours


def _thresholded(pixels: np.ndarray) -> np.ndarray:
    """JPEG smears values, so only a black and white mask can be recovered from it."""
    counts = np.bincount(pixels.ravel("K"), minlength=256)
    if pixels.any() and (pixels.shape[-1] > 1 or counts[_GREYS].sum() >= 0.05 * counts[_GREYS.stop :].sum()):
        raise InputError(
            "This JPEG is not black and white: it is an image, or a mask that the compression blurred.",
            "Check that images and labels are not swapped, and export masks as PNG.",
        )
    warn("The mask is a JPEG, and is thresholded to 0 and 255.", "Export masks as PNG.")
    return (pixels > 127) * np.uint8(255)
