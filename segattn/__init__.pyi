# The public names, and where each is defined.
from .data.check import CheckReport as CheckReport
from .data.phantoms import make_phantoms as make_phantoms
from .errors import InputError as InputError
from .errors import InputWarning as InputWarning
from .errors import TrainingError as TrainingError
from .evaluation.comparison import Comparison as Comparison
from .evaluation.explanation import Explanation as Explanation
from .evaluation.selection import Selection as Selection
from .evaluation.summary import Evaluation as Evaluation
from .gates import create_gate as create_gate
from .gates import list_gates as list_gates
from .gates import register_gate as register_gate
from .gates._interface import AttentionMap as AttentionMap
from .gates._interface import Expose as Expose
from .gates._interface import Features as Features
from .gates._interface import Gate as Gate
from .gates._interface import spatial_map as spatial_map
from .inference.model import Model as Model
from .inference.model import load_model as load_model
from .inference.prediction import Prediction as Prediction
from .io import read_volume as read_volume
from .networks.sites import capture_attention as capture_attention
from .networks.unet import UNet as UNet
from .runs.data_module import SegmentationDataModule as SegmentationDataModule
from .runs.job import Run as Run
from .training.module import SegmentationModule as SegmentationModule
from .viz.figure import figure as figure
from .viz.viewer import view as view
from .volumes.geometry import Volume as Volume
from .workflows.check import check as check
from .workflows.compare import compare as compare
from .workflows.evaluate import evaluate as evaluate
from .workflows.explain import explain as explain
from .workflows.select_frequencies import select_frequencies as select_frequencies
from .workflows.train import train as train

__version__: str
