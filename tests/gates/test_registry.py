import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from segattn import Gate, InputError, InputWarning, create_gate, list_gates, register_gate
from segattn.gates import describe_gates, gate_options
from tests.gates.support import features, fresh

BUILT_IN = ["attention", "bam", "cbam", "coord", "eca", "fca", "none", "pe", "scse", "se", "sk"]

PLUGIN = """
from __future__ import annotations
import segattn

class Dimmer(segattn.Gate):
    paper = "unpublished"

    def __init__(self, features, *, gain: float = 0.25):
        super().__init__(features)
        self.gain = gain

    def modulate(self, x, context, expose):
        return x * expose("spatial", "spatial", x[:, :1] * 0 + self.gain)
"""


class Doubler(Gate):
    def __init__(self, features, *, times=2, shift: "OnlyForMypy" = 0):  # noqa: F821
        super().__init__(features)
        self.times, self.shift = times, shift

    def modulate(self, x, context, expose):
        return x * self.times + self.shift


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A distribution with one working gate and three broken ones."""
    (tmp_path / "dimmer_plugin.py").write_text(PLUGIN)
    (tmp_path / "crashing_plugin.py").write_text("raise RuntimeError('no licence')")
    info = tmp_path / "dimmer-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: dimmer\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[segattn.gates]\ndimmer = dimmer_plugin:Dimmer\ncrashing = crashing_plugin:Gate\n"
        "absent = dimmer_plugin:Absent\nalien = json:JSONDecoder\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("dimmer_plugin", None)


def test_listing_imports_no_torch():
    code = "import segattn, sys; print(*segattn.list_gates(), 'torch' in sys.modules)"
    listed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert listed.stdout.split() == [*BUILT_IN, "False"]


def test_descriptions_are_json():
    descriptions = json.loads(json.dumps(describe_gates()))
    assert [gate["name"] for gate in descriptions] == BUILT_IN
    assert descriptions[0] == {
        "name": "attention",
        "paper": "Oktay et al. 2018, arXiv:1804.03999",
        "attends_to": "positions, guided by the decoder",
        "options": {
            "heads": 1,
            "hidden_ratio": 0.5,
            "output_transform": False,
            "merge": False,
            "init": "default",
        },
    }


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_docs_give_every_option_with_its_default(name):
    page = (Path(__file__).parents[2] / "docs" / "gates.md").read_text()
    rows = "".join(re.findall(rf"^\| `{name}` .*", page, re.MULTILINE))
    assert rows
    for option, default in gate_options(name).items():
        assert f"`{option}: {json.dumps(default).strip(chr(34))}`" in rows


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cbma", {}, "Did you mean 'cbam'? Choose from: attention, bam"),
        ("se", {"ratio": 2}, "Choose from: reduction, min_hidden, bias."),
        (
            "attention",
            {"init": "shut"},
            "'init' of the gate 'attention' cannot be 'shut'. Input should be 'default', 'he' or 'open'.",
        ),
        ("attention", {"heads": 0}, "greater than 0"),
        ("attention", {"heads": True}, "valid integer"),
        ("attention", {"heads": "2"}, "valid integer"),
        ("attention", {"merge": "no"}, "valid boolean"),
        ("attention", {"hidden_ratio": float("inf")}, "finite numbers"),
        ("attention", {"heads": torch.tensor(2)}, "finite numbers"),
        ("eca", {"kernel_size": 4}, "Input should be odd."),
        ("cbam", {"kernel_size": 4}, "Input should be odd, or be a valid array."),
        ("cbam", {"kernel_size": [3, 3, 3]}, "one for each of the 2 axes"),
        ("fca", {"grid": 6}, "greater than or equal to 7"),
        ("sk", {"branches": 1}, "greater than or equal to 2"),
        ("se", {"norm": "layer"}, "Choose from: batch, instance, group."),
        ("se", {"stride": [2]}, "one for each of the 2 axes"),
    ],
)
def test_a_refusal_says_what_is_valid(name, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fresh(name, 2, **options)


@pytest.mark.parametrize(("dims", "channels", "message"), [(1, 8, "Use 2 or 3"), (2, 0, "Use 1 or more")])
def test_impossible_features_are_refused(dims, channels, message):
    with pytest.raises(InputError, match=message):
        create_gate("se", spatial_dims=dims, channels=channels)


def test_a_registered_gate_needs_no_usable_annotations():
    register_gate("doubler", Doubler)
    x = features(2)
    assert "doubler" in list_gates()
    assert_close(fresh("doubler", 2, times=3, shift=1)(x), 3 * x + 1)


@pytest.mark.parametrize("name", ["se", "a+b", ""])
def test_taken_and_unparsable_names_are_refused(name):
    with pytest.raises(InputError, match="cannot be named"):
        register_gate(name, Doubler)


@pytest.mark.parametrize("gate", [Gate, torch.nn.Identity, "Doubler"])
def test_only_a_concrete_gate_can_be_registered(gate):
    with pytest.raises(InputError, match="implement modulate"):
        register_gate("mine", gate)


@pytest.mark.parametrize(
    "constructor",
    [
        lambda self, features, *, size: None,
        lambda self, features, *, act=torch.relu: None,
        lambda self, features, *, kernel=3: None,
    ],
    ids=["no default", "not JSON", "taken by create_gate"],
)
def test_options_that_no_config_could_set_are_refused(constructor):
    with pytest.raises(InputError, match="cannot have the option"):
        register_gate("mine", type("Mine", (Doubler,), {"__init__": constructor}))


def test_an_entry_point_is_imported_only_when_used(installed):
    assert "dimmer" in list_gates()
    assert "dimmer_plugin" not in sys.modules
    x = features(3)
    y, maps = fresh("dimmer", 3, gain=0.5).attend(x)
    assert_close(y, x / 2)
    assert list(maps) == ["spatial"]
    with pytest.raises(InputError, match="valid number"):
        fresh("dimmer", 3, gain="half")


def test_broken_entry_points_hide_no_other_gate(installed):
    with pytest.warns(InputWarning) as warnings:
        descriptions = {gate["name"]: gate for gate in describe_gates()}
    assert sorted(descriptions) == sorted([*BUILT_IN, "dimmer"])
    assert descriptions["dimmer"]["options"] == {"gain": 0.25}
    assert [str(warning.message).split("'")[1] for warning in warnings] == ["absent", "alien", "crashing"]
    with pytest.raises(InputError, match=r"crashing_plugin:Gate.*no licence"):
        fresh("crashing", 2)
