"""Settings from presets, YAML files and `--set`, layered in that order."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from segattn.config import Settings
from segattn.config.schema import validated
from segattn.config.settings import FORMAT_1_READING
from segattn.errors import AnyPath, InputError, Location
from segattn.runtime.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES, MAX_NESTING, read_text

# A preset's name, a YAML file, or the same as a mapping.
ConfigSource = AnyPath | Mapping[str, Any] | None
# Settings by dotted key.
Overrides = Mapping[str, Any] | None
# Settings with all of these were stored by a run, since a person gives only the keys that they change.
_STORED_KEYS = {"splits", "split_seed", "tolerance_mm", "image_patterns", "label_pattern", "nodes", "plan", "training"}


class _Loader(yaml.CSafeLoader):
    """Also reads 1e-3 as a number, which YAML 1.1 would take for text. The loader in Python is ten times slower."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+[eE][-+]?\d+$"), list("-+0123456789"))


def presets() -> dict[str, Path]:
    folder = Path(str(files("segattn.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_settings(
    config: ConfigSource = None,
    overrides: Overrides = None,
    image: Sequence[str] = (),
    label: str | None = None,
    **flags: Any,
) -> Settings:
    """Layer the settings.

    Args:
        config: A preset's name, a YAML file, or the same as a mapping.
        overrides: Values by dotted key, such as {"network.norm": "group"}.
        image: The patterns of `--image`.
        label: The pattern of `--label`.
        **flags: Top-level keys, which win over the rest. None or an empty list leaves a key alone.
    """
    if config is None or isinstance(config, Mapping):
        base, file = config or {}, None
    else:
        base, file = _read(config)
    flags = {"image_patterns": image, "label_pattern": label} | flags
    flags = {key: value for key, value in flags.items() if _is_given(value)}
    values = dict(base)
    if values.keys() >= _STORED_KEYS:
        values = _from_a_run(values, {**(overrides or {}), **flags}, file)
    for layer in (overrides or {}, flags):
        # A later budget replaces an earlier one of either kind.
        if layer.get("time") or layer.get("steps"):
            values |= {"time": None, "steps": None}
        for key, value in layer.items():
            values = _with_value(values, key.split("."), value)
    try:
        return validated(Settings, values)
    except InputError:
        # Name the file only if it is at fault by itself.
        if file:
            validated(Settings, base, file)
        raise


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


def _read(config: AnyPath) -> tuple[dict[str, Any], Path]:
    """The values in a file or preset, and its path."""
    path = Path(config) if Path(config).is_file() else presets().get(os.fspath(config))
    if path is None:
        raise InputError("This is neither a file nor a preset.", f"The presets are: {', '.join(presets())}.", config)
    values = _parse_yaml(read_text(path, MAX_CONFIG_BYTES), path)
    if not isinstance(values, dict | None):
        raise InputError("The file holds no settings.", "Write them as lines of `key: value`.", path)
    return values or {}, path


def _from_a_run(stored: dict[str, Any], changes: Mapping[str, Any], file: Location) -> dict[str, Any]:
    """A run's settings, as the base for these changes. Those of release 0.1.0 lack what it could not vary."""
    stored = FORMAT_1_READING | stored
    if isinstance(stored["training"], Mapping):
        stored["training"] = {"missed_label_weight": 0, "windows": "overlapping", **stored["training"]}
    sizes = {key: changes[key] for key in ("spacing_mm", "spacing_from") if key in changes}
    if sizes and validated(Settings, stored, file) != validated(Settings, stored | sizes):
        # The run's spacing suits only the sizes that it read. With others it might shrink a scan to one voxel.
        return _with_value(stored, ["plan", "spacing_mm"], None)
    return stored


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, list | tuple) and not value)


def _with_value(values: Any, keys: list[str], value: Any) -> dict[str, Any]:
    """A copy of nested mappings, with one value set at this path of keys."""
    section = dict(values) if isinstance(values, Mapping) else {}
    key, *rest = keys
    return section | {key: _with_value(section.get(key), rest, value) if rest else value}


def _parse_yaml(text: str, origin: Location) -> Any:
    try:
        _check_nesting(text, origin)
        _check_nodes(yaml.compose(text, _Loader), origin)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(
            f"This is not valid YAML{where}: {getattr(error, 'problem', error)}.",
            "Indent with spaces, and put a space after each colon.",
            origin,
        ) from None


def _check_nesting(text: str, origin: Location) -> None:
    """Refuse deep nesting before the nodes are built, since that recurses in C, where too much of it is a crash."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        # A list or a mapping is one value and two events.
        if depth > MAX_NESTING + 1 or count > 2 * MAX_CONFIG_VALUES:
            raise _too_large(origin)


def _check_nodes(root: yaml.Node | None, origin: Location) -> None:
    """Refuse a repeated key, and what would be too large once its aliases were expanded. PyYAML accepts both."""
    pending = [(root, 0)]
    seen = 0
    while pending:
        node, depth = pending.pop()
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            _refuse_repeated_keys(node, origin)
        seen += len(children)
        if seen > MAX_CONFIG_VALUES or depth > MAX_NESTING:
            raise _too_large(origin)
        pending.extend((child, depth + 1) for child in children)


def _refuse_repeated_keys(mapping: yaml.MappingNode, origin: Location) -> None:
    names = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in names:
                cause = f"The key {key.value!r} stands twice, again on line {key.start_mark.line + 1}."
                raise InputError(cause, "Keep one.", origin)
            names.add(key.value)


def _too_large(origin: Location) -> InputError:
    return InputError(
        f"With aliases expanded, the settings pass the limit of {MAX_CONFIG_VALUES:,} values or of "
        f"{MAX_NESTING} levels of nesting.",
        "Write them out plainly.",
        origin,
    )
