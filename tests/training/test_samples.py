from functools import partial

import numpy as np
import pytest
import torch
from monai.data import DataLoader
from scipy import ndimage

from segattn import Volume
from segattn.data.cache import cached_case
from segattn.training.augmentation import Augmentation
from segattn.training.intensities import Noise, blurred, with_gamma
from segattn.training.patches import RandPatch
from segattn.training.samples import PatchDataset, SampleNumbers
from tests.builders import blob_case, make_plan

UNSCALED = [{"kind": "ct", "low": -1e3, "high": 1e3, "mean": 0, "std": 1}]


def batch_of(samples, augmentation, numbers=range(100), **options):
    return next(iter(DataLoader(samples, batch_size=len(numbers), sampler=numbers, collate_fn=augmentation, **options)))


@pytest.fixture
def stream(tmp_path):
    def build(image, mask, seed=0, foreground=0.5, strength=1, **fields):
        plan = make_plan(**{"spacing_mm": [1, 1, 1], "normalization": UNSCALED} | fields)
        scan = Volume(image, np.diag([*plan.spacing_mm, 1]))
        case = cached_case(tmp_path, str(id(mask)), plan, lambda: (scan, mask))
        return partial(batch_of, PatchDataset([case], plan, foreground, strength, seed), Augmentation([case], plan))

    return build


@pytest.mark.parametrize("fields", [{}, {"dim": 2}, {"dim": 2, "slice_axis": 0}, {"spacing_mm": [1, 1, 5]}])
def test_augmented_labels_stay_in_the_label_set_and_on_their_structure(stream, fields):
    _, mask = blob_case(0, values=(1, 3))
    labels = {"a": [1], "absent": [2], "c": [3]}
    samples = stream((mask == 3) * 10.0, mask, labels=labels, mirror_axes=[0, 1, 2], **fields)
    batch = samples()
    assert batch["label"].dtype == torch.int64
    assert batch["label"].unique().tolist() == [0, 1, 3]
    # A quarter of the patches are rotated and scaled, which blurs the structure's edge in those that hold it.
    soft = ((batch["image"] > 2) & (batch["image"] < 8)).flatten(1).any(1)
    assert 0.1 < soft.sum() / (batch["label"] == 3).flatten(1).any(1).sum() < 0.45
    assert ((batch["image"] > 5) != (batch["label"] == 3)).sum() < 0.05 * (batch["label"] == 3).sum()


def test_intensities_are_shifted_and_scaled_by_up_to_a_tenth_and_some_get_noise(stream):
    mask = np.zeros((8, 12, 8), int)
    mask[2:6, 3:9, 2:6] = 1
    batch = stream(mask * 10.0, mask)()
    outside, inside = (batch["image"].where(batch["label"] == code, torch.nan).flatten(1) for code in (0, 1))
    shifts = outside.nanmedian(1).values
    grainy = (outside - shifts[:, None]).abs().nanmedian(1).values > 1e-4
    scales = (inside.nanquantile(0.9, 1) - shifts) / 10
    assert 4 <= grainy.sum() <= 20
    assert shifts[~grainy].aminmax() == pytest.approx((-0.1, 0.1), abs=0.01)
    assert scales[~grainy].aminmax() == pytest.approx((0.9, 1.1), abs=0.01)


@pytest.mark.parametrize("axes", [[], [1], [0, 2]])
def test_only_the_mirror_axes_are_ever_reversed(stream, axes):
    ramps = np.indices((30, 30, 30)).astype(np.float32) + 1
    samples = stream(ramps, np.zeros((30, 30, 30), int), normalization=UNSCALED * 3, mirror_axes=axes)
    images = samples(range(40))["image"]
    slopes = [images[:, axis].diff(dim=1 + axis).flatten(1).median(1).values for axis in range(3)]
    assert [axis for axis in range(3) if (slopes[axis] < 0).any()] == axes


def test_rotation_is_rigid_in_millimetres():
    spacing = np.array([1, 2, 1.5])
    transform = RandPatch(make_plan(spacing_mm=spacing.tolist()), 0, 1).set_random_state(0)
    in_mm = transform._draw_matrix() * spacing[:, None] / spacing
    np.testing.assert_allclose(in_mm @ in_mm.T, np.eye(3) * np.linalg.det(in_mm) ** (2 / 3), atol=1e-9)
    assert np.abs(in_mm - np.diag(np.diag(in_mm))).max() > 0.01


def test_a_class_of_one_voxel_in_a_corner_is_sampled_as_often_as_a_large_one(stream):
    mask = np.zeros((60, 60, 60), np.uint8)
    mask[30:50, 30:50, 30:50], mask[0, 59, 0] = 1, 2
    samples = stream(mask * 1.0, mask, foreground=1, strength=0)
    assert 35 < (samples()["label"] == 2).flatten(1).any(1).sum() < 65


@pytest.mark.parametrize("fields", [{}, {"dim": 2}, {"patch_voxels": [8, 12, 1]}])
def test_the_strongest_augmentation_suits_any_patch_and_follows_the_seed(stream, fields):
    case = blob_case(0)
    first, second = (stream(*case, strength=2, **fields)() for _ in range(2))
    assert first["image"].shape == first["label"].shape
    assert first["image"].isfinite().all()
    assert torch.equal(first["image"], second["image"])


