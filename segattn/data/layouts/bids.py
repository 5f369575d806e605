"""BIDS folders: subjects with their scans, and masks under `derivatives/`. docs/bids.md states the rules."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from segattn.data.case_names import safe_name
from segattn.data.cases import Case, Dataset, Use, organ_labels
from segattn.data.layouts._bids_files import BidsFile, pipelines, raw_scans, subject_files
from segattn.data.layouts._bids_masks import SOURCE_KEYS, Mask, organ_of, reference_masks, tabled_labels
from segattn.data.layouts._bids_scans import case_of
from segattn.data.layouts._not_drawn import MISSING_MASK_REMEDY
from segattn.errors import InputError, Problem, Severity, listing
from segattn.runtime.limits import within_case_limit

_DRAWN_BY_HAND = re.compile(r"manual|label|truth|annotation", re.IGNORECASE)


def is_bids(path: Path) -> bool:
    """Whether a folder is a BIDS dataset, or one pipeline of its derivatives."""
    return any(raw_scans(path)) or any(any(subject_files(each)) for each in _pipelines(path))


def from_bids(path: Path, use: Use, *, partial: bool = False) -> Dataset:
    root = _root(path)
    scans = within_case_limit(raw_scans(root), root)
    return _Reader(path, root, use, scans, partial).dataset()


def _root(path: Path) -> Path:
    """The dataset that a folder belongs to, if that is one of its pipelines; otherwise the folder."""
    whole = path.absolute()
    return whole.parents[1] if whole.parent.name == "derivatives" and not pipelines(path) else path


def _pipelines(path: Path) -> list[Path]:
    return pipelines(path) if _root(path) == path else [path.absolute()]


@dataclass
class _Labelled:
    """The masks that were drawn on one scan or one visit, by their label, and the scans that they may belong to."""

    masks: dict[str, Mask]
    scans: list[BidsFile]

    @property
    def first(self) -> Mask:
        return next(iter(self.masks.values()))


@dataclass
class _Reader:
    """Pairs the masks of one pipeline with the raw scans, and keeps the notes on what it chose."""

    path: Path
    root: Path
    use: Use
    scans: list[BidsFile]
    partial: bool
    problems: list[Problem] = field(default_factory=list)

    def dataset(self) -> Dataset:
        masks = self._masks()
        alone = len({mask.structure for mask in masks}) == 1
        labelled = self._labelled(masks, alone)
        organs = sorted({organ_of(mask, alone=alone) for mask in masks})
        contrasts = self._contrasts(labelled)
        cases = [case for each in labelled if (case := self._case(each, organs, contrasts))]

        paired = {scan.path for each in labelled for scan in each.scans}
        if self.use == "training" and (unused := [scan.path.name for scan in self.scans if scan.path not in paired]):
            self._say("note", f"Scans without a mask are not used: {listing(unused, 3)}.")
        used = {tuple(BidsFile(image).suffix for image in case.images) for case in cases if case.images}
        if self.use == "training" and len(used) > 1:
            names = listing(sorted("+".join(each) for each in used))
            self._say("note", f"The masks are drawn on {names}. Each scan is a case, and one model learns them all.")
        labels = organ_labels(filter(None, organs), self.path) or tabled_labels(masks, self.root)
        return Dataset(self.path, cases, used.pop() if len(used) == 1 else (), labels, self.problems)

    def _masks(self) -> list[Mask]:
        """The masks of the reference."""
        contrasts = {scan.suffix for scan in self.scans}
        masks = self._pipeline_masks(contrasts)
        placed = [mask for mask in masks if not mask.space or mask.space in contrasts]
        if not placed:
            cause = f"The masks lie in the space {masks[0].space!r}, and not on the raw scans."
            raise InputError(cause, "Give the scans in that space and the masks with --image and --label.", self.path)
        chosen, rule = reference_masks(placed)
        for kept, among, why in [(placed, masks, "A mask must lie on its scan"), (chosen, placed, rule)]:
            paths = {mask.file.path for mask in kept}
            if left := sorted({"_".join(mask.ending) for mask in among if mask.file.path not in paths}):
                self._say("note", f"{why}, so the files that end in {listing(left, 3)} are not used.")
        kinds: dict[str, Mask] = {}
        for mask in chosen:
            if (other := kinds.setdefault(mask.structure, mask)).kind != mask.kind:
                raise self._choice(other, mask)
        return chosen

    def _pipeline_masks(self, contrasts: set[str]) -> list[Mask]:
        """The masks of the only pipeline that has any, or else of the only one that is named as drawn by hand."""
        keys = SOURCE_KEYS.union(*(scan.entities for scan in self.scans))
        found = {}
        for pipeline in _pipelines(self.path):
            if masks := [mask for file in subject_files(pipeline) if (mask := Mask.of(file, keys, contrasts))]:
                found[pipeline] = masks
        if not found:
            raise InputError(
                "This BIDS folder has no masks under derivatives/.",
                "Name them as in derivatives/manual/sub-01/anat/sub-01_dseg.nii.gz, or give them with --image and "
                "--label.",
                self.path,
            )
        chosen = [each for each in found if len(found) == 1 or _DRAWN_BY_HAND.search(each.name)]
        names = listing(each.name for each in found)
        if len(chosen) != 1:
            remedy = f"Give one of them as the dataset, such as {[*chosen, *found][0]}."
            raise InputError(f"Several folders of derivatives hold masks: {names}.", remedy, self.path)
        if len(found) > 1:
            cause = f"Of the derivatives {names}, the masks of {chosen[0].name} are used, for its name."
            self._say("note", cause, "To use another, give its folder as the dataset.")
        return found[chosen[0]]

    def _labelled(self, masks: list[Mask], alone: bool) -> list[_Labelled]:
        by_subject = defaultdict(list)
        for scan in self.scans:
            by_subject[scan.subject].append(scan)
        found: dict[tuple, _Labelled] = {}
        for mask in masks:
            key = (mask.file.datatype, mask.contrast, *sorted(mask.source.items()))
            each = found.setdefault(key, _Labelled({}, _scans_of(mask, by_subject[mask.file.subject])))
            if (other := each.masks.setdefault(organ_of(mask, alone=alone), mask)) is not mask:
                raise self._choice(other, mask)
        return list(found.values())

    def _contrasts(self, labelled: list[_Labelled]) -> list[str]:
        """The channels for masks that name no contrast: those that all their visits have, with the masks' own first."""
        unnamed = [each for each in labelled if each.scans and not each.first.contrast]
        if not unnamed:
            return []
        present = [{scan.suffix for scan in each.scans} for each in unnamed]
        first = unnamed[0].first.space or "T1w"
        shared = sorted(set.intersection(*present), key=lambda contrast: (contrast != first, contrast))
        others = sorted(set.union(*present) - set(shared))
        if self.use != "training" or max(map(len, present)) == 1:
            return shared
        remedy = f"To choose the channels, give patterns, as in {self._patterns(unnamed[0].first)}."
        if not shared:
            cause = f"The masks name no contrast, and none of {listing(others)} is there for every mask."
            raise InputError(cause, remedy, self.path)
        cause = (
            f"The masks name no contrast, so the channels are those that every labelled visit has: {listing(shared)}."
        )
        lacking = f" Some lack {listing(others)}." if others else ""
        self._say("warning" if others else "note", cause + lacking, remedy)
        return shared

    def _case(self, labelled: _Labelled, organs: list[str], contrasts: list[str]) -> Case | None:
        """The case, or None once its fault has been told."""
        first, scans = labelled.first, labelled.scans
        if contrasts and not first.contrast:
            scans = [scan for contrast in contrasts for scan in scans if scan.suffix == contrast]
        if not self.partial and (lacking := [organ for organ in organs if organ not in labelled.masks]):
            cause = f"There is no mask of {listing(lacking)} beside this one."
            self._say("error", cause, MISSING_MASK_REMEDY, first.file.path)
            return None
        if scans and len({scan.suffix for scan in scans}) == len(scans):
            case = case_of(scans)
        elif self.use == "evaluation":
            name = "_".join(word for word in first.file.words if word not in first.ending)
            case = Case(safe_name(name), (), group=first.file.subject)
        else:
            names = listing(scan.path.name for scan in scans)
            cause = f"This mask could belong to any of {names}." if scans else "This mask has no scan."
            remedy = "Begin its name with that of its scan, such as sub-01_run-1_T1w, or move it away."
            self._say("error", cause, remedy, first.file.path)
            return None
        files = {organ: mask.file.path for organ, mask in labelled.masks.items()}
        return replace(case, mask=files.pop("", None), organ_masks=files)

    def _choice(self, one: Mask, other: Mask) -> InputError:
        """The refusal of two masks of which either could be the reference."""
        return InputError(
            f"Masks like {one.file.path.name} or like {other.file.path.name} could be the reference.",
            f"Choose with patterns, as in {self._patterns(one)}.",
            self.path,
        )

    def _patterns(self, mask: Mask) -> str:
        """The options that choose masks like this one, and their scans."""
        words = mask.file.words
        described = [index for index, word in enumerate(words) if word == mask.contrast or word in mask.ending]
        label = f"--label '{mask.file.pattern(self.root, len(words) - described[0])}'"
        scans = _scans_of(mask, self.scans)
        image = ""
        if scans:
            ending = len(scans[0].words) - described[0]
            image = f"--image '{scans[0].pattern(self.root, max(ending, 1))}' "
        return image + label + ("" if self.root == self.path else f" for the folder {self.root}")

    def _say(self, severity: Severity, cause: str, remedy: str = "", file: Path | None = None) -> None:
        self.problems.append(Problem(severity, cause, remedy, str(file or self.path)))


def _scans_of(mask: Mask, scans: list[BidsFile]) -> list[BidsFile]:
    """The scans that fit a mask's name. Of one contrast, those that have just its entities come before any others."""
    fitting = [
        scan
        for scan in scans
        if mask.source.items() <= scan.entities.items()
        and mask.contrast in ("", scan.suffix)
        and (mask.contrast or mask.file.datatype in ("", scan.datatype))
    ]
    exact = {scan.suffix for scan in fitting if scan.entities == mask.source}
    return [scan for scan in fitting if scan.entities == mask.source or scan.suffix not in exact]
