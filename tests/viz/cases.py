"""Predictions with known content, made without a network."""

import re
from html import unescape
from itertools import permutations, product

import numpy as np
import torch

from segattn.data.phantoms import make_phantom
from segattn.evaluation.explanation import Explanation, SiteEvidence
from segattn.evaluation.scores import score_case
from segattn.evaluation.statistics import Interval
from segattn.evaluation.summary import summarize
from segattn.inference.averaging import ChannelWeights
from segattn.inference.prediction import Prediction
from segattn.inference.scratch import ScratchMap
from segattn.reports.run import ScoredCases
from segattn.reports.snapshot import snapshot
from segattn.volumes.geometry import Orientation, Volume
from segattn.volumes.labels import LabelMap

ORIENTATIONS = [
    Orientation(axes, flips) for axes in permutations(range(3)) for flips in product((False, True), repeat=3)
]
LESION = LabelMap.parse({"lesion": 1})
ROW = {"step": 1, "seconds": 1, "learning_rate": 0.1, "train_loss": 0.9, "val_loss": None, "val_dice": None}
HIGH, LOW, ALONE = Interval(0.8, 0.7, 0.85), Interval(0.1, 0.05, 0.25), Interval(-0.0001, None, None)
SPATIAL = SiteEvidence("skip0", (HIGH, LOW), (HIGH, HIGH), LOW, "used", "It is <b>used</b>.")
CHANNEL = SiteEvidence("skip0.1", (), (), ALONE, "unclear", "One case.")


def explanation_of(*sites):
    return Explanation(2, "All cases.", HIGH, LOW, sites)


def stored_as(volume, orientation):
    """The same scan in the world, in another storage order."""
    return Volume(orientation.apply(volume.array), orientation.apply_to_grid(volume.grid).affine)


def one_sided():
    """A scan of 60 × 60 × 48 mm and its mask, whose block lies to the right, in front and above."""
    mask = np.zeros((30, 40, 16), np.uint8)
    mask[21:27, 28:36, 11:14] = 1
    scan = Volume(np.where(mask, 200, 20).astype(np.int16), np.diag([2, 1.5, 3, 1]))
    return scan, scan.with_array(mask)


def speckled(affine=None):
    """A small scan of random greys, none of them black, and a block that lies to the right, in front and above."""
    mask = np.zeros((10, 12, 8), np.uint8)
    mask[6:9, 8:11, 4:7] = 1
    greys = np.random.default_rng(0).integers(60, 200, mask.shape, np.int16)
    scan = Volume(greys, np.diag([2, 1.5, 2.5, 1]) if affine is None else affine)
    return scan, scan.with_array(mask)


def prediction_of(scan, mask, *, maps=None, weights=None, labels=LESION, name="case"):
    """`maps` are arrays (heads, i, j, k) in the scan's order, by site."""
    scratch = {}
    for site, values in (maps or {}).items():
        scratch[site] = ScratchMap(scan, len(values))
        for z, plane in enumerate(Orientation.of(scan.affine).apply(values).T):
            scratch[site].write(z, torch.from_numpy(plane.astype(np.float32)))
    return Prediction(name, scan, mask, {}, weights or {}, labels, {}, scratch)


def channel_weights(channels=8, branches=None, labels=()):
    shape = (branches, channels) if branches else (channels,)
    mean = np.linspace(0.1, 0.9, np.prod(shape)).reshape(shape)
    return ChannelWeights("branch" if branches else "channel", mean, 0.05 + 0 * mean, labels)


def scored(shifts, *, heading="Validation cases", labels=LESION, sites=("skip0",), weights=None):
    """By case name, predictions that lie this many voxels beside their reference."""
    scan, reference = make_phantom(0)
    scores, snapshots = {}, {}
    for name, shift in shifts.items():
        mask = scan.with_array(np.roll(reference.array, shift, axis=1))
        maps = dict.fromkeys(sites, scan.array / scan.array.max())
        prediction = prediction_of(scan, mask, maps=maps, weights=weights, labels=labels, name=name)
        scores[name] = score_case(mask.array[0], reference.array[0], scan.grid, labels, 2)
        snapshots[name] = snapshot(prediction, reference)
    return ScoredCases(heading, summarize(scores, labels.names), snapshots)


def words(html):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split())
