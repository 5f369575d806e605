"""The initialisation that the published networks give their gates."""

from typing import Literal

from torch import nn


def init_he(module: nn.Module, mode: Literal["fan_in", "fan_out"]) -> None:
    """Draw the weights of every convolution in `module` from He's normal distribution."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            nn.init.kaiming_normal_(layer.weight, mode=mode)


def zero_biases(module: nn.Module) -> None:
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
