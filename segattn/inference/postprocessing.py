"""Keeping only a label's largest connected part."""

from collections.abc import Iterable

import numpy as np

from segattn.volumes.labels import LabelMap


def keep_largest_parts(mask: np.ndarray, labels: LabelMap, names: Iterable[str]) -> dict[str, int]:
    """Clear the other parts of these labels in a canonical mask (x, y, z), and count the voxels that each loses."""
    removed = {}
    for name in names:
        from scipy import ndimage  # Slow to import, and most models do without it.

        inside = mask == labels.written_values[1 + labels.names.index(name)]
        for box in ndimage.find_objects(inside.view(np.uint8)):
            parts, count = ndimage.label(inside[box], np.ones((3, 3, 3)))
            if count > 1:
                others = inside[box] & (parts != np.bincount(parts[inside[box]]).argmax())
                mask[box][others] = labels.written_values[0]
                removed[name] = int(np.count_nonzero(others))
    return removed
