import gc
import multiprocessing
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import segattn
from segattn.errors import warn
from segattn.inference.cpu_kernels import CpuKernels
from segattn.inference.engines import OpenVinoEngine, Pass, TorchEngine
from segattn.inference.folding import folded
from tests.builders import assert_same_prediction, ensemble_of, random_model, smooth_scan, with_random_norms

EVERYTHING = {"probabilities": True, "attention": True, "precision": "fp32"}
VARIANTS = [{}, {"encoder": "residual", "block_gate": "se"}, {"norm": "instance", "activation": "leaky_relu"}]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_a_folded_network_computes_the_same_and_leaves_the_original_alone(gate, variant):
    network = with_random_norms(random_model(gate, variant)).network
    x = torch.randn(2, 1, 8, 12, 8)
    with torch.no_grad():
        expected, copy = network(x), folded(network)
        torch.testing.assert_close(copy(x), expected, atol=1e-4, rtol=1e-4)
        assert torch.equal(network(x), expected)
    assert not any(isinstance(module, torch.nn.BatchNorm3d) for module in copy.encoder.modules())


class StandardisedConv(nn.Conv2d):
    def forward(self, x):
        return F.conv2d(x, self.weight / self.weight.std((1, 2, 3), keepdim=True), self.bias)


class ActivatedNorm(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).relu()


@pytest.mark.parametrize(
    ("conv", "norm"),
    [
        (StandardisedConv, nn.BatchNorm2d),
        (nn.Conv2d, ActivatedNorm),
        (lambda *sizes: nn.utils.parametrizations.spectral_norm(nn.Conv2d(*sizes)), nn.BatchNorm2d),
    ],
)
def test_folding_keeps_what_a_users_subclass_of_a_layer_adds(conv, norm):
    torch.manual_seed(0)
    network, x = nn.Sequential(conv(2, 4, 3), norm(4)).eval(), torch.randn(1, 2, 6, 6)
    network[1].running_var += 3
    torch.testing.assert_close(folded(network)(x), network(x))


@pytest.mark.parametrize(
    ("gate", "dim"),
    [
        pytest.param(gate, dim, marks=() if gate == "attention" else pytest.mark.slow)
        for gate in segattn.list_gates()
        for dim in (2, 3)
    ],
)
def test_openvino_gives_what_torch_gives(gate, dim):
    model, options = with_random_norms(random_model(gate, dim=dim)), EVERYTHING | {"attention": gate != "none"}
    scan = smooth_scan()
    assert_same_prediction(model.predict(scan, engine="openvino", **options), model.predict(scan, **options))


def test_openvino_serves_an_ensemble_of_regions_with_mirrors_and_instance_norm():
    fields = {"labels": {"whole": [1, 2], "core": [2]}, "mirror_axes": [0]}
    folds = [random_model("attention+se", {"norm": "instance"}, **fields) for _ in range(2)]
    folds[1].network.heads[0].weight.data.sub_(0.3)
    model, scan, options = ensemble_of(*folds), smooth_scan(), EVERYTHING | {"tta": True}
    assert_same_prediction(model.predict(scan, engine="openvino", **options), model.predict(scan, **options))


@pytest.mark.parametrize("gate", [pytest.param(gate, marks=pytest.mark.slow) for gate in segattn.list_gates()])
def test_openvino_gives_torchs_result_for_windows_that_it_was_not_traced_on(gate):
    module = Pass(folded(with_random_norms(random_model(gate, dim=2)).network), attention=gate != "none").eval()
    engine = OpenVinoEngine(module, torch.float32)
    with torch.no_grad():
        for size in [(70, 36), (4, 130), (2, 2), (9, 12)]:
            x = torch.randn(1, 1, *size)
            torch.testing.assert_close(engine(x), list(module(x)), atol=1e-3, rtol=1e-3)


