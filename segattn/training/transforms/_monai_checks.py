"""The mistakes that can be read from a MONAI transform before it runs."""

from monai.transforms import Compose, MapTransform, Transform

from segattn.errors import InputError

_KEYS = {"image", "label"}
# The transforms of these modules move voxels.
_MOVING = ("monai.transforms.spatial.", "monai.transforms.croppad.")
_ALSO_MOVING = ("RandSmoothDeformd", "Transposed")
# This one lies among them, and only blurs.
_STANDING = ("RandSimulateLowResolutiond",)


def require_safe(transform: object) -> None:
    name = type(transform).__name__
    if isinstance(transform, Compose):
        for part in transform.transforms:
            require_safe(part)
    elif isinstance(transform, MapTransform):
        keys = set(transform.keys) & _KEYS
        if not keys or not (transform.allow_missing_keys or keys == set(transform.keys)):
            raise InputError(f"{name} has the keys {list(transform.keys)}.", "A sample has 'image' and 'label'.")
        if _moves_voxels(transform) and keys != _KEYS:
            raise InputError(
                f"{name} would move the {keys.pop()} alone, so that the label would no longer lie on the image.",
                "Give it keys=['image', 'label'].",
            )
    elif isinstance(transform, Transform) and type(transform).__module__.startswith("monai."):
        raise InputError(f"{name} takes an array, and a sample is a dictionary.", f"Use {name}d, with keys.")


def _moves_voxels(transform: MapTransform) -> bool:
    kinds = type(transform).__mro__
    if any(kind.__name__ in _STANDING for kind in kinds):
        return False
    return any(kind.__module__.startswith(_MOVING) or kind.__name__ in _ALSO_MOVING for kind in kinds)
