"""What speaks against each label of a mask: the model's own doubt, and a size or parts unlike those in training."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from segattn.config.typical import TypicalLabel
from segattn.volumes.geometry import bounding_box
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import voxel_size

# A size within this many standard deviations is ordinary. Cases may be alike by chance, hence the floor.
_ORDINARY_DEVIATIONS, _LEAST_DEVIATION = 2, 0.1
# Parts are counted on a grid with this many steps across the label, and not at all if that has too many voxels.
_STEPS_ACROSS, _MOST_VOXELS = 3, 1 << 22


@dataclass(frozen=True)
class Finding:
    """The Dice that a label can be expected to keep if nothing else is wrong with it, and the reason in words."""

    dice: float
    reason: str


@dataclass(frozen=True)
class LabelChecks:
    """Checks the labels of a canonical mask (x, y, z), whose `spacing_mm` is in the units of the model's plan.

    The labels in `pruned` have only their largest part left.
    """

    mask: np.ndarray
    spacing_mm: np.ndarray
    labels: LabelMap
    pruned: Collection[str]

    def findings(self, name: str, voxels: int, expected_dice: float, typical: TypicalLabel | None) -> Iterator[Finding]:
        """Of a label that the mask holds. `expected_dice` may be NaN."""
        if math.isfinite(expected_dice):
            yield Finding(expected_dice, f"The model is unsure of {1 - expected_dice:.0%} of label {name}.")
        if typical:
            yield self._size(name, voxels, typical)
        if typical and name not in self.pruned:
            yield from self._parts(name, typical)

    def _size(self, name: str, voxels: int, typical: TypicalLabel) -> Finding:
        """Two masks of which one is r times as large as the other have a Dice of at most 2 / (1 + r)."""
        log_ratio = math.log(voxels * voxel_size(self.mask.shape, self.spacing_mm)) - typical.log_size.mean
        beyond = max(0, abs(log_ratio) - _ORDINARY_DEVIATIONS * max(typical.log_size.std, _LEAST_DEVIATION))
        return Finding(2 / (1 + math.exp(beyond)), f"Label {name} has {times_text(log_ratio)} its typical size.")

    def _parts(self, name: str, typical: TypicalLabel) -> Iterator[Finding]:
        """The smallest parts are taken for wrong, as far as there are more than any training case had."""
        from scipy import ndimage  # Slow to import, and a model without statistics does without it.

        steps = (np.array(typical.thickness_mm) / _STEPS_ACROSS // self.spacing_mm).astype(int).clip(1, self.mask.shape)
        sample = self.mask[:: steps[0], :: steps[1], :: steps[2]]
        if sample.size > _MOST_VOXELS or not (box := bounding_box(inside := self.labels.inside(sample, name))):
            return
        parts, count = ndimage.label(inside[box], np.ones((3, 3, 3), bool))
        if count > typical.parts:
            sizes = np.sort(np.bincount(parts[inside[box]]))
            kept = sizes[-typical.parts :].sum()
            reason = f"Label {name} is in {count} parts, and no training case had more than {typical.parts}."
            yield Finding(float(2 * kept / (kept + sizes.sum())), reason)


def times_text(log_ratio: float) -> str:
    """Such as "2.5 times" or "40% of"."""
    ratio = math.exp(log_ratio)
    if ratio >= 1:
        return f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"
    return f"{ratio:.0%} of" if ratio >= 0.01 else "under 1% of"
