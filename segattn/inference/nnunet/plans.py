"""What an nnU-Net `plans.json` says of one configuration. All axes here are in nnU-Net's own order."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from segattn.config.plan import Normalization, Scaling, Window
from segattn.errors import InputError, unknown_name
from segattn.runtime.limits import reading_json

_ENCODERS = {"PlainConvUNet": "plain", "ResidualEncoderUNet": "resenc"}
_ACTIVATIONS = {"LeakyReLU": "leaky_relu", "ReLU": "relu"}
_NORMS = [f"{kind}Norm{dim}d" for kind in ("Instance", "Batch") for dim in (2, 3)]
# These arguments of a network have to keep their usual values, since its weights would not show a change.
_USUAL = {"nonlin_first": False, "eps": 1e-5, "negative_slope": 0.01}
# By resampling function, the order of the spline with which it resamples a scan unless it is given another.
_SPLINE_ORDERS = {"resample_data_or_seg_to_shape": 3, "resample_torch_fornnunet": 1}
_SMALLEST_STD = 1e-8
_USE_NNUNET = "Predict with nnU-Net itself."


class Configuration(BaseModel):
    """One configuration, with what it needs from the rest of the plans.

    Attributes:
        transpose_forward: For each of nnU-Net's axes, the axis of the array that its reader gave.
        median_spacing: That of the training scans.
        strides: Those of every level, including the first.
        encoder_depths: Each level's convolutions in a plain encoder, and its blocks in a residual one.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    reader: str
    transpose_forward: tuple[int, int, int]
    median_spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    spacing: list[PositiveFloat]
    patch_size: Annotated[list[PositiveInt], Field(min_length=2, max_length=3)]
    batch_size: PositiveInt
    normalization: list[Normalization]
    spline_order: Literal[1, 3]
    nearest_slices: bool
    encoder: str
    activation: str
    widths: list[int]
    kernels: list[list[int]]
    strides: Annotated[list[list[int]], Field(min_length=2)]
    encoder_depths: list[int]
    decoder_depths: list[int]

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        lengths = {len(self.spacing), *map(len, [self.patch_size, *self.kernels, *self.strides])}
        if len(lengths) > 1 or sorted(self.transpose_forward) != [0, 1, 2]:
            raise ValueError("the axes do not agree")
        if max(self.strides[0]) > 1:
            raise _unsupported("stride of the first level", self.strides[0])
        if self.encoder == "plain" and any(depth % 2 for depth in self.encoder_depths):
            raise _unsupported("odd number of convolutions in the encoder's levels", self.encoder_depths)
        return self


def read_configuration(file: Path, name: str) -> Configuration:
    """The configuration of this name, from plans in either of nnU-Net v2's formats."""
    cause = "These are not whole plans of nnU-Net v2."
    with reading_json(file, cause, "Copy the file again from where the model was trained.") as plans:
        try:
            return _configuration(plans, _inherited(plans["configurations"], name))
        except InputError as error:
            raise InputError(error.problem.cause, error.problem.remedy, file) from None


def _inherited(configurations: dict[str, Any], name: str) -> dict[str, Any]:
    """A configuration's keys over those of its ancestors."""
    if name not in configurations:
        raise unknown_name("configuration", name, configurations)
    own = configurations[name]
    others = {key: value for key, value in configurations.items() if key != name}
    return (_inherited(others, own["inherits_from"]) if "inherits_from" in own else {}) | own


def _configuration(plans: dict[str, Any], chosen: dict[str, Any]) -> Configuration:
    if previous := chosen.get("previous_stage"):
        cause = f"This is the second stage of a cascade, which needs the masks of {previous!r} as its input."
        raise InputError(cause, "Import a configuration that stands alone, such as 3d_fullres or 3d_lowres.")
    _require("preprocessor", chosen["preprocessor_name"], ["DefaultPreprocessor"])
    _require("label manager", plans.get("label_manager", "LabelManager"), ["LabelManager"])
    statistics = plans.get("foreground_intensity_properties_per_channel", {})
    schemes = enumerate(zip(chosen["normalization_schemes"], chosen["use_mask_for_norm"], strict=True))
    return Configuration(
        reader=plans["image_reader_writer"],
        transpose_forward=plans["transpose_forward"],
        median_spacing=plans["original_median_spacing_after_transp"],
        normalization=[_scheme(name, masked, statistics.get(str(index))) for index, (name, masked) in schemes],
        **{key: chosen[key] for key in ("spacing", "patch_size", "batch_size")},
        **_resampling(chosen),
        **_network(chosen.get("architecture") or _architecture_of_old_plans(chosen), len(chosen["patch_size"])),
    )


