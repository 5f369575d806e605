"""The result of predicting one scan, and the files that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segattn.errors import AnyPath, InputError
from segattn.inference.averaging import ChannelWeights
from segattn.inference.model_folder import results_folder
from segattn.inference.scratch import ScratchMap
from segattn.io import FORMATS, output_suffix, write_channels, write_volume
from segattn.runtime.outputs import OutputFolder, csv_text, json_text
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap

VOLUMES = "volumes.csv"


@dataclass(frozen=True, eq=False)
class Prediction:
    """Labels, and whatever else was asked for, on the scan's own grid. Maps stay on disk until they are read.

    Attributes:
        name: The case's name, which its files take.
        scan: The scan that was predicted.
        labels: One channel of the label values that the model was trained on.
        volumes_ml: Each label's volume, by name. A region includes those nested in it.
        channel_weights: By site and then by map name, the weights that do not vary with position.

    Example:
        >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz", probabilities=True)
        >>> list(prediction.volumes_ml) == list(prediction.label_names.values())
        True
        >>> prediction.uncertainty.array.shape == prediction.labels.array.shape
        True
    """

    name: str
    scan: Volume = field(repr=False)
    labels: Volume = field(repr=False)
    volumes_ml: Mapping[str, float]
    channel_weights: Mapping[str, Mapping[str, ChannelWeights]] = field(repr=False)
    _label_map: LabelMap = field(repr=False)
    _scores: Mapping[str, ScratchMap] = field(repr=False)
    _attention: Mapping[str, ScratchMap] = field(repr=False)

    @property
    def label_names(self) -> dict[int, str]:
        """The name of each value that `labels` can hold, apart from the background."""
        labels = self._label_map
        return {int(labels.written_values[index + 1]): labels.names[index] for index in labels.painting_order}

    @property
    def attention(self) -> dict[str, Volume]:
        """By site, each spatial map, with a channel for each head."""
        return {site: scratch.volume() for site, scratch in self._attention.items()}

    @property
    def probabilities(self) -> Volume | None:
        """A channel for the background and then each label; with nested regions, one for each region."""
        return self._scores["probabilities"].volume() if self._scores else None

    @property
    def uncertainty(self) -> Volume | None:
        """The entropy of the probabilities, in nats."""
        return self._scores["uncertainty"].volume() if self._scores else None

    def save(self, out: AnyPath, *, format: str | None = None, overwrite: bool = False) -> Path:
        """Write the files that `segattn predict` writes: the mask, any maps, and the table of volumes.

        Args:
            out: The folder.
            format: The mask's format. By default it follows the scan's.
            overwrite: Replace this case's earlier outputs.

        Returns:
            The path of the mask.

        Raises:
            InputError: The case has outputs there and `overwrite` is not set, the folder is a model folder, the
                case's name cannot be a file name, or the format is unknown or cannot hold the mask.

        Example:
            >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz")
            >>> prediction.save("masks").name
            'scan.nii.gz'
        """
        folder = results_folder(out)
        mask = self.name + output_suffix(self.scan, format)
        folder.claim(*case_outputs(folder, self.name, mask), overwrite=overwrite)
        folder.claim(VOLUMES, overwrite=True)
        write_prediction(self, folder, mask)
        write_volumes(folder)
        return folder.root / mask


def case_outputs(folder: OutputFolder, name: str, mask: str) -> list[str]:
    """The files and folders that a case may write, and its earlier mask if that had another format."""
    if Path(name).name != name or name.startswith(".") or "\\" in name or not name:
        raise InputError(f"The case name {name!r} cannot be a file name.", "Give one without slashes or a leading dot.")
    masks = [name + output_suffix(name, format) for format in FORMATS]
    earlier = filter(folder.notes.get, masks)
    return [*{mask, *earlier}, f"probabilities/{name}.nii.gz", f"uncertainty/{name}.nii.gz", f"attention/{name}"]


def write_prediction(prediction: Prediction, folder: OutputFolder, mask: str, key: str | None = None) -> None:
    """Write a case. Its mask appears last, and is then recorded as complete under `key`."""
    name = prediction.name
    maps = {f"{kind}/{name}.nii.gz": scratch for kind, scratch in prediction._scores.items()}
    maps |= {f"attention/{name}/{site}.nii.gz": scratch for site, scratch in prediction._attention.items()}
    with folder.write(mask) as partial_mask:
        # The mask is the one file that its format can refuse, so nothing else is touched until it is written.
        write_volume(partial_mask, prediction.labels)
        folder.clear(*case_outputs(folder, name, mask))
        for file, scratch in maps.items():
            with folder.write(file) as path:
                write_channels(path, scratch, prediction.scan)
        if prediction.channel_weights:
            folder.write_text(f"attention/{name}/channels.json", json_text(_weights_json(prediction)))
    values = prediction._label_map.written_values[1:].tolist()
    volumes = [[value, *volume] for value, volume in zip(values, prediction.volumes_ml.items(), strict=True)]
    files = folder.existing(*case_outputs(folder, name, mask))
    folder.record(mask, {"case": name, "key": key, "volumes": volumes, "files": files})


def write_volumes(folder: OutputFolder) -> None:
    """Write the table of every complete case in the folder, whichever call predicted it."""
    notes = [note for file, note in sorted(folder.notes.items()) if note and folder.existing(file)]
    cases = {note["case"]: note["volumes"] for note in notes}
    rows = [[case, value, label, round(ml, 6)] for case, volumes in cases.items() for value, label, ml in volumes]
    if cases:
        folder.write_text(VOLUMES, csv_text(["case", "label", "name", "volume_ml"], rows))


def _weights_json(prediction: Prediction) -> dict[str, Any]:
    return {
        site: {
            name: {"kind": w.kind, "mean": w.mean.tolist(), "std": w.std.tolist(), "labels": list(w.labels)}
            for name, w in weights.items()
        }
        for site, weights in prediction.channel_weights.items()
    }
