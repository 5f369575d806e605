import pytest
import torch
import torch.nn.functional as F

from segattn.training.loss import segmentation_loss, supervised_loss
from segattn.training.missed_labels import MissedLabels
from segattn.volumes.targets import Targets

CLASSES, REGIONS = Targets(4), Targets(3, regions=True)
# The last label is drawn in no sample.
DRAWN = torch.tensor([[True, False, False], [True, True, False]])


@pytest.fixture(params=[(6, 4), (6, 4, 2)], ids=["2D", "3D"])
def batch(request):
    torch.manual_seed(0)
    return torch.randn(2, 4, *request.param, requires_grad=True), torch.randint(4, (2, 1, *request.param))


def soft_dice_loss(probabilities, masks):
    return 1 - 2 * (probabilities * masks).sum() / (probabilities.sum() + masks.sum())


def test_the_marginal_loss_by_hand(batch):
    logits, label = batch
    p, y = logits.softmax(1), label[:, 0]
    first = torch.where(y[0] == 1, p[0, 1], p[0, 0] + p[0, 2] + p[0, 3])
    second = torch.where(y[1] == 1, p[1, 1], torch.where(y[1] == 2, p[1, 2], p[1, 0] + p[1, 3]))
    dice = (soft_dice_loss(p[:, 1], y == 1) + soft_dice_loss(p[1, 2], y[1] == 2)) / 2
    expected = dice - torch.stack([first, second]).log().mean()
    torch.testing.assert_close(segmentation_loss(logits, label, CLASSES, drawn=DRAWN), expected)


def test_regions_by_hand(batch):
    logits, masks = batch[0][:, :3], torch.rand_like(batch[0][:, :3]).round()
    p = logits.sigmoid()
    dice = (soft_dice_loss(p[:, 0], masks[:, 0]) + soft_dice_loss(p[1, 1], masks[1, 1])) / 2
    entropy = F.binary_cross_entropy(p[DRAWN], masks[DRAWN], reduction="sum") / masks.numel()
    torch.testing.assert_close(segmentation_loss(logits, masks.bool(), REGIONS, drawn=DRAWN), dice + entropy)


def test_with_every_label_drawn_it_is_the_usual_loss(batch):
    torch.testing.assert_close(
        segmentation_loss(*batch, CLASSES, drawn=torch.ones_like(DRAWN)), segmentation_loss(*batch, CLASSES)
    )


def whole_loss(logits, label, targets):
    """With deep supervision, ignored voxels and the term for missed labels."""
    valid = torch.ones_like(label[:, :1], dtype=torch.bool)
    valid[:, :, 0] = False
    return supervised_loss([logits, logits[:, :, ::2, ::2]], label, targets, valid, MissedLabels(0.5), DRAWN)


def test_no_term_tells_the_background_from_a_class_that_was_not_drawn(batch):
    logits, label = batch
    swapped = torch.stack([logits[0, [2, 1, 3, 0]], logits[1, [3, 1, 2, 0]]])
    erased = torch.stack([label[0] * (label[0] < 2), label[1] * (label[1] < 3)])
    torch.testing.assert_close(whole_loss(swapped, erased, CLASSES), whole_loss(logits, label, CLASSES))


def test_a_region_that_was_not_drawn_gets_no_gradient_and_the_others_do(batch):
    logits = batch[0]
    whole_loss(logits[:, :3], torch.rand_like(logits[:, :3]) > 0.5, REGIONS).backward()
    assert torch.equal(logits.grad[:, :3].flatten(2).any(2), DRAWN)


def test_a_sample_without_any_drawn_label_teaches_nothing(batch):
    logits, label = batch
    loss = segmentation_loss(100 * logits, label, CLASSES, drawn=torch.zeros_like(DRAWN))
    loss.backward()
    assert loss.item() == pytest.approx(0, abs=1e-6) and logits.grad.abs().max() < 1e-5
