"""A case as the viewer's JavaScript takes it: a description in JSON, and numbered parts that it asks for."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from isal import igzip

from segattn.errors import printable
from segattn.io.masks import distinct_values
from segattn.viz.assets import niivue_module
from segattn.viz.case import CaseLayers
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_site_weights
from segattn.viz.inch_figure import InchFigure
from segattn.viz.options import DisplayOptions
from segattn.viz.panels import MAP_COLOURS
from segattn.viz.ranges import Range, map_range
from segattn.volumes.units import length_unit

Piece = Callable[[], bytes]

_PIECE_VOXELS = 1 << 22
_BROWSER_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
_WEIGHTS_WIDTH = 6.0
_MAX_LEVEL = 32_000


class Scene:
    """All that the viewer can show of a case. No voxel is copied until a part is asked for.

    A part is a file in one piece, or a layer: voxels in canonical order, x fastest, in pieces of a few whole slices.

    Attributes:
        description: What web/viewer.js opens.
    """

    def __init__(self, case: CaseLayers, start: DisplayOptions) -> None:
        self._case = case
        self._start = start
        self._parts: list[Sequence[Piece]] = []
        self._depth = math.ceil(_PIECE_VOXELS / (case.shape[0] * case.shape[1]))
        pieces = range(math.ceil(case.shape[2] / self._depth))
        self._order = sorted(pieces, key=lambda index: abs(index - start.position[2] // self._depth))
        self.description: dict[str, Any] = {
            "niivue": self._add([niivue_module().encode]),
            "pieceDepth": self._depth,
            "pieceOrder": self._order,
            **self._geometry(),
            "inColour": case.in_colour,
            "channels": [self._layer(voxels) | self._windows(index) for index, voxels in enumerate(case.scan.array)],
            "colourWindow": self._windows(None) if case.in_colour else None,
            "masks": [{"name": name, **self._layer(mask)} for name, mask in case.masks.items()],
            **self._labels(),
            "sites": list(map(self._site, case.sites)),
            "mapColours": MAP_COLOURS.tolist(),
            "start": vars(start) | {"window": _rounded(start.window), "hidden": sorted(start.hidden)},
        }

    def packed(self, part: int, index: int) -> bytes:
        """One piece, as a gzip stream."""
        return igzip.compress(self._parts[part][index](), compresslevel=1, mtime=0)

    def pieces_by_need(self) -> list[tuple[int, int]]:
        """The part and the index of every piece. Those of the opening view come first, from its slice outwards."""
        scene, start = self.description, self._start
        channels = scene["channels"] if start.channel is None else [scene["channels"][start.channel]]
        maps = [site["heads"][start.head] for site in scene["sites"] if site["name"] == start.site and site["heads"]]
        files = [scene["niivue"], *(site["weights"] for site in scene["sites"] if site["weights"])]
        opening = [layer["part"] for layer in (*channels, *scene["masks"], *maps)]
        others = [part for part in range(len(self._parts)) if part not in (*files, *opening)]
        layers = [(part, index) for parts in (opening, others) for index in self._order for part in parts]
        return [(part, 0) for part in files] + layers

    def _add(self, pieces: Iterable[Piece]) -> int:
        self._parts.append(list(pieces))
        return len(self._parts) - 1

    def _geometry(self) -> dict[str, Any]:
        case = self._case
        planes = [
            {**vars(plane), "title": case.title(plane), "letters": plane.letters if case.oriented else ""}
            for plane in case.planes
        ]
        unit = length_unit(float(case.scan.grid.spacing_mm.min()), case.scan.calibrated)
        return {
            "shape": case.shape,
            "affine": case.scan.affine[:3].tolist(),
            "stored": vars(case.orientation),
            "planes": planes,
            "sharpestPlane": case.planes.index(case.sharpest_plane),
            "inWorld": case.oriented and case.scan.calibrated,
            "unit": vars(unit) if case.has_ruler or not case.scan.calibrated else None,
        }

    def _layer(self, voxels: np.ndarray) -> dict[str, Any]:
        # Booleans become bytes, and half precision single. What is left are integers of 64 bits.
        name = next((name for name in _BROWSER_TYPES if np.can_cast(voxels.dtype, name)), "float64")
        return {"type": name, "part": self._add(partial(_as_type, slab, name) for slab in self._slabs(voxels))}

    def _windows(self, channel: int | None) -> dict[str, Range]:
        window, limits = self._case.window_and_limits(channel, self._start.position)
        return {"window": _rounded(window), "limits": _rounded(limits)}

    def _labels(self) -> dict[str, Any]:
        """The labels, and for each value in the masks the labels that its voxels belong to."""
        case, labels = self._case, self._case.labels
        values = np.unique(np.concatenate([[0], *map(distinct_values, case.masks.values())]).astype(np.int64))
        (rows,), membership = labels.tabulate(labels.encode(values))
        innermost_first = labels.painting_order[::-1]
        return {
            "labels": [
                {"name": name, "text": printable(name), "colour": colour}
                for name, colour in zip(labels.names, case.colours, strict=True)
            ],
            "values": [
                {
                    "value": value,
                    "labels": [index for index in innermost_first if membership[row, index]],
                    "otherwise": "background" if value in labels.background else f"no label (value {value})",
                }
                for value, row in zip(values.tolist(), rows, strict=True)
            ],
        }

    def _site(self, site: str) -> dict[str, Any]:
        case = self._case
        heads = [self._map(values, case.map_title(site, head)) for head, values in enumerate(case.maps.get(site, ()))]
        weights = self._add([partial(self._weights_png, site)]) if case.weights.get(site) else None
        return {"name": site, "heads": heads, "weights": weights}

    def _map(self, values: np.ndarray, title: str) -> dict[str, Any]:
        """A map is sent in whole thousandths, or coarser if it exceeds 1. That packs far better than floats do."""
        limits = map_range(values)
        step = 10.0 ** (math.ceil(math.log10(max(1, *map(abs, limits)))) - 3)
        part = self._add(partial(_in_steps, slab, step) for slab in self._slabs(values))
        return {"type": "int16", "part": part, "step": step, "limits": limits, "title": title}

    def _weights_png(self, site: str) -> bytes:
        figure = InchFigure(_WEIGHTS_WIDTH, WEIGHTS_HEIGHT)
        draw_site_weights(figure, 0, site, self._case.weights[site])
        return figure.png()

    def _slabs(self, voxels: np.ndarray) -> list[np.ndarray]:
        """A view (z, y, x) for each piece."""
        return [voxels.T[start : start + self._depth] for start in range(0, voxels.shape[2], self._depth)]


def _as_type(slab: np.ndarray, name: str) -> bytes:
    """The lowest bytes of all voxels, then the next ones, and so on. In that order they pack smaller and faster."""
    voxels = np.ascontiguousarray(slab, np.dtype(name).newbyteorder("<"))
    return np.ascontiguousarray(voxels.reshape(-1, 1).view(np.uint8).T).tobytes()


def _in_steps(slab: np.ndarray, step: float) -> bytes:
    levels = np.empty(slab.shape, "<i2")
    # A single slice stays in the processor's cache. `fmax` turns NaN into the lowest level, which reads as NaN again.
    for values, output in zip(slab, levels, strict=True):
        output[...] = np.fmax(np.rint(values * np.float32(1 / step)).clip(-_MAX_LEVEL, _MAX_LEVEL), -32_768)
    return _as_type(levels, "int16")


def _rounded(window: Range) -> Range:
    """The same to the eye, with few enough digits to be read and typed."""
    digits = 3 - math.floor(math.log10(window[1] - window[0]))
    return round(window[0], digits), round(window[1], digits)
