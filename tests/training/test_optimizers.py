import copy

import pytest
import torch

from segattn.training.optimizers import Muon, orthogonalize, rate_factor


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
