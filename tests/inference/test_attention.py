import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch

import segattn
from segattn import InputError, Volume
from tests.builders import oblique_affine, random_model, save, smooth_scan, stored_as

UNSCALED = [{"kind": "ct", "low": -100, "high": 100, "mean": 0, "std": 1}]
SPATIAL = {"attention", "cbam", "bam", "coord", "scse", "pe"}
CHANNEL = {"se", "sk", "cbam", "eca", "fca", "scse"}


class Known(segattn.Gate):
    """Two heads that are known functions of the first feature, and channel weights that are constants."""

    def modulate(self, x, context, expose):
        heads = expose("heads", "spatial", torch.cat([torch.sigmoid(x[:, :1] - 3), 0.1 * x[:, :1]], 1))
        ramp = torch.linspace(0, 1, x.shape[1]).view(1, -1, *[1] * (x.ndim - 2)).expand(len(x), *[-1] * (x.ndim - 1))
        return x * heads.mean(1, keepdim=True) * expose("ramp", "channel", ramp)


@pytest.fixture
def known_model(monkeypatch):
    segattn.register_gate("known", Known)

    def build(dim):
        """The first level passes the image through, and the second averages it, so both see known input."""
        model = random_model(
            "known",
            dim=dim,
            widths=[4, 4, 4],
            kernels=[[1] * dim] * 3,
            strides=[[2] * dim] * 2,
            normalization=UNSCALED,
            mirror_axes=[0, 1, 2],
        )
        for parameter in model.network.encoder.parameters():
            if parameter.ndim > 1:
                torch.nn.init.dirac_(parameter)
        model.network.encoder[1][0].first[0] = getattr(torch.nn, f"AvgPool{dim}d")(2)
        return model

    return build


@pytest.mark.parametrize("tta", [False, True])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_known_map_is_stitched_in_the_right_place(known_model, dim, tta):
    i, j, k = np.indices((50, 44, 23))
    wave = (3 + np.sin(i / 9) + np.cos(j / 7 + 1) + np.sin(k / 5)).astype(np.float32)
    stored = stored_as(wave, oblique_affine(), [[2, -1], [0, -1], [1, 1]])
    result = known_model(dim).predict(stored, attention=True, tta=tta, precision="fp32")
    array = np.asarray(stored.dataobj)
    expected = np.stack([1 / (1 + np.exp(3 - array)), 0.1 * array])
    inner = (slice(None), *[slice(3, -3)] * 3)
    assert np.abs(np.roll(expected, 1, axis=3) - expected)[inner].max() > 0.025
    np.testing.assert_allclose(result.attention["skip0"].array[inner], expected[inner], atol=0.007)
    np.testing.assert_allclose(result.attention["skip1"].array[inner], expected[inner], atol=0.02)
    np.testing.assert_allclose(result.attention["skip0"].array, expected, atol=0.05)
    np.testing.assert_allclose(result.attention["skip0"].affine, stored.affine, atol=1e-5)
    np.testing.assert_allclose(result.channel_weights["skip1"]["ramp"].mean, [0, 1 / 3, 2 / 3, 1], atol=1e-5)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", sorted(SPATIAL | CHANNEL))
def test_every_gate_writes_its_own_kind_of_map_and_changes_no_label(tmp_path, gate, dim):
    model, scan = random_model(gate, dim=dim, mirror_axes=[0]), smooth_scan()
    for tta in (False, True):
        result = model.predict(scan, attention=True, tta=tta)
        np.testing.assert_array_equal(result.labels, model.predict(scan, tta=tta).labels)
    result.save(tmp_path)
    files = {file.name for file in (tmp_path / "attention" / "scan").iterdir()}
    assert ("skip0.nii.gz" in files, "channels.json" in files) == (gate in SPATIAL, gate in CHANNEL)
    if gate in CHANNEL:
        (weights,) = json.loads((tmp_path / "attention/scan/channels.json").read_text())["skip0"].values()
        assert np.shape(weights["mean"]) == ((2, 4) if gate == "sk" else (4,))


def test_saved_maps_lie_over_the_scan_for_itk_too(tmp_path):
    options = {"gate_options": {"attention": {"heads": 2, "merge": True}}, "block_gate": "cbam"}
    scan = smooth_scan(affine=oblique_affine() @ np.diag([-1, 1, -1, 1]))
    path = save(tmp_path / "a.nii.gz", scan.array[0], scan.affine)
    result = random_model("attention+se", options).predict(path, attention=True, probabilities=True)
    result.save(tmp_path / "out")
    assert set(result.attention) == {"skip0", "encoder0.0", "encoder1.0"}
    assert set(result.channel_weights) == {"skip0.1", "encoder0.0", "encoder1.0"}
    volumes = {"attention/a/skip0": result.attention["skip0"], "probabilities/a": result.probabilities}
    for name, volume in volumes.items():
        file = nib.load(tmp_path / f"out/{name}.nii.gz")
        np.testing.assert_array_equal(file.dataobj, np.moveaxis(volume.array, 0, -1))
    image, shown = sitk.ReadImage(path), sitk.ReadImage(tmp_path / "out/attention/a/encoder1.0.nii.gz")
    assert image.IsSameImageGeometryAs(shown)


def test_a_model_without_gates_has_no_maps():
    with pytest.raises(InputError, match="no gates"):
        random_model("none").predict(Volume(np.ones((4, 4, 4)), np.eye(4)), attention=True)
