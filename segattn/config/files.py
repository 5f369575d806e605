"""Settings from presets, YAML files and `--set`, layered in that order."""

import os
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from segattn.config import Settings
from segattn.config.schema import validated
from segattn.errors import InputError, Location
from segattn.runtime.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES, MAX_NESTING, read_text

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


class _Loader(yaml.SafeLoader):
    """Also reads 1e-3 as a number, which YAML 1.1 would take for text."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+[eE][-+]?\d+$"), list("-+0123456789"))


def presets() -> dict[str, Path]:
    paths = (Path(str(entry)) for entry in files("segattn.configs").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}


def load_settings(config: ConfigSource = None, overrides: Mapping[str, Any] | None = None, **flags: Any) -> Settings:
    """Layer the settings.

    Args:
        config: A preset's name, a YAML file, or the same as a mapping.
        overrides: Values by dotted key, such as {"network.norm": "group"}.
        **flags: Top-level keys, which win over the rest. None or an empty list leaves a key alone.
    """
    values, file = (dict(config or {}), None) if config is None or isinstance(config, Mapping) else _read(config)
    for layer in (overrides or {}, {key: value for key, value in flags.items() if value not in (None, (), [])}):
        # A later budget replaces an earlier one of either kind.
        if layer.get("time") or layer.get("steps"):
            values |= {"time": None, "steps": None}
        for key, value in layer.items():
            values = _with_value(values, key.split("."), value)
    try:
        return validated(Settings, values)
    except InputError as error:
        # Name the file only if it is at fault by itself.
        if file:
            validated(Settings, _read(file)[0], file)
        raise error from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """The values of `--set KEY=VALUE` options, each read as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment!r} is not KEY=VALUE.", "Write it as in --set network.norm=group.")
        overrides[key.strip()] = _parse_yaml(text, f"--set {key}")
    return overrides


def settings_yaml(settings: Settings) -> str:
    return yaml.safe_dump(
        settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def _read(config: str | os.PathLike[str]) -> tuple[dict[str, Any], Path]:
    path = Path(config) if Path(config).is_file() else presets().get(os.fspath(config))
    if path is None:
        raise InputError("This is neither a file nor a preset.", f"The presets are: {', '.join(presets())}.", config)
    values = _parse_yaml(read_text(path, MAX_CONFIG_BYTES), path)
    if not isinstance(values, dict | None):
        raise InputError("The file holds no settings.", "Write them as lines of `key: value`.", path)
    return values or {}, path


def _with_value(values: Any, keys: list[str], value: Any) -> dict[str, Any]:
    section = dict(values) if isinstance(values, Mapping) else {}
    key, *rest = keys
    return section | {key: _with_value(section.get(key), rest, value) if rest else value}


def _parse_yaml(text: str, origin: Location) -> Any:
    try:
        _inspect(yaml.compose(text, yaml.SafeLoader), origin)
        return yaml.load(text, _Loader)
    except RecursionError:
        raise _too_large(origin) from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(
            f"This is not valid YAML{where}: {getattr(error, 'problem', error)}.",
            "Indent with spaces, and put a space after each colon.",
            origin,
        ) from None


def _inspect(root: yaml.Node | None, origin: Location) -> None:
    """Refuse a repeated key, and what would be too large once its aliases were expanded."""
    pending, seen = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            names = set()
            for key in (key for key in children[::2] if isinstance(key, yaml.ScalarNode)):
                if key.value in names:
                    raise InputError(
                        f"The key {key.value!r} stands twice, again on line {key.start_mark.line + 1}.",
                        "Keep one.",
                        origin,
                    )
                names.add(key.value)
        seen += len(children)
        if seen > MAX_CONFIG_VALUES or depth > MAX_NESTING:
            raise _too_large(origin)
        pending.extend((child, depth + 1) for child in children)


def _too_large(origin: Location) -> InputError:
    return InputError(
        f"With aliases expanded, the settings pass the limit of {MAX_CONFIG_VALUES:,} values or of "
        f"{MAX_NESTING} levels of nesting.",
        "Write them out plainly.",
        origin,
    )
