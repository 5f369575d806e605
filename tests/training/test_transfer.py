import pytest
import torch

from segattn.config import Settings
from segattn.training.transfer import PretrainedModel
from tests.builders import make_plan, random_model

FIRST_LAYER = "encoder.0.0.first.0.weight"


def window(mean):
    return {"kind": "ct", "low": -1, "high": 1, "mean": mean, "std": 1}


@pytest.mark.parametrize(
    ("channels", "sources"),
    [(["CT", "CT", "PET"], [0, 1, 2]), (["PET", "ct", "CT"], [2, 0, 1]), (["CT", "CT", "CT"], [0, 1, None])],
)
def test_channels_that_share_a_name_keep_their_own_filters_and_windows(tmp_path, channels, sources):
    parent = random_model(channels=["CT", "CT", "PET"], normalization=[window(0), window(1), window(2)])
    parent.save(tmp_path)
    pretrained = PretrainedModel.load(tmp_path)
    plan = pretrained.adjust(make_plan(channels=channels, normalization=[window(9)] * 3), Settings())
    assert [scheme.mean for scheme in plan.normalization] == [9 if source is None else source for source in sources]
    network = parent._spec.build_network()
    pretrained.transfer(network, plan)
    old, new = parent.network.state_dict()[FIRST_LAYER], network.state_dict()[FIRST_LAYER]
    for channel, source in enumerate(sources):
        assert torch.equal(new[:, channel], torch.zeros_like(old[:, 0]) if source is None else old[:, source])
