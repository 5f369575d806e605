"""The stand-in fails, waits and runs out of memory where CUDA does."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch

from segattn.gates._interface import Gate
from tests.builders import random_model, smooth_scan


@pytest.fixture
def x(stand_in):
    return torch.arange(4.0, device="cuda")


def test_results_views_copies_and_gradients_stay_on_the_device(x):
    layer = deepcopy(torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)).cuda())
    layer(x.expand(2, 4)).sum().backward()
    made = [x[1:], x * torch.tensor(2), x.new_zeros(2), x.half(), torch.ones(1).to(x), torch.as_tensor(x), x.data]
    assert all(tensor.is_cuda for tensor in [*made, layer[0].weight.grad, layer[1].running_mean])
    assert all(tensor.is_cpu for tensor in [x.cpu(), torch.ones(1), torch.zeros_like(x, device="cpu")])
    assert x.cpu().numpy().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(4),
        lambda x: torch.cat([torch.ones(4), x]),
        lambda x: torch.nn.Linear(4, 1)(x),
        lambda x: torch.ones(4)[x.long()],
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.randn(4, device=x.device, generator=torch.Generator()),
        lambda x: torch.randn(4, generator=torch.Generator(x.device)),
        lambda x: ThreadPoolExecutor(1).submit(torch.add, x, torch.ones(4)).result(),
    ],
)
def test_mixed_devices_fail(x, mistake):
    with pytest.raises(RuntimeError, match="device"):
        mistake(x)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, np.asarray])
def test_numpy_cannot_read_the_device(x, convert):
    with pytest.raises(TypeError, match="NumPy"):
        convert(x)


@pytest.mark.parametrize(
    ("action", "syncs", "transfers"),
    [
        (lambda x: x[0].item(), 1, 0),
        (lambda x: bool(x[0]), 1, 0),
        (lambda x: float(x[0]), 1, 0),
        (lambda x: x.tolist(), 1, 1),
        (lambda x: x.cpu(), 1, 1),
        (lambda x: x.nonzero(), 1, 0),
        (lambda x: x.unique(), 1, 0),
        (lambda x: x[x > 1], 1, 0),
        (lambda x: x[[0, 1]], 1, 1),
        (lambda x: x[torch.arange(2)], 1, 1),
        (lambda x: x.new_tensor([1, 2]), 1, 1),
        (lambda x: x.copy_(torch.ones(4)), 1, 1),
        (lambda x: torch.tensor(1.0, device="cuda"), 1, 1),
        (lambda x: torch.ones(4).cuda(), 1, 1),
        (lambda x: torch.ones(4).pin_memory().to("cuda", non_blocking=True), 0, 1),
        (lambda x: x[x.long()].to("cuda").sum() * torch.tensor(2), 0, 0),
        (lambda x: torch.randn(4, device="cuda", generator=torch.Generator("cuda").manual_seed(0)), 0, 0),
        (lambda x: torch.ones(4).nonzero().tolist(), 0, 0),
    ],
)
def test_syncs_and_transfers_are_counted(stand_in, x, action, syncs, transfers):
    action(x)
    assert (len(stand_in.syncs), stand_in.transfers.total()) == (syncs, transfers)


def test_memory_runs_out_and_comes_back_with_the_last_view(stand_in):
    stand_in.capacity = 1000
    view = torch.zeros(200, device="cuda")[:1]
    with pytest.raises(torch.OutOfMemoryError):
        torch.zeros(100, device="cuda")
    del view
    torch.zeros(100, device="cuda")
    assert (stand_in.used, stand_in.peak) == (0, 800)


def test_a_misplaced_tensor_in_a_gate_passes_on_the_cpu_and_fails_on_the_stand_in(stand_in):
    model = random_model("se")
    gate = next(module for module in model.network.modules() if isinstance(module, Gate))
    gate.register_forward_hook(lambda _, __, output: output * torch.ones(output.shape))
    model.predict(smooth_scan())
    model.network.cuda()
    with pytest.raises(RuntimeError, match="same device"):
        model.predict(smooth_scan())