def test_a_sample_follows_from_its_number_and_the_seed_alone(stream):
    case = blob_case(0)
    samples = stream(*case)
    forward = samples(range(8))["image"]
    backward = torch.cat([samples([number])["image"] for number in range(7, -1, -1)])
    in_workers = samples(range(8), num_workers=1)["image"]
    assert torch.equal(forward, backward.flip(0))
    assert torch.equal(forward, in_workers)
    assert len(forward.unique(dim=0)) == 8
    assert not torch.equal(forward[0], stream(*case, seed=1)([0])["image"][0])


def test_sample_numbers_never_repeat():
    numbers = SampleNumbers(3)
    assert [*numbers, *numbers] == [0, 1, 2, 3, 4, 5]
    numbers.set_epoch(5)
    assert list(numbers) == [15, 16, 17]
    ranks = [SampleNumbers(2, 40 + rank, 2) for rank in range(2)]
    assert [[*numbers, *numbers] for numbers in ranks] == [[40, 42, 44, 46], [41, 43, 45, 47]]


def test_regions_and_ignored_voxels(stream):
    mask = np.arange(4).repeat(2)[:, None, None] * np.ones((8, 12, 8), int)
    labels = {"whole": [1, 2], "core": [2], "ignore": [3]}
    sample = {key: value[1] for key, value in stream(mask * 1.0, mask, labels=labels, strength=0)().items()}
    assert sample["label"][:, ::2, 0, 0].tolist() == [[0, 1, 1, 0], [0, 0, 1, 0]]
    assert sample["valid"][0, ::2, 0, 0].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("fields", [{}, {"dim": 2}, {"dim": 2, "slice_axis": 1}])
@pytest.mark.parametrize("shape", [(20, 18, 12), (5, 7, 3)])
def test_each_patch_holds_what_scipy_samples_at_its_place(tmp_path, fields, shape):
    plan = make_plan(spacing_mm=[1, 1, 1], normalization=UNSCALED * 2, mirror_axes=[0, 1, 2], **fields)
    image = np.random.default_rng(0).integers(1, 9, (2, *shape)).astype(np.float32)
    case = cached_case(tmp_path, "", plan, lambda: (Volume(image, np.eye(4)), image[0].astype(int) % 3))
    cuts = PatchDataset([case], plan, 0.5, 2, 0).__getitems__(range(40))
    cuts.samples = [sample._replace(noise=(0, 0), effects=[]) for sample in cuts.samples]
    batch, size = Augmentation([case], plan)(cuts), np.array(plan.patch_voxels)
    assert {sample.patch.matrix is None for sample in cuts.samples} == {True, False}
    for (_, patch, (factors, shifts), *_), actual, codes in zip(
        cuts.samples, batch["image"], batch["label"], strict=True
    ):
        offsets = np.flip(np.indices(size), np.add(patch.mirrored, 1).astype(int)).T - (size - 1) / 2
        matrix = np.eye(plan.dim) if patch.matrix is None else patch.matrix
        places = np.array([span.start for span in patch.box], float) + np.zeros((*size[::-1], 3))
        places[..., plan.axes] += patch.start + (size - 1) / 2 + offsets @ matrix.T
        sampled = partial(ndimage.map_coordinates, coordinates=places.T, mode="grid-constant")
        np.testing.assert_allclose(actual[1], sampled(image[1], order=1) * factors[1] + shifts[1], atol=1e-3)
        assert np.mean(codes[0].numpy() == sampled(image[0] % 3, order=0)) > 0.995


@pytest.mark.parametrize("axis", range(3))
def test_a_slice_lies_in_one_piece_of_the_cache(tmp_path, axis):
    image, mask = blob_case(0)
    plan = make_plan(dim=2, slice_axis=axis, spacing_mm=[1, 1, 1], normalization=UNSCALED)
    case = cached_case(tmp_path, "", plan, lambda: (Volume(image, np.eye(4)), mask))
    np.testing.assert_array_equal(case.load("codes"), mask)
    assert all(
        np.moveaxis(whole, axis, 0)[3].flags.c_contiguous for whole in (case.load("image")[0], case.load("codes"))
    )


def test_the_effects_on_intensities():
    image = torch.rand(2, 9, 30, 20, generator=torch.Generator().manual_seed(0))
    expected = ndimage.gaussian_filter(image, [0.5, 1, 0.7], mode="nearest", radius=3, axes=(1, 2, 3))
    np.testing.assert_allclose(blurred([0.5, 1, 0.7], image), expected, atol=1e-6)
    noise, (first, second) = Noise(9000, image.device), torch.zeros(2, 9000)
    noise.add_to(first, 0.2, 0)
    noise.add_to(second, 0.2, 77)
    assert first.std() == pytest.approx(0.2, rel=0.03) and abs(np.corrcoef(first, second)[0, 1]) < 0.05
    for sign, power in ((1, image**1.5), (-1, -((1 - image) ** 1.5))):
        bent = with_gamma(1.5, sign, image)
        assert np.corrcoef(bent.flatten(), power.flatten())[0, 1] > 0.99999
        np.testing.assert_allclose(torch.std_mean(bent), torch.std_mean(image), atol=1e-5)
