"""Maps as large as the scan, kept in temporary files and not in memory."""

import math
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from segattn.volumes.geometry import Orientation, Volume


class ScratchMap(Sequence[np.ndarray]):
    """Float32 channels on a scan's grid, filled by canonical slice across `axis`, and read in the scan's own order.

    Each channel is mapped anew when it is asked for, so that its pages are released once it is dropped.
    """

    def __init__(self, scan: Volume, channels: int, axis: int = 2) -> None:
        self._scan, self._channels, self._axis = scan, channels, axis
        self._orientation = Orientation.of(scan.affine)
        shape = list(self._orientation.apply_to_grid(scan.grid).shape)
        self._stored_shape = shape.pop(axis), *shape[::-1]
        self._channel_bytes = 4 * math.prod(self._stored_shape)
        self._file = tempfile.TemporaryFile(prefix="segattn-")  # noqa: SIM115 - it lives as long as this map
        weakref.finalize(self, self._file.close)

    def write(self, z: int, plane: Tensor) -> None:
        """Store a canonical slice (y, x, channels)."""
        try:
            for index, channel in enumerate(plane.movedim(-1, 0).contiguous().cpu().numpy()):
                self._file.seek(index * self._channel_bytes + z * channel.nbytes)
                self._file.write(channel.data)
            self._file.flush()
        except OSError as error:
            # The file has no name, and the output folder would get the blame.
            raise OSError(error.errno, f"{error.strerror}; set TMPDIR", tempfile.gettempdir()) from None

    def volume(self) -> Volume:
        return self._scan.with_array(self._mapped(0, self._channels))

    def __len__(self) -> int:
        return self._channels

    def __getitem__(self, index: Any) -> Any:
        return self._mapped(range(self._channels)[index], 1)[0]

    def _mapped(self, first: int, count: int) -> np.ndarray:
        stored = np.memmap(self._file, np.float32, "r", first * self._channel_bytes, (count, *self._stored_shape))
        return self._orientation.undo(np.moveaxis(np.asarray(stored).transpose(0, 3, 2, 1), 3, 1 + self._axis))
