"""Reading an RTSTRUCT: contours in the patient's coordinates, which become voxels on the grid of a scan."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from segattn.errors import InputError, listing, warn
from segattn.io.coordinates import FLIP_LPS
from segattn.io.formats.dicom.contour_filling import fill_plane
from segattn.io.formats.dicom.objects import first_code, opened, text_of
from segattn.io.formats.dicom.references import references_of
from segattn.volumes.geometry import Grid, Volume, is_oriented
from segattn.volumes.structures import Code, Colour, Structure

_CLOSED, _EXCLUSIVE = "CLOSED_PLANAR", "CLOSEDPLANAR_XOR"
# In slices: contours that are closer than this share a plane, and a plane that is closer to a slice lies on it.
_SAME_PLANE = 0.1
_FARTHEST_MM, _THICKEST_MM = 1e5, 10
_ITS_SCAN = "Give the series that the contours were drawn on."


class _Region(NamedTuple):
    """One region of interest. Its closed `contours` are (points, 3) in RAS+ mm, and `skipped` counts the others."""

    name: str
    frame_of_reference: str
    contours: list[np.ndarray]
    skipped: int
    exclusive: bool
    colour: Colour | None
    code: Code | None


def drawn_names(path: Path) -> list[str]:
    return [region.name for region in _regions(path) if region.contours]


def read_structures(path: Path, scan: Volume | None) -> list[Structure]:
    regions = _regions(path)
    if scan is None or not is_oriented(scan):
        cause = "An RTSTRUCT holds contours and no voxels, so it needs a scan that says where it lies."
        raise InputError(cause, f"{_ITS_SCAN} `segattn convert` takes it as --scan.", path)
    if skipped := [repr(region.name) for region in regions if region.skipped]:
        warn(f"Points and open lines enclose nothing, and are skipped: {listing(skipped)}.", file=path, severity="note")
    in_voxels = [_in_voxels(region.contours, scan.grid) for region in regions]
    if any(in_voxels) and not any(_reaches(contour, scan.grid) for contours in in_voxels for contour in contours):
        raise InputError(f"No contour lies within the scan, {scan.path or 'in memory'}.", _ITS_SCAN, path)
    like = scan.with_array(np.broadcast_to(False, scan.grid.shape))
    return [
        Structure(region.name, partial(_mask, region, regions, like, path), colour=region.colour, code=region.code)
        for region in regions
        if region.contours or not region.skipped
    ]


def lies_on(path: Path, grid: Grid) -> bool:
    """Whether most contours lie within a grid, and on its slices."""
    contours = _in_voxels([contour for region in _regions(path) for contour in region.contours], grid)
    on_slices = [_reaches(one, grid) and np.abs(one[:, 2] - round(one[0, 2])).max() < _SAME_PLANE for one in contours]
    return 2 * sum(on_slices) > len(contours)


def _regions(path: Path) -> list[_Region]:
    with opened(path, "RTSTRUCT") as dataset:
        drawings = defaultdict(list)
        for item in dataset.ROIContourSequence:
            drawings[item.ReferencedROINumber].append(item)
        observations = dataset.get("RTROIObservationsSequence") or ()
        codes = {
            item.get("ReferencedROINumber"): first_code(item, "RTROIIdentificationCodeSequence")
            for item in observations
        }
        return [
            _region(roi, drawings[roi.ROINumber], codes.get(roi.ROINumber)) for roi in dataset.StructureSetROISequence
        ]


def _region(roi: Any, drawings: list[Any], code: Code | None) -> _Region:
    items = [item for drawing in drawings for item in drawing.get("ContourSequence") or ()]
    kinds = [text_of(item, "ContourGeometricType") or _CLOSED for item in items]
    closed = [_points(item) for item, kind in zip(items, kinds, strict=True) if kind in (_CLOSED, _EXCLUSIVE)]
    contours = [points for points in closed if len(points)]
    colours = (tuple(map(int, np.ravel(drawing.get("ROIDisplayColor") or ()))) for drawing in drawings)
    colour = next(
        ((rgb[0], rgb[1], rgb[2]) for rgb in colours if len(rgb) == 3 and 0 <= min(rgb) <= max(rgb) <= 255), None
    )
    name = text_of(roi, "ROIName") or f"ROI {roi.ROINumber}"
    return _Region(
        name,
        text_of(roi, "ReferencedFrameOfReferenceUID"),
        contours,
        len(items) - len(closed),
        _EXCLUSIVE in kinds,
        colour,
        code,
    )


def _points(item: Any) -> np.ndarray:
    """Taken from the stored text, since pydicom would make an object of each of a million numbers."""
    text = (item.get_item("ContourData").value or b"").rstrip(b"\0 ")
    points = np.array(text.split(b"\\") if text else [], float).reshape(-1, 3)
    if not (np.abs(points) < _FARTHEST_MM).all():
        raise ValueError("a point is nowhere near the patient")
    return apply_affine(FLIP_LPS, points)


def _in_voxels(contours: list[np.ndarray], grid: Grid) -> list[np.ndarray]:
    to_voxels = np.linalg.inv(grid.affine)
    return [apply_affine(to_voxels, contour) for contour in contours]


def _reaches(contour: np.ndarray, grid: Grid) -> bool:
    return bool((contour.max(axis=0) >= -0.5).all() and (contour.min(axis=0) <= np.subtract(grid.shape, 0.5)).all())


def _mask(region: _Region, regions: list[_Region], like: Volume, path: Path) -> Volume:
    mask = np.zeros(like.grid.shape, bool, order="F")
    contours = _in_voxels(region.contours, like.grid)
    if not contours:
        return like.with_array(mask)
    if len({each.frame_of_reference for each in regions if each.contours} - {""}) > 1:
        _require_frame_of_reference(region, like, path)
    axis = _axis_across(contours, region.name, path)
    depths, planes = _by_plane(contours, axis)
    on_slices = np.abs(depths - np.rint(depths)).max() <= _SAME_PLANE
    thickness = 1 if on_slices else _drawn_thickness(regions, like.grid, axis)
    if not on_slices:
        cause = f"The contours of {region.name!r} lie between slices, and each stands for {thickness:.3g} of them."
        warn(cause, file=path, severity="warning" if thickness > 1.5 else "note")
    elif len(depths) > 2 and np.diff(depths).min() > 1.5:
        cause = f"No two neighbouring slices have a contour of {region.name!r}, and the slices between stay empty."
        warn(cause, "Interpolate the contours before exporting them, or give the series that they were drawn on.", path)
    slices = np.moveaxis(mask, axis, 0)
    for index, plane in _plane_of_each_slice(depths, len(slices), thickness).items():
        slices[index] = fill_plane(planes[plane], slices.shape[1:], exclusive=region.exclusive)
    if not mask.any():
        cause = f"The structure {region.name!r} holds no voxel's centre: it is outside the scan, or very thin."
        warn(cause, "Check that this is the series that it was drawn on.", path)
    elif not all(_reaches(contour, like.grid) for contour in contours):
        warn(f"The structure {region.name!r} goes on beyond the scan, and is cut off.", file=path, severity="note")
    return like.with_array(mask)


def _require_frame_of_reference(region: _Region, scan: Volume, path: Path) -> None:
    """In a file with several, the coordinates of some structures mean nothing in this scan."""
    series = references_of(scan)
    if not (series and series.frames):
        cause = f"The file has several frames of reference, and the scan does not say if {region.name!r} is in its own."
        warn(cause, _ITS_SCAN, path)
    elif region.frame_of_reference not in series.frames:
        cause = f"The structure {region.name!r} is drawn in another frame of reference than the scan."
        raise InputError(cause, f"{_ITS_SCAN} Or leave the structure out.", path)


def _axis_across(contours: list[np.ndarray], name: str, path: Path) -> int:
    """The axis of the scan across which all contours are flat. In a NIfTI file it can be any."""
    depth = np.max([np.ptp(contour, axis=0) for contour in contours], axis=0)
    axis = 2 if depth[2] < _SAME_PLANE else int(depth.argmin())
    if depth[axis] > 1:
        cause = f"The contours of {name!r} are tilted against the scan's slices, and cross {depth[axis]:.1f} of them."
        raise InputError(cause, f"{_ITS_SCAN} Or convert them to a mask on that series first.", path)
    return axis


def _by_plane(contours: list[np.ndarray], axis: int) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """The depths of the planes in rising order, and the flat contours in each."""
    depths: list[float] = []
    planes: list[list[np.ndarray]] = []
    for contour in sorted(contours, key=lambda contour: contour[:, axis].mean()):
        depth = contour[:, axis].mean()
        if not depths or depth - depths[-1] > _SAME_PLANE:
            depths.append(depth)
            planes.append([])
        planes[-1].append(np.delete(contour, axis, axis=1))
    return np.array(depths), planes


def _drawn_thickness(regions: list[_Region], grid: Grid, axis: int) -> float:
    """In slices, the even spacing of all the file's planes, as of a thicker series that they were drawn on; else 1."""
    contours = _in_voxels([contour for region in regions for contour in region.contours], grid)
    gaps = np.sort(np.diff(_by_plane(contours, axis)[0]))
    is_even = len(gaps) > 1 and gaps[1] - gaps[0] < _SAME_PLANE and gaps[0] * grid.spacing_mm[axis] <= _THICKEST_MM
    return max(1, gaps[0]) if is_even else 1


def _plane_of_each_slice(depths: np.ndarray, count: int, thickness: float) -> dict[int, int]:
    """Each plane stands for a slab of this thickness."""
    # Rounding in the contours' positions must not leave an empty slice between two slabs.
    touching = np.diff(depths) < thickness + 2 * _SAME_PLANE
    middles = (depths[:-1] + depths[1:]) / 2
    starts = np.append(depths[0] - thickness / 2, np.where(touching, middles, depths[1:] - thickness / 2))
    stops = np.append(np.where(touching, middles, depths[:-1] + thickness / 2), depths[-1] + thickness / 2)
    # A slice between two slabs goes to the lower one, and the rounding settles that alike on every slice.
    bounds = (np.floor(np.round([starts, stops], 2)) + 1).clip(0, count).astype(int)
    return {index: plane for plane, (first, stop) in enumerate(bounds.T) for index in range(first, stop)}
