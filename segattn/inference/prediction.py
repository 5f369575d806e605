"""The result of predicting one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from segattn.errors import AnyPath
from segattn.inference.averaging import ChannelWeights
from segattn.inference.case_files import write_prediction
from segattn.inference.label_masks import LabelMasks
from segattn.inference.label_styles import LabelStyles
from segattn.inference.measuring import label_areas_mm2
from segattn.inference.prediction_folder import PredictionFolder
from segattn.inference.resuming import Origin
from segattn.inference.review import Review
from segattn.inference.scratch import ScratchMap
from segattn.io import output_suffix, require_writable
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap


@dataclass(frozen=True, eq=False)
class Prediction:
    """Labels, and whatever else was asked for, on the scan's own grid. Maps stay on disk until they are read.

    Attributes:
        name: The case's name, which its files take.
        scan: The scan that was predicted.
        labels: The label values that the model was trained on, in one channel. A series has one for each frame.
            Where labels overlap, only `masks` has each of them whole.
        volumes_ml: Each label's volume, by name. A region includes those nested in it. A series gives the mean over
            its frames.
        channel_weights: By site and then by map name, the weights that do not vary with position.
        frames: With `frames=True`, the prediction of each frame, which has that frame's volumes and maps.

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
    _model_id: str = field(default="", repr=False)
    frames: Sequence["Prediction"] = field(default=(), repr=False)
    _whole: Volume | None = field(default=None, repr=False)
    _styles: LabelStyles = field(default_factory=LabelStyles, repr=False)
    _expected_dice: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    _removals: tuple[str, ...] = field(default=(), repr=False)
    _review: Review = field(default=Review(0), repr=False)

    @property
    def concern(self) -> float:
        """From 0 to 1, where higher is likelier to be wrong. A series has that of its most doubtful frame."""
        return self._review.concern

    @property
    def reasons(self) -> tuple[str, ...]:
        """What raised the concern, as sentences. There are none if nothing stands out."""
        return self._review.reasons

    @property
    def calibrated(self) -> bool:
        """Whether the scan's size is known. If it is not, a pixel counts as 1 mm wide in the volumes and areas."""
        return self.scan.calibrated

    @property
    def areas_mm2(self) -> dict[str, float] | None:
        """Each label's area, by name, if the scan is a single slice."""
        return label_areas_mm2(self.volumes_ml, self.scan.grid)

    @property
    def label_names(self) -> dict[int, str]:
        """The name of each value that `labels` can hold, apart from the background."""
        return self._label_map.value_names

    @property
    def masks(self) -> Mapping[str, Volume]:
        """Each label's own mask, as booleans, by name. A region includes those nested in it."""
        return LabelMasks(self._values(), self._label_map)

    def _values(self) -> Volume:
        """The mask values that are scored and drawn. Unlike `labels`, they keep the overlaps."""
        return self._whole or self.labels

    def _with_values(self, values: Volume) -> "Prediction":
        whole = values if self._label_map.overlapping else None
        return replace(self, labels=self._label_map.flatten(values), _whole=whole)

    @property
    def attention(self) -> dict[str, Volume]:
        """By site, each spatial map, with a channel for each head."""
        return {site: scratch.volume() for site, scratch in self._attention.items()}

    @property
    def probabilities(self) -> Volume | None:
        """A channel for the background and then each label; nested or overlapping labels have only their own."""
        return self._scores["probabilities"].volume() if self._scores else None

    @property
    def uncertainty(self) -> Volume | None:
        """The entropy of the probabilities, in nats."""
        return self._scores["uncertainty"].volume() if self._scores else None

    def save(self, out: AnyPath, *, format: str | None = None, overwrite: bool = False) -> Path:
        """Write the files that `segattn predict` writes: the mask, any maps, and the tables of volumes and review.

        Args:
            out: The folder.
            format: The mask's format, such as "nrrd", "slicer", "seg" or "rtstruct". By default it follows the scan's.
            overwrite: Replace this case's earlier outputs.

        Returns:
            The path of the mask.

        Raises:
            InputError: The case has outputs there and `overwrite` is not set, the folder is a model folder or
                another model is predicting into it, the case's name cannot be a file name, or the format is unknown
                or cannot hold the mask.

        Example:
            >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz")
            >>> prediction.save("masks").name
            'scan.nii.gz'
        """
        folder = PredictionFolder(out, self._model_id)
        mask = self.name + output_suffix(self.scan, format)
        require_writable(Path(mask), self.scan)
        with folder.joined(folder.outputs(self.name, mask), overwrite=overwrite), folder.holding(self.name, wait=True):
            # Another command may have written the case while this one waited for it.
            folder.claim(*folder.outputs(self.name, mask), overwrite=overwrite)
            write_prediction(self, folder, mask, Origin())
        return folder.root / mask
