"""Small inputs with known answers, built without segattn."""

import locale
import struct
import subprocess
import sys
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from segattn.errors import InputError, collect_problems

LPS = np.diag([-1.0, -1, 1, 1])
ORIENTATIONS = [
    np.column_stack([axes, signs]) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


def phantom(shape=(7, 6, 5), dtype=np.int16):
    """Voxels that tell their own index, so that no flip or swap goes unseen."""
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def oblique(shear=0.0, degrees=(10, -20, 25), spacing=(0.8, 1.25, 3.0)):
    affine = np.eye(4)
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    affine[:3, :3] = rotation @ [[1, 0, shear], [0, 1, 0], [0, 0, 1]] @ np.diag(spacing)
    affine[:3, 3] = (-31.5, 12.25, 70)
    return affine


def stored_as(array, affine, orientation):
    """The same voxels in the world, stored in another order."""
    to_original = nib.orientations.inv_ornt_aff(orientation, array.shape)
    return nib.orientations.apply_orientation(array, orientation), affine @ to_original


def save_nifti(path, array=None, *, sform=None, qform=None, codes=(1, 1), kind=nib.Nifti1Image, **fields):
    """A file with exactly these forms. Other header fields are set as given."""
    array = phantom() if array is None else array
    image = kind(array, None, dtype=array.dtype)
    if qform is not None:
        image.header.set_qform(qform, codes[0])
    if sform is not None:
        image.header.set_sform(sform, codes[1])
        if qform is None:
            image.header["pixdim"][1:4] = nib.affines.voxel_sizes(sform)
    for name, value in fields.items():
        image.header[name] = value
    image.to_filename(path)
    return path


def itk_image(array, affine):
    image = sitk.GetImageFromArray(array.T, isVector=array.ndim == 4)
    spacing = nib.affines.voxel_sizes(affine)
    image.SetSpacing(spacing.tolist())
    image.SetDirection(((LPS @ affine)[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin((LPS @ affine)[:3, 3].tolist())
    return image


def itk_corners(image):
    """The RAS positions at which ITK puts an image's corner voxels."""
    corners = product(*((0, size - 1) for size in image.GetSize()[:3]))
    extra = (0,) * (image.GetDimension() - 3)
    return np.array([image.TransformIndexToPhysicalPoint(c + extra)[:3] for c in corners]) * (-1, -1, 1)


def python(script, argument):
    command = [sys.executable, "-Xutf8", "-c", script, argument]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, check=True).stdout


def refusal(function, *arguments):
    """The message of a refusal, which must name a file and give a remedy."""
    with pytest.raises(InputError) as caught:
        function(*arguments)
    assert caught.value.problem.file
    assert caught.value.problem.remedy
    return str(caught.value)


def with_findings(function, *arguments):
    """A result, and the text of the warnings and notes that came with it."""
    with collect_problems() as problems:
        return function(*arguments), "\n".join(f"{problem.severity}: {problem}" for problem in problems)
    raise AssertionError(problems[-1])


CT_CLASS, ENHANCED_CT_CLASS = "1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.5.1.4.1.1.2.1"
EXPLICIT, IMPLICIT, BIG_ENDIAN = "1.2.840.10008.1.2.1", "1.2.840.10008.1.2", "1.2.840.10008.1.2.2"
BINARY_VRS = {"US": "u2", "UL": "u4", "OW": "u2", "OB": "u1", "FD": "f8"}


def dicom_elements(elements, syntax=EXPLICIT, *, delimited=False):
    """Encode {tag: (VR, value)}. A value of None leaves its element out."""
    order, encoded = ">" if syntax == BIG_ENDIAN else "<", b""

    def head(tag, length):
        return struct.pack(order + "HHI", tag >> 16, tag & 0xFFFF, length)

    for tag, (vr, value) in sorted(elements.items()):
        if value is None:
            continue
        if vr == "SQ":
            items = [dicom_elements(item, syntax, delimited=delimited) for item in value]
            data = (
                b"".join(
                    head(0xFFFEE000, 0xFFFFFFFF) + item + head(0xFFFEE00D, 0)
                    if delimited
                    else head(0xFFFEE000, len(item)) + item
                    for item in items
                )
                + head(0xFFFEE0DD, 0) * delimited
            )
        elif vr in BINARY_VRS:
            data = np.asarray(value).astype(order + BINARY_VRS[vr]).tobytes()
        else:
            data = "\\".join(v if isinstance(v, str) else f"{v:.9g}" for v in np.ravel(value).tolist()).encode()
            data += (b"\0" if vr == "UI" else b" ") * (len(data) % 2)
        length = 0xFFFFFFFF if vr == "SQ" and delimited else len(data)
        if syntax == IMPLICIT:
            encoded += head(tag, length) + data
        else:
            size = struct.pack(order + ("2xI" if vr in ("SQ", "OW", "OB") else "H"), length)
            encoded += head(tag, 0)[:4] + vr.encode() + size + data
    return encoded


def save_dicom(path, elements, syntax=EXPLICIT, *, delimited=False):
    meta = dicom_elements({0x00020002: elements[0x00080016], 0x00020010: ("UI", syntax)})
    start = bytes(128) + b"DICM" + dicom_elements({0x00020000: ("UL", len(meta))}) + meta
    path.write_bytes(start + dicom_elements(elements, syntax, delimited=delimited))
    return path


def compress_dicom(path, compressor):
    """Compress a file's pixels without loss, by "RLE", "JPEG" or "JPEG2000". Its other attributes stay."""
    dataset = pydicom.dcmread(path)
    if compressor == "RLE":
        dataset.compress(pydicom.uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    else:
        # SimpleITK's DICOM writer can leave the process in the C locale, where text files open as ASCII.
        before = locale.setlocale(locale.LC_ALL)
        sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array.view("u2")), path, True, compressor=compressor)
        locale.setlocale(locale.LC_ALL, before)
        compressed = pydicom.dcmread(path)
        assert compressed.file_meta.TransferSyntaxUID.is_compressed
        dataset.file_meta.TransferSyntaxUID = compressed.file_meta.TransferSyntaxUID
        dataset["PixelData"] = compressed["PixelData"]
    dataset.save_as(path)
    return path


def slice_elements(array, affine, k):
    """The elements of slice `k` of int16 voxels (i, j, k) with a RAS affine."""
    lps, spacing = LPS @ affine, nib.affines.voxel_sizes(affine)
    return {
        0x00080008: ("CS", "ORIGINAL\\PRIMARY"),
        0x00080016: ("UI", CT_CLASS),
        0x00080018: ("UI", f"1.2.3.4.{k + 1}"),
        0x00080060: ("CS", "CT"),
        0x00100010: ("PN", "Doe^Jane"),
        0x0020000E: ("UI", "1.2.3.4"),
        0x00200011: ("IS", 3),
        0x00200032: ("DS", (lps @ [0, 0, k, 1])[:3]),
        0x00200037: ("DS", (lps[:3, :2] / spacing[:2]).T),
        0x00280002: ("US", 1),
        0x00280004: ("CS", "MONOCHROME2"),
        0x00280010: ("US", array.shape[1]),
        0x00280011: ("US", array.shape[0]),
        0x00280030: ("DS", spacing[1::-1]),
        0x00280100: ("US", 16),
        0x00280101: ("US", 16),
        0x00280102: ("US", 15),
        0x00280103: ("US", 1),
        0x7FE00010: ("OW", array[:, :, k].T),
    }


def save_series(folder, array, affine, changes=None, *, name="{}.dcm", syntax=EXPLICIT):
    """One file a slice, with `changes[k]` applied to slice k. Names run against the order of the slices."""
    folder.mkdir(exist_ok=True)
    numbers = np.random.default_rng(1).permutation(array.shape[2])
    return [
        save_dicom(folder / name.format(n), slice_elements(array, affine, k) | (changes or {}).get(k, {}), syntax)
        for k, n in enumerate(numbers)
    ]
