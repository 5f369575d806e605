"""What the text headers of NRRD and MetaImage have in common."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from segattn.errors import InputError
from segattn.io.coordinates import unit_normal
from segattn.io.voxels import COPY_AGAIN, channels_first

_MAX_HEADER_BYTES = 16 << 20


class TextHeader(NamedTuple):
    """The fields of a header, and the file and the byte at which its data begins."""

    fields: dict[str, str]
    data_path: Path
    data_offset: int

    def numbers(self, name: str, count: int, default: object = None) -> np.ndarray:
        """The first `count` numbers of a field, or of `default` if the field is absent."""
        values = self.fields[name].split() if name in self.fields else default
        try:
            return np.array(values, float).ravel()[:count].reshape(count)
        except ValueError:
            raise self.bad_field(name) from None

    def bad_field(self, name: str) -> InputError:
        found = f"is {self.fields[name][:60]!r}" if name in self.fields else "is missing"
        return InputError(f"The header is damaged: its field {name[:60]!r} {found}.", COPY_AGAIN)


def spatial_affine(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The 4×4 affine of steps (coordinates, axes). A 2D image lies in the plane z = 0, and time has no place."""
    steps, origin = steps[:3, :3], origin[:3]
    affine = np.eye(4)
    affine[: steps.shape[0], : steps.shape[1]] = steps
    affine[: len(origin), 3] = origin
    if steps.shape == (3, 2):
        affine[:3, 2] = unit_normal(*steps.T)
    return affine


def with_channels(voxels: np.ndarray, channel_axes: list[int]) -> np.ndarray:
    """Stored voxels as (channels, i, j, k), where the given axes do not run through space."""
    others = [axis for axis in range(voxels.ndim) if axis not in channel_axes]
    ordered = voxels.transpose(*others, *channel_axes)
    return channels_first(np.expand_dims(ordered, tuple(range(len(others), 3))))


def header_lines(file: BinaryIO) -> Iterator[str]:
    while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(_MAX_HEADER_BYTES)):
        yield line.decode(errors="surrogateescape").rstrip("\r\n")


def detached_file(header_path: Path, name: str) -> Path:
    if name.split()[:1] == ["LIST"] or ("%" in name and " " in name):
        raise InputError("The voxels are spread over several data files.", "Save the scan as one file.")
    path = header_path.parent / name
    if not path.is_file():
        raise InputError(f"The data file {name} is missing.", "Keep it beside its header.")
    return path


def header_and_data(path: Path, read_header: Callable[[Path], TextHeader]) -> list[Path]:
    """A header's file, and its data file if it has one. A header that cannot be read is for the reader to refuse."""
    try:
        return list(dict.fromkeys([path, read_header(path).data_path]))
    except (InputError, OSError, ValueError):
        return [path]
