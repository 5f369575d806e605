"""RTSTRUCT and SEG files, encoded element by element and without segattn."""

import nibabel as nib
import numpy as np

from tests.io.builders import EXPLICIT, IMPLICIT, LPS, save_dicom

PATIENT, FRAME_OF_REFERENCE, SERIES = 0x00100020, 0x00200052, 0x0020000E


def identity(patient="", frame=""):
    return {PATIENT: ("LO", patient), FRAME_OF_REFERENCE: ("UI", frame)}


def rectangle(i0, i1, j0, j1, k):
    """The contour, in voxel indices, around the voxels [i0:i1, j0:j1] of slice k."""
    return np.array([[i0, j0, k], [i1, j0, k], [i1, j1, k], [i0, j1, k]], float) - (0.5, 0.5, 0)


def box(i0, i1, j0, j1, k0, k1):
    return [rectangle(i0, i1, j0, j1, k) for k in range(k0, k1)]


def save_rtstruct(path, regions, affine, *, series="1.2.3.4", changes=None, syntax=IMPLICIT):
    """`regions` maps names to contours in voxel indices. A contour may come as (type, points)."""

    def contour(points):
        kind, points = points if isinstance(points, tuple) else ("CLOSED_PLANAR", points)
        return {0x30060042: ("CS", kind), 0x30060050: ("DS", nib.affines.apply_affine(LPS @ affine, points))}

    # The numbers and the two lists' orders differ, as they do in real files.
    numbered = [(7 + 3 * index, name, contours) for index, (name, contours) in enumerate(regions.items())]
    drawings = [
        {0x3006002A: ("IS", [255, number, 0]), 0x30060040: ("SQ", [*map(contour, own)]), 0x30060084: ("IS", number)}
        for number, _, own in reversed(numbered)
    ]
    elements = {
        0x00080005: ("CS", "ISO_IR 192"),
        0x00080016: ("UI", "1.2.840.10008.5.1.4.1.1.481.3"),
        0x00080060: ("CS", "RTSTRUCT"),
        SERIES: ("UI", "1.2.9"),
        0x30060010: ("SQ", [{0x30060012: ("SQ", [{0x30060014: ("SQ", [{SERIES: ("UI", series)}])}])}]),
        0x30060020: ("SQ", [{0x30060022: ("IS", number), 0x30060026: ("LO", name)} for number, name, _ in numbered]),
        0x30060039: ("SQ", drawings),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_dicom(path, elements | (changes or {}), syntax)


def save_seg(path, segments, affine, *, kind="BINARY", series="1.2.3.4", gap=None, changes=None, syntax=EXPLICIT):
    """`segments` maps names to voxels (i, j, k). Empty frames are left out, and the others are stored last to first."""
    arrays = dict(enumerate(segments.values(), start=1))
    if kind == "LABELMAP":
        arrays = {None: sum(number * array for number, array in arrays.items())}
    frames = [(n, k, array[..., k]) for n, array in arrays.items() for k in np.flatnonzero(array.any((0, 1)))[::-1]]
    pixels = np.array([plane.T for _, _, plane in frames], np.uint8)
    data = np.packbits(pixels, bitorder="little") if kind == "BINARY" else pixels.ravel()
    lps, spacing, bits = LPS @ affine, nib.affines.voxel_sizes(affine), 1 if kind == "BINARY" else 8
    names = ["Background"] * (kind == "LABELMAP") + list(segments)
    described = enumerate(names, start=kind != "LABELMAP")
    own = [
        {
            0x00209113: ("SQ", [{0x00200032: ("DS", (lps @ [0, 0, k, 1])[:3])}]),
            0x0062000A: ("SQ", number and [{0x0062000B: ("US", number)}]),
        }
        for number, k, _ in frames
    ]
    shared = {
        0x00209116: ("SQ", [{0x00200037: ("DS", (lps[:3, :2] / spacing[:2]).T)}]),
        0x00289110: ("SQ", [{0x00180088: ("DS", gap), 0x00280030: ("DS", spacing[1::-1])}]),
    }
    elements = {
        0x00080016: ("UI", "1.2.840.10008.5.1.4.1.1.66." + ("7" if kind == "LABELMAP" else "4")),
        0x00080060: ("CS", "SEG"),
        0x00081115: ("SQ", [{SERIES: ("UI", series)}]),
        SERIES: ("UI", "1.2.9"),
        0x00280002: ("US", 1),
        0x00280004: ("CS", "MONOCHROME2"),
        0x00280008: ("IS", len(frames)),
        0x00280010: ("US", pixels.shape[1]),
        0x00280011: ("US", pixels.shape[2]),
        0x00280100: ("US", bits),
        0x00280101: ("US", bits),
        0x00280102: ("US", bits - 1),
        0x00280103: ("US", 0),
        0x00620001: ("CS", kind),
        0x00620002: ("SQ", [{0x00620004: ("US", number), 0x00620005: ("LO", name)} for number, name in described]),
        0x0062000E: ("US", 200 if kind == "FRACTIONAL" else None),
        0x52009229: ("SQ", [shared]),
        0x52009230: ("SQ", own),
        0x7FE00010: ("OB", np.pad(data, (0, len(data) % 2))),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    return save_dicom(path, elements | (changes or {}), syntax)
