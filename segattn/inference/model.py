"""A trained model, and prediction with it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from segattn.config import Plan
from segattn.errors import AnyPath
from segattn.inference.export import export_onnx
from segattn.inference.model_folder import DESCRIPTION, ModelSpec, read_model, weights_digest, write_model
from segattn.inference.options import PredictOptions
from segattn.inference.prediction import Prediction
from segattn.inference.predictor import Predictor
from segattn.networks._interface import Network
from segattn.networks.ensemble import Ensemble
from segattn.runtime.devices import choose_device, memory_format, refusing_full_device, set_memory_format
from segattn.runtime.outputs import OutputFolder
from segattn.volumes.sizes import SizeOption, size_option


def load_model(path: AnyPath, *, device: str = "auto") -> "Model":
    """Open a trained model.

    Args:
        path: A model folder, a zip from `pack`, or the folder of a finished run.
        device: "cpu", "cuda" or "mps". "auto" takes a GPU if there is one.

    Returns:
        The model, ready to predict.

    Raises:
        InputError: The folder holds no model, its files are damaged or come from a newer segattn, its gate is not
            installed, or the machine has no such device, or no room on it.

    Example:
        >>> model = segattn.load_model("runs/first", device="cpu")
        >>> model.plan.dim
        3
    """
    chosen = choose_device(device)
    with refusing_full_device("The model"):
        return Model(*read_model(Path(path)), chosen)


class Model:
    """A network, with all that is needed to apply it to a scan. `load_model` makes one.

    Attributes:
        network: The `nn.Module`. For an ensemble it holds a network for each fold, as `network["fold0"]` and so on,
            and returns the logits of their mean probabilities. One from nnU-Net returns the mean of their logits.

    Example:
        >>> model = segattn.load_model("runs/first")
        >>> isinstance(model.network, segattn.UNet)
        True
        >>> model.predict("scan.nii.gz").name
        'scan'
    """

    def __init__(self, spec: ModelSpec, networks: Network | Mapping[int, Network], device: torch.device) -> None:
        self._spec = spec
        self._networks = {0: networks} if isinstance(networks, Network) else networks
        ensemble = partial(Ensemble, targets=spec.plan.label_map.targets, mean_of_logits=spec.plan.blends_logits)
        whole = ensemble(self._networks).eval() if spec.folds else self._networks[0]
        self.network = whole.to(device)
        set_memory_format(whole, memory_format(device, spec.plan.dim))
        self._last_compiled: dict[tuple[PredictOptions, str], Predictor] = {}

    @property
    def plan(self) -> Plan:
        """How scans are prepared for the network, and how large it is."""
        return self._spec.plan

    def save(self, out: AnyPath, *, overwrite: bool = False) -> None:
        """Write a model folder, which `load_model` opens. It holds no case name and no path, so it can be shared.

        Args:
            out: The folder.
            overwrite: Replace a model that is there already.

        Raises:
            InputError: The folder holds a model already, and `overwrite` is not set.

        Example:
            >>> model = segattn.load_model("runs/first")
            >>> model.save("shared_model")
            >>> segattn.load_model("shared_model").plan == model.plan
            True
        """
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
        spacing_mm: SizeOption = None,
        frames: bool = False,
        windows: str = "auto",
    ) -> Prediction:
        """Segment a scan.

        Args:
            scan: Anything that `read_volume` takes. For channels in separate files, a mapping of those by channel
                name, or a list in the model's order.
            attention: Also keep the gates' maps.
            probabilities: Also keep the class probabilities and their entropy.
            tta: Average over the mirrorings that training allowed.
            precision: "auto" takes half precision where the device has it; "fp32" never does. "int8" needs the engine
                "openvino".
            engine: "torch", or "openvino", which runs on the CPU and needs the extra `fast`.
            name: The case's name. By default the file's.
            spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It
                outranks what the files say.
            frames: Take a 4D scan as a series in time, with one such scan for each of the model's channels. The
                result's `frames` then holds the prediction of each frame.
            windows: "auto" takes the windows that the model records; "overlapping" takes half-patch steps.

        Returns:
            The labels and the maps that were asked for, all on the scan's own grid.

        Raises:
            InputError: The scan cannot be read or does not have the model's channels, an option is unknown,
                attention is asked of a model without gates, or memory or temporary space runs out.

        Example:
            >>> model = segattn.load_model("runs/first")
            >>> prediction = model.predict("scan.nii.gz", attention=True)
            >>> prediction.labels.grid.matches(prediction.scan.grid)
            True
            >>> "skip0" in prediction.attention
            True
        """
        options = PredictOptions(attention, probabilities, tta, precision, engine, frames, windows)
        predictor = Predictor(self._spec, self.network, options) if engine == "torch" else self._compiled(options)
        return predictor.segment(predictor.prepare(scan, name, size_option(spacing_mm)))

    def export(self, out: AnyPath, *, overwrite: bool = False) -> float:
        """Write the network to an `.onnx` file, and beside it its facts and a script that predicts without torch.

        Args:
            out: The file. The facts and the script go to the same name with `.json` and `.py` added.
            overwrite: Replace these files if they exist.

        Returns:
            The largest difference between the file's logits and torch's, as a share of the largest logit.

        Raises:
            InputError: The name does not end in `.onnx`, the file exists, the extra `onnx` is not installed, torch
                cannot export the network, or the difference is more than 0.001. Nothing is written then.

        Example:
            >>> segattn.load_model("runs/first").export("model.onnx") < 0.001
            True
        """
        return export_onnx(self._spec, self.network, Path(out), overwrite=overwrite)

    def _compiled(self, options: PredictOptions) -> Predictor:
        """Compiling takes seconds, so the last predictor is kept until the options or the weights change."""
        key = options, weights_digest(self.network)
        if key not in self._last_compiled:
            self._last_compiled = {key: Predictor(self._spec, self.network, options)}
        return self._last_compiled[key]


def untrained_like(model: Model, seed: int) -> Model:
    """The same model with new random weights. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Model(model._spec, model._spec.build_network(), next(model.network.parameters()).device)
