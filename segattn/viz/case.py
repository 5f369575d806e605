"""A scan with the masks and maps that can be drawn on it, and the slices that are cut from them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from segattn.io import from_picture
from segattn.viz.masks import on_grid
from segattn.viz.planes import Plane, planes_of
from segattn.viz.ranges import Range, intensity_ranges, to_bytes
from segattn.volumes.colours import label_colours
from segattn.volumes.geometry import Orientation, Shape, Volume, is_oriented
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import by_affine, is_single_slice

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_OBLIQUE_DEGREES = 10
# Slices count as thick if they lie this many times further apart than the median spacing.
_THICK_SLICES = 1.5


@dataclass(frozen=True, eq=False)
class Slice:
    """One slice, ready to draw. Each array covers the whole slice from its top left corner, at any resolution.

    Attributes:
        title: The plane's name. It is empty if the file does not say how the scan lies.
        letters: The directions at the left, right, top and bottom edge. They are empty in the same case.
        size_mm: The width and the height.
        ruler: Whether a ruler is drawn.
        calibrated: Whether the size is known. If it is not, `size_mm` counts pixels.
        pixels: Bytes of shape (rows, columns, 3), or (rows, columns) for grey.
        masks: The masks of `CaseLayers`, as the codes of its `LabelMap`.
        colours: The colour of each label, such as "#ff8800", in the order of the `LabelMap`'s names.
    """

    title: str
    letters: str
    size_mm: tuple[float, float]
    ruler: bool
    calibrated: bool
    pixels: np.ndarray
    masks: Mapping[str, np.ndarray]
    colours: Sequence[str]


class CaseLayers:
    """A scan and all that is drawn over it.

    The arrays are given in the scan's storage order, and are kept as views in canonical (RAS) order. Every `position`
    is a voxel's indices in that canonical order.

    Args:
        scan: The scan.
        labels: What the masks' values mean.
        masks: The "prediction" or a "mask", the "reference", both in that order, or neither. Each is (i, j, k).
        maps: By site, the attention maps, of shape (heads, i, j, k).
        weights: By site and then by name, the channel and branch weights.
        colours: By label, the colours that a model or a file has chosen. The other labels get the default ones.
    """

    def __init__(
        self,
        scan: Volume,
        labels: LabelMap,
        masks: Mapping[str, np.ndarray],
        maps: Mapping[str, np.ndarray] = {},
        weights: Mapping[str, Mapping[str, "ChannelWeights"]] = {},
        colours: Mapping[str, str] = {},
    ) -> None:
        self.orientation = Orientation.of(scan.affine)
        self.scan = scan.canonical()
        self.labels = labels
        self.colours = label_colours(labels, colours)
        self.masks = {name: self.orientation.apply(mask) for name, mask in masks.items()}
        self.maps = {site: self.orientation.apply(values) for site, values in maps.items()}
        self.weights = weights
        self.sites = sorted({*maps, *weights}, key=_site_order)
        self.map_sites = sorted(maps, key=_site_order)
        self.shape = self.scan.grid.shape
        self.planes = planes_of(self.shape)
        self.oriented = is_oriented(self.scan)
        # A volume whose header does not say how it lies may hold a mere default for its spacing too.
        measured = scan.calibrated and (is_single_slice(scan) or by_affine(scan) is not scan)
        self.has_ruler = self.oriented or measured
        self.in_colour = len(scan.array) == 3 and from_picture(scan)

    @classmethod
    def of_prediction(cls, prediction: "Prediction", reference: Volume | None) -> "CaseLayers":
        masks = {"prediction": prediction._values().array[0]}
        if reference:
            masks["reference"] = on_grid(reference, prediction.scan, "reference")
        maps = {site: volume.array for site, volume in prediction.attention.items()}
        weights, colours = prediction.channel_weights, prediction._styles.colours
        return cls(prediction.scan, prediction._label_map, masks, maps, weights, colours)

    @property
    def sharpest_plane(self) -> Plane:
        """The plane in which a scan of thick slices was acquired. For any other scan it is the first plane."""
        spacing = self.scan.grid.spacing_mm
        thick = (plane for plane in self.planes if spacing[plane.normal] > _THICK_SLICES * np.median(spacing))
        return next(thick, self.planes[0])

    def head_count(self, site: str | None) -> int:
        return len(self.maps[site]) if site in self.maps else 1

    def map_title(self, site: str, head: int) -> str:
        return f"Attention at {site}" if self.head_count(site) == 1 else f"Attention at {site}, head {head}"

    def focus(self, *, by_reference: bool = False) -> Shape:
        """The innermost voxel of the slice with the most labelled voxels, or the centre if nothing is labelled."""
        plane = self.sharpest_plane
        masks = [self.masks["reference"]] if by_reference else self.masks.values()
        stacks = [np.moveaxis(mask, plane.normal, 0) for mask in masks]
        background = self.labels.background + self.labels.ignore

        def labelled(index: int) -> np.ndarray:
            """For each voxel of a slice, how many of the masks label it."""
            inside = [reduce(np.logical_and, (stack[index] != value for value in background)) for stack in stacks]
            return sum(inside, np.zeros((), np.uint8))

        position = [size // 2 for size in self.shape]
        areas = np.array([labelled(index).sum() for index in range(self.shape[plane.normal])])
        if areas.any():
            largest = np.flatnonzero(areas == areas.max())
            position[plane.normal] = int(largest[len(largest) // 2])
            padded = np.pad(labelled(position[plane.normal]), 1)
            depth = ndimage.distance_transform_cdt(padded, "taxicab")[1:-1, 1:-1]
            position[plane.across], position[plane.down] = map(int, np.unravel_index(depth.argmax(), depth.shape))
        return tuple(position)

    def window_and_limits(self, channel: int | None, position: Shape) -> tuple[Range, Range]:
        """A window that suits the structure in the slice at `position`, and the limits within which it can move."""
        if channel is None:
            full = (0.0, float(max(255, self.scan.array.max())))
            return full, full
        plane = self.sharpest_plane
        voxels = self.scan.array[channel]
        if not self.masks:
            return intensity_ranges(voxels, np.empty(0))
        *_, mask = self.masks.values()
        codes = self._codes(mask, plane, position)
        inside = (codes != 0) & (codes != self.labels.ignore_code)
        return intensity_ranges(voxels, plane.cut(voxels, position)[inside])

    def slice(self, plane: Plane, position: Shape, channel: int | None, window: Range) -> Slice:
        """The slice through `position`. The channel None stands for the colours of a picture."""
        extent_mm = self.scan.grid.spacing_mm * self.shape
        voxels = plane.cut(self.scan.array, position)
        return Slice(
            title=self.title(plane),
            letters=plane.letters if self.oriented else "",
            size_mm=(float(extent_mm[plane.across]), float(extent_mm[plane.down])),
            ruler=self.has_ruler,
            calibrated=self.scan.calibrated,
            pixels=to_bytes(np.moveaxis(voxels, 0, -1) if channel is None else voxels[channel], window),
            masks={name: self._codes(mask, plane, position) for name, mask in self.masks.items()},
            colours=self.colours,
        )

    def title(self, plane: Plane) -> str:
        """A plane's name, if the file says how the scan lies."""
        if not self.oriented:
            return ""
        normal = np.linalg.inv(self.scan.affine)[plane.normal, :3]
        upright = abs(normal[plane.normal]) > np.linalg.norm(normal) * np.cos(np.radians(_OBLIQUE_DEGREES))
        return plane.name if upright else f"{plane.name}, oblique"

    def _codes(self, mask: np.ndarray, plane: Plane, position: Shape) -> np.ndarray:
        return self.labels.encode(np.ascontiguousarray(plane.cut(mask, position)))


def _site_order(site: str) -> tuple[bool, str]:
    """Sort the skip connections from fine to coarse, and then the gates inside blocks. skip2 comes before skip10."""
    return not site.startswith("skip"), re.sub(r"\d+", lambda number: number[0].zfill(4), site)
