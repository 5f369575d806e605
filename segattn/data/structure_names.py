"""Which of a case's named structures make up each label. A name matches as it is written, and never by likeness."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from segattn.config import Settings
from segattn.data.case_names import folded
from segattn.data.cases import Case, Dataset, Use, organ_labels
from segattn.errors import InputError, Problem, Severity, collect_problems, listing, warn
from segattn.io.paths import is_segmentation, is_structure_set
from segattn.io.structures import structure_names
from segattn.volumes.labels import LabelMap

# By label, the names or patterns of its structures.
Patterns = Mapping[str, Sequence[str]]

_SIDES = dict.fromkeys(("l", "lt", "lft", "left"), "left") | dict.fromkeys(("r", "rt", "rgt", "right"), "right")
# As the name of a label, these mean something else.
_RESERVED = ("background", "ignore")
_WILDCARDS = {"*": ".*", "?": "."}


def with_structures(dataset: Dataset, settings: Settings, use: Use) -> Dataset:
    """The dataset with the structures of each label in each case, and with all the names that its files hold."""
    names, problems = _names_by_case(dataset.cases, use)
    declared = settings.label_map or dataset.labels
    # Slicer's files have values too, and are read by those unless the setting asks for names.
    by_name = {
        case.name for case in dataset.cases if case.mask and (settings.structures or is_structure_set(case.mask))
    }
    wanted = {case: own for case, own in names.items() if case in by_name}
    patterns = settings.structures or _without_setting(wanted, declared)
    if settings.structures and not names and not problems and use == "training":
        cause = "The `structures` setting is not used, since no mask is an RTSTRUCT, a SEG or a Slicer segmentation."
        problems.append(Problem("warning", cause, "Name the values of a label map with `labels`.", str(dataset.path)))
    if wanted and not patterns:
        cause = "The cases hold structures of different names, and nothing says which are to be labels."
        remedy = "Put a `structures` setting in a config. `segattn check` prints one to start from."
        problems.append(Problem("error", cause, remedy, str(dataset.path)))

    faulty = {problem.file for problem in problems if problem.severity == "error"}
    cases = [case for case in dataset.cases if case.name not in wanted and str(case.mask) not in faulty]
    for case in (case for case in dataset.cases if patterns and case.name in wanted):
        with collect_problems() as found:
            cases.append(replace(case, structures=matching_structures(names[case.name], patterns)))
        problems += [replace(problem, file=str(case.mask)) for problem in found]
    if wanted and patterns:
        problems += _unmatched(dataset, wanted, patterns, "error" if use == "training" else "warning")
        dataset = replace(dataset, labels=_label_values(patterns, declared, dataset))
    cases.sort(key=lambda case: case.name)
    return replace(dataset, cases=cases, structure_names=names, problems=(*dataset.problems, *problems))


def matching_structures(names: Sequence[str], patterns: Patterns) -> dict[str, tuple[str, ...]]:
    """By label, those of one file's names that are its structures. A label without any is left out."""
    matches = {label: tuple(name for name in names if _matches(name, own)) for label, own in patterns.items()}
    for name in names:
        if len(labels := [label for label, found in matches.items() if name in found]) > 1:
            spelt_out = all(_is_listed(name, patterns[label]) for label in labels)
            if not spelt_out:
                cause = f"The structure {name!r} matches several labels: {listing(map(repr, labels))}."
                raise InputError(cause, "Narrow their patterns in the `structures` setting.")
    for label, found in matches.items():
        for name in found:
            _require_same_side(name, label, listed=_is_listed(name, patterns[label]))
        if len(found) > 1:
            severity: Severity = "note" if all(_is_listed(name, patterns[label]) for name in found) else "warning"
            cause = f"The label {label!r} joins {len(found)} structures: {listing(map(repr, found))}."
            warn(cause, "If one is a margin or a second opinion, narrow the `structures` setting.", severity=severity)
    return {label: found for label, found in matches.items() if found}


def name_table(dataset: Dataset) -> dict[str, Any]:
    """For `check`: each name with its cases and labels, commonest first, and a `structures` setting to start from."""
    cases_of, labels_of = defaultdict(list), defaultdict(set)
    for case, names in dataset.structure_names.items():
        for name in dict.fromkeys(names):
            cases_of[name].append(case)
    for each in dataset.cases:
        for label, names in (each.structures or {}).items():
            for name in names:
                labels_of[name].add(label)
    ordered = sorted(cases_of, key=lambda name: (_likeness(name), -len(cases_of[name]), name))
    return {
        "cases": len(dataset.structure_names),
        "names": [{"name": name, "cases": cases_of[name], "labels": sorted(labels_of[name])} for name in ordered],
        "suggested": _suggested({name: cases_of[name] for name in ordered}),
    }


