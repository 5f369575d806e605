"""A dataset that has passed its check, with its fingerprint."""

import os
import time
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from segattn.config import Plan, Settings
from segattn.data.cache import CachedCase, cached_case, default_cache
from segattn.data.cases import Case, Dataset
from segattn.data.check import MAX_READERS, CaseSummary, CheckReport, check_dataset
from segattn.data.layouts import find_dataset, order_channels
from segattn.data.reading import read_image, read_reference
from segattn.data.splits import Candidate, Fold, patient_numbers, split_cases
from segattn.errors import without_warnings
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.runtime.cores import allowed_cores
from segattn.runtime.outputs import writable_folder
from segattn.volumes.geometry import Volume


@dataclass(frozen=True)
class CheckedDataset:
    """`report.cases` and `fingerprint.cases` list the same cases in the same order. `seconds` is what it took."""

    dataset: Dataset
    settings: Settings
    report: CheckReport
    fingerprint: Fingerprint
    seconds: float

    @property
    def cases(self) -> list[Case]:
        return [summary.case for summary in self.report.cases]

    def read(self, case: Case) -> tuple[Volume, np.ndarray]:
        """A case's scan and mask values, without the warnings that the check has already given."""
        with without_warnings():
            image = read_image(case.images, self.report.channels)
            return image, read_reference(case, image, self.dataset.labels, self.settings.grid_mismatch)

    def cached(self, plan: Plan, cache: str | os.PathLike[str] | None) -> Generator[tuple[str, CachedCase], None, None]:
        """Each case's name and its entry in the cache, which is built if need be."""
        folder = writable_folder(cache or default_cache(), "--cache")

        def entry(summary: CaseSummary) -> tuple[str, CachedCase]:
            content = summary.digest + summary.mask_digest
            return summary.case.name, cached_case(folder, content, plan, partial(self.read, summary.case))

        with ThreadPoolExecutor(min(allowed_cores(), MAX_READERS)) as pool:
            yield from pool.map(entry, self.report.cases)

    def hashes(self) -> tuple[dict[str, str], dict[str, str]]:
        """By case, the hashes of the scans and those of the masks."""
        cases = self.report.cases
        return {each.case.name: each.digest for each in cases}, {each.case.name: each.mask_digest for each in cases}

    def split(self, settings: Settings, seen: Collection[str] = ()) -> list[Fold]:
        return split_cases(self._candidates(), settings, seen)

    def patients(self) -> dict[str, int]:
        return patient_numbers(self._candidates())

    def only(self, names: Collection[str]) -> "CheckedDataset":
        """As though the dataset held no other cases."""
        cases = tuple(summary for summary in self.report.cases if summary.case.name in names)
        fingerprint = replace(self.fingerprint, cases=[summary.measured for summary in cases])
        seconds = self.seconds * len(cases) / len(self.cases)
        return CheckedDataset(self.dataset, self.settings, replace(self.report, cases=cases), fingerprint, seconds)

    def _candidates(self) -> list[Candidate]:
        classes = self.report.labels.classes
        return [
            Candidate(
                summary.case,
                summary.digest,
                frozenset(name for name, values in classes.items() if summary.label_voxels.keys() & set(values)),
            )
            for summary in self.report.cases
        ]


def load_dataset(path: str | os.PathLike[str], settings: Settings, channels: Sequence[str] = ()) -> CheckedDataset:
    """Find, check and measure a dataset. Any error in it is refused, along with all the others.

    Named channels are put in the order of `channels`.
    """
    started = time.monotonic()
    dataset = find_dataset(Path(path), image=settings.image_patterns, label=settings.label_pattern)
    dataset = order_channels(dataset, channels)
    report = check_dataset(dataset, labels=settings.label_map, grid_mismatch=settings.grid_mismatch, measure=measure)
    report.require_ok()
    fingerprint = Fingerprint(dataset.channels, report.labels, [summary.measured for summary in report.cases])
    return CheckedDataset(dataset, settings, report, fingerprint, time.monotonic() - started)
