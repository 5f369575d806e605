"""Predicting scans with one model and one set of options. What the scans share is set up once."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segattn.config import Plan
from segattn.data.preprocess import preprocess
from segattn.data.reading import read_image
from segattn.errors import InputError, unknown_name, warn
from segattn.inference.averaging import MeanOfPasses
from segattn.inference.domain_shift import warn_of_domain_shift
from segattn.inference.engines import ENGINES, Pass
from segattn.inference.folding import folded
from segattn.inference.model_folder import ModelSpec
from segattn.inference.postprocessing import keep_largest_parts
from segattn.inference.prediction import Prediction
from segattn.inference.restore import decide, entropy, planes_at_slices, resized
from segattn.inference.scale import at_training_scale
from segattn.inference.scratch import ScratchMap
from segattn.inference.windows import blended_planes, choose_window
from segattn.io import case_name
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import require_gates
from segattn.runtime.allocator import keeping_large_blocks
from segattn.runtime.cores import allowed_cores
from segattn.runtime.devices import compute_dtype, is_out_of_memory, using_cores
from segattn.volumes.geometry import Orientation, Volume
from segattn.volumes.sizes import VoxelSize, with_spacing

_NOTABLE_REMOVAL = 0.2
# The voxels of a batch of windows: enough to keep the device busy. On a CPU, more would only fall out of the caches.
_CPU_BATCH, _GPU_BATCH = 1 << 18, 1 << 21


@dataclass(frozen=True)
class PredictOptions:
    """The options of `Model.predict`, which describes them."""

    attention: bool = False
    probabilities: bool = False
    tta: bool = False
    precision: str = "auto"
    engine: str = "torch"


@dataclass(frozen=True)
class Prepared:
    """A scan, and its image as the network takes it."""

    name: str
    scan: Volume
    image: torch.Tensor


class Predictor:
    """Works on a copy of the network. `prepare` may run in another thread than `segment`."""

    def __init__(self, spec: ModelSpec, network: torch.nn.Module, options: PredictOptions) -> None:
        if options.engine not in ENGINES:
            raise unknown_name("engine", options.engine, ENGINES)
        if options.attention:
            require_gates(network)
        if options.tta and not spec.plan.patch_mirror_axes:
            warn("This model was trained without mirroring, so mirror TTA changes nothing.", severity="note")
        self._spec, self._options = spec, options
        self._device = next(network.parameters()).device if options.engine == "torch" else torch.device("cpu")
        dtype = compute_dtype(self._device, options.precision)
        copy = folded(network).to(self._device)
        folds = {f".{name}": fold for name, fold in copy.items()} if isinstance(copy, Ensemble) else {"": copy}
        passes = {suffix: Pass(fold, attention=options.attention).eval() for suffix, fold in folds.items()}
        self._engines = {suffix: ENGINES[options.engine](module, dtype) for suffix, module in passes.items()}

    def prepare(self, scan: Any, name: str | None = None, spacing_mm: VoxelSize | None = None) -> Prepared:
        plan = self._spec.plan
        volume = read_model_input(scan, plan)
        if spacing_mm:
            volume = with_spacing(volume, spacing_mm, given=True)
        scaled = at_training_scale(volume, self._spec)
        warn_of_domain_shift(scaled, plan, self._spec.ranges)
        return Prepared(name or _name_of(scan, volume), volume, torch.from_numpy(preprocess(scaled, plan)))

    def segment(self, prepared: Prepared) -> Prediction:
        # Memory is given back only after a large scan. Getting it again costs a small one a tenth of its time.
        large = prepared.image.numel() > _CPU_BATCH
        try:
            with torch.no_grad(), using_cores(allowed_cores()), keeping_large_blocks(give_back=large):
                prediction = self._stream(prepared)
        except RuntimeError as error:
            if self._device.type == "cpu" or not is_out_of_memory(error):
                raise
            cause = f"This scan's slab of scores does not fit in the memory of the {self._device.type} device."
            raise InputError(cause, "Free the device, or use --device cpu.", prepared.scan.path) from None
        if not any(prediction.volumes_ml.values()):
            cause = "The mask is empty: the model found no label."
            warn(cause, "Check that the scan suits the model.", prepared.scan.path)
        return prediction

    def _stream(self, prepared: Prepared) -> Prediction:
        """Blend the windows, and take each finished slice back to the scan's grid before the next is computed."""
        plan, scan = self._spec.plan, prepared.scan
        label_map = plan.label_map
        targets = label_map.targets
        labels = np.empty(scan.grid.shape, label_map.written_values.dtype, order="F")
        # The slab rolls along the last axis. A 2D model's slices go there, so that it is one slice deep.
        axis = 2 if plan.slice_axis is None else plan.slice_axis
        canonical = Orientation.of(scan.affine).apply(labels)
        rolled = np.moveaxis(canonical, axis, 2)
        counts = np.zeros(len(label_map.written_values), np.int64)
        channels = {"probabilities": targets.channels, "uncertainty": 1} if self._options.probabilities else {}
        scores = {kind: ScratchMap(scan, count, axis) for kind, count in channels.items()}
        attention: dict[str, ScratchMap] = {}

        passes = MeanOfPasses(self._engines, plan, self._device, tta=self._options.tta)
        shape = rolled.shape
        planes = self._planes(prepared.image, axis, passes)
        for z, (probabilities, *maps) in enumerate(planes_at_slices(planes, prepared.image.shape[1 + axis], shape[2])):
            if scores:
                probabilities = resized(probabilities, shape)
                scores["probabilities"].write(z, probabilities)
                scores["uncertainty"].write(z, entropy(probabilities, targets))
            codes = decide(probabilities, shape, targets)
            rolled[:, :, z] = label_map.written_values[codes].T
            counts += np.bincount(codes.ravel(), minlength=len(counts))
            for site, plane in zip(passes.sites, maps, strict=True):
                if site not in attention:
                    attention[site] = ScratchMap(scan, plane.shape[-1], axis)
                attention[site].write(z, resized(plane, shape))
        del planes  # This frees the slab.

        volumes = self._prune_and_measure(canonical, counts, scan)
        weights = passes.channel_weights()
        return Prediction(prepared.name, scan, scan.with_array(labels), volumes, weights, label_map, scores, attention)

    def _planes(self, image: torch.Tensor, axis: int, passes: MeanOfPasses) -> Iterator[list[torch.Tensor]]:
        """The blended outputs on the working grid, one plane across `axis` at a time."""
        window = list(choose_window(image.shape[1:], self._spec.plan))
        window.append(window.pop(axis))
        batch_size = max(1, (_CPU_BATCH if self._device.type == "cpu" else _GPU_BATCH) // math.prod(window))
        return blended_planes(image.movedim(1 + axis, 3), tuple(window), passes, batch_size)

    def _prune_and_measure(self, canonical: np.ndarray, counts: np.ndarray, scan: Volume) -> dict[str, float]:
        """Keep only the largest part where the model says so, and give each label's volume in ml."""
        label_map = self._spec.plan.label_map
        for label, removed in keep_largest_parts(canonical, label_map, self._spec.largest_part).items():
            code = 1 + label_map.names.index(label)
            share = removed / counts[code]
            if share > _NOTABLE_REMOVAL:
                cause = f"The model keeps only the largest part of label {label}, which removed {share:.0%} of it here."
                warn(cause, "If a scan can hold several, train with training.postprocessing=none.", scan.path)
            counts[code] -= removed
        # Volumes follow the values in the mask, where a region that its inner ones cover has no value of its own.
        written_codes = label_map.encode(label_map.written_values[:, None])[:, 0]
        voxels = counts @ label_map.membership[written_codes]
        return dict(zip(label_map.names, (voxels * scan.grid.voxel_ml).tolist(), strict=True))


def read_model_input(scan: Any, plan: Plan) -> Volume:
    """Read a scan with its channels in the model's order."""
    if isinstance(scan, Mapping):
        given = {str(channel).casefold(): source for channel, source in scan.items()}
        if sorted(given) != sorted(map(str.casefold, plan.channels)):
            raise InputError(
                f"The scan's channels are named {list(scan)}, and the model's {plan.channels}.",
                "Give one scan for each of the model's names, or one scan that holds all its channels.",
            )
        scan = [given[channel.casefold()] for channel in plan.channels]
    volume = read_image(scan if isinstance(scan, list | tuple) and scan else [scan], len(plan.normalization))
    if len(volume.array) != len(plan.normalization):
        names = f" ({', '.join(plan.channels)})" if plan.channels else ""
        raise InputError(
            f"The scan has {len(volume.array)} channel(s), and the model takes {len(plan.normalization)}{names}.",
            "Give the channels that the model was trained on: as one 4D file, as files ending in _0000, _0001, …, "
            "or by name. If files with such numbers are separate cases, pass a pattern such as --image '{case}.png'.",
            volume.path,
        )
    return volume


def _name_of(scan: Any, volume: Volume) -> str:
    """The name that the command line would give the same files."""
    path = volume.path or (scan.get_filename() if hasattr(scan, "get_filename") else None)
    name = case_name(Path(path)).removesuffix("_0000") if path else ""
    return name or "scan"
