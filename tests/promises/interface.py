"""Everything that programs may rely on, one fact a line. `python -m tests.promises.interface` adds what is new."""

import dataclasses
import inspect
from pathlib import Path

from pydantic import BaseModel

import segattn
from segattn.cli.commands import app
from segattn.config import Plan, Settings
from segattn.config_files import presets
from segattn.evaluation.comparison import ArmResult
from segattn.evaluation.scores import ABSENT
from segattn.gates import describe_gates
from segattn.workflows.run_folder import flat_settings

RELEASED = Path(__file__).with_name("interface.txt")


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
    yield from (f"{name} has {field}" for field in fields if not field.startswith("_"))
    # Results and models come from segattn's own functions, so their constructors are internal.
    built_by_users = not (fields or cls in (segattn.Model, segattn.Expose)) or cls in (segattn.Volume, segattn.Features)
    for member, value in vars(cls).items():
        if inspect.isfunction(value) and (not member.startswith("_") or (member == "__init__" and built_by_users)):
            yield from signature_facts(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name} has {member}"


def facts():
    for name in segattn.__all__:
        yield f"segattn has {name}"
        value = getattr(segattn, name)
        yield from (class_facts if inspect.isclass(value) else signature_facts)(name, value)
    yield from class_facts("plan", Plan)
    yield from class_facts("arm", ArmResult)
    for command in (name for name in app if not name.startswith("-")):
        for argument in app[command].assemble_argument_collection(default_parameter=app.default_parameter):
            yield from (f"segattn {command} {flag}" for flag in argument.names if "*" not in flag)
    yield from (f"setting {key}" for key in flat_settings(Settings()))
    yield from (f"preset {name}" for name in presets())
    yield from (f"score {key}" for key in ABSENT)
    for gate in describe_gates():
        yield from (f"gate {gate['name']} {option}".strip() for option in ("", *gate["options"]))


def released():
    return set(RELEASED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    RELEASED.write_text("\n".join(sorted(released() | set(facts()))) + "\n", encoding="utf-8")
