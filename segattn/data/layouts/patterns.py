"""Any tree of files, described by --image and --label patterns."""

import fnmatch
import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from segattn.data.case_names import renamed, safe_name
from segattn.data.cases import Case, Dataset, Use, organ_labels
from segattn.data.layouts._channels import channel_names
from segattn.data.layouts._not_drawn import MISSING_MASK_REMEDY
from segattn.errors import InputError, Problem, listing, unknown_name
from segattn.io import case_name, is_scan
from segattn.io.paths import is_segmentation
from segattn.runtime.limits import within_case_limit

_WILDCARD = re.compile(r"(\{[^{}/]*\}|\*\*/|\*|\?|\[!?\w[\w-]*\])")
_GLOB_REGEX = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}

# The values of a pattern's placeholders in each file that it matches.
Matches = dict[Path, dict[str, str]]
# One of the files that every case needs: the index of its pattern, and its organ or else "".
Slot = tuple[int, str]


@dataclass(frozen=True)
class _Pattern:
    """A glob with placeholders such as `{case}`, and the name of the channel that it finds, if it was given one."""

    text: str
    channel: str = ""

    @classmethod
    def parse(cls, text: str, placeholders: Sequence[str]) -> "_Pattern":
        named = re.fullmatch(r"([^=/\\{*?]+)=(.+)", text)
        channel, text = (named[1].strip(), named[2]) if named else ("", text)
        for placeholder in re.findall(r"\{[^{}/]*\}", text):
            if placeholder not in placeholders:
                raise unknown_name("placeholder", placeholder, placeholders, text)
        if "{case}" not in text:
            raise InputError(
                f"The pattern {text!r} does not say which part of a path names the case.",
                "Write {case} there, as in '{case}/ct.nii.gz', in quotes so that the shell leaves it alone.",
            )
        return cls(Path(text.replace("\\", "/")).as_posix(), channel)

    @property
    def literal_length(self) -> int:
        return len(_WILDCARD.sub("", self.text))

    def find(self, root: Path, known_cases: Iterable[str] = (), *, masks: bool) -> Matches:
        # The last part is left to the regular expression, which ignores letter case as in `.NII.GZ`.
        folders = [
            part if part == "**" else "*" if _WILDCARD.search(part) else glob.escape(part)
            for part in self.text.split("/")[:-1]
        ]
        regex = self._regex(known_cases)
        found = {}
        # Unlike Path.glob, this skips dot files and takes absolute patterns.
        for name in sorted(glob.glob("/".join([*folders, "*"]), root_dir=root, recursive=True)):  # noqa: PTH207
            match = regex.fullmatch(Path(name).as_posix())
            if match and is_scan(root / name) and (masks or not is_segmentation(root / name)):
                found[root / name] = {
                    key: case_name(Path(value)) if self.text.endswith(f"{{{key}}}") else value
                    for key, value in match.groupdict().items()
                }
        if not found:
            raise InputError(
                f"No scan matches the pattern {self.text!r}.",
                "Write the pattern as a path from this folder to a file or a DICOM series folder.",
                root,
            )
        return found

    def _regex(self, known_cases: Iterable[str]) -> re.Pattern[str]:
        # Trying the images' cases first settles where `{case}_{label}` divides `p_1_left_kidney`.
        known = "".join(f"{re.escape(case)}|" for case in sorted(known_cases, key=len, reverse=True))
        regex = ""
        for index, token in enumerate(_WILDCARD.split(self.text)):
            name = token[1:-1]
            if index % 2 == 0:
                regex += re.escape(token)
            elif not token.startswith("{"):
                # fnmatch ends its expression with a two-character anchor.
                regex += _GLOB_REGEX.get(token) or fnmatch.translate(token)[:-2]
            elif f"(?P<{name}>" in regex:
                regex += f"(?P={name})"
            else:
                regex += f"(?P<{name}>{known if name == 'case' else ''}[^/]+?)"
        return re.compile(regex, re.IGNORECASE)


