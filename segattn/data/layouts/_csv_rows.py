"""The rows of a manifest, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from segattn.data.layouts._csv_columns import has_scan_suffix, is_known_heading
from segattn.errors import InputError
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text, within_case_limit

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 30


def read_table(file: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the rows below it by their line numbers, each as long as the header."""
    text = read_text(file, MAX_MANIFEST_BYTES)
    try:
        delimiter, start, header = _find_header(text, file)
        below = ((line, cells) for line, cells in _rows(text, delimiter) if line > start and cells != header)
        rows = dict(within_case_limit(below, file))
    except csv.Error as error:
        raise InputError(f"The file is not a CSV table: {error}.", "Save it as CSV.", file) from None
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} has more cells than the header on line {start}, which has {len(header)}.",
                f"Head every column, and put quotes around a cell that holds a {delimiter!r}.",
                file,
            )
    return header, {line: (cells + [""] * len(header))[: len(header)] for line, cells in rows.items()}


def _find_header(text: str, file: Path) -> tuple[str, int, list[str]]:
    """The delimiter, and the header's line number and cells.

    Each row above the first scan is split by each delimiter. The one with the most known headings wins or, among
    equals, the one with the most cells filled. `csv.Sniffer` cannot pass over title rows.
    """
    candidates = []
    for delimiter in _DELIMITERS:
        for line, cells in islice(_rows(text, delimiter), _MAX_TITLE_ROWS):
            if any(map(has_scan_suffix, cells)):
                break
            candidates.append((delimiter, line, cells))
    if not candidates:
        remedy = "Start it with the columns' names, as in `image,label`."
        raise InputError("The manifest has no header row.", remedy, file)
    return max(candidates, key=lambda row: (sum(map(is_known_heading, row[2])), sum(map(bool, row[2]))))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.replace("\0", "").strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells
