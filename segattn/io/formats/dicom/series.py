"""Finding the one series among DICOM files, and decoding its slices into a volume."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn, without_warnings
from segattn.io.coordinates import GIVE_SIZE, warn_unoriented
from segattn.io.formats.dicom.header import CONVERT, Attributes, read_header
from segattn.io.formats.dicom.objects import is_companion, storage_class, structure_kind
from segattn.io.formats.dicom.pixels import read_pixels
from segattn.io.formats.dicom.references import references_in, references_to
from segattn.io.formats.dicom.spacing import affine_spacing, other_spacing
from segattn.io.formats.dicom.stack import Slice, stack
from segattn.io.formats.dicom.suv import suv_factors
from segattn.io.paths import visible_entries
from segattn.io.voxels import COPY_AGAIN, require_shape
from segattn.volumes.geometry import Source, Volume
from segattn.volumes.sizes import with_spacing

# These may have pixels, and even positions, but they are no part of a scan.
_DERIVED_MODALITIES = ("SEG", "RTDOSE")


def read_series(path: Path, files: list[Path], *, suv: bool = False) -> Volume:
    """Read the scan at `path`, a folder or one file, whose DICOM files are `files`."""
    if path.is_dir():
        _require_all_slices(path, files)
    images = one_series(files)
    slices = [one for file, header in images.items() for one in slices_of(file, header)]
    require_shape((*slices[0].shape, len(slices)))
    unplaced = next((one for one in slices if not one.has_position), None)
    if unplaced and len(slices) > 1:
        raise InputError(f"Slice {unplaced} does not say where it lies.", CONVERT)
    slices, affine = stack(slices)
    calibrated = all(affine_spacing(one.attributes) for one in slices)
    voxels = _voxels(slices, images)
    if suv:
        voxels = np.multiply(voxels, suv_factors([one.attributes for one in slices]), dtype=np.float32)
    volume = Volume(voxels, affine, Source("dicom", path, not unplaced, calibrated=calibrated))
    if unplaced:
        warn_unoriented()
    if calibrated:
        return volume
    spacing, *others = (other_spacing(one.attributes) for one in slices)
    if spacing and all(other == spacing for other in others):
        return with_spacing(volume, [*spacing, volume.grid.spacing_mm[2]])
    if not unplaced:
        warn("The slices give no pixel spacing, so the scan's size is unknown.", GIVE_SIZE)
    return volume


def _require_all_slices(folder: Path, files: list[Path]) -> None:
    """A slice lost at either end leaves no gap, so a stray file that looks like one is a damaged slice."""
    if not files:
        raise InputError("The folder holds no DICOM files.", "Give a scan file, or the folder that holds the slices.")
    patterns = {re.sub(r"\d+", "0", file.name) for file in files}
    suffixes = {file.suffix for file in files}
    for entry in sorted(set(visible_entries(folder)) - set(files)):
        if entry.is_dir():
            continue
        # Slices have numbers in their names, unlike the empty LOCKFILE that archives leave.
        pattern = re.sub(r"\d+", "0", entry.name)
        if pattern in patterns or ("0" in pattern and entry.suffix in suffixes and not entry.stat().st_size):
            raise InputError(
                "The file is named like the slices beside it, but is empty or damaged.",
                "Copy the series again, or remove the file if it is no slice.",
                entry,
            )


def one_series(files: list[Path]) -> dict[Path, Attributes]:
    """The headers of the scan's own files. Other objects are named in a note."""
    headers = {file: read_header(file) for file in files}
    images = {file: header for file, header in headers.items() if _is_image(header)}
    if not images:
        kinds = ", ".join(sorted({header.get("Modality", "unknown") for header in headers.values()}))
        raise InputError(
            f"This DICOM holds no scan (modality: {kinds}).",
            "Give the image series. An RTSTRUCT or a SEG is given as the label.",
        )
    series = defaultdict(list)
    for file, header in images.items():
        series[header.get("SeriesInstanceUID")].append(file)
    # A screenshot, such as a dose report, is a series of its own that has no position.
    placed = [files for files in series.values() if any(_has_position(images[file]) for file in files)]
    scans = [files for files in placed if not is_scout(images[files[0]])]
    chosen, *others = _drawn_on(scans, headers) or scans or placed or series.values()
    if others:
        listed = "; ".join(
            f"{images[files[0]].get('Modality', '')} series {images[files[0]].get('SeriesNumber', '?')}, "
            f"{len(files)} file(s) such as {files[0].name}"
            for files in (chosen, *others)
        )
        raise InputError(
            f"The folder holds {len(others) + 1} series: {listed}.",
            "Put each in a folder of its own. Where each file is a whole scan, pass --image '{case}.dcm'.",
        )
    classes = (images[chosen[0]].get("MediaStorageSOPClassUID"), None)
    for file in sorted(headers.keys() - set(chosen)):
        if "PixelData" not in headers[file] and headers[file].get("MediaStorageSOPClassUID") in classes:
            raise InputError("The slice is truncated: it has no pixels.", COPY_AGAIN, file)
        kind = headers[file].get("Modality", "DICOM")
        warn(f"The {kind} object {file.name} is no slice of the scan, and is not used as one.", severity="note")
    return {file: images[file] for file in chosen}


