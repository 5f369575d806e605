"""The engines, each of which runs one pass of one network over a batch of windows."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from segattn.errors import InputError, InputWarning
from segattn.gates._interface import spatial_map
from segattn.layers import resize
from segattn.networks.sites import capture_attention
from segattn.runtime.devices import autocast, exact_float32, memory_format
from segattn.runtime.extras import import_extra

Engine = Callable[[Tensor], Sequence[Tensor]]
# Each compiled size of window holds buffers of its own.
_KEPT_SIZES = 8


class WeightsName(NamedTuple):
    site: str
    name: str
    kind: str
    labels: Sequence[str]


class Pass(nn.Module):
    """From windows (N, C, *S) to the logits and then, if `attention` is set, all the gates' maps, in float32.

    Attributes:
        sites: After a call, whose spatial maps follow the logits. All these are (N, *S, channels).
        weights: After a call, the channel and branch weights that come last.
    """

    def __init__(self, network: nn.Module, *, attention: bool) -> None:
        super().__init__()
        self.network, self.attention = network, attention
        self.sites: list[str] = []
        self.weights: list[WeightsName] = []

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        with ExitStack() as stack:
            maps = stack.enter_context(capture_attention(self.network)) if self.attention else {}
            logits = self.network(x).float()
        spatial = {site: shown for site in sorted(maps) if (shown := spatial_map(maps[site])) is not None}
        weights = [
            (WeightsName(site, name, map_.kind, map_.labels), map_.values.float().flatten(1 - x.ndim))
            for site in sorted(maps)
            for name, map_ in maps[site].items()
            if map_.kind in ("channel", "branch")
        ]
        self.sites, self.weights = list(spatial), [name for name, _ in weights]
        fields = [logits, *(resize(shown, x.shape[2:]).clone() for shown in spatial.values())]
        return *(field.movedim(1, -1) for field in fields), *(values for _, values in weights)


class TorchEngine:
    def __init__(self, module: Pass, dtype: torch.dtype) -> None:
        self._module, self._dtype = module, dtype

    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        one_dnn = x.is_cpu and self._dtype == torch.float32 and torch.backends.mkldnn.is_available()
        with autocast(x.device, self._dtype), exact_float32(), _AlwaysOneDnn() if one_dnn else nullcontext():
            return self._module(x.contiguous(memory_format=memory_format(x.device, x.ndim - 2)))


class _AlwaysOneDnn(TorchFunctionMode):
    """torch overlooks the last axis when it judges a lone 3D window too small for oneDNN, and takes thrice as long."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.conv3d and len(args) == 7 and all(isinstance(sizes, tuple) for sizes in args[3:6]):
            x, weight, bias, stride, padding, dilation, groups = args
            return torch.mkldnn_convolution(x, weight, bias, padding, stride, dilation, groups)
        return function(*args, **kwargs or {})


class OpenVinoEngine:
    """Compiles the pass once for each size of window, and runs the windows one by one on the CPU."""

    def __init__(self, module: Pass, dtype: torch.dtype) -> None:
        self._openvino = import_extra("openvino", "fast", "--engine openvino")
        self._module, self._dtype = module, dtype
        self._request = lru_cache(_KEPT_SIZES)(self._compile)

    def __call__(self, x: Tensor) -> Sequence[Tensor]:
        request = self._request(x.shape[1:])
        outputs = [torch.empty(len(x), *list(port.shape)[1:]) for port in request.model_outputs]
        for window, *parts in zip(*(batch.split(1) for batch in (x.contiguous(), *outputs)), strict=True):
            for index, part in enumerate(parts):
                request.set_output_tensor(index, self._shared(part))
            request.set_input_tensor(self._shared(window))
            request.infer(share_outputs=True)
        return outputs

    def _compile(self, shape: torch.Size) -> Any:
        window = torch.zeros(1, *shape)
        with warnings.catch_warnings(action="ignore"):  # That a trace holds for one size only, which is the intent.
            # The filters are the whole process's, and another thread may be reading the next scan.
            warnings.simplefilter("always", InputWarning)
            traced = torch.jit.trace(self._module, window, check_trace=False)
            try:
                graph = self._openvino.convert_model(traced, example_input=window, input=[list(window.shape)])
            except self._openvino.frontend.OpConversionFailure as error:
                cause = f"OpenVINO cannot run this network. {str(error).rpartition('Summary:')[2].strip()}"
                raise InputError(cause, "Use --engine torch.") from None
        config = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._dtype == torch.bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            # Or it would take the first cores of the machine, whatever else runs there.
            "ENABLE_CPU_PINNING": False,
        }
        return _core(self._openvino).compile_model(graph, "CPU", config).create_infer_request()

    def _shared(self, tensor: Tensor) -> Any:
        return self._openvino.Tensor(tensor.numpy(), shared_memory=True)


@cache
def _core(openvino: Any) -> Any:
    """One for the process. Dropping one ends its threads, which hangs or crashes a process that was forked since."""
    return openvino.Core()


ENGINES: dict[str, Callable[[Pass, torch.dtype], Engine]] = {"torch": TorchEngine, "openvino": OpenVinoEngine}
