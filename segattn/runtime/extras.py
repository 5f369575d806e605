"""Importing the optional dependencies, with their telemetry off."""

import os
from importlib import import_module
from types import ModuleType

from segattn.errors import InputError

# OpenVINO and ONNX Runtime report to their makers as they are imported, unless these are set by then.
_NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """The module, or a refusal that says how to install the extra which `feature` needs."""
    os.environ.update(_NO_TELEMETRY)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        cause = f"{feature} needs {error.name}, which is not installed."
        raise InputError(cause, f'Install it with: pip install ".[{extra}]"') from None
