"""Cutting the two masks of each label down to the planes that hold them.

The box around a label is as large as the scan once a few stray voxels lie far from it. So the empty planes inside the
box are left out too, but for one in each gap, which keeps apart what does not touch.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from segattn.volumes.labels import LabelMap

# For each axis, where each plane of a cropped mask lies in the scan, counted from the first of them.
Planes = tuple[np.ndarray, ...]


class CroppedMasks(NamedTuple):
    """Two boolean masks. Their voxels have the same neighbours as in the scan, but only `planes` tells distances."""

    predicted: np.ndarray
    reference: np.ndarray
    planes: Planes


def cropped_masks(
    predicted: np.ndarray, reference: np.ndarray, labels: LabelMap, not_drawn: Collection[str] = ()
) -> Iterator[tuple[str, CroppedMasks]]:
    """For each drawn label that either array of mask values holds, its name and its masks."""
    predicted, reference = labels.encode(predicted), labels.encode(reference)
    if labels.ignore:
        predicted[reference == labels.ignore_code] = 0
    (predicted, reference), membership = labels.tabulate(predicted, reference)
    occupied = _occupied_planes((predicted, reference), len(membership))
    for name, members in zip(labels.names, membership.T, strict=True):
        held = [np.flatnonzero(by_code[members].any(axis=0)) for by_code in occupied]
        if len(held[0]) and name not in not_drawn:
            kept = tuple(np.union1d(indices, indices[:-1] + 1) for indices in held)
            masks = [members[_cut(codes, kept)] for codes in (predicted, reference)]
            yield name, CroppedMasks(masks[0], masks[1], tuple(indices - indices[0] for indices in kept))


def _occupied_planes(masks: tuple[np.ndarray, ...], code_count: int) -> list[np.ndarray]:
    """For each axis, booleans (codes, planes): whether any mask has this code, other than 0, in this plane."""
    occupied = [np.zeros((code_count, size), bool) for size in masks[0].shape]
    for codes in masks:
        for i, plane in enumerate(codes):
            # A code's first voxel in a row or a column differs from the one before, so no others need be looked up.
            firsts = plane != 0
            inner = plane[1:, 1:]
            firsts[1:, 1:] &= (inner != plane[:-1, 1:]) | (inner != plane[1:, :-1])
            j, k = np.divmod(np.flatnonzero(firsts), plane.shape[1])
            found = plane[j, k]
            occupied[0][found, i] = occupied[1][found, j] = occupied[2][found, k] = True
    return occupied


def _cut(codes: np.ndarray, kept: Planes) -> np.ndarray:
    """The same as `codes[np.ix_(*kept)]`, but faster, since it copies whole rows."""
    i, j, k = kept
    return codes[i[:, None], j, k[0] : k[-1] + 1].take(k - k[0], axis=2)
