"""2D pictures: PNG, JPEG, TIFF, BMP and GIF. The array is (channels, width, height, 1)."""

from pathlib import Path
from typing import Any

import numpy as np

from segattn.errors import InputError, warn
from segattn.io import itk
from segattn.io.coordinates import FLIP_LPS
from segattn.io.formats import Format
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Source, Volume

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
# An MPO is a JPEG with previews after it.
_LOSSY = ("JPEG", "MPO")
_PNG_DEPTH_BYTE = 24
_ORIENTATION_TAG, _BITS_PER_SAMPLE_TAG = 274, 258
_OTHER_FORMAT = "Choose the format nifti, nrrd or mha"
_PNG_TYPES = ["uint8", "uint16"]
_TIFF_TYPES = [*_PNG_TYPES, "int32", "float32"]
_GREYS = slice(48, 208)


class Picture(Format):
    suffixes = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif")
    written_suffixes = (".png", ".tif", ".tiff")
    outputs = {"png": ".png", "tiff": ".tif"}
    rank = 50

    def read(self, path: Path, *, labels: bool = False) -> Volume:
        """Read a picture as a viewer shows it. With `labels`, a palette gives indices, not colours."""
        from PIL import Image

        try:
            # Decoding alone skips the checksums of a PNG.
            with Image.open(path, formats=_FORMATS) as image:
                require_voxels((*image.size, len(image.getbands())), None)
                image.verify()
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it asks to be turned.
            with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
                lossy = image.format in _LOSSY
                if not lossy and getattr(image, "n_frames", 1) > 1:
                    raise InputError(
                        "The picture has several pages, and nothing says where they lie.",
                        "Save each page as a picture, or the stack as NIfTI or NRRD with its spacing.",
                    )
                array = _pixels(image, path, labels)
        except Image.DecompressionBombError:
            raise InputError("The picture has more pixels than Pillow opens.", "Cut it into tiles.") from None
        if len(array) in (2, 4):
            array = _without_alpha(array, labels)
        if len(array) == 3 and (array[1:] == array[0]).all():
            array = array[:1].copy(order="K")
        if labels and lossy:
            array = _thresholded(array)
        return Volume(array, FLIP_LPS.copy(), Source("picture", path, oriented=False, calibrated=False))

    def read_labels(self, path: Path) -> Volume:
        return self.read(path, labels=True)

    def write(self, path: Path, volume: Volume) -> None:
        from PIL import Image

        array = volume.array
        tiff = path.suffix.lower() != ".png"
        if array.shape[3] > 1:
            raise InputError(f"A picture cannot hold {array.shape[3]} slices.", f"{_OTHER_FORMAT}.", path)
        grey_types = _TIFF_TYPES if tiff else _PNG_TYPES
        types = ["uint8"] if len(array) == 3 else grey_types
        # The narrowest type opens in the most viewers.
        dtype = next((name for name in types if _holds(name, array)), None)
        if dtype is None or len(array) not in (1, 3):
            found = f"{len(array)} channel(s) of {array.dtype} from {array.min()} to {array.max()}"
            raise InputError(f"A {path.suffix} file cannot hold {found}.", f"{_OTHER_FORMAT}.", path)
        if not np.allclose(volume.affine, FLIP_LPS):
            warn(
                "A picture has no spacing or orientation, so this one matches its scan only pixel by pixel.",
                f"{_OTHER_FORMAT} to keep the geometry.",
                volume.path,
            )
        pixels = array[..., 0].T.astype(dtype)
        options = {"compression": "tiff_deflate"} if tiff else {}
        Image.fromarray(pixels if len(array) == 3 else pixels[..., 0]).save(path, None, **options)


def _holds(dtype: str, array: np.ndarray) -> bool:
    if array.dtype.kind == "f" or dtype == "float32":
        return array.dtype.kind == np.dtype(dtype).kind
    return np.array_equal(array.astype(dtype), array)


def _pixels(image: Any, path: Path, labels: bool) -> np.ndarray:
    from PIL import ImageOps

    turned = image.getexif().get(_ORIENTATION_TAG, 1) in range(2, 9)
    if _is_deep_colour(image, path):
        if turned:
            raise InputError("This 16-bit colour picture asks to be turned.", "Save it upright.")
        # Pillow keeps only the upper 8 bits of colour.
        return itk.voxels_of(itk.load(path, f"{image.format}ImageIO"))
    if turned:
        warn(
            "The picture is turned or mirrored as its EXIF tag asks, which some labelling tools do not do.",
            "Check that its mask lies on it, or save both upright.",
        )
        image = ImageOps.exif_transpose(image)
    if image.mode in ("PA", "CMYK", "YCbCr", "RGBX") or (image.mode == "P" and (not labels or _is_grey_gif(image))):
        image = image.convert("RGBA")
    pixels = np.asarray(image)
    # Pillow's true is the byte 255, which only a cast turns into 1.
    pixels = pixels.astype(np.uint8 if image.mode == "1" else pixels.dtype.newbyteorder("="))
    return np.atleast_3d(pixels).T[..., None]


def _is_grey_gif(image: Any) -> bool:
    """GIF has no grey mode, and its writers number just the levels that occur, so indices vary between masks."""
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    return image.format == "GIF" and bool((colours == colours[:, :1]).all())


def _is_deep_colour(image: Any, path: Path) -> bool:
    if len(image.getbands()) == 1:
        return False
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(_PNG_DEPTH_BYTE + 1)[-1] > 8
    return image.format == "TIFF" and bool(np.max(image.getexif().get(_BITS_PER_SAMPLE_TAG, 8)) > 8)


def _without_alpha(array: np.ndarray, labels: bool) -> np.ndarray:
    if array[-1].min() < np.iinfo(array.dtype).max:
        if labels:
            raise InputError(
                "The mask is partly transparent, so its colours alone may not be its labels.",
                "Save it as a grey or palette PNG without transparency.",
            )
        warn("The picture is partly transparent. Its transparency is ignored.", "Save it opaque.")
    return array[:-1]


def _thresholded(array: np.ndarray) -> np.ndarray:
    """JPEG smears values, so only a black and white mask can be recovered from it."""
    counts = np.bincount(array.ravel("K"), minlength=256)
    if array.any() and (len(array) > 1 or counts[_GREYS].sum() >= 0.05 * counts[_GREYS.stop :].sum()):
        raise InputError(
            "This JPEG is not black and white: it is an image, or a mask that the compression blurred.",
            "Check that images and labels are not swapped, and export masks as PNG.",
        )
    warn("The mask is a JPEG, and is thresholded to 0 and 255.", "Export masks as PNG.")
    return (array > 127) * np.uint8(255)
