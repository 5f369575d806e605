"""The one U-Net, for 2D and 3D."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from segattn import layers
from segattn.config.schema import validated
from segattn.config.settings import NetworkSettings
from segattn.errors import InputError
from segattn.networks._interface import RARE_LOGIT, Network, crop
from segattn.networks.blocks import ENCODER_BLOCKS, BlockShape, DecoderBlock, Size, Style
from segattn.networks.sites import Chain
from segattn.volumes.targets import Targets


class UNet(Network):
    """A U-Net whose skips, and encoder blocks, carry gates. It takes inputs of any size.

    Args:
        spatial_dims: 2 or 3.
        in_channels: The input's channels.
        out_channels: The number of logits.
        widths: The channels of each level, finest first.
        kernels: Each level's kernel size, as one number or one per axis. By default 3.
        strides: How much each level after the first shrinks the one before, as one number or one per axis.
            By default 2.
        gate: A gate's name, a chain such as "attention+se", or a list with one of those for each skip, finest
            first.
        **variant: The keys of a config's `network` section, such as `norm`, `encoder` and `gate_options`.
            docs/networks.md describes them.

    Raises:
        InputError: An option is unknown or invalid, or a list does not have one entry for each level.

    Example:
        >>> import torch
        >>> network = segattn.UNet(3, in_channels=1, out_channels=3, widths=(8, 16, 32), gate="attention+se")
        >>> network(torch.randn(2, 1, 20, 17, 9)).shape
        torch.Size([2, 3, 20, 17, 9])
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        widths: Sequence[int] = (16, 32, 64, 128),
        kernels: Sequence[layers.PerAxis] | None = None,
        strides: Sequence[layers.PerAxis] | None = None,
        gate: str | Sequence[str] = "attention",
        **variant: object,
    ) -> None:
        super().__init__()
        self.variant = settings = validated(NetworkSettings, variant)
        if settings.architecture != "unet" or settings.options:
            raise InputError("A UNet takes no `architecture` and no `options`.", "They are for other networks.")
        if spatial_dims not in (2, 3) or len(widths) < 2:
            raise InputError(
                f"spatial_dims is {spatial_dims} and widths is {list(widths)}.",
                "A U-Net has 2 or 3 dimensions, and at least two levels.",
            )
        skips = len(widths) - 1
        gates = [gate] * skips if isinstance(gate, str) else list(gate)
        if len(gates) != skips:
            raise InputError(
                f"There are {len(gates)} gates for the {skips} skips between {len(widths)} levels.",
                "List one gate for each skip, finest first.",
            )
        self.spatial_dims, self.in_channels, self.out_channels = spatial_dims, in_channels, out_channels
        sizes = _per_level("kernels", kernels or [3] * len(widths), len(widths), spatial_dims)
        steps = _per_level("strides", strides or [2] * skips, skips, spatial_dims)
        if any(size % 2 == 0 for kernel in sizes for size in kernel):
            raise InputError(f"The kernels are {sizes}.", "Kernel sizes must be odd.")
        self.reduction = tuple(math.prod(axis) for axis in zip(*steps, strict=True))

        blocks = _counts("encoder_blocks", settings.encoder_blocks, len(widths))
        units = _counts("decoder_convolutions", settings.decoder_convolutions, skips)
        if max(settings.reversed_axes, default=0) >= spatial_dims:
            raise InputError(f"reversed_axes is {settings.reversed_axes}.", "A 2D network has the axes 0 and 1.")

        style = Style(spatial_dims, settings.norm, settings.activation, settings.conv_bias, settings.reversed_axes)
        self.stem = style.unit(in_channels, widths[0], sizes[0]) if settings.encoder == "resenc" else nn.Sequential()
        inputs = [widths[0] if self.stem else in_channels, *widths]
        shapes = list(map(BlockShape, inputs, widths, sizes, [(1,) * spatial_dims, *steps]))
        self.encoder = nn.ModuleList(
            _encoder_level(level, style, settings, shape, blocks[level]) for level, shape in enumerate(shapes)
        )
        self.decoder = nn.ModuleList(
            _DecoderLevel(level, style, settings, gate, shapes[level], shapes[level + 1], units[level])
            for level, gate in enumerate(gates)
        )
        if settings.gating_signal and self.decoder[-1].gate:
            self.decoder[-1].signal = style.unit(widths[-1], widths[-1], (1,) * spatial_dims)
        head_widths = widths[:1] if settings.head == "single" else widths[:-1]
        self.heads = nn.ModuleList(layers.conv(spatial_dims, width, out_channels) for width in head_widths)
        if settings.head == "fused":
            self.fusion = layers.conv(spatial_dims, skips * out_channels, out_channels)
        if settings.init == "he":
            _initialize_he(self)

    def forward(self, x: Tensor) -> Tensor:
        """Logits (N, out_channels, *S) for an input (N, in_channels, *S)."""
        return self._logits(x, every_scale=False)[0]

    def forward_deep(self, x: Tensor) -> list[Tensor]:
        """The logits to train on, finest first: one for each decoder level under `head="deep"`, else just one."""
        return self._logits(x, every_scale=self.variant.head == "deep")

    def favour_background(self, targets: Targets) -> None:
        with torch.no_grad():
            for head in [self.fusion] if self.variant.head == "fused" else self.heads:
                head.get_parameter("bias")[0 if targets.regions else 1 :] = RARE_LOGIT

    def _outer_layers(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        first = ("stem.0.",) if self.stem else ("encoder.0.0.first.0.", "encoder.0.0.shortcut.")
        return first, ("heads.", "fusion.")

    def _logits(self, x: Tensor, *, every_scale: bool) -> list[Tensor]:
        if x.ndim != self.spatial_dims + 2 or x.shape[1] != self.in_channels:
            raise InputError(
                f"The input has shape {tuple(x.shape)}.",
                f"This network takes (batch, {self.in_channels}) and {self.spatial_dims} spatial axes.",
            )
        size = x.shape[2:]
        x = self.stem(self._with_room_for_norms(x))
        features = []
        for level in self.encoder:
            x = level(x)
            features.append(x)
        decoded = [features.pop()]
        for level in self.decoder[::-1]:
            decoded.insert(0, level(features.pop(), decoded[0]))
        heads = self.heads if every_scale or self.variant.head == "fused" else self.heads[:1]
        logits = [head(level) for head, level in zip(heads, decoded, strict=False)]
        if self.variant.head == "fused":
            logits = [self.fusion(torch.cat([layers.resize(scale, logits[0].shape[2:]) for scale in logits], 1))]
        return [crop(logits[0], size), *logits[1:]]


class _DecoderLevel(nn.Module):
    """Gates a skip, and joins it with the upsampled features of the coarser level."""

    def __init__(
        self,
        level: int,
        style: Style,
        settings: NetworkSettings,
        gate: str,
        fine: BlockShape,
        coarse: BlockShape,
        units: int,
    ) -> None:
        super().__init__()
        dims = style.spatial_dims
        _, width, kernel, _ = fine
        _, coarse_width, _, stride = coarse
        self.signal: nn.Module = nn.Identity()
        self.gate = Chain(
            f"skip{level}",
            gate,
            settings.gate_options,
            from_identity=settings.gate_start == "identity",
            spatial_dims=dims,
            channels=width,
            context_channels=coarse_width,
            stride=stride,
            kernel=kernel,
            norm=style.norm,
        )
        if settings.upsampling == "transposed":
            self.up = layers.transposed_conv(dims, coarse_width, width, stride)
            joined = 2 * width
        else:
            mode = "bilinear" if dims == 2 else "trilinear"
            self.up = nn.Upsample(scale_factor=tuple(map(float, stride)), mode=mode)
            joined = width + coarse_width
        self.block = DecoderBlock(style, BlockShape(joined, width, kernel, (1,) * dims), units)

    def forward(self, skip: Tensor, coarse: Tensor) -> Tensor:
        gated = self.gate(skip, self.signal(coarse))
        return self.block(torch.cat([gated, crop(self.up(coarse), skip.shape[2:])], 1))


def _encoder_level(
    level: int, style: Style, settings: NetworkSettings, shape: BlockShape, blocks: int
) -> nn.Sequential:
    modules = nn.Sequential()
    unstrided = shape._replace(stride=(1,) * style.spatial_dims)
    if settings.downsampling == "max_pool" and level:
        modules.append(layers.max_pool(style.spatial_dims, shape.stride))
        shape = unstrided

    def gate(index: int, channels: int) -> Chain:
        features: dict[str, Any] = {
            "spatial_dims": style.spatial_dims,
            "channels": channels,
            "kernel": shape.kernel,
            "norm": style.norm,
        }
        return Chain(f"encoder{level}.{index}", settings.block_gate, settings.gate_options, **features)

    for index in range(blocks):
        modules.append(ENCODER_BLOCKS[settings.encoder](style, shape, partial(gate, index), settings.placement))
        shape = unstrided._replace(in_channels=shape.out_channels)
    return modules


def _per_level(name: str, values: Sequence[layers.PerAxis], count: int, spatial_dims: int) -> list[Size]:
    sizes = [layers.per_axis(value, spatial_dims) for value in values]
    if len(sizes) != count or any(len(size) != spatial_dims or min(size) < 1 for size in sizes):
        raise InputError(
            f"The {name} are {list(values)}.",
            f"These widths need {count} entries, each a positive number or a list of {spatial_dims}.",
        )
    return sizes


def _counts(name: str, value: int | list[int], levels: int) -> list[int]:
    counts = [value] * levels if isinstance(value, int) else value
    if len(counts) != levels:
        raise InputError(f"{name} is {value}.", f"These widths need one number, or a list of {levels}.")
    return counts


def _initialize_he(module: nn.Module) -> None:
    """Initialise as the published Attention U-Net does. The gates are left out, since they initialise themselves."""
    if isinstance(module, layers.Conv):
        nn.init.kaiming_normal_(module.weight)
    elif isinstance(module, layers.BatchNorm):
        nn.init.normal_(module.weight, 1, 0.02)
    elif not isinstance(module, Chain):
        for child in module.children():
            _initialize_he(child)
