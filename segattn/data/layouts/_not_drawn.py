"""Which labels nobody drew in each case, from a manifest's column and from the masks that the case lacks."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from segattn.config import Settings
from segattn.data.case_names import folded
from segattn.data.cases import Case, Dataset, Use
from segattn.errors import InputError, Problem, listing, unknown_name
from segattn.runtime.choices import MissingMasks
from segattn.volumes.labels import LabelMap

# pandas writes 3.0 in a column of numbers that has empty cells.
_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0+)?")
_SEPARATING = "Write a space inside a name as _, or separate the names with commas."

# By name, the values of what has a mask of its own.
Organs = Mapping[str, tuple[int, ...]]

MISSING_MASK_REMEDY = (
    "A missing mask is not an empty mask. If nobody drew it, pass --set missing_masks=not_drawn. If the structure is "
    "not in the scan, pass --set missing_masks=empty, or add a mask that is all background."
)


def with_not_drawn(dataset: Dataset, settings: Settings, use: Use) -> Dataset:
    """The dataset with the names of labels in each case's `not_drawn`, and without the cases in which none is drawn."""
    labels = settings.label_map or dataset.labels
    organs = _organ_values(dataset, settings)
    cases, problems = [], [*dataset.problems]
    for case in dataset.cases:
        if case.split == "test" and use == "training":
            cases.append(case)
            continue
        try:
            names = _not_drawn(case, labels, organs, settings.missing_masks)
        except InputError as error:
            problems.append(replace(error.problem, file=error.problem.file or str(dataset.path)))
            continue
        if not case.masks or (labels and names and len(names) == len(labels.classes)):
            cause = f"No label is drawn in the case {case.name!r}, so it is left out."
            remedy = "If it is a negative case, pass --set missing_masks=empty." if case.organs == [] else ""
            problems.append(Problem("warning", cause, remedy, case.file))
        else:
            cases.append(replace(case, not_drawn=names))
    lacking = [case.name for case in cases if case.structures is not None and case.not_drawn]
    if lacking and settings.missing_masks == "auto":
        cause = f"In {len(lacking)} case(s), a label has no structure and counts as not drawn: {listing(lacking, 3)}."
        remedy = "If that means that there is none, as with lesions, pass --set missing_masks=empty."
        problems.append(Problem("note", cause, remedy, str(dataset.path)))
    return replace(dataset, cases=cases, problems=tuple(problems))


def _organ_values(dataset: Dataset, settings: Settings) -> Organs:
    """Where structures take their values from the `labels` setting, that may hold further labels, which join them."""
    classes = dataset.labels.classes if dataset.labels else {}
    by_name = settings.structures if dataset.structure_names else None
    return {organ: values for organ, values in classes.items() if not by_name or organ in by_name}


def _not_drawn(case: Case, labels: LabelMap | None, organs: Organs, missing_masks: MissingMasks) -> tuple[str, ...]:
    if labels is None:
        return _values(case)
    if case.organs is None:
        listed = set(_listed(case, labels, labels.names))
        return tuple(name for name in labels.names if name in listed)
    if missing_masks == "auto":
        missing_masks = "refuse" if case.structures is None else "not_drawn"
    listed = set(_listed(case, labels, [*labels.names, *organs]))
    lacking = set(organs) - set(case.organs) - listed
    unexplained = [organ for organ in sorted(lacking) if not _labels_of({organ}, labels, organs) <= listed]
    if unexplained and missing_masks == "refuse":
        cause = f"The case {case.name!r} has no mask of {listing(map(repr, unexplained))}."
        raise InputError(cause, MISSING_MASK_REMEDY, case.mask or case.file)
    undrawn = listed | lacking if missing_masks == "not_drawn" else listed
    names = listed | _labels_of(undrawn, labels, organs)
    return tuple(name for name in labels.names if name in names)


def _labels_of(undrawn: Collection[str], labels: LabelMap, organs: Organs) -> set[str]:
    """The labels that are not whole without these organs. A label that is named after an organ depends on it alone."""
    values = {value for organ in undrawn for value in organs.get(organ, ())}
    namesakes = {folded(organ): organ for organ in organs}
    return {
        name
        for name in labels.names
        if (namesakes[folded(name)] in undrawn if folded(name) in namesakes else labels.values_of(name, values))
    }


def _values(case: Case) -> tuple[str, ...]:
    """Where no labels are declared, each is named by its value."""
    values = set()
    for word in re.findall(r"[^\s,;]+", " ".join(case.not_drawn)):
        if not (number := _NUMBER.fullmatch(word)):
            raise InputError(
                f"The case {case.name!r} lists {word!r} as not drawn, but the labels have no names.",
                "List their values, or name them in the `labels` setting, as in --set 'labels={liver: 1, spleen: 2}'.",
            )
        values.add(int(number[1]))
    return tuple(map(str, sorted(values)))


def _listed(case: Case, labels: LabelMap, names: list[str]) -> Iterator[str]:
    """The names in a manifest's cell. What stands between two commas is several names or, failing that, one."""
    for part in filter(None, map(str.strip, re.split(r"[,;]", ",".join(case.not_drawn)))):
        found = {word: _name(word, labels, names) for word in part.split()}
        whole = _name(part, labels, names)
        if all(found.values()) and len(found) > 1 and whole and " " in whole:
            cause = f"The case {case.name!r} lists {part!r} as not drawn, which may be one label or several."
            raise InputError(cause, _SEPARATING)
        if all(found.values()):
            yield from filter(None, found.values())
        elif whole:
            yield whole
        else:
            word = next(word for word, name in found.items() if not name)
            choices = unknown_name("label", word, dict.fromkeys(names)).problem.remedy
            remedy = f"{choices} {_SEPARATING}" if any(" " in name for name in names) else choices
            raise InputError(f"The case {case.name!r} lists {word!r} as not drawn, which is no label.", remedy)


def _name(text: str, labels: LabelMap, names: list[str]) -> str | None:
    """The name that is meant, in any letter case. A number that is no name means the smallest label with that value."""
    if text in names:
        return text
    if alike := [name for name in names if _words(name) == _words(text)]:
        return alike[0]
    if number := _NUMBER.fullmatch(text):
        holding = (name for name, values in labels.classes.items() if int(number[1]) in values)
        return min(holding, key=lambda name: len(labels.classes[name]), default=None)
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s,;_]+", folded(name))
