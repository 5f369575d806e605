"""Whole runs with another network, loss or transform."""

import json

import numpy as np
import pytest
import torch
from monai.transforms import RandFlipd
from safetensors.torch import load_file
from torch import nn

import segattn
from segattn import InputError
from segattn.config.files import load_settings
from segattn.networks.architectures import NETWORKS
from segattn.runs.description import prepare
from tests.builders import blob_case, blob_dataset, smooth_scan, write_dataset

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SMALL = {"plan.widths": [8, 16, 16], "plan.batch_size": 2}


def train(dataset, out, settings, steps=4, **options):
    return segattn.train(dataset, out, steps=steps, overrides=SMALL | settings, device="cpu", **options)


def weights(run):
    return (run.path / "model" / "weights.safetensors").read_bytes()


def shallow(in_channels, out_channels, *, width: int = 8):
    first = nn.Conv3d(in_channels, width, 3, padding=1)
    return nn.Sequential(first, nn.BatchNorm3d(width), nn.ReLU(), nn.Conv3d(width, out_channels, 1))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"), shape=(16, 16, 12))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(segattn.list_networks()) - {"unet"}))
def test_each_network_learns(name, tmp_path):
    dataset = blob_dataset(tmp_path / "data", shape=(32, 40, 1))
    run = train(dataset, tmp_path / "run", {"network.architecture": name}, steps=50)
    assert run.validation.mean["dice"] > 0.8


def test_own_code_trains_and_the_model_names_it_without_holding_it(dataset, tmp_path):
    segattn.register_network("shallow", shallow)
    settings = {"network.architecture": "Shallow", "training.loss": "tversky", "training.transforms": "gibbs"}
    run = train(dataset, tmp_path, settings, steps=50)
    assert run.validation.mean["dice"] > 0.8
    stored = json.loads((run.path / "model" / "model.json").read_text())
    assert (stored["gate"], stored["network"]["architecture"]) == ("none", "shallow")
    assert stored["network"]["options"] == {"width": 8}
    del NETWORKS.registered["shallow"]
    with pytest.raises(InputError, match=r"(?s)'shallow', which is not installed.*register_network"):
        segattn.load_model(run)


def test_a_paused_run_resumes_to_the_same_weights_and_its_config_repeats_it(dataset, tmp_path):
    settings = {"network.architecture": "segresnet", "training.loss": "focal"}
    flip = RandFlipd(["image", "label"], 0.5, 0)
    whole = train(dataset, tmp_path / "whole", settings, transforms=flip)
    assert not train(dataset, tmp_path / "parts", settings, transforms=flip, stop_after="0.001s").finished
    assert weights(train(dataset, tmp_path / "parts", settings, transforms=flip, resume=True)) == weights(whole)
    assert weights(segattn.train(dataset, tmp_path / "again", config=whole.path / "config.yaml")) == weights(whole)
    assert weights(train(dataset, tmp_path / "plain", settings)) != weights(whole)


def test_fine_tuning_to_other_labels_keeps_all_but_the_last_layer(dataset, tmp_path):
    first = train(dataset, tmp_path / "first", {"network.architecture": "dynunet", "network.options.residual": True})
    other = write_dataset(tmp_path / "other", [blob_case(seed, (16, 16, 12), (1, 2)) for seed in range(4)])
    second = segattn.train(
        other, tmp_path / "second", init=first.path, steps=1, overrides={"training.learning_rate": 1e-9}
    )
    before, after = (load_file(run.path / "model" / "weights.safetensors") for run in (first, second))
    changed = [
        key for key in before if before[key].shape != after[key].shape or (before[key] - after[key]).abs().max() > 1e-6
    ]
    assert "module.output_block.conv.conv.weight" in changed
    assert all(len(after[key]) == 3 for key in changed)
    with pytest.raises(InputError, match="'dynunet' has no place for the gate se"):
        segattn.plan(other, init=first.path, steps=1, gate="se")


def test_a_network_that_names_the_patch_gets_no_other_size(dataset, tmp_path):
    class Positional(nn.Conv3d):
        def __init__(self, out_channels, patch_voxels):
            super().__init__(1, out_channels, 1)
            self.position = nn.Parameter(torch.zeros(patch_voxels))

        def forward(self, x):
            return super().forward(x + self.position)

    segattn.register_network("positional", Positional)
    model = segattn.load_model(train(dataset, tmp_path, {"network.architecture": "positional"}))
    for shape in [(3, 4, 5), (18, 17, 13), (50, 20, 30)]:
        assert model.predict(smooth_scan(shape, np.eye(4))).labels.array.shape[1:] == shape


def test_a_network_around_our_unet_takes_the_gate_and_shows_its_maps(dataset, tmp_path):
    def refined(out_channels, widths, strides, gate):
        return nn.Sequential(
            segattn.UNet(3, 1, 4, widths=widths, strides=strides, gate=gate), nn.Conv3d(4, out_channels, 1)
        )

    segattn.register_network("refined", refined)
    model = segattn.load_model(train(dataset, tmp_path, {"network.architecture": "refined"}, gate="cbam"))
    prediction = model.predict(smooth_scan((9, 11, 7), np.eye(4)), attention=True)
    assert prediction.attention["skip0"].array.shape == (1, 9, 11, 7)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network.architecture": "segresnt"}, "segresnet"),
        ({"training.loss": "dice"}, "dice_ce"),
        ({"training.transforms": ["gibs"]}, "gibbs"),
        ({"network.architecture": "segresnet", "gate": "se"}, "no place for the gate se"),
        ({"network.architecture": "segresnet", "network.norm": "group"}, "no use for network.norm"),
        ({"network.architecture": "segresnet", "network.options.dropout": 2}, "less than 1"),
        ({"training.loss_options.gamma": 2}, "option of the loss 'dice_ce'"),
        ({"training.transform_options.gibbs.strenght": 0.2}, "strength"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(dataset, settings, cause):
    with pytest.raises(InputError, match=cause):
        segattn.plan(dataset, steps=1, overrides=settings)


@pytest.mark.parametrize(
    ("settings", "rate"), [({}, 0.005), ({"training.learning_rate": 0.1}, 0.1), ({"training.optimizer": "sgd"}, 0.01)]
)
def test_segresnet_gets_its_own_rate_unless_the_user_decides(dataset, settings, rate):
    request = load_settings(None, {"network.architecture": "SegResNet"} | settings, steps=1)
    assert prepare(dataset, request).resolved.training.learning_rate == rate


def test_a_faulty_transform_is_refused_before_the_run_is_stored(dataset, tmp_path):
    with pytest.raises(InputError, match="is no sample"):
        train(dataset, tmp_path / "run", {}, transforms=lambda sample: None)
    assert not (tmp_path / "run" / "plan.json").exists()


def test_the_command_lists_each_kind_with_its_options(cli):
    segattn.register_network("shallow", shallow)
    listed = json.loads(cli("plugins", "--json").out)
    assert {"name": "shallow", "summary": "", "options": {"width": 8}} in listed["network.architecture"]
    assert [loss["name"] for loss in listed["training.loss"]] == segattn.list_losses()
    assert "gamma=2.0" in cli("plugins").out
