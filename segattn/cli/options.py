"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from segattn.runtime.choices import DeviceName, PredictionPrecision, WindowChoice

PAUSED = 75

Repeatable = Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Inputs:
    image: Repeatable = ()
    """Where the images lie under the folder, such as 't1={case}/*_t1.nii.gz'. Repeat it for each channel."""
    label: str | None = None
    """Where the labels lie, such as '{case}/seg.nii.gz', or '{case}/masks/{label}.nii.gz' for one file an organ."""
    spacing_mm: str | None = None
    """The size of the voxels in mm, such as 0.2 or 1.5x1.5x10, in the files' own order of axes. It outranks them."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Configuration:
    config: str | None = None
    """A YAML file of settings, or a preset's name."""
    set: Repeatable = ()
    """One setting as KEY=VALUE, such as network.norm=group. Repeat it for more."""

    def keywords(self, inputs: Inputs | None = None) -> dict[str, Any]:
        """These options, and any of the inputs, as the functions take them."""
        from segattn.config.files import parse_overrides

        return {"config": self.config, "overrides": parse_overrides(self.set)} | (vars(inputs) if inputs else {})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Training(Configuration):
    gate: str | None = None
    """A gate (attention by default), a chain such as attention+se, or one for each skip as [none,attention,se]."""
    dim: int | None = None
    """2 trains on slices, 3 on volumes. By default it follows the data."""
    time: str | None = None
    """The wall clock for the whole run, such as 90s, 10m or 2h."""
    steps: int | None = None
    """A number of steps instead of a time."""
    seed: int | None = None
    """Seeds the weights and the samples."""
    folds: int | None = None
    """Cross-validate in this many folds, each with the whole budget. The model is their ensemble."""
    fold: str | None = None
    """Train only this fold, counted from 0, so that several jobs can share a run. all trains on every case."""
    splits: str | None = None
    """nnU-Net's splits_final.json, to take the folds from."""
    init: str | None = None
    """A model or a run to fine-tune."""
    device: DeviceName | None = None
    """Where to train. By default a GPU if there is one."""
    devices: int | None = None
    """How many devices to train on, on each node."""
    nodes: int | None = None
    """How many nodes, whose processes torchrun or Slurm starts."""
    cache: Path | None = None
    """Where preprocessed cases are kept. By default segattn/ in the user's cache folder."""

    def keywords(self, inputs: Inputs | None = None) -> dict[str, Any]:
        """`cache` is left out, since it is no setting."""
        keywords = vars(self) | super().keywords(inputs)
        del keywords["set"], keywords["cache"]
        if self.gate and set(self.gate) & set("[,"):
            keywords["gate"] = [name.strip(" '\"") for name in self.gate.strip("[] ").split(",")]
        return keywords


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Predicting:
    image: Repeatable = ()
    """Where the images lie under a folder, such as 't1={case}/*_t1.nii.gz'. Repeat it for each channel."""
    spacing_mm: str | None = None
    """The size of the voxels in mm, such as 0.2 or 1.5x1.5x10, in the files' own order of axes. It outranks them."""
    frames: bool = False
    """Take each 4D scan as a series in time, and write a 4D mask."""
    attention: bool = False
    """Also write the gates' maps."""
    probabilities: bool = False
    """Also write the class probabilities and their entropy."""
    report: bool = False
    """Also write report.html, with the cases worst first and pictures of the most doubtful."""
    tta: bool = False
    """Average over the mirrorings that training allowed."""
    device: DeviceName = "auto"
    """Where to predict."""
    engine: Literal["torch", "openvino"] = "torch"
    """openvino runs on a CPU, can compute in int8, and needs the extra [fast]."""
    precision: PredictionPrecision = "auto"
    """auto takes half precision where the device has it. int8 needs --engine openvino."""
    windows: WindowChoice = "auto"
    """auto takes the windows that the model records. overlapping takes half-patch steps, which is slower."""
    format: str | None = None
    """nifti, nrrd, slicer, mha, png or tiff; or seg or rtstruct for DICOM scans. By default it follows each scan's."""
    resume: bool = False
    """Skip the cases that are complete for this model, scan and options."""
    overwrite: bool = False
    """Replace earlier outputs."""
