"""Which prediction is scored against which reference, in two folders of masks or in a dataset."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from segattn.config import Settings
from segattn.data.case_names import folded, name_of
from segattn.data.cases import Case, Dataset
from segattn.data.dataset_json import declared_labels, read_description
from segattn.data.layouts import find_references, match_masks, named_masks, pair_masks, with_labels
from segattn.errors import InputError, listing, warn, warn_of
from segattn.evaluation.whole_masks import label_files, masks_folder
from segattn.io import list_scans
from segattn.io.paths import is_structure_set
from segattn.io.reading import report
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels

# A case, and the file of its prediction if there is one.
Pair = tuple[Case, Path | None]

# A dataset's parts and their splits, in the order in which they are preferred.
_PARTS = {"test": ("test",), "validation": ("validation",), "training": ("train", None)}
# What a prediction may be called. A dataset whose splits repeat their names has `test_1` for the scan `1`.
_NAMES: tuple[Callable[[Case], str], ...] = (
    lambda case: case.name,
    lambda case: case.name.removeprefix(f"{case.split}_"),
    lambda case: name_of(Path(case.file)),
    lambda case: name_of(case.masks[0]),
)


@dataclass(frozen=True)
class References:
    """The cases to score, with what is declared about their values.

    Attributes:
        pairs: Sorted by name.
        labels: The labels that the dataset declares. Without any, each value is a label.
        ignore: Where each value is a label, those that are ignored instead.
        scored: The labels to score, from the settings or else from the dataset.
    """

    pairs: Sequence[Pair]
    labels: LabelMap | None = None
    ignore: tuple[int, ...] = ()
    scored: LabelMap | None = None

    @property
    def patients(self) -> dict[str, str]:
        """By case, its patient, where it names one."""
        return {case.name: case.group for case, _ in self.pairs if case.group is not None}


def find_pairs(
    predictions: Path, references: Path, settings: Settings, *, patterns_given: bool, allow_missing: bool
) -> References:
    """Pair the files. Unless `patterns_given`, those in the settings are a config's, which may be for other data."""
    if not patterns_given and _holds_masks(references):
        settings = settings.model_copy(update={"image_patterns": [], "label_pattern": None})
    dataset = find_references(references, settings)
    found = _in_dataset(predictions, dataset) if dataset else _in_folder(predictions, references, settings)
    missing = [case.name for case, prediction in found.pairs if prediction is None]
    if missing and not allow_missing:
        raise InputError(
            f"There is no prediction for {len(missing)} of the {len(found.pairs)} references: {listing(missing)}.",
            "Predict them, or pass --allow-missing to score them as misses.",
            predictions,
        )
    if missing:
        warn(f"These references have no prediction, and are scored against an empty one: {listing(missing)}.")
    return replace(found, scored=_scored_labels(found, settings))


def _scored_labels(found: References, settings: Settings) -> LabelMap | None:
    """Predictions that come with a mask for each label are scored as overlapping, whatever the settings say."""
    labels = settings.labels_for(found.labels)
    whole = [folder for folder in _masks_folders(found.pairs).values() if folder]
    unmatched = [folder for folder in whole if not (labels and label_files(folder, labels.names))]
    warn_of_flattened(found.pairs, labels)
    for folder in unmatched:
        warn(
            "These masks are not named after the labels that are scored, so the label map is scored instead, in which "
            "labels that overlap are not whole.",
            "Name the labels with the `labels` setting, as by passing --config RUN/config.yaml.",
            folder,
        )
    return OverlappingLabels.parse(labels.declaration()) if labels and whole != unmatched else labels


def warn_of_flattened(pairs: Sequence[Pair], labels: LabelMap | None) -> None:
    """Warn of each label map that has to stand for labels that overlap."""
    if labels and labels.overlapping and any(case.organs is not None for case, _ in pairs):
        for file in (file for file, folder in _masks_folders(pairs).items() if not folder):
            cause = "No folder of whole masks lies beside this label map, in which labels that overlap are not whole."
            warn(cause, "Keep the folder `masks` that `predict` wrote beside it.", file)


def _masks_folders(pairs: Sequence[Pair]) -> dict[Path, Path | None]:
    return {file: masks_folder(file, case) for case, file in pairs if file and not is_structure_set(file)}


