"""A scan with everything that can be drawn on it, and the slices that are cut from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from segattn.errors import InputError, warn
from segattn.io import read_mask, read_volume
from segattn.viz.planes import Plane, planes_of
from segattn.viz.ranges import Range, intensity_ranges, to_bytes
from segattn.volumes.geometry import Orientation, Shape, Volume, is_oriented
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_OBLIQUE_DEGREES = 10
_THICK_SLICES = 1.5


@dataclass(frozen=True, eq=False)
class Cut:
    """One slice, ready to draw. Each array covers all of it from the top left, at any resolution.

    Attributes:
        title: The plane's name; empty where the file does not say how the scan lies.
        letters: The directions at the left, right, top and bottom edge; empty likewise.
        size_mm: The width and the height.
        pixels: Bytes (rows, columns, 3), or (rows, columns) for grey.
        predicted: The codes of a `LabelMap`.
        reference: Likewise.
    """

    title: str
    letters: str
    size_mm: tuple[float, float]
    pixels: np.ndarray
    predicted: np.ndarray | None
    reference: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Scene:
    """Views of a case's arrays in canonical order. Positions are canonical voxel indices.

    Attributes:
        scan: The scan.
        orientation: The way from the scan's storage order to this one.
        labels: What the masks' values mean.
        predicted: Mask values (x, y, z).
        reference: Likewise.
        maps: By site, (heads, x, y, z).
        weights: By site and name, the channel and branch weights.
    """

    scan: Volume
    orientation: Orientation
    labels: LabelMap
    predicted: np.ndarray | None = None
    reference: np.ndarray | None = None
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)
    weights: Mapping[str, Mapping[str, "ChannelWeights"]] = field(default_factory=dict)

    @classmethod
    def of_prediction(cls, prediction: "Prediction", reference: Volume | None) -> "Scene":
        scan, orientation = prediction.scan, Orientation.of(prediction.scan.affine)
        return cls(
            scan.canonical(),
            orientation,
            prediction._label_map,
            orientation.apply(prediction.labels.array[0]),
            orientation.apply(_on_grid(reference, scan)) if reference else None,
            {site: orientation.apply(map_.array) for site, map_ in prediction.attention.items()},
            prediction.channel_weights,
        )

    @classmethod
    def read(cls, subject: Any, reference: Any) -> "Scene":
        """The scene of a prediction or a bare scan, with a reference from anything that `read_mask` takes."""
        mask = None if reference is None else read_mask(reference)
        found = LabelMap.of_values(np.unique(mask.array.T[mask.array.T != 0]) if mask else ())
        # By its attributes, since importing the class would load torch for a bare scan too.
        if hasattr(subject, "channel_weights"):
            scene = cls.of_prediction(subject, mask)
            if mask and (unknown := sorted(found.known_values - scene.labels.known_values)):
                warn(
                    f"The reference's values {unknown} are no labels of the model, and are not drawn.",
                    "View the bare scan with the reference to see them.",
                    mask.path,
                )
            return scene
        scan = read_volume(subject)
        orientation = Orientation.of(scan.affine)
        return cls(
            scan.canonical(), orientation, found, None, orientation.apply(_on_grid(mask, scan)) if mask else None
        )

    @property
    def shape(self) -> Shape:
        return self.scan.grid.shape

    @property
    def planes(self) -> tuple[Plane, ...]:
        return planes_of(self.shape)

    @property
    def sharpest_plane(self) -> Plane:
        """The plane of thick slices, or else the first."""
        spacing = self.scan.grid.spacing_mm
        thick = (plane for plane in self.planes if spacing[plane.normal] > _THICK_SLICES * np.median(spacing))
        return next(thick, self.planes[0])

    @property
    def oriented(self) -> bool:
        return is_oriented(self.scan)

    @property
    def in_colour(self) -> bool:
        source = self.scan.source
        return len(self.scan.array) == 3 and source is not None and source.format == "picture"

    @property
    def sites(self) -> list[str]:
        """The skips from fine to coarse, and then the gates inside blocks."""

        def rank(site: str) -> tuple[bool, str]:
            return not site.startswith("skip"), re.sub(r"\d+", lambda number: number[0].zfill(4), site)

        return sorted({*self.maps, *self.weights}, key=rank)

    def heads(self, site: str | None) -> int:
        return len(self.maps[site]) if site and site in self.maps else 1

    def focus(self) -> Shape:
        """The innermost voxel of the most labelled slice, or the centre if nothing is labelled."""
        plane, position = self.sharpest_plane, [size // 2 for size in self.shape]
        masks = [mask for mask in (self.predicted, self.reference) if mask is not None]
        background = self.labels.background + self.labels.ignore

        def labelled(index: int) -> np.ndarray:
            """How many of the masks label each voxel of a slice."""
            cuts = [np.moveaxis(mask, plane.normal, 0)[index] for mask in masks]
            inside = [reduce(np.logical_and, (cut != value for value in background)) for cut in cuts]
            return reduce(np.add, inside, np.zeros((), np.uint8))

        areas = np.array([labelled(index).sum() for index in range(self.shape[plane.normal])])
        if areas.any():
            largest = np.flatnonzero(areas == areas.max())
            position[plane.normal] = int(largest[len(largest) // 2])
            depth = ndimage.distance_transform_cdt(np.pad(labelled(position[plane.normal]), 1), "taxicab")[1:-1, 1:-1]
            position[plane.across], position[plane.down] = map(int, np.unravel_index(depth.argmax(), depth.shape))
        return tuple(position)

    def ranges(self, channel: int | None, position: Shape) -> tuple[Range, Range]:
        """A window that suits the structure in the slice at `position`, and the limits for any window."""
        if channel is None:
            full = (0.0, float(max(255, self.scan.array.max())))
            return full, full
        plane, voxels = self.sharpest_plane, self.scan.array[channel]
        codes = self._codes(self.predicted if self.reference is None else self.reference, plane, position)
        if codes is None:
            return intensity_ranges(voxels, np.empty(0))
        inside = (codes != 0) & (codes != self.labels.ignore_code)
        return intensity_ranges(voxels, plane.cut(voxels, position[plane.normal])[inside])

    def cut(self, plane: Plane, position: Shape, channel: int | None, window: Range) -> Cut:
        """The slice through `position`. The channel None stands for the colours of a picture."""
        extent = self.scan.grid.spacing_mm * self.shape
        return Cut(
            self.title(plane),
            plane.letters if self.oriented else "",
            (float(extent[plane.across]), float(extent[plane.down])),
            self.pixels(plane, position, channel, window),
            self._codes(self.predicted, plane, position),
            self._codes(self.reference, plane, position),
        )

    def pixels(self, plane: Plane, position: Shape, channel: int | None, window: Range) -> np.ndarray:
        voxels = plane.cut(self.scan.array, position[plane.normal])
        return to_bytes(np.moveaxis(voxels, 0, -1) if channel is None else voxels[channel], window)

    def title(self, plane: Plane) -> str:
        if not self.oriented:
            return ""
        normal = np.linalg.inv(self.scan.affine)[plane.normal, :3]
        upright = abs(normal[plane.normal]) > np.linalg.norm(normal) * np.cos(np.radians(_OBLIQUE_DEGREES))
        return plane.name if upright else f"{plane.name}, oblique"

    def _codes(self, mask: np.ndarray | None, plane: Plane, position: Shape) -> np.ndarray | None:
        if mask is None:
            return None
        return self.labels.encode(np.ascontiguousarray(plane.cut(mask, position[plane.normal])))


def _on_grid(mask: Volume, scan: Volume) -> np.ndarray:
    if (array := mask.reordered_like(scan)) is not None:
        return array[0]
    cause = "The reference does not lie on the scan's grid"
    if not (is_oriented(mask) and is_oriented(scan)):
        raise InputError(
            f"{cause}, and the files do not say where they lie in the world.",
            "Save the mask on its scan's grid.",
            mask.path,
        )
    warn(f"{cause}, and is drawn where its header puts it.", "Check that they belong together.", mask.path)
    return mask.resampled_like(scan, nearest=True)[0]
