"""Predicting scans with one model and one set of options. What the scans share is set up once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch

from segattn.data.nnunet_resampling import spacings, thick_axis
from segattn.data.preprocess import WHOLE, preprocess, resample_on_host, seen_box
from segattn.errors import InputError, gathered_warnings, warn, without_warnings
from segattn.inference.averaging import MeanOfPasses, activated
from segattn.inference.confidence import Confidence
from segattn.inference.covering import CPU_BATCH, Covering
from segattn.inference.device_resampling import resample_on_device
from segattn.inference.domain_shift import warn_of_domain_shift
from segattn.inference.engines import ENGINES, Engine, Pass
from segattn.inference.folding import folded
from segattn.inference.measuring import label_volumes_ml
from segattn.inference.model_folder import ModelSpec, weights_digest
from segattn.inference.model_input import default_name, read_model_input, split_frames
from segattn.inference.options import PredictOptions
from segattn.inference.postprocessing import keep_largest_parts
from segattn.inference.prediction import Prediction
from segattn.inference.quantization import InputRanges, measure_ranges, quantized, telling_patches
from segattn.inference.restore import decide, entropy, planes_at_slices, planes_of_nearest, resized
from segattn.inference.review import Reviewer, warn_of_doubt, worst_frame
from segattn.inference.scale import at_training_scale
from segattn.inference.scratch import ScratchFile, ScratchMap
from segattn.inference.tiling import Windows, rolling_axis
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import require_gates
from segattn.runtime.allocator import keeping_large_blocks
from segattn.runtime.cores import allowed_cores
from segattn.runtime.devices import autocast, compute_dtype, is_out_of_memory, refusing_full_device, using_cores
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.volumes.geometry import Box, Orientation, Shape, Volume
from segattn.volumes.sizes import VoxelSize
from segattn.volumes.splines import nearest_voxels

_NOTABLE_REMOVAL = 0.2


@dataclass(frozen=True)
class NetworkInput:
    """A frame as the network takes it.

    Attributes:
        image: Floats (C, x, y, z).
        box: The part of the canonical scan that it shows.
        thick_axis: The axis along which results return to the scan without interpolation, if there is one.
    """

    image: torch.Tensor
    box: Box = WHOLE
    thick_axis: int | None = None


@dataclass(frozen=True)
class Prepared:
    """A scan, its frames at the scale of the model's plan, and the first of them as the network takes it.

    `shifts` says how the scan lies outside the ranges of the training scans, if it does.
    """

    name: str
    scan: Volume
    scaled_frames: list[Volume]
    first: NetworkInput
    shifts: tuple[str, ...] = ()


class Predictor:
    """Works on a copy of the network. `prepare` may run in another thread than `segment`.

    Attributes:
        model_id: A short hash that tells the model from others.
        recipe: A text that tells the model and the options from others.
    """

    def __init__(self, spec: ModelSpec, network: torch.nn.Module, options: PredictOptions) -> None:
        options.check()
        if options.attention:
            require_gates(network)
        if options.tta and not spec.plan.patch_mirror_axes:
            warn("This model was trained without mirroring, so mirror TTA changes nothing.", severity="note")
        self._spec, self._options = spec, options
        self._windows = spec.windows if options.windows == "auto" else Windows()
        # Both leave out the defaults, so that a release which adds a field or an option still knows these masks.
        model = weights_digest(network) + spec.model_dump_json(exclude_defaults=True)
        self.recipe = f"{model}{sorted(vars(options).items() - vars(PredictOptions()).items())}"
        self.model_id = hashlib.sha256(model.encode()).hexdigest()[:12]
        self._device = next(network.parameters()).device if options.engine == "torch" else torch.device("cpu")
        with refusing_full_device("The model"):
            self._network = folded(network).to(self._device)
        is_int8 = options.precision == "int8"
        self._dtype = compute_dtype(self._device, "auto" if is_int8 else options.precision)
        ranges = spec.input_ranges if is_int8 else {}
        self._engines = {} if is_int8 and not ranges else self._new_engines(ranges)

    def warm_up(self) -> None:
        with torch.no_grad():
            for engine in self._engines.values():
                engine.warm_up()

    def prepare(self, scan: Any, name: str | None = None, spacing_mm: VoxelSize | None = None) -> Prepared:
        plan = self._spec.plan
        volume = read_model_input(scan, plan, spacing_mm, frames=self._options.frames)
        frames = split_frames(at_training_scale(volume, self._spec), plan)
        with refusing_lack_of_memory("prepare this scan", volume.path), gathered_warnings(merge=False) as shifts:
            warn_of_domain_shift(frames[0], plan, self._spec.ranges)
        causes = tuple(shift.cause for shift in shifts)
        return Prepared(name or default_name(scan, volume), volume, frames, self._preprocess(frames[0]), causes)

    def segment(self, prepared: Prepared) -> Prediction:
        # Memory is given back only after a large scan. Getting it again costs a small one a tenth of its time.
        large = prepared.first.image.numel() > CPU_BATCH
        with (
            self._naming_failures(prepared.scan),
            torch.no_grad(),
            using_cores(allowed_cores()),
            keeping_large_blocks(give_back=large),
        ):
            prediction = self._reviewed(self._frame_by_frame(prepared), prepared)
        if not any(prediction.volumes_ml.values()):
            cause = "The mask is empty: the model found no label."
            warn(cause, "Check that the scan suits the model.", prepared.scan.path)
        elif prediction._review.is_alarming and self._spec.typical and not prepared.shifts:
            warn_of_doubt(prepared.scan)
        frames = tuple(replace(frame, _styles=self._spec.styles) for frame in prediction.frames)
        return replace(prediction, frames=frames, _styles=self._spec.styles)

    def working_mask(self, image: np.ndarray) -> np.ndarray:
        """The mask of an image (C, x, y, z) that is preprocessed already, on that image's own grid."""
        scan = Volume(image, np.diag([*self._spec.plan.spacing_mm, 1]))
        with without_warnings():
            return self.segment(Prepared("", scan, [scan], NetworkInput(torch.from_numpy(image))))._values().array[0]

    def _new_engines(self, ranges: InputRanges) -> dict[str, Engine]:
        """An engine for each fold. The convolutions that have a range run in int8."""
        whole = quantized(self._network, ranges) if ranges else self._network
        folds = {f".{name}": fold for name, fold in whole.items()} if isinstance(whole, Ensemble) else {"": whole}
        passes = {suffix: Pass(fold, attention=self._options.attention).eval() for suffix, fold in folds.items()}
        return {suffix: ENGINES[self._options.engine](module, self._dtype) for suffix, module in passes.items()}

    def _engines_for(self, image: torch.Tensor) -> dict[str, Engine]:
        """A model without ranges gets them from each scan, so that no mask depends on the other scans of its batch."""
        if self._engines:
            return self._engines
        with autocast(self._device, self._dtype):
            return self._new_engines(measure_ranges(self._network, telling_patches(image, self._spec.plan)))

    def _preprocess(self, frame: Volume) -> NetworkInput:
        plan = self._spec.plan
        on_gpu = self._device.type == "cuda"
        resample = partial(resample_on_device, device=self._device) if on_gpu else resample_on_host
        image = torch.from_numpy(preprocess(frame, plan, resample))
        if not plan.nnunet:
            return NetworkInput(image)
        own_mm, working_mm = spacings(frame.canonical().grid, plan)
        return NetworkInput(image, seen_box(frame, plan), thick_axis(plan.nnunet, working_mm, own_mm))

    @contextmanager
    def _naming_failures(self, scan: Volume) -> Iterator[None]:
        """Refuse the scan if memory or an engine fails on it, so that a batch can go on."""
        try:
            with (
                refusing_lack_of_memory("run the network on this scan", scan.path),
                refusing_full_device("One window of this scan"),
            ):
                yield
        except InputError as error:
            error.problem = replace(error.problem, file=error.problem.file or str(scan.path or ""))
            error.args = (str(error.problem),)
            raise

    def _frame_by_frame(self, prepared: Prepared) -> Prediction:
        """Only one frame at a time is resampled and goes through the network."""
        plan, name, series = self._spec.plan, prepared.name, prepared.scan
        label_map = plan.label_map
        scans = split_frames(series, plan)
        stored = np.full((*series.grid.shape, len(scans)), label_map.background[0], label_map.value_type, order="F")
        labels = np.moveaxis(stored, 3, 0)
        scratch = ScratchFile()
        frames = [self._frame(name, scans[0], prepared.first, labels[0], scratch)]
        for scan, scaled, mask in zip(scans[1:], prepared.scaled_frames[1:], labels[1:], strict=True):
            frames.append(self._frame(name, scan, self._preprocess(scaled), mask, scratch))
        if len(frames) == 1:
            return replace(frames[0], frames=tuple(frames)) if self._options.frames else frames[0]
        volumes = {label: fmean(frame.volumes_ml[label] for frame in frames) for label in label_map.names}
        mask = series.with_array(labels)
        whole = Prediction(name, series, mask, volumes, {}, label_map, {}, {}, self.model_id, tuple(frames))
        return whole._with_values(mask)

    def _reviewed(self, prediction: Prediction, prepared: Prepared) -> Prediction:
        reviewer, voxel_ml = Reviewer(self._spec, prepared.shifts), prepared.scan.grid.voxel_ml
        frames = []
        for frame, scaled in zip(prediction.frames or [prediction], prepared.scaled_frames, strict=True):
            voxels = {name: round(ml / voxel_ml) for name, ml in frame.volumes_ml.items()}
            review = reviewer.review(scaled, frame._values().array[0], voxels, frame._expected_dice, frame._removals)
            frames.append(replace(frame, _review=review))
        review = worst_frame([frame._review for frame in frames]) if len(frames) > 1 else frames[0]._review
        return replace(prediction, _review=review, frames=tuple(frames) if prediction.frames else ())

    def _frame(self, name: str, scan: Volume, given: NetworkInput, labels: np.ndarray, file: ScratchFile) -> Prediction:
        """Keep the slab on the network's device. If memory runs out there, start again with the slab on the host."""
        try:
            return self._stream(name, scan, given, labels, file, self._device)
        except RuntimeError as error:
            if self._device.type == "cpu" or not is_out_of_memory(error):
                raise
        # Only here is the first try's memory free, since the error held on to it.
        labels[...] = self._spec.plan.label_map.background[0]
        prediction = self._stream(name, scan, given, labels, file, torch.device("cpu"))
        cause = f"The slab of scores does not fit on the {self._device.type} device, so the slower host held it."
        warn(cause, file=scan.path, severity="note")
        return prediction

    def _stream(
        self, name: str, scan: Volume, given: NetworkInput, labels: np.ndarray, file: ScratchFile, device: torch.device
    ) -> Prediction:
        """Blend the windows, and take each finished slice back to the scan's grid before the next is computed."""
        plan, image = self._spec.plan, given.image
        label_map = plan.label_map
        targets = label_map.targets
        canonical = Orientation.of(scan.affine).apply(labels)
        seen = canonical[given.box]
        axis = rolling_axis(tuple(map(max, seen.shape, image.shape[1:])), plan)
        order = [*(other for other in range(3) if other != axis), axis]
        rolled, rolled_box = seen.transpose(order), tuple(given.box[each] for each in order)
        background = 0 if targets.regions else [1] + [0] * (targets.channels - 1)
        counts = np.zeros(len(label_map.written_values), np.int64)
        channels = {"probabilities": targets.channels, "uncertainty": 1} if self._options.probabilities else {}
        scores = {kind: ScratchMap(scan, count, axis, file) for kind, count in channels.items()}
        attention: dict[str, ScratchMap] = {}

        passes = MeanOfPasses(self._engines_for(image), plan, self._device, tta=self._options.tta)
        shape, attending = rolled.shape, self._options.attention
        covering = Covering(plan, self._windows, passes, axis, device)
        confidence = Confidence(targets, logits=plan.blends_logits)
        planes = confidence.watching(covering.planes(image, with_maps=bool(scores) or attending))
        for z, (deciding, *outputs) in enumerate(self._at_slices(planes, given, seen.shape, order)):
            if scores:
                probabilities = resized(outputs[0], shape)
                probabilities = activated(probabilities.clone(), targets) if plan.blends_logits else probabilities
                scores["probabilities"].write_part(z, probabilities, rolled_box, background)
                scores["uncertainty"].write_part(z, entropy(probabilities, targets), rolled_box)
            box, codes = decide(deciding, shape, targets, logits=plan.blends_logits)
            rolled[:, :, z].T[box] = label_map.decode(codes)
            counts += label_map.count(codes)
            for site, plane in zip(passes.sites, outputs[1:], strict=True):
                if site not in attention:
                    attention[site] = ScratchMap(scan, plane.shape[-1], axis, file)
                attention[site].write_part(z, resized(plane, shape), rolled_box)
        del planes  # This frees the slab.

        removals = self._prune(canonical, counts, scan)
        volumes = label_volumes_ml(counts, label_map, scan.grid)
        weights = passes.channel_weights()
        mask = scan.with_array(labels)
        prediction = Prediction(name, scan, mask, volumes, weights, label_map, scores, attention, self.model_id)
        return replace(prediction._with_values(mask), _expected_dice=confidence.expected_dice(), _removals=removals)

    def _at_slices(
        self, planes: Iterator[list[torch.Tensor]], given: NetworkInput, shape: Shape, order: list[int]
    ) -> Iterator[list[torch.Tensor]]:
        """The planes at the slices of the scan's box, which has this canonical shape. They roll along `order[2]`."""
        working, thick, rules = list(given.image.shape[1:]), given.thick_axis, self._spec.plan.nnunet
        if rules and thick is not None:
            voxels = nearest_voxels(working[thick], shape[thick], reverse=thick in rules.reversed_axes)
            planes, working[thick] = planes_of_nearest(planes, order.index(thick), voxels), shape[thick]
        return planes_at_slices(planes, working[order[2]], shape[order[2]])

    def _prune(self, canonical: np.ndarray, counts: np.ndarray, scan: Volume) -> tuple[str, ...]:
        """Keep only the largest part where the model says so, and lower the counts. Say where much was removed."""
        label_map, causes = self._spec.plan.label_map, []
        for label, removed in keep_largest_parts(canonical, label_map, self._spec.largest_part).items():
            code = 1 + label_map.names.index(label)
            share = removed / counts[code]
            if share > _NOTABLE_REMOVAL:
                cause = f"The model keeps only the largest part of label {label}, which removed {share:.0%} of it here."
                warn(cause, "If a scan can hold several, train with training.postprocessing=none.", scan.path)
                causes.append(cause)
            counts[code] -= removed
        return tuple(causes)
