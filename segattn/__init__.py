"""Medical image segmentation with Attention U-Nets and pluggable gates.

The names in `__all__` are the public API; everything else is internal. Each is imported on first use, so that
`import segattn` costs nothing and prediction never pays for Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from segattn.data.check import CheckReport as CheckReport
    from segattn.data.phantoms import make_phantoms as make_phantoms
    from segattn.errors import InputError as InputError
    from segattn.errors import InputWarning as InputWarning
    from segattn.errors import TrainingError as TrainingError
    from segattn.evaluation.comparison import Comparison as Comparison
    from segattn.evaluation.explanation import Explanation as Explanation
    from segattn.evaluation.selection import Selection as Selection
    from segattn.evaluation.summary import Evaluation as Evaluation
    from segattn.gates import create_gate as create_gate
    from segattn.gates import list_gates as list_gates
    from segattn.gates import register_gate as register_gate
    from segattn.gates._interface import AttentionMap as AttentionMap
    from segattn.gates._interface import Expose as Expose
    from segattn.gates._interface import Features as Features
    from segattn.gates._interface import Gate as Gate
    from segattn.gates._interface import spatial_map as spatial_map
    from segattn.geometry import Volume as Volume
    from segattn.inference.model import Model as Model
    from segattn.inference.model import load_model as load_model
    from segattn.inference.prediction import Prediction as Prediction
    from segattn.io import read_volume as read_volume
    from segattn.networks.sites import capture_attention as capture_attention
    from segattn.networks.unet import UNet as UNet
    from segattn.training.data_module import SegmentationDataModule as SegmentationDataModule
    from segattn.training.module import SegmentationModule as SegmentationModule
    from segattn.viz.figure import figure as figure
    from segattn.viz.viewer import view as view
    from segattn.workflows.check import check as check
    from segattn.workflows.compare import compare as compare
    from segattn.workflows.evaluate import evaluate as evaluate
    from segattn.workflows.explain import explain as explain
    from segattn.workflows.job import Run as Run
    from segattn.workflows.select_frequencies import select_frequencies as select_frequencies
    from segattn.workflows.train import train as train

_HOMES = {
    "AttentionMap": "gates._interface",
    "CheckReport": "data.check",
    "Comparison": "evaluation.comparison",
    "Evaluation": "evaluation.summary",
    "Explanation": "evaluation.explanation",
    "Expose": "gates._interface",
    "Features": "gates._interface",
    "Gate": "gates._interface",
    "InputError": "errors",
    "InputWarning": "errors",
    "Model": "inference.model",
    "Prediction": "inference.prediction",
    "Run": "workflows.job",
    "SegmentationDataModule": "training.data_module",
    "SegmentationModule": "training.module",
    "Selection": "evaluation.selection",
    "TrainingError": "errors",
    "UNet": "networks.unet",
    "Volume": "geometry",
    "capture_attention": "networks.sites",
    "check": "workflows.check",
    "compare": "workflows.compare",
    "create_gate": "gates",
    "evaluate": "workflows.evaluate",
    "explain": "workflows.explain",
    "figure": "viz.figure",
    "list_gates": "gates",
    "load_model": "inference.model",
    "make_phantoms": "data.phantoms",
    "read_volume": "io",
    "register_gate": "gates",
    "select_frequencies": "workflows.select_frequencies",
    "spatial_map": "gates._interface",
    "train": "workflows.train",
    "view": "viz.viewer",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segattn' has no attribute {name!r}")
    return getattr(import_module(f"segattn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
