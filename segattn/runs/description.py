"""From what the user asked for to a description of the run. Whatever comes later only reads that description."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from segattn.config import Plan, Settings
from segattn.config.duration import parse_duration
from segattn.data.split_record import SplitRecord
from segattn.errors import AnyPath, InputError, warn
from segattn.planning.table import plan_rows
from segattn.runs.dataset import CheckedDataset, load_dataset
from segattn.runs.plugins import require_plugins


@dataclass(frozen=True)
class RunDescription:
    """All that has been decided about a run. It can be pickled, and so sent to the run's other processes.

    Attributes:
        request: What the user asked for. A choice that they left open is still open here.
        resolved: The same with every choice made. The run stores this as its `config.yaml`.
        plan: How scans are prepared and how large the network is, with the reason for each choice.
        split: The training and validation cases of each fold.
        dataset: The checked cases.
    """

    request: Settings
    resolved: Settings
    plan: Plan
    split: SplitRecord
    dataset: CheckedDataset

    @property
    def folds(self) -> list[int | None]:
        """The folds that the request asks for. None stands for the one network of a run without folds."""
        chosen, count = self.request.fold, self.resolved.folds or 0
        if not isinstance(chosen, int):
            return [*range(count)] or [None]
        if chosen >= count:
            raise InputError(f"There is no fold {chosen}.", f"The {count} folds are counted from 0.")
        return [chosen]

    @property
    def seconds(self) -> float:
        """The time budget of each fold. It is infinite for a budget in steps."""
        return parse_duration(self.resolved.time) if self.resolved.time else math.inf

    def summary(self) -> str:
        """Each choice with its reason, one a line."""
        return "\n".join(f"  {field}: {value} ({why})" for field, value, why in plan_rows(self.resolved, self.plan))

    def with_resolved(self, **changes: Any) -> "RunDescription":
        """The same run, with other values for settings that neither the plan nor the split depends on."""
        return replace(self, resolved=self.resolved.model_copy(update=changes))


def prepare(
    dataset: AnyPath | CheckedDataset,
    request: Settings,
    *,
    split: SplitRecord | None = None,
    voxels_per_second: float | None = None,
) -> RunDescription:
    """Check a dataset, split it and plan a run on it. Nothing is written.

    Args:
        dataset: A dataset's path, or one that has been checked already.
        request: What the user asked for.
        split: The split, where several runs must share one.
        voxels_per_second: The device's speed, where several runs must share one. By default it is measured.
    """
    require_plugins(request)
    if not isinstance(dataset, CheckedDataset):
        dataset = load_dataset(dataset, request)
    # torch takes seconds to load, so a fault in the dataset is reported before it.
    from segattn.runs.device_planning import in_units_of, model_spec, plan_for_device, try_prediction, try_transforms
    from segattn.training.transfer import PretrainedModel

    pretrained = PretrainedModel.load(request.init) if request.init else None
    if pretrained:
        pretrained = in_units_of(dataset, pretrained)
        if not dataset.declares_labels(request) and pretrained.record and dataset.continues(pretrained.record):
            dataset = _with_inherited_labels(dataset, pretrained.spec.plan)
        elif not request.labels:
            # In another order, the same labels would need a new head.
            dataset = dataset.in_order_of(pretrained.spec.plan.label_map)
    split = split or dataset.split(request, pretrained.seen if pretrained else frozenset())
    resolved, plan = plan_for_device(dataset.fingerprint, request, pretrained, voxels_per_second)
    try_prediction(model_spec(resolved, plan, dataset.fingerprint), resolved.device)
    try_transforms(resolved, plan)
    # A later job may start in another folder, and may train another fold.
    shared: dict[str, Any] = {"init": absolute(request.init), "splits": absolute(request.splits)}
    if request.has_folds:
        shared |= {"folds": len(split.folds), "fold": None}
    return RunDescription(request, resolved.model_copy(update=shared), plan, split, dataset)


def _with_inherited_labels(dataset: CheckedDataset, plan: Plan) -> CheckedDataset:
    if list(dataset.fingerprint.labels.declaration().items()) != list(plan.labels.items()):
        cause = f"The model to start from was trained on these masks, so its labels are kept: {plan.labels}."
        warn(cause, "Set `labels` to train on others.", severity="note")
    overlapping = plan.overlapping or dataset.fingerprint.labels.overlapping
    return dataset.with_labels(plan.model_copy(update={"overlapping": overlapping}).label_map)


def absolute(path: str | None) -> str | None:
    return path and str(Path(path).resolve())
