"""TIFF: flat pictures, and stacks as ImageJ, OME and nnU-Net store them."""

from pathlib import Path
from typing import Any

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.coordinates import FLIP_LPS
from segattn.io.formats import Format
from segattn.io.formats._pictures import OTHER_FORMAT, narrowest, read_picture
from segattn.io.formats._sidecar import sidecars
from segattn.volumes.geometry import Grid, Volume

_TYPES = ["uint8", "uint16", "int32", "float32"]
# A classic TIFF ends at 4 GiB, and its directories need some room too.
_BIG_BYTES = 2**32 - 2**26


class Tiff(Format):
    suffixes = written_suffixes = (".tif", ".tiff")
    outputs = {"tiff": ".tif"}
    is_picture = True
    rank = 55

    def read(self, path: Path) -> Volume:
        return read_picture(path, "tiff")

    def read_channels(self, path: Path, channels: int) -> Volume:
        return read_picture(path, "tiff", channels=channels)

    def read_labels(self, path: Path) -> Volume:
        return read_picture(path, "tiff", labels=True)

    def files(self, path: Path) -> list[Path]:
        return [path, *sidecars(path, nnunet=True)]

    def mask_format(self, scan: Path | Volume) -> str:
        slices = scan.grid.shape[2] if isinstance(scan, Volume) else _count_slices(scan)
        return "tiff" if slices > 1 else "png"

    def write(self, path: Path, volume: Volume) -> None:
        """Write the pages with ImageJ's description, which states the channels and any size."""
        import tifffile

        planes = narrowest(volume.array, _TYPES, path).transpose(3, 0, 2, 1)
        in_colour = planes.shape[:2] == (1, 3) and planes.dtype == np.uint8
        pixels, axes = (np.moveaxis(planes[0], 0, -1), "YXS") if in_colour else (planes, "ZCYX")
        spacing = volume.grid.spacing_mm
        if not volume.grid.matches(Grid(volume.grid.shape, FLIP_LPS @ np.diag([*spacing, 1]))):
            warn(
                "A TIFF has no position or orientation, so this one matches its scan only pixel by pixel.",
                f"{OTHER_FORMAT} to keep the geometry.",
                volume.path,
            )
        size: dict[str, Any] = {"unit": "mm", "spacing": float(spacing[2])} if volume.calibrated else {}
        tifffile.imwrite(
            path,
            pixels,
            bigtiff=pixels.nbytes > _BIG_BYTES,
            photometric="rgb" if in_colour else "minisblack",
            compression="zlib",
            # tifffile's own ImageJ mode would refuse 32-bit labels, which ImageJ opens.
            description=tifffile.imagej_description(pixels.shape, axes=axes, **size),
            metadata=None,
            resolution=(1 / spacing[0], 1 / spacing[1]),
            resolutionunit="none",
            maxworkers=1,
        )


def _count_slices(path: Path) -> int:
    """A file that cannot be read counts as flat. It is refused when its pixels are wanted."""
    from segattn.io.formats._tiff_stack import open_tiff, stack_of

    try:
        with open_tiff(path) as tiff:
            return stack_of(tiff).axes.get("Z", 1)
    except (InputError, OSError, ValueError, KeyError, OverflowError, RuntimeError):
        return 1
