"""The experiments behind `explain`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from segattn.data.cases import Case
from segattn.data.check import CheckReport
from segattn.errors import InputError, warn
from segattn.evaluation.explanation import Explanation, judge_site, separation
from segattn.evaluation.scores import mean_dice
from segattn.evaluation.statistics import Interval, auroc, mean_interval
from segattn.inference.ablation import MeanMaps
from segattn.inference.model import Model, untrained_like
from segattn.networks.sites import gate_sites
from segattn.reports.snapshot import Snapshot
from segattn.runs.validation import Reader, snapshot_against
from segattn.runtime.progress import Progress
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap

_SAMPLED_VOXELS = 20_000
# Half precision would round a faint map to a constant. And every pass must cover the same voxels.
_EXACT: dict[str, Any] = {"precision": "fp32", "windows": "overlapping"}


def select_cases(report: CheckReport, seen: frozenset[str] | None) -> tuple[list[Case], str]:
    """The cases that hold both a structure and background, without those of the training set where it is known."""
    usable = [
        summary
        for summary in report.cases
        if summary.labels_held(report.labels) and summary.label_voxels.keys() & set(report.labels.background)
    ]
    if not usable:
        raise InputError("No case holds both a label of the model and background.", "Give labelled cases.")
    if seen is None:
        return [summary.case for summary in usable], "All labelled cases, which may include some used in training."
    if unseen := [summary.case for summary in usable if summary.digest not in seen]:
        return unseen, f"The {len(unseen)} of {len(usable)} labelled cases that the run did not train on."
    warn("The run trained on every one of these cases, so the figures may flatter it.", "Give unseen cases too.")
    return [summary.case for summary in usable], "All labelled cases, every one of which was used in training."


def try_gates(
    model: Model, cases: Sequence[Case], design: str, read: Reader, progress: Progress
) -> tuple[Explanation, Snapshot]:
    """The evidence on every gate, and the first case as an example."""
    labels = model.plan.label_map
    means = MeanMaps(model.network, model.plan.dim)
    table = _Table()
    for seed, case in enumerate(progress.track(cases, "Mapping")):
        scan, mask = read(case)
        with means.measuring():
            prediction = model.predict(scan, attention=True, name=case.name, **_EXACT)
        if not seed:
            example = snapshot_against(prediction, mask)
        table.add(case, "dice", mean_dice(prediction._values().array[0], mask, labels, case.not_drawn))
        untrained = untrained_like(model, seed).predict(scan, attention=True, **_EXACT).attention
        voxels = _sample_voxels(labels.without(labels.encode(mask), case.not_drawn), labels)
        for kind, volumes in {"intensity": {"": scan}, "map": prediction.attention, "untrained": untrained}.items():
            for site, head, area in _aurocs(volumes, *voxels):
                table.add(case, (kind, site, head), separation(area) if kind == "untrained" else area)

    sites = sorted(site.name for site in gate_sites(model.network))
    for case in progress.track(cases, "Replacing maps"):
        scan, mask = read(case)
        for site in sites:
            with means.replacing(site):
                ablated = model.predict(scan, **_EXACT)._values().array[0]
            lost = table.values["dice"][case.name] - mean_dice(ablated, mask, labels, case.not_drawn)
            table.add(case, ("lost", site), lost)

    intensity = max(table.heads("intensity", ""), key=lambda channel: separation(channel.mean))
    evidence = tuple(
        judge_site(
            site,
            table.heads("map", site),
            table.heads("untrained", site),
            intensity,
            table.interval(("lost", site), low=-1),
        )
        for site in sites
    )
    return Explanation(len(cases), design, table.interval("dice"), intensity, evidence), example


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


def _aurocs(
    volumes: Mapping[str, Volume], inside: tuple[np.ndarray, ...], outside: tuple[np.ndarray, ...]
) -> Iterator[tuple[str, int, float]]:
    for site, volume in volumes.items():
        for head, values in enumerate(volume.array):
            yield site, head, auroc(np.nan_to_num(values[inside]), np.nan_to_num(values[outside]))


def _sample_voxels(codes: np.ndarray, labels: LabelMap) -> list[tuple[np.ndarray, ...]]:
    """The indices of a seeded sample of the structures' voxels, and of one of the background's."""
    rng = np.random.default_rng(0)
    regions = (np.flatnonzero(region) for region in ((codes > 0) & (codes != labels.ignore_code), codes == 0))
    picks = (rng.choice(voxels, min(len(voxels), _SAMPLED_VOXELS), replace=False) for voxels in regions)
    return [np.unravel_index(pick, codes.shape) for pick in picks]