def _scheme(name: str, masked: bool, statistics: Any) -> Normalization:
    if name == "CTNormalization":
        low, high, mean, std = (statistics[key] for key in ("percentile_00_5", "percentile_99_5", "mean", "std"))
        return Window(kind="ct", low=low, high=high, mean=mean, std=max(std, _SMALLEST_STD))
    others: dict[str, Normalization] = {
        "ZScoreNormalization": Scaling(kind="zscore_masked" if masked else "zscore_all"),
        "RescaleTo01Normalization": Scaling(kind="rescale"),
        "RGBTo01Normalization": Window(kind="fixed", low=0, high=255, mean=0, std=255),
        "NoNormalization": Scaling(kind="none"),
    }
    return others[_require("normalisation", name, ["CTNormalization", *others])]


def _resampling(chosen: dict[str, Any]) -> dict[str, Any]:
    keys = ("resampling_fn_data", "resampling_fn_probabilities")
    function, _ = (_require("resampling", chosen[key], list(_SPLINE_ORDERS)) for key in keys)
    scan, scores = (chosen[f"{key}_kwargs"] for key in keys)
    separate = _require("force_separate_z", scan["force_separate_z"], [None, False])
    _require("force_separate_z of the probabilities", scores["force_separate_z"], [separate])
    _require("order of the probabilities' resampling", scores.get("order", 1), [1])
    for arguments in (scan, scores):
        _require("order_z", arguments.get("order_z", 0), [0])
    order = _require("order of the resampling", scan.get("order", _SPLINE_ORDERS[function]), [1, 3])
    return {"spline_order": order, "nearest_slices": separate is None}


def _network(architecture: dict[str, Any], dim: int) -> dict[str, Any]:
    name = _require("architecture", _class_name(architecture["network_class_name"]), list(_ENCODERS))
    arguments = architecture["arch_kwargs"]
    _require("norm", _class_name(arguments["norm_op"]), _NORMS)
    activation = _require("activation", _class_name(arguments["nonlin"]), list(_ACTIVATIONS))
    given = arguments | (arguments.get("norm_op_kwargs") or {}) | (arguments.get("nonlin_kwargs") or {})
    for key, usual in _USUAL.items():
        _require(key, given.get(key, usual), [usual])
    levels = arguments["n_stages"]
    depths = arguments["n_conv_per_stage" if name == "PlainConvUNet" else "n_blocks_per_stage"]
    return {
        "encoder": _ENCODERS[name],
        "activation": _ACTIVATIONS[activation],
        "widths": _listed(arguments["features_per_stage"], levels),
        "kernels": [_listed(kernel, dim) for kernel in _listed(arguments["kernel_sizes"], levels)],
        "strides": [_listed(stride, dim) for stride in _listed(arguments["strides"], levels)],
        "encoder_depths": _listed(depths, levels),
        "decoder_depths": _listed(arguments["n_conv_per_stage_decoder"], levels - 1),
    }


def _architecture_of_old_plans(chosen: dict[str, Any]) -> dict[str, Any]:
    """The entry `architecture`, for plans that were written before nnU-Net had it."""
    depths = chosen["n_conv_per_stage_encoder"]
    first, widest = chosen["UNet_base_num_features"], chosen["unet_max_num_features"]
    arguments = {
        "n_stages": len(depths),
        "features_per_stage": [min(first << level, widest) for level in range(len(depths))],
        "kernel_sizes": chosen["conv_kernel_sizes"],
        "strides": chosen["pool_op_kernel_sizes"],
        "n_conv_per_stage": depths,
        "n_blocks_per_stage": depths,
        "n_conv_per_stage_decoder": chosen["n_conv_per_stage_decoder"],
        "norm_op": "InstanceNorm3d",
        "nonlin": "LeakyReLU",
    }
    return {"network_class_name": chosen["UNet_class_name"], "arch_kwargs": arguments}


def _listed(value: Any, count: int) -> Any:
    return [value] * min(count, 100) if isinstance(value, int) else value


def _class_name(path: str | None) -> str:
    return str(path).rpartition(".")[2]


def _require(what: str, value: Any, known: list[Any]) -> Any:
    if value not in known:
        raise _unsupported(what, value, f"It knows {', '.join(map(str, known))}. ")
    return value


def _unsupported(what: str, value: object, known: str = "") -> InputError:
    return InputError(f"segattn cannot import a model with the {what} {value!r}.", known + _USE_NNUNET)
