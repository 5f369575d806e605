"""The stand-in's rules. Its tensors are ordinary ones whose storage it has noted, so their views lie on it too."""

import weakref
from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.stand_in.autocast import with_autocast

CUDA = torch.device("cuda", 0)
_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
# These take tensors on two devices, and move nothing.
_UNCHECKED = {"data", "_has_compatible_shallow_copy_type", "_parse_to", "expand_as", "view_as", "reshape_as"}


class StandIn(TorchFunctionMode):
    """While this is open, "cuda" is a device.

    Attributes:
        syncs: The name of each operation so far for which the host would have waited for the device.
        transfers: How many copies went "to device" and "to host".
        capacity: The bytes that fit. Only results count, and not what an operation or a backward pass needs inside.
        peak: The most bytes that were in use.
        capability: The compute capability that torch reports.
    """

    def __init__(self):
        super().__init__()
        self.syncs, self.transfers = [], Counter()
        self.capacity, self.used, self.peak = 8 << 30, 0, 0
        self.capability = (8, 0)
        self._storages = set()

    def holds(self, tensor):
        return torch._C._has_storage(tensor) and id(tensor.untyped_storage()) in self._storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__self__.__name__ if function.__name__ in ("__get__", "__set__") else function.__name__
        kwargs.pop("pin_memory", None)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        inputs = list(_tensors([args, list(kwargs.values())]))
        on_device = any(map(self.holds, inputs))
        if name in _FROM_DATA:
            device = kwargs.pop("device", None) or (CUDA if on_device else "cpu")
            result = function(*args, **kwargs)
            return self._move("to", self._place(result) if on_device and name != "new_tensor" else result, device)
        if kwargs.get("device") is not None and name != "_parse_to":
            on_device, inputs = _is_cuda(kwargs["device"]), []
            kwargs["device"] = "cpu" if on_device else kwargs["device"]
        if (generator := kwargs.get("generator")) and _is_cuda(generator.device) != on_device:
            raise RuntimeError(f"{name} got a generator of another device, {generator.device}")
        if name == "pin_memory":
            return args[0].clone()
        if not on_device or (name in _UNCHECKED and function.__name__ != "__get__"):
            return function(*args, **kwargs)
        if name in _PROPERTIES:
            return _PROPERTIES[name]
        self._check(name, args, kwargs, inputs)
        with _SyncWatch(self):
            result = with_autocast(name, function, args, kwargs)
        return result if name == "copy_" else self._place(result)

    def _check(self, name, args, kwargs, inputs):
        """Fail where CUDA does, and count the copies that it makes unasked."""
        on_host = [tensor for tensor in inputs if not self.holds(tensor)]
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on cuda:0 cannot become a NumPy array.")
        if name == "tolist":
            self._count_copy(name, to_device=False)
        elif name == "copy_" and on_host:
            self._count_copy(name, self.holds(args[0]), kwargs.get("non_blocking") or args[2:] == (True,))
        elif name in _INDEXING and self.holds(args[0]):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_listed = any(hasattr(part, "__len__") and not isinstance(part, Tensor) for part in index)
            if is_listed or any(tensor.ndim for tensor in on_host):
                self._count_copy(name, to_device=True)
        elif name == "__setitem__" and not any(map(self.holds, _tensors(args[1]))):
            self._count_copy(name, to_device=False)
        # A single number on the host goes with any tensor, unless it is to be overwritten.
        elif any(tensor.ndim or (_is_in_place(name) and tensor is args[0]) for tensor in on_host):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu")

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cuda", "cpu"):
            args, kwargs = (name,), {key: value for key, value in kwargs.items() if key != "device"}
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        model = args[0] if args and isinstance(args[0], Tensor) else tensor
        to_device = self.holds(model) if device is None or model is not tensor else _is_cuda(device)
        crosses = to_device != self.holds(tensor)
        if crosses:
            self._count_copy(name, to_device, non_blocking)
        result = tensor.to(None if to_device else device, dtype, copy=copy or crosses, memory_format=layout)
        return self._place(result) if to_device else result

    def _count_copy(self, name, to_device, non_blocking=False):
        self.transfers["to device" if to_device else "to host"] += 1
        if not non_blocking:
            self.syncs.append(name)

    def _place(self, result):
        for tensor in _tensors(result):
            storage = tensor.untyped_storage()
            if id(storage) not in self._storages:
                if self.used + storage.nbytes() > self.capacity:
                    raise torch.OutOfMemoryError(f"The stand-in has no room for {storage.nbytes()} bytes.")
                self._storages.add(id(storage))
                self.used += storage.nbytes()
                self.peak = max(self.peak, self.used)
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        return result

    def _free(self, key, size):
        self._storages.remove(key)
        self.used -= size


class _SyncWatch(TorchDispatchMode):
    """Notes the operations whose value or shape depends on the data. torch tags them, and the host waits for them."""

    def __init__(self, device):
        super().__init__()
        self._device = device

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        if name in ("index", "index_put", "index_put_"):
            waits = any(index.dtype == torch.bool for index in _tensors(args[1]))
        else:
            tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            waits = not tags.isdisjoint(operation.tags) and "output_size" not in kwargs
        if waits and any(map(self._device.holds, _tensors(args))):
            self._device.syncs.append("item" if name == "_local_scalar_dense" else name)
        return operation(*args, **kwargs)


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _tensors(part)


def _is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _is_in_place(name):
    return name in ("__iadd__", "__isub__", "__imul__") or (name.endswith("_") and not name.endswith("__"))
