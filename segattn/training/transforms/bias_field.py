"""The smooth shading of an MR coil."""

from monai.transforms import RandBiasFieldd
from pydantic import PositiveFloat

from segattn.training.transforms._interface import Probability, Sample


def bias_field(sample: Sample, *, probability: Probability = 0.3, strength: PositiveFloat = 0.1) -> Sample:
    """MONAI's random bias field: the image times a smooth field, whose coefficients reach `strength`."""
    return RandBiasFieldd("image", coeff_range=(-strength, strength), prob=probability)(sample)
