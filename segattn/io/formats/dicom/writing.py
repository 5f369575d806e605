"""What the writers of SEG and RTSTRUCT share: text that DICOM can hold, and the attributes of a new series."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.uid import generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from segattn import __version__
from segattn.errors import warn
from segattn.io.formats.dicom.source_series import SourceSeries
from segattn.volumes.structures import Code

MAKER = "segattn"
UNAPPROVED = "segattn: automatic, unapproved"
# Viewers list series by number, and scanners keep to low ones.
SERIES_NUMBER = 9000
_NAME_BYTES, _DESCRIPTION_BYTES, _CODE_BYTES = 64, 1024, 16
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def item(**attributes: Any) -> Dataset:
    """A dataset, such as an item of a sequence, with these attributes."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code_item(code: Code) -> Dataset:
    keyword = "CodeValue" if len(code.value) <= _CODE_BYTES else "LongCodeValue"
    return item(**{keyword: code.value}, CodingSchemeDesignator=code.scheme, CodeMeaning=_as_name(code.meaning))


def dicom_names(names: Sequence[str]) -> list[str]:
    """The names as DICOM allows them: short, without backslashes, and no two alike in any letter case."""
    fitting: dict[str, str] = {}
    for name in names:
        candidates = (_as_name(name, f" ({number})" if number > 1 else "") for number in count(1))
        chosen = next(candidate for candidate in candidates if candidate.casefold() not in fitting)
        fitting[chosen.casefold()] = chosen
        if chosen != name:
            cause = f"The structure {name!r} is written as {chosen!r}."
            warn(cause, f"DICOM needs distinct names of up to {_NAME_BYTES} bytes, without backslashes.")
    return list(fitting.values())


def dicom_description(text: str) -> str:
    return _shortened(text, _DESCRIPTION_BYTES)


def save_as_new_series(path: Path, dataset: Dataset, series: SourceSeries) -> None:
    """Write a dataset as the only object of a new series in the study of `series`."""
    now = datetime.now()
    dataset.update(series.patient_and_study())
    dataset.SeriesInstanceUID = generate_uid(None)
    dataset.SeriesNumber = SERIES_NUMBER
    dataset.SeriesDescription = UNAPPROVED
    dataset.SOPInstanceUID = generate_uid(None)
    dataset.InstanceNumber = 1
    dataset.SeriesDate = dataset.InstanceCreationDate = f"{now:%Y%m%d}"
    dataset.SeriesTime = dataset.InstanceCreationTime = f"{now:%H%M%S}"
    dataset.Manufacturer = dataset.ManufacturerModelName = MAKER
    dataset.SoftwareVersions = __version__
    dataset.SpecificCharacterSet = _character_set(dataset)
    dataset.save_as(path, enforce_file_format=True)


def _character_set(dataset: Dataset) -> str:
    """Latin-1 if it serves, since older planning systems read nothing else, and otherwise UTF-8."""
    return "ISO_IR 100" if all(ord(letter) < 256 for text in _texts(dataset) for letter in text) else "ISO_IR 192"


def _texts(dataset: Dataset) -> Iterator[str]:
    """Unlike `iterall`, this leaves the points of contours as they are encoded."""
    for element in dataset.elements():
        if element.VR == "SQ":
            yield from (text for part in dataset[element.tag].value for text in _texts(part))
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            yield str(element.value)


def _as_name(text: str, ending: str = "") -> str:
    # A backslash would part the name into several values.
    return (_shortened(text.replace("\\", "/"), _NAME_BYTES - len(ending)) or "unnamed") + ending


def _shortened(text: str, most_bytes: int) -> str:
    encoded = _CONTROL_CHARACTERS.sub(" ", text).strip().encode(errors="replace")
    return encoded[:most_bytes].decode(errors="ignore").rstrip()
