"""A smooth deformation of the image and its label."""

from typing import Annotated, Any

from monai.transforms import RandGridDistortiond
from pydantic import Field

from segattn.training.transforms._interface import Probability, Sample


def elastic(
    sample: Sample, *, probability: Probability = 0.2, strength: Annotated[float, Field(gt=0, lt=1)] = 0.15
) -> Sample:
    """MONAI's grid distortion: each part of each axis is stretched or squeezed by up to the share `strength`."""
    # MONAI cannot divide an axis into more cells than it has voxels.
    cells = min(4, *sample["image"].shape[1:])
    modes: Any = ["bilinear", "nearest"]
    return RandGridDistortiond(["image", "label"], cells, probability, strength, modes)(sample)
