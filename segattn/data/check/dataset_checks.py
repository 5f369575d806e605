"""What is wrong with a dataset as a whole: the faults that show only when its cases are compared."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mode

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary
from segattn.data.check.scale_checks import compare_scales
from segattn.errors import Problem, Severity, listing
from segattn.volumes.labels import LabelMap

# A remedy spells out the `labels` setting for up to this many undeclared values.
_MOST_VALUES = 20


def compare_cases(dataset: Dataset, cases: Sequence[CaseSummary], labels: LabelMap) -> Iterator[Problem]:
    """Run each of the checks below."""
    yield from _groups_across_splits(dataset)
    if cases:
        yield from _channel_counts(dataset, cases)
        yield from _undeclared_values(cases, labels)
        yield from _misnamed_organs(dataset, labels)
        yield from _misnumbered_segments(cases, labels)
        yield from _absent_classes(dataset, cases, labels)
        yield from _listed_as_not_drawn(cases, labels)
        yield from _duplicates(cases)
        yield from compare_scales(dataset, cases)


def doubtful_classes(dataset: Dataset, cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    """Where no labels are declared, warn of values that would each become a class but may all mean one thing."""
    drawn = [summary.label_voxels.keys() - {0} for summary in cases]
    values = sorted(set().union(*drawn))
    if values == [1, 255] and {1, 255} not in drawn:
        cause = "Some masks hold the value 1 and the others 255, so they are trained as two classes."
        remedy = "If they mean the same, pass --set 'labels={foreground: [1, 255]}'."
        yield Problem("warning", cause, remedy, str(dataset.path))
    # The reader notices interpolation by the greys at a mask's edges, but misses it where structures are thin.
    if len(values) > 3 and values[0] >= 16 and values[-1] == 255:
        greys = len(values) - 1
        cause = f"The masks hold 255 and {greys} greys, as after interpolation, and each is trained as a class."
        remedy = "Pass --set mask_threshold=0.5 or, if these are classes, name them in the `labels` setting."
        yield Problem("warning", cause, remedy, str(dataset.path))


def _groups_across_splits(dataset: Dataset) -> Iterator[Problem]:
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for case in dataset.cases:
        if case.group is not None:
            groups[case.group].setdefault(case.split or "", case.name)
    for group, splits in groups.items():
        # A case without a split can follow its group into training or validation, but never into the test.
        if len(splits.keys() - {""}) > 1 or splits.keys() == {"", "test"}:
            sides = ", ".join(f"{name!r} in {split or 'no split'}" for split, name in splits.items())
            cause = f"The group {group!r} is on several sides of the split: {sides}."
            remedy = "Give all cases of a patient the same split, or the scores will be too good."
            yield Problem("error", cause, remedy, str(dataset.path))


def _channel_counts(dataset: Dataset, cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    expected = mode(summary.channels for summary in cases)
    reason = "the other cases have"
    # One name for each file leaves open how many channels a file holds, as for colour pictures.
    named = len(dataset.channels)
    if named and (named == expected or any(named != len(summary.case.images) for summary in cases)):
        expected, reason = named, f"the dataset names {', '.join(dataset.channels)}, which is"
    for summary in cases:
        if summary.channels != expected:
            noun = "channel" if summary.channels == 1 else "channels"
            yield Problem(
                "error",
                f"The scan has {summary.channels} {noun}, but {reason} {expected}.",
                "Give every case the same channels, and declare just those.",
                summary.case.file,
            )


def _undeclared_values(cases: Sequence[CaseSummary], labels: LabelMap) -> Iterator[Problem]:
    unknown = sorted(labels.undeclared({value for summary in cases for value in summary.label_voxels}))
    if not unknown:
        return
    declared = {name: values for name, values in labels.declaration().items() if values != [0]}
    if len(labels.classes) == 1 and len(unknown) == 1:
        mapped = declared | {labels.names[0]: [*declared[labels.names[0]], *unknown]}
    else:
        mapped = declared | {f"label_{value}": [value] for value in unknown}
    dropped = declared | {"background": [*labels.background, *unknown]}
    remedy = (
        f"Correct the mask, map the value with {_labels_option(mapped)}, or drop it with {_labels_option(dropped)}."
    )
    if len(unknown) > _MOST_VALUES:
        remedy = "Correct the mask, or declare its values in the `labels` setting."
    for summary in cases:
        found = [f"{v} in {summary.label_voxels[v]:,} voxels" for v in sorted(labels.undeclared(summary.label_voxels))]
        if found:
            cause = f"The mask holds a value that the labels do not declare: {listing(found)}."
            yield Problem("error", cause, remedy, _mask_file(summary))


def _misnamed_organs(dataset: Dataset, labels: LabelMap) -> Iterator[Problem]:
    """Organs are numbered by their names, so a `labels` setting that numbers them otherwise would swap them."""
    if not (dataset.labels and dataset.cases[0].organs is not None):
        return
    declared = {name.casefold(): values for name, values in labels.classes.items()}
    for organ, (value, *_) in dataset.labels.classes.items():
        values = declared.get(organ.casefold())
        if values and value not in values:
            yield Problem(
                "error",
                f"The `labels` setting gives {organ!r} the values {list(values)}, but its masks are read as {value}.",
                f"Organs are numbered by name: start from {_labels_option(dataset.labels.declaration())}.",
                str(dataset.path),
            )


def _misnumbered_segments(cases: Sequence[CaseSummary], labels: LabelMap) -> Iterator[Problem]:
    """3D Slicer numbers segments as they are drawn, so one value may be another structure in each file."""
    segments = [(summary, value, name.casefold()) for summary in cases for value, name in summary.segment_names.items()]
    values_of, names_of = defaultdict(list), defaultdict(list)
    for _, value, name in segments:
        values_of[name].append(value)
        names_of[value].append(name)
    usual_value = {name: mode(values) for name, values in values_of.items()}
    usual_name = {value: mode(names) for value, names in names_of.items()}
    declared = {name.casefold(): values for name, values in labels.classes.items()}
    # Values of one class may be mixed up freely.
    class_of = {v: [v in values for values in labels.classes.values()] for v in names_of}
    severity: Severity
    for summary, value, name in segments:
        found = f"The segment {summary.segment_names[value]!r} has the value {value} here"
        if name in declared and value not in declared[name]:
            severity, cause = "error", f"{found}, and {list(declared[name])} in the labels."
        elif name not in declared and class_of[value] != class_of[usual_value[name]]:
            severity, cause = "error", f"{found}, and {usual_value[name]} in other masks."
        elif name not in declared and name != usual_name[value] and len(labels.classes) > 1:
            severity, cause = "warning", f"{found}, which other masks call {usual_name[value]!r}."
        else:
            continue
        remedy = "Give a structure one value in every mask, as by exporting from 3D Slicer with a colour table."
        yield Problem(severity, cause, remedy, _mask_file(summary))


def _absent_classes(dataset: Dataset, cases: Sequence[CaseSummary], labels: LabelMap) -> Iterator[Problem]:
    positives = []
    for summary in cases:
        if summary.labels_held(labels) or labels.undeclared(summary.label_voxels):
            positives.append(summary)
        else:
            cause = "The mask has no foreground, so the case is trained on as a negative."
            if summary.case.not_drawn:
                cause = "The mask holds none of the labels that count as drawn, so the case is a negative for those."
            yield Problem("note", cause, "Check that nothing was left undrawn.", _mask_file(summary))
    if not positives:
        cause = "No mask holds any foreground, so there is nothing to learn."
        yield Problem("error", cause, "Check the masks and the `labels` setting.", str(dataset.path))
        return
    for name, values in labels.classes.items():
        drawn = [summary for summary in cases if name not in summary.case.not_drawn]
        having = sum(bool(summary.voxels(name, labels)) for summary in drawn)
        lacking = [each for each in positives if name not in each.case.not_drawn and not each.voxels(name, labels)]
        if not drawn:
            cause = f"The label {name!r} is drawn in no case, and cannot be learnt."
            yield Problem("warning", cause, "Add cases in which it is drawn.", str(dataset.path))
        elif not having:
            cause = f"The label {name!r}, with the values {list(values)}, is in no mask, and cannot be learnt."
            yield Problem("warning", cause, "Check the values, or leave it out of `labels`.", str(dataset.path))
        elif len(lacking) < having:
            cause = f"The label {name!r} is missing here, though {having} of {len(drawn)} cases have it."
            remedy = "If nobody drew it, list it in a manifest's column `not_drawn`, or it is learnt as background."
            yield from (Problem("warning", cause, remedy, _mask_file(summary)) for summary in lacking)


def _listed_as_not_drawn(cases: Sequence[CaseSummary], labels: LabelMap) -> Iterator[Problem]:
    """A label that counts as not drawn should exist, and should have no voxels but those of the labels that count."""
    for summary in (summary for summary in cases if summary.case.not_drawn):
        counts = summary.label_voxels
        drawn = [name for name in labels.names if name not in summary.case.not_drawn]
        others = counts.keys() - {value for name in drawn for value in labels.values_of(name, counts)}
        for name in summary.case.not_drawn:
            if name not in labels.classes:
                cause = f"The value {name} is listed as not drawn here, but it is a label of no other mask either."
                yield Problem("warning", cause, "Check the column `not_drawn`.", _mask_file(summary))
            elif voxels := sum(counts[value] for value in labels.values_of(name, others)):
                cause = (
                    f"The label {name!r} counts as not drawn here, so its {voxels:,} voxels in the mask are not used."
                )
                remedy = "If it is drawn in full, take it out of the column `not_drawn`."
                yield Problem("warning", cause, remedy, _mask_file(summary))


def _duplicates(cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    first_of: dict[str, CaseSummary] = {}
    for summary in cases:
        first = first_of.setdefault(summary.digest, summary)
        if first is not summary:
            leaks = {first.case.split, summary.case.split} == {"train", "validation"}
            which = "the same" if first.mask_digest == summary.mask_digest else "another"
            where = ", on the other side of the split" if leaks else ""
            yield Problem(
                "error" if leaks else "warning",
                f"The case {summary.case.name!r} is a duplicate of {first.case.name!r}: the same scan, with "
                f"{which} mask{where}.",
                "Remove one of them.",
                summary.case.file,
            )


def _mask_file(summary: CaseSummary) -> str:
    return str(summary.case.mask or summary.case.file)


def _labels_option(declaration: dict[str, list[int]]) -> str:
    """The option that declares these labels, quoted for YAML and for the shell."""

    def key(name: str) -> str:
        plain = re.fullmatch(r"(?!(?:yes|no|on|off|true|false|null)$)[a-z]\w*", name, re.IGNORECASE)
        return name if plain else json.dumps(name, ensure_ascii=False).replace("'", r"\u0027")

    entries = ", ".join(f"{key(name)}: {values}" for name, values in declaration.items())
    return f"--set 'labels={{{entries}}}'"
