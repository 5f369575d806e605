import copy

import pytest
import torch
from torch.overrides import TorchFunctionMode

from segattn.training.optimizers import Muon, _iterate_on_gram, orthogonalize, rate_factor


@pytest.mark.parametrize(("progress", "factor"), [(0, 0.02), (0.05, 1), (0.3, 1), (0.65, 0.5), (1, 0), (1.2, 0)])
def test_the_schedule_ends_with_the_budget(progress, factor):
    assert rate_factor("muon", progress) == pytest.approx(factor)


def test_sgd_has_the_polynomial_schedule():
    assert [rate_factor("sgd", progress) for progress in (0, 0.5, 1.1)] == pytest.approx([1, 0.5359, 0], abs=1e-4)


@pytest.mark.parametrize("shape", [(8, 200), (40, 12)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.logspace(0, 1.3, shape[0])[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalize(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.25


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_a_gradient_of_low_rank_is_not_blown_up(rank):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalize(torch.randn(128, rank) @ torch.randn(rank, 3456)))
    assert values[0] < 1.25
    assert values[rank] < 0.01


class Tf32(TorchFunctionMode):
    """Products of matrices keep ten bits of each factor's mantissa, as on tensor cores."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("matmul", "addmm"):
            factors = [((factor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for factor in args[-2:]]
            args = (*args[:-2], *factors)
        return function(*args, **kwargs or {})


def gradient_of_low_rank():
    torch.manual_seed(0)
    return torch.randn(16, 1) @ torch.randn(1, 432)


def test_under_tf32_a_gpu_takes_the_form_that_stays_stable(stand_in):
    gradient = gradient_of_low_rank()
    exact = orthogonalize(gradient)
    with Tf32():
        on_gram = _iterate_on_gram(gradient / gradient.norm())
        on_gpu = orthogonalize(gradient.cuda()).cpu()
    assert (on_gram - exact).norm() > 0.3 * exact.norm()
    assert (on_gpu - exact).norm() < 0.01 * exact.norm()


def test_so_does_a_cpu_that_is_allowed_to_round_its_products():
    gradient = gradient_of_low_rank()
    exact = orthogonalize(gradient)
    torch.backends.mkldnn.matmul.fp32_precision = "tf32"
    try:
        with Tf32():
            assert (orthogonalize(gradient) - exact).norm() < 0.01 * exact.norm()
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_both_forms_give_the_same(cuda):
    matrix = torch.randn(16, 200)
    torch.testing.assert_close(orthogonalize(matrix.cuda()).cpu(), orthogonalize(matrix), atol=1e-4, rtol=0)


def steps(parameters, optimizer, gradients):
    for step in gradients:
        for parameter, gradient in zip(parameters, step, strict=True):
            parameter.grad = gradient.reshape(parameter.shape)
        optimizer.step()


def test_kernels_move_as_under_torchs_muon_and_the_rest_as_under_adamw():
    torch.manual_seed(0)
    ours = torch.nn.Conv3d(4, 8, 3).to(memory_format=torch.channels_last_3d)
    start, bias = ours.weight.detach().flatten(1).clone(), copy.deepcopy(ours.bias)
    matrix = torch.nn.Parameter(start.clone())
    gradients = [[torch.randn(8, 108), torch.randn(8)] for _ in range(5)]
    steps([ours.weight, ours.bias], Muon(ours, 0.02, 0.05), gradients)
    muon = torch.optim.Muon([matrix], 0.02, 0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    steps([matrix], muon, [step[:1] for step in gradients])
    steps([bias], torch.optim.AdamW([bias], 0.02, (0.9, 0.99), weight_decay=0.05), [step[1:] for step in gradients])
    torch.testing.assert_close(ours.bias, bias)
    # torch's iterates in bf16.
    assert (ours.weight.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()
