"""The series in a folder, from their headers alone."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from segattn.errors import Problem, collect_problems
from segattn.io.formats import all_formats
from segattn.io.formats.dicom.header import Attributes, read_header
from segattn.io.formats.dicom.references import References, references_to
from segattn.io.formats.dicom.series import is_placed_image, is_scout, slices_of
from segattn.io.formats.dicom.stack import stack
from segattn.io.paths import is_structure_set
from segattn.volumes.geometry import Grid


class Series(NamedTuple):
    """A scan: a folder or one file. It has no grid if its slices cannot be stacked, which reading it will explain."""

    path: Path
    references: References
    grid: Grid | None


def series_in(folder: Path) -> tuple[list[Series], list[Problem]]:
    """Every series but the scouts and screenshots, and a problem for each file that cannot be read."""
    by_series: dict[str, dict[Path, Attributes]] = defaultdict(dict)
    problems = []
    for file in (file for file in all_formats()["dicom"].files(folder) if not is_structure_set(file)):
        with collect_problems() as found:
            header = read_header(file)
            if is_placed_image(header) and not is_scout(header):
                by_series[header.get("SeriesInstanceUID", "")][file] = header
        problems += [replace(problem, file=str(file)) for problem in found]
    series = []
    for headers in by_series.values():
        # Beside other series, only one that is a single file can be read.
        path = next(iter(headers)) if len(by_series) > 1 and len(headers) == 1 else folder
        series.append(Series(path, references_to(list(headers.values())), _grid(headers)))
    return series, problems


def _grid(headers: dict[Path, Attributes]) -> Grid | None:
    with collect_problems(), suppress(ValueError):
        slices, affine = stack([one for file, header in headers.items() for one in slices_of(file, header)])
        return Grid((*slices[0].shape[1:], len(slices)), affine)
    return None