def test_openvino_follows_a_users_gate_whose_steps_change_with_the_size():
    class Coarse(segattn.Gate):
        def modulate(self, x, context, expose):
            return x * F.avg_pool2d(x, 16).amax() if x.shape[2] > 16 else x

    network, x = random_model(dim=2).network, torch.randn(1, 1, 32, 32)
    gate = network.decoder[0].gate[0]
    gate.gate = Coarse(gate.gate.features)
    module = Pass(folded(network), attention=False).eval()
    with torch.no_grad():
        torch.testing.assert_close(OpenVinoEngine(module, torch.float32)(x), list(module(x)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("shape", "groups"), [((1, 5, 6, 7, 16), 16), ((3, 9, 4, 8), 2), ((2, 1, 1, 5, 4), 4)])
def test_the_quick_group_norm_equals_torchs(shape, groups, dtype):
    torch.manual_seed(0)
    x = (torch.randn(shape) + 3 * torch.randn(shape[-2:])).to(dtype).movedim(-1, 1)
    weight, bias = torch.randn(2, shape[-1])
    with CpuKernels():
        quick = F.group_norm(x, groups, weight, bias)
    expected = F.group_norm(x.float().contiguous(), groups, weight, bias)
    torch.testing.assert_close(quick, expected.to(dtype), atol=1e-4, rtol=1e-4 if dtype == torch.float32 else 0.01)


def test_openvino_compiles_again_only_for_another_window_or_other_weights(monkeypatch):
    model, compiled, real = random_model("none"), [], OpenVinoEngine._compile
    monkeypatch.setattr(OpenVinoEngine, "_compile", lambda self, x: compiled.append(x[1:]) or real(self, x))
    for shape in [(30, 40, 30), (40, 50, 30), (17, 12, 8), (30, 40, 30)]:
        model.predict(smooth_scan(shape), engine="openvino")
    assert compiled == [(8, 12, 8), (10, 12, 8)]
    model.network.heads[0].bias.data[2] = 1e3
    assert np.all(model.predict(smooth_scan(), engine="openvino").labels.array == 2)


def test_a_loader_worker_outlives_an_engine_that_was_dropped_before_the_fork(request):
    request.addfinalizer(gc.enable)
    gc.disable()
    random_model("none").predict(smooth_scan(), engine="openvino")
    worker = multiprocessing.get_context("fork").Process(target=gc.collect)
    worker.start()
    worker.join(60)
    code = worker.exitcode
    worker.kill()
    assert code == 0


def test_compiling_silences_no_warning_about_a_scan(monkeypatch):
    real = torch.jit.trace
    monkeypatch.setattr(torch.jit, "trace", lambda *args, **options: warn("Another scan.") or real(*args, **options))
    with pytest.warns(segattn.InputWarning, match="Another scan"):
        random_model("none").predict(smooth_scan(), engine="openvino")


@pytest.mark.parametrize("engine", ["torch", "openvino"])
def test_the_devices_own_precision_stays_near_fp32(engine):
    model, scan = random_model(), smooth_scan()
    fast, exact = (model.predict(scan, engine=engine, precision=each).labels.array for each in ("auto", "fp32"))
    assert len(np.unique(exact)) > 1 and np.mean(fast == exact) > 0.97


def test_a_missing_extra_names_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(segattn.InputError, match=r'pip install "\.\[fast\]"'):
        random_model().predict(smooth_scan(), engine="openvino")
    with pytest.raises(segattn.InputError, match=r'pip install "\.\[onnx\]"'):
        random_model().export(tmp_path / "a.onnx")


def test_an_unknown_engine_lists_the_known_ones():
    with pytest.raises(segattn.InputError, match="torch, openvino"):
        random_model().predict(smooth_scan(), engine="onnx")


@pytest.mark.parametrize("gate", segattn.list_gates())
def test_the_torch_engine_gives_the_networks_own_logits_for_a_lone_window(gate):
    network, x = with_random_norms(random_model(gate)).network, torch.randn(1, 1, 8, 12, 8)
    with torch.no_grad():
        (logits,) = TorchEngine(Pass(folded(network), attention=False), torch.float32)(x)
        torch.testing.assert_close(logits.movedim(-1, 1), network(x), atol=1e-4, rtol=1e-4)


def test_a_network_that_openvino_cannot_run_is_refused_with_advice():
    model = random_model("none")
    model.network.heads[0].register_forward_hook(lambda module, x, logits: logits.digamma())
    with pytest.raises(segattn.InputError, match=r"(?s)digamma.*--engine torch"):
        model.predict(smooth_scan(), engine="openvino")
