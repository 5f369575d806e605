import pytest
import torch

from segattn.layers import norm


@pytest.mark.parametrize("size", [(6, 5), (6, 5, 4), (1, 1, 1)])
def test_instance_norm_keeps_half_precision_on_cuda_and_equals_the_group_norm_of_stored_models(cuda, size):
    torch.manual_seed(0)
    stored, ours = torch.nn.GroupNorm(4, 4), norm("instance", len(size), 4)
    torch.nn.init.normal_(stored.weight)
    torch.nn.init.normal_(stored.bias)
    ours.load_state_dict(stored.state_dict())
    x = (3 + torch.randn(2, 4, *size)).half()
    expected = stored(x.float())
    assert torch.equal(ours(x.float()), expected)
    with torch.autocast("cuda", torch.float16):
        assert stored.cuda()(x.cuda()).dtype == torch.float32
        result = ours.cuda()(x.cuda())
    assert result.dtype == torch.float16
    torch.testing.assert_close(result.float().cpu(), expected, atol=0.01, rtol=0)
