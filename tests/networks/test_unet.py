import pytest
import torch

import segattn
from segattn import InputError, UNet
from segattn.config.files import load_settings, presets
from segattn.networks.blocks import BlockShape, ResidualBlock, Style
from segattn.networks.sites import Chain

WIDTHS = (4, 8, 16)
PLACEMENTS = ("standard", "pre", "post", "identity")
VARIANTS = [load_settings(name).network.model_dump() for name in presets()] + [
    {"encoder": "residual", "encoder_blocks": 2, "block_gate": "cbam", "placement": placement}
    for placement in PLACEMENTS
]
VARIANTS += [{"encoder": "resenc", "encoder_blocks": [1, 2, 1], "decoder_convolutions": [1, 3], "reversed_axes": [1]}]


def sites_of(network, shape=(1, 1, 8, 8)):
    with segattn.capture_attention(network) as maps:
        network(torch.randn(shape))
    return maps


@pytest.mark.parametrize("size", [(13, 7), (1, 1), (5, 9, 3), (2, 1, 2), (9, 9, 1)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_any_size_trains_at_batch_one(variant, size):
    network = UNet(len(size), 2, 3, widths=WIDTHS, **variant)
    x = torch.randn(1, 2, *size)
    assert network(x).shape == (1, 3, *size)
    sum(scale.square().sum() for scale in network.forward_deep(x)).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("changes", "count"),
    [({"gate": "none"}, 5_888_004), ({"network.gate_options.attention.heads": 1}, 6_214_151), ({}, 6_473_322)],
)
def test_oktay_has_the_published_parameters(changes, count):
    settings = load_settings("oktay", changes)
    network = UNet(3, 1, 4, widths=settings.plan.widths, gate=settings.gate, **settings.network.model_dump())
    assert sum(parameter.numel() for parameter in network.parameters()) == count


def test_deep_supervision_leaves_forward_alone():
    network, x = UNet(2, 1, 2, widths=(4, 4, 4, 4), head="deep").eval(), torch.randn(1, 1, 16, 24)
    scales = network.forward_deep(x)
    assert [tuple(scale.shape[2:]) for scale in scales] == [(16, 24), (8, 12), (4, 6)]
    assert torch.equal(scales[0], network(x))


def test_thick_slices_are_not_mixed_where_kernel_and_stride_are_one():
    network = UNet(3, 1, 2, widths=WIDTHS, kernels=[(3, 3, 1)] * 3, strides=[(2, 2, 1)] * 2).eval()
    x = torch.randn(1, 1, 8, 8, 3)
    torch.testing.assert_close(network(x)[..., 1:2], network(x[..., 1:2]))


def test_sites_are_named_by_level_chain_and_block():
    network = UNet(
        2, 1, 2, widths=(4, 4, 4, 4), gate=["attention+se", "none", "coord"], block_gate="eca", encoder_blocks=2
    )
    maps = sites_of(network, (1, 1, 16, 16))
    blocks = {f"encoder{level}.{index}" for level in range(4) for index in range(2)}
    assert set(maps) == {"skip0", "skip0.1", "skip2"} | blocks
    assert segattn.spatial_map(maps["skip0"]).shape == (1, 1, 16, 16)
    assert segattn.spatial_map(maps["skip2"]).shape == (1, 1, 4, 4)
    assert segattn.spatial_map(maps["skip0.1"]) is None


def test_capturing_gives_the_gates_own_maps_changes_nothing_and_ends():
    network, x = UNet(2, 1, 2, widths=WIDTHS).eval(), torch.randn(1, 1, 8, 8)
    site, inputs = network.decoder[0].gate[0], []
    site.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments))
    with segattn.capture_attention(network) as maps:
        watched = network(x)
    assert torch.equal(segattn.spatial_map(maps["skip0"]), segattn.spatial_map(site.gate.attend(*inputs[0])[1]))
    maps.clear()
    assert torch.equal(watched, network(x))
    assert not maps


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_placements_follow_senet(placement):
    def gate(channels):
        return Chain("site", "se", {}, spatial_dims=2, channels=channels)

    block = ResidualBlock(Style(2, "batch", "relu", False), BlockShape(4, 8, (3, 3), (2, 2)), gate, placement).eval()
    x, se, p = torch.randn(2, 4, 8, 8), block.gate, block.shortcut

    def f(x):
        return block.second(block.first(x))

    expected = {
        "standard": lambda: torch.relu(p(x) + se(f(x))),
        "pre": lambda: torch.relu(p(x) + f(se(x))),
        "post": lambda: se(torch.relu(p(x) + f(x))),
        "identity": lambda: torch.relu(se(p(x)) + f(x)),
    }
    torch.testing.assert_close(block(x), expected[placement]())


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_instance_norm_does_not_blind_a_gate_in_a_block(placement):
    torch.manual_seed(0)
    network = UNet(2, 1, 2, widths=(16, 32), norm="instance", encoder="residual", block_gate="se", placement=placement)
    (weights,) = sites_of(network, (2, 1, 8, 8))["encoder1.0"].values()
    assert (weights.values[0] - weights.values[1]).abs().max() > 1e-4


def test_sk_replaces_a_convolution():
    network = UNet(2, 1, 2, widths=WIDTHS, gate="none", block_gate="sk", placement="convolution")
    assert not list(network.encoder[1][0].second.parameters())
    assert [map_.kind for map_ in sites_of(network)["encoder1.0"].values()] == ["branch"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate": ["se"]}, "1 gates for the 2 skips"),
        ({"gate": "nope"}, "Choose from"),
        ({"strides": [2]}, "need 2 entries"),
        ({"kernels": [3, 4, 3]}, "odd"),
        ({"nrom": "group"}, "Did you mean 'norm'"),
        ({"placement": "identity"}, "residual"),
        ({"placement": "convolution", "block_gate": "se"}, "sk"),
        ({"block_gate": "attention"}, "attention"),
        ({"gate_options": {"attention": {"head": 2}}}, "heads"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        UNet(2, 1, 2, widths=WIDTHS, **options)
