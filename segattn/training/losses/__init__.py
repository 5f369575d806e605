"""The registry of losses. Every module here is one loss, named after its file, with a function to compute it.

Listing the names imports no torch.
"""

from collections.abc import Callable
from typing import Any

from segattn.errors import InputError
from segattn.runtime.registry import Plugin, Registry, can_be_called

FACTS = ("regions",)


def _check(name: str, loss: Plugin) -> None:
    if isinstance(loss, type) or not can_be_called(loss, 2, FACTS):
        raise InputError(
            f"The loss {name!r} is {loss!r}, which does not take logits and a target.",
            "Register a function, or an object such as DiceLoss(softmax=True), and not a class.",
        )


LOSSES = Registry("loss", __name__, "segattn.losses", _check, FACTS)


def list_losses() -> list[str]:
    """List the losses that `training.loss` can name.

    Returns:
        The names of the built-in, registered and installed losses, in alphabetical order.

    Example:
        >>> segattn.list_losses()
        ['dice_ce', 'focal', 'tversky']
    """
    return LOSSES.names()


def register_loss(name: str, loss: Callable[..., Any]) -> None:
    """Make a loss usable as `training.loss`. Registering a name again, as notebooks do, replaces it.

    Args:
        name: A letter, followed by letters, digits, "_" or "-".
        loss: A function, or one of MONAI's loss objects. It takes the logits (N, C, *S) and a one-hot target of the
            same shape, and returns one number. If it names the argument `regions`, that says whether each channel
            has a sigmoid of its own. Its other keyword-only arguments become its options.

    Raises:
        InputError: The name is malformed or belongs to a built-in loss, `loss` does not take logits and a target, or
            an option has a default that JSON cannot store.

    Example:
        >>> def brier(logits, target):
        ...     return (logits.softmax(1) - target).square().mean()
        >>> segattn.register_loss("brier", brier)
        >>> "brier" in segattn.list_losses()
        True
    """
    LOSSES.register(name, loss)
