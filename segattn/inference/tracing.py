"""Recording a pass as a graph, on a small window that stands for those of every size."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import mul
from typing import Any

import torch
from torch import Tensor, nn

from segattn.errors import InputWarning


@contextmanager
def quiet_tracing() -> Iterator[None]:
    """torch warns that a trace may hold for one size only, which is either checked or intended."""
    with warnings.catch_warnings(action="ignore"):
        # The filters apply to the whole process, and another thread may be reading the next scan.
        warnings.simplefilter("always", InputWarning)
        yield


def trace(module: nn.Module, shape: Sequence[int]) -> tuple[Any, Tensor]:
    """A trace for windows (C, *S) of this shape, and the example that it was made with."""
    example = torch.zeros(1, *shape)
    return torch.jit.trace(module, example, check_trace=False), example


def trace_for_any_size(module: nn.Module, channels: int, reduction: Sequence[int]) -> tuple[Any, Tensor] | None:
    """A trace for all windows that `is_regular` accepts, or None if a gate's steps change with the size."""
    small = trace(module, [channels, *map(mul, (2, 3, 2), reduction)])
    other = trace(module, [channels, *map(mul, (3, 2, 3), reduction)])
    return small if _steps(small[0]) == _steps(other[0]) else None


def is_regular(sides: Sequence[int], reduction: Sequence[int]) -> bool:
    """Whether the network can shrink each side evenly, and to more than one voxel. Other sizes take other steps."""
    return all(side > factor and side % factor == 0 for side, factor in zip(sides, reduction, strict=True))


def _steps(traced: Any) -> list[tuple[str, ...]]:
    """Each operation of a trace, with the value of each constant."""
    nodes = traced.inlined_graph.nodes()
    return [(node.kind(), *(_text(output.toIValue()) for output in node.outputs())) for node in nodes]


def _text(value: Any) -> str:
    return repr(value.tolist() if isinstance(value, Tensor) else value)
