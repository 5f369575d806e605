"""Scans, datasets and models that tests in several folders build."""

from itertools import permutations, product

import nibabel as nib
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from segattn import Model, Volume
from segattn.config import Plan
from segattn.config.plan import TrainingRanges
from segattn.config.settings import NetworkSettings
from segattn.inference.model_folder import ModelSpec

ORIENTATIONS = [
    np.column_stack([axes, signs]) for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


def oblique_affine(spacing=(0.9, 1.3, 2.1), degrees=(8, -5, 12)):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    affine[:3, 3] = (-11.5, 20.25, 7)
    return affine


def stored_as(array, affine, orientation):
    """The same scan in another storage order, by nibabel's reckoning."""
    return nib.Nifti1Image(array, affine).as_reoriented(orientation)


def save(path, array, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.eye(4) if affine is None else affine), path)
    return path


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def blob_case(seed, shape=(20, 18, 12), values=(1,)):
    """A noisy scan with one box for each label value, each brighter than the last."""
    rng = np.random.default_rng(seed)
    image, mask = rng.normal(100, 5, shape).astype(np.float32), np.zeros(shape, np.int16)
    for rank, value in enumerate(values, start=1):
        sides = [min(size, 6) for size in shape]
        starts = [rng.integers(size - side + 1) for size, side in zip(shape, sides, strict=True)]
        box = tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        image[box], mask[box] = rng.normal(100 + 100 * rank, 5, sides), value
    return image, mask


def write_dataset(folder, cases, affine=None):
    """An images/ and labels/ folder from pairs of arrays."""
    for index, (image, mask) in enumerate(cases):
        save(folder / "images" / f"case{index:02}.nii.gz", image, affine)
        save(folder / "labels" / f"case{index:02}.nii.gz", mask, affine)
    return folder


def blob_dataset(folder, count=6, **options):
    return write_dataset(folder, [blob_case(seed, **options) for seed in range(count)])


def make_plan(dim=3, **fields):
    defaults = {
        "dim": dim,
        "channels": [],
        "labels": {"background": [0], "a": [1], "b": [2]},
        "normalization": [{"kind": "zscore"}],
        "spacing_mm": [1.5, 1.5, 2.0],
        "slice_axis": None if dim == 3 else 2,
        "patch_voxels": [8, 12, 8][:dim],
        "batch_size": 2,
        "widths": [4, 8],
        "kernels": [[3] * dim] * 2,
        "strides": [[2] * dim],
        "mirror_axes": [],
    }
    return Plan(**defaults | fields)


def random_model(gate="attention", network=None, **plan_fields):
    """An untrained model whose labels vary strongly with the input, and that finds no scan unfamiliar."""
    plan = make_plan(**plan_fields)
    channels = len(plan.normalization)
    wide = {"low": [(-1e9, 1e9)] * channels, "high": [(-1e9, 1e9)] * channels, "spread": [(0, 1e9)] * channels}
    ranges = TrainingRanges(spacing_mm=[(0.01, 100)] * 3, **wide)
    spec = ModelSpec(gate=gate, network=NetworkSettings(**network or {}), plan=plan, ranges=ranges)
    torch.manual_seed(0)
    net = spec.build_network()
    for name, parameter in net.named_parameters():
        if parameter.ndim > 1:
            torch.nn.init.kaiming_normal_(parameter)
        elif name.endswith("bias"):
            torch.nn.init.zeros_(parameter)
    return Model(spec, net.eval(), torch.device("cpu"))


def with_random_norms(model):
    """The model with statistics in its batch norms, which as they start do nothing."""
    for name, buffer in model.network.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            buffer += torch.rand_like(buffer) / 2 - 0.25
    return model


def with_spec(model, **fields):
    """The same network as a model that records these fields."""
    return Model(model._spec.model_copy(update=fields), model._networks, torch.device("cpu"))


def ensemble_of(*models):
    spec = models[0]._spec.model_copy(update={"folds": len(models)})
    return Model(spec, {fold: model.network for fold, model in enumerate(models)}, torch.device("cpu"))


def assert_same_prediction(actual, expected, atol=1e-4):
    np.testing.assert_allclose(actual.probabilities.array, expected.probabilities.array, atol=atol)
    assert np.mean(actual.labels.array == expected.labels.array) > 0.999
    assert actual.attention.keys() == expected.attention.keys()
    assert actual.channel_weights.keys() == expected.channel_weights.keys()
    for site, volume in expected.attention.items():
        np.testing.assert_allclose(actual.attention[site].array, volume.array, atol=atol)
    for site, maps in expected.channel_weights.items():
        for name, weights in maps.items():
            np.testing.assert_allclose(actual.channel_weights[site][name].mean, weights.mean, atol=atol)


def smooth_scan(shape=(23, 19, 11), affine=None, seed=0):
    from scipy.ndimage import gaussian_filter

    array = 500 + 1000 * gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return Volume(array.astype(np.float32), oblique_affine() if affine is None else affine)


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))
