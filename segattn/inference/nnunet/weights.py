"""From the weights of nnU-Net's network to those of the `UNet` that computes the same in canonical orientation."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from segattn.errors import InputError
from segattn.inference.nnunet.axes import Axes
from segattn.inference.nnunet.checkpoints import Checkpoint
from segattn.networks.unet import UNet

# nnU-Net stores most weights twice or more, and has a head on every level.
_REPEATED = ("decoder.encoder.", ".all_modules.")
_HEADS = "decoder.seg_layers."


@torch.no_grad()
def load_weights(network: UNet, checkpoint: Checkpoint, axes: Axes, outputs: list[int]) -> None:
    """Fill the network. Its output n is nnU-Net's output `outputs[n]`."""
    theirs = {name: value for name, value in checkpoint.weights.items() if not any(map(name.count, _REPEATED))}
    for prefix, layer in _layers(network):
        for name, target in layer.state_dict().items():
            # segattn's transposed convolutions always have a bias, and nnU-Net's may lack one.
            missing = torch.zeros_like(target) if name == "bias" and "transpconvs" in prefix else None
            source = theirs.pop(f"{prefix}.{name}", missing)
            if source is not None and source.ndim == 2 + axes.dim:
                source = _reoriented(source, axes)
            if source is None or source.shape != target.shape:
                raise _misfit(checkpoint, f"{prefix}.{name} is missing or has another size")
            if not source.isfinite().all():
                raise InputError(f"{prefix}.{name} is not finite.", "The training diverged.", checkpoint.file)
            target.copy_(source)
    if unused := [name for name in theirs if not name.startswith(_HEADS)]:
        raise _misfit(checkpoint, f"{unused[0]} has no place in it")

    # nnU-Net puts the skip after the upsampled features, and segattn puts it before them.
    for level in network.decoder:
        weight = level.get_parameter("block.first.0.weight")
        weight.copy_(weight.roll(weight.shape[1] // 2, 1))
    for parameter in network.heads.parameters():
        parameter.copy_(parameter[outputs])


def _reoriented(kernel: Tensor, axes: Axes) -> Tensor:
    turned = kernel.permute(0, 1, *(2 + source for source in axes.patch_sources))
    return turned.flip([2 + axis for axis in axes.reversed_in_patch])


def _layers(network: UNet) -> Iterator[tuple[str, nn.Module]]:
    """Each layer that has weights, with its name in nnU-Net."""
    yield from _units("encoder.stem.convs.{}", network.stem)
    for level, blocks in enumerate(network.encoder):
        if network.variant.encoder == "plain":
            yield from _units(f"encoder.stages.{level}.0.convs.{{}}", blocks)
            continue
        for index, block in enumerate(blocks.children()):
            yield from _residual_layers(f"encoder.stages.{level}.blocks.{index}", block)
    # nnU-Net counts the decoder's levels from the coarsest.
    for stage, joining in enumerate(reversed(network.decoder)):
        yield f"decoder.transpconvs.{stage}", joining.get_submodule("up")
        yield from _units(f"decoder.stages.{stage}.convs.{{}}", joining.get_submodule("block"))
    yield f"{_HEADS}{len(network.decoder) - 1}", network.heads[0]


def _residual_layers(name: str, block: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    yield from _units(f"{name}.conv1", block.get_submodule("first"))
    yield from _units(f"{name}.conv2", block.get_submodule("second"))
    # A projection comes after the pooling, if there is any.
    shortcut = block.get_submodule("shortcut")
    yield from _units(f"{name}.skip.{len(list(shortcut.children())) - 2}", shortcut)


def _units(name: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """A module's convolutions and norms, which alternate. The number of each pair fills the braces of `name`."""
    weighted = [layer for layer in module.modules() if list(layer.parameters(recurse=False))]
    for index, (conv, norm) in enumerate(zip(weighted[::2], weighted[1::2], strict=True)):
        yield f"{name.format(index)}.conv", conv
        yield f"{name.format(index)}.norm", norm


def _misfit(checkpoint: Checkpoint, detail: str) -> InputError:
    return InputError(
        f"The weights do not fit the network of plans.json and dataset.json: {detail}.",
        f"If the trainer {checkpoint.trainer} builds an architecture of its own, segattn cannot import it.",
        checkpoint.file,
    )
