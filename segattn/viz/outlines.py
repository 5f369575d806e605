"""The outlines of labels in a slice."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from scipy import ndimage

from segattn.viz.case import Slice
from segattn.volumes.geometry import enclosing
from segattn.volumes.labels import LabelMap

# The first mask is drawn solid, and the second dashed.
LINE_STYLES = ("solid", (0, (2.5, 2)))
_LINE_WIDTH = 1.2
_INTRICATE_POINTS = 6000


def classes_in(slices: Iterable[Slice], labels: LabelMap) -> list[int]:
    """The indices of the classes that have an outline in any of the slices."""
    masks, membership = labels.tabulate(*(codes for slice_ in slices for codes in slice_.masks.values()))
    present = np.zeros(len(membership), bool)
    for rows in masks:
        present[rows] = True
    return np.flatnonzero(membership[present].any(axis=0)).tolist()


class Outlines:
    """The lines around the labels in a slice, apart from those whose indices are `hidden`.

    Attributes:
        intricate: Whether lines of the usual width would bury the picture, as around vessels or many organs.
    """

    def __init__(self, slice_: Slice, labels: LabelMap, hidden: Collection[int] = ()) -> None:
        traced = (_trace(codes, labels, slice_.size_mm) for codes in slice_.masks.values())
        self._traced = [[(index, line) for index, line in outlines if index not in hidden] for outlines in traced]
        self._colours = slice_.colours
        self._lines = [line for outlines in self._traced for _, line in outlines]
        self.intricate = sum(map(len, self._lines)) > _INTRICATE_POINTS

    def draw(self, axes: Axes) -> None:
        """The prediction is solid, and the reference dashed and paler. Alone, the reference is solid."""
        width = _LINE_WIDTH / 2 if self.intricate else _LINE_WIDTH
        if not self.intricate:
            # A dark edge keeps the lines visible on bright tissue and on the bright end of a map.
            edges = LineCollection(self._lines, colors="black", alpha=0.4, linewidths=1.9 * width)
            axes.add_collection(edges, autolim=False)
        for number, outlines in enumerate(self._traced):
            colours = np.array([to_rgb(self._colours[index]) for index, _ in outlines])
            collection = LineCollection(
                [line for _, line in outlines],
                colors=0.75 + 0.25 * colours if number == 1 else colours,
                linewidths=0.85 * width if number == 1 else width,
                linestyles=[LINE_STYLES[number]],
            )
            axes.add_collection(collection, autolim=False)


def _trace(codes: np.ndarray, labels: LabelMap, size_mm: tuple[float, float]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each closed outline with the index of its class. Its points (n, 2) are in mm from the top left corner."""
    (codes,), membership = labels.tabulate(codes)
    boxes = ndimage.find_objects(codes, len(membership))
    pixel_mm = np.array(size_mm) / codes.shape[::-1]
    for index in labels.painting_order:
        members = membership[:, index]
        found = [boxes[code - 1] for code in np.flatnonzero(members) if boxes[code - 1]]
        if not found:
            continue
        rows, columns = enclosing(found)
        # The margin closes the outline of a label that touches the edge.
        inside = np.pad(members[codes[rows, columns]], 1)
        for line in contour_generator(z=inside, line_type="Separate").lines(0.5):
            yield index, (np.asarray(line) + np.array([columns.start, rows.start]) - 0.5) * pixel_mm
