"""The values of the options that take one of a few words.

They are kept apart from the settings and the devices, so that using them imports neither pydantic nor torch.
"""

from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32"]
PredictionPrecision = Literal["auto", "fp32", "int8"]
# The windows that a model records, or those of the patch's size that overlap by half.
WindowChoice = Literal["auto", "overlapping"]
# What to do with a mask that is on another grid than its image.
GridMismatch = Literal["refuse", "resample", "trust"]
# Where the size of voxels is taken from: wherever it is stated, or the affine of the header alone.
SpacingFrom = Literal["auto", "affine"]