def from_patterns(root: Path, image: Sequence[str], label: str | None, use: Use, *, partial: bool = False) -> Dataset:
    """The cases under `root`, which have no masks if `label` is None. If `partial`, they may lack some organs'."""
    if not root.is_dir():
        raise InputError("Patterns describe a folder, and this is a file.", "Give the folder instead.", root)
    patterns = [_Pattern.parse(text, ["{case}", "{group}"]) for text in image]
    channels = channel_names([pattern.channel for pattern in patterns], root)
    matches = [pattern.find(root, masks=False) for pattern in patterns]
    if label:
        patterns.append(_Pattern.parse(label, ["{case}", "{group}", "{label}"]))
        known = {values["case"] for values in matches[0].values()} if image and "{label}" in label else set()
        matches.append(patterns[-1].find(root, known, masks=True))
    matches = _by_closest_pattern(patterns, matches)
    organs = sorted({values["label"] for values in matches[-1].values() if "label" in values})
    slots = [(index, "") for index in range(len(image))]
    if label:
        slots += [(len(image), organ) for organ in organs or [""]]

    cases, problems = [], []
    for (name, group), files in within_case_limit(_by_case(patterns, matches).items(), root):
        drawn = [organ for organ in organs if (len(image), organ) in files]
        needed = [(index, organ) for index, organ in slots if not (partial and organ) or organ in drawn]
        faulty = [slot for slot in needed if len(files.get(slot, [])) != 1]
        images = tuple(files[slot][0] for slot in slots[: len(image)] if slot not in faulty)
        if use == "evaluation":
            # A scan without any mask is no reference, and a mask needs no scan.
            if all(index < len(image) for index, _ in files):
                continue
            faulty = [slot for slot in faulty if slot[0] == len(image)]
            images = images if len(images) == len(image) else ()
        if faulty:
            problems += [_fault(name, patterns, slot, files) for slot in faulty]
            continue
        mask = files[len(image), ""][0] if label and not organs else None
        cases.append(Case(name, images, mask, {organ: files[len(image), organ][0] for organ in drawn}, group))
    if use == "prediction":
        problems += renamed(cases, (safe_name(matches[0][case.images[0]]["case"]) for case in cases), root)
    return Dataset(root, cases, channels, organ_labels(organs, root), problems)


def _by_closest_pattern(patterns: list[_Pattern], matches: list[Matches]) -> list[Matches]:
    """Leave a file to the pattern that spells out most of it, since `{case}.nii` matches `p1_seg.nii` too."""
    longest: dict[Path, int] = defaultdict(int)
    for pattern, found in zip(patterns, matches, strict=True):
        for path in found:
            longest[path] = max(longest[path], pattern.literal_length)
    return [
        {path: values for path, values in found.items() if longest[path] == pattern.literal_length}
        for pattern, found in zip(patterns, matches, strict=True)
    ]


def _by_case(patterns: list[_Pattern], matches: list[Matches]) -> dict[tuple[str, str | None], dict[Slot, list[Path]]]:
    """The files by case name and group, then by pattern and organ."""
    groups = defaultdict(set)
    for found in matches:
        for values in found.values():
            if "group" in values:
                groups[values["case"]].add(values["group"])
    # In BIDS every subject has a `ses-1`, so only both together name a scan.
    qualify = all("{group}" in pattern.text for pattern in patterns) and max(map(len, groups.values())) > 1
    files: dict = defaultdict(lambda: defaultdict(list))
    for index, found in enumerate(matches):
        for path, values in found.items():
            group = values["group"] if qualify else min(groups[values["case"]], default=None)
            name = safe_name(f"{group}_{values['case']}" if qualify else values["case"])
            files[name, group][index, values.get("label", "")].append(path)
    return files


def _fault(name: str, patterns: list[_Pattern], slot: Slot, files: dict[Slot, list[Path]]) -> Problem:
    """The problem of a case that has no file in this slot, or several."""
    index, organ = slot
    text = patterns[index].text.replace("{label}", organ)
    if found := files.get(slot):
        cause = f"Several files of the case {name!r} match {text!r}: {listing(map(str, found))}."
        return Problem("error", cause, "Narrow the pattern until it matches one.", str(found[0]))
    remedy = "Add the file, or move the case away."
    if organ:
        remedy = MISSING_MASK_REMEDY
    cause = f"The case {name!r} has no file that matches {text!r}."
    return Problem("error", cause, remedy, str(next(iter(files.values()))[0]))
