"""Maps as large as the scan, kept in a temporary file and not in memory."""

import math
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from segattn.volumes.geometry import Box, Orientation, Volume


class ScratchFile:
    """A temporary file without a name. Maps share one, since a long series has more than a process may keep open."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._reserved_bytes = 0

    def reserve(self, size: int) -> int:
        """Set this many bytes aside, and return where they start."""
        self._reserved_bytes += size
        return self._reserved_bytes - size

    def write(self, start: int, values: np.ndarray) -> None:
        with _explaining_failure():
            if self._file is None:
                # Without a buffer, nothing is left over to fail again when the file is closed.
                self._file = tempfile.TemporaryFile(prefix="segattn-", buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(start)
            remaining = values.data.cast("B")
            while remaining:
                remaining = remaining[self._file.write(remaining) :]

    def mapped(self, start: int, shape: tuple[int, ...]) -> np.ndarray:
        file: Any = self._file
        return np.asarray(np.memmap(file, np.float32, "r", start, shape))


class ScratchMap(Sequence[np.ndarray]):
    """Float32 channels on a scan's grid, filled by canonical slice across `axis`, and read in the scan's own order.

    Each channel is mapped anew when it is asked for, so that its pages are released once it is dropped.
    """

    def __init__(self, scan: Volume, channels: int, axis: int = 2, file: ScratchFile | None = None) -> None:
        self._scan, self._channels, self._axis = scan, channels, axis
        self._orientation = Orientation.of(scan.affine)
        shape = list(self._orientation.apply_to_grid(scan.grid).shape)
        self._stored_shape = shape.pop(axis), *shape[::-1]
        self._channel_bytes = 4 * math.prod(self._stored_shape)
        self._file = file or ScratchFile()
        self._start = self._file.reserve(channels * self._channel_bytes)

    def write(self, z: int, plane: Tensor) -> None:
        """Store a canonical slice (y, x, channels)."""
        for index, channel in enumerate(plane.movedim(-1, 0).contiguous().cpu().numpy()):
            self._file.write(self._start + index * self._channel_bytes + z * channel.nbytes, channel.ravel())

    def write_part(self, z: int, plane: Tensor, box: Box, around: Sequence[float] | float = 0) -> None:
        """Store the slice z of a box, which has the axis of the slices last. Outside the box, the map is `around`.

        The first slice brings those before the box with it, and the last one those after it.
        """
        depth, height, width = self._stored_shape
        slices = range(depth)[box[2]]
        if plane.shape[:2] == (height, width) and len(slices) == depth:
            self.write(z, plane)
            return
        whole = torch.empty(height, width, self._channels).copy_(torch.tensor(around))
        for outside in (
            *range(slices.start if z == 0 else 0),
            *range(slices.stop, depth if z == len(slices) - 1 else 0),
        ):
            self.write(outside, whole)
        whole[box[1], box[0]] = plane.cpu()
        self.write(slices[z], whole)

    def volume(self) -> Volume:
        return self._scan.with_array(self._mapped(0, self._channels))

    def __len__(self) -> int:
        return self._channels

    def __getitem__(self, index: Any) -> Any:
        return self._mapped(range(self._channels)[index], 1)[0]

    def _mapped(self, first: int, count: int) -> np.ndarray:
        stored = self._file.mapped(self._start + first * self._channel_bytes, (count, *self._stored_shape))
        return self._orientation.undo(np.moveaxis(stored.transpose(0, 3, 2, 1), 3, 1 + self._axis))


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The file has no name, so the output folder would get the blame.
        remedy = "Set TMPDIR to a folder with more room, or leave out --probabilities and --attention"
        cause = f"A scan's maps cannot be kept in a temporary file: {error.strerror}"
        raise OSError(error.errno, f"{cause}. {remedy}", tempfile.tempdir) from None
