"""A network as an ONNX file, checked against torch, with the facts and the script that apply it."""

import logging
import warnings
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from segattn import __version__
from segattn.config import Plan
from segattn.config.settings import gate_names
from segattn.errors import InputError, warn
from segattn.inference.folding import folded
from segattn.inference.model_folder import ModelSpec
from segattn.inference.script_facts import script_facts
from segattn.inference.tiling import side_multiples
from segattn.runtime.extras import import_extra
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.runtime.outputs import OutputFolder, json_text

_OPSET = 18
_TOLERANCE = 1e-3
_FACTS_VERSION = 1
_SCRIPT = Path(__file__).with_name("onnx_script.py")
# ONNX Runtime would print an error as well as raise it.
_ONLY_FATAL = 4


def export_onnx(spec: ModelSpec, network: torch.nn.Module, out: Path, *, overwrite: bool) -> float:
    """Write `out`, its facts and its script. Return how far its logits were from torch's, as a share of the largest."""
    if out.suffix != ".onnx" or out.is_dir():
        raise InputError("This is not the name of an ONNX file.", "Give one that ends in .onnx.", out)
    folder = OutputFolder(out.parent)
    folder.claim(out.name, f"{out.name}.json", f"{out.name}.py", overwrite=overwrite)
    import_extra("onnxscript", "onnx", "Export")
    runtime = import_extra("onnxruntime", "onnx", "Export")

    plan = spec.plan
    original = deepcopy(network).cpu().eval().requires_grad_(False)
    # The graph is made for two windows and checked on one, which shows that it takes any batch size.
    noise = torch.randn(3, len(plan.normalization), *plan.patch_voxels, generator=torch.Generator().manual_seed(0))
    with refusing_lack_of_memory("export this network", out, "Close other programs, or give the job more memory."):
        graph, any_size = _most_general_graph(original, noise[:2], spec)
        difference = _difference(_run(runtime, graph, noise[2:].numpy(), out), original(noise[2:]).numpy())
    if not difference <= _TOLERANCE:
        raise InputError(
            f"The exported network's logits differ from torch's by {difference:.2%}, so nothing was written.",
            "A gate that is random, or that leaves torch for Python or NumPy, cannot be exported.",
        )
    facts = _facts(spec) | script_facts(spec, any_size=any_size)
    with folder.write(out.name) as path:
        path.write_bytes(graph)
        folder.write_text(f"{out.name}.json", json_text(facts))
        folder.write_text(f"{out.name}.py", _SCRIPT.read_text(encoding="utf-8"))
    if facts["not_reproduced"]:
        cause = (
            f"The script cannot reproduce this model's {', '.join(facts['not_reproduced'])}, and will refuse to run."
        )
        warn(cause, "Apply the graph with code of your own, or hand the model over with `segattn pack`.", out)
    elif not (any_size or plan.fixed_window):
        cause = "The graph takes only windows of the patch's size, and segattn takes larger ones for some scans."
        warn(cause, "The script then needs --patch-windows, and its mask may differ a little.", out, severity="note")
    return difference


def _difference(logits: np.ndarray, expected: np.ndarray) -> float:
    """Logits are compared, since on noise both sides would give the background a probability of one."""
    return float(np.abs(logits - expected).max() / max(1, np.abs(expected).max()))


def _most_general_graph(network: torch.nn.Module, example: torch.Tensor, spec: ModelSpec) -> tuple[bytes, bool]:
    """The graph, and whether it holds for larger windows than the patch too."""
    # A trace that leaves the size open may take many minutes for a transformer, and fail for a gate of one's own.
    if spec.network.architecture == "unet":
        with suppress(InputError):
            graph = _graph(folded(network), example, spec, open_size=True)
            if _takes_larger_windows(graph, network, spec.plan):
                return graph, True
    graph = _graph(folded(network), example, spec, open_size=False)
    return graph, _takes_larger_windows(graph, network, spec.plan)


def _takes_larger_windows(graph: bytes, network: torch.nn.Module, plan: Plan) -> bool:
    """Whether the graph, opened as the script opens it, matches the network on the next larger window."""
    from segattn.inference.onnx_script import open_graph

    steps = side_multiples(plan).values()
    sides = [side - side % step + step for side, step in zip(plan.patch_voxels, steps, strict=True)]
    noise = torch.randn(1, len(plan.normalization), *sides, generator=torch.Generator().manual_seed(0))
    try:
        logits = open_graph(graph).run(None, {"image": noise.numpy()})[0]
        return _difference(logits, network(noise).numpy()) <= _TOLERANCE
    except Exception:  # The patch's size is built into the graph, or into the network.
        return False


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


def _graph(network: torch.nn.Module, example: torch.Tensor, spec: ModelSpec, *, open_size: bool) -> bytes:
    """A graph that declares the example's size. With `open_size`, that size is not built into its steps."""
    quiet = logging.root.manager.disable
    logging.disable(logging.WARNING)
    sizes = [dict.fromkeys([0, *range(2, example.ndim)], torch.export.Dim.AUTO)]
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                # The exporter's own trace cannot follow open sizes through the attention gate.
                torch.export.export(network, (example,), dynamic_shapes=sizes, strict=False) if open_size else network,
                (example,),
                input_names=["image"],
                output_names=["logits"],
                opset_version=_OPSET,
                dynamic_shapes=None if open_size else [{0: "batch"}],
                verbose=False,
            )
    except Exception as error:  # Tracing runs the code of plug-ins, and torch's own errors have no common base.
        gates = ", ".join(gate_names(spec.gate, spec.network.block_gate))
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        remedy = f"Check the code of its gates ({gates})." if gates else "Check its code."
        raise InputError(f"torch cannot export this network: {cause}", remedy) from error
    finally:
        logging.disable(quiet)
    model = program.model_proto
    model.graph.ClearField("value_info")
    for port in (*model.graph.input, *model.graph.output):
        batch, _, *sides = port.type.tensor_type.shape.dim
        batch.dim_param = "batch"
        for side, length in zip(sides, example.shape[2:], strict=True):
            side.dim_value = length
    # These notes hold stack traces, with the paths of this machine.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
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
