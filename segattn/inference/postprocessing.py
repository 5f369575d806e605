"""Keeping only a label's largest connected part. It works in slabs, so that it needs no array as large as the scan."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from segattn.volumes.geometry import bounding_box
from segattn.volumes.labels import LabelMap

_SLAB_VOXELS = 1 << 22


def keep_largest_parts(mask: np.ndarray, labels: LabelMap, names: Iterable[str]) -> dict[str, int]:
    """Clear the other parts of these labels in a canonical mask (x, y, z), and count the voxels that each loses."""
    removed = {name: _keep_largest(_slabs(mask), labels, name) for name in names}
    return {name: count for name, count in removed.items() if count}


def _slabs(mask: np.ndarray) -> list[np.ndarray]:
    """Views of a few planes each, which lie along their first axis. A single slice is cut into rows."""
    planes = mask.T if mask.shape[2] > 1 else mask.transpose(1, 2, 0)
    step = max(1, _SLAB_VOXELS // planes[0].size)
    return [planes[first : first + step] for first in range(0, len(planes), step)]


def _keep_largest(slabs: list[np.ndarray], labels: LabelMap, name: str) -> int:
    """A piece is what a slab holds of a part. Pieces are numbered from 1 through all the slabs."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and most models do without it.

    sizes, before, contacts = [0], [], [np.empty((2, 0), int)]
    top = np.zeros(slabs[0].shape[1:], np.int32)
    for slab in slabs:
        pieces, own_sizes = _pieces(labels.inside(slab, name))
        before.append(len(sizes) - 1)
        bottom, below = np.where(pieces[0], pieces[0] + before[-1], 0), top
        top = np.where(pieces[-1], pieces[-1] + before[-1], 0)
        contacts.append(_contacts(below, bottom))
        sizes.extend(own_sizes)

    pairs = np.concatenate(contacts, axis=1)
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(sizes), len(sizes)))
    _, parts = connected_components(graph, directed=False)
    is_stray = parts != np.bincount(parts, sizes).argmax()
    for slab, strays in zip(slabs, np.split(is_stray[1:], before[1:]), strict=True):
        if strays.any():
            pieces, _ = _pieces(labels.inside(slab, name))
            labels.erase(slab, name, np.append(False, strays)[pieces])
    return int(np.dot(is_stray, sizes))


def _pieces(inside: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The number of each voxel's piece within the slab, or 0, and the size of each piece."""
    from scipy import ndimage

    pieces = np.zeros(inside.shape, np.int32)
    box = bounding_box(inside)
    if box is None:
        return pieces, []
    pieces[box], _ = ndimage.label(inside[box], np.ones((3, 3, 3)))
    return pieces, np.bincount(pieces[box][inside[box]])[1:].tolist()


def _contacts(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The pairs of pieces (2, pairs) that touch between two planes, at a face, an edge or a corner."""
    rows, columns = below.nonzero()
    around = np.pad(above, 1)
    touched = np.stack([around[rows + down, columns + across] for down, across in np.ndindex(3, 3)])
    # Sorting one number for each pair is much quicker than sorting pairs.
    pairs = np.unique((below[rows, columns].astype(np.int64) << 32 | touched)[touched > 0])
    return np.stack(divmod(pairs, 1 << 32))
