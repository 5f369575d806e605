"""What can be read from the arguments of one of MONAI's loss objects."""

from typing import Any

from torch import nn

from segattn.errors import InputError


def takes_class_indices(loss: object) -> bool:
    """MONAI's tutorials let the loss make the one-hot target itself."""
    return _sets(loss, "to_onehot_y")


def require_suited(name: str, loss: object, regions: bool) -> None:
    """Refuse a loss that would read the logits wrongly, since it would train without any error."""
    activating = [part for part in _parts(loss) if hasattr(part, "other_act")]
    if any(not (part.softmax or part.sigmoid or part.other_act) for part in activating):
        remedy = f"Make it with {'sigmoid' if regions else 'softmax'}=True."
        raise InputError(f"The loss {name!r} expects probabilities, and the network gives logits.", remedy)
    if regions and _sets(loss, "to_onehot_y", "softmax", "use_softmax"):
        cause = f"The loss {name!r} gives each voxel one class, but these labels are nested or overlap."
        raise InputError(cause, "Make it with sigmoid=True, and without softmax and to_onehot_y.")
    if not regions and _sets(loss, "sigmoid"):
        cause = f"The loss {name!r} takes each channel on its own, but these labels share a softmax."
        raise InputError(cause, "Make it with softmax=True, and without sigmoid.")


def _sets(loss: object, *flags: str) -> bool:
    return any(getattr(part, flag, False) is True for part in _parts(loss) for flag in flags)


def _parts(loss: object) -> list[Any]:
    return list(loss.modules()) if isinstance(loss, nn.Module) else []
