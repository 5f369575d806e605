"""Generated scans whose target can only be told from its context.

A body holds one organ. Bright blobs inside the organ are lesions; the more numerous blobs outside it are decoys of
the same size and brightness, so no threshold finds the lesions.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from segattn.errors import AnyPath
from segattn.io import write_volume
from segattn.runtime.outputs import OutputFolder, json_text
from segattn.volumes.geometry import Volume

_SPACING_MM = np.array([1.5, 1.5, 2.0])
_SHAPE = (64, 56, 32)
_INTENSITIES = (260, 160, 100)  # Of the blobs, the organ and the body.
_NOISE = 14
_DECOYS_PER_LESION = 3
_FILES = ("dataset.json", "imagesTr", "labelsTr", "imagesTs", "labelsTs")


def make_phantom(seed: int) -> tuple[Volume, Volume]:
    """A scan and its lesion mask."""
    rng = np.random.default_rng(seed)
    half = np.array(_SHAPE) * _SPACING_MM / 2
    points = np.moveaxis(np.indices(_SHAPE) + 0.5, 0, -1) * _SPACING_MM - half

    def ellipsoid(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return (((points - centre) / radii) ** 2).sum(axis=-1) < 1

    def blobs(room: np.ndarray, count: int) -> Iterator[np.ndarray]:
        depth = ndimage.distance_transform_edt(np.pad(room, 1), _SPACING_MM)[1:-1, 1:-1, 1:-1]
        for _ in range(count):
            radii = rng.uniform(4.5, 7, 3)
            yield ellipsoid(rng.choice(points[depth >= min(radii.max() + 2, depth.max())]), radii)

    body = ellipsoid(np.zeros(3), half * [0.97, 0.95, 2])
    organ = ellipsoid(rng.uniform(-1, 1, 3) * half * [0.4, 0.3, 0.25], rng.uniform(19, 25, 3)) & body
    count = int(rng.integers(2, 4))
    lesions = np.any(list(blobs(organ, count)), axis=0)
    decoys = np.any(list(blobs(body & ~organ, _DECOYS_PER_LESION * count)), axis=0)
    tissue = np.select([lesions | decoys, organ, body], _INTENSITIES, 5).astype(float)
    image = np.abs(ndimage.gaussian_filter(tissue, 0.6) + rng.normal(0, _NOISE, _SHAPE)) * rng.uniform(0.7, 1.4)
    # Stored as LPS, like most clinical scans, so that the demo exercises reorientation too.
    affine = np.diag([*(_SPACING_MM * [-1, -1, 1]), 1])
    scan = Volume(image.round().astype(np.int16), affine)
    return scan, scan.with_array(lesions.astype(np.uint8))


def make_phantoms(out: AnyPath, *, training: int = 24, test: int = 6, overwrite: bool = False) -> Path:
    """Write a small generated dataset, to try segattn without data of your own. It is the same every time.

    Each 3D scan shows an organ with bright lesions, among decoys of the same size and brightness outside it.

    Args:
        out: The folder to write, in the Decathlon's layout.
        training: The number of cases in `imagesTr` and `labelsTr`.
        test: The number of cases in `imagesTs` and `labelsTs`.
        overwrite: Replace the phantoms that are already in `out`.

    Returns:
        The folder, which `check` and `train` take as a dataset.

    Raises:
        InputError: If `out` cannot be written to, if it holds phantoms and `overwrite` is false, or if a file that
            segattn did not write would be replaced.

    Example:
        >>> folder = segattn.make_phantoms("phantoms", training=2, test=1)
        >>> sorted(path.name for path in (folder / "imagesTr").iterdir())
        ['phantom_000.nii.gz', 'phantom_001.nii.gz']
    """
    folder = OutputFolder(out)
    folder.claim(*_FILES, overwrite=overwrite)
    folder.clear(*_FILES)
    for seed in range(training + test):
        part = "Tr" if seed < training else "Ts"
        for kind, volume in zip(("images", "labels"), make_phantom(seed), strict=True):
            with folder.write(f"{kind}{part}/phantom_{seed:03}.nii.gz") as path:
                write_volume(path, volume)
    description = {"name": "Phantoms", "modality": {"0": "MRI"}, "labels": {"0": "background", "1": "lesion"}}
    folder.write_text("dataset.json", json_text(description))
    return folder.root
