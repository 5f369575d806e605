"""Recording a pass as a graph, without running it on a large window where a small one gives the same graph."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# Tracing a window up to this size costs less than finding out whether a smaller one would do.
_SMALL_WINDOW = 1 << 18


class Tracer:
    """Traces a module whose network shrinks each axis by the factor in `reduction`."""

    def __init__(self, module: nn.Module, reduction: Sequence[int]) -> None:
        self._module, self._reduction = module, reduction
        self._for_any_size: tuple[Any, Tensor] | None = None
        self._tried = False

    def trace(self, shape: torch.Size) -> tuple[Any, Tensor]:
        """A trace that holds for windows (C, *S) of this shape, and the example that it was made with."""
        channels, *sides = shape
        # A side that the network cannot halve evenly takes other steps.
        is_even = not any(side % factor for side, factor in zip(sides, self._reduction, strict=True))
        if is_even and math.prod(sides) > _SMALL_WINDOW:
            if not self._tried:
                self._tried, self._for_any_size = True, self._trace_for_any_size(channels)
            if self._for_any_size:
                return self._for_any_size
        return self._trace(torch.zeros(1, *shape))

    def _trace(self, example: Tensor) -> tuple[Any, Tensor]:
        return torch.jit.trace(self._module, example, check_trace=False), example

    def _trace_for_any_size(self, channels: int) -> tuple[Any, Tensor] | None:
        """A small trace, unless one of another size differs from it, as with a gate that computes with sizes."""
        first = [2 * factor for factor in self._reduction]
        second = [(3 + axis) * factor for axis, factor in enumerate(self._reduction)]
        small, other = self._trace(torch.zeros(1, channels, *first)), self._trace(torch.zeros(1, channels, *second))
        return small if _steps(small[0]) == _steps(other[0]) else None


def _steps(traced: Any) -> list[tuple[str, ...]]:
    """Each operation of a trace, with the value of each constant."""
    return [
        (node.kind(), *(_text(output.toIValue()) for output in node.outputs())) for node in traced.inlined_graph.nodes()
    ]


def _text(value: Any) -> str:
    return repr(value.tolist() if isinstance(value, Tensor) else value)
