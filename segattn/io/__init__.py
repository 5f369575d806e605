"""Reading and writing scans and masks. Each file of `formats` is one format; docs/coordinates.md is the manual."""

from segattn.io.formats.nifti import write_channels
from segattn.io.masks import read_mask, read_structures, segment_names
from segattn.io.paths import case_name, is_scan, list_scans, scan_files
from segattn.io.reading import from_picture, read_volume
from segattn.io.writing import (
    FORMATS,
    holds_structures,
    output_suffix,
    require_writable,
    write_structures,
    write_volume,
)
