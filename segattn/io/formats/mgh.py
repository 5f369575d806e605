"""FreeSurfer's MGH and MGZ."""

from pathlib import Path

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

from segattn.errors import InputError
from segattn.io.coordinates import warn_unoriented
from segattn.io.formats import Format
from segattn.io.voxels import COPY_AGAIN, open_stream, read_voxels
from segattn.volumes.geometry import Source, Volume

_VERSION = b"\0\0\0\1"
_ORIENTED_FLAG = slice(28, 30)


class Mgh(Format):
    suffixes = (".mgz", ".mgh")
    rank = 20

    def read(self, path: Path) -> Volume:
        with open_stream(path) as stream:
            block = stream.read(header_dtype.itemsize)
        if not block.startswith(_VERSION):
            raise InputError("The file does not begin with an MGH header.", COPY_AGAIN)
        header = MGHHeader(block, check=False)
        shape = [int(size) for size in header.get_data_shape()]
        array = read_voxels(path, shape, header.get_data_dtype(), DATA_OFFSET)
        # nibabel sets this flag when it fills in a default orientation, so only the stored bytes tell.
        oriented = any(block[_ORIENTED_FLAG])
        if not oriented:
            warn_unoriented()
        return Volume(array, header.get_affine(), Source("mgh", path, oriented))
