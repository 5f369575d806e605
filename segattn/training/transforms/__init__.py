"""The registry of transforms. Every module here is one transform, named after its file, with a function to apply it.

Listing the names imports no torch.
"""

import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from segattn.errors import InputError
from segattn.runtime.registry import Plugin, Registry, can_be_called

# A transform's name, or the transform itself.
Transform = str | Callable[..., Any]


def _check(name: str, transform: Plugin) -> None:
    if isinstance(transform, type) or not can_be_called(transform, 1):
        raise InputError(
            f"The transform {name!r} is {transform!r}, which does not take a sample.",
            "Give a function, or an object such as RandGibbsNoised(keys='image'), and not a class.",
        )
    from segattn.training.transforms._monai_checks import require_safe

    require_safe(transform)


TRANSFORMS = Registry("transform", __name__, "segattn.transforms", _check)


def list_transforms() -> list[str]:
    """List the transforms that `training.transforms` can name.

    Returns:
        The names of the built-in, registered and installed transforms, in alphabetical order.

    Example:
        >>> segattn.list_transforms()
        ['bias_field', 'elastic', 'gibbs']
    """
    return TRANSFORMS.names()


def register_transform(name: str, transform: Callable[..., Any]) -> None:
    """Make a transform usable in `training.transforms`. Registering a name again, as notebooks do, replaces it.

    Args:
        name: A letter, followed by letters, digits, "_" or "-".
        transform: A function, or one of MONAI's dictionary transforms. It takes a training patch as a dictionary with
            "image" and "label", and returns one of the same shapes. Its keyword-only arguments become its options.

    Raises:
        InputError: The name is malformed or belongs to a built-in transform, `transform` does not take a sample or
            would move the image without its label, or an option has a default that JSON cannot store.

    Example:
        >>> from monai.transforms import RandHistogramShiftd
        >>> segattn.register_transform("histogram", RandHistogramShiftd(keys="image"))
        >>> "histogram" in segattn.list_transforms()
        True
    """
    TRANSFORMS.register(name, transform)


def named(transforms: Transform | Sequence[Transform]) -> list[str]:
    """The names of these transforms. One that has none is registered under that of its function or class."""
    names: list[str] = []
    for transform in [transforms] if isinstance(transforms, str) or callable(transforms) else transforms:
        if not isinstance(transform, str):
            own = getattr(transform, "__name__", type(transform).__name__)
            stem = re.sub(r"^[^A-Za-z]+|\W", "", own) or "transform"
            candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
            name = next(each for each in candidates if each not in (*names, *TRANSFORMS.built_in))
            register_transform(name, transform)
            transform = name
        names.append(transform)
    return names
