"""What holds for every network in the registry, in 2D and in 3D."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import segattn
from segattn.config.settings import NetworkSettings
from segattn.networks.building import build_network
from segattn.runtime.devices import memory_format, set_memory_format
from tests.builders import assert_same_prediction, make_plan, random_model, smooth_scan

pytestmark = [pytest.mark.parametrize("name", segattn.list_networks()), pytest.mark.parametrize("dim", [2, 3])]
# Options that spare the tests time.
QUICK = {"swinunetr": {"window": 2}}


def sizes(dim):
    """Three levels, of which the first leaves the last axis alone, as for thick slices."""
    kernels, strides = [[3, 3, 1][-dim:], *[[3] * dim] * 2], [[2, 2, 1][-dim:], [2] * dim]
    return {"dim": dim, "widths": [4, 8, 16], "kernels": kernels, "strides": strides}


def fresh(name, dim, channels=1):
    torch.manual_seed(0)
    plan = make_plan(**sizes(dim), normalization=[{"kind": "zscore"}] * channels)
    return build_network(plan, "none", NetworkSettings(architecture=name, options=QUICK.get(name, {})))


def model_of(name, dim):
    return random_model("none", {"architecture": name, "options": QUICK.get(name, {})}, **sizes(dim))


def mean_square(scales):
    return sum(logits.float().square().mean() for logits in scales)


@pytest.mark.parametrize("size", [(1, 1, 1), (5, 9, 7)])
def test_one_sample_of_any_size_trains_every_weight(name, dim, size):
    network, x = fresh(name, dim, channels=2), torch.randn(1, 2, *size[:dim])
    scales = network.forward_deep(x)
    assert scales[0].shape == (1, 3, *size[:dim])
    mean_square(scales).backward()
    assert [key for key, weight in network.named_parameters() if weight.grad is None] == []
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert deepcopy(network).state_dict().keys() == network.state_dict().keys()


def test_it_can_be_sent_to_another_process(name, dim):
    network, x = fresh(name, dim).eval(), torch.randn(1, 1, *(8, 6, 4)[:dim])
    with torch.inference_mode():
        assert_close(pickle.loads(pickle.dumps(network))(x), network(x))


def test_it_trains_in_bf16_and_channels_last_with_the_gradient_of_fp32(name, dim):
    network, x = fresh(name, dim), torch.randn(1, 1, *(24, 16, 4)[:dim])
    mixed = deepcopy(network)
    set_memory_format(mixed, memory_format(x.device, dim, True))
    mean_square(network.forward_deep(x)).backward()
    with torch.autocast("cpu", torch.bfloat16):
        loss = mean_square(mixed.forward_deep(x))
    loss.backward()
    exact, rough = (torch.cat([weight.grad.flatten() for weight in each.parameters()]) for each in (network, mixed))
    assert torch.cosine_similarity(exact, rough, 0) > 0.9


def test_a_sample_ignores_the_rest_of_its_batch(name, dim):
    network, x = fresh(name, dim).eval(), torch.randn(2, 1, *(8, 6, 4)[:dim])
    with torch.inference_mode():
        assert_close(network(x[1:]), network(x)[1:], atol=1e-4, rtol=1e-4)


def test_its_outer_layers_are_all_that_depend_on_the_channels(name, dim):
    network, wider = fresh(name, dim), fresh(name, dim, channels=2).state_dict()
    inputs, outputs = network._outer_layers()
    weights = network.state_dict()
    assert all(key.startswith(inputs) for key in weights if weights[key].shape != wider[key].shape)
    assert all(len(weights[key]) == network.out_channels for key in weights if key.startswith(outputs))


def test_a_stored_model_predicts_the_same(name, dim, tmp_path):
    model, scan = model_of(name, dim), smooth_scan((9, 11, 3))
    model.save(tmp_path)
    expected, actual = (
        each.predict(scan, probabilities=True, precision="fp32") for each in (model, segattn.load_model(tmp_path))
    )
    assert np.ptp(expected.probabilities.array[0]) > 0
    assert_same_prediction(actual, expected, atol=0)


@pytest.mark.slow
def test_openvino_predicts_the_same(name, dim):
    model, scan = model_of(name, dim), smooth_scan((9, 11, 3))
    expected, actual = (
        model.predict(scan, probabilities=True, precision="fp32", engine=engine) for engine in ("torch", "openvino")
    )
    assert_same_prediction(actual, expected, atol=1e-2)


@pytest.mark.slow
def test_it_exports_to_onnx(name, dim, tmp_path):
    import onnxruntime

    model = model_of(name, dim)
    model.export(tmp_path / "model.onnx")
    x = torch.randn(3, 1, *model.plan.patch_voxels)
    [logits] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": x.numpy()})
    with torch.no_grad():
        assert_close(torch.from_numpy(logits), model.network(x), atol=1e-2, rtol=1e-2)
