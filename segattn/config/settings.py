"""What a user can ask for. docs/settings.md describes every key."""

import os
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from segattn.config.duration import Duration
from segattn.config.label_styles import ColourText, LabelCode
from segattn.config.plan import Axis, Dim, Normalization, Spacing, Widths
from segattn.config.schema import Section
from segattn.errors import InputError, unknown_name
from segattn.gates import as_registered, list_gates
from segattn.runtime.choices import (
    DeviceName,
    GridMismatch,
    MissingMasks,
    Overlaps,
    Precision,
    SpacingFrom,
    WindowChoice,
)
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels
from segattn.volumes.sizes import parse_voxel_size

T = TypeVar("T")
PathText = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
GateName = Annotated[str, AfterValidator(as_registered)]
Seed = Annotated[int, Field(ge=0, lt=1 << 32)]
# A list, for which a single value may stand.
Listed = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
Count = Annotated[int, Field(ge=1, le=16)]
Optimizer = Literal["muon", "sgd"]
DEFAULT_LOSS = "dice_ce"
# How release 0.1.0 read every dataset. What it stored goes on in this way, since its plans and splits depend on it.
FORMAT_1_READING = {"spacing_from": "affine", "group_by_name": False, "suv": False}


def gate_names(*descriptions: str | list[str]) -> list[str]:
    """The gates in descriptions such as "attention+se", or in lists of those, in order and without `none`."""
    chains = (chain for item in descriptions for chain in ([item] if isinstance(item, str) else item))
    return [name for chain in chains for name in map(str.strip, as_registered(chain).split("+")) if name != "none"]


class NetworkSettings(Section):
    """The architecture with its options, and then the variants of the U-Net."""

    architecture: Literal["unet"] | str = "unet"
    options: dict[str, JsonValue] = {}
    gate_options: dict[GateName, dict[str, JsonValue]] = {}
    gate_start: Literal["full", "identity"] = "full"
    norm: Literal["batch", "instance", "group"] = "batch"
    activation: Literal["relu", "leaky_relu"] = "relu"
    encoder: Literal["plain", "residual", "resenc"] = "plain"
    encoder_blocks: Count | list[Count] = 1
    decoder_convolutions: Count | list[Count] = 2
    block_gate: GateName = "none"
    placement: Literal["standard", "pre", "post", "identity", "convolution"] = "standard"
    head: Literal["single", "deep", "fused"] = "single"
    downsampling: Literal["strided", "max_pool"] = "strided"
    reversed_axes: list[Axis] = []
    upsampling: Literal["transposed", "linear"] = "transposed"
    conv_bias: bool = False
    gating_signal: bool = False
    init: Literal["default", "he"] = "default"

    @model_validator(mode="after")
    def _require_a_place_for_the_gate(self) -> Self:
        if self.placement == "identity" and self.encoder == "plain":
            raise InputError("Plain blocks have no identity path to gate.", "Set network.encoder=residual.")
        if self.placement == "convolution" and self.block_gate != "sk":
            raise InputError("Only `sk` can replace a convolution.", "Set network.block_gate=sk.")
        if self.placement != "standard" and not gate_names(self.block_gate):
            raise InputError("network.placement is set, but the blocks have no gate.", "Set network.block_gate too.")
        return self

    def variant(self) -> dict[str, Any]:
        return self.model_dump(exclude={"architecture", "options"})


class TrainingSettings(Section):
    """The recipe. The planner fills in the rates and the augmentation where they are None."""

    optimizer: Optimizer = "muon"
    learning_rate: PositiveFloat | None = None
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    loss: Literal["dice_ce"] | str = DEFAULT_LOSS
    loss_options: dict[str, JsonValue] = {}
    foreground_fraction: Annotated[float, Field(ge=0, le=1)] = 0.5
    missed_label_weight: Annotated[float, Field(ge=0)] = 0.0
    augmentation: Annotated[float, Field(ge=0, le=3)] | None = None
    transforms: Listed[str] = []
    transform_options: dict[str, dict[str, JsonValue]] = {}
    postprocessing: Literal["auto", "none"] = "auto"
    windows: WindowChoice = "auto"
    precision: Precision = "auto"
    channels_last: bool | None = None
    workers: NonNegativeInt | None = None
    checkpoint_every: Duration = "3m"


