"""The additive attention gate of Attention U-Net."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.errors import InputError
from segattn.gates._interface import Expose, Features, Gate

OPEN_LOGIT = 3.0


class AttentionGate(Gate):
    """Oktay et al., "Attention U-Net", arXiv:1804.03999."""

    paper = "Oktay et al. 2018, arXiv:1804.03999"
    attends_to = "positions, guided by the decoder"

    def __init__(
        self,
        features: Features,
        *,
        heads: PositiveInt = 1,
        hidden_ratio: PositiveFloat = 0.5,
        output_transform: bool = False,
        merge: bool = False,
        init: Literal["default", "he", "open"] = "default",
    ) -> None:
        super().__init__(features)
        if features.context_channels is None:
            raise InputError(
                "The gate 'attention' reads the decoder's features, and there are none here.",
                "Put it on a skip, or give context_channels.",
            )
        dims, channels = features.spatial_dims, features.channels
        hidden = heads * max(1, int(channels * hidden_ratio))
        self.heads = heads
        self.theta = layers.conv(dims, channels, hidden, features.stride, stride=features.stride, bias=False)
        self.phi = layers.conv(dims, features.context_channels, hidden)
        self.psi = layers.conv(dims, hidden, heads, groups=heads)

        def transform(width: int, *more: nn.Module) -> nn.Module:
            return nn.Sequential(
                layers.conv(dims, width, channels), layers.norm(features.norm, dims, channels), *more
            )

        self.transforms = nn.ModuleList(
            transform(channels) if output_transform else nn.Identity() for _ in range(heads)
        )
        self.merge = transform(heads * channels, nn.ReLU()) if merge else None
        if init == "open":
            nn.init.zeros_(self.psi.weight)
            nn.init.constant_(self.psi.get_parameter("bias"), OPEN_LOGIT)
        if init == "he":
            for module in self.modules():
                if isinstance(module, nn.Conv2d | nn.Conv3d):
                    nn.init.kaiming_normal_(module.weight)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        if context is None:
            raise InputError("The gate 'attention' got no context.", "Call it as gate(skip, context).")
        coarse = self.theta(x)
        logits = self.psi(F.relu(coarse + layers.resize(self.phi(context), coarse.shape[2:])))
        alpha = expose("spatial", "spatial", layers.resize(logits.float().sigmoid(), x.shape[2:]))
        gains = alpha.to(x.dtype).split(1, dim=1)
        heads = [transform(x * gain) for transform, gain in zip(self.transforms, gains, strict=True)]
        if self.merge is not None:
            return self.merge(torch.cat(heads, 1)).to(x.dtype)
        return (heads[0] if self.heads == 1 else sum(heads[1:], heads[0]) / self.heads).to(x.dtype)