def as_yaml(patterns: Patterns) -> list[str]:
    """The lines of a config with this `structures` setting."""
    quoted = {
        json.dumps(label, ensure_ascii=False): json.dumps(own, ensure_ascii=False) for label, own in patterns.items()
    }
    return ["structures:", *(f"  {label}: {names}" for label, names in quoted.items())]


def _names_by_case(cases: Iterable[Case], use: Use) -> tuple[dict[str, list[str]], list[Problem]]:
    """Training never reads a test case."""
    names, problems = {}, []
    for case in cases:
        if case.mask and is_segmentation(case.mask) and not (case.split == "test" and use == "training"):
            with collect_problems() as found:
                if (own := structure_names(case.mask)) is not None:
                    names[case.name] = own
            problems += found
    return names, problems


def _without_setting(names: Mapping[str, Sequence[str]], declared: LabelMap | None) -> Patterns:
    """The names of the declared labels or, where all cases hold the same names, those."""
    if declared and declared.classes:
        return {label: [label] for label in declared.names}
    agreed = len({frozenset(map(folded, own)) for own in names.values() if own}) == 1
    first: Sequence[str] = next(filter(None, names.values()), [])
    return {_free(name): [name] for name in {folded(name): name for name in first}.values()} if agreed else {}


def _label_values(patterns: Patterns, declared: LabelMap | None, dataset: Dataset) -> LabelMap | None:
    """Labels are numbered by their names, as organs are, unless each is declared with one value."""
    values = declared.declaration() if declared else {}
    is_declared = all(len(values.get(label, ())) == 1 for label in patterns)
    return declared if is_declared else organ_labels(patterns, dataset.path)


def _unmatched(
    dataset: Dataset, names: Mapping[str, Sequence[str]], patterns: Patterns, severity: Severity
) -> Iterator[Problem]:
    """The labels that no case has, and the structures that look like a label which their case lacks."""
    remedy = "Add its name to the `structures` setting. `segattn check` lists all the names."
    masks = {case.name: str(case.mask) for case in dataset.cases}
    for label, own in patterns.items():
        matched = {name for found in names.values() for name in found if _matches(name, own)}
        if not matched:
            yield Problem(severity, f"No case has a structure for the label {label!r}.", remedy, str(dataset.path))
        alike = set(map(_likeness, {label, *matched}))
        for case in (case for case, found in names.items() if matched.isdisjoint(found)):
            for name in (name for name in names[case] if _likeness(name) in alike):
                cause = f"The structure {name!r} is not used, though it looks like the missing label {label!r}."
                yield Problem("warning", cause, remedy, masks[case])


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """Brackets are no wildcards, since names hold them."""
    regexes = ("".join(_WILDCARDS.get(char) or re.escape(char) for char in folded(each).strip()) for each in patterns)
    return any(re.fullmatch(regex, folded(name)) for regex in regexes)


def _is_listed(name: str, patterns: Sequence[str]) -> bool:
    return folded(name) in (folded(pattern).strip() for pattern in patterns)


def _require_same_side(name: str, label: str, *, listed: bool) -> None:
    if {_side(name), _side(label)} == {"left", "right"}:
        cause = f"The structure {name!r} would become the label {label!r}, which is on the other side."
        if not listed:
            raise InputError(cause, "Narrow the pattern in the `structures` setting.")
        warn(cause, "Check the `structures` setting.")
    elif _side(label) and not _side(name) and not listed:
        cause = f"A wildcard makes {name!r} the label {label!r}, and its side cannot be told from its name."
        warn(cause, "If it is right, list the whole name in the `structures` setting.")


def _words(name: str) -> list[str]:
    """In lower case. `ParotidL` has two words, and `L1` has one."""
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _side(name: str) -> str:
    sides = {_SIDES[word] for word in _words(name) if word in _SIDES}
    return sides.pop() if len(sides) == 1 else ""


def _sideless(name: str) -> list[str]:
    return [word for word in _words(name) if not (_side(name) and word in _SIDES)]


def _likeness(name: str) -> tuple[str, str]:
    """What names share if they differ only in case, separators and the way that they give the side."""
    numbers = re.findall(r"\+?\d+", name)
    return " ".join(["".join(_sideless(name)) or name, *numbers]), _side(name)


def _free(label: str) -> str:
    return f"{label}_region" if label.lower() in _RESERVED else label


def _suggested(cases_of: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Names that look alike are one label, unless a case has two of them, as with PTV+5 and PTV-5."""
    alike = defaultdict(list)
    for name in cases_of:
        alike[_likeness(name)].append(name)
    suggested: dict[str, list[str]] = {}
    for names in alike.values():
        spellings = [*{folded(name): name for name in reversed(names)}.values()]
        cases = [case for name in names for case in cases_of[name]]
        if len(set(cases)) < len(cases):
            suggested |= {_free(name): [name] for name in spellings}
        else:
            label = "_".join(filter(None, [*_sideless(names[0]), _side(names[0])])) or names[0]
            suggested[_free(names[0] if label in suggested else label)] = sorted(spellings, key=names.index)
    return suggested
