"""What holds for every loss in the registry, for classes and for regions, and the known values of each."""

import math

import pytest
import torch
from monai.losses import DiceCELoss, FocalLoss
from torch.testing import assert_close

import segattn
from segattn import InputError
from segattn.training.loss import segmentation_loss
from segattn.training.losses import LOSSES
from segattn.training.missed_labels import MissedLabels
from segattn.training.named_loss import named_loss
from segattn.volumes.targets import Targets

every_loss = pytest.mark.parametrize("name", segattn.list_losses())
both_targets = pytest.mark.parametrize("targets", [Targets(3), Targets(2, regions=True)], ids=["classes", "regions"])
SIZE = (6, 5)


def batch(targets):
    """Random logits, a label, and logits that are sure of that label."""
    torch.manual_seed(0)
    if targets.regions:
        label = masks = torch.randint(2, (2, targets.channels, *SIZE))
    else:
        label = torch.randint(targets.channels, (2, 1, *SIZE))
        masks = label == torch.arange(targets.channels).view(-1, 1, 1)
    return torch.randn(2, targets.channels, *SIZE, requires_grad=True), label, 30 * masks.float() - 15


@every_loss
@both_targets
def test_it_is_zero_when_right_and_leads_there(name, targets):
    loss, (logits, label, sure) = named_loss(name, {}), batch(targets)
    assert loss(sure, label, targets) == pytest.approx(0, abs=1e-3)
    optimizer = torch.optim.Adam([logits], 0.2)
    for _ in range(40):
        optimizer.zero_grad()
        loss(logits, label, targets).backward()
        optimizer.step()
    assert torch.equal(logits > 0, sure > 0) if targets.regions else torch.equal(logits.argmax(1), sure.argmax(1))


@every_loss
@both_targets
def test_it_is_finite_in_half_precision_on_background_and_with_nothing_valid(name, targets):
    logits, label, _ = batch(targets)
    for valid in (None, torch.zeros(2, 1, *SIZE, dtype=torch.bool)):
        with torch.autocast("cpu", torch.bfloat16):
            value = named_loss(name, {})(100 * logits.bfloat16(), 0 * label, targets, valid)
        assert value.dtype == torch.float32
        assert value.isfinite()
        assert torch.autograd.grad(value, logits)[0].isfinite().all()


@every_loss
@both_targets
def test_ignored_voxels_do_not_count(name, targets):
    loss, (logits, label, _) = named_loss(name, {}), batch(targets)
    valid = torch.rand(2, 1, *SIZE) > 0.5
    value = loss(logits, label, targets, valid)
    assert_close(loss(logits.where(valid, 7 * logits), label.where(valid, 1), targets, valid), value)
    assert not torch.autograd.grad(value, logits)[0].masked_select(~valid).any()


@every_loss
@both_targets
def test_finding_a_label_that_was_not_drawn_costs_nothing(name, targets):
    _, label, sure = batch(targets)
    drawn = torch.tensor([[True, False], [True, True]])
    thinned = label.clone()
    if targets.regions:
        thinned[0, 1] = 0
    else:
        thinned[0][label[0] == 2] = 0
    loss = named_loss(name, {})
    assert loss(sure, thinned, targets, drawn=drawn) == pytest.approx(0, abs=1e-3)
    assert loss(sure, thinned, targets) > 0.05


@both_targets
def test_the_default_gives_the_same_as_a_plug_in(targets):
    segattn.register_loss("copy", LOSSES.get("dice_ce"))
    logits, label, _ = batch(targets)
    values = []
    for loss in (named_loss("copy", {}), segmentation_loss):
        missed = MissedLabels(0.5, lambda value: value)
        values.append([loss(logits, label, targets, missed=missed) for _ in range(3)])
    assert_close(*values)


def test_tversky_and_focal_have_the_values_of_their_formulas():
    # Three voxels of which the first two are the label, with probabilities 0.8, 0.4 and 0.1 for it.
    label, targets = torch.tensor([[[[1, 1, 0]]]]), Targets(2)
    logits = torch.tensor([[[[0.2, 0.6, 0.9]], [[0.8, 0.4, 0.1]]]]).log()
    tversky = named_loss("tversky", {"alpha": 0.2, "beta": 0.8})(logits, label, targets)
    assert tversky == pytest.approx(1 - 1.2 / (1.2 + 0.2 * 0.1 + 0.8 * 0.8), abs=1e-4)
    # MONAI takes the mean over the voxels and over both channels.
    focal = sum(-((1 - right) ** 3) * math.log(right) for right in (0.8, 0.4, 0.9)) / 6
    assert named_loss("focal", {"gamma": 3})(logits, label, targets) == pytest.approx(focal)


@pytest.mark.parametrize("to_onehot_y", [False, True])
def test_one_of_monais_losses_serves_as_it_is(to_onehot_y):
    segattn.register_loss("theirs", DiceCELoss(softmax=True, to_onehot_y=to_onehot_y))
    logits, label, _ = batch(Targets(3))
    expected = DiceCELoss(softmax=True, to_onehot_y=True)(logits, label)
    assert_close(named_loss("theirs", {})(logits, label, Targets(3)), expected)


@pytest.mark.parametrize(
    ("loss", "targets", "remedy"),
    [
        (DiceCELoss(), Targets(3), "softmax=True"),
        (DiceCELoss(sigmoid=True, include_background=False), Targets(3), "softmax=True"),
        (DiceCELoss(softmax=True), Targets(2, regions=True), "sigmoid=True"),
        (FocalLoss(use_softmax=True), Targets(2, regions=True), "without softmax"),
        (DiceCELoss(sigmoid=True, to_onehot_y=True), Targets(2, regions=True), "to_onehot_y"),
    ],
)
def test_one_of_monais_losses_that_would_misread_the_logits_is_refused(loss, targets, remedy):
    segattn.register_loss("theirs", loss)
    logits, label, _ = batch(targets)
    with pytest.raises(InputError, match=remedy):
        named_loss("theirs", {})(logits, label, targets)


@pytest.mark.parametrize("wrong", [lambda a, b: a - b, lambda a, b: 0.5, lambda a, b: (a - b).sum().detach()])
def test_a_loss_that_cannot_be_minimised_is_refused(wrong):
    segattn.register_loss("wrong", wrong)
    logits, label, _ = batch(Targets(3))
    with pytest.raises(InputError, match="The loss 'wrong' returns"):
        named_loss("wrong", {})(logits, label, Targets(3))
