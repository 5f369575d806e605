import pytest
import torch
import torch.nn.functional as F
from monai.losses import DiceCELoss, DiceLoss

from segattn.training.loss import segmentation_loss, supervised_loss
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
