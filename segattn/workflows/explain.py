"""`segattn explain`: whether a model's attention maps mean anything."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from segattn.config_files import ConfigSource, load_settings
from segattn.data.cases import Case
from segattn.data.check import CheckReport, check_dataset
from segattn.data.layouts import find_dataset, order_channels
from segattn.data.reading import read_image, read_reference
from segattn.errors import InputError, warn, without_warnings
from segattn.evaluation.explanation import Explanation, judge_site, separation
from segattn.evaluation.scores import mean_dice
from segattn.evaluation.statistics import Interval, auroc, mean_interval
from segattn.geometry import Volume
from segattn.inference.ablation import MeanMaps
from segattn.inference.model import Model, load_model, require_gates, untrained_like
from segattn.labels import LabelMap
from segattn.model_folder import results_folder
from segattn.networks.sites import gate_sites
from segattn.outputs import json_text
from segattn.progress import Progress
from segattn.viz.explanation import explanation_report
from segattn.workflows.run_folder import trained_on
from segattn.workflows.scoring import snapshot_against

EXPLAIN_FILES = DATA, REPORT = "explanation.json", "report.html"
_SAMPLED_VOXELS = 20_000


def explain(
    model: str | os.PathLike[str] | Model,
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    image: Sequence[str] = (),
    label: str | None = None,
    device: str | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Explanation:
    """For each gate, measure how well its map marks the structures, and the Dice that is lost without it.

    Args:
        model: A model, or its folder. Given a run folder, the cases that it trained on are left out.
        dataset: Labelled cases: a dataset folder or CSV manifest, or the root of the patterns.
        out: A folder for `explanation.json` and `report.html`.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        device: Where a model that is given by its folder runs.
        config: Settings, of which `grid_mismatch` and the three above are used. The labels are the model's.
        overrides: Settings by dotted key.
        overwrite: Replace an earlier explanation in `out`.
        progress: Show progress on stderr.
    """
    settings = load_settings(config, overrides, device=device, image_patterns=image, label_pattern=label)
    notes = Progress(progress)
    folder = None if out is None else results_folder(out)
    if folder:
        if folder.existing("plan.json"):
            raise InputError("This is a run folder, with a report of its own.", "Choose another --out.", folder.root)
        folder.claim(*EXPLAIN_FILES, overwrite=overwrite)
    seen = None if isinstance(model, Model) else trained_on(Path(model))
    model = model if isinstance(model, Model) else load_model(model, device=settings.device)
    require_gates(model)
    labels = model.plan.label_map
    found = find_dataset(Path(dataset), image=settings.image_patterns, label=settings.label_pattern)
    found = order_channels(found, model.plan.channels)
    report = check_dataset(found, labels=labels, grid_mismatch=settings.grid_mismatch)
    report.require_ok()
    cases, selection = _select(report, labels, seen)

    def read(case: Case) -> tuple[Volume, np.ndarray]:
        scan = read_image(case.images, len(model.plan.normalization))
        return scan, read_reference(case, scan, found.labels, settings.grid_mismatch)

    sites, means, table = sorted(site.name for site in gate_sites(model.network)), MeanMaps(model.network), _Table()
    with without_warnings():
        for seed, case in enumerate(notes.track(cases, "Mapping")):
            scan, mask = read(case)
            # In fp32, since half precision would round a faint map to a constant.
            with means.measuring():
                prediction = model.predict(scan, attention=True, precision="fp32", name=case.name)
            if not seed:
                example = snapshot_against(model, prediction, mask)
            table.add(case, "dice", mean_dice(prediction.labels.array[0], mask, labels))
            inside, outside = _sample_voxels(labels.encode(mask), labels)
            untrained = untrained_like(model, seed).predict(scan, attention=True, precision="fp32").attention
            for kind, volumes in {"intensity": {"": scan}, "map": prediction.attention, "untrained": untrained}.items():
                for site, volume in volumes.items():
                    for head, values in enumerate(volume.array):
                        area = auroc(np.nan_to_num(values[inside]), np.nan_to_num(values[outside]))
                        table.add(case, (kind, site, head), separation(area) if kind == "untrained" else area)
        for case in notes.track(cases, "Replacing maps"):
            scan, mask = read(case)
            for site in sites:
                with means.replacing(site):
                    ablated = model.predict(scan, precision="fp32").labels.array[0]
                table.add(case, ("lost", site), table.values["dice"][case.name] - mean_dice(ablated, mask, labels))

    intensity = max(table.heads("intensity", ""), key=lambda channel: separation(channel.mean))
    evidence = (
        judge_site(
            site,
            table.heads("map", site),
            table.heads("untrained", site),
            intensity,
            table.interval(("lost", site), low=-1),
        )
        for site in sites
    )
    explanation = Explanation(len(cases), selection, table.interval("dice"), intensity, tuple(evidence))
    if folder:
        folder.write_text(DATA, json_text(explanation.to_json()))
        folder.write_text(REPORT, explanation_report(explanation, example))
    return explanation


@dataclass
class _Table:
    """Measurements by key and case. Cases of one patient are not independent, so they count as one."""

    values: dict[object, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    patients: dict[str, object] = field(default_factory=dict)

    def add(self, case: Case, key: object, value: float) -> None:
        self.values[key][case.name] = value
        self.patients[case.name] = case.group or (case.name,)

    def interval(self, key: object, *, low: float = 0) -> Interval:
        by_patient = defaultdict(list)
        for name, value in self.values[key].items():
            by_patient[self.patients[name]].append(value)
        return mean_interval([fmean(values) for values in by_patient.values()], bounds=(low, 1))

    def heads(self, kind: str, site: str) -> tuple[Interval, ...]:
        return tuple(self.interval(key) for key in self.values if isinstance(key, tuple) and key[:2] == (kind, site))


def _select(report: CheckReport, labels: LabelMap, seen: set[str] | None) -> tuple[list[Case], str]:
    """The cases that hold both a structure and background, without those of the training set where it is known."""
    foreground = {value for values in labels.classes.values() for value in values}
    usable = [
        summary
        for summary in report.cases
        if summary.label_voxels.keys() & foreground and summary.label_voxels.keys() & set(labels.background)
    ]
    if not usable:
        raise InputError("No case holds both a label of the model and background.", "Give labelled cases.")
    if seen is None:
        return [summary.case for summary in usable], "All labelled cases, which may include some used in training."
    if unseen := [summary.case for summary in usable if summary.digest not in seen]:
        return unseen, f"The {len(unseen)} of {len(usable)} labelled cases that the run did not train on."
    warn("The run trained on every one of these cases, so the figures may flatter it.", "Give unseen cases too.")
    return [summary.case for summary in usable], "All labelled cases, every one of which was used in training."


def _sample_voxels(codes: np.ndarray, labels: LabelMap) -> list[tuple[np.ndarray, ...]]:
    """The indices of a seeded sample of the structures' voxels, and of one of the background's."""
    rng = np.random.default_rng(0)
    regions = (np.flatnonzero(region) for region in ((codes > 0) & (codes != labels.ignore_code), codes == 0))
    picks = (rng.choice(voxels, min(len(voxels), _SAMPLED_VOXELS), replace=False) for voxels in regions)
    return [np.unravel_index(pick, codes.shape) for pick in picks]
