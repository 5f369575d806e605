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
# What a label means whose mask file or structure a case lacks: an error, that nobody drew it, or that it is not there.
# "auto" refuses a missing file, and takes a missing structure as not drawn.
MissingMasks = Literal["auto", "refuse", "not_drawn", "empty"]
# Where masks overlap, the smaller one wins, or each is kept whole.
Overlaps = Literal["smaller", "keep"]
# Where the size of voxels is taken from: wherever it is stated, or the affine of the header alone.
SpacingFrom = Literal["auto", "affine"]
