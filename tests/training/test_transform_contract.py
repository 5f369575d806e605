"""What holds for every transform in the registry, and for those of users, which may have faults."""

import random

import monai.transforms as mt
import numpy as np
import pytest
import torch

import segattn
from segattn import InputError
from segattn.config.settings import TrainingSettings
from segattn.training.named_transforms import NamedTransforms
from segattn.training.transforms import named

every_transform = pytest.mark.parametrize("name", segattn.list_transforms())
BOTH = ["image", "label"]


def patch(size=(24, 20, 16)):
    """A bright box in one corner, which is the label, and an ignored slab at the far end."""
    label = torch.zeros(1, *size, dtype=torch.uint8)
    label[(0, *(slice(side // 8, max(side // 2, 1)) for side in size))] = 2
    valid = torch.ones_like(label, dtype=torch.bool)
    valid[:, -2:] = False
    return {"image": torch.cat([label / 2, label / 4]), "label": label, "valid": valid}


def steps(*transforms, seed=0):
    names = named(transforms)
    options = {name: {"probability": 1} for name in names if name in ("bias_field", "elastic", "gibbs")}
    return NamedTransforms(TrainingSettings(transforms=names, transform_options=options), seed)


@every_transform
@pytest.mark.parametrize("size", [(24, 20), (24, 20, 16), (24, 20, 1)])
def test_it_changes_the_image_and_keeps_the_label_on_it(name, size):
    before = patch(size)
    after = steps(name)(before, 0)
    assert all((after[key].shape, after[key].dtype) == (value.shape, value.dtype) for key, value in before.items())
    assert not torch.equal(after["image"], before["image"])
    bright, labelled = after["image"][0] > 0.5, after["label"][0] == 2
    assert (bright & labelled).sum() / (bright | labelled).sum() > 0.85
    assert all(torch.equal(value, patch(size)[key]) for key, value in before.items())


def noisy(sample):
    return sample | {"image": sample["image"] + torch.rand(1) + random.random() + np.random.rand()}


@pytest.mark.parametrize(
    "transform",
    [
        *segattn.list_transforms(),
        noisy,
        mt.RandGaussianNoised("image", 1),
        mt.Compose([mt.RandRotated(BOTH, 1, 1, 1, 1, mode="nearest")]),
    ],
    ids=lambda transform: getattr(transform, "__name__", transform if isinstance(transform, str) else None),
)
def test_a_sample_depends_on_the_seed_and_its_number_alone(transform):
    apply, states = steps(transform), (random.getstate(), torch.get_rng_state())
    first, second = (apply(patch(), number)["image"] for number in (0, 1))
    assert not torch.equal(first, second)
    assert torch.equal(steps(transform)(patch(), 1)["image"], second)
    assert not torch.equal(steps(transform, seed=1)(patch(), 1)["image"], second)
    assert random.getstate() == states[0]
    assert torch.equal(torch.get_rng_state(), states[1])


def test_ignored_voxels_move_with_the_label():
    before = patch()
    after = steps(mt.Flipd(BOTH, 0))(before, 0)
    assert all(torch.equal(after[key], value.flip(1)) for key, value in before.items())


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (mt.RandFlipd("image"), "would move the image alone"),
        (mt.Compose([mt.RandGaussianNoised("image"), mt.RandAffined("label")]), "would move the label alone"),
        (mt.RandFlip(), "Use RandFlipd"),
        (mt.RandGaussianNoised("img"), "has the keys"),
        (mt.RandFlipd, "not a class"),
        (mt.Rotated(BOTH, (0.3, 0, 0)), "as interpolation does"),
        (mt.CenterSpatialCropd(BOTH, 8), "Keep the shape"),
        (lambda sample: sample["image"], "is no sample"),
    ],
)
def test_a_transform_that_would_spoil_the_training_is_refused(transform, cause):
    with pytest.raises(InputError, match=cause):
        steps(transform)(patch(), 0)


def test_transforms_without_names_get_different_ones():
    assert named([mt.Flipd(BOTH, 0), "gibbs", mt.Flipd(BOTH, 1), lambda sample: sample]) == [
        *("Flipd", "gibbs", "Flipd-2", "lambda")
    ]
