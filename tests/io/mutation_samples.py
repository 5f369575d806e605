"""A small file of each kind for the mutation test, and a second reader for each. Neither uses segattn."""

import math
from collections.abc import Callable
from typing import NamedTuple

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom.pixels import apply_color_lut

from tests.io.builders import (
    BIG_ENDIAN,
    IMPLICIT,
    compress_dicom,
    itk_image,
    oblique,
    save_dicom,
    save_nifti,
    slice_elements,
)
from tests.io.test_dicom import PIXELS, save_enhanced
from tests.io.test_dicom_pixels import BYTES, KIND, REGIONS, region, save_picture

NOISE = np.random.default_rng(0).integers(0, 3000, (24, 20, 3)).astype("i2")
GREY = (NOISE[..., 0] % 256).astype("u1")
COLOUR = (NOISE % 256).astype("u1")


class Sample(NamedTuple):
    """How to save a file, where its header ends, and how another library reads it as (k, j, i, channels).

    `end` is a count of bytes, or bytes that the header's last field holds. None stands for the whole file.
    `stored` counts the pixels that a header declares to be stored, where these are not just the picture's own.
    """

    save: Callable
    end: int | bytes | None
    read: Callable
    stored: Callable | None = None

    def header_length(self, data):
        if not isinstance(self.end, bytes):
            return self.end or len(data)
        # DICOM gives the length of its pixel data after the tag.
        return data.index(self.end) + len(self.end) + (4 if data[128:132] == b"DICM" else 0)


def by_nibabel(path):
    voxels = nib.load(path).get_fdata(dtype="f4")
    return np.moveaxis(voxels.T, 0, -1) if voxels.ndim == 4 else voxels.T


def by_pynrrd(path):
    return nrrd.read(str(path))[0].T


def by_itk(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def by_pydicom(path):
    dataset = pydicom.dcmread(path, force=True)
    pixels = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset) >> 8
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        pixels = np.invert(pixels)
    frame = dataset.get("PerFrameFunctionalGroupsSequence", [{}])[0]
    scale = frame.get("PixelValueTransformationSequence", [dataset])[0]
    scaled = pixels * float(scale.get("RescaleSlope") or 1) + float(scale.get("RescaleIntercept") or 0)
    if scaled.ndim == 3 and "PerFrameFunctionalGroupsSequence" in dataset:
        normal = np.cross(*np.reshape(orientation_of(dataset), (2, 3)))
        frames = dataset.PerFrameFunctionalGroupsSequence
        return scaled[np.argsort([normal @ one.PlanePositionSequence[0].ImagePositionPatient for one in frames])]
    return scaled


def orientation_of(dataset):
    return dataset.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient


def by_pillow(path):
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB") if image.mode == "P" else image)
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def bmp_bytes(path):
    """Each row is padded to four bytes."""
    with Image.open(path) as image:
        return image.height * math.ceil(image.width * 3 / 4)


def jpeg_blocks(path):
    """With its colours at half the resolution, a JPEG stores whole blocks of 16 × 16 pixels."""
    with Image.open(path) as image:
        return math.ceil(image.width / 16) * math.ceil(image.height / 16)


def gif_frame(path):
    """The frame may lie anywhere on a background of any size."""
    with Image.open(path) as image:
        left, top, right, bottom = image.tile[0][1]
        return (right - left) * (bottom - top)


def by_tifffile(path):
    with tifffile.TiffFile(path) as file:
        if file.pages[0].photometric == tifffile.PHOTOMETRIC.YCBCR:
            return np.asarray(Image.open(path).convert("RGB"))
        pixels = np.array([page.asarray() for page in file.pages])
        return np.invert(pixels) if file.pages[0].tags.valueof("PhotometricInterpretation") == 0 else pixels


def nifti(kind):
    return lambda path: save_nifti(path, NOISE, sform=oblique(), qform=oblique(), kind=kind)


def with_itk(compressed):
    return lambda path: sitk.WriteImage(itk_image(NOISE, oblique()), path, compressed)


def text_nrrd(path):
    nrrd.write(str(path), NOISE, {"encoding": "ascii", "spacings": [1, 2, 3], "kinds": ["domain"] * 3})


