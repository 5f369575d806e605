"""The stored model: `model.json` and `weights.safetensors`.

It holds no case name, path or header text. Loading never unpickles, and never imports a module that the folder
names: a gate is only ever looked up, by name, among those that are registered or installed.
"""

import hashlib
import json
import os
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError

from segattn import __version__
from segattn.config import NetworkSettings, Plan, Section, TrainingRanges, gate_names, validated
from segattn.errors import InputError
from segattn.gates import list_gates
from segattn.limits import MAX_CONFIG_BYTES, read_text
from segattn.networks.unet import UNet
from segattn.outputs import OutputFolder, json_text

FORMAT_VERSION = 1
MODEL_FILES = DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_RESTORE = "Copy the model folder again from where it was trained."


class ModelSpec(Section):
    """All that a model is, apart from its weights."""

    gate: str | list[str]
    network: NetworkSettings
    plan: Plan
    ranges: TrainingRanges

    def build_network(self) -> UNet:
        plan = self.plan
        return UNet(
            plan.dim,
            len(plan.normalization),
            plan.label_map.outputs,
            widths=plan.widths,
            kernels=plan.kernels,
            strides=plan.strides,
            gate=self.gate,
            **self.network.model_dump(),
        )


def results_folder(out: str | os.PathLike[str]) -> OutputFolder:
    """A folder for results on patients' scans, which a model folder must never hold."""
    if (Path(out) / DESCRIPTION).exists():
        raise InputError(
            "This is a model folder, which is for sharing and holds no case.", "Choose another --out.", out
        )
    return OutputFolder(out)


def weights_bytes(network: UNet) -> bytes:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    return safetensors.torch.save(
        {name: value.cpu().contiguous().clone() for name, value in network.state_dict().items()}
    )


def write_model(folder: OutputFolder, prefix: str, spec: ModelSpec, network: UNet) -> None:
    weights = weights_bytes(network)
    with folder.write(prefix + WEIGHTS) as path:
        path.write_bytes(weights)
    header = {
        "format_version": FORMAT_VERSION,
        "segattn_version": __version__,
        "sha256": {WEIGHTS: hashlib.sha256(weights).hexdigest()},
    }
    folder.write_text(prefix + DESCRIPTION, json_text(header | spec.model_dump(mode="json")))


def read_model(path: Path) -> tuple[ModelSpec, UNet]:
    """Open a model folder, or the run folder that holds one."""
    folder = next((folder for folder in (path, path / "model") if (folder / DESCRIPTION).is_file()), None)
    if folder is None:
        raise InputError(
            f"There is no {DESCRIPTION} here.",
            "Give a model folder, or the folder of a run that has finished.",
            path,
        )
    spec, checksum = _read_description(folder / DESCRIPTION)
    for name in gate_names(spec.gate, spec.network.block_gate):
        if name not in list_gates():
            raise InputError(
                f"The model uses the gate {name!r}, which is not installed.",
                "Install the package that provides it, or call segattn.register_gate before loading.",
                folder,
            )
    network = spec.build_network()
    try:
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != checksum:
            raise InputError("The weights are damaged, or belong to another model.", _RESTORE, folder / WEIGHTS)
        network.load_state_dict(safetensors.torch.load(weights))
    except OSError as error:
        raise InputError(f"Cannot read the weights: {error.strerror}.", _RESTORE, folder / WEIGHTS) from None
    except (RuntimeError, SafetensorError):
        raise InputError(f"The weights do not fit the network in {DESCRIPTION}.", _RESTORE, folder) from None
    return spec, network.eval()


def _read_description(file: Path) -> tuple[ModelSpec, str]:
    try:
        stored = json.loads(read_text(file, MAX_CONFIG_BYTES))
        version = stored.pop("format_version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"The model has format {version}, and this segattn reads up to {FORMAT_VERSION}.",
                "Upgrade segattn.",
                file,
            )
        del stored["segattn_version"]
        checksum = stored.pop("sha256")[WEIGHTS]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("This is not a whole segattn model description.", _RESTORE, file) from None
    return validated(ModelSpec, stored, file), checksum
