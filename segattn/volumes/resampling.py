"""Resizing a volume over the same field of view, so that its outer faces stay where they are."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from segattn.volumes.geometry import Shape


def axis_weights(size: int, new_size: int) -> sparse.csr_array:
    """Linear interpolation (new_size, size), widened when shrinking so that it averages and does not alias."""
    scale = size / new_size
    reach = max(scale, 1)
    centres = (np.arange(new_size)[:, None] + 0.5) * scale - 0.5
    taps = np.floor(centres - reach).astype(int) + 1 + np.arange(int(np.ceil(2 * reach)))
    weights = (1 - np.abs(taps - centres) / reach).clip(min=0)
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.broadcast_to(np.arange(new_size)[:, None], taps.shape)
    entries = (weights.ravel().astype(np.float32), (rows.ravel(), taps.clip(0, size - 1).ravel()))
    return sparse.csr_array(entries, shape=(new_size, size))


def resize_image(image: np.ndarray, shape: Shape, clean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Resize (x, y, z) to float32. `clean` sees each slice first, so the scan is never converted whole."""
    weights = [axis_weights(*sizes) for sizes in zip(image.shape, shape, strict=True)]
    return _apply(weights, image, clean)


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
        cover = _apply([part[span] for part, span in zip(parts, target, strict=True)], codes[box] == code, np.asarray)
        result[target][cover > best[target]] = code
        best[target] = np.maximum(best[target], cover)
        background[target] -= cover
        peaks[code] = target, np.unravel_index(cover.argmax(), cover.shape)
    result[background > best] = 0
    for code, (target, peak) in peaks.items():
        if not np.any(result[target] == code):
            result[target][peak] = code
    return result


def _apply(weights: list[sparse.csr_array], array: np.ndarray, clean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    along_x, along_y, along_z = weights
    planes = np.empty((array.shape[2], along_y.shape[0], along_x.shape[0]), np.float32)
    for index, plane in enumerate(planes):
        plane[...] = along_y @ (along_x @ clean(array[:, :, index].astype(np.float32))).T
    return np.ascontiguousarray((along_z @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:]).T)
