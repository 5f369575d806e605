"""The scans of a BIDS folder that a model is to predict."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from segattn.data.case_names import folded, name_of, safe_name
from segattn.data.cases import Case, FoundCases
from segattn.data.layouts._bids_files import BidsFile, raw_scans
from segattn.errors import InputError, Problem, listing
from segattn.runtime.limits import within_case_limit


def case_of(scans: Sequence[BidsFile]) -> Case:
    """One scan keeps its file's name. Several contrasts are named by what their names share."""
    shared = [word for word in scans[0].words[:-1] if all(word in scan.words for scan in scans)]
    name = name_of(scans[0].path) if len(scans) == 1 else safe_name("_".join(shared))
    return Case(name, tuple(scan.path for scan in scans), group=scans[0].subject)


def bids_scans(root: Path, channels: Sequence[str]) -> FoundCases:
    """The scans whose contrasts are the model's channels or, if the folder has just one contrast, all of them."""
    scans = within_case_limit(raw_scans(root), root)
    contrasts = {_key(scan.suffix): scan for scan in scans}
    wanted = list(map(_key, channels))
    if wanted and contrasts.keys() >= set(wanted):
        return _by_contrast(scans, channels)
    names = listing(sorted(scan.suffix for scan in contrasts.values()))
    takes = f"the model takes {listing(channels)}" if channels else "the model does not name its channels"
    if len(contrasts) > 1:
        remedy = f"Choose with one pattern a channel, as in --image '{scans[0].pattern(root)}'."
        raise InputError(f"This BIDS folder has the contrasts {names}, and {takes}.", remedy, root)
    note = Problem("note", f"These scans are {names}, and {takes}.", "Check that they are alike.", str(root))
    return [case_of([scan]) for scan in scans], [note] if channels else []


def _by_contrast(scans: list[BidsFile], channels: Sequence[str]) -> FoundCases:
    if len(channels) == 1:
        together = [[scan] for scan in scans if _key(scan.suffix) == _key(channels[0])]
        reached = {scan.subject for (scan,) in together}
        lacking = sorted({scan.subject for scan in scans} - reached)
        cause = f"These subjects have no {channels[0]} scan, and are not predicted: {listing(lacking)}."
        return list(map(case_of, together)), [Problem("warning", cause)] if lacking else []

    visits = defaultdict(list)
    for scan in scans:
        visits[scan.subject, *map(scan.entities.get, ("ses", "sample", "chunk"))].append(scan)
    cases, problems = [], []
    for visit in visits.values():
        found = [[scan for scan in visit if _key(scan.suffix) == _key(channel)] for channel in channels]
        if all(len(files) == 1 for files in found):
            cases.append(case_of([scan for (scan,) in found]))
        else:
            counts = ", ".join(f"{len(files)} {channel}" for files, channel in zip(found, channels, strict=True))
            cause = f"The model takes one scan of each contrast, and this visit has {counts}."
            remedy = "Add what is missing, or choose the scans in a manifest."
            problems.append(Problem("error", cause, remedy, str(visit[0].path.parent)))
    return cases, problems


def _key(contrast: str) -> str:
    """A model's `t1` is the standard's `T1w`."""
    return folded(contrast).removesuffix("w")
