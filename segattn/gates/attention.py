"""The additive attention gate of Attention U-Net."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.errors import InputError
from segattn.gates._broadcast import scale
from segattn.gates._initialisation import init_he
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import precise

OPEN_LOGIT = 3.0


class AttentionGate(Gate):
    """Weighs the positions of a skip by how they agree with the coarser decoder features g.

        α = resize(σ(ψ(ReLU(θ(x) + φ(g))))),   y = α ⊙ x

    From Oktay et al., "Attention U-Net", arXiv:1804.03999. As in their code, θ is a strided convolution, so α
    is computed on the coarse grid and the last slice of an odd axis does not enter it. Their gate is
    `hidden_ratio=1.0, output_transform=True, merge=True, init="he"`, with one or two heads.

    Departures: the defaults leave out the layers after α, so that a comparison with no gate measures
    attention and not added depth. θ takes the network's stride on each axis, and an axis shorter than that is
    padded with zeros. The norms follow the network's.

    Args:
        features: What the gate is built for, which must include context.
        heads: The number of independent maps. Without `merge`, their outputs are averaged.
        hidden_ratio: The width of θ and φ in each head, as a share of the skip's.
        output_transform: Follow each head with a pointwise convolution and a norm.
        merge: Join the heads with a pointwise convolution, a norm and a ReLU.
        init: "default" is PyTorch's, which starts α near 1/2, where the sigmoid learns fastest. "he" is that
            of the authors' code. "open" starts α at 0.95 everywhere.
    """

    paper = "Oktay et al. 2018, arXiv:1804.03999"
    attends_to = "positions, guided by the decoder"
    is_local = True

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
        # The heads lie side by side in the hidden channels, and the groups of ψ keep them apart.
        self.theta = layers.conv(dims, channels, hidden, features.stride, stride=features.stride, bias=False)
        self.theta.padding = (0,) * dims  # An odd stride tiles the skip, as an even one does.
        self.phi = layers.conv(dims, features.context_channels, hidden)
        self.psi = layers.conv(dims, hidden, heads, groups=heads)
        self.transforms = nn.ModuleList(
            self._projection(channels) if output_transform else nn.Identity() for _ in range(heads)
        )
        self.merge = self._projection(heads * channels).append(nn.ReLU()) if merge else None
        if init == "he":
            init_he(self, "fan_in")
            for name, parameter in self.named_parameters():
                if name.endswith("weight") and parameter.ndim == 1:
                    nn.init.normal_(parameter, 1.0, 0.02)
        elif init == "open":
            nn.init.zeros_(self.psi.weight)
            nn.init.constant_(self.psi.get_parameter("bias"), OPEN_LOGIT)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        if context is None:
            raise InputError("The gate 'attention' was given no context.", "Call it as gate(skip, context).")
        coarse = self.theta(self._fill_one_stride(x))
        logits = self.psi(F.relu(coarse + layers.resize(self.phi(context), coarse.shape[2:])))
        alpha = expose("spatial", "spatial", layers.resize(precise(logits).sigmoid(), x.shape[2:]))
        heads = [transform(scale(x, alpha[:, i : i + 1])) for i, transform in enumerate(self.transforms)]
        return self._join(heads).to(x.dtype)

    def _join(self, heads: list[Tensor]) -> Tensor:
        if self.merge is not None:
            return self.merge(torch.cat(heads, 1))
        return heads[0] if len(heads) == 1 else sum(heads[1:], heads[0]) / len(heads)

    def _projection(self, in_channels: int) -> nn.Sequential:
        dims, channels = self.features.spatial_dims, self.features.channels
        return nn.Sequential(layers.conv(dims, in_channels, channels), layers.norm(self.features.norm, dims, channels))

    def _fill_one_stride(self, x: Tensor) -> Tensor:
        missing = [max(0, step - size) for step, size in zip(self.features.stride, x.shape[2:], strict=True)]
        return layers.pad_ends(x, missing)
