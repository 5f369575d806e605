"""The optimisers and their schedules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from segattn.gates._interface import Gate

_WARM_UP, _DECAY = 0.05, 0.7
# The decay of the running means of the gradient and of its square.
_MOMENTUM, _SQUARES = 0.9, 0.99
# Jordan's coefficients, which drive singular values to about one in five iterations.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_MIN_CHANNELS = 4


def rate_factor(optimizer: str, progress: float) -> float:
    """The share of the peak learning rate that applies when `progress` of the budget is spent.

    Muon's rises over the first 5%, stays flat until 30%, and falls linearly to zero. SGD's is nnU-Net's polynomial.
    """
    if optimizer == "sgd":
        return max(0.0, 1 - progress) ** 0.9
    return max(0.0, min(0.02 + progress / _WARM_UP, 1.0, (1 - progress) / _DECAY))


def make_optimizer(name: str, network: nn.Module, rate: float, decay: float) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD(network.parameters(), rate, momentum=0.99, weight_decay=decay, nesterov=True)
    return Muon(network, rate, decay)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for convolutions and linear layers between features, and AdamW for all other parameters.

    From Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024. Steps are scaled to AdamW's
    size, as by Liu et al., arXiv:2502.16982, so one rate serves both. torch's own takes no kernels, and always
    works in bf16, which is slow on most CPUs.
    """

    def __init__(self, network: nn.Module, rate: float, decay: float) -> None:
        kernels = {id(module.weight) for module in network.modules() if isinstance(module, _CONVOLUTIONS)}
        # The linear layers of a gate see pooled features, of which a batch has too few to orthogonalise.
        in_gates = {id(each) for module in network.modules() if isinstance(module, Gate) for each in module.modules()}
        linear = (module for module in network.modules() if isinstance(module, nn.Linear))
        kernels |= {id(module.weight) for module in linear if id(module) not in in_gates}
        groups: dict[bool, list[Tensor]] = {}
        for parameter in network.parameters():
            is_matrix = id(parameter) in kernels and min(parameter.shape[:2]) >= _MIN_CHANNELS
            groups.setdefault(is_matrix, []).append(parameter)
        super().__init__(
            [{"params": parameters, "orthogonal": is_matrix} for is_matrix, parameters in groups.items()],
            {"lr": rate, "weight_decay": decay},
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                direction = self._muon if group["orthogonal"] else self._adam
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                        parameter.sub_(direction(parameter.grad, self.state[parameter]), alpha=group["lr"])
        return loss

    def _muon(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state["mean"] = torch.zeros_like(gradient)
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        nesterov = gradient.lerp(mean, _MOMENTUM).flatten(1)
        return (orthogonalize(nesterov) * 0.2 * max(nesterov.shape) ** 0.5).reshape(gradient.shape)

    def _adam(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["count"] += 1
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM) / (1 - _MOMENTUM ** state["count"])
        square = state["square"].lerp_(gradient.square(), 1 - _SQUARES) / (1 - _SQUARES ** state["count"])
        return mean.div_(square.sqrt_().add_(1e-8))


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with its singular vectors kept, and its singular values brought near one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    onednn: Any = torch.backends.mkldnn
    multiplies_exactly = x.is_cpu and onednn.matmul.fp32_precision in ("none", "ieee")
    return _iterate_on_gram(x) if multiplies_exactly else _iterate(x)


def _iterate(x: Tensor) -> Tensor:
    """Multiply x by a polynomial of its Gram matrix, again and again. Each iteration mends the last one's rounding."""
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _iterate_on_gram(x: Tensor) -> Tensor:
    """The same with less work: kernels are far wider than tall, so gather the small factors and touch x only once.

    Here rounding adds up. In TF32, which a GPU may be set to multiply in, the error can exceed the result.
    """
    a, b, c = _NEWTON_SCHULZ
    gram = x @ x.T
    product = identity = torch.eye(len(x), dtype=x.dtype, device=x.device)
    for _ in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        gram, product = factor @ gram @ factor, factor @ product
    return product @ x
