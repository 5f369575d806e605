"""What holds for every kind of plug-in: gates, networks, losses and transforms."""

import json
import sys
from typing import Literal, NamedTuple

import pytest
import torch

import segattn
from segattn import InputError, InputWarning
from segattn.gates import GATES
from segattn.networks.architectures import NETWORKS
from segattn.runtime.registry import Registry
from segattn.training.losses import LOSSES
from segattn.training.transforms import TRANSFORMS


class OwnGate(segattn.Gate):
    def __init__(self, features, *, mode: Literal["a", "b"] = "a"):
        super().__init__(features)

    def modulate(self, x, context, expose):
        return x


def own_network(spatial_dims, in_channels, out_channels, *, mode: Literal["a", "b"] = "a"):
    return torch.nn.Conv3d(in_channels, out_channels, 1)


def own_loss(logits, target, *, mode: Literal["a", "b"] = "a"):
    return (logits - target).square().mean()


def own_transform(sample, *, mode: Literal["a", "b"] = "a"):
    return sample


class Kind(NamedTuple):
    registry: Registry
    plural: str
    example: object

    def register(self, name, plugin):
        getattr(segattn, f"register_{self.registry.kind}")(name, plugin)

    def names(self):
        return getattr(segattn, f"list_{self.plural}")()


KINDS = [
    Kind(GATES, "gates", OwnGate),
    Kind(NETWORKS, "networks", own_network),
    Kind(LOSSES, "losses", own_loss),
    Kind(TRANSFORMS, "transforms", own_transform),
]
pytestmark = pytest.mark.parametrize("kind", KINDS, ids=[kind.plural for kind in KINDS])


def test_the_built_in_ones_say_what_they_are_and_take_their_own_defaults(kind):
    for name in kind.registry.built_in:
        assert kind.registry.get(name).__doc__
        stored = json.loads(json.dumps(kind.registry.all_options(name, {})))
        assert kind.registry.check_options(name, stored) == kind.registry.defaults(name)


def test_a_registered_one_is_listed_and_found_in_any_letter_case(kind):
    kind.register("Mine", kind.example)
    assert "Mine" in kind.names()
    assert kind.registry.get("MINE") is kind.example
    assert kind.registry.all_options("mine", {}) == {"mode": "a"}


def test_built_in_and_malformed_names_are_refused(kind):
    for name in (kind.registry.built_in[0], "", "a b", "../a", "os.system"):
        with pytest.raises(InputError, match="cannot be named"):
            kind.register(name, kind.example)


def test_what_is_of_another_kind_is_refused(kind):
    for other in (3, *(each.example for each in KINDS if each is not kind)):
        with pytest.raises(InputError, match=f"The {kind.registry.kind} 'mine'"):
            kind.register("mine", other)
    assert "mine" not in kind.names()


def test_options_are_checked_by_name_and_by_annotation(kind):
    kind.register("mine", kind.example)
    assert kind.registry.check_options("mine", {"mode": "b"}) == {"mode": "b"}
    with pytest.raises(InputError, match="'a' or 'b'"):
        kind.registry.check_options("mine", {"mode": "c"})
    with pytest.raises(InputError, match=r"(?s)'mood'.*mode"):
        kind.registry.check_options("mine", {"mood": "b"})


def test_an_unknown_name_lists_the_known_ones_and_imports_nothing(kind):
    with pytest.raises(InputError, match=kind.registry.built_in[0]):
        kind.registry.get("this")
    assert "this" not in sys.modules


def test_an_installed_package_adds_one_and_a_broken_one_is_left_out(kind, tmp_path, monkeypatch):
    package = tmp_path / "lab-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1\n")
    entries = f"good = {__name__}:{kind.example.__name__}\nbroken = no_such_module:thing\n"
    (package / "entry_points.txt").write_text(f"[segattn.{kind.plural}]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    assert {"good", "broken"} <= set(kind.names())
    with pytest.warns(InputWarning, match="'broken' cannot be loaded"):
        usable = kind.registry.usable()
    assert usable["good"] is kind.example
    assert "broken" not in usable
