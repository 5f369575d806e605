"""The evidence on whether a model's attention maps mean anything, and what it amounts to."""

from dataclasses import asdict, dataclass
from typing import Any

from segattn.evaluation.statistics import Interval

# A smaller change in Dice counts as none, since a different seed usually changes it by more.
NEGLIGIBLE_DICE = 0.005


@dataclass(frozen=True)
class SiteEvidence:
    """One gate. A gate without a spatial map has no AUROC.

    Attributes:
        site: Such as `skip0`.
        auroc: For each head, how well its map separates the labelled structures from the rest. 0.5 is chance, and
            below that the map is lower on the structures.
        untrained_auroc: The same for untrained networks, a new one for each case. Their direction is an accident of
            the seed, so each counts as the larger of AUROC and 1 − AUROC.
        dice_lost: The fall in Dice when the gate's maps are replaced by their means.
        effect: "used", "nothing", "harmful" or "unclear".
        verdict: The effect, and what the map marks, in plain words.
    """

    site: str
    auroc: tuple[Interval, ...]
    untrained_auroc: tuple[Interval, ...]
    dice_lost: Interval
    effect: str
    verdict: str


@dataclass(frozen=True)
class Explanation:
    """What `explain` found. Every interval is a 95% interval over patients, or over cases where none are named.

    Attributes:
        case_count: How many cases were used.
        design: Which cases those were, in a sentence.
        dice: The model's Dice on them, with every gate at work.
        intensity_auroc: The AUROC of plain image intensity, for the channel that separates best.
        sites: The evidence for each gate.

    Example:
        >>> explanation = segattn.explain("runs/first", "my_data", out="evidence", progress=False)
        >>> gate = explanation.sites[0]
        >>> gate.site
        'skip0'
        >>> gate.effect in ("used", "nothing", "harmful", "unclear")
        True
    """

    case_count: int
    design: str
    dice: Interval
    intensity_auroc: Interval
    sites: tuple[SiteEvidence, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def separation(auroc: float) -> float:
    """An AUROC regardless of its direction."""
    return max(auroc, 1 - auroc)


def judge_site(
    site: str, auroc: tuple[Interval, ...], untrained: tuple[Interval, ...], intensity: Interval, lost: Interval
) -> SiteEvidence:
    effect, verdict = _effect(lost)
    if auroc:
        verdict += " " + _describe_map(auroc, untrained, intensity)
    return SiteEvidence(site, auroc, untrained, lost, effect, verdict)


def _effect(lost: Interval) -> tuple[str, str]:
    if lost.low is not None and lost.high is not None:
        if max(-lost.low, lost.high) < NEGLIGIBLE_DICE:
            return "nothing", f"This gate does nothing: a constant in its place moves Dice by under {NEGLIGIBLE_DICE}."
        if lost.low > 0:
            return "used", f"The network uses this gate: a constant in its place loses {lost.mean:.3f} Dice."
        if lost.high < 0:
            return "harmful", f"This gate does harm here: a constant in its place gains {-lost.mean:.3f} Dice."
    return "unclear", "These cases cannot tell whether this gate matters."


def _describe_map(auroc: tuple[Interval, ...], untrained: tuple[Interval, ...], intensity: Interval) -> str:
    """Say in a sentence whether the best head marks the structures, and whether it beats the two baselines."""
    best = max(auroc, key=lambda head: separation(head.mean))
    if best.low is None or best.high is None or best.low <= 0.5 <= best.high:
        return "Its map is not shown to separate the structures from the rest."
    direction = f"Its map is {'higher' if best.mean > 0.5 else 'lower'} on the structures"
    weakest = min(separation(best.low), separation(best.high))
    baselines = {"an untrained gate": max(head.mean for head in untrained), "intensity": separation(intensity.mean)}
    if unbeaten := [name for name, value in baselines.items() if weakest <= value]:
        return f"{direction}, but marks them no more clearly than {' or '.join(unbeaten)} does."
    return f"{direction}, and marks them more clearly than an untrained gate or intensity does."