class PlanSettings(Section):
    """The fields of the plan that the user has fixed."""

    spacing_mm: Spacing | None = None
    slice_axis: Axis | None = None
    patch_voxels: Annotated[list[PositiveInt], Field(min_length=2, max_length=3)] | None = None
    batch_size: PositiveInt | None = None
    widths: Widths | None = None
    kernels: list[Listed[PositiveInt]] | None = None
    strides: list[Listed[PositiveInt]] | None = None
    mirror_axes: Listed[Axis] | None = None
    normalization: Listed[Literal["ct", "suv", "zscore"] | Normalization] | None = None


class Settings(Section):
    """Everything that a user can set for a run."""

    gate: GateName | list[GateName] = "attention"
    dim: Dim | None = None
    time: Duration | None = None
    steps: PositiveInt | None = None
    seed: Seed = 0
    device: DeviceName = "auto"
    devices: PositiveInt | None = None
    nodes: PositiveInt | None = None
    init: PathText | None = None
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    fold: NonNegativeInt | Literal["all"] | None = None
    splits: PathText | None = None
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.15
    split_seed: Seed = 0
    labels: dict[str, Listed[int]] | None = None
    structures: dict[str, Listed[str]] | None = None
    missing_masks: MissingMasks = "auto"
    overlaps: Overlaps = "smaller"
    mask_threshold: PositiveFloat | None = None
    grid_mismatch: GridMismatch = "refuse"
    spacing_mm: Annotated[list[float], BeforeValidator(parse_voxel_size)] | None = None
    spacing_from: SpacingFrom = "auto"
    group_by_name: bool = True
    suv: bool = True
    tolerance_mm: Annotated[float, Field(ge=0)] = 2.0
    image_patterns: Listed[str] = []
    label_pattern: str | None = None
    colours: dict[str, ColourText] = {}
    codes: dict[str, LabelCode] = {}
    plan: PlanSettings = PlanSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if self.time and self.steps:
            raise InputError("Both a time and a number of steps are set.", "Give one of --time and --steps.")
        if self.fold == "all" and (self.folds or self.splits):
            raise InputError("--fold all trains one model on every case.", "Leave out --folds and --splits.")
        if self.folds == 1 and not self.splits:
            raise InputError("Cross-validation needs at least two folds.", "Raise --folds, or leave it out.")
        available = list_gates()
        for name in gate_names(self.gate, self.network.block_gate, *self.network.gate_options):
            if name not in available:
                raise unknown_name("gate", name, available)
        if self.label_map and not self.label_map.classes:
            raise InputError("The `labels` setting names no class.", "Name one, as in {tumour: 1}.")
        return self

    @property
    def has_folds(self) -> bool:
        return bool(self.folds or self.splits or isinstance(self.fold, int))

    @property
    def label_map(self) -> LabelMap | None:
        return None if self.labels is None else self.label_kind.parse(self.labels)

    @property
    def label_kind(self) -> type[LabelMap]:
        return OverlappingLabels if self.overlaps == "keep" else LabelMap

    def labels_for(self, declared: LabelMap | None) -> LabelMap | None:
        """The labels of the task: those that are set, or else those that a dataset declares."""
        return self.label_map or (declared and self.label_kind.parse(declared.declaration()))

    def given(self) -> dict[str, Any]:
        """By dotted key, the settings that have been set, as opposed to left at their defaults."""
        values = self.model_dump(mode="json", exclude_unset=True)
        for section in values.keys() & {"plan", "network", "training"}:
            values |= {f"{section}.{key}": value for key, value in values.pop(section).items()}
        return values
