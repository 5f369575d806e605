"""Reading a dataset.json, and what it declares about channels and labels."""

import json
import re
from pathlib import Path
from typing import Any

from segattn.errors import InputError
from segattn.runtime.limits import MAX_MANIFEST_BYTES, MAX_NESTING, read_text
from segattn.volumes.labels import LabelMap

_INTEGER = re.compile(r"\s*(-?[0-9]{1,18})(\.0*)?\s*")


def read_description(file: Path) -> dict[str, Any]:
    """The file's top-level object, with its keys in lower case."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            # NaN is unequal to itself, so a value is not compared with itself.
            if entries.setdefault(key, value) is not value and entries[key] != value:
                raise InputError(f"The key {key!r} is given two values.", "Keep one of them.", file)
        return entries

    cause = f"The file nests deeper than the limit of {MAX_NESTING} levels."
    too_deep = InputError(cause, "Check that it is the file you meant.", file)
    try:
        description = json.loads(read_text(file, MAX_MANIFEST_BYTES), object_pairs_hook=without_repeats)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"The file is not valid JSON: {error}.", "Correct it there.", file) from None
    if _nests_deeper(description, MAX_NESTING):
        raise too_deep
    if not isinstance(description, dict):
        raise InputError("The file holds no JSON object.", "Write it as the Decathlon or nnU-Net does.", file)
    return lower_keys(description)


def lower_keys(entries: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in entries.items()}


def declared_channels(description: dict[str, Any], file: Path) -> tuple[str, ...]:
    key = next((key for key in ("channel_names", "modality", "modalities") if description.get(key)), None)
    if key is None:
        return ()
    _require_finite(description, key, file)
    declared = [description[key]] if isinstance(description[key], str) else description[key]
    names = _by_number(declared)
    if names is None or sorted(names) != list(range(len(names))):
        cause = f"`{key}` does not name the channels by their numbers from 0."
        raise InputError(cause, 'Write it as in {"0": "CT", "1": "PET"}.', file)
    return tuple(names[number] for number in sorted(names))


def declared_labels(description: dict[str, Any], file: Path) -> LabelMap | None:
    """The labels, whether values map to names as in the Decathlon, or names to values as in nnU-Net."""
    declared = description.get("labels")
    if not declared:
        return None
    for key in ("labels", "regions_class_order"):
        _require_finite(description, key, file)
    named: dict[str, list[int]] = {}
    if (names := _by_number(declared)) is not None:
        for value, name in sorted(names.items()):
            unique_name = f"{name} ({value})" if name in named else name or str(value)
            named[unique_name] = [value]
    elif isinstance(declared, dict):
        named = {name.strip(): _values(values, f"The label {name!r}", file) for name, values in declared.items()}
    else:
        raise InputError("`labels` is no mapping.", 'Write it as in {"background": 0, "liver": 1}.', file)
    # Whatever 0 is called, as in "Clear Label", it is the background unless another value is named so.
    if "background" not in map(str.lower, named):
        named = {name: values for name, values in named.items() if values != [0] or name.lower() == "ignore"}
    if order := description.get("regions_class_order"):
        _put_written_values_first(named, _values(order, "`regions_class_order`", file), file)
    return LabelMap.parse(named, file)


def _require_finite(description: dict[str, Any], key: str, file: Path) -> None:
    """Python writes NaN and Infinity, as for the empty cells of a table. They do no harm under keys that go unread."""
    try:
        json.dumps(description.get(key), allow_nan=False)
    except ValueError:
        cause = f"`{key}` holds NaN or Infinity, which is neither a name nor a whole number."
        raise InputError(cause, "Write the name or the number that is meant.", file) from None


def _put_written_values_first(named: dict[str, list[int]], order: list[int], file: Path) -> None:
    """Apply nnU-Net's `regions_class_order`, which lists the value that each region is written with."""
    regions = [values for name, values in named.items() if name.lower() not in ("background", "ignore")]
    if len(order) != len(regions) or not set(order) <= {value for values in regions for value in values}:
        raise InputError(
            f"`regions_class_order` is {order}, which does not fit the regions {regions}.",
            "List for each region the one of its values that predictions are written with.",
            file,
        )
    # Nesting tells which entry is whose, so a file that was saved with sorted keys still reads right.
    for values in regions:
        values.sort(key=lambda value: value not in order)


def _by_number(declared: object) -> dict[int, str] | None:
    """Names by their numbers, from a list or from a mapping with numbers as keys; None for anything else."""
    if not isinstance(declared, dict | list):
        return None
    items = list(declared.items() if isinstance(declared, dict) else enumerate(declared))
    names = {
        int(match[1]): name.strip()
        for key, name in items
        if isinstance(name, str) and (match := _INTEGER.fullmatch(str(key)))
    }
    return names if len(names) == len(items) else None


def _values(declared: object, what: str, file: Path) -> list[int]:
    matches = [_INTEGER.fullmatch(str(item)) for item in (declared if isinstance(declared, list) else [declared])]
    if not all(matches):
        raise InputError(f"{what} is {json.dumps(declared)[:80]}.", "Give whole numbers.", file)
    return [int(match[1]) for match in matches if match]


def _nests_deeper(item: object, levels: int) -> bool:
    if isinstance(item, dict):
        item = list(item.values())
    return isinstance(item, list) and (levels == 0 or any(_nests_deeper(member, levels - 1) for member in item))
