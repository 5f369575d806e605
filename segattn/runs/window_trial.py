"""Choosing a model's windows: the cheapest that score as well on the validation cases as half-patch steps do."""

import math
import time
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from torch import nn

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.evaluation.cropping import cropped_masks
from segattn.evaluation.lesions import lesion_scores
from segattn.gates._interface import Gate
from segattn.inference.background import body_box
from segattn.inference.model_folder import ModelSpec
from segattn.inference.options import PredictOptions
from segattn.inference.predictor import Predictor
from segattn.inference.tiling import Windows, tile
from segattn.networks.unet import UNet
from segattn.volumes.geometry import Shape

# From the most cautious to the boldest, which takes most scans whole.
CANDIDATES = [Windows(growth=growth, overlap=0.25) for growth in (1, 1.5, 3, 8)]
_FEWEST_CASES, _MOST_CASES = 4, 16
# The candidates' work, added up, is about that of the half-patch steps again.
_WORK_PER_REFERENCE = 2
# The mean loss of Dice and its standard error may add up to this.
_NEGLIGIBLE_DICE = 0.002
# Among thousands of specks, such as vessels or cells, a few more or less are found by chance.
_MISSES_BY_CHANCE = 1.02
_LOOKED_AT_VOXELS = 1 << 26


class _Score(NamedTuple):
    """A case's mean Dice over its labels, and how many of their connected parts were missed."""

    dice: float
    missed: float


class WindowTrial:
    """Works on the cached cases, at the model's own spacing, where no resampling is needed.

    It takes as many validation cases as it can pass through the network within about `most_work` voxels.

    Attributes:
        work: About how many voxels that comes to.
    """

    def __init__(
        self, spec: ModelSpec, training: Sequence[CachedCase], validation: Sequence[CachedCase], most_work: float
    ) -> None:
        self._spec, self._all_cases = spec, [*validation, *training]
        shapes = [case.load("codes").shape for case in validation[:_MOST_CASES]]
        works = accumulate(_WORK_PER_REFERENCE * tile(shape, spec.plan, Windows()).work for shape in shapes)
        affordable = [work for work in works if work <= most_work]
        count = len(affordable) if len(affordable) >= _FEWEST_CASES else 0
        self._cases, self._candidates = validation[:count], _saving_candidates(shapes[:count], spec.plan)
        self.work = affordable[-1] if self._candidates else 0

    def choose(self, network: nn.Module, deadline: float) -> tuple[Windows, str]:
        """The windows, and the reason for them."""
        skip = {"skip_background": background_is_empty(self._all_cases, self._spec.plan)}
        default = safe_windows(network).model_copy(update=skip)
        if not self._cases:
            return default, "a safe default, since there were too few validation cases or too little time to try others"
        if not self._candidates:
            return default, "a safe default, since no others would be quicker on the validation cases"
        reference = self._scores(network, Windows(), deadline)
        candidates = [each.model_copy(update=skip) for each in (*self._candidates, Windows())]
        for candidate in (each for each in candidates if each != Windows()):
            scores = self._scores(network, candidate, deadline)
            if len(scores) < _FEWEST_CASES:
                return default, "a safe default, since the time ran out"
            if _costs_nothing(scores, reference[: len(scores)]):
                return candidate, f"the cheapest that lost no Dice on {len(scores)} validation cases"
            if candidate == default:
                default = Windows()
        return Windows(), f"cheaper ones may lose Dice, judging by {len(reference)} validation cases"

    def _scores(self, network: nn.Module, windows: Windows, deadline: float) -> list[_Score]:
        predictor = Predictor(self._spec.model_copy(update={"windows": windows}), network, PredictOptions())
        return [_score(predictor, case, self._spec.plan) for case in self._cases if time.monotonic() < deadline]


def _saving_candidates(shapes: Sequence[Shape], plan: Plan) -> list[Windows]:
    """Those that save work on scans of these shapes, cheapest first.

    Of several that lay the same windows over these scans, only the most cautious is kept. The others would differ on
    larger scans alone, and the trial says nothing about those.
    """
    works: dict[int, Windows] = {}
    for windows in [Windows(), *CANDIDATES]:
        works.setdefault(sum(tile(shape, plan, windows).work for shape in shapes), windows)
    by_work = [works[work] for work in sorted(works)]
    return by_work[: by_work.index(Windows())]


def safe_windows(network: nn.Module) -> Windows:
    """What a model gets without a trial. One that may pool over its window keeps the size that it was trained on."""
    pools = type(network) is not UNet or any(
        isinstance(module, nn.GroupNorm) or (isinstance(module, Gate) and not module.is_local)
        for module in network.modules()
    )
    return CANDIDATES[0 if pools else 1]


def common_windows(folds: Sequence[Windows]) -> Windows:
    """For an ensemble, the boldest windows that most of its folds reach. It skips background only if all of them do."""
    by_boldness = sorted(folds, key=lambda windows: (windows.growth, -windows.overlap))
    skip = all(windows.skip_background for windows in folds)
    return by_boldness[(len(folds) - 1) // 2].model_copy(update={"skip_background": skip})


def background_is_empty(cases: Sequence[CachedCase], plan: Plan) -> bool:
    """Whether enough cases have plain background around the body, and none has a labelled voxel in it.

    Of many or large cases, only the first are looked at. Each label must be drawn in one of those that have any.
    """
    labels = plan.label_map
    drawn = np.zeros(len(labels.classes), bool)
    cropped = voxels = 0
    for case in cases:
        image, codes = np.asarray(case.load("image"), np.float32), case.load("codes")
        if box := body_box(image, plan):
            outside = np.array(codes)
            outside[box] = 0
            if np.any(outside[outside > 0] != labels.ignore_code):
                return False
            cropped += 1
            drawn |= case.drawn or True
        voxels += codes.size
        if voxels > _LOOKED_AT_VOXELS and voxels >= _FEWEST_CASES * codes.size:
            break
    return cropped >= _FEWEST_CASES and bool(drawn.all())


def _score(predictor: Predictor, case: CachedCase, plan: Plan) -> _Score:
    labels = plan.label_map
    predicted = predictor.working_mask(np.asarray(case.load("image"), np.float32))
    reference = labels.decode(np.asarray(case.load("codes")))
    not_drawn = [name for name, is_drawn in zip(labels.names, case.drawn or (), strict=False) if not is_drawn]
    dice, missed = [], 0.0
    for _, (found, drawn, _) in cropped_masks(predicted, reference, labels, not_drawn):
        dice.append(2 * (found & drawn).sum() / (found.sum() + drawn.sum()))
        missed += lesion_scores(found, drawn)["missed_lesions"] or 0
    return _Score(fmean(dice or [1]), missed)


def _costs_nothing(scores: Sequence[_Score], reference: Sequence[_Score]) -> bool:
    losses = [before.dice - after.dice for before, after in zip(reference, scores, strict=True)]
    doubt = stdev(losses) / math.sqrt(len(losses))
    missed, missed_before = (sum(score.missed for score in each) for each in (scores, reference))
    return fmean(losses) + doubt <= _NEGLIGIBLE_DICE and missed <= _MISSES_BY_CHANCE * missed_before
