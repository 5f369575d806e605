"""The recipe that suits a plan and a budget. A pure function, like the plan."""

import math
from typing import Any, NamedTuple

import numpy as np

from segattn.config import Plan, Settings
from segattn.config.files import load_settings
from segattn.config.settings import DEFAULT_LOSS
from segattn.planning.capacity import Capacity
from segattn.planning.fingerprint import Fingerprint


class Rates(NamedTuple):
    learning_rate: float
    weight_decay: float


RATES = {"muon": Rates(0.02, 0.05), "sgd": Rates(0.01, 3e-5)}
# By architecture and optimiser, a rate that has proved better than the usual one.
_OWN_RATES = {("segresnet", "muon"): Rates(0.005, 0.05)}

_MISSED_LABEL_WEIGHT = 0.2
_FOREGROUND_RANGE = (0.5, 0.9)
# Augmentation has strength 1 where each voxel is seen this often, and 0.5 more for each tenfold of that.
_USUAL_PASSES = 30
_STRENGTH_RANGE = (0.5, 2.0)


def choose_recipe(
    fingerprint: Fingerprint, settings: Settings, plan: Plan, capacity: Capacity
) -> tuple[Settings, Plan]:
    """The settings with the recipe filled in around what the user set, and the plan with the reasons for it."""
    given = settings.given()
    settings = load_settings(_defaults(len(plan.label_map.names), settings.training.loss), given)
    dataset_voxels = (fingerprint.shapes * fingerprint.spacings_mm / plan.spacing_mm).clip(min=1).prod(axis=1).sum()
    passes = capacity.rounded_work / dataset_voxels
    strength = round(float(np.clip(1 + math.log10(passes / _USUAL_PASSES) / 2, *_STRENGTH_RANGE)), 1)
    architecture, optimizer = settings.network.architecture.casefold(), settings.training.optimizer
    chosen = _OWN_RATES.get((architecture, optimizer), RATES[optimizer])._asdict() | {"augmentation": strength}
    unset = {key: value for key, value in chosen.items() if getattr(settings.training, key) is None}
    reasons = {
        "recipe": "as set"
        if "training.optimizer" in given
        else "what converged fastest at every budget that was tried",
        "augmentation": f"the budget is worth about {passes:,.1f} passes" if "augmentation" in unset else "as set",
    }
    settings = settings.model_copy(update={"training": settings.training.model_copy(update=unset)})
    return settings, plan.model_copy(update={"reasons": plan.reasons | reasons})


def _defaults(labels: int, loss: str) -> dict[str, Any]:
    """Each label is given as many patches as are placed at random, so that the rare ones are seen often enough."""
    foreground = round(float(np.clip(labels / (labels + 1), *_FOREGROUND_RANGE)), 2)
    missed = _MISSED_LABEL_WEIGHT if loss == DEFAULT_LOSS else 0.0
    return {
        "network": {"head": "deep"},
        "training": {"foreground_fraction": foreground, "missed_label_weight": missed},
    }
