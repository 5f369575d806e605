"""Reading a case's reference onto the grid of its scan."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.data.reading import knowing_size
from segattn.data.structures import structure_masks
from segattn.errors import InputError, warn
from segattn.io import read_mask
from segattn.io.soft_masks import share_of
from segattn.runtime.choices import GridMismatch
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels
from segattn.volumes.structures import around, paint

KEEP_WHOLE = "To keep each organ whole, pass --set overlaps=keep."
# Up to this share of an organ's voxels may be grey in a black and white mask.
_STRAY_SHARE = 1e-3

# Each organ's value, and its voxels as booleans. They are read one at a time, since each has the scan's size.
Organs = Iterable[tuple[int, np.ndarray]]


def read_reference(
    case: Case,
    image: Volume,
    dataset_labels: LabelMap | None,
    grid_mismatch: GridMismatch,
    labels: LabelMap | None = None,
) -> np.ndarray:
    """The mask values (i, j, k) of a case, in the order of its image.

    Args:
        case: With a label map, or with a file or structures for each organ.
        image: The case's image.
        dataset_labels: The layout's own labels, which give each organ its value.
        grid_mismatch: What to do with a mask that samples other points than the image.
        labels: The task's labels. If they may overlap, each organ stays whole. Otherwise the smaller one wins.
    """
    with knowing_size(case.spacing_mm):
        if case.mask and case.structures is None:
            mask = aligned_mask(read_mask(case.mask, image, case.mask_threshold), image, grid_mismatch)
            if labels:
                labels.require_plain(mask, case.mask)
            return mask
        if not case.masks or dataset_labels is None:
            raise ValueError(f"the case {case.name!r} has no label map, and no organ masks with labels")
        values = dataset_labels.declaration()
        masks = _organ_masks(case, image, grid_mismatch)
        organs = ((max(values.get(organ) or values[organ.lower()]), inside) for organ, inside in masks)
        highest = max(dataset_labels.known_values)
        if isinstance(labels, OverlappingLabels):
            return _overlay(organs, highest, image, labels)
        return _paint(organs, highest, image)


def _organ_masks(case: Case, image: Volume, grid_mismatch: GridMismatch) -> Iterator[tuple[str, np.ndarray]]:
    if case.structures is not None:
        yield from structure_masks(case, image, grid_mismatch, share_of(case.mask_threshold))
    for organ, path in sorted(case.organ_masks.items()):
        mask = aligned_mask(read_mask(path, image, case.mask_threshold), image, grid_mismatch)
        yield organ, organ_voxels(mask, organ, path)


def _overlay(organs: Organs, highest: int, image: Volume, labels: OverlappingLabels) -> np.ndarray:
    """Mask values in which each organ is whole."""
    dtype = np.result_type(labels.value_type, np.min_scalar_type(-1 - highest))
    mask = np.zeros_like(image.array[0], dtype=dtype, subok=False)
    for value, organ in organs:
        inside, values = around(organ, mask)
        values[inside] = labels.joined(values[inside], value)
    return mask


def _paint(organs: Organs, highest: int, image: Volume) -> np.ndarray:
    """A label map. Where organs overlap, the smaller one wins."""
    painted = np.zeros_like(image.array[0], dtype=np.min_scalar_type(highest), subok=False)
    if count := paint(organs, painted, highest):
        warn(
            f"The organ masks of this scan overlap in {count:,} voxels, which go to the smaller organ.",
            KEEP_WHOLE,
            image.path,
        )
    return painted


def organ_voxels(mask: np.ndarray, organ: str, path: Path) -> np.ndarray:
    """Where a binary mask is set. A black and white one may have a few grey pixels, as a soft brush leaves them."""
    inside = mask != 0
    highest = mask.max() or mask.min()
    others = np.count_nonzero(inside & (mask != highest))
    if not others:
        return inside
    if highest != 255 or others > _STRAY_SHARE * np.count_nonzero(inside):
        raise InputError(
            f"The mask of {organ!r} holds several values beside 0, so it is not one organ's.",
            "Make it binary, or leave it out of the organ masks. For a soft mask, pass --set mask_threshold=0.5.",
            path,
        )
    cause = f"This black and white mask has {others:,} grey pixel(s). Each counts as the nearer of the two."
    warn(cause, file=path, severity="note")
    return mask > 127
