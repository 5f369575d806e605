"""Which mask belongs to which case, judged by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from segattn.data.case_names import folded, name_clashes, name_of
from segattn.data.cases import Case
from segattn.data.layouts._paths import require_path
from segattn.errors import InputError, Problem, listing, refusing_os_errors, warn
from segattn.io import list_scans
from segattn.runtime.limits import within_case_limit

_KIND_WORDS = (
    r"segmentations?|d?segs?|masks?|labels?|lbl|gt|truth|annotation|manual\d?|\d(?:st|nd|rd|th)ho|"
    r"images?|img|im|volume|vol|scan|training|pred|prediction"
)
_MODALITY_WORDS = r"ct|mri?|pet|t[12]w?|flair"


def match_masks(names: Iterable[str], masks: Sequence[Path]) -> tuple[dict[str, list[Path]], list[Path]]:
    """The masks that could be each case's, and those that fit no case.

    A mask goes to the longest case name that its own name starts with, as `p1_seg` does with `p1`. What is
    left is compared without the words for the kind of file, as in `volume-1` and `segmentation-1`.
    """
    candidates: dict[str, list[Path]] = {name: [] for name in names}
    by_name = {folded(name): name for name in candidates}
    orphans: list[Path] = []
    for mask in masks:
        owner = next((by_name[stem] for stem in _stems(folded(name_of(mask))) if stem in by_name), None)
        (orphans if owner is None else candidates[owner]).append(mask)

    # A mask keeps its modality, so that `p1_ct` takes `p1_seg` but never `p1_mr_seg`.
    for dropped in (_KIND_WORDS, f"{_KIND_WORDS}|{_MODALITY_WORDS}"):
        by_core = defaultdict(list)
        for name, found in candidates.items():
            if not found:
                by_core[_core(name, dropped)].append(name)
        left, orphans = orphans, []
        for mask in left:
            owners = by_core[_core(name_of(mask), _KIND_WORDS)]
            (candidates[owners[0]] if len(owners) == 1 else orphans).append(mask)
    return candidates, orphans


def ambiguous_masks(name: str, masks: Sequence[Path], file: str = "") -> Problem:
    return Problem(
        "error",
        f"Several masks could belong to the case {name!r}: {listing(map(str, masks))}.",
        "Keep one mask a case in the folder, or choose with a manifest or with --image and --label.",
        file,
    )


@refusing_os_errors()
def pair_masks(predictions: Path, references: Path) -> list[tuple[str, Path | None, Path]]:
    """(case name, prediction, reference) for every reference, sorted by name, from two folders or two files.

    The prediction is None where there is none. Predictions without a reference are left out, with a warning.
    """
    predicted, expected = _mask_files(predictions), _mask_files(references)
    if Path(predictions).is_file() and Path(references).is_file():
        return [(name_of(predicted[0]), predicted[0], expected[0])]
    if not expected:
        raise InputError("The folder holds no masks.", "Give the folder of the reference masks.", references)
    by_name = _by_name(predicted)
    candidates, orphans = match_masks(by_name, list(_by_name(expected).values()))
    pairs: list[tuple[str, Path | None, Path]] = []
    for name, masks in candidates.items():
        # Beside `p1` itself, `p1_followup` is a case whose prediction is missing.
        chosen = [mask for mask in masks if folded(name_of(mask)) == folded(name)] or masks
        if len(chosen) > 1:
            cause = ambiguous_masks(name, chosen).cause
            raise InputError(cause, "Keep one reference a case in the folder.", by_name[name])
        pairs += [(name, by_name[name], mask) for mask in chosen]
        orphans += [mask for mask in masks if mask not in chosen]
    if unscored := [name for name, masks in candidates.items() if not masks]:
        warn(f"Predictions without a reference are not scored: {listing(unscored)}.", file=predictions)
    return sorted([*pairs, *((name_of(mask), None, mask) for mask in orphans)], key=lambda pair: pair[0])


@refusing_os_errors()
def named_masks(path: Path) -> dict[str, Path]:
    """The masks in a folder, or the one mask that a path is, by their names."""
    return _by_name(_mask_files(path))


def _by_name(masks: Sequence[Path]) -> dict[str, Path]:
    if clashes := name_clashes(Case(name_of(file), (file,)) for file in masks):
        raise InputError(clashes[0].cause, "Keep one of them in the folder.", clashes[0].file)
    return {name_of(file): file for file in masks}


def _mask_files(path: Path) -> list[Path]:
    path = require_path(path)
    if not path.is_dir() and path.suffix.lower() in (".csv", ".tsv", ".json"):
        cause = "This is a table or a dataset's description, and not a mask."
        raise InputError(cause, "Give a mask, or the folder that holds the masks.", path)
    files = [file for file in list_scans(path) if not file.is_dir()] if path.is_dir() else [path]
    return within_case_limit(files, path)


def _stems(name: str) -> list[str]:
    """The name, then ever shorter beginnings. No number is cut off: `p_1_2` is another case than `p_1`."""
    cuts = re.finditer(r"[-_. ](?=\d*[^\W\d_]|0000$)", name)
    return [name, *reversed([name[: cut.start()] for cut in cuts])]


def _core(name: str, words: str) -> tuple[str, ...]:
    """The words and numbers of a name, without those that the pattern `words` matches."""
    return tuple(re.findall(r"[^\W_]+", re.sub(rf"(?<![a-z])(?:{words})(?![a-z])", " ", folded(name))))
