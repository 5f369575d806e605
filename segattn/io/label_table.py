"""The names that TotalSegmentator and Connectome Workbench give to the values of a NIfTI mask.

They serve pictures only. Many programs keep this table when they renumber a mask, so no score depends on it.
"""

import re
from html import unescape

from segattn.io.streams import is_gzipped, open_stream
from segattn.volumes.geometry import Volume

_LABEL = re.compile(r'<Label [^<>]{0,200}?Key="(\d{1,10})"[^<>]{0,200}>(?:<!\[CDATA\[(.{1,200}?)]]>|([^<]{1,200}))<')
# The table is an extension of the header, and this holds that of the largest mask that segattn takes.
_HEAD_BYTES = 1 << 20


def label_table(mask: Volume) -> dict[int, str]:
    """By value, the names in the header of the file that a mask was read from."""
    if not (mask.source and mask.source.format == "nifti" and mask.path and mask.path.is_file()):
        return {}
    with open_stream(mask.path, compressed=is_gzipped(mask.path)) as stream:
        table = stream.read(_HEAD_BYTES).decode(errors="replace").partition("<LabelTable>")[2]
    return {int(value): literal or unescape(escaped) for value, literal, escaped in _LABEL.findall(table)}
