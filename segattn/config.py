"""The schemas of the settings and of the plan. docs/settings.md describes every key."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from segattn.errors import InputError, Location, unknown_name
from segattn.gates import list_gates
from segattn.labels import LabelMap

T = TypeVar("T")
Axis = Annotated[int, Field(ge=0, le=2)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=1 << 32)]
Listed = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
Widths = Annotated[list[Annotated[int, Field(gt=0, le=4096)]], Field(min_length=2, max_length=10)]
DeviceName = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32"]
Optimizer = Literal["muon", "sgd"]
GridMismatch = Literal["refuse", "resample", "trust"]

_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(sec|min|s|m|h|d)\s*"


def parse_duration(text: str) -> float:
    """The seconds in "90s", "10m" or "1h30m"."""
    text = text.strip().lower()
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if not re.fullmatch(f"({_DURATION_PART})+", text) or not seconds:
        raise ValueError("give a duration with its unit, such as 90s, 10m or 2h")
    return seconds


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]


def gate_names(*descriptions: str | list[str]) -> list[str]:
    """The gates in descriptions such as "attention+se", or in lists of those, in order and without `none`."""
    chains = (chain for item in descriptions for chain in ([item] if isinstance(item, str) else item))
    return [name for chain in chains for name in map(str.strip, chain.split("+")) if name != "none"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return values


S = TypeVar("S", bound=Section)


def validated(schema: type[S], values: Mapping[str, Any], file: Location = None) -> S:
    """An instance of the schema, or a refusal that names a key at fault."""
    try:
        return schema.model_validate(values)
    except InputError as error:
        raise InputError(error.problem.cause, error.problem.remedy, file) from None
    except ValidationError as error:
        # Of a union's branches, the one that got furthest says most.
        first = max(error.errors(), key=lambda found: len(found["loc"]))
        key = ".".join(str(part) for part in first["loc"] if part != "str" and "[" not in str(part))
        rule = first["msg"].removeprefix("Value error, ")
        found = "is missing" if first["type"] == "missing" else f"cannot be {str(first['input'])[:80]!r}"
        raise InputError(f"`{key}` {found}.", f"{rule[0].upper()}{rule[1:]}.", file) from None


class NetworkSettings(Section):
    """The variants of the U-Net."""

    gate_options: dict[str, dict[str, JsonValue]] = {}
    norm: Literal["batch", "instance", "group"] = "batch"
    activation: Literal["relu", "leaky_relu"] = "relu"
    encoder: Literal["plain", "residual"] = "plain"
    encoder_blocks: Annotated[int, Field(ge=1, le=16)] = 1
    block_gate: str = "none"
    placement: Literal["standard", "pre", "post", "identity", "convolution"] = "standard"
    head: Literal["single", "deep", "fused"] = "single"
    downsampling: Literal["strided", "max_pool"] = "strided"
    upsampling: Literal["transposed", "linear"] = "transposed"
    conv_bias: bool = False
    gating_signal: bool = False
    init: Literal["default", "he"] = "default"

    @model_validator(mode="after")
    def _require_a_place_for_the_gate(self) -> Self:
        if self.placement == "identity" and self.encoder != "residual":
            raise InputError("Plain blocks have no identity path to gate.", "Set network.encoder=residual.")
        if self.placement == "convolution" and self.block_gate != "sk":
            raise InputError("Only `sk` can replace a convolution.", "Set network.block_gate=sk.")
        if self.placement != "standard" and not gate_names(self.block_gate):
            raise InputError("network.placement is set, but the blocks have no gate.", "Set network.block_gate too.")
        return self


class TrainingSettings(Section):
    """The recipe. What is None here, the planner fills in."""

    optimizer: Optimizer = "muon"
    learning_rate: PositiveFloat | None = None
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    foreground_fraction: Fraction = 0.5
    augmentation: Annotated[float, Field(ge=0, le=3)] | None = None
    postprocessing: Literal["auto", "none"] = "auto"
    precision: Precision = "auto"
    channels_last: bool | None = None
    workers: NonNegativeInt | None = None
    checkpoint_every: Duration = "3m"


class ZScore(Section):
    """Each scan by its own mean and deviation."""

    kind: Literal["zscore"] = "zscore"


class Window(Section):
    """Clip, then scale alike in every scan, so that HU ("ct") or uptake ("suv") keep their physical meaning."""

    kind: Literal["ct", "suv"]
    low: float
    high: float
    mean: float
    std: PositiveFloat

    @model_validator(mode="after")
    def _require_a_window(self) -> Self:
        if self.low > self.high:
            raise InputError(f"The window runs from {self.low:g} down to {self.high:g}.", "Swap `low` and `high`.")
        return self


Normalization = Annotated[ZScore | Window, Field(discriminator="kind")]


class PlanSettings(Section):
    """The fields of the plan that the user has fixed."""

    spacing_mm: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)] | None = None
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

    gate: str | list[str] = "attention"
    dim: Annotated[int, Field(ge=2, le=3)] | None = None
    time: Duration | None = None
    steps: PositiveInt | None = None
    seed: Seed = 0
    device: DeviceName = "auto"
    devices: PositiveInt | None = None
    nodes: PositiveInt | None = None
    init: str | None = None
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    fold: NonNegativeInt | Literal["all"] | None = None
    splits: str | None = None
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.15
    split_seed: Seed = 0
    labels: dict[str, Listed[int]] | None = None
    grid_mismatch: GridMismatch = "refuse"
    tolerance_mm: Annotated[float, Field(ge=0)] = 2.0
    image_patterns: Listed[str] = []
    label_pattern: str | None = None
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
        return None if self.labels is None else LabelMap.parse(self.labels)

    def given(self) -> dict[str, Any]:
        """By dotted key, the settings that have been set, as opposed to left at their defaults."""
        values = self.model_dump(mode="json", exclude_unset=True)
        for section in values.keys() & {"plan", "network", "training"}:
            values |= {f"{section}.{key}": value for key, value in values.pop(section).items()}
        return values


class Plan(Section):
    """How scans are prepared and how large the network is. Axes are canonical: 0 is R, 1 is A, 2 is S.

    A 2D plan has a `slice_axis`, which is never resampled, and its patch, kernels and strides leave that axis out.
    """

    dim: Annotated[int, Field(ge=2, le=3)]
    channels: list[str]
    labels: dict[str, list[int]]
    normalization: list[Normalization]
    spacing_mm: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)]
    slice_axis: Axis | None
    patch_voxels: list[PositiveInt]
    batch_size: PositiveInt
    widths: Widths
    kernels: list[list[PositiveInt]]
    strides: list[list[PositiveInt]]
    mirror_axes: list[Axis]
    reasons: dict[str, str] = {}

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if len(self.patch_voxels) != self.dim or (self.slice_axis is None) != (self.dim == 3):
            raise InputError(f"The patch and the slice axis do not suit a {self.dim}D plan.")
        return self

    @property
    def label_map(self) -> LabelMap:
        return LabelMap.parse(self.labels)

    @property
    def axes(self) -> list[int]:
        """The canonical axes that the network sees."""
        return [axis for axis in range(3) if axis != self.slice_axis]

    @property
    def window_voxels(self) -> tuple[int, ...]:
        """The patch as a box in the volume."""
        sizes = dict(zip(self.axes, self.patch_voxels, strict=True))
        return tuple(sizes.get(axis, 1) for axis in range(3))

    @property
    def patch_mirror_axes(self) -> list[int]:
        """The mirror axes, counted among the axes of a patch."""
        return [index for index, axis in enumerate(self.axes) if axis in self.mirror_axes]


class TrainingRanges(Section):
    """The least and the most that the training scans showed, by which prediction notices a stranger.

    Attributes:
        spacing_mm: For each canonical axis.
        low: For each channel, of a scan's 1st percentile.
        high: Likewise of its 99th.
        spread: Likewise of the distance between the two.
    """

    spacing_mm: list[tuple[float, float]]
    low: list[tuple[float, float]]
    high: list[tuple[float, float]]
    spread: list[tuple[float, float]]
