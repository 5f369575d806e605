"""A model's card: what someone who is handed the model must know. It holds no case name and no path."""

from importlib.metadata import version
from itertools import zip_longest
from typing import Any

from pydantic import Field

from segattn import __version__
from segattn.config.plan import Normalization, Window
from segattn.config.schema import Section
from segattn.config.settings import gate_names
from segattn.evaluation.metrics import METRICS
from segattn.evaluation.summary import Evaluation, mean_scores
from segattn.gates import GATES
from segattn.inference.model_folder import FORMAT_VERSION, ModelSpec
from segattn.networks.architectures import NETWORKS
from segattn.reports.pages import render
from segattn.volumes.geometry import AXIS_NAMES
from segattn.volumes.units import length_text

_SAME_UNITS = "The units of the training scans"
_KINDS_OF_SCAN = {
    "ct": "CT in Hounsfield units",
    "suv": "PET in SUV",
    "mixed": "CT in Hounsfield units, or another scan",
}


class Validation(Section):
    """The number of validation cases, and each label's mean scores over them."""

    cases: int
    labels: dict[str, dict[str, bool | float | None]]

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Validation":
        keys = (*METRICS, "pixel_mm", "calibrated")
        labels = {name: {key: scores[key] for key in keys} for name, scores in evaluation.labels.items()}
        return cls(cases=len(evaluation.cases), labels=labels)


class History(Section):
    """What a model's run knows of it, and the model itself does not."""

    validation: Validation | None = None
    trained_with: dict[str, str] = Field(default_factory=dict)


def model_card(spec: ModelSpec, networks: int, history: History) -> dict[str, Any]:
    """The content of card.json. `networks` counts the folds that the model has."""
    plan, labels = spec.plan, spec.plan.label_map
    structures = spec.styles.structures(labels, {})
    names = plan.channels if len(plan.channels) == len(plan.normalization) else range(len(plan.normalization))
    spans = [[lows[0], highs[1]] for lows, highs in zip(spec.ranges.low, spec.ranges.high, strict=True)]
    return {
        "network": {"architecture": spec.network.architecture, "gate": spec.gate, "dim": plan.dim, "folds": networks},
        "labels": [
            {"name": each.name, "value": value, "colour": f"#{bytes(each.colour or ()).hex()}"}
            | {"code": spec.codes[each.name].model_dump() if each.code else None}
            for each, value in zip(structures, labels.written_values[1:].tolist(), strict=True)
        ],
        "input": {
            "channels": [
                {"name": str(name), "expects": _expects(scheme), "intensities": span}
                for name, scheme, span in zip_longest(names, plan.normalization, spans)
            ],
            "spacing_mm": plan.spacing_mm,
            "training_spacing_mm": spec.ranges.spacing_mm,
            "calibrated": plan.calibrated,
            "slice_axis": plan.slice_axis,
        },
        **history.model_dump(),
        "limits": _limits(spec, networks, history.validation),
        "packed_with": {"segattn": __version__, "torch": version("torch"), "monai": version("monai")},
        "model_format": FORMAT_VERSION,
    }


def card_page(card: dict[str, Any]) -> str:
    given, validation = card["input"], card["validation"]
    calibrated = given["calibrated"] is not False
    spacings = [
        [name, *(length_text(length, calibrated) for length in (used, *seen))]
        for name, used, seen in zip(AXIS_NAMES, given["spacing_mm"], given["training_spacing_mm"], strict=True)
    ]
    if given["slice_axis"] is not None:
        spacings[given["slice_axis"]][1] = "not resampled"
    mean = mean_scores(validation["labels"].values()) if validation else None
    return render("model_card.html", card=card, spacings=spacings, mean=mean)


def _expects(scheme: Normalization) -> str:
    if not isinstance(scheme, Window):
        return _SAME_UNITS if scheme.kind == "none" else "Any units, since each scan is scaled by its own values"
    kind = _KINDS_OF_SCAN.get(scheme.kind, _SAME_UNITS)
    return f"{kind}; {'a CT is ' if scheme.kind == 'mixed' else ''}clipped to {scheme.low:.4g} to {scheme.high:.4g}"


def _limits(spec: ModelSpec, networks: int, validation: Validation | None) -> list[str]:
    plan = spec.plan
    limits = [
        "This model is for research. It is no medical device, and a person must check its masks.",
        "It may fail on other scanners, protocols, patients or parts of the body than it was trained on.",
    ]
    if validation:
        limits.append(
            f"Its scores come from {validation.cases} case(s) of the dataset that it was trained on, which may also "
            "have chosen its windows and its post-processing. Expect less on other data."
        )
    else:
        limits.append("No validation scores came with it, so score it on your own labelled scans first.")
    if validation and spec.folds:
        limits.append("Each case was scored by the fold that left it out. The ensemble itself has not been scored.")
    if networks < (spec.folds or 1):
        limits.append(f"It has only {networks} of its {spec.folds} folds.")
    if not spec.ranges.low:
        limits.append("It was imported, so its training scans' intensities are unknown, and their spacings estimates.")
    if plan.calibrated is False:
        limits.append("The size of its training scans was unknown, so it needs scans of the same magnification.")
    if plan.slice_axis is not None:
        limits.append(f"It sees one slice at a time, across the {AXIS_NAMES[plan.slice_axis]} axis.")
    if spec.largest_part:
        limits.append(f"It keeps only the largest connected part of: {', '.join(spec.largest_part)}.")
    gates = [(GATES, name) for name in dict.fromkeys(gate_names(spec.gate, spec.network.block_gate))]
    for registry, name in [(NETWORKS, spec.network.architecture), *gates]:
        if name not in registry.built_in:
            limits.append(f"It needs the code of the {registry.kind} {name!r}, which is not in this file.")
    return limits
