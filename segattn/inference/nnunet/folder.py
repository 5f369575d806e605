"""From an nnU-Net folder to a model's description and its networks. No name of a dataset, case or file is kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from segattn.config import Plan
from segattn.config.plan import TrainingRanges
from segattn.config.schema import validated
from segattn.config.settings import NetworkSettings
from segattn.data.dataset_json import declared_channels
from segattn.errors import InputError, warn
from segattn.inference.model_folder import ModelSpec
from segattn.inference.nnunet.axes import Axes, find_axes
from segattn.inference.nnunet.checkpoints import Checkpoint, find_checkpoints
from segattn.inference.nnunet.labels import read_labels
from segattn.inference.nnunet.plans import Configuration, read_configuration
from segattn.inference.nnunet.weights import load_weights
from segattn.networks._interface import Network
from segattn.networks.unet import UNet
from segattn.runtime.limits import reading_json
from segattn.volumes.labels import LabelMap

_PLANS, _DATASET = "plans.json", "dataset.json"


def read_nnunet(
    folder: Path, like: Path | None, checkpoint_name: str, folds: Sequence[int | str]
) -> tuple[ModelSpec, dict[int, Network]]:
    """The description, and a network for each fold that is found. They are numbered anew from 0."""
    _require_files(folder)
    files = find_checkpoints(folder, checkpoint_name, folds)
    first = Checkpoint.read(files[0])
    configuration = read_configuration(folder / _PLANS, first.configuration)
    cause = "This is not a whole dataset.json of nnU-Net v2."
    with reading_json(folder / _DATASET, cause, "Copy it again from where the model was trained.") as dataset:
        labels, outputs = read_labels(dataset, first.labels, folder / _DATASET)
        channels, file_ending = list(declared_channels(dataset, folder / _DATASET)), str(dataset["file_ending"])
    axes = find_axes(configuration, like, file_ending, folder)
    spec = ModelSpec(
        gate="none",
        network=validated(NetworkSettings, _variant(configuration, axes, first), folder / _PLANS),
        plan=validated(Plan, _plan(configuration, axes, first, channels, labels), folder / _PLANS),
        ranges=_ranges(configuration, axes),
        folds=len(files) if len(files) > 1 else None,
    )
    networks = {}
    for fold, file in enumerate(files):
        checkpoint = Checkpoint.read(file) if fold else first
        if checkpoint.configuration != first.configuration:
            cause = f"This fold is of {checkpoint.configuration!r}, and the first is of {first.configuration!r}."
            raise InputError(cause, "Choose the folds of one configuration with --fold.", file)
        networks[fold] = spec.build_network().eval()
        load_weights(cast(UNet, networks[fold]), checkpoint, axes, outputs)
    if first.trainer != "nnUNetTrainer":
        cause = f"The trainer was {first.trainer}, and segattn takes the network to be that of {_PLANS}."
        warn(cause, "If that trainer changes the network, compare a mask with nnU-Net's.", severity="note")
    return spec, networks


def _require_files(folder: Path) -> None:
    if (folder / "plans.pkl").exists():
        raise InputError("This is a model of nnU-Net v1.", "Only those of v2 can be imported.", folder)
    for name in (_PLANS, _DATASET):
        if not (folder / name).is_file():
            inner = [path.parent.name for path in sorted(folder.glob(f"*/{_PLANS}"))]
            example = ", ".join(inner) or "nnUNetTrainer__nnUNetPlans__3d_fullres"
            remedy = f"Give the folder that holds {_PLANS}, {_DATASET} and fold_*/, such as {example}."
            raise InputError(f"There is no {name} here.", remedy, folder)


def _variant(configuration: Configuration, axes: Axes, checkpoint: Checkpoint) -> dict[str, Any]:
    """The weights tell the norm and the biases, since nnU-Net's trainer for batch norm overrides the plans."""
    per_block = 2 if configuration.encoder == "plain" else 1
    return {
        "norm": "batch" if any(name.endswith(".running_mean") for name in checkpoint.weights) else "instance",
        "conv_bias": any(name.endswith(".conv.bias") for name in checkpoint.weights),
        "activation": configuration.activation,
        "encoder": configuration.encoder,
        "encoder_blocks": [depth // per_block for depth in configuration.encoder_depths],
        "decoder_convolutions": configuration.decoder_depths[::-1],
        "reversed_axes": axes.reversed_in_patch,
    }


def _plan(
    configuration: Configuration, axes: Axes, checkpoint: Checkpoint, channels: list[str], labels: LabelMap
) -> dict[str, Any]:
    mirrored = zip(axes.of_patch, axes.patch_sources, strict=True)
    rules = configuration.model_dump(include={"spline_order", "nearest_slices"})
    return {
        "dim": axes.dim,
        "channels": channels,
        "labels": labels.declaration(),
        "overlapping": labels.overlapping,
        "normalization": configuration.normalization,
        "suv": any("suv" in name.lower() for name in channels),
        "spacing_mm": _spacings(configuration, axes)[0],
        "calibrated": not _counts_pixels(configuration),
        "slice_axis": axes.slice_axis,
        "patch_voxels": axes.in_patch(configuration.patch_size),
        "batch_size": configuration.batch_size,
        "widths": configuration.widths,
        "kernels": list(map(axes.in_patch, configuration.kernels)),
        "strides": list(map(axes.in_patch, configuration.strides[1:])),
        "mirror_axes": [axis for axis, source in mirrored if source in checkpoint.mirror_axes],
        "nnunet": {"reversed_axes": axes.reversed, **rules},
    }


def _ranges(configuration: Configuration, axes: Axes) -> TrainingRanges:
    """nnU-Net records a typical spacing, and the intensities of the labelled voxels alone, which say too little."""
    spacings = [(min(pair), max(pair)) for pair in zip(*_spacings(configuration, axes), strict=True)]
    return TrainingRanges(spacing_mm=spacings, low=[], high=[], spread=[])


def _spacings(configuration: Configuration, axes: Axes) -> tuple[list[float], list[float]]:
    """In canonical order, the spacing at which the network works, and the median one of the training scans."""
    median = [1.0] * 3 if _counts_pixels(configuration) else list(configuration.median_spacing)
    return axes.canonical([median[0], *configuration.spacing][-3:]), axes.canonical(median)


def _counts_pixels(configuration: Configuration) -> bool:
    """nnU-Net gives no size to a picture, nor to a TIFF stack without a spacing file."""
    unsized_stacks = configuration.reader == "Tiff3DIO" and set(configuration.median_spacing) == {1}
    return unsized_stacks or configuration.reader == "NaturalImage2DIO"
