"""Which pages of a TIFF are its picture, and which of them are slices, channels and time frames."""

import logging
import lzma
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from segattn.errors import InputError, warn
from segattn.io.formats._tiff_page import decode_page
from segattn.io.voxels import COPY_AGAIN, require_shape

# What tifffile raises where a tag has the wrong type or count, and what the decoders raise.
_DAMAGE = (struct.error, lzma.LZMAError, ElementTree.ParseError, IndexError, TypeError, AttributeError)
_DAMAGE += (ZeroDivisionError, AssertionError)  # type: ignore[assignment]
# The tags that say how the pixels are stored, what they mean, and how large they are.
_NEEDED_TAGS = {
    *range(256, 267),
    270,
    273,
    274,
    *range(277, 280),
    *range(282, 285),
    296,
    317,
    *range(320, 326),
    339,
    347,
}
_DIRECTORY_BYTES, _PADDING_BYTES = 100, 16
# Those of them that hold exactly one value.
_SINGLE_TAGS = {256, 257, 259, 262, 266, 274, 277, 278, 284, 317}
_SAVE_AS_STACK = "Save one image in each file, as an ImageJ or OME-TIFF stack."

_reading = ContextVar("reading", default=False)
# tifffile logs the faults that it passes over. Those that matter are refused here, in plainer words.
logging.getLogger("tifffile").addFilter(lambda record: not _reading.get())


@dataclass(frozen=True)
class Stack:
    """The planes of a picture.

    Attributes:
        pages: The directories of the planes, in order. If there is only one, any further planes follow its own.
        axes: How many planes there are along each axis, slowest first. The slices are along "Z".
    """

    pages: list[Any]
    axes: dict[str, int]

    def pixels(self) -> np.ndarray:
        """The stored samples (layers, slices, rows, columns, samples). Of the layers, channels run fastest."""
        first, planes = self.pages[0], math.prod(self.axes.values())
        require_shape((*first.shape[::-1], *self.axes.values()))
        plane = decode_page(first)
        if planes == 1:
            if (described := (first.parent.imagej_metadata or {}).get("images", 1)) > first.samplesperpixel:
                cause = f"The TIFF holds one plane of the {described} that it describes, and is read as a flat picture."
                warn(cause, "If it should be a stack, export it again.")
            return plane[None, None]
        if len(self.pages) == 1:
            stored = _following_planes(first, planes).reshape(planes, *plane.shape)
        else:
            stored = np.empty((planes, *plane.shape), plane.dtype)
            for index, page in enumerate(self.pages):
                stored[index] = decode_page(page) if index else plane
        if "T" in self.axes and "C" in self.axes:
            warn("The stack has channels and time frames. All are read as channels, frame by frame.", severity="note")
        names = list(self.axes)
        order = [names.index(name) for name in "TCZ" if name in names]
        stored = np.moveaxis(stored.reshape(*self.axes.values(), *plane.shape), order, range(len(order)))
        return stored.reshape(-1, self.axes.get("Z", 1), *plane.shape)


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    token = _reading.set(True)
    try:
        # Every directory is read, and no other file that a description names.
        with tifffile.TiffFile(path, is_uniform=False, _multifile=False) as tiff:
            yield tiff
    except _DAMAGE as error:
        raise InputError(f"The file is damaged or truncated ({error}).", COPY_AGAIN) from error
    finally:
        _reading.reset(token)


def stack_of(tiff: Any) -> Stack:
    """Find the picture among the pages, without decoding any."""
    pages = _full_pages(tiff)
    first = pages[0]
    if len(pages) == 1 and not _may_be_followed(first):
        return Stack(pages, {})
    if tiff.is_ome:
        _require_ome_planes(tiff, len(pages))
    series = [each for each in tiff.series if each.keyframe.offset in {page.offset for page in pages}]
    described = tiff.is_ome or (tiff.imagej_metadata or {}).get("images", 1) > 1
    # A series is "generic" where there is no description, and also where the description does not fit the pages.
    plain = series[0].kind == "generic" and not tiff.is_shaped
    if not described and (plain or all(each.size == first.size for each in series)):
        return Stack(pages, {"Z": len(pages)})
    if len(series) > 1 and series[0].kind != "generic":
        raise InputError(f"The TIFF holds {len(series)} separate images.", _SAVE_AS_STACK)
    planes = series[0].size // first.size
    stated = (tiff.imagej_metadata or {}).get("images", planes)
    in_order = [page and page.offset for page in series[0].pages] if series[0].kind == "ome" else None
    if (
        series[0].kind == "generic"
        or len(pages) not in (1, planes)
        or stated not in (planes, planes * first.samplesperpixel)
        or None in (in_order or [])
    ):
        raise _other_count()
    by_offset = {page.offset: page for page in pages}
    return Stack([by_offset[offset] for offset in in_order] if in_order else pages, _axes(series[0], planes))


