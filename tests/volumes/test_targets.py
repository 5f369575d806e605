import numpy as np
import pytest
import torch

from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels


def test_an_ignored_voxel_is_not_valid_and_has_an_index_that_the_loss_can_look_up():
    targets = LabelMap.parse({"liver": 1, "tumour": 2, "ignore": 9}).targets
    sample = targets.from_codes(torch.tensor([[0, 1, 2, 3]]))
    assert (targets.channels, targets.regions) == (3, False)
    assert sample["label"].tolist() == [[0, 1, 2, 0]]
    assert sample["valid"].tolist() == [[True, True, True, False]]


def test_painting_the_masks_of_regions_gives_their_codes_back():
    targets = LabelMap.parse({"core": [1, 4], "whole": [1, 2, 4], "enhancing": 4}).targets
    sample = targets.from_codes(torch.tensor([[0, 1, 2, 3]]))
    assert (targets.channels, targets.regions) == (3, True)
    assert list(sample) == ["label"]
    assert sample["label"].tolist() == [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 1]]
    np.testing.assert_array_equal(targets.paint(sample["label"].T.numpy()), [0, 1, 2, 3])


@pytest.mark.parametrize(
    "labels",
    [LabelMap.parse({"core": [1, 4], "whole": [1, 2, 4], "enhancing": 4}), OverlappingLabels.parse({"a": 1, "b": 2})],
)
def test_codes_go_to_masks_and_back_on_the_device_without_a_sync(stand_in, labels):
    masks = labels.targets.from_codes(torch.arange(4, device="cuda")[None])["label"]
    codes = labels.targets.to_codes(masks.T)
    assert not stand_in.syncs
    assert codes.tolist() == [0, 1, 2, 3]
