"""Masks of probabilities or fractions, which a threshold turns into one label."""

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.structures import HALF

# Resampling by splines carries a mask of 0 to 1 a little past its ends.
_MOST_OVERSHOOT = 1.5
_MOST_LABELS_BESIDE_WHITE = 16


def thresholded(array: np.ndarray, threshold: float) -> np.ndarray:
    """1 where a mask reaches the threshold, and 0 elsewhere.

    A threshold up to 1 is a share of the mask's full scale, and a higher one is in the mask's own units.
    """
    lowest, highest = float(array.min()), float(array.max())
    if not np.isfinite(highest - lowest):
        raise InputError("The mask holds NaN or infinite values.", "Set them to 0.")
    level = threshold if threshold > 1 else threshold * _full_scale(array, lowest, highest)
    if 0 < highest < level:
        cause = f"The mask's highest value is {highest:.4g}, which is below the threshold of {level:g}, so it is empty."
        warn(cause, "Check `mask_threshold`, and the mask's scale.")
    # A stored 0.7 has only the digits of float32, and must reach a threshold of 0.7.
    return (array >= np.float32(level)).view(np.uint8)


def is_soft(array: np.ndarray) -> bool:
    """Whether a mask holds fractions, or greys up to white. Any other may be a label map."""
    if array.dtype.kind == "f" and array.max() <= _MOST_OVERSHOOT:
        return bool(np.any(array != np.rint(array)))
    return bool(array.max() == 255 and len(np.unique(array[array > 0])) > _MOST_LABELS_BESIDE_WHITE)


def share_of(threshold: float | None) -> float:
    """The threshold for a fractional SEG, which states its own full scale and so takes only a share."""
    return threshold if threshold and threshold <= 1 else HALF


def _full_scale(array: np.ndarray, lowest: float, highest: float) -> float:
    """The value of a voxel that is wholly inside. A faint mask of 0 to 255 cannot be told from one of percentages."""
    if lowest >= -highest / 2:
        if highest <= _MOST_OVERSHOOT:
            return 1
        if abs(highest - 100) < 0.1 or not np.any((array != 0) & (array != highest)):
            return highest
        if 100 * _MOST_OVERSHOOT < highest <= 255:
            return 255
    raise InputError(
        f"The mask's values run from {lowest:.4g} to {highest:.4g}, so its full scale is not clearly 1, 100 or 255.",
        "Give `mask_threshold` in the mask's own units, such as 50 for percentages. A label map needs no threshold.",
    )
