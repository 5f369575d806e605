"""Fine-tuning: what a new run inherits from a trained model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from segattn.config import Plan, Settings
from segattn.config.settings import NetworkSettings, gate_names
from segattn.data.split_record import SplitRecord
from segattn.errors import InputError, warn
from segattn.inference.model_folder import DESCRIPTION, ModelSpec, read_model, write_model
from segattn.networks._interface import Network
from segattn.networks.sites import gate_sites
from segattn.runtime.outputs import OutputFolder

_ARCHITECTURE = ("widths", "kernels", "strides")
_PREPARATION = ("spacing_mm", "slice_axis", "patch_voxels")


@dataclass(frozen=True)
class PretrainedModel:
    """The model that `--init` names. If it is an ensemble, its first fold is used.

    Attributes:
        seen: The hashes of the scans that it was trained on, if its run folder is at hand.
        record: That run's cases.
    """

    path: Path
    spec: ModelSpec
    network: Network
    seen: frozenset[str]
    record: SplitRecord | None = None

    @classmethod
    def load(cls, path: str | Path) -> "PretrainedModel":
        path = Path(path)
        spec, networks = read_model(path)
        fold, network = next(iter(networks.items()))
        run = path.resolve().parent if (path / DESCRIPTION).exists() else path
        record = SplitRecord.read(run) if (run / "model" / DESCRIPTION).exists() else None
        return cls(path, spec, network, record.trained_on(fold) if record else frozenset(), record)

    def save(self, folder: Path) -> None:
        write_model(OutputFolder(folder), "", self.spec.model_copy(update={"folds": None}), {0: self.network})

    def inherit_settings(self, settings: Settings) -> Settings:
        """The settings with the model's architecture, and with its spacing and patch unless they set others.

        A model without gates on its skips takes those that the settings ask for. They start as the identity.
        """
        plan = self.spec.plan
        gate, network = self._with_new_gates(settings) or (self.spec.gate, dict(self.spec.network))
        inherited: dict[str, object] = {"gate": gate, "dim": plan.dim}
        sizes = {key: getattr(plan, key) for key in _ARCHITECTURE}
        fixed = inherited | {f"network.{key}": value for key, value in network.items()}
        fixed |= {f"plan.{key}": value for key, value in sizes.items()}
        for key, value in settings.given().items():
            if key in fixed and value not in (None, fixed[key]):
                raise InputError(
                    f"`{key}` is {value}, and the model to start from has {fixed[key]}.",
                    "Leave it out: --init inherits the architecture.",
                    self.path,
                )
        sizes |= {key: getattr(plan, key) for key in _PREPARATION if getattr(settings.plan, key) is None}
        # The section is built anew, so that every key counts as set and no recipe replaces it.
        inherited["network"] = NetworkSettings(**network)
        return settings.model_copy(update=inherited | {"plan": settings.plan.model_copy(update=sizes)})

    def adjust(self, plan: Plan, settings: Settings) -> Plan:
        """The plan with the model's normalisation for the channels that it knows, and reasons that say so."""
        inherited = [key for key in ("dim", *_ARCHITECTURE, *_PREPARATION) if key in plan.reasons]
        reasons = {key: "as in the model to start from" for key in inherited if not getattr(settings.plan, key, None)}
        schemes = plan.normalization
        sources = self._match_channels(plan)
        if settings.plan.normalization is None and any(source is not None for source in sources):
            known = self.spec.plan.normalization
            schemes = [own if source is None else known[source] for own, source in zip(schemes, sources, strict=True)]
            reasons["normalization"] = "as in the model to start from, for the channels that it knows"
            ours, theirs = ([scheme.kind for scheme in each] for each in (plan.normalization, schemes))
            if ours != ["zscore" if kind.startswith("zscore") else kind for kind in theirs]:
                cause = f"These scans would get the normalisation {ours}, but keep {theirs} of the model to start from."
                warn(cause, "If they are another kind of scan, set plan.normalization.")
        changes = {"normalization": schemes, "nnunet": self.spec.plan.nnunet, "reasons": plan.reasons | reasons}
        return plan.model_copy(update=changes)

    def transfer(self, network: Network, plan: Plan) -> str:
        """Copy what fits into a new network, and say what that was."""
        sources = self._match_channels(plan)
        old = self.network.state_dict()
        same_channels = sources == list(range(self.network.in_channels))
        same_labels = self._has_labels_of(plan)
        input_layers, output_layers = network._outer_layers()
        reused = {}
        for name, tensor in network.state_dict().items():
            if name not in old or (name.startswith(output_layers) and not same_labels):
                continue
            if name.startswith(input_layers) and tensor.ndim > 2:
                reused[name] = _for_channels(old[name], sources)
            elif old[name].shape == tensor.shape:
                reused[name] = old[name]
        network.load_state_dict(reused, strict=False)
        kept = sum(source is not None for source in sources)
        first = "as it was" if same_channels else f"adapted, with {kept} of {len(sources)} channels known"
        head = "as it was" if same_labels else "new, since the labels differ"
        has_new_gates = len(gate_sites(network)) > len(gate_sites(self.network))
        body = "the encoder and decoder, with new gates" if has_new_gates else "the encoder, gates and decoder"
        return f"{body}; the first layer is {first}; the head is {head}"

    def _with_new_gates(self, settings: Settings) -> tuple[str | list[str], dict[str, Any]] | None:
        """The gates and the network's settings, if the settings put gates on skips that have none."""
        given, network = settings.given(), self.spec.network
        if gate_names(self.spec.gate) or not gate_names(given.get("gate", "none")):
            return None
        options = network.gate_options | settings.network.gate_options
        start = given.get("network.gate_start", "identity")
        return settings.gate, dict(network) | {"gate_options": options, "gate_start": start}

    def _has_labels_of(self, plan: Plan) -> bool:
        """Whether the head suits a plan: the labels have the same values, and no other names unless they have none."""
        ours, theirs = self.spec.plan.label_map.classes, plan.label_map.classes
        same_outputs = self.spec.plan.label_map.targets.regions == plan.label_map.targets.regions
        if not same_outputs or list(map(set, ours.values())) != list(map(set, theirs.values())):
            return False
        return all(new in (old, str(values[0])) for old, (new, values) in zip(ours, theirs.items(), strict=True))

    def _match_channels(self, plan: Plan) -> list[int | None]:
        """The model's index of each of the plan's channels, or None. They are matched by name, or else by position."""
        old, count = self.spec.plan, len(plan.normalization)
        if len(old.channels) == len(old.normalization) and len(plan.channels) == count:
            # Channels that share a name are matched in their order.
            unmatched = [name.casefold() for name in old.channels]
            sources: list[int | None] = []
            for name in map(str.casefold, plan.channels):
                source = unmatched.index(name) if name in unmatched else None
                sources.append(source)
                if source is not None:
                    unmatched[source] = ""
            return sources
        return list(range(count)) if count == len(old.normalization) else [None] * count


def _for_channels(weight: Tensor, sources: list[int | None]) -> Tensor:
    """Adapt the weights of an input layer to new channels.

    Known channels keep their filters, and new ones start at zero. If none is known, they share the old filters' sum.
    """
    known = any(source is not None for source in sources)
    other = torch.zeros_like(weight[:, 0]) if known else weight.sum(1) / len(sources)
    return torch.stack([other if source is None else weight[:, source] for source in sources], 1)
