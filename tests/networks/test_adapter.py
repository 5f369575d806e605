import pytest
import torch
from torch import nn
from torch.testing import assert_close

import segattn
from segattn import InputError
from segattn.config.settings import NetworkSettings
from segattn.networks.building import build_network
from tests.builders import make_plan


class Echo(nn.Module):
    """Gives its input as each label's logit, at two scales, and notes its size."""

    size_multiple = (4, 8)

    def forward(self, x):
        self.seen = tuple(x.shape[2:])
        logits = x.expand(-1, 3, -1, -1)
        return [logits, logits[..., ::2, ::2]]


def built(factory):
    segattn.register_network("mine", factory)
    return build_network(make_plan(2), "none", NetworkSettings(architecture="mine"))


def test_padding_moves_no_voxel_at_any_scale_and_the_labels_start_out_rare():
    network, x = built(lambda: Echo()), torch.randn(1, 1, 5, 9)
    fine, coarse = network.forward_deep(x)
    assert network.module.seen == (8, 16)
    assert_close(fine, torch.cat([x, x - 3, x - 3], 1))
    assert_close(coarse, fine[..., ::2, ::2])


def test_a_network_gets_the_facts_that_it_names():
    facts = {}

    def factory(out_channels, *, strides, widths, depth: int = 2):
        facts.update(out_channels=out_channels, strides=strides, widths=widths, depth=depth)
        return Echo()

    built(factory)
    assert facts == {"out_channels": 3, "strides": [[2, 2]], "widths": [4, 8], "depth": 2}


def test_a_network_that_names_the_patch_gets_it_unpadded():
    segattn.register_network("mine", lambda patch_voxels: nn.Sequential(nn.Conv2d(1, 3, 1), nn.LayerNorm(patch_voxels)))
    network = build_network(make_plan(2, patch_voxels=[7, 9]), "none", NetworkSettings(architecture="mine"))
    assert network(torch.randn(1, 1, 7, 9)).shape == (1, 3, 7, 9)


class Dictionary(nn.Module):
    def forward(self, x):
        return {"out": x}


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (lambda: nn.Conv2d(1, 2, 1), r"returns \(1, 2, 8, 8\)"),
        (lambda: nn.Conv2d(1, 3, 3), r"returns \(1, 3, 6, 6\)"),
        (lambda: Dictionary(), "returns dict"),
        (lambda: None, "Return a torch.nn.Module"),
        (lambda classes: Echo(), "cannot be built from a plan"),
        (Echo(), "built already"),
    ],
)
def test_a_network_that_gives_no_logits_is_refused(factory, cause):
    with pytest.raises(InputError, match=cause):
        built(factory)(torch.zeros(1, 1, 8, 8))
