import numpy as np
import pytest
import torch

import segattn
from segattn.data.preprocess import preprocess
from segattn.inference.engines import OpenVinoEngine, Pass
from segattn.inference.folding import folded
from segattn.inference.quantization import measure_ranges, quantized, telling_patches
from segattn.io import write_volume
from segattn.layers import conv
from tests.builders import ensemble_of, make_plan, random_model, smooth_scan, voxels, with_random_norms, with_spec

pytestmark = pytest.mark.filterwarnings("ignore:.*no instructions for int8")

INT8 = {"engine": "openvino", "precision": "int8"}
WIDE = {"widths": [8, 16]}


def test_a_range_is_the_extremes_of_all_batches_and_never_that_of_the_scan_itself():
    network = torch.nn.Sequential(conv(2, 4, 8, bias=False), conv(2, 8, 8), conv(2, 8, 1)).requires_grad_(False)
    network[0].weight.fill_(1)
    batches = [torch.full((1, 4, 3, 3), value) for value in (0.5, 3.0, 1.0)]
    assert measure_ranges(network, batches) == {"1": (0, 12)}
    assert measure_ranges(network, [-batches[2], *batches]) == {"1": (-4, 12)}


def test_marking_rounds_inputs_to_256_steps_and_leaves_the_original_alone():
    network = torch.nn.Sequential(conv(2, 4, 4, bias=False)).requires_grad_(False)
    network[0].weight.copy_(torch.eye(4)[..., None, None])
    x = torch.tensor([-9, 0.4, 7.6, 999]).view(1, 4, 1, 1)
    assert quantized(network, {"0": (-5, 250)})(x).flatten().tolist() == pytest.approx([-5, 0, 8, 250])
    assert torch.equal(network(x), x)


def test_a_lone_hot_spot_is_among_the_patches_that_a_scan_is_measured_on():
    image = torch.rand(1, 80, 80, 80)
    image[0, 71, 3, 44] = 50
    assert max(patch.max() for patch in telling_patches(image, make_plan())) == 50


def test_openvino_runs_the_marked_convolutions_on_integers():
    network, x = folded(random_model(**WIDE).network), torch.randn(1, 1, 8, 12, 8)
    ranges = measure_ranges(network, [x])
    engine = OpenVinoEngine(Pass(quantized(network, ranges), attention=False).eval(), torch.float32)
    steps = engine._request(x.shape[1:]).get_compiled_model().get_runtime_model().get_ops()
    kernels = [step.rt_info for step in steps if step.rt_info["layerType"].astype(str) == "Convolution"]
    assert sum(kernel["runtimePrecision"].astype(str) in ("u8", "i8") for kernel in kernels) >= 5


@pytest.mark.parametrize(
    ("gate", "variant", "dim"),
    [
        ("attention", {}, 3),
        *(pytest.param(gate, {}, 2, marks=pytest.mark.slow) for gate in segattn.list_gates()),
        pytest.param("se", {"norm": "instance", "activation": "leaky_relu"}, 3, marks=pytest.mark.slow),
        pytest.param("attention", {"encoder": "residual", "upsampling": "linear"}, 3, marks=pytest.mark.slow),
    ],
)
def test_a_model_without_ranges_runs_in_int8_and_stays_near_fp32(gate, variant, dim):
    model, scan = with_random_norms(random_model(gate, variant, dim=dim, **WIDE)), smooth_scan()
    rounded = model.predict(scan, probabilities=True, attention=gate != "none", **INT8)
    exact = model.predict(scan, probabilities=True, precision="fp32")
    assert 1e-5 < np.abs(rounded.probabilities.array - exact.probabilities.array).mean() < 0.02


def test_an_ensemble_uses_its_stored_ranges_and_measures_no_scan(monkeypatch, tmp_path):
    model, scan = ensemble_of(random_model(**WIDE), random_model(**WIDE)), smooth_scan()
    ranges = measure_ranges(model.network, [torch.from_numpy(preprocess(scan, model.plan))[None]])
    with_spec(model, input_ranges=ranges).save(tmp_path / "right")
    with_spec(model, input_ranges={name: (0, 1e-3) if "fold1" in name else span for name, span in ranges.items()}).save(
        tmp_path / "narrow"
    )
    monkeypatch.delattr("segattn.inference.predictor.measure_ranges")
    exact = model.predict(scan, probabilities=True).probabilities.array
    right, narrow = (
        np.abs(
            segattn.load_model(tmp_path / name).predict(scan, probabilities=True, **INT8).probabilities.array - exact
        )
        for name in ("right", "narrow")
    )
    assert right.mean() < 0.02 < narrow.mean()


def test_no_mask_depends_on_the_other_scans_of_its_batch(cli, tmp_path):
    random_model(**WIDE).save(tmp_path / "model")
    spiked = smooth_scan(seed=1)
    spiked.array[0, 5, 5, 5] = 1e6
    (tmp_path / "scans").mkdir()
    for name, scan in {"a": spiked, "b": smooth_scan()}.items():
        write_volume(tmp_path / f"scans/{name}.nii.gz", scan)
    for out, scans in {"both": "scans", "alone": "scans/b.nii.gz"}.items():
        flags = "--engine", "openvino", "--precision", "int8"
        assert cli("predict", tmp_path / "model", tmp_path / scans, "--out", tmp_path / out, *flags).code == 0
    np.testing.assert_array_equal(voxels(tmp_path / "both/b.nii.gz"), voxels(tmp_path / "alone/b.nii.gz"))


def test_int8_under_torch_names_the_engine_that_it_needs():
    with pytest.raises(segattn.InputError, match="--engine openvino"):
        random_model().predict(smooth_scan(), precision="int8")


def test_a_processor_without_int8_instructions_gets_a_note(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with pytest.warns(segattn.InputWarning, match="no instructions for int8"):
        random_model(**WIDE).predict(smooth_scan(), **INT8)


def test_a_network_that_takes_one_size_is_measured_on_that_size():
    patches = telling_patches(torch.ones(1, 3, 20, 5), make_plan(fixed_window=True))
    assert {patch.shape for patch in patches} == {(1, 1, 8, 12, 8)}
