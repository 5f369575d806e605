"""The devices and precisions that a user can name. Settings and the command line read these without torch."""

from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32"]
