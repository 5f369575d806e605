"""Arms that differ in network, loss and transforms."""

import shutil
from pathlib import Path

import pytest
from torch import nn

import segattn
from segattn import InputError
from segattn.config import Settings
from segattn.config.files import load_settings
from segattn.networks.architectures import NETWORKS
from segattn.studies.arms import gather_arms
from tests.promises.store import STUDY
from tests.studies.test_studies import SHARED, arguments, compare, dataset, rows, trained  # noqa: F401
from tests.workflows.runs import TINY, record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
# ruff: noqa: F811 (the fixtures are imported)


def settings_of(study, arm):
    return load_settings(study / "runs" / arm / "seed0/config.yaml")


def test_another_network_inherits_no_gate_and_no_variant(cli, dataset, tmp_path):
    shared = ["--gate", "se", "--set", "network.norm=group", "--set", "network.gate_options.se.reduction=2"]
    outcome = cli(*arguments(dataset, tmp_path, "--networks", "unet", "SegResNet", "--seeds", 1, *shared))
    assert outcome.code == 0, outcome.err
    ours, theirs = settings_of(tmp_path, "unet"), settings_of(tmp_path, "segresnet")
    assert (ours.gate, ours.network.norm, ours.network.gate_options["se"]["reduction"]) == ("se", "group", 2)
    assert (theirs.gate, theirs.network.variant()) == ("none", Settings().network.variant())
    assert theirs.plan == ours.plan
    table = [(row["gate"], row["architecture"]) for row in rows(tmp_path / "table.csv")]
    assert table == [("none", "unet"), ("se", "unet"), ("none", "segresnet")]
    changes = record(tmp_path, "results.json")["arms"]["segresnet"]["changes"]
    assert changes == {"network.architecture": "segresnet", "training.learning_rate": 0.005}
    for text in (outcome.out, (tmp_path / "table.md").read_text(), (tmp_path / "report.html").read_text()):
        assert "Gate" in text and "Network" in text and "Loss" not in text


def test_the_control_may_be_another_network(dataset, tmp_path):
    overrides = TINY | SHARED | {"network.architecture": "segresnet", "network.options": {"dropout": 0.1}}
    arms = {"focal": {"training": {"loss": "focal"}}}
    comparison = compare(dataset, tmp_path, seeds=1, overrides=overrides, networks=["segresnet", "unet"], arms=arms)
    assert [(arm.name, arm.gate) for arm in comparison.arms.values()] == [
        (name, "none") for name in ("none", "unet", "focal")
    ]
    assert settings_of(tmp_path, "focal").network.options == {"dropout": 0.1}
    assert (settings_of(tmp_path, "unet").network.options, settings_of(tmp_path, "unet").network.head) == ({}, "deep")


def test_an_arms_options_lie_over_the_shared_ones_of_the_same_loss_only():
    shared = Settings(gate="none", training={"loss": "tversky", "loss_options": {"alpha": 0.1, "beta": 0.9}})
    same, other = {"loss_options": {"beta": 0.5}}, {"loss": "focal", "loss_options": {"gamma": 1}}
    arms = gather_arms(shared, [], {"same": {"training": same}, "other": {"training": other}})
    assert arms["same"]["training.loss_options"] == {"alpha": 0.1, "beta": 0.5}
    assert arms["other"]["training.loss_options"] == {"gamma": 1}


def test_registered_plugins_are_arms_and_a_later_loss_inherits_nothing_of_the_controls(dataset, tmp_path, trained):
    calls = set()

    def brier(logits, target, *, power=2):
        calls.add("loss")
        return (logits.softmax(1) - target).abs().pow(power).mean()

    segattn.register_network("one", lambda in_channels, out_channels: nn.Conv3d(in_channels, out_channels, 1))
    segattn.register_loss("brier", brier)
    segattn.register_transform("noted", lambda sample: calls.add("transform") or sample)
    options = {"seeds": 1, "overrides": TINY | SHARED | {"training.workers": 0}}
    compare(dataset, tmp_path, networks=["one"], **options)
    arms = {"mine": {"gate": "none", "training": {"loss": "brier", "transforms": ["noted"]}}}
    comparison = compare(dataset, tmp_path, arms=arms, **options)
    assert calls == {"loss", "transform"} and comparison.arms["one"].parameters == 6
    weights = [settings_of(tmp_path, arm).training.missed_label_weight for arm in comparison.arms]
    assert weights == [0.2, 0.2, 0]
    assert "| Gate | Network | Loss | Transforms |" in (table := (tmp_path / "table.md").read_text())
    assert "| none | unet | brier | noted |" in table and "training.missed_label_weight=0" in table
    del NETWORKS.registered["one"]
    trained.clear()
    assert compare(dataset, tmp_path, arms=arms, **options).arms["one"].architecture == "one" and not trained


def test_another_loss_does_not_get_the_shared_options(dataset, tmp_path):
    overrides = TINY | SHARED | {"training.loss": "tversky", "training.loss_options": {"alpha": 0.1}}
    compare(dataset, tmp_path, seeds=1, overrides=overrides, arms={"usual": {"training": {"loss": "dice_ce"}}})
    usual = settings_of(tmp_path, "usual").training
    assert "alpha" not in usual.loss_options and usual.missed_label_weight == 0.2


def test_a_study_of_format_1_gains_a_network_and_keeps_its_own(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "promises/format1", tmp_path / "stored")
    arms = segattn.compare(stored / "data", stored / "study", **STUDY, networks=["segresnet"]).arms
    assert [arm.architecture for arm in arms.values()] == ["unet", "unet", "segresnet"]
    other = STUDY | {"overrides": STUDY["overrides"] | {"training.loss": "focal"}}
    with pytest.raises(InputError, match=r"`training\.loss` is focal, and was dice_ce"):
        segattn.compare(stored / "data", stored / "study", **other)
