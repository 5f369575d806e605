"""Scores as people read them: in pixels where the size is unknown, and otherwise in a unit that suits the scans."""

from collections.abc import Mapping

from segattn.evaluation.metrics import METRICS, Scores
from segattn.evaluation.summary import Evaluation
from segattn.volumes.units import Unit, area_unit, length_text, length_unit, volume_unit

# A tolerance of this many pixels lets almost any two outlines agree.
_WIDE_TOLERANCE_PIXELS = 100


def units_of(mean: Scores) -> dict[str, Unit]:
    """By key, the unit of each score that has one. It follows the scans' pixels, and not how good the scores are."""
    calibrated = mean["calibrated"] is not False
    pixel = mean["pixel_mm"] or 1
    by_suffix = {
        "mm": length_unit(10 * pixel, calibrated),
        "mm2": area_unit(1000 * pixel**2, calibrated),
        "ml": volume_unit(10 * pixel**3, calibrated),
    }
    suffixes = {key: key.rpartition("_")[2] for key in (*METRICS, "tolerance_mm")}
    return {key: by_suffix[suffix] for key, suffix in suffixes.items() if suffix in by_suffix}


def in_units(scores: Scores, units: Mapping[str, Unit]) -> Scores:
    """The same scores, with the numbers that go with these units."""
    return scores | {key: value * unit.factor for key, unit in units.items() if (value := scores.get(key))}


def title_of(key: str, units: Mapping[str, Unit]) -> str:
    """The heading of a metric's column, such as "HD95 (µm)"."""
    return f"{METRICS[key].title} ({units[key].name})" if key in units else METRICS[key].title


def size_notes(evaluation: Evaluation) -> list[str]:
    """What a reader must know about the sizes behind these scores, in sentences."""
    rows = [row for scores in evaluation.cases.values() for row in scores.values()]
    notes = []
    if evaluation.mean["calibrated"] is False:
        notes.append("The size of the pixels is unknown, so distances count pixels. Give it with --spacing-mm.")
    if mixed := mixed_sizes(evaluation):
        notes.append(mixed)
    tolerance = max((row["tolerance_mm"] or 0 for row in rows), default=0)
    pixel = evaluation.mean["pixel_mm"]
    if evaluation.mean["calibrated"] and pixel and tolerance >= _WIDE_TOLERANCE_PIXELS * pixel:
        notes.append(
            f"The tolerance of {length_text(tolerance)} spans {tolerance / pixel:,.0f} pixels, so surface Dice says "
            f"little. For two pixels, pass --set tolerance_mm={Unit('mm').text(2 * pixel).removesuffix(' mm')}."
        )
    return notes


def mixed_sizes(evaluation: Evaluation) -> str:
    """A sentence on the cases that the means of sizes leave out; empty if there are none."""
    rows = evaluation.cases.values()
    unknown = sum(any(row["calibrated"] is False for row in scores.values()) for scores in rows)
    if not (unknown and evaluation.mean["calibrated"]):
        return ""
    return (
        f"The size of the pixels is unknown in {unknown} of the {len(rows)} cases, so those are left out of the means "
        "of distances, surface Dice, areas and volumes."
    )
