"""The contours of one slice of a mask, along the edges of its pixels.

No pixel's centre lies on such a contour, so every rule for filling it gives the same pixels. Programs disagree on
whether a contour inside another is a hole, so each hole is joined to the contour around it by a channel of no width,
which DICOM calls a keyhole.

Corners and directions are complex numbers, i + 1j * j. Pixel (i, j) reaches from corner (i, j) to (i + 1, j + 1).
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from segattn.volumes.geometry import bounding_box

# The corner at which an edge starts, and its direction. The inside is on its left.
Edge = tuple[complex, complex]

_LEFT, _STRAIGHT, _RIGHT = 1j, 1, -1j
_EDGES_OF_A_PIXEL = ((0, 1), (1, 1j), (1 + 1j, -1), (1j, -1j))


def trace_contours(mask: np.ndarray) -> list[np.ndarray]:
    """One closed contour for each connected part of a mask (i, j), as points (n, 2) in the indices of pixel centres.

    Pixels that touch only at a corner are separate parts. The first point is not repeated at the end.
    """
    box = bounding_box(mask)
    if box is None:
        return []
    inside = np.pad(mask[box], 1)
    first_corner = np.array([span.start for span in box]) - 1.5
    edges = dict.fromkeys([*_boundary(inside), *_keyholes(inside)])
    return [np.column_stack([loop.real, loop.imag]) + first_corner for loop in _loops(edges)]


def _boundary(inside: np.ndarray) -> Iterator[Edge]:
    for corner, direction in _EDGES_OF_A_PIXEL:
        outwards = direction * _RIGHT
        neighbours = np.roll(inside, (-int(outwards.real), -int(outwards.imag)), axis=(0, 1))
        i, j = np.nonzero(inside & ~neighbours)
        yield from ((start, direction) for start in (i + 1j * j + corner).tolist())


def _keyholes(inside: np.ndarray) -> Iterator[Edge]:
    """From the first corner of each hole, edges there and back to the nearest boundary before it."""
    gaps, _ = ndimage.label(~inside, structure=np.ones((3, 3)))
    # The first gap is the one around the mask.
    for number, (columns, rows) in enumerate(ndimage.find_objects(gaps)[1:], start=2):
        i = columns.start
        j = rows.start + int(np.argmax(gaps[i, rows] == number))
        while inside[i - 1, j - 1] and inside[i - 1, j]:
            yield complex(i, j), -1
            yield complex(i - 1, j), 1
            i -= 1


def _loops(edges: dict[Edge, None]) -> Iterator[np.ndarray]:
    """Follow the edges, turning left wherever there is a choice, and give the corners at which each loop turns."""
    followed: set[Edge] = set()
    for corner, direction in edges:
        turning_points = []
        while (corner, direction) not in followed:
            followed.add((corner, direction))
            corner += direction
            turn = next(turn for turn in (_LEFT, _STRAIGHT, _RIGHT) if (corner, direction * turn) in edges)
            direction *= turn
            if turn != _STRAIGHT:
                turning_points.append(corner)
        if turning_points:
            yield np.array(turning_points)
