"""The scans to predict, from whatever mix of files, folders and manifests the user names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from segattn.data.case_names import name_clashes, name_of, renamed
from segattn.data.cases import Case, FoundCases
from segattn.data.layouts._bids_files import raw_scans
from segattn.data.layouts._bids_scans import bids_scans
from segattn.data.layouts._channels import cases_of_channels, common_channel_count, numbered_channels, order_channels
from segattn.data.layouts.dicom_export import exported_scans
from segattn.data.layouts.manifest import from_manifest, is_manifest
from segattn.data.layouts.patterns import from_patterns
from segattn.errors import InputError, Problem, listing, refusing_os_errors, warn, warn_of
from segattn.io import list_scans
from segattn.io.formats.dicom.objects import is_companion
from segattn.io.paths import format_of, is_segmentation, visible_entries
from segattn.runtime.limits import within_case_limit


@refusing_os_errors()
def find_scans(sources: Sequence[Path], *, channels: Sequence[str], image: Sequence[str] = ()) -> FoundCases:
    """The cases to predict, sorted by name, and an error for each that cannot be predicted while others can.

    Args:
        sources: Files, DICOM series folders, folders of those, BIDS folders, DICOM exports, and manifests.
        channels: The names of the model's channels; empty if it has none.
        image: Patterns, one a channel, which make every source a folder to search.

    Raises:
        InputError: If the channels' names are not the model's, or two scans would get one name.
    """
    cases: list[Case] = []
    problems = []
    files = []
    for source in dict.fromkeys(map(Path, sources)):
        if not source.exists():
            problems.append(Problem("error", "There is no such file or folder.", "Check the path.", str(source)))
        elif image or is_manifest(source):
            found = from_patterns(source, image, None, "prediction") if image else from_manifest(source, "prediction")
            if len(image) > 1 and channels and not found.channels:
                raise InputError(
                    f"The model's channels are named {', '.join(channels)}, but the patterns have no names.",
                    f"Name each, as in --image '{channels[0]}={image[0]}'.",
                )
            cases += order_channels(found, channels).cases
            problems += found.problems
        elif source.is_dir() and not list_scans(source) and any(raw_scans(source)):
            in_bids, faults = bids_scans(source, channels)
            cases += in_bids
            problems += faults
        elif source.is_dir() and (exported := _as_export(source)):
            cases += exported[0]
            problems += exported[1]
        else:
            files += _scans_in(source) if source.is_dir() else [source]

    in_files, faults = _cases_of_files(list(dict.fromkeys(files)), len(channels))
    cases += in_files
    problems += faults
    if clashes := name_clashes(within_case_limit(cases, None)):
        raise InputError(clashes[0].cause, clashes[0].remedy, clashes[0].file)
    warn_of(problem for problem in problems if problem.severity != "error")
    return sorted(cases, key=lambda case: case.name), [problem for problem in problems if problem.severity == "error"]


def _cases_of_files(files: list[Path], channel_count: int) -> FoundCases:
    """The cases among loose files, where numbers such as `_0000` may stand for channels."""
    numbered = numbered_channels(files)
    # If the model takes several channels, these are channel files even though some cases lack one.
    if numbered and (count := common_channel_count(numbered) or (channel_count > 1 and channel_count)):
        return cases_of_channels(numbered, count)

    by_stem = defaultdict(list)
    for file in files:
        by_stem[re.sub(r"_[0-9]{4}$", "", name_of(file))].append(file)
    cases, alone = [], []
    for stem, own in by_stem.items():
        count = common_channel_count(numbered_channels(own))
        # Numbered pictures may each hold all the channels, as colours.
        if count == channel_count > 1 and not ((format := format_of(own[0])) and format.is_picture):
            cases.append(Case(stem, tuple(sorted(own, key=name_of))))
            alone.append(stem)
        else:
            cases += [Case(name_of(file), (file,)) for file in own]
            alone += [name_of(file).removesuffix("_0000") or name_of(file) for file in own]
    return cases, renamed(cases, alone)


def _as_export(folder: Path) -> FoundCases | None:
    """The series at any depth, if they are more than the scans that lie directly in the folder."""
    own = _own_scans(folder)
    if own == [folder] or set(filter(Path.is_dir, visible_entries(folder))) <= set(own):
        return None
    cases, problems = exported_scans(folder)
    if len(cases) <= len(own):
        return None
    if loose := [scan.name for scan in own if not any(scan in case.images for case in cases)]:
        cause = f"This folder is read as an export of DICOM series, so these are not predicted: {listing(loose)}."
        problems.append(Problem("warning", cause, "Name them themselves.", str(folder)))
    return cases, problems


def _own_scans(folder: Path) -> list[Path]:
    return [scan for scan in list_scans(folder) if not (is_segmentation(scan) or is_companion(scan))]


def _scans_in(folder: Path) -> list[Path]:
    scans = _own_scans(folder)
    entries = visible_entries(folder)
    remedy = "Give the folder that the scans lie in, or describe the tree, as in --image '{case}/ct.nii.gz'."
    if not scans:
        names = listing(entry.name for entry in entries) or "nothing"
        raise InputError(f"No scans or series lie directly in this folder, which holds {names}.", remedy, folder)
    # A patient whose series lies a level deeper than the others' must not go missing unnoticed.
    if passed := [entry.name for entry in sorted(set(entries) - set(scans)) if entry.is_dir()]:
        warn(f"These folders are no DICOM series, and are not searched: {listing(passed)}.", remedy, folder)
    return scans
