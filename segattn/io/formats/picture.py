"""2D pictures: PNG, JPEG, BMP and GIF. The array is (channels, width, height, 1)."""

from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.coordinates import FLIP_LPS
from segattn.io.formats import Format
from segattn.io.formats._pictures import OTHER_FORMAT, narrowest, read_picture
from segattn.io.formats._sidecar import sidecars
from segattn.volumes.geometry import Volume
from segattn.volumes.sizes import by_affine

# The types that a PNG holds, by its number of channels.
_TYPES = {1: ["uint8", "uint16"], 3: ["uint8"]}


class Picture(Format):
    suffixes = (".png", ".jpg", ".jpeg", ".bmp", ".gif")
    written_suffixes = (".png",)
    outputs = {"png": ".png"}
    is_picture = True
    rank = 50

    def read(self, path: Path) -> Volume:
        return read_picture(path, "picture")

    def read_channels(self, path: Path, channels: int) -> Volume:
        return read_picture(path, "picture", channels=channels)

    def read_labels(self, path: Path) -> Volume:
        return read_picture(path, "picture", labels=True)

    def files(self, path: Path) -> list[Path]:
        return [path, *sidecars(path, nnunet=False)]

    def write(self, path: Path, volume: Volume) -> None:
        from PIL import Image

        array = volume.array
        if array.shape[3] > 1:
            raise InputError(f"A picture cannot hold {array.shape[3]} slices.", f"{OTHER_FORMAT}.", path)
        pixels = narrowest(array, _TYPES.get(len(array), []), path)[..., 0].T
        # The mask of a picture lies on it pixel by pixel, whatever size the picture was given.
        if not np.allclose(by_affine(volume).affine, FLIP_LPS):
            warn(
                "A picture has no spacing or orientation, so this one matches its scan only pixel by pixel.",
                f"{OTHER_FORMAT} to keep the geometry.",
                volume.path,
            )
        Image.fromarray(pixels if len(array) == 3 else pixels[..., 0]).save(path)
