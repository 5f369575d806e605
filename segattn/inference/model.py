"""A trained model, and prediction with it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from segattn.config import Plan
from segattn.inference.export import export_onnx
from segattn.inference.model_folder import DESCRIPTION, ModelSpec, read_model, weights_digest, write_model
from segattn.inference.prediction import Prediction
from segattn.inference.predictor import PredictOptions, Predictor
from segattn.networks.ensemble import Ensemble
from segattn.networks.unet import UNet
from segattn.runtime.devices import choose_device, memory_format, set_memory_format
from segattn.runtime.outputs import OutputFolder


def load_model(path: str | os.PathLike[str], *, device: str = "auto") -> "Model":
    """Open a model folder or a run folder, on "auto", "cpu", "cuda" or "mps"."""
    chosen = choose_device(device)
    return Model(*read_model(Path(path)), chosen)


class Model:
    """A network, with all that is needed to apply it to a scan. `load_model` makes one.

    Attributes:
        network: The `nn.Module`. For an ensemble it holds a `UNet` for each fold, as `network["fold0"]` and so on,
            and returns the logits of their mean probabilities.
    """

    def __init__(self, spec: ModelSpec, networks: UNet | Mapping[int, UNet], device: torch.device) -> None:
        self._spec, self._networks = spec, {0: networks} if isinstance(networks, UNet) else networks
        whole = Ensemble(self._networks, spec.plan.label_map.targets).eval() if spec.folds else self._networks[0]
        self.network = whole.to(device)
        set_memory_format(whole, memory_format(device, spec.plan.dim))
        self._last_compiled: dict[tuple[PredictOptions, str], Predictor] = {}

    @property
    def plan(self) -> Plan:
        return self._spec.plan

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a model folder."""
        folder = OutputFolder(out)
        folder.claim(DESCRIPTION, *map(self._spec.weights_file, self._networks), overwrite=overwrite)
        write_model(folder, "", self._spec, self._networks)

    def predict(
        self,
        scan: Any,
        *,
        attention: bool = False,
        probabilities: bool = False,
        tta: bool = False,
        precision: str = "auto",
        engine: str = "torch",
        name: str | None = None,
    ) -> Prediction:
        """Segment a scan.

        Args:
            scan: Anything that `read_volume` takes. For channels in separate files, a mapping of those by channel
                name, or a list in the model's order.
            attention: Also keep the gates' maps.
            probabilities: Also keep the class probabilities and their entropy.
            tta: Average over the mirrorings that training allowed.
            precision: "auto" takes half precision where the device has it; "fp32" never does.
            engine: "torch", or "openvino", which runs on the CPU and needs the extra `fast`.
            name: The case's name. By default the file's.
        """
        options = PredictOptions(attention, probabilities, tta, precision, engine)
        predictor = Predictor(self._spec, self.network, options) if engine == "torch" else self._compiled(options)
        return predictor.segment(predictor.prepare(scan, name))

    def export(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> float:
        """Write the network to an `.onnx` file, and beside it the facts of its preprocessing.

        Returns:
            How far the file's logits lay from torch's, as a share of the largest. Past 0.001, nothing is written.
        """
        return export_onnx(self._spec, self.network, Path(out), overwrite=overwrite)

    def _compiled(self, options: PredictOptions) -> Predictor:
        """Compiling takes seconds, so it serves until the options or the weights change."""
        key = options, weights_digest(self.network)
        if key not in self._last_compiled:
            self._last_compiled = {key: Predictor(self._spec, self.network, options)}
        return self._last_compiled[key]


def untrained_like(model: Model, seed: int) -> Model:
    """The same model with new random weights. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Model(model._spec, model._spec.build_network(), next(model.network.parameters()).device)
