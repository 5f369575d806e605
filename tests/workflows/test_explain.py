import json

import pytest
import torch

import segattn
from segattn.evaluation.explanation import judge_site
from segattn.evaluation.statistics import Interval
from tests.builders import blob_dataset, random_model

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


class Useful(segattn.Gate):
    """Finds the bright box, and is the only way by which it reaches the decoder."""

    def modulate(self, x, context, expose):
        return torch.ones_like(x) * expose("where", "spatial", (x[:, :1] > 2).to(x.dtype))


class Useless(segattn.Gate):
    """Draws a lively map, and then all but ignores it."""

    def modulate(self, x, context, expose):
        stripes = torch.zeros_like(x[:, :1])
        stripes[..., ::2] = 1
        return x * (1 + 1e-3 * expose("where", "spatial", stripes))


@pytest.fixture
def planted(monkeypatch):
    segattn.register_gate("useful", Useful)
    segattn.register_gate("useless", Useless)
    plan = {"labels": {"box": [1]}, "spacing_mm": [1, 1, 1], "widths": [2, 2], "kernels": [[1, 1, 1]] * 2}
    model = random_model("useful+useless", **plan)
    network = model.network
    for parameter in network.parameters():
        if parameter.ndim > 1:
            torch.nn.init.dirac_(parameter)
    network.heads[0].weight.data = torch.tensor([[0.0, 0], [10, 0]]).view(2, 2, 1, 1, 1)
    network.heads[0].bias.data = torch.tensor([0.0, -5])
    return model


def test_a_useful_and_a_useless_gate_are_told_apart(planted, tmp_path):
    explanation = segattn.explain(planted, blob_dataset(tmp_path / "data"), tmp_path / "out")
    useful, useless = explanation.sites
    assert explanation.dice.mean == pytest.approx(1)
    assert explanation.intensity_auroc.mean == pytest.approx(1)
    assert (useful.site, useful.effect, useless.site, useless.effect) == ("skip0", "used", "skip0.1", "nothing")
    assert (useful.auroc[0].mean, useful.dice_lost.mean) == pytest.approx((1, 1))
    assert (useless.auroc[0].mean, useless.dice_lost.mean) == pytest.approx((0.5, 0), abs=0.02)
    assert useful.untrained_auroc[0].mean < 0.9
    assert "does nothing" in useless.verdict
    assert json.loads((tmp_path / "out/explanation.json").read_text())["sites"][1]["effect"] == "nothing"
    assert "does nothing" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_run_is_explained_on_cases_that_it_did_not_train_on(tmp_path, cli):
    data = blob_dataset(tmp_path / "data")
    overrides = {"validation_fraction": 0.5, "plan.widths": [4, 8, 8]}
    segattn.train(data, tmp_path / "run", steps=2, gate=["se", "attention"], overrides=overrides)
    outcome = cli("explain", tmp_path / "run", data, "--out", tmp_path / "out")
    assert outcome.code == 0
    assert "The 3 of 6 labelled cases" in outcome.out
    sites = json.loads((tmp_path / "out/explanation.json").read_text())["sites"]
    assert [len(site["auroc"]) for site in sites] == [0, 1]
    assert cli("explain", tmp_path / "run", data, "--out", tmp_path / "run", "--overwrite").code == 2


@pytest.mark.parametrize(
    ("lost", "effect"),
    [
        ((0.001, 0.0005, 0.002), "nothing"),
        ((0.05, 0.01, 0.09), "used"),
        ((-0.05, -0.09, -0.01), "harmful"),
        ((0.05, -0.01, 0.11), "unclear"),
        ((0.5, None, None), "unclear"),
    ],
)
def test_the_effect_follows_the_interval(lost, effect):
    assert judge_site("skip0", (), (), Interval(0.5, None, None), Interval(*lost)).effect == effect


@pytest.mark.parametrize(
    ("area", "words"),
    [
        ((0.52, 0.45, 0.59), "not shown to separate"),
        ((0.75, 0.72, 0.78), "higher on the structures, but marks them no more clearly than an untrained gate does"),
        ((0.05, 0.03, 0.07), "lower on the structures, and marks them more clearly"),
    ],
)
def test_a_map_is_held_against_its_baselines(area, words):
    untrained, intensity, lost = Interval(0.8, 0.7, 0.9), Interval(0.4, 0.3, 0.5), Interval(0, 0, 0)
    assert words in judge_site("skip0", (Interval(*area),), (untrained,), intensity, lost).verdict
