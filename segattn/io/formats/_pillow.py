"""Decoding PNG, JPEG, BMP and GIF with Pillow, under segattn's limit on voxels and without Pillow's warnings."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin

from segattn.errors import InputError
from segattn.io import itk
from segattn.io.formats._picture_damage import (
    require_no_spare_jpeg,
    require_whole_bmp,
    require_whole_gif,
    require_whole_jpeg,
    require_whole_png,
)
from segattn.io.formats._raster import ORIENTATION_TAG, Raster, is_grey, palette_labels
from segattn.io.library_warnings import quietly
from segattn.io.voxels import COPY_AGAIN
from segattn.runtime.limits import require_voxels

# `Image.open` would apply Pillow's limit on pixels, which is the user's to set for their own program.
_DECODERS: dict[bytes, Any] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
}
_PNG_DEPTH_BYTE = 24


def decode(path: Path, labels: bool) -> Raster:
    """The pixels as a viewer shows them or, with `labels`, the values that a mask stores."""
    with path.open("rb") as file:
        start = file.read(_PNG_DEPTH_BYTE + 1)
        image = _open(file, start)
        bands = len(image.getbands())
        require_voxels((*image.size, bands), None)
        if getattr(image, "is_animated", False):
            raise InputError(
                "The picture is an animation, with several frames.",
                "Save each frame as a picture, or the slices of a volume as a TIFF stack.",
            )
        _load_whole(image, file, path)
        with quietly("PIL"):
            orientation = image.getexif().get(ORIENTATION_TAG, 1)
    bits = start[_PNG_DEPTH_BYTE] if image.format == "PNG" else 8
    if bits > 8 and bands > 1:
        # Pillow keeps only the upper 8 bits of colour.
        pixels = itk.voxels_of(itk.load(path, "PNGImageIO"))[..., 0].T
    else:
        pixels = _labels(image, bits) if labels else _shown(image)
    return Raster(pixels[None, None], 1 if pixels.shape[-1] < 3 else 3, orientation, lossy=image.format == "JPEG")


def _open(file: io.BufferedReader, start: bytes) -> Any:
    decoder = next((decoder for magic, decoder in _DECODERS.items() if start.startswith(magic)), None)
    if decoder is None:
        raise InputError("The file is damaged, or is no PNG, JPEG, TIFF, BMP or GIF.", COPY_AGAIN)
    file.seek(0)
    try:
        with quietly("PIL"):
            return decoder(file)
    except Image.DecompressionBombError:
        raise InputError("This GIF has a larger frame than Pillow can decode.", "Save it as a PNG.") from None


def _load_whole(image: Any, file: io.BufferedReader, path: Path) -> None:
    header_end = file.tell()
    if image.format == "PNG":
        require_whole_png(path)
    if image.format == "BMP":
        require_whole_bmp(path, image)
    if image.format == "GIF":
        require_whole_gif(path, image)
    image.load()
    if image.format == "JPEG":
        require_whole_jpeg(path, header_end, lambda data: _jpeg_pixels(data) == image.tobytes())
        require_no_spare_jpeg(path, header_end, image, lambda data: _jpeg_pixels(data) == image.tobytes())


def _jpeg_pixels(data: bytes) -> bytes:
    with quietly("PIL"):
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    return image.tobytes()


def _labels(image: Any, bits: int) -> np.ndarray:
    if image.mode == "L" and bits < 8:
        # Pillow stretches 2 and 4 bits to the range of 8.
        return as_array(image) // (255 // (2**bits - 1))
    if image.mode != "P":
        return _shown(image)
    palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    if image.format == "GIF" and is_grey(palette):
        return _shown(image)
    # A transparent entry has no grey level to go by.
    return as_array(image) if "transparency" in image.info else palette_labels(as_array(image), palette)


def _shown(image: Any) -> np.ndarray:
    mode = {"P": "RGBA", "CMYK": "RGB"}.get(image.mode)
    return as_array(image.convert(mode) if mode else image)


def as_array(image: Any) -> np.ndarray:
    """The pixels (rows, columns, samples) of a Pillow image."""
    pixels = np.asarray(image)
    # Pillow's true is the byte 255, which only a cast turns into 1.
    return np.atleast_3d(pixels.astype(np.uint8 if image.mode == "1" else pixels.dtype.newbyteorder("=")))
