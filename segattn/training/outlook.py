"""What the learning curves say about a longer run."""

from collections.abc import Sequence
from statistics import fmean

from segattn.training.checkpoints import Row

_FEWEST_VALIDATIONS = 6
# The falling learning rate alone gains about this much Dice, even in a run that has converged.
_CLEAR_GAIN = 0.015
_CLEAR_LOSS_RISE = 1.1
_NOTHING_LEARNT = 0.1


def outlook(curves: Sequence[Row]) -> str | None:
    """Whether more time would help, from the middle of the run to its end. None if the curves are too short."""
    rows = [(dice, row["val_loss"] or 0) for row in curves if (dice := row["val_dice"]) is not None]
    if len(rows) < _FEWEST_VALIDATIONS:
        return None
    half = len(rows) // 2
    dice_before, loss_before = map(fmean, zip(*rows[half - 1 : half + 1], strict=True))
    dice, loss = map(fmean, zip(*rows[-2:], strict=True))
    change = f"In the second half of the run, Dice on the validation patches went from {dice_before:.3f} to {dice:.3f}"
    if dice < _NOTHING_LEARNT:
        return f"{change}. The network has learnt little: give it much more time, and check the masks."
    if dice > dice_before + _CLEAR_GAIN:
        return f"{change}, so more time would probably help. --init goes on from this model."
    if loss > _CLEAR_LOSS_RISE * loss_before:
        return f"{change} while their loss rose, so more cases would help more than more time."
    return f"{change}, so more time would probably gain little."
