"""Small scans and datasets on disk, on an oblique, flipped and anisotropic grid."""

import json
import zlib

import nibabel as nib
import numpy as np

AFFINE = np.array([[-1.2, 0.1, 0, 30], [0.06, 2, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
SHAPE = (10, 8, 6)


def image(seed=0):
    return np.random.default_rng(seed).integers(-200, 800, SHAPE).astype(np.int16)


def mask(*values):
    """A bar of 12 voxels for each value, all on one side."""
    array = np.zeros(SHAPE, np.int32)
    for index, value in enumerate(values):
        array[1:4, 1:5, index] = value
    return array


def shifted(millimetres):
    affine = AFFINE.copy()
    affine[0, 3] += millimetres
    return affine


def save(path, array, affine=AFFINE, *, reorient=None):
    """Write a NIfTI file, stored in another order if `reorient` is one of nibabel's orientation arrays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    volume = nib.Nifti1Image(array, affine, dtype=array.dtype)
    nib.save(volume if reorient is None else volume.as_reoriented(np.array(reorient)), path)
    return path


def touch(root, *names):
    """Files without voxels, which is all that finding a layout needs."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def write_folders(root, masks, **description):
    """images/ and labels/ with a different image for each named mask, and a dataset.json if it has keys."""
    for name, array in masks.items():
        save(root / "images" / f"{name}.nii.gz", image(zlib.crc32(name.encode())))
        save(root / "labels" / f"{name}.nii.gz", array)
    if description:
        (root / "dataset.json").write_text(json.dumps(description))
    return root


def files_of(cases, root):
    """Each case's images and masks, relative to `root`."""
    return {case.name: [path.relative_to(root).as_posix() for path in (*case.images, *case.masks)] for case in cases}


def errors(found):
    return [str(problem) for problem in found.problems if problem.severity == "error"]
