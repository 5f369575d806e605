"""A model's labels as named structures, with the colours and codes that the model records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from segattn.config.label_styles import LabelCode
from segattn.volumes.colours import label_colours, parse_colour
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.structures import Code, Structure


@dataclass(frozen=True)
class LabelStyles:
    """The settings `colours` and `codes`. A label that they leave out gets a default colour, and no code."""

    colours: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, LabelCode] = field(default_factory=dict)

    def label_colours(self, labels: LabelMap) -> dict[str, str]:
        """By name, each label's colour, such as "#ff8800"."""
        return dict(zip(labels.names, label_colours(labels, self.colours), strict=True))

    def structures(self, labels: LabelMap, masks: Mapping[str, Volume]) -> list[Structure]:
        """A structure for each label. It takes its mask from `masks` only when it is asked for it."""
        colours = map(parse_colour, label_colours(labels, self.colours))
        codes = {name: Code(code.scheme, code.value, code.meaning) for name, code in self.codes.items()}
        values = labels.written_values[1:].tolist()
        return [
            Structure(name, partial(masks.__getitem__, name), value, colour, codes.get(name))
            for name, value, colour in zip(labels.names, values, colours, strict=True)
        ]
