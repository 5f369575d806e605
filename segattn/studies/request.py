"""What `compare` and `select-frequencies` are both asked, checked before any work is done."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segattn.config import Settings
from segattn.config.files import ConfigSource, load_settings
from segattn.data.case_names import folded
from segattn.errors import InputError
from segattn.io.paths import AnyPath
from segattn.runs.dataset import CheckedDataset, load_dataset
from segattn.runs.job import Job

_MAX_SEEDS = 100


def study_settings(
    config: ConfigSource, overrides: Mapping[str, Any] | None, image: Sequence[str], label: str | None, flags: dict
) -> Settings:
    flags = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flags.items()}
    return load_settings(config, overrides, image_patterns=image, label_pattern=label, **flags)


@dataclass(frozen=True)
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

    def seeds(self, offset: int = 0) -> list[int]:
        return [(self.settings.seed + offset + number) % 2**32 for number in range(self.seed_count)]

    def surveys(self) -> tuple[CheckedDataset, CheckedDataset | None]:
        """The dataset and the test cases, which must share no patient."""
        self.job.progress.say(f"Checking {self.dataset}")
        settings = self.settings
        if settings.splits:
            # Later jobs may start in another folder.
            settings = settings.model_copy(update={"splits": str(Path(settings.splits).resolve())})
        survey = load_dataset(self.dataset, settings)
        if self.test is None:
            return survey, None
        labelled = settings.model_copy(update={"labels": survey.fingerprint.labels.declaration()})
        test = load_dataset(self.test, labelled, survey.fingerprint.channels)
        if test.report.channels != survey.report.channels:
            cause = (
                f"The test scans have {test.report.channels} channel(s), and the dataset's {survey.report.channels}."
            )
            raise InputError(cause, "Give the same channels.", self.test)
        organs = any(case.organ_masks for case in test.cases)
        if organs and test.dataset.labels != survey.dataset.labels:
            raise InputError("The test cases have masks of other organs than the dataset.", "Give the same.", self.test)
        scans = {summary.digest for summary in survey.report.cases}
        patients = {folded(case.group) for case in survey.cases if case.group}
        for summary in test.report.cases:
            if summary.digest in scans or folded(summary.case.group or "") in patients:
                raise InputError(
                    f"The test case {summary.case.name!r}, or its patient, is in the dataset too.",
                    "Give only unseen patients, in a manifest or in a folder with images/ and labels/.",
                    self.test,
                )
        return survey, test
