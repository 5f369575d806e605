import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import segattn
from segattn.layers import conv


@pytest.mark.parametrize("shape", [(12, 16, 32, 32), (2, 16, 8, 12, 32)])
@pytest.mark.parametrize("name", [name for name in segattn.list_gates() if name != "none"])
def test_bf16_gradients_follow_fp32_at_the_sizes_that_training_uses(name, shape):
    torch.manual_seed(0)
    gate = segattn.create_gate(name, spatial_dims=len(shape) - 2, channels=16, context_channels=16)
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    gate.to(memory_format=layout)
    x = torch.randn(shape).bfloat16().contiguous(memory_format=layout)
    context = torch.randn(*shape[:2], *(size // 2 for size in shape[2:])).bfloat16()

    def gradient(dtype):
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            loss = (gate(x.to(dtype), context.to(dtype)).float() - x.float().relu()).square().mean()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(gate.parameters()))])

    exact = gradient(torch.float32)
    assert (gradient(torch.bfloat16) - exact).norm() < 0.3 * exact.norm()


def disagreeing_shapes():
    """Those of small features on which a convolution's bf16 gradient is not its fp32 one."""
    torch.manual_seed(0)
    for kernel, size in [(3, (2, 6, 6)), (3, (2, 12, 32)), (5, (4, 6, 6)), (7, (8, 2, 8)), (7, (2, 8)), (3, (2, 9))]:
        layer, x, gradients = conv(len(size), 16, 32, kernel), torch.randn(2, 16, *size), []
        for half in (False, True):
            with torch.autocast("cpu", enabled=half):
                gradients += torch.autograd.grad(layer(x).float().square().mean(), layer.weight)
        if not (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm():
            yield size


def test_features_smaller_than_the_kernel_get_sound_gradients():
    # With this, glibc fills new memory with huge numbers, so that reading it shows every time.
    code = "from tests.gates.test_half_precision import *; print(list(disagreeing_shapes()))"
    environment = os.environ | {"MALLOC_PERTURB_": "128"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], text=True)
        == "[]\n"
    )