def files_of(cases: Sequence[Case], files: Sequence[Path]) -> dict[str, Path]:
    """By case, the file that is its prediction, where there is one."""
    exact = _by_exact_name(cases, files)
    taken = set(exact.values())
    return exact | _by_similar_name(cases, exact, [file for file in files if file not in taken])


def _holds_masks(path: Path) -> bool:
    return not path.is_dir() or any(not scan.is_dir() for scan in list_scans(path))


def _in_folder(predictions: Path, references: Path, settings: Settings) -> References:
    files = pair_masks(predictions, references)
    dataset = with_labels(
        Dataset(references, [Case(name, (), mask) for name, _, mask in files]), settings, "evaluation"
    )
    report(list(dataset.problems), references)
    predicted = {name: prediction for name, prediction, _ in files}
    pairs = [(case, predicted[case.name]) for case in dataset.cases]
    if dataset.labels:
        return References(pairs, dataset.labels)
    # Of a dataset.json beside the folder, only regions and ignored voxels count, since they change the scores.
    file = (references if references.is_dir() else references.parent).resolve().parent / "dataset.json"
    beside = declared_labels(read_description(file), file) if not settings.labels and file.is_file() else None
    return References(pairs, beside if beside.targets.regions else None, beside.ignore) if beside else References(pairs)


def _in_dataset(predictions: Path, dataset: Dataset) -> References:
    files = named_masks(predictions)
    part, pairs = _covered_part(dataset.cases, list(files.values()))
    scored = {prediction for _, prediction in pairs}
    unscored = [name for name, file in files.items() if file not in scored]
    errors = [problem for problem in dataset.problems if problem.severity == "error"]
    # A faulty case is missing from the dataset. It may be passed over only where it cannot have been predicted.
    if errors and (unscored or part != "test"):
        raise InputError(errors[0].cause, errors[0].remedy, errors[0].file)
    if not any(scored):
        names = [case.name for case in dataset.cases]
        raise InputError(
            f"No prediction is named after a case of {dataset.path}. The predictions are "
            f"{listing(files, 3) or 'none'}, and the cases are {listing(names, 3) or 'none'}.",
            "Give the folder of the predicted masks, each named like its case or its scan.",
            predictions,
        )
    warn_of(replace(problem, severity="warning") for problem in dataset.problems if problem.severity != "note")
    if unscored:
        among = "" if len(pairs) == len(dataset.cases) else f" among the {part} cases"
        warn(f"Predictions without a reference{among} are not scored: {listing(unscored)}.", file=predictions)
    return References(pairs, dataset.labels if dataset.labels and dataset.labels.classes else None)


def _covered_part(cases: Sequence[Case], files: Sequence[Path]) -> tuple[str, list[Pair]]:
    """The first part of the dataset that has any prediction, and all its cases."""
    parts = {part: [case for case in cases if case.split in splits] for part, splits in _PARTS.items()}
    found = {part: _by_exact_name(members, files) for part, members in parts.items()}
    # A file with the very name of one case is never taken for another's, as `p1_followup` might be for `p1`.
    exact = {file for by_case in found.values() for file in by_case.values()}
    others = [file for file in files if file not in exact]
    for part, members in parts.items():
        found[part] |= _by_similar_name(members, found[part], others)
    # Where the parts repeat their names, the predictions `1` to `9` are not those of the test cases `1` to `3`.
    covered = {part: set(by_case.values()) for part, by_case in found.items()}
    eligible = (part for part, own in covered.items() if not any(own < other for other in covered.values()))
    part = next(eligible)
    return part, [(case, found[part].get(case.name)) for case in parts[part]]


def _by_similar_name(cases: Sequence[Case], settled: Container[str], files: Sequence[Path]) -> dict[str, Path]:
    """For the cases that are not settled, the one file that fits each, as `p1_seg` fits `p1`."""
    candidates, _ = match_masks((case.name for case in cases if case.name not in settled), files)
    return {name: masks[0] for name, masks in candidates.items() if len(masks) == 1}


def _by_exact_name(cases: Sequence[Case], files: Sequence[Path]) -> dict[str, Path]:
    """By case, the file that has its name, or else that of its scan or its mask. No file serves two cases."""
    free = {folded(name_of(file)): file for file in files}
    found: dict[str, Path] = {}
    for naming in _NAMES:
        names = {case.name: folded(naming(case)) for case in cases}
        uses = Counter(names.values())
        for case, name in names.items():
            if case not in found and uses[name] == 1 and name in free:
                found[case] = free.pop(name)
    return found
