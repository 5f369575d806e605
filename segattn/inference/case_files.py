"""The files that a prediction becomes, and the ledger's note that they are complete."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segattn.data.case_names import folded, safe_name
from segattn.errors import InputError
from segattn.inference.measuring import volume_rows
from segattn.inference.prediction_folder import LABEL_MASKS, PredictionFolder
from segattn.inference.resuming import Origin, record_complete
from segattn.io import holds_structures, write_channels, write_structures, write_volume
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.runtime.outputs import json_text

if TYPE_CHECKING:
    from segattn.inference.prediction import Prediction

# They would show three frames as the colours of one.
_PICTURES = (".png", ".tif", ".tiff")


def write_prediction(prediction: "Prediction", folder: PredictionFolder, mask: str, origin: Origin) -> None:
    """Write a case. Its mask appears last, and is then recorded as complete."""
    name, frames = prediction.name, prediction.frames
    if len(frames) > 1 and Path(mask).suffix in _PICTURES:
        raise InputError(f"A picture cannot hold {len(frames)} frames.", "Use --format nifti.", folder.root / mask)
    if len(frames) > 1 and holds_structures(mask):
        raise InputError(f"This format cannot hold {len(frames)} frames.", "Use --format nifti.", folder.root / mask)
    with refusing_lack_of_memory("write this scan's results", prediction.scan.path), folder.write(mask) as partial_mask:
        # The mask is the one file that its format can refuse, so nothing else is touched until it is written.
        _write_mask(partial_mask, prediction)
        folder.clear(*folder.outputs(name, mask))
        for number, frame in enumerate(frames or [prediction]):
            _write_maps(frame, folder, f"{name}/frame{number:03}" if len(frames) > 1 else name)
    rows = [
        row
        for number, frame in enumerate(frames or [prediction])
        for row in volume_rows(frame.volumes_ml, frame._label_map, frame.scan, number if frames else None)
    ]
    record_complete(folder, name, mask, origin, rows, prediction._review)


def _write_mask(path: Path, prediction: "Prediction") -> None:
    if holds_structures(path.name):
        structures = prediction._styles.structures(prediction._label_map, prediction.masks)
        write_structures(path, structures, prediction.scan)
    else:
        write_volume(path, prediction.labels)


def _write_maps(prediction: "Prediction", folder: PredictionFolder, name: str) -> None:
    maps = {f"{kind}/{name}.nii.gz": scratch for kind, scratch in prediction._scores.items()}
    maps |= {f"attention/{name}/{site}.nii.gz": scratch for site, scratch in prediction._attention.items()}
    for file, scratch in maps.items():
        with folder.write(file) as path:
            write_channels(path, scratch, prediction.scan)
    if prediction._label_map.overlapping:
        for label, file in _file_names(prediction.masks).items():
            with folder.write(f"{LABEL_MASKS}/{name}/{file}.nii.gz") as path:
                write_volume(path, prediction.masks[label])
    if prediction.channel_weights:
        folder.write_text(f"attention/{name}/channels.json", json_text(_weights_json(prediction.channel_weights)))


def _file_names(labels: Iterable[str]) -> dict[str, str]:
    """For each label a file name that is safe, and that no file system takes for another's."""
    names: dict[str, str] = {}
    for label in labels:
        taken = set(map(folded, names.values()))
        candidates = (safe_name(label) + (f"_{number}" if number > 1 else "") for number in count(1))
        names[label] = next(name for name in candidates if folded(name) not in taken)
    return names


def _weights_json(channel_weights: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        site: {
            name: {"kind": w.kind, "mean": w.mean.tolist(), "std": w.std.tolist(), "labels": list(w.labels)}
            for name, w in weights.items()
        }
        for site, weights in channel_weights.items()
    }
