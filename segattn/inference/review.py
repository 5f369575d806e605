"""How likely a mask is to be wrong, and why, with no reference to compare it with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from segattn.config.typical import TypicalLabel
from segattn.errors import gathered_warnings, listing, warn
from segattn.inference.label_checks import Finding, LabelChecks
from segattn.inference.model_folder import ModelSpec
from segattn.inference.strangeness import Oddity, oddities
from segattn.volumes.geometry import Orientation, Volume

# In standard deviations. Beyond the first a scan is unusual, and beyond the second it is strange.
_UNUSUAL, _STRANGE = 3, 5
_WARNING_CONCERN = 0.5
# A finding is told if it costs its label more than a tenth of its Dice.
_NOTABLE_DICE = 0.9
_MOST_REASONS = 5
_DOUBTED = "The review doubts this mask: the scan or its labels are unlike those that the model knows."


@dataclass(frozen=True)
class Review:
    """What `review.csv` says of a case.

    Attributes:
        concern: From 0 to 1.
        reasons: Whole sentences: those on the scan, and then those on the mask. The weightiest of each come first.
        is_alarming: Whether the scan is strange, or the mask more likely wrong than right.
        label: The most doubtful of the labels that the mask holds.
        frame: In a series, the frame that this is about.
    """

    concern: float
    reasons: tuple[str, ...] = ()
    is_alarming: bool = False
    label: str | None = None
    frame: int | None = None


@dataclass(frozen=True)
class Reviewer:
    """Reviews the frames of one scan. `shifts` are the causes of the warnings of domain shift that the scan has had."""

    spec: ModelSpec
    shifts: Sequence[str]

    def review(
        self,
        scan: Volume,
        mask: np.ndarray,
        voxels: Mapping[str, int],
        expected_dice: np.ndarray,
        removals: Sequence[str] = (),
    ) -> Review:
        """Review a mask in its scan's order, with its labels' sizes. The scan is at the scale of the model's plan.

        `removals` say what post-processing took away. They are given as reasons, and do not change the concern.
        """
        plan, typical, orientation = self.spec.plan, self.spec.typical, Orientation.of(scan.affine)
        spacing_mm = scan.grid.spacing_mm[list(orientation.axes)]
        checks = LabelChecks(orientation.apply(mask), spacing_mm, plan.label_map, self.spec.largest_part)
        # What is typical of a volume says nothing of one of its slices.
        labels = typical.labels if typical and typical.single_slices == (1 in mask.shape) else {}
        findings = {
            name: list(checks.findings(name, count, dice, labels.get(name)))
            for (name, count), dice in zip(voxels.items(), expected_dice.tolist(), strict=True)
            if count
        }
        error, on_mask = _mask_error(findings, labels)
        on_mask += removals
        weakest = min(findings, key=lambda name: _dice(findings[name]), default=None)
        odd = [Oddity(_STRANGE, cause) for cause in self.shifts]
        odd += oddities(orientation.apply(scan.array), spacing_mm, typical, plan.channels) if typical else ()
        odd = sorted((each for each in odd if each.deviations > _UNUSUAL), key=attrgetter("deviations"), reverse=True)
        deviations = odd[0].deviations if odd else _UNUSUAL
        # On an unusual scan a model is wrong more often than it knows, so the odds of an error grow.
        raised = error * (deviations / _UNUSUAL) ** 2
        concern = raised / (raised + 1 - error)
        on_scan = [each.reason for each in odd[: _MOST_REASONS - min(2, len(on_mask))]]
        reasons = (*on_scan, *on_mask)[:_MOST_REASONS]
        return Review(concern, reasons, deviations > _STRANGE or concern > _WARNING_CONCERN, weakest)


def warn_of_doubt(scan: Volume) -> None:
    warn(_DOUBTED, "Look at it before you use it. review.csv, or `reasons` in Python, says why.", scan.path)


@contextmanager
def without_doubts() -> Iterator[None]:
    """Drop the review's warnings, where masks are scored against their references anyway."""
    with gathered_warnings(merge=False) as problems:
        yield
        problems[:] = [problem for problem in problems if problem.cause != _DOUBTED]


def worst_frame(reviews: Sequence[Review]) -> Review:
    """A series is as doubtful as its most doubtful frame."""
    number, worst = max(enumerate(reviews), key=lambda pair: pair[1].concern)
    reasons = (f"Frame {number} is the most doubtful.", *worst.reasons) if worst.reasons else ()
    return replace(worst, reasons=reasons, frame=number, is_alarming=any(each.is_alarming for each in reviews))


def _dice(findings: list[Finding]) -> float:
    return math.prod(finding.dice for finding in findings)


def _mask_error(findings: Mapping[str, list[Finding]], typical: Mapping[str, TypicalLabel]) -> tuple[float, list[str]]:
    """An estimate of 1 − Dice as a mean over the labels, and the reasons. `findings` has the labels in the mask.

    A label that the mask lacks has Dice 0, and counts as much as it is likely to be in the scan.
    """
    if not findings and not typical:
        return 0.5, ["The mask is empty."]
    absent = {name: label.presence for name, label in typical.items() if name not in findings}
    errors = [1 - _dice(found) for found in findings.values()]
    error = (sum(errors) + sum(absent.values())) / max(1, len(errors) + sum(absent.values()))
    ranked = sorted((finding for found in findings.values() for finding in found), key=attrgetter("dice"))
    reasons = [finding.reason for finding in ranked if finding.dice < _NOTABLE_DICE]
    if not findings:
        reasons = ["The mask is empty."]
    elif missing := [name for name, presence in absent.items() if presence > 0.5]:
        reasons.insert(0, f"The mask lacks label {listing(missing, 5)}, which most training cases had.")
    return min(max(error, 0), 1), reasons