def slicer_segmentation(path):
    reference = ";".join(map(str, [*np.eye(4).ravel(), 0, 29, 0, 29, 0, 4]))
    header = {"space": "RAS", "space directions": [[np.nan] * 3, *np.eye(3)], "space origin": np.ones(3)}
    header["Segmentation_ConversionParameters"] = f"Reference image geometry|{reference}|&"
    for n in range(2):
        header |= {f"Segment{n}_ID": n, f"Segment{n}_Layer": n, f"Segment{n}_LabelValue": 1}
    nrrd.write(str(path), np.array([NOISE % 2, NOISE % 3 // 2], "u1"), header)


def dicom(syntax):
    scale = {0x00281052: ("DS", -1024), 0x00281053: ("DS", 2)}
    return lambda path: save_dicom(path, slice_elements(NOISE, oblique(), 0) | scale, syntax)


def compressed_dicom(compressor):
    return lambda path: compress_dicom(save_dicom(path, slice_elements(NOISE, oblique(), 0)), compressor)


def ultrasound(path):
    changes = BYTES | {KIND: ("CS", "PALETTE COLOR"), PIXELS: ("OB", GREY[:6, :8] % 8), REGIONS: ("SQ", [region(1, 2)])}
    for n in range(3):
        changes |= {0x00281101 + n: ("US", (8, 0, 16)), 0x00281201 + n: ("OW", GREY[n, :8].astype(int) * 257)}
    save_picture(path.parent, changes).rename(path)


def picture(pixels):
    return lambda path: Image.fromarray(pixels).save(path)


def imagej_stack(path):
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(path, NOISE.T.astype("u2"), imagej=True, resolution=(2, 2), metadata=metadata)


PIXEL_DATA = b"\xe0\x7f\x10\x00"
SAMPLES = {
    "one.nii": Sample(nifti(nib.Nifti1Image), 352, by_nibabel),
    "two.nii": Sample(nifti(nib.Nifti2Image), 544, by_nibabel),
    "one.nii.gz": Sample(nifti(nib.Nifti1Image), 250, by_nibabel),
    "pair.hdr": Sample(nifti(nib.Nifti1Pair), None, by_nibabel),
    "analyze.hdr": Sample(lambda path: nib.AnalyzeImage(NOISE, oblique()).to_filename(path), None, by_nibabel),
    "plain.mgh": Sample(lambda path: nib.MGHImage(NOISE, oblique()).to_filename(path), 90, by_nibabel),
    "raw.nrrd": Sample(with_itk(False), b"\n\n", by_pynrrd),
    "gzip.nrrd": Sample(with_itk(True), b"\n\n", by_pynrrd),
    "text.nrrd": Sample(text_nrrd, b"\n\n", by_pynrrd),
    "layers.seg.nrrd": Sample(slicer_segmentation, b"\n\n", by_pynrrd),
    "raw.nhdr": Sample(with_itk(False), None, by_pynrrd),
    "raw.mha": Sample(with_itk(False), b"LOCAL", by_itk),
    "zlib.mha": Sample(with_itk(True), b"LOCAL", by_itk),
    "zlib.mhd": Sample(with_itk(True), None, by_itk),
    "implicit.dcm": Sample(dicom(IMPLICIT), PIXEL_DATA, by_pydicom),
    "big_endian.dcm": Sample(dicom(BIG_ENDIAN), b"\x7f\xe0\x00\x10", by_pydicom),
    "frames.dcm": Sample(lambda path: save_enhanced(path, [0, 1, 2], array=NOISE), PIXEL_DATA, by_pydicom),
    "rle.dcm": Sample(compressed_dicom("RLE"), PIXEL_DATA, by_pydicom),
    "jpeg_2000.dcm": Sample(compressed_dicom("JPEG2000"), PIXEL_DATA, by_pydicom),
    "ultrasound.dcm": Sample(ultrasound, PIXEL_DATA, by_pydicom),
    "grey.png": Sample(picture(GREY), b"IDAT", by_pillow),
    "colour.bmp": Sample(picture(COLOUR), 54, by_pillow, bmp_bytes),
    "grey.gif": Sample(picture(GREY // 64 * 64), 40, by_pillow, gif_frame),
    "colour.jpg": Sample(picture(COLOUR), b"\xff\xc4", by_pillow, jpeg_blocks),
    "grey.tif": Sample(picture(GREY), 122, by_tifffile),
    "deflated.tif": Sample(lambda path: tifffile.imwrite(path, COLOUR, compression="zlib"), 256, by_tifffile),
    "stack.tif": Sample(imagej_stack, 320, by_tifffile),
}
