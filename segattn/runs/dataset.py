"""A dataset that has passed its check, with its fingerprint."""

import time
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from platformdirs import user_cache_path

from segattn.config import Plan, Settings
from segattn.config.settings import GridMismatch
from segattn.data.cache import CachedCase, cached_case
from segattn.data.cases import Case, Dataset
from segattn.data.check import MAX_READERS, CaseSummary, CheckReport, check_dataset
from segattn.data.layouts import order_channels, requested_dataset
from segattn.data.reading import read_scan
from segattn.data.reference import read_reference
from segattn.data.split_record import SplitRecord
from segattn.data.splits import Candidate, patient_numbers, split_cases
from segattn.errors import AnyPath, without_warnings
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.runtime.cores import allowed_cores
from segattn.runtime.outputs import writable_folder
from segattn.runtime.partial_files import remove_abandoned
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap


@dataclass(frozen=True)
class CheckedDataset:
    """The cases that can be trained on, and what is known of them.

    Attributes:
        found: The files, and what their layout declares about them.
        grid_mismatch: What is done with a mask on another grid than its scan.
        report: What the check learnt of each case.
        fingerprint: The measurements that planning needs, of the same cases in the same order.
        seconds: How long the check took.
    """

    found: Dataset
    grid_mismatch: GridMismatch
    report: CheckReport
    fingerprint: Fingerprint
    seconds: float

    @property
    def cases(self) -> list[Case]:
        return [summary.case for summary in self.report.cases]

    @property
    def scan_hashes(self) -> dict[str, str]:
        return {summary.case.name: summary.digest for summary in self.report.cases}

    @property
    def mask_hashes(self) -> dict[str, str]:
        return {summary.case.name: summary.mask_digest for summary in self.report.cases}

    @property
    def sizes(self) -> dict[str, list[float]]:
        """By case, the spacing of each scan whose size is no part of its hash."""
        return {
            each.case.name: [float(f"{mm:.6g}") for mm in each.spacing_mm] for each in self.report.cases if each.resized
        }

    def read(self, case: Case, channels: int | None = None) -> tuple[Volume, np.ndarray]:
        """A case's scan and mask values, without the warnings that the check has already given."""
        with without_warnings():
            image = read_scan(case, channels or self.report.channels)
            return image, read_reference(case, image, self.found.labels, self.grid_mismatch, self.report.labels)

    def cached(self, plan: Plan, cache: AnyPath | None) -> Generator[tuple[str, CachedCase], None, None]:
        """Each case's name and its entry in the cache, which is built if need be."""
        folder = writable_folder(cache or user_cache_path("segattn", appauthor=False), "--cache")
        remove_abandoned(folder.glob("*/.*"))
        partly_labelled = any(case.not_drawn for case in self.cases)

        def entry(summary: CaseSummary) -> tuple[str, CachedCase]:
            content = summary.digest + summary.mask_digest + (str(summary.spacing_mm) if summary.resized else "")
            not_drawn = summary.case.not_drawn if partly_labelled else None
            return summary.case.name, cached_case(folder, content, plan, partial(self.read, summary.case), not_drawn)

        with ThreadPoolExecutor(min(allowed_cores(), MAX_READERS)) as pool:
            yield from pool.map(entry, self.report.cases)

    def split(self, settings: Settings, seen: frozenset[str] = frozenset()) -> SplitRecord:
        """Draw the folds. `seen` holds the hashes of scans that the starting weights were trained on."""
        folds = split_cases(self._candidates(), settings, seen)
        return SplitRecord(folds, self.scan_hashes, self.mask_hashes, seen, self.sizes)

    def patients(self) -> dict[str, int]:
        return patient_numbers(self._candidates())

    def only(self, names: Collection[str]) -> "CheckedDataset":
        """The dataset as though it held no other cases."""
        cases = tuple(summary for summary in self.report.cases if summary.case.name in names)
        report = replace(self.report, cases=cases)
        seconds = self.seconds * len(cases) / len(self.cases)
        return replace(self, report=report, fingerprint=_fingerprint(self.found, report), seconds=seconds)

    def with_labels(self, labels: LabelMap) -> "CheckedDataset":
        """The same masks, with their values named and grouped in another way."""
        cases = tuple(_relabelled(summary, self.report.labels, labels) for summary in self.report.cases)
        report = replace(self.report, labels=labels, cases=cases)
        return replace(self, report=report, fingerprint=_fingerprint(self.found, report))

    def in_order_of(self, labels: LabelMap) -> "CheckedDataset":
        """The same dataset, with its labels in the order of those that have the same values, if all of them do."""
        own = self.report.labels
        names = {frozenset(values): name for name, values in own.classes.items()}
        order = list(map(frozenset, labels.classes.values()))
        if own.overlapping or names.keys() != set(order):
            return self
        return self.with_labels(replace(own, classes={names[values]: own.classes[names[values]] for values in order}))

    def declares_labels(self, settings: Settings) -> bool:
        """Whether the settings or the dataset's own files name the labels."""
        return bool(settings.labels or self.found.labels)

    def continues(self, earlier: SplitRecord) -> bool:
        """Whether this is an earlier run's data. There may be further cases, if their masks hold no new value."""
        pairs = {(scan, earlier.masks.get(name)) for name, scan in earlier.scans.items()}
        shared = [each for each in self.report.cases if (each.digest, each.mask_digest) in pairs]
        values = {value for each in shared for value in each.label_voxels}
        return bool(shared) and all(each.label_voxels.keys() <= values for each in self.report.cases)

    def _candidates(self) -> list[Candidate]:
        return [Candidate(each.case, each.digest, each.labels_held(self.report.labels)) for each in self.report.cases]


def load_dataset(path: AnyPath, settings: Settings, channels: Sequence[str] = ()) -> CheckedDataset:
    """Find, check and measure a dataset. If it has errors, one refusal lists them all.

    Named channels are put in the order of `channels`.
    """
    started = time.monotonic()
    found = requested_dataset(path, settings)
    found = order_channels(found, channels)
    labels = settings.labels_for(found.labels)
    report = check_dataset(
        found,
        labels=labels,
        grid_mismatch=settings.grid_mismatch,
        measure=partial(measure, labels=labels),
        kind=settings.label_kind,
    )
    report.require_ok()
    fingerprint = _fingerprint(found, report)
    return CheckedDataset(found, settings.grid_mismatch, report, fingerprint, time.monotonic() - started)


def _fingerprint(found: Dataset, report: CheckReport) -> Fingerprint:
    cases = [replace(summary.measured, not_drawn=summary.case.not_drawn) for summary in report.cases]
    return Fingerprint(found.channels, report.labels, cases, found.cases[0].suv)


def _relabelled(summary: CaseSummary, old: LabelMap, new: LabelMap) -> CaseSummary:
    """A new label is not drawn if any of its values was not."""
    values = {value for name in summary.case.not_drawn for value in old.classes.get(name, ())}
    if old == new or not values:
        return summary
    not_drawn = tuple(name for name in new.names if new.values_of(name, values))
    return replace(summary, case=replace(summary.case, not_drawn=not_drawn))
