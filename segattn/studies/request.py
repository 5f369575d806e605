"""What `compare` and `select-frequencies` are both asked, checked before any work is done."""

from dataclasses import dataclass
from pathlib import Path

from segattn.config import Settings
from segattn.config.settings import FORMAT_1_READING
from segattn.data.case_names import folded
from segattn.data.patients import patient_in
from segattn.data.split_file import Fold
from segattn.data.split_record import SplitRecord
from segattn.errors import AnyPath, InputError, listing, warn
from segattn.runs.dataset import CheckedDataset, load_dataset
from segattn.runs.folder import STUDY
from segattn.runs.job import Job
from segattn.studies.folder import StudyFolder

_MAX_SEEDS = 100


@dataclass
class StudyRequest:
    dataset: AnyPath
    out: AnyPath
    settings: Settings
    job: Job
    seed_count: int
    test: AnyPath | None

    def __post_init__(self) -> None:
        settings = self.settings
        if not 1 <= self.seed_count <= _MAX_SEEDS:
            raise InputError(f"--seeds is {self.seed_count}.", f"Give a number from 1 to {_MAX_SEEDS}.")
        if settings.init:
            raise InputError("--init fixes the gates, which are what a study varies.", "Leave it out.")
        if (settings.devices or 1) * (settings.nodes or 1) > 1:
            remedy = (
                "Start the same command once for each device, as with CUDA_VISIBLE_DEVICES: the jobs share the runs."
            )
            raise InputError("A study trains each run on one device.", remedy)
        if Path(self.out).resolve() in [Path(path).resolve() for path in (self.dataset, self.test) if path]:
            raise InputError("The study's folder is the dataset itself.", "Choose another --out.", self.out)
        if not self.job.overwrite and Path(self.out, STUDY).exists():
            # A study goes on reading its data as it began to, unless it is told otherwise.
            begun = StudyFolder(self.out).read_record()["identity"]
            reading = {key: begun[key] for key in begun.keys() & FORMAT_1_READING if key not in settings.given()}
            self.settings = settings.model_copy(update=reading)

    @property
    def scored_part(self) -> str:
        return "test" if self.test else "validation"

    def seeds(self, offset: int = 0) -> list[int]:
        return [(self.settings.seed + offset + number) % 2**32 for number in range(self.seed_count)]

    def folds(self, split: SplitRecord) -> dict[int | None, Fold]:
        """The folds to train, by number. None stands for a split without folds."""
        chosen = self.settings.fold
        numbers = [chosen] if isinstance(chosen, int) else range(len(split.folds))
        folds = {number if self.settings.has_folds else None: split.folds[number] for number in numbers}
        if not self.test and not all(fold.validation for fold in folds.values()):
            raise InputError("No case is left out of training, so none could be scored.", "Give cases with --test.")
        return folds

    def load_datasets(self) -> tuple[CheckedDataset, CheckedDataset | None]:
        """The dataset and the test cases."""
        self.job.progress.say(f"Checking {self.dataset}")
        dataset = load_dataset(self.dataset, self.settings)
        if self.test is None:
            return dataset, None
        with_labels = self.settings.model_copy(update={"labels": dataset.fingerprint.labels.declaration()})
        test = load_dataset(self.test, with_labels, dataset.fingerprint.channels)
        _require_fair_test(dataset, test, self.test)
        return dataset, test


def _require_fair_test(dataset: CheckedDataset, test: CheckedDataset, path: AnyPath) -> None:
    """The test cases must be like the dataset's, and share no patient with them."""
    if test.report.channels != dataset.report.channels:
        cause = f"The test scans have {test.report.channels} channel(s), and the dataset's {dataset.report.channels}."
        raise InputError(cause, "Give the same channels.", path)
    if any(case.organs is not None for case in test.cases) and test.found.labels != dataset.found.labels:
        raise InputError("The test cases have masks of other organs than the dataset.", "Give the same.", path)
    scans = set(dataset.scan_hashes.values())
    patients = {folded(case.group) for case in dataset.cases if case.group and not case.group_guessed}
    for summary in test.report.cases:
        group = "" if summary.case.group_guessed else summary.case.group or ""
        if summary.digest in scans or folded(group) in patients:
            raise InputError(
                f"The test case {summary.case.name!r}, or its patient, is in the dataset too.",
                "Give only unseen patients, in a manifest or in a folder with images/ and labels/.",
                path,
            )
    # A name is only a hint: two datasets may each number their patients from 1.
    named = {folded(patient_in(case.name)) for case in dataset.cases if case.group_guessed}
    if shared := [case.name for case in test.cases if folded(patient_in(case.name)) in named]:
        cause = f"By their names, these test cases are of patients in the dataset: {listing(shared, 3)}."
        warn(cause, "Give only unseen patients, or the scores will be too good.", path)
