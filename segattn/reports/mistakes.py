"""Where a prediction differs from its reference: the slice that shows it best, and the kind of each wrong voxel."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from segattn.viz.case import CaseLayers
from segattn.volumes.geometry import Shape
from segattn.volumes.labels import LabelMap

# By name, the colour of each kind. They are Okabe and Ito's, which differ with any colour vision.
KINDS = {"missed": "#0072b2", "extra": "#d55e00", "wrong label": "#f0e442"}


@dataclass(frozen=True)
class Mistakes:
    """As in the scores, an ignored voxel is never wrong, and neither is a label that was not drawn."""

    labels: LabelMap
    not_drawn: Collection[str] = ()

    def kinds(self, predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """For two arrays of codes, 0 where they agree, and elsewhere 1 + the index in `KINDS`."""
        differ = predicted != reference
        ours, theirs = self._held(predicted[differ], reference[differ])
        kinds = np.zeros(predicted.shape, np.uint8)
        kinds[differ] = (theirs & ~ours).any(axis=1) + 2 * (ours & ~theirs).any(axis=1)
        return kinds

    def worst_position(self, case: CaseLayers) -> Shape | None:
        """A voxel of the slice that costs the most Dice; None if no voxel is wrong.

        A wrong voxel weighs more the smaller its label is, so a lost node outweighs the edge of a liver.
        """
        normal, background = case.sharpest_plane.normal, self.labels.background[0]
        stacks = [np.moveaxis(case.masks[kind], normal, 0) for kind in ("prediction", "reference")]
        wrong = np.zeros((case.shape[normal], len(self.labels.names)))
        sizes = np.zeros(len(self.labels.names))
        for index, planes in enumerate(zip(*stacks, strict=True)):
            labelled = (planes[0] != background) | (planes[1] != background)
            if labelled.any():
                wrong[index], own_sizes = self._counted(*(self.labels.encode(plane[labelled]) for plane in planes))
                sizes += own_sizes
        if not wrong.any():
            return None
        position = [size // 2 for size in case.shape]
        position[normal] = int(np.argmax(wrong @ (1 / sizes.clip(min=1))))
        return tuple(position)

    def _counted(self, predicted: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each label, its wrong voxels, and its voxels in both masks together."""
        differ = predicted != reference
        ours, theirs = self._held(predicted[differ], reference[differ])
        rows, membership = self.labels.tabulate(predicted, reference)
        return (ours != theirs).sum(axis=0), np.bincount(np.concatenate(rows), minlength=len(membership)) @ membership

    def _held(self, predicted: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For codes (n,), booleans (n, labels): which of the labels that count each of the two masks has there."""
        (ours, theirs), membership = self.labels.tabulate(predicted, reference)
        counting = membership & np.array([name not in self.not_drawn for name in self.labels.names], bool)
        return counting[ours] & (reference != self.labels.ignore_code)[:, None], counting[theirs]
