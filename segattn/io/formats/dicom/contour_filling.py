"""From closed contours to voxels. A voxel is inside if its centre is. Points are in voxel indices."""

from collections.abc import Sequence

import numpy as np

from segattn.volumes.geometry import Shape

# Points this close to a voxel's centre lie on it, but for the rounding of their text.
_ON_CENTRE = 0.02


def fill_plane(contours: Sequence[np.ndarray], shape: Shape, *, exclusive: bool = False) -> np.ndarray:
    """The pixels inside the contours (points, 2) of one plane.

    A contour that lies wholly inside a larger one is a hole, and one in a hole is an island. Contours that only
    cross are joined, unless they are `exclusive`: then what lies inside two is outside.
    """
    plane = np.zeros(shape, bool)
    distinct = {contour.tobytes(): contour for contour in contours}
    for contour in sorted(distinct.values(), key=area, reverse=True):
        start = np.floor(contour.min(axis=0)).clip(0, shape).astype(int)
        stop = np.ceil(contour.max(axis=0) + 1).clip(0, shape).astype(int)
        box = plane[start[0] : stop[0], start[1] : stop[1]]
        inside, outline = _inside(contour - start, box.shape), _outline(contour - start, box.shape)
        if exclusive:
            box ^= inside
        elif box[inside].all():
            box &= ~inside
        else:
            box |= inside
        box |= outline
    return plane


def area(contour: np.ndarray) -> float:
    x, y = contour.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def _inside(contour: np.ndarray, shape: Shape) -> np.ndarray:
    """A pixel is inside if an odd number of edges cross its line before it."""
    (x, y), (next_x, next_y) = contour.T, np.roll(contour, -1, axis=0).T
    first, last = np.ceil(np.sort([x, next_x], axis=0)).clip(0, shape[0]).astype(int)
    edge, step = _counted(last - first)
    line = first[edge] + step
    crossing = y[edge] + (line - x[edge]) * (next_y - y)[edge] / (next_x - x)[edge]
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (line, np.ceil(crossing).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _outline(contour: np.ndarray, shape: Shape) -> np.ndarray:
    """Some programs trace a mask from centre to centre of its outermost pixels. Those then belong to it."""
    outline = np.zeros(shape, bool)
    corners = np.rint(contour)
    if np.abs(contour - corners).max() < _ON_CENTRE:
        edges = (np.roll(corners, -1, axis=0) - corners).astype(int)
        centres = np.gcd(*edges.T).clip(min=1)
        edge, step = _counted(centres)
        points = corners.astype(int)[edge] + edges[edge] // centres[edge, None] * step[:, None]
        outline[tuple(points[((points >= 0) & (points < shape)).all(axis=1)].T)] = True
    return outline


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count says, and beside it 0, 1, 2 and so on."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