def _drawn_on(scans: list[list[Path]], headers: dict[Path, Attributes]) -> list[list[Path]]:
    """Of several series in a folder, those that its structure sets refer to."""
    files = filter(structure_kind, headers) if len(scans) > 1 else ()
    referred = {uid for file in files for uid in references_in(file).images}
    return [scan for scan in scans if referred & references_to([headers[file] for file in scan]).images]


def is_scout(header: Attributes) -> bool:
    return "LOCALIZER" in header.get("ImageType", "")


def modality(files: list[Path]) -> str | None:
    """That of the scan. Damage is left for the reading of the series to report."""
    with suppress(InputError, OSError), without_warnings():
        images = [file for file in files if not is_companion(file)]
        # Most folders hold one kind of image, and then one header will do.
        telling = files if len(set(map(storage_class, images))) > 1 else images[:1]
        return next(iter(one_series(telling).values())).get("Modality")
    return None


def is_placed_image(header: Attributes) -> bool:
    return _is_image(header) and _has_position(header)


def _is_image(header: Attributes) -> bool:
    return "PixelData" in header and header.get("Modality") not in _DERIVED_MODALITIES


def _has_position(header: Attributes) -> bool:
    return "ImagePositionPatient" in header or "Frames" in header


def slices_of(file: Path, header: Attributes) -> list[Slice]:
    if "MOSAIC" in header.get("ImageType", ""):
        raise InputError("This is a Siemens mosaic, with many slices tiled in one picture.", CONVERT, file)
    if not {"Rows", "Columns"} <= header.keys():
        raise InputError("The slice is damaged: it does not give its size.", COPY_AGAIN, file)
    frames = header.get("Frames") or [{}]
    declared = int(header.get("NumberOfFrames", 1))
    if len(frames) != declared and (header.get("Frames") or declared < 1):
        cause = f"The header is damaged: it declares {declared:,} frames, and describes {len(frames):,}."
        raise InputError(cause, COPY_AGAIN, file)
    if len(frames) != declared:
        raise InputError("The file has several frames, and does not say where each lies.", CONVERT, file)
    slices = [Slice(file, index, header | frame) for index, frame in enumerate(frames)]
    if len({one.rescale for one in slices}) > 1:
        raise InputError("Each frame has its own intensity scale.", CONVERT, file)
    return slices


def _voxels(slices: list[Slice], headers: dict[Path, Attributes]) -> np.ndarray:
    """The slices' values, as float32 if any is rescaled, and otherwise in a type that holds those of every file."""
    places = defaultdict(list)
    for k, one in enumerate(slices):
        places[one.path].append((one.frame, k))
    scaled = any(one.rescale != (1, 0) for one in slices)
    voxels = np.empty((*slices[0].shape, len(slices)), np.float32 if scaled else np.uint8, order="F")
    for index, (file, pairs) in enumerate(places.items()):
        frames = read_pixels(file, headers[file], len(pairs))
        if not scaled:
            voxels = voxels.astype(np.result_type(voxels, frames) if index else frames.dtype, copy=False)
        for frame, k in pairs:
            slope, intercept = slices[k].rescale
            voxels[..., k] = frames[..., frame] * slope + intercept if scaled else frames[..., frame]
    return voxels
