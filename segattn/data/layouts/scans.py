"""The scans to predict, from whatever mix of files, folders and manifests the user names."""

from collections.abc import Sequence
from pathlib import Path

from segattn.data.cases import Case
from segattn.data.layouts.channels import cases_of_channels, is_complete, numbered_channels, order_channels
from segattn.data.layouts.manifest import from_manifest, is_manifest
from segattn.data.layouts.names import listing, name_clashes, name_of
from segattn.data.layouts.paths import refusing_os_errors
from segattn.data.layouts.patterns import from_patterns
from segattn.errors import InputError, Problem
from segattn.io import is_scan, list_scans


@refusing_os_errors()
def find_scans(
    sources: Sequence[Path], *, channels: Sequence[str], image: Sequence[str] = ()
) -> tuple[list[Case], list[Problem]]:
    """The cases to predict, sorted by name, and an error for each that cannot be predicted while others can.

    Args:
        sources: Files, DICOM series folders, folders of those, and manifests.
        channels: The names of the model's channels; empty if it has none.
        image: Patterns, one a channel, which make every source a folder to search.

    Raises:
        InputError: If the channels' names are not the model's, or two scans would get one name.
    """
    cases: list[Case] = []
    problems: list[Problem] = []
    files: list[Path] = []
    for source in dict.fromkeys(map(Path, sources)):
        if not source.exists():
            problems.append(Problem("error", "There is no such file or folder.", "Check the path.", str(source)))
        elif image or is_manifest(source):
            found = from_patterns(source, image, None) if image else from_manifest(source, labelled=False)
            if len(image) > 1 and channels and not found.channels:
                raise InputError(
                    f"The model's channels are named {', '.join(channels)}, but the patterns have no names.",
                    f"Name each, as in --image '{channels[0]}={image[0]}'.",
                )
            cases += order_channels(found, channels).cases
            problems += found.problems
        else:
            files += _scans_in(source) if source.is_dir() else [source]

    files = list(dict.fromkeys(files))
    numbered = numbered_channels(files)
    if is_complete(numbered):
        cases += [Case(name, tuple(file for _, file in sorted(found.items()))) for name, found in numbered.items()]
    elif numbered and len(channels) > 1:
        # For a model of several channels these are cases of which some lack a file.
        complete, incomplete = cases_of_channels(numbered, len(channels))
        cases += complete
        problems += incomplete
    else:
        cases += [Case(name_of(file), (file,)) for file in files]

    if clashes := name_clashes(cases):
        raise InputError(clashes[0].cause, clashes[0].remedy, clashes[0].file)
    return sorted(cases, key=lambda case: case.name), problems


def _scans_in(folder: Path) -> list[Path]:
    if scans := [folder] if is_scan(folder) else list_scans(folder):
        return scans
    entries = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    raise InputError(
        f"The folder holds no scans, but {listing(entries) or 'nothing at all'}.",
        "Give the folder that the scans lie in, or describe the tree, as in --image '{case}/ct.nii.gz'.",
        folder,
    )
