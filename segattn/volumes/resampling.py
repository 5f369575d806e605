"""Resizing a volume over the same field of view, so that its outer faces stay where they are."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from segattn.runtime.cores import allowed_cores
from segattn.volumes.geometry import Shape

Clean = Callable[[np.ndarray], np.ndarray]

# A slice with more pixels is worked through row by row.
LARGE_SLICE = 1 << 22
# The size of a slab of the result. Each thread holds a few arrays of that size.
_SLAB_VOXELS, _FEWEST_PLANES, _MOST_THREADS = 1 << 21, 16, 4


def axis_weights(size: int, new_size: int) -> sparse.csr_array:
    """Linear interpolation (new_size, size), widened when shrinking so that it averages and does not alias."""
    scale = size / new_size
    reach = max(scale, 1)
    centres = (np.arange(new_size)[:, None] + 0.5) * scale - 0.5
    taps = np.floor(centres - reach).astype(int) + 1 + np.arange(int(np.ceil(2 * reach)))
    weights = (1 - np.abs(taps - centres) / reach).clip(min=0)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights_of_taps(weights, taps, size)


def weights_of_taps(weights: np.ndarray, taps: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix (new_size, size) for weights and their old voxels (new_size, taps). Edge voxels repeat outwards."""
    rows = np.broadcast_to(np.arange(len(taps))[:, None], taps.shape)
    entries = (weights.ravel().astype(np.float32), (rows.ravel(), taps.clip(0, size - 1).ravel()))
    return sparse.csr_array(entries, shape=(len(taps), size))


def resize_image(image: np.ndarray, shape: Shape, clean: Clean, out: np.ndarray | None = None) -> np.ndarray:
    """Resize (x, y, z) to float32, into `out` if given. `clean` sees each slice before it is resized."""
    weights = [axis_weights(*sizes) for sizes in zip(image.shape, shape, strict=True)]
    return apply_weights(weights, image, clean, out)


def resize_codes(codes: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize a map of small integers: each voxel takes the code that covers most of it.

    Nearest-neighbour resizing would shift structures by up to half a voxel. A code that covers most of no voxel
    keeps the one that it covers best, so that no class vanishes.
    """
    from scipy import ndimage  # Slow to import, and prediction does without it.

    if codes.shape == shape:
        return np.ascontiguousarray(codes)
    weights = [axis_weights(*sizes) for sizes in zip(codes.shape, shape, strict=True)]
    result = np.zeros(shape, codes.dtype)
    best = np.zeros(shape, np.float32)
    background = np.ones(shape, np.float32)
    peaks = {}
    for code, box in enumerate(ndimage.find_objects(codes), start=1):
        if box is None:
            continue
        # Only the box around this code is resized. `target` is the box that it reaches on the new grid.
        parts = [axis[:, span] for axis, span in zip(weights, box, strict=True)]
        reached = [part.nonzero()[0] for part in parts]
        target = tuple(slice(rows.min(), rows.max() + 1) for rows in reached)
        reaching = [part[span] for part, span in zip(parts, target, strict=True)]
        cover = apply_weights(reaching, codes[box] == code, np.asarray, None)
        result[target][cover > best[target]] = code
        best[target] = np.maximum(best[target], cover)
        background[target] -= cover
        peaks[code] = target, np.unravel_index(cover.argmax(), cover.shape)
    result[background > best] = 0
    for code, (target, peak) in peaks.items():
        if not np.any(result[target] == code):
            result[target][peak] = code
    return result


def resize_bits(codes: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize a map in which each bit is a mask. Each is resized on its own, so that no outline depends on another."""
    result = np.zeros(shape, codes.dtype)
    for bit in (1 << index for index in range(int(codes.max()).bit_length())):
        inside = (codes & bit) != 0
        result[resize_codes(inside.view(np.uint8), shape) != 0] |= bit
    return result


def apply_weights(
    weights: list[sparse.csr_array], array: np.ndarray, clean: Clean, out: np.ndarray | None
) -> np.ndarray:
    """Resize slab by slab, so that nothing but the result is as large as the scan."""
    result = np.empty([axis.shape[0] for axis in weights], np.float32) if out is None else out
    # A very large slice is cut into rows.
    order = (0, 2, 1) if max(array[..., 0].size, result[..., 0].size) > LARGE_SLICE else (0, 1, 2)
    along_x, along_y, along_z = (weights[axis] for axis in order)
    source, target = array.transpose(order), result.transpose(order)
    depth = max(_FEWEST_PLANES, _SLAB_VOXELS // target[..., 0].size)

    def resize_slab(first: int) -> None:
        slab_weights = along_z[first : first + depth]
        needed = np.unique(slab_weights.indices)
        planes = np.empty((len(needed), *target.shape[:2]), np.float32)
        for plane, z in zip(planes, needed, strict=True):
            plane[...] = along_x @ (along_y @ clean(source[:, :, z].T.astype(np.float32))).T
        slab = slab_weights[:, needed] @ planes.reshape(len(planes), -1)
        target[:, :, first : first + depth] = slab.reshape(-1, *planes.shape[1:]).transpose(1, 2, 0)

    firsts = range(0, target.shape[2], depth)
    with ThreadPoolExecutor(min(allowed_cores(), _MOST_THREADS)) as pool:
        list((pool.map if len(firsts) > 1 else map)(resize_slab, firsts))
    return result
