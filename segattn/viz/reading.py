"""From the arguments of `figure` and `view` to the layers of a case."""

from typing import TYPE_CHECKING, Any

from segattn.errors import AnyPath, InputError, require_index, warn
from segattn.io import read_volume
from segattn.viz.case import CaseLayers
from segattn.viz.masks import MaskReader, frame_of
from segattn.volumes.sizes import SizeOption, size_option, with_spacing

if TYPE_CHECKING:
    from segattn.inference.model import Model
    from segattn.inference.prediction import Prediction


def read_case(
    subject: Any,
    mask: Any,
    reference: Any,
    model: "AnyPath | Model | None",
    spacing_mm: SizeOption,
    frame: int | None = None,
) -> CaseLayers:
    size = size_option(spacing_mm)
    # A prediction is known by an attribute, since importing its class would load torch for a bare scan too.
    if hasattr(subject, "channel_weights"):
        if size:
            raise InputError("A prediction keeps the size that it was made at.", "Give `spacing_mm` to `predict`.")
        if mask is not None or model is not None:
            raise InputError("A prediction has its own mask and model.", "Give the other mask as `reference`.")
        if frame is None and subject.frames:
            warn("This is a series, of which the first frame is shown.", "For another, give `frame`.")
            frame = 0
        frames = subject.frames or [subject]
        require_index("frame", frame or 0, len(frames))
        return _predicted_case(frames[frame or 0], reference, frame)
    if frame is not None:
        subject = frame_of(read_volume(subject), frame)
    loaded = None if model is None else _loaded(model)
    if loaded and mask is None:
        return _predicted_case(_predict(loaded, subject, spacing_mm), reference, frame)
    scan = read_volume(subject)
    scan = with_spacing(scan, size, given=True) if size else scan
    labels, colours = (loaded.plan.label_map, loaded._spec.colours) if loaded else (None, {})
    reader = MaskReader(scan, labels, colours, frame)
    sources = {"mask": mask, "reference": reference}
    masks = {role: reader.read(source, role) for role, source in sources.items() if source is not None}
    return CaseLayers(scan, reader.labels, masks, colours=reader.colours)


def _predicted_case(prediction: "Prediction", reference: Any, frame: int | None) -> CaseLayers:
    reader = MaskReader(prediction.scan, prediction._label_map, prediction._styles.colours, frame)
    masks = {"prediction": prediction._values().array[0]}
    if reference is not None:
        masks["reference"] = reader.read(reference, "reference")
    maps = {site: volume.array for site, volume in prediction.attention.items()}
    return CaseLayers(prediction.scan, reader.labels, masks, maps, prediction.channel_weights, reader.colours)


def _loaded(model: "AnyPath | Model") -> "Model":
    from segattn.inference.model import Model, load_model

    return model if isinstance(model, Model) else load_model(model)


def _predict(model: "Model", scan: Any, spacing_mm: SizeOption) -> "Prediction":
    from segattn.networks.sites import gate_sites

    return model.predict(scan, attention=bool(gate_sites(model.network)), spacing_mm=spacing_mm)
