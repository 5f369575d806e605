"""What a run's report opens with: how good the model is, which label is weakest, and whether more time would help."""

from segattn.evaluation.summary import Evaluation, case_dice

_FEW_CASES = 5
# Precision and recall must differ by this much before a label counts as too small or too large.
_CLEAR_DIFFERENCE = 0.05


def run_answers(evaluation: Evaluation | None, outlook: str | None) -> dict[str, str]:
    """By question, its answer."""
    if evaluation is None:
        return {"How good is the model?": "No case was kept for validation, so this run has no scores."}
    return {
        "How good is the model?": _quality(evaluation),
        "Which label is weakest?": _weakest_label(evaluation),
        "Would more time help?": outlook or "The run was too short for its curves to tell. Try a longer one.",
    }


def _quality(evaluation: Evaluation) -> str:
    dice = sorted(case_dice(evaluation).values())
    if not dice:
        return "That is unknown, since neither the references nor the predictions of the scored cases hold a label."
    cases = f"{len(dice)} cases, which score from {dice[0]:.3f} to {dice[-1]:.3f}" if len(dice) > 1 else "one case"
    answer = f"Its mean Dice is {evaluation.mean['dice']:.3f}, where 1 is a perfect overlap. That is on {cases}."
    return answer if len(dice) >= _FEW_CASES else f"{answer} So few give only a rough idea."


def _weakest_label(evaluation: Evaluation) -> str:
    dice = {name: value for name, scores in evaluation.labels.items() if (value := scores["dice"]) is not None}
    if not dice:
        return "No label could be scored."
    name = min(dice, key=dice.__getitem__)
    scores = evaluation.labels[name]
    sentences = [f"Label {name}{', the only one scored' if len(dice) == 1 else ''}, with a Dice of {dice[name]:.3f}."]
    excess = (scores["recall"] or 0) - (scores["precision"] or 0)
    if abs(excess) >= _CLEAR_DIFFERENCE:
        sentences.append(f"The model tends to draw too {'much' if excess > 0 else 'little'} of it.")
    if misses := scores["misses"]:
        sentences.append(f"It was missed altogether in {_cases(misses)}.")
    if false_alarms := scores["false_alarms"]:
        sentences.append(f"It was drawn in {_cases(false_alarms)} without it.")
    return " ".join(sentences)


def _cases(count: float) -> str:
    return "one case" if count == 1 else f"{count} cases"
