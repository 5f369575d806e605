import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special

import segattn
from segattn.runtime.extras import import_extra
from tests.builders import ensemble_of, random_model, smooth_scan, with_random_norms


def run(path, image):
    runtime = import_extra("onnxruntime", "onnx", "This test")
    return runtime.InferenceSession(path).run(["logits"], {"image": image.astype(np.float32)})[0]


def assert_matches_torch(model, path):
    x = torch.randn(3, 1, *model.plan.patch_voxels)
    with torch.no_grad():
        np.testing.assert_allclose(run(path, x.numpy()), model.network(x), atol=2e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_every_gates_export_matches_torch(tmp_path, gate, dim):
    model = with_random_norms(random_model(gate, dim=dim))
    model.export(tmp_path / "model.onnx")
    assert_matches_torch(model, tmp_path / "model.onnx")
    assert json.loads((tmp_path / "model.onnx.json").read_text())["any_size"]


@pytest.mark.slow
def test_an_ensemble_with_instance_norm_is_one_file(tmp_path):
    folds = [random_model("none", {"norm": "instance", "encoder": "residual"}) for _ in range(2)]
    folds[1].network.heads[0].weight.data.sub_(0.3)
    ensemble_of(*folds).export(tmp_path / "model.onnx")
    assert_matches_torch(ensemble_of(*folds), tmp_path / "model.onnx")


def test_the_file_and_its_facts_are_enough_to_predict(cli, tmp_path):
    window = {"kind": "ct", "low": 400, "high": 600, "mean": 490, "std": 50}
    model = random_model(normalization=[window], labels={"liver": [7], "spleen": [3]})
    model.save(tmp_path / "model")
    out = tmp_path / "exported" / "net.onnx"
    outcome = cli("export", tmp_path / "model", "--out", out)
    assert (outcome.code, outcome.err) == (0, "")

    facts = json.loads(out.with_name("net.onnx.json").read_text())
    scan, (ct,) = smooth_scan(facts["patch_voxels"], np.diag([*facts["spacing_mm"], 1])), facts["normalization"]
    logits = run(out, (scan.array[None].clip(ct["low"], ct["high"]) - ct["mean"]) / ct["std"])[0]
    expected = model.predict(scan, probabilities=True, precision="fp32")
    assert facts["activation"] == "softmax"
    np.testing.assert_allclose(special.softmax(logits, 0), expected.probabilities.array, atol=1e-4)
    values = np.array([output["value"] for output in facts["outputs"]])
    np.testing.assert_array_equal(values[logits.argmax(0)], expected.labels.array[0])
    session = import_extra("onnxruntime", "onnx", "This test").InferenceSession(out)
    shapes = [port.shape for port in (*session.get_inputs(), *session.get_outputs())]
    assert shapes == [["batch", channels, *facts["patch_voxels"]] for channels in (1, 3)]
    assert str(Path(segattn.__file__).parent).encode() not in out.read_bytes()

    assert "exists already" in cli("export", tmp_path / "model", "--out", out).err
    assert "ends in .onnx" in cli("export", tmp_path / "model", "--out", tmp_path).err


@pytest.mark.parametrize(
    ("gain", "message"),
    [
        (lambda x: 2 if torch.compiler.is_exporting() else 1, "differ from torch's"),
        (lambda x: 2 if x.mean() > 0 else 1, "cannot export"),
    ],
)
def test_a_gate_that_does_not_survive_the_export_leaves_no_file(monkeypatch, tmp_path, gain, message):
    class Odd(segattn.Gate):
        def modulate(self, x, context, expose):
            return x * gain(x)

    segattn.register_gate("odd", Odd)
    with pytest.raises(segattn.InputError, match=message):
        random_model("odd").export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
