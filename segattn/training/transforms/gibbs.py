"""The ringing of an MR image whose high frequencies were not sampled."""

from monai.transforms import RandGibbsNoised

from segattn.training.transforms._interface import Probability, Sample


def gibbs(sample: Sample, *, probability: Probability = 0.2, strength: Probability = 0.6) -> Sample:
    """MONAI's Gibbs ringing: up to the share `strength` of the spectrum's radius is cut off."""
    return RandGibbsNoised("image", prob=probability, alpha=(0, strength))(dict(sample))
