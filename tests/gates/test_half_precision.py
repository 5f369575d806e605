import pytest
import torch

import segattn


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
