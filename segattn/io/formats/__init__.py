"""The format registry. Every module here without a leading underscore is one format, named after its file.

To add a format, add a file that defines one subclass of `Format`. All of these files are imported together,
so each imports a heavy library only in the function that needs it.
"""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.structures import Structure


class Format:
    """A file format. A subclass gives `suffixes` and `read`, and whatever else applies to it.

    Attributes:
        suffixes: The endings of its files, in lower case. The longest ending that fits a name decides its format.
        mask_suffixes: Those of `suffixes` that only masks have.
        written_suffixes: Those of `suffixes` that `write` takes.
        structure_suffixes: Those of `suffixes` that `write_structures` takes.
        outputs: The names that it adds to `--format`, each with its suffix.
        is_picture: Whether its files are pictures, whose channels may be colours and are never frames.
        is_structure_set: Whether its files hold only named structures, which have no values and may need their scan.
        rank: Messages list the formats by rank, lowest first.
    """

    suffixes: tuple[str, ...]
    mask_suffixes: tuple[str, ...] = ()
    written_suffixes: tuple[str, ...] = ()
    structure_suffixes: tuple[str, ...] = ()
    outputs: dict[str, str] = {}
    is_picture = False
    is_structure_set = False
    rank = 100

    def read(self, path: Path) -> Volume:
        """The scan, with a `Source` that names the format.

        `read_volume` turns the errors in `io.reading._DAMAGE` into refusals, and adds `path` to each refusal or
        warning that names no other file.
        """
        raise NotImplementedError

    def read_channels(self, path: Path, channels: int) -> Volume:
        """Like `read`, where so many channels are expected. That may settle what the file leaves open."""
        return self.read(path)

    def is_pet(self, path: Path) -> bool:
        """Whether the header says that this is a PET scan, and so `read_suv` applies. Raises nothing."""
        return False

    def read_suv(self, path: Path) -> Volume:
        """Like `read`, in body-weight SUV."""
        raise NotImplementedError

    def require_suv(self, path: Path) -> None:
        """Refuse a PET scan as `read_suv` would, without reading its voxels."""
        raise NotImplementedError

    def read_labels(self, path: Path) -> Volume:
        """Like `read`, but unpack what the format has only for masks, such as palettes or layers."""
        return self.read(path)

    def label_names(self, path: Path) -> dict[int, str]:
        """The names that a mask gives to its values."""
        return {}

    def structure_names(self, path: Path) -> list[str] | None:
        """The names of the structures that are drawn in a mask; None if it is a plain label map. Reads no voxels."""
        return None

    def read_structures(self, path: Path, scan: Volume | None, threshold: float) -> list[Structure] | None:
        """The structures themselves, empty ones too. A fraction counts as inside from `threshold` on."""
        return None

    def lies_on(self, path: Path, grid: Grid) -> bool:
        """Whether a structure set could have been drawn on a series with this grid."""
        raise NotImplementedError

    def write(self, path: Path, volume: Volume) -> None:
        """Write the voxels and their geometry, and no text from the volume's source."""
        raise NotImplementedError

    def write_structures(self, path: Path, structures: Sequence[Structure], scan: Volume) -> None:
        """Write one or more structures. Each lies on the grid of `scan`, and has a colour and a value of its own."""
        raise NotImplementedError

    def require_scan(self, scan: Path | Volume | None) -> None:
        """Refuse a scan whose masks this format cannot hold. Reads no voxels."""

    def mask_format(self, scan: Path | Volume) -> str:
        """The name in `--format` that the masks of this scan get by default. Reads no voxels, and raises nothing."""
        return next(iter(self.outputs), "nifti")

    def files(self, path: Path) -> list[Path]:
        """Every file that `read` takes bytes from, companions included. A damaged scan raises nothing here."""
        return [path]

    def claims(self, path: Path) -> bool:
        """Whether a file or folder is of this format whatever its suffix says."""
        return False

    def is_scan(self, path: Path) -> bool:
        """Whether a path of this format is listed as a scan. A companion of another file is not."""
        return True


@cache
def all_formats() -> dict[str, Format]:
    """Every format by its name, in the order of their ranks."""
    formats = {}
    for _, name, _ in pkgutil.iter_modules(__path__):
        if not name.startswith("_"):
            module = import_module(f"{__name__}.{name}")
            formats[name] = next(cls() for cls in Format.__subclasses__() if cls.__module__ == module.__name__)
    return dict(sorted(formats.items(), key=lambda item: item[1].rank))


@cache
def formats_by_suffix() -> dict[str, Format]:
    return {suffix: format for format in all_formats().values() for suffix in format.suffixes}
