"""A network as an ONNX file, checked against torch, with the facts that are needed to apply it."""

import logging
import warnings
from copy import deepcopy
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from segattn import __version__
from segattn.config.settings import gate_names
from segattn.errors import InputError
from segattn.inference.folding import folded
from segattn.inference.model_folder import ModelSpec
from segattn.runtime.extras import import_extra
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.runtime.outputs import OutputFolder, json_text

_OPSET = 18
_TOLERANCE = 1e-3
_FACTS_VERSION = 1
# ONNX Runtime would print an error as well as raise it.
_ONLY_FATAL = 4


def export_onnx(spec: ModelSpec, network: torch.nn.Module, out: Path, *, overwrite: bool) -> float:
    """Write `out` and its facts, and return by how much its logits differed from torch's, as a share of the largest."""
    if out.suffix != ".onnx" or out.is_dir():
        raise InputError("This is not the name of an ONNX file.", "Give one that ends in .onnx.", out)
    folder = OutputFolder(out.parent)
    facts = f"{out.name}.json"
    folder.claim(out.name, facts, overwrite=overwrite)
    import_extra("onnxscript", "onnx", "Export")
    runtime = import_extra("onnxruntime", "onnx", "Export")

    plan = spec.plan
    original = deepcopy(network).cpu().eval().requires_grad_(False)
    # The graph is made for two windows and checked on one, which shows that it takes any batch size.
    noise = torch.randn(3, len(plan.normalization), *plan.patch_voxels, generator=torch.Generator().manual_seed(0))
    with refusing_lack_of_memory("export this network", out, "Close other programs, or give the job more memory."):
        graph = _graph(folded(original), noise[:2], spec)
        expected = original(noise[2:]).numpy()
        logits = _run(runtime, graph, noise[2:].numpy(), out)
    # Logits are compared, since on noise both sides would give the background a probability of one.
    difference = float(np.abs(logits - expected).max() / max(1, np.abs(expected).max()))
    if not difference <= _TOLERANCE:
        raise InputError(
            f"The exported network's logits differ from torch's by {difference:.2%}, so nothing was written.",
            "A gate that is random, or that leaves torch for Python or NumPy, cannot be exported.",
        )
    with folder.write(out.name) as path:
        path.write_bytes(graph)
        folder.write_text(facts, json_text(_facts(spec)))
    return difference


def _run(runtime: ModuleType, graph: bytes, image: np.ndarray, out: Path) -> np.ndarray:
    options = runtime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    try:
        session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        return np.asarray(session.run(None, {"image": image})[0])
    except Exception as error:  # Its exceptions have no base of their own.
        detail = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        cause = f"ONNX Runtime cannot run the exported network, so nothing was written: {detail}."
        remedy = "Upgrade onnxruntime, or check that the gates use only operations that it supports."
        raise InputError(cause, remedy, out) from error


def _graph(network: torch.nn.Module, example: torch.Tensor, spec: ModelSpec) -> bytes:
    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                network,
                (example,),
                input_names=["image"],
                output_names=["logits"],
                opset_version=_OPSET,
                dynamic_shapes=[{0: "batch"}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        gates = ", ".join(gate_names(spec.gate, spec.network.block_gate))
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        remedy = f"Check the code of its gates ({gates})."
        raise InputError(f"torch cannot export this network: {cause}", remedy) from error
    finally:
        logging.disable(quiet)
    model = program.model_proto
    # These notes hold stack traces, with the paths of this machine.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        part.ClearField("metadata_props")
    return model.SerializeToString()


def _facts(spec: ModelSpec) -> dict[str, Any]:
    """What another program must know to apply the network. docs/export.md explains each fact."""
    plan, labels = spec.plan, spec.plan.label_map
    values = labels.written_values.tolist()
    names = ["background", *labels.names]
    outputs = [{"name": name, "value": value} for name, value in zip(names, values, strict=True)]
    preprocessing = {"channels", "normalization", "spacing_mm", "calibrated", "slice_axis", "patch_voxels"}
    return {
        "format_version": _FACTS_VERSION,
        "segattn_version": __version__,
        "orientation": "RAS",
        **plan.model_dump(mode="json", include=preprocessing),
        "patch_mirror_axes": plan.patch_mirror_axes,
        "activation": "sigmoid" if labels.targets.regions else "softmax",
        "outputs": outputs[-labels.targets.channels :],
        "background": values[0],
        "painting_order": labels.painting_order if labels.targets.regions else None,
        "overlapping": labels.overlapping,
        "largest_part": spec.largest_part,
    }
