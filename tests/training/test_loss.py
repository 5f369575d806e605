import math

import pytest
import torch
import torch.nn.functional as F
from monai.losses import DiceCELoss, DiceLoss

from segattn.training.loss import segmentation_loss, supervised_loss
from segattn.training.missed_labels import MissedLabels
from segattn.volumes.targets import Targets

CLASSES = Targets(3)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(2, 3, 8, 6, 4), torch.randint(3, (2, 1, 8, 6, 4))


def test_classes_equal_monais_dice_plus_cross_entropy(batch):
    expected = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)(*batch)
    torch.testing.assert_close(segmentation_loss(*batch, CLASSES), expected)


def test_regions_take_a_sigmoid_each(batch):
    logits, regions = batch[0], torch.rand(2, 3, 8, 6, 4).round()
    expected = DiceLoss(sigmoid=True, batch=True)(logits, regions) + F.binary_cross_entropy_with_logits(logits, regions)
    torch.testing.assert_close(segmentation_loss(logits, regions.bool(), Targets(3, regions=True)), expected)


def test_ignored_voxels_might_as_well_be_absent(batch):
    logits, label = batch
    valid = torch.zeros_like(label, dtype=torch.bool)
    assert segmentation_loss(logits, label, CLASSES, valid) == 0
    valid[:, :, :5] = True
    torch.testing.assert_close(
        segmentation_loss(logits, label, CLASSES, valid), segmentation_loss(logits[:, :, :5], label[:, :, :5], CLASSES)
    )


def test_half_precision_logits_do_not_overflow():
    assert segmentation_loss(torch.ones(2, 2, 48, 48, 48).half(), torch.ones(2, 1, 48, 48, 48), Targets(2)).isfinite()


def test_deep_supervision_halves_the_weight_with_each_scale(batch):
    logits, label = batch
    coarse = torch.randn(2, 3, 4, 3, 2)
    fine_loss = segmentation_loss(logits, label, CLASSES)
    coarse_loss = segmentation_loss(coarse, label[..., 1::2, 1::2, 1::2], CLASSES)
    torch.testing.assert_close(supervised_loss([logits, coarse], label, CLASSES), (2 * fine_loss + coarse_loss) / 3)


def missed_term(logits, label, targets, missed=None, valid=None):
    with_term = segmentation_loss(logits, label, targets, valid, missed or MissedLabels(0.5))
    return (with_term - segmentation_loss(logits, label, targets, valid)).item()


def sure_of(label, probability=1 - 1e-6):
    """Logits that give each voxel's label this probability, and the background the rest."""
    channels = torch.arange(3).view(1, 3, 1)
    return torch.where(channels == label, probability, (channels == 0) * (1 - probability) + 1e-12).log()


@pytest.mark.parametrize("voxels", [1, 40])
def test_a_missed_label_costs_the_same_however_small_it_is_and_a_found_one_nothing(voxels):
    label = torch.ones(1, 1, 100, dtype=torch.long)
    label[..., :voxels] = 2
    logits = torch.where(label == 2, sure_of(label, 0.1), sure_of(label))
    dice = 2 * 0.1 / (0.1 + 1)
    assert missed_term(logits, label, CLASSES) == pytest.approx(0.5 * (1 - dice) ** 4 * -math.log(0.1) / 2, rel=1e-4)
    assert missed_term(logits, label, CLASSES, valid=label == 1) == pytest.approx(0, abs=1e-6)


def test_each_region_is_missed_by_itself():
    regions = torch.ones(1, 2, 10, dtype=torch.bool)
    logits = torch.tensor([20.0, 0.0]).view(1, 2, 1).expand(1, 2, 10)
    dice = 2 * 0.5 / (0.5 + 1)
    expected = 0.5 * (1 - dice) ** 4 * math.log(2) / 2
    assert missed_term(logits, regions, Targets(2, regions=True)) == pytest.approx(expected, rel=1e-3)


def test_one_bad_batch_does_not_make_a_found_label_a_missed_one():
    label, missed = torch.ones(1, 1, 10, dtype=torch.long), MissedLabels(0.5)
    for _ in range(30):
        missed_term(sure_of(label), label, CLASSES, missed)
    assert missed_term(sure_of(label, 0.01), label, CLASSES, missed) < 1e-3
    assert missed_term(sure_of(label, 0.01), label, CLASSES) > 2
