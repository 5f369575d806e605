"""Everything that programs may rely on, one fact a line. `python -m tests.promises.interface` adds what is new."""

import dataclasses
import inspect
import json
import zlib
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

import segattn
from segattn.cli.commands import app
from segattn.config import Plan, Settings
from segattn.config_files import load_settings, presets
from segattn.errors import Problem
from segattn.evaluation.comparison import ArmResult
from segattn.evaluation.explanation import SiteEvidence
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.statistics import Interval
from segattn.gates import describe_gates, gate_class
from segattn.gates._options import declared
from segattn.inference import export
from segattn.inference.averaging import ChannelWeights
from segattn.training.monitor import CURVES
from segattn.workflows.run_folder import flat_settings
from tests.builders import random_model

RELEASED = Path(__file__).with_name("interface.txt")
INTERNAL = {
    "CheckReport": ("cases", "labels"),
    "UNet": ("favour_background",),
    "Volume": ("source", "grid", "reordered_like", "resampled_like"),
    "plan": ("axes", "label_map", "patch_mirror_axes", "window_voxels"),
}
RESULT_PARTS = {
    "plan": Plan,
    "arm": ArmResult,
    "problem": Problem,
    "site": SiteEvidence,
    "interval": Interval,
    "weights": ChannelWeights,
}


def signature_facts(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty and "VAR" not in each.kind.name]
    yield f"{name} requires ({', '.join(required)})"
    for index, each in enumerate(parameters):
        place = f" at {index}" if "POSITIONAL" in each.kind.name else ""
        default = f" = {each.default!r}" if isinstance(each.default, str | int | float | tuple | None) else ""
        yield f"{name} takes {each.name}{place}{default}"


def class_facts(name, cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    fields += cls.model_fields if issubclass(cls, BaseModel) else []
    internal = INTERNAL.get(name, ())
    yield from (f"{name} has {field}" for field in fields if not field.startswith("_") and field not in internal)
    # Results and models come from segattn's own functions, so their constructors are internal.
    built_by_users = not (fields or cls in (segattn.Model, segattn.Expose)) or cls in (segattn.Volume, segattn.Features)
    for member, value in vars(cls).items():
        special = member in ("__call__", "__fspath__", "__array__") or (member == "__init__" and built_by_users)
        if member in internal:
            continue
        if inspect.isfunction(value) and (special or not member.startswith("_")):
            yield from signature_facts(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name} has {member}"


def choices(schema):
    """The words that a JSON schema allows."""
    yield from schema.get("enum", [schema["const"]] if "const" in schema else [])
    for branch in schema.get("anyOf", []):
        yield from choices(branch)


def weights_fact(name, dim, settings):
    """Stored weights are found by name, so another name or shape needs a migration."""
    network = segattn.UNet(dim, 1, 2, widths=[8] * 5, gate=settings.gate, **settings.network.model_dump())
    shapes = sorted((key, list(value.shape)) for key, value in network.state_dict().items())
    return f"weights of {name} in {dim}D are laid out as {zlib.crc32(json.dumps(shapes).encode()):08x}"


def facts():
    for name in segattn.__all__:
        yield f"segattn has {name}"
        value = getattr(segattn, name)
        yield from (class_facts if inspect.isclass(value) else signature_facts)(name, value)
    for name, cls in RESULT_PARTS.items():
        yield from class_facts(name, cls)
    for command in (name for name in app if not name.startswith("-")):
        for argument in app[command].assemble_argument_collection(default_parameter=app.default_parameter):
            yield from (f"segattn {command} {flag}" for flag in argument.names if "*" not in flag)
            yield from (f"segattn {command} {argument.name} {word}" for word in argument.get_choices() or ())
    yield from (f"setting {key}" for key in flat_settings(Settings()))
    schema = Settings.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for key, field in section.get("properties", {}).items():
            yield from (f"a setting {key} can be {word}" for word in choices(field))
    for name in presets():
        yield f"preset {name}"
        yield from (weights_fact(f"preset {name}", dim, load_settings(name)) for dim in (2, 3))
    yield from (f"curve {key}" for key in CURVES)
    yield from (f"export fact {key}" for key in export._facts(random_model()._spec))
    yield from (f"score {key}" for key in ABSENT)
    for gate in describe_gates():
        yield from (f"gate {gate['name']} {option}".strip() for option in ("", *gate["options"]))
        for option, parameter in declared(gate_class(gate["name"])).items():
            words = choices(TypeAdapter(parameter.annotation).json_schema())
            yield from (f"gate {gate['name']} {option} {word}" for word in words)
        yield from (weights_fact(f"gate {gate['name']}", dim, Settings(gate=gate["name"])) for dim in (2, 3))


def released():
    return set(RELEASED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    RELEASED.write_text("\n".join(sorted(released() | set(facts()))) + "\n", encoding="utf-8")
