"""The stored model: `model.json`, and `weights.safetensors` or one such file for each fold.

It holds no case name, path or header text. Loading never unpickles, and never imports a module that the folder
names: a gate or a network is only ever looked up, by name, among those that are registered or installed.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import safetensors.torch
from pydantic import Field, model_validator
from safetensors import SafetensorError
from torch import nn

from segattn import __version__
from segattn.config import Plan
from segattn.config.label_styles import ColourText, LabelCode
from segattn.config.plan import TrainingRanges
from segattn.config.schema import Section, validated
from segattn.config.settings import NetworkSettings, gate_names
from segattn.config.typical import Typical
from segattn.errors import AnyPath, InputError, require_format, unknown_name, warn
from segattn.gates import GATES
from segattn.inference.label_styles import LabelStyles
from segattn.inference.packed import is_packed, unpacked
from segattn.inference.tiling import Windows
from segattn.networks._interface import Network
from segattn.networks.architectures import NETWORKS
from segattn.networks.building import build_network
from segattn.runtime.limits import MAX_CONFIG_BYTES, read_text
from segattn.runtime.outputs import OutputFolder, json_text

FORMAT_VERSION = 2
DESCRIPTION = "model.json"
_RESTORE = "Copy the model folder again from where it was trained."


class ModelSpec(Section):
    """All that a model is, apart from its weights.

    Attributes:
        folds: How many networks a whole ensemble has; None for a single network.
        largest_part: The labels of which prediction keeps only the largest connected part.
        windows: How prediction covers a scan.
        input_ranges: By convolution, the least and the greatest input that int8 has to represent.
        colours: By label, the colours that the user chose.
        codes: By label, the entries of a terminology that the user chose.
        typical: Statistics of the training cases, which the review of a prediction compares it with.
    """

    gate: str | list[str]
    network: NetworkSettings
    plan: Plan
    ranges: TrainingRanges
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    largest_part: list[str] = Field(default_factory=list)
    windows: Windows = Windows()
    input_ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    colours: dict[str, ColourText] = Field(default_factory=dict)
    codes: dict[str, LabelCode] = Field(default_factory=dict)
    typical: Typical | None = None

    @model_validator(mode="after")
    def _require_known_labels(self) -> Self:
        for name in set(self.largest_part) - set(self.plan.label_map.names):
            raise unknown_name("label", name, self.plan.label_map.names)
        for setting, by_label in (("colours", self.colours), ("codes", self.codes)):
            for name in sorted(by_label.keys() - self.plan.label_map.names):
                raise unknown_name(f"`{setting}` label", name, self.plan.label_map.names)
        return self

    @property
    def styles(self) -> LabelStyles:
        return LabelStyles(self.colours, self.codes)

    def weights_file(self, fold: int) -> str:
        return f"weights-{fold}.safetensors" if self.folds else "weights.safetensors"

    def build_network(self) -> Network:
        return build_network(self.plan, self.gate, self.network)


def results_folder(out: AnyPath) -> OutputFolder:
    """A folder for results on patients' scans, which a model folder must never hold."""
    if (Path(out) / DESCRIPTION).exists():
        cause = "This is a model folder, which is for sharing and holds no case."
        raise InputError(cause, "Choose another --out.", out)
    return OutputFolder(out)


def weights_bytes(network: nn.Module) -> bytes:
    # The tensors are copied, since safetensors refuses those that share memory, as tied weights do.
    tensors = {name: value.cpu().contiguous().clone() for name, value in network.state_dict().items()}
    return safetensors.torch.save(tensors)


def weights_digest(network: nn.Module) -> str:
    return hashlib.sha256(weights_bytes(network)).hexdigest()


def write_model(folder: OutputFolder, prefix: str, spec: ModelSpec, networks: Mapping[int, Network]) -> None:
    """Write the networks, by fold, and then the description that lists them."""
    checksums = {}
    for fold, network in networks.items():
        weights = weights_bytes(network)
        file = spec.weights_file(fold)
        with folder.write(prefix + file) as path:
            path.write_bytes(weights)
        checksums[file] = hashlib.sha256(weights).hexdigest()
    fields = spec.model_dump(mode="json")
    checksums[DESCRIPTION] = _fields_digest(fields)
    header = {"format_version": FORMAT_VERSION, "segattn_version": __version__, "sha256": checksums}
    folder.write_text(prefix + DESCRIPTION, json_text(header | fields))


def read_model(path: Path) -> tuple[ModelSpec, dict[int, Network]]:
    """Open a model folder, or the run folder or the zip that holds one. A single network counts as fold 0."""
    if is_packed(path):
        with unpacked(path) as folder:
            return read_model(folder)
    folder = path if (path / DESCRIPTION).is_file() else path / "model"
    if not (folder / DESCRIPTION).is_file():
        remedy = "Give a model folder, a packed model, or the folder of a run that has finished."
        raise InputError(f"There is no {DESCRIPTION} here.", remedy, path)
    spec, checksums = _read_description(folder / DESCRIPTION)
    _require_plugins(spec, folder)
    files = {fold: spec.weights_file(fold) for fold in range(spec.folds or 1)}
    present = {fold: file for fold, file in files.items() if file in checksums}
    missing = [str(fold) for fold in files if fold not in present]
    if not present:
        raise InputError("The description lists no weights.", _RESTORE, folder / DESCRIPTION)
    if missing:
        cause = f"This ensemble of {spec.folds} lacks fold {', '.join(missing)}, and predicts with the others."
        warn(cause, "Train what is missing with --resume.", folder)
    return spec, {fold: _read_network(spec, folder / file, checksums[file]) for fold, file in present.items()}


def _require_plugins(spec: ModelSpec, folder: Path) -> None:
    gates = [(GATES, name) for name in gate_names(spec.gate, spec.network.block_gate)]
    for registry, name in [(NETWORKS, spec.network.architecture), *gates]:
        if name not in registry.names():
            raise InputError(
                f"The model uses the {registry.kind} {name!r}, which is not installed.",
                f"Install the package that provides it, or call segattn.register_{registry.kind} before loading.",
                folder,
            )


def _read_network(spec: ModelSpec, file: Path, checksum: str) -> Network:
    network = spec.build_network()
    try:
        weights = file.read_bytes()
        if hashlib.sha256(weights).hexdigest() != checksum:
            raise InputError("The weights are damaged, or belong to another model.", _RESTORE, file)
        network.load_state_dict(safetensors.torch.load(weights))
    except OSError as error:
        raise InputError(f"Cannot read the weights: {error.strerror}.", _RESTORE, file) from None
    except (RuntimeError, SafetensorError):
        raise InputError(f"The weights do not fit the network in {DESCRIPTION}.", _RESTORE, file.parent) from None
    return network.eval()


def _read_description(file: Path) -> tuple[ModelSpec, dict[str, str]]:
    try:
        stored = json.loads(read_text(file, MAX_CONFIG_BYTES))
        require_format("model", stored.pop("format_version"), FORMAT_VERSION, file)
        del stored["segattn_version"]
        checksums = dict(stored.pop("sha256"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("This is not a whole segattn model description.", _RESTORE, file) from None
    # Another spacing or order of labels would fit the weights just as well, and give wrong masks in silence.
    if checksums.get(DESCRIPTION) != _fields_digest(stored):
        raise InputError("The description has been edited or damaged since the model was saved.", _RESTORE, file)
    return validated(ModelSpec, stored, file), checksums


def _fields_digest(fields: Mapping[str, object]) -> str:
    """A hash of the content and not of the file, so that other line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()