def ome_pixels(tiff: Any) -> dict[str, str]:
    """The attributes with which an OME-TIFF describes its first image; none for another TIFF."""
    try:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").find(".//{*}Pixels")
    except ElementTree.ParseError:
        return {}
    return {} if pixels is None else pixels.attrib


def _full_pages(tiff: Any) -> list[Any]:
    """The pages that are no thumbnails, pyramid levels or transparency masks."""
    pages = _all_pages(tiff)
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    half_width, half_height = (largest.imagewidth + 1) // 2, (largest.imagelength + 1) // 2
    pages = [page for page in pages if page.imagewidth > half_width or page.imagelength > half_height] or pages
    if len({(page.shape, page.dtype, page.bitspersample, page.photometric) for page in pages}) > 1:
        raise InputError(
            "The TIFF has several pages that differ in size or type, so they are no stack.", _SAVE_AS_STACK
        )
    return pages


def _all_pages(tiff: Any) -> list[Any]:
    """tifffile stops in silence at a broken link to the next page, and follows links in a circle for ever."""
    broken = InputError("The file is damaged or truncated: its list of pages has no proper end.", COPY_AGAIN)
    pages = {}
    for page in tiff.pages:
        if page.offset in pages:
            raise broken
        pages[page.offset] = page.aspage()
        _require_tags(pages[page.offset])
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not pages or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise broken
    return list(pages.values())


def _require_tags(page: Any) -> None:
    """tifffile leaves out a tag that it cannot read, and goes on with that tag's default."""
    file, layout = page.parent.filehandle, page.parent.tiff
    file.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    codes = np.frombuffer(file.read(count * layout.tagsize), f"{layout.byteorder}u2")[:: layout.tagsize // 2]
    readable = {tag.code for tag in page.tags if tag.count == 1 or tag.code not in _SINGLE_TAGS}
    if lost := [code for code in codes.tolist() if code in _NEEDED_TAGS and code not in readable]:
        raise InputError(f"The file is damaged or truncated: its tag {lost[0]} cannot be read.", COPY_AGAIN)


def _may_be_followed(page: Any) -> bool:
    """Whether more planes can lie behind a lone page. If not, it was taken out of the stack that it describes."""
    if page.is_ome or not (page.is_imagej or page.is_shaped or page.is_stk):
        return False
    # Where the directory comes first, a stack that is cut short looks like one page.
    if page.is_final and page.offset < page.dataoffsets[0]:
        return True
    own_bytes = sum(page.databytecounts)
    tag_bytes = sum(page.parent.tiff.tagsize + tag.valuebytecount for tag in page.tags)
    return page.parent.filehandle.size - own_bytes - tag_bytes >= (own_bytes if page.is_final else _DIRECTORY_BYTES)


def _following_planes(page: Any, planes: int) -> np.ndarray:
    file = page.parent.filehandle
    start = page.dataoffsets[0]
    # The planes end where the directory or a tag's value begins, or else with the file.
    others = [page.offset, *(tag.valueoffset for tag in page.tags), file.size]
    room = min(offset for offset in others if offset > start) - start
    too_many = page.is_imagej and room - planes * page.nbytes >= max(page.nbytes, _PADDING_BYTES)
    if not page.is_final or page.shaped[0] > 1 or room < planes * page.nbytes or too_many:
        raise _other_count()
    file.seek(start)
    return file.read_array(page.dtype.newbyteorder(page.parent.byteorder), planes * page.size)


def _require_ome_planes(tiff: Any, pages: int) -> None:
    """tifffile makes a list of all the planes that are declared, however many."""
    sizes = ome_pixels(tiff)
    if math.prod(int(sizes.get(f"Size{axis}", 1)) for axis in "ZCT") > pages * tiff.pages.first.samplesperpixel:
        raise _other_count()


def _other_count() -> InputError:
    return InputError(
        "The TIFF holds more or fewer planes than its description declares: it is truncated, or one file of several.",
        "Copy or export the stack again, as one file.",
    )


def _axes(series: Any, planes: int) -> dict[str, int]:
    """The axes of a series that run across its pages. One without a known meaning is taken for the slices."""
    axes: dict[str, int] = {}
    for name, size in zip(series.axes, series.shape, strict=True):
        if size > 1 and math.prod(axes.values()) < planes:
            name = name if name in "TC" else "Z"
            if name in axes:
                cause = f"The TIFF has the shape {series.shape}, and does not say which axis holds the slices."
                raise InputError(cause, _SAVE_AS_STACK)
            axes[name] = size
    if math.prod(axes.values()) != planes:
        raise _other_count()
    return axes
