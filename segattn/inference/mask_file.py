"""What any mask file holds, as structures on one grid that are named as a model names them. It imports no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from segattn.data.alignment import grid_difference, same_points
from segattn.errors import InputError, listing, unknown_name, warn
from segattn.inference.label_masks import LabelMasks
from segattn.inference.label_styles import LabelStyles
from segattn.io import read_mask
from segattn.io.structures import named_structures
from segattn.volumes.geometry import Grid, Orientation, Volume, is_oriented
from segattn.volumes.labels import LabelMap
from segattn.volumes.structures import Structure, merged

if TYPE_CHECKING:
    from segattn.inference.model_folder import ModelSpec


@dataclass(frozen=True, eq=False)
class MaskFile:
    """The contents of a mask file.

    Attributes:
        path: The file.
        structures: Each has its value in a label map.
        like: A volume on their grid, whose geometry an output gets.
        values: The label map itself, as long as the structures are all of it.
    """

    path: Path
    structures: list[Structure]
    like: Volume
    values: Volume | None = None

    @classmethod
    def read(cls, path: Path, scan: Volume | None, model: "ModelSpec | None") -> "MaskFile":
        structures = named_structures(path, scan)
        if structures is None:
            values = _on_grid_of(scan, partial(read_mask, path))
            return cls(path, _structures_by_value(values, model, path), values, values)
        if not structures:
            raise InputError("The file holds no structure that encloses anything.", "Export it again.", path)
        structures = [replace(one, mask=partial(_on_grid_of, scan, one.mask)) for one in structures]
        structures = _styled_like(model, structures, path) if model else structures
        return cls(path, _numbered(structures), scan or structures[0].mask())

    def only(self, names: Sequence[str]) -> "MaskFile":
        """Just these structures, with the values 1 to n in this order."""
        return MaskFile(self.path, _numbered(list(dict.fromkeys(map(self._find, names)))), self.like)

    def names(self) -> dict[int, str]:
        return {structure.value or 0: structure.name for structure in self.structures}

    def label_map(self) -> Volume:
        """Where structures overlap, the smaller one wins."""
        return self.values or merged(self.structures, list(self.names()), self.path)

    def _find(self, name: str) -> Structure:
        found = _called(name, self.structures)
        if not found:
            raise unknown_name("structure", name, self.names().values(), self.path)
        if len(found) > 1:
            cause = f"{len(found)} structures are called {name!r}."
            raise InputError(cause, "Leave out --structure, so that each gets a number of its own.", self.path)
        return found[0]


def _called(name: str, structures: list[Structure]) -> list[Structure]:
    """Letter case counts only where it tells two structures apart."""
    alike = [one for one in structures if one.name.casefold() == name.casefold()]
    return [one for one in alike if one.name == name] or alike


def _numbered(structures: list[Structure]) -> list[Structure]:
    return [replace(structure, value=value) for value, structure in enumerate(structures, start=1)]


def _structures_by_value(values: Volume, model: "ModelSpec | None", path: Path) -> list[Structure]:
    present = np.unique(values.array).tolist()
    labels, styles = (model.plan.label_map, model.styles) if model else (LabelMap.of_values(present), LabelStyles())
    if unknown := [str(value) for value in present if value not in labels.known_values]:
        cause = f"The mask holds values that the model has no label for: {listing(unknown)}."
        raise InputError(cause, "Give the model that it belongs to, or leave out --model.", path)
    return styles.structures(labels, LabelMasks(values, labels))


def _styled_like(model: "ModelSpec", structures: list[Structure], path: Path) -> list[Structure]:
    """A structure that is called like a label gets that label's spelling and colour, and its code if it has one."""
    labels = model.styles.structures(model.plan.label_map, {})
    styled, others = [], []
    for structure in structures:
        match _called(structure.name, labels):
            case [label]:
                styled.append(replace(label, mask=structure.mask, code=label.code or structure.code))
            case _:
                styled.append(structure)
                others.append(repr(structure.name))
    if others:
        warn(f"The model has no label called {listing(others)}, so these stay as they are.", file=path, severity="note")
    return styled


def _on_grid_of(scan: Volume | None, read: Callable[[], Volume]) -> Volume:
    """A mask with every voxel where it was. It may be stored in another order than the scan, or be cropped."""
    mask = read()
    if scan is None:
        return mask
    if (array := same_points(mask, scan)) is not None:
        return scan.with_array(array)
    if (array := _uncropped(mask, scan)) is not None:
        warn(
            "The mask covers only a part of the scan, and is put where its header says.", "", mask.path, severity="note"
        )
        return scan.with_array(array)
    difference = grid_difference(mask.grid, scan.grid)
    cause = f"The mask and the scan, {scan.path or 'in memory'}, are on different grids: they {difference}."
    raise InputError(cause, "Give the scan that the mask was made on, or resample the mask onto this one.", mask.path)


def _uncropped(mask: Volume, scan: Volume) -> np.ndarray | None:
    """The voxels on the scan's grid, if the mask's own grid is a box within it."""
    orientation = Orientation.of(np.linalg.solve(scan.affine, mask.affine))
    turned = orientation.apply_to_grid(mask.grid)
    start = np.rint(np.linalg.solve(scan.affine, turned.affine[:, 3])).astype(int)
    before, after = start[:3], np.subtract(scan.grid.shape, turned.shape) - start[:3]
    box = Grid(turned.shape, np.column_stack([scan.affine[:, :3], scan.affine @ start]))
    if not (is_oriented(mask) and is_oriented(scan) and box.matches(turned)) or min(*before, *after) < 0:
        return None
    return np.pad(orientation.apply(mask.array), [(0, 0), *zip(before, after, strict=True)])
