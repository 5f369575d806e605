"""A trained model, and prediction with it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segattn.config import Plan
from segattn.data.preprocess import preprocess
from segattn.data.reading import read_image
from segattn.devices import choose_device, compute_dtype, memory_format, set_memory_format
from segattn.errors import InputError, warn
from segattn.geometry import Orientation, Volume
from segattn.inference.engine import TorchEngine
from segattn.inference.familiarity import warn_if_unfamiliar
from segattn.inference.postprocessing import keep_largest_parts
from segattn.inference.prediction import Prediction
from segattn.inference.restore import decide, entropy, restored_planes
from segattn.inference.scratch import ScratchMap
from segattn.inference.windows import blended_planes
from segattn.io import case_name
from segattn.model_folder import DESCRIPTION, ModelSpec, read_model, write_model
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import gate_sites
from segattn.networks.unet import UNet
from segattn.outputs import OutputFolder

_NOTABLE_REMOVAL = 0.2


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
        whole = Ensemble(self._networks, regions=spec.plan.label_map.nested).eval() if spec.folds else self._networks[0]
        self.network = whole.to(device)
        set_memory_format(whole, memory_format(device, spec.plan.dim))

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
            name: The case's name. By default the file's.
        """
        if attention:
            require_gates(self)
        dtype = compute_dtype(next(self.network.parameters()).device, precision)
        volume = read_model_input(scan, self.plan)
        warn_if_unfamiliar(volume, self.plan, self._spec.ranges)
        if tta and not self.plan.patch_mirror_axes:
            warn("This model was trained without mirroring, so mirror TTA changes nothing.", severity="note")
        engine = TorchEngine(self.network, self.plan, dtype, tta, attention)
        with _evaluating(self.network):
            prediction = _predict(
                engine, volume, name or _name_of(scan, volume), probabilities, self._spec.largest_part
            )
        if not any(prediction.volumes_ml.values()):
            warn(
                "The mask is empty: the model found no label.",
                "Check that the scan suits the model.",
                volume.path,
            )
        return prediction


def require_gates(model: Model) -> None:
    if not gate_sites(model.network):
        raise InputError(
            "This model has no gates, so it has no attention maps.",
            "Train one with a gate, such as --gate attention.",
        )


def untrained_like(model: Model, seed: int) -> Model:
    """The same model with new random weights. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Model(model._spec, model._spec.build_network(), next(model.network.parameters()).device)


def read_model_input(scan: Any, plan: Plan) -> Volume:
    """Read a scan with its channels in the model's order."""
    if isinstance(scan, Mapping):
        given = {str(channel).casefold(): source for channel, source in scan.items()}
        if sorted(given) != sorted(map(str.casefold, plan.channels)):
            raise InputError(
                f"The scan's channels are named {list(scan)}, and the model's {plan.channels}.",
                "Give one scan for each of the model's names, or one scan that holds all its channels.",
            )
        scan = [given[channel.casefold()] for channel in plan.channels]
    volume = read_image(scan if isinstance(scan, list | tuple) and scan else [scan], len(plan.normalization))
    if len(volume.array) != len(plan.normalization):
        names = f" ({', '.join(plan.channels)})" if plan.channels else ""
        raise InputError(
            f"The scan has {len(volume.array)} channel(s), and the model takes {len(plan.normalization)}{names}.",
            "Give the channels that the model was trained on: as one 4D file, as files ending in _0000, _0001, …, "
            "or by name. If files with such numbers are separate cases, pass a pattern such as --image '{case}.png'.",
            volume.path,
        )
    return volume


def _predict(engine: TorchEngine, scan: Volume, name: str, keep_scores: bool, largest_part: list[str]) -> Prediction:
    plan, label_map, orientation = engine.plan, engine.plan.label_map, Orientation.of(scan.affine)
    image = torch.from_numpy(preprocess(scan, plan))
    labels = np.empty(scan.grid.shape, label_map.written_values.dtype, order="F")
    canonical_labels = orientation.apply(labels)
    counts = np.zeros(len(label_map.written_values), np.int64)
    channels = {"probabilities": label_map.outputs, "uncertainty": 1} if keep_scores else {}
    scores = {kind: ScratchMap(scan, count) for kind, count in channels.items()}
    attention: dict[str, ScratchMap] = {}

    planes = blended_planes(image, plan.window_voxels, engine, engine.batch_size)
    for z, (probabilities, *maps) in enumerate(restored_planes(planes, image.shape[3], canonical_labels.shape)):
        codes = decide(probabilities, label_map)
        canonical_labels[:, :, z] = label_map.written_values[codes].T
        counts += np.bincount(codes.ravel(), minlength=len(counts))
        if scores:
            scores["probabilities"].write(z, probabilities)
            scores["uncertainty"].write(z, entropy(probabilities, label_map))
        for site, plane in zip(engine.sites, maps, strict=True):
            if site not in attention:
                attention[site] = ScratchMap(scan, plane.shape[-1])
            attention[site].write(z, plane)

    for label, removed in keep_largest_parts(canonical_labels, label_map, largest_part).items():
        code = 1 + label_map.names.index(label)
        if (share := removed / counts[code]) > _NOTABLE_REMOVAL:
            cause = f"The model keeps only the largest part of {label}, which removed {share:.0%} of it here."
            warn(cause, "If a scan can hold several, train with training.postprocessing=none.", scan.path)
        counts[code] -= removed
    # By the values as written: a region that its inner ones cover has no value of its own.
    voxels = counts @ label_map.membership[label_map.encode(label_map.written_values[:, None])[:, 0]]
    volumes = dict(zip(label_map.names, (voxels * scan.grid.voxel_ml).tolist(), strict=True))
    return Prediction(
        name, scan, scan.with_array(labels), volumes, engine.channel_weights(), label_map, scores, attention
    )


@contextmanager
def _evaluating(network: torch.nn.Module) -> Iterator[None]:
    training = network.training
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        network.train(training)


def _name_of(scan: Any, volume: Volume) -> str:
    """The name that the command line would give the same files."""
    path = volume.path or (scan.get_filename() if hasattr(scan, "get_filename") else None)
    return case_name(Path(path)).removesuffix("_0000") or "scan" if path else "scan"
