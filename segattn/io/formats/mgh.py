"""FreeSurfer's MGH and MGZ."""

import struct
from pathlib import Path

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

from segattn.errors import InputError
from segattn.io.coordinates import warn_unoriented
from segattn.io.formats import Format
from segattn.io.streams import is_gzipped, open_stream
from segattn.io.time_axis import TimeAxis, Timed
from segattn.io.voxels import COPY_AGAIN, Block, channels_first
from segattn.volumes.geometry import Source, Volume

_VERSION = b"\0\0\0\1"
_ORIENTED_FLAG = slice(28, 30)
# Five scan parameters follow the voxels, and then tags, of which the oldest give no 64-bit length.
_PARAMETER_BYTES, _PADDING_BYTES = 20, 8
_OLD_COLOUR_TABLE, _OLD_TRANSFORM, _HIGHEST_TAG = 1, 30, 255


class Mgh(Format):
    suffixes = (".mgz", ".mgh")
    rank = 20

    def read(self, path: Path) -> Volume:
        compressed = is_gzipped(path)
        with open_stream(path, compressed=compressed) as stream:
            block = stream.read(header_dtype.itemsize)
        if not block.startswith(_VERSION):
            raise InputError("The file does not begin with an MGH header.", COPY_AGAIN)
        header = MGHHeader(block, check=False)
        shape = [int(size) for size in header.get_data_shape()]
        voxels = Block(path, shape, header.get_data_dtype(), compressed, offset=DATA_OFFSET)
        stored, trailer = voxels.read_with_trailer(_is_trailer)
        # nibabel sets this flag when it fills in a default orientation, so only the stored bytes tell.
        oriented = any(block[_ORIENTED_FLAG])
        if not oriented:
            warn_unoriented()
        [repetition_ms] = struct.unpack_from(">f", trailer.ljust(4, b"\0"))
        time = TimeAxis(shape[3], repetition_ms, unit="ms") if len(shape) == 4 and repetition_ms > 0 else None
        return Volume(channels_first(stored), header.get_affine(), Source("mgh", path, oriented, Timed(time)))


def _is_trailer(rest: bytes) -> bool:
    """Whether the bytes after the voxels begin as FreeSurfer's trailer does, and so are no further voxels."""
    tags = rest[_PARAMETER_BYTES:]
    if len(tags) < 12:
        return len(tags) <= _PADDING_BYTES
    tag, high, low = struct.unpack_from(">iiI", tags)
    if tag == _OLD_COLOUR_TABLE:
        return high < 0  # Its version, negated.
    if tag == _OLD_TRANSFORM:
        return 0 < high <= len(tags) and tags[8:9].decode("latin-1").isprintable()
    return 0 < tag <= _HIGHEST_TAG and high == 0 and 0 < low <= len(tags)
