"""Medical image segmentation with Attention U-Nets and pluggable gates.

The names in `__all__` are the public API; everything else is internal. Each is imported on first use, so that
`import segattn` costs nothing and prediction never pays for Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from segattn.errors import InputError, InputWarning
    from segattn.gates import create_gate, list_gates, register_gate
    from segattn.gates._interface import Gate
    from segattn.geometry import Volume
    from segattn.io import read_volume
    from segattn.networks.unet import UNet

_HOMES = {
    "Gate": "gates._interface",
    "InputError": "errors",
    "InputWarning": "errors",
    "UNet": "networks.unet",
    "Volume": "geometry",
    "create_gate": "gates",
    "list_gates": "gates",
    "read_volume": "io",
    "register_gate": "gates",
}

__all__ = [
    "Gate",
    "InputError",
    "InputWarning",
    "UNet",
    "Volume",
    "create_gate",
    "list_gates",
    "read_volume",
    "register_gate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segattn' has no attribute {name!r}")
    return getattr(import_module(f"segattn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
