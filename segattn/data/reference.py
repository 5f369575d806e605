"""Reading a case's reference onto the grid of its scan."""

from pathlib import Path

import numpy as np

from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.data.reading import knowing_size
from segattn.errors import InputError, warn
from segattn.io import read_mask
from segattn.runtime.choices import GridMismatch
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap

# Up to this share of an organ's voxels may be grey in a black and white mask.
_STRAY_SHARE = 1e-3


def read_reference(
    case: Case, image: Volume, dataset_labels: LabelMap | None, grid_mismatch: GridMismatch
) -> np.ndarray:
    """The mask values (i, j, k) of a case, in the order of its image.

    Args:
        case: With a label map, or with organ masks, of which the smaller wins where two overlap.
        image: The case's image.
        dataset_labels: The layout's own labels, which give each organ its value.
        grid_mismatch: What to do with a mask that samples other points than the image.
    """
    with knowing_size(case.spacing_mm):
        if case.mask:
            return aligned_mask(read_mask(case.mask), image, grid_mismatch)
        if not case.organ_masks or dataset_labels is None:
            raise ValueError(f"the case {case.name!r} has no label map, and no organ masks with labels")
        return _paint_organs(case, image, dataset_labels, grid_mismatch)


def _paint_organs(case: Case, image: Volume, labels: LabelMap, grid_mismatch: GridMismatch) -> np.ndarray:
    """Merge one binary mask for each organ into a label map. Where organs overlap, the smaller one wins."""
    values = labels.declaration()
    highest = max(labels.known_values)
    painted = np.zeros_like(image.array[0], dtype=np.min_scalar_type(highest), subok=False)
    contested = np.zeros_like(painted, dtype=bool)
    # With each organ's size on record, the masks can be painted as they are read, one in memory at a time.
    sizes = np.zeros(highest + 1, int)
    for organ, path in sorted(case.organ_masks.items()):
        inside = _organ_voxels(aligned_mask(read_mask(path), image, grid_mismatch), organ, path)
        value = max(values.get(organ) or values[organ.lower()])
        sizes[value] = np.count_nonzero(inside)
        if (taken := inside & (painted != 0)).any():
            contested |= taken
            inside[taken] = sizes[painted[taken]] > sizes[value]
        np.copyto(painted, value, where=inside)
    if count := np.count_nonzero(contested):
        warn(
            f"The organ masks of this scan overlap in {count:,} voxels, which go to the smaller organ.",
            "To decide otherwise, merge the masks into one label map.",
            image.path,
        )
    return painted


def _organ_voxels(mask: np.ndarray, organ: str, path: Path) -> np.ndarray:
    """Where a binary mask is set. A black and white one may have a few grey pixels, as a soft brush leaves them."""
    inside = mask != 0
    highest = mask.max() or mask.min()
    others = np.count_nonzero(inside & (mask != highest))
    if not others:
        return inside
    if highest != 255 or others > _STRAY_SHARE * np.count_nonzero(inside):
        raise InputError(
            f"The mask of {organ!r} holds several values beside 0, so it is not one organ's.",
            "Make it binary, or leave it out of the organ masks.",
            path,
        )
    cause = f"This black and white mask has {others:,} grey pixel(s). Each counts as the nearer of the two."
    warn(cause, file=path, severity="note")
    return mask > 127
