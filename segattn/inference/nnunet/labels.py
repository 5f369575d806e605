"""The labels of an nnU-Net `dataset.json`, and which of its network's outputs belongs to each."""

from itertools import combinations
from pathlib import Path
from typing import Any

from segattn.errors import InputError, warn
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels


def read_labels(dataset: dict[str, Any], trained: dict[str, Any], file: Path) -> tuple[LabelMap, list[int]]:
    """The labels, and for each of segattn's outputs the index of nnU-Net's. `trained` has the checkpoint's labels."""
    named = _values(dataset["labels"])
    special: dict[str, list[int]] = {name: named.pop(name) for name in ("background", "ignore") if name in named}
    named = {name: values for name, values in named.items() if set(values) != {0}}
    if any(len(values) > 1 for values in named.values()):
        order = [int(value) for value in dataset["regions_class_order"]]
        named = _as_trained(named, list(_values(trained).values()))
        return _regions(named, special, order, file), list(range(len(named)))
    outputs = [0, *(value for (value,) in named.values())]
    if sorted(outputs) != list(range(len(outputs))) or len(outputs) < 2:
        raise InputError(f"The labels have the values {outputs}.", "nnU-Net needs them to count up from 0.", file)
    return LabelMap.parse(named | special, file), outputs


def _values(labels: dict[str, Any]) -> dict[str, list[int]]:
    return {
        name: [int(value) for value in (values if isinstance(values, list | tuple) else [values])]
        for name, values in labels.items()
    }


def _as_trained(regions: dict[str, list[int]], trained: list[list[int]]) -> dict[str, list[int]]:
    """Only the order of the regions says which output is whose, and a file that is saved with sorted keys loses it."""
    order = list(map(set, trained))
    if any(set(values) not in order for values in regions.values()):
        return regions
    return dict(sorted(regions.items(), key=lambda region: order.index(set(region[1]))))


def _regions(named: dict[str, list[int]], special: dict[str, list[int]], order: list[int], file: Path) -> LabelMap:
    """Nested regions if that is what they are, and otherwise labels that are each predicted on their own."""
    pairs = list(combinations(map(set, named.values()), 2))
    is_nested = any(a & b for a, b in pairs) and all(a < b or b < a for a, b in pairs if a & b)
    written_first = {
        name: sorted(values, key=lambda value: value != written)
        for (name, values), written in zip(named.items(), order, strict=True)
    }
    labels = (LabelMap if is_nested else OverlappingLabels).parse(written_first | special, file)
    # nnU-Net paints each region over those before it, and segattn over those that hold it.
    if labels.written_values[1:].tolist() != order or not all(b < a for a, b in pairs if a & b):
        cause = "The regions are the same as in nnU-Net, but a label map may give them other values than it does."
        warn(cause, f"The values are {labels.value_names}.", file)
    return labels
