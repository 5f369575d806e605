"""The schema of a plan, as `plan.json` and a model store it."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from segattn.config.schema import Section
from segattn.errors import InputError
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels

Axis = Annotated[int, Field(ge=0, le=2)]
Dim = Annotated[int, Field(ge=2, le=3)]
Spacing = Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)]
Extremes = list[tuple[float, float]]
Widths = Annotated[list[Annotated[int, Field(gt=0, le=4096)]], Field(min_length=2, max_length=10)]


class ZScore(Section):
    """Scale each scan by its own mean and standard deviation."""

    kind: Literal["zscore"] = "zscore"


class Window(Section):
    """Clip, then scale alike in every scan, so that HU ("ct"), uptake ("suv") or other values keep their meaning.

    A "mixed" window is in HU, and only for the scans that are CTs. Any other is scaled as by `ZScore`.
    """

    kind: Literal["ct", "suv", "fixed", "mixed"]
    low: float
    high: float
    mean: float
    std: PositiveFloat

    @model_validator(mode="after")
    def _require_a_window(self) -> Self:
        if self.low > self.high:
            raise InputError(f"The window runs from {self.low:g} down to {self.high:g}.", "Swap `low` and `high`.")
        return self


class Scaling(Section):
    """The normalisations of nnU-Net that depend on no training data.

    "zscore_all" takes the mean and deviation of all of a scan's voxels. "zscore_masked" takes those of the non-zero
    region with its holes, and leaves the rest at zero. "rescale" maps the extremes to 0 and 1. "none" does nothing.
    """

    kind: Literal["zscore_all", "zscore_masked", "rescale", "none"]


Normalization = Annotated[ZScore | Window | Scaling, Field(discriminator="kind")]


class NnUNetRules(Section):
    """How a model from nnU-Net meets a scan. docs/nnunet.md has the steps that differ from segattn's own.

    Attributes:
        reversed_axes: The axes along which nnU-Net counted voxels from the other end.
        spline_order: That of the scan's resampling: 1 is linear, and 3 is cubic.
        nearest_slices: Whether thick slices are repeated or dropped, and not interpolated.
    """

    reversed_axes: list[Axis]
    spline_order: Literal[1, 3]
    nearest_slices: bool


class Plan(Section):
    """How scans are prepared and how large the network is. Axes are canonical: 0 is R, 1 is A, 2 is S.

    A 2D plan has a `slice_axis`, which is never resampled, and its patch, kernels and strides leave that axis out.
    `calibrated` is false where `spacing_mm` counts pixels, and None in a plan of format 1, which does not say.
    `overlapping` is true where each label is predicted on its own. `suv` is true where the training scans were
    in SUV, so that prediction converts a PET series too. `fixed_window` is true where the network takes no other
    size than the patch. `nnunet` is set in a model that was imported from nnU-Net, or fine-tuned from one.
    """

    dim: Dim
    channels: list[str]
    labels: dict[str, list[int]]
    overlapping: bool = False
    normalization: list[Normalization]
    suv: bool = False
    spacing_mm: Spacing
    calibrated: bool | None = None
    slice_axis: Axis | None
    patch_voxels: list[PositiveInt]
    fixed_window: bool = False
    batch_size: PositiveInt
    widths: Widths
    kernels: list[list[PositiveInt]]
    strides: list[list[PositiveInt]]
    mirror_axes: list[Axis]
    nnunet: NnUNetRules | None = None
    reasons: dict[str, str] = {}

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if len(self.patch_voxels) != self.dim or (self.slice_axis is None) != (self.dim == 3):
            raise InputError(f"The patch and the slice axis do not suit a {self.dim}D plan.")
        return self

    @property
    def label_map(self) -> LabelMap:
        return (OverlappingLabels if self.overlapping else LabelMap).parse(self.labels)

    @property
    def axes(self) -> list[int]:
        """The canonical axes that the network sees."""
        return [axis for axis in range(3) if axis != self.slice_axis]

    @property
    def window_voxels(self) -> tuple[int, ...]:
        """The patch's size along all three axes, which is 1 along the slice axis."""
        sizes = dict(zip(self.axes, self.patch_voxels, strict=True))
        return tuple(sizes.get(axis, 1) for axis in range(3))

    @property
    def blends_logits(self) -> bool:
        """Whether windows, folds and mirrorings are averaged before the softmax or the sigmoid, and not after."""
        return self.nnunet is not None

    @property
    def patch_mirror_axes(self) -> list[int]:
        """The mirror axes, counted among the axes of a patch."""
        return [index for index, axis in enumerate(self.axes) if axis in self.mirror_axes]


def label_settings(plan: Plan) -> dict[str, object]:
    """The settings that give a plan's labels."""
    return {"labels": plan.labels, "overlaps": "keep" if plan.overlapping else "smaller"}


class TrainingRanges(Section):
    """The minimum and maximum over the training scans, by which prediction notices a scan that is unlike them.

    Attributes:
        spacing_mm: For each canonical axis.
        low: For each channel, of a scan's 1st percentile. This and the next two are empty if they are unknown.
        high: Likewise of its 99th.
        spread: Likewise of the distance between the two.
    """

    spacing_mm: Extremes
    low: Extremes
    high: Extremes
    spread: Extremes
