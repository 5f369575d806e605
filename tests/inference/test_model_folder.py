import json
import sys

import numpy as np
import pytest

import segattn
from segattn import InputError
from tests.builders import random_model, smooth_scan


@pytest.fixture
def folder(tmp_path):
    random_model().save(tmp_path)
    return tmp_path


def edit(folder, **changes):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_every_gate_survives_saving(tmp_path, gate, dim):
    model, scan = random_model(gate, dim=dim), smooth_scan((12, 12, 6))
    model.save(tmp_path)
    before, after = (m.predict(scan, probabilities=True) for m in (model, segattn.load_model(tmp_path, device="cpu")))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_the_format_is_version_two(folder):
    assert json.loads((folder / "model.json").read_text())["format_version"] == 2
    assert {file.name for file in folder.glob("[!.]*")} == {"model.json", "weights.safetensors"}


def test_a_newer_format_is_refused_with_advice(folder):
    edit(folder, format_version=3, something_new=1)
    with pytest.raises(InputError, match="Upgrade segattn"):
        segattn.load_model(folder)


def test_a_missing_gate_is_named_and_never_imported(folder, monkeypatch):
    (folder / "planted.py").write_text("raise SystemError")
    monkeypatch.syspath_prepend(folder)
    model = random_model()
    model._spec = model._spec.model_copy(update={"gate": "attention+planted"})
    model.save(folder, overwrite=True)
    with pytest.raises(InputError, match="'planted', which is not installed"):
        segattn.load_model(folder)
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("weights.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("weights.safetensors", lambda data: data[:100]),
        ("model.json", lambda data: data[:100]),
        ("model.json", lambda data: b"[]"),
        ("model.json", lambda data: data.replace(b'"attention"', b'"se"')),
        ("model.json", lambda data: data.replace(b'"spacing_mm"', b'"spacing"')),
        ("model.json", lambda data: data.replace(b"1.5,", b"3.0,")),
        ("model.json", lambda data: data.replace(b'"a":', b'"c":')),
    ],
)
def test_a_damaged_folder_is_refused(folder, file, damage):
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(InputError, match=folder.name):
        segattn.load_model(folder)


def test_a_description_that_an_editor_saved_unchanged_loads(folder):
    text = json.dumps(json.loads((folder / "model.json").read_text()), indent="\t")
    (folder / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert segattn.load_model(folder).plan == random_model().plan


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no model\.json"):
        segattn.load_model(tmp_path)
