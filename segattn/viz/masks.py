"""Masks from files or objects, on a scan's grid, with one set of names and colours for all of them."""

import csv
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from segattn.data.alignment import aligned_mask
from segattn.errors import InputError, require_index, warn
from segattn.evaluation.structure_sets import names_in_table
from segattn.io import read_mask
from segattn.io.label_table import label_table
from segattn.io.masks import distinct_values
from segattn.io.reading import read_source
from segattn.io.structures import named_structures
from segattn.volumes.colours import colour_text
from segattn.volumes.geometry import Volume, is_oriented
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import as_stored
from segattn.volumes.structures import Structure, merged


class MaskReader:
    """Reads the masks of one scan, and gathers what their values are called.

    Args:
        scan: The scan.
        model_labels: A model's labels, which outrank what the files say.
        colours: By label, the colours that the model has chosen.
        frame: Which frame of a series the scan is. Of a mask that is a series too, that one is read.
    """

    def __init__(
        self, scan: Volume, model_labels: LabelMap | None, colours: Mapping[str, str], frame: int | None
    ) -> None:
        self._scan = scan
        self._frame = frame
        self._by_model = model_labels is not None
        self._known = model_labels or LabelMap({})
        # By value, the labels that no model knows. The name is empty until a file gives one.
        self._others: dict[int, str] = {}
        self.colours = dict(colours)

    @property
    def labels(self) -> LabelMap:
        declared = self._known.declaration()
        for value, name in sorted(self._others.items()):
            declared.setdefault(name or str(value), []).append(value)
        return self._known.parse(declared) if self._others else self._known

    def read(self, source: Any, role: str) -> np.ndarray:
        """The values (i, j, k) of the "mask" or the "reference", which mean what `labels` says."""
        structures = named_structures(source, self._scan) if isinstance(source, str | os.PathLike) else None
        mask = self._from_structures(structures, Path(source)) if structures else self._from_values(source)
        if unknown := sorted(self._known.undeclared(distinct_values(mask.array).tolist()) - self._others.keys()):
            cause = f"The {role}'s values {unknown} are no labels of the model, and are not drawn."
            warn(cause, f"View the bare scan with the {role} to see them.", mask.path)
        return on_grid(mask, self._scan, role)

    def _from_values(self, source: Any) -> Volume:
        if self._frame is not None:
            series = read_source(source, labels=True)
            source = frame_of(series, self._frame) if len(series.array) > 1 else series
        mask = read_mask(source)
        if not self._by_model:
            names = label_table(mask) or _predicted_names(mask)
            self._add({value: names.get(value, "") for value in distinct_values(mask.array).tolist()})
        return mask

    def _from_structures(self, structures: Sequence[Structure], path: Path) -> Volume:
        values = self._values_of(structures)
        new = {value: one for value, one in zip(values, structures, strict=True) if self._known.undeclared([value])}
        self._add({value: one.name for value, one in new.items()})
        self.colours = {one.name: colour_text(one.colour) for one in new.values() if one.colour} | self.colours
        return merged(structures, values, path)

    def _values_of(self, structures: Sequence[Structure]) -> list[int]:
        """A structure that is called like a label is that label. If none is, they keep any values of their own."""
        labels = self.labels
        value_of = dict(zip(map(str.casefold, labels.names), labels.written_values[1:].tolist(), strict=True))
        own = [one.value or 0 for one in structures]
        usable = all(own) and len(set(own)) == len(own) and not any(map(self._others.get, own))
        if usable and not any(one.name.casefold() in value_of for one in structures):
            return own
        free = count(max(labels.known_values) + 1)
        for name in (one.name.casefold() for one in structures):
            value_of[name] = value_of[name] if name in value_of else next(free)
        return [value_of[one.name.casefold()] for one in structures]

    def _add(self, names: Mapping[int, str]) -> None:
        self._others |= {value: self._others.get(value) or name for value, name in names.items() if value}


def frame_of(series: Volume, frame: int) -> Volume:
    require_index("frame", frame, len(series.array))
    return series.with_array(series.array[frame])


def _predicted_names(mask: Volume) -> dict[int, str]:
    """The names in the volumes.csv beside a mask. That may be a file of the user's, in any form."""
    with suppress(InputError, csv.Error):
        return names_in_table(mask.path) if mask.path else {}
    return {}


def on_grid(mask: Volume, scan: Volume, role: str) -> np.ndarray:
    """The values (i, j, k) of the "mask" or the "reference" at the scan's voxels."""
    if (array := mask.reordered_like(scan)) is not None:
        return array[0]
    # Often only the scan has a size, from a sidecar or from the user.
    with suppress(InputError):
        return aligned_mask(mask, scan, "refuse")
    cause = f"The {role} does not lie on the scan's grid"
    if not (is_oriented(mask) and is_oriented(scan)):
        remedy = "Save the mask on its scan's grid."
        raise InputError(f"{cause}, and the files do not say where they lie in the world.", remedy, mask.path)
    warn(f"{cause}, and is drawn where its header puts it.", "Check that they belong together.", mask.path)
    return mask.resampled_like(as_stored(scan), nearest=True)[0]
