"""The engines, each of which runs one pass of one network over a batch of windows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from segattn.errors import InputError
from segattn.gates._interface import Gate, spatial_map
from segattn.inference.cpu_kernels import CpuKernels
from segattn.inference.tracing import is_regular, quiet_tracing, trace, trace_for_any_size
from segattn.layers import resize
from segattn.networks.blocks import ResEncBlock
from segattn.networks.sites import capture_attention
from segattn.networks.unet import UNet
from segattn.runtime.devices import autocast, exact_float32, memory_format
from segattn.runtime.extras import import_extra

# Each compiled size of window holds buffers of its own.
_KEPT_SIZES = 8


class Pass(nn.Module):
    """One forward pass as a plain function from a tensor to tensors, which is what an engine can compile.

    It takes windows (N, C, *S), and returns the logits. With `attention`, the spatial maps follow, and then the
    channel and branch weights. All are float32. The logits and the spatial maps are (N, *S, channels).

    Attributes:
        sites: After a call, the site of each spatial map.
        weights: After a call, the site, name, kind and labels of each of the channel and branch weights.
    """

    def __init__(self, network: Any, *, attention: bool) -> None:
        super().__init__()
        self.network, self.attention = network, attention
        self.sites: list[str] = []
        self.weights: list[tuple[str, str, str, Sequence[str]]] = []

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        with ExitStack() as stack:
            maps = stack.enter_context(capture_attention(self.network)) if self.attention else {}
            logits = self.network(x).float()
        spatial = {site: shown for site in sorted(maps) if (shown := spatial_map(maps[site])) is not None}
        weights = [
            ((site, name, map_.kind, map_.labels), map_.values.float().flatten(1 - x.ndim))
            for site in sorted(maps)
            for name, map_ in maps[site].items()
            if map_.kind in ("channel", "branch")
        ]
        self.sites, self.weights = list(spatial), [name for name, _ in weights]
        fields = [logits, *(resize(shown, x.shape[2:]).clone() for shown in spatial.values())]
        return *(field.movedim(1, -1) for field in fields), *(values for _, values in weights)


@dataclass
class Engine(ABC):
    """Runs `module`, and computes in `dtype`. A new engine is a subclass with an entry in `ENGINES`."""

    module: Pass
    dtype: torch.dtype

    @abstractmethod
    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        """What `module` returns for a batch of windows."""

    def warm_up(self) -> None:  # noqa: B027
        """Do what does not depend on the scan, while the first one is being read."""


class TorchEngine(Engine):
    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        with autocast(x.device, self.dtype), exact_float32(), CpuKernels() if x.is_cpu else nullcontext():
            return self.module(x.contiguous(memory_format=memory_format(x.device, x.ndim - 2)))


@dataclass
class OpenVinoEngine(Engine):
    """Compiles the pass once for each size of window, and runs the windows one by one on the CPU."""

    def __post_init__(self) -> None:
        self._openvino = import_extra("openvino", "fast", "--engine openvino")
        self._request = lru_cache(_KEPT_SIZES)(self._compile)

    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        request = self._request(x.shape[1:])
        outputs = [torch.empty(len(x), *list(port.shape)[1:]) for port in request.model_outputs]
        with _refusing_openvino_errors():
            for number, window in enumerate(x.contiguous().split(1)):
                for index, output in enumerate(outputs):
                    request.set_output_tensor(index, self._shared(output[number, None]))
                request.set_input_tensor(self._shared(window))
                request.infer(share_outputs=True)
        return outputs

    def warm_up(self) -> None:
        _ = self._graph_for_any_size

    @cached_property
    def _graph_for_any_size(self) -> Any:
        """None if there is no such graph. Each size is then traced and converted on its own, which takes longer."""
        network = self.module.network
        # Someone else's network or gate may change its steps at any size, or fail on a small window.
        gates = (module for module in network.modules() if isinstance(module, Gate))
        if type(network) is not UNet or not all(type(gate).__module__.startswith("segattn.") for gate in gates):
            return None
        with quiet_tracing(), suppress(InputError):
            traced = trace_for_any_size(self.module, network.in_channels, network.reduction)
            return traced and self._convert(*traced, [network.in_channels, *[-1] * network.spatial_dims])

    def _graph(self, shape: torch.Size) -> Any:
        if is_regular(shape[1:], self.module.network.reduction) and self._graph_for_any_size:
            with _refusing_openvino_errors():
                graph = self._graph_for_any_size.clone()
                graph.reshape([1, *shape])
            return graph
        with quiet_tracing():
            return self._convert(*trace(self.module, shape), shape)

    def _convert(self, traced: Any, example: Tensor, shape: Sequence[int]) -> Any:
        with _refusing_openvino_errors():
            return self._openvino.convert_model(traced, example_input=example, input=[[1, *shape]])

    def _compile(self, shape: torch.Size) -> Any:
        graph = self._graph(shape)
        config = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.dtype == torch.bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            # With pinning, OpenVINO takes the first cores of the machine, whatever else runs there.
            "ENABLE_CPU_PINNING": False,
        }
        if any(isinstance(module, ResEncBlock) for module in self.module.modules()):
            # OpenVINO crashes the process when it fuses the norms and the sum of such a block into one kernel.
            config["SNIPPETS_MODE"] = "DISABLE"
        with _refusing_openvino_errors():
            return _core(self._openvino).compile_model(graph, "CPU", config).create_infer_request()

    def _shared(self, tensor: Tensor) -> Any:
        return self._openvino.Tensor(tensor.numpy(), shared_memory=True)


@contextmanager
def _refusing_openvino_errors() -> Iterator[None]:
    """OpenVINO's exceptions have no base of their own. Their messages end on the cause, after a trail of sources."""
    try:
        yield
    except Exception as error:
        _, has_summary, summary = str(error).rpartition("Summary:")
        lines = (summary.strip() or type(error).__name__).splitlines()
        cause = " ".join(lines if has_summary else lines[-1:]).rstrip(".")
        raise InputError(f"OpenVINO cannot run this network: {cause}.", "Use --engine torch.") from error


@cache
def _core(openvino: Any) -> Any:
    """The process keeps one core. Dropping a core ends its threads, which hangs or crashes any process forked since."""
    return openvino.Core()


ENGINES: dict[str, type[Engine]] = {"torch": TorchEngine, "openvino": OpenVinoEngine}
