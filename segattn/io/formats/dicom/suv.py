"""Body-weight SUV: a PET slice's activity, over the dose that is left at that time for each gram of the patient."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from segattn.errors import InputError, warn
from segattn.io.formats.dicom.header import Attributes

_REMEDY = "Export the series again with that attribute, or convert it to SUV yourself and save it as NIfTI."
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)
# By then a thousandth of the dose is left, so a later time must be a mistake.
_MOST_HALF_LIVES = 10
_WEIGHT_KG, _DOSE_BQ, _HALF_LIFE_S = (0.005, 700), (1e4, 1e11), (1, 1e8)


def suv_factors(slices: Sequence[Attributes]) -> list[float]:
    """For each slice of a PET series, what its rescaled values are multiplied by.

    Raises:
        InputError: An attribute is missing or implausible. The message names it.
    """
    units = {_stated(header, "Units") for header in slices}
    kinds = {header.get("SUVType", "BW") for header in slices}
    if units == {"GML"} and kinds == {"BW"}:
        return [1.0] * len(slices)
    if units != {"BQML"}:
        found = f"SUVType {min(kinds - {'BW'})}" if units == {"GML"} else f"Units {' and '.join(sorted(units))}"
        raise InputError(f"The series has {found}, which gives no body-weight SUV.", "Export it in Bq/ml.")
    if "ATTN" not in slices[0].get("CorrectedImage", "ATTN"):
        warn("The series is not corrected for attenuation, so its SUV is too low.", "Use the corrected series.")
    start = _series_start(slices) if any(each.get("DecayCorrection") == "START" for each in slices) else None
    grams = (1000 * _number(header, "PatientWeight", _WEIGHT_KG, "kg") for header in slices)
    doses = (_number(header, "RadionuclideTotalDose", _DOSE_BQ, "Bq") * _share_left(header, start) for header in slices)
    return [weight / dose for weight, dose in zip(grams, doses, strict=True)]


def _share_left(header: Attributes, start: datetime | None) -> float:
    """How much of the dose is left at the time that a slice's values stand for."""
    correction = _stated(header, "DecayCorrection")
    if correction == "ADMIN":
        return 1
    half_life = _number(header, "RadionuclideHalfLife", _HALF_LIFE_S, "s")
    if correction == "START" and start:
        return 0.5 ** (_seconds_since_injection(header, start, half_life) / half_life)
    if correction != "NONE":
        raise InputError(f"SUV cannot be computed with the DecayCorrection {correction!r}.", _REMEDY)
    if not _fits_study(header):
        raise InputError("AcquisitionDate is of another day than the series and the study.", _REMEDY)
    # The values are the mean over the frame, during which the decay goes on.
    decay = math.log(2) * float(header.get("ActualFrameDuration", 0)) / 1000 / half_life
    mean_over_frame = -math.expm1(-decay) / decay if decay > 0 else 1
    return mean_over_frame * 0.5 ** (
        _seconds_since_injection(header, _moment(header, "Acquisition"), half_life) / half_life
    )


def _series_start(slices: Sequence[Attributes]) -> datetime:
    """A series that was reconstructed later bears that later time, so an earlier acquisition outranks it."""
    acquired = [_moment(each, "Acquisition") for each in slices if "AcquisitionTime" in each and _fits_study(each)]
    if acquired and "SeriesTime" not in slices[0]:
        return min(acquired)
    return min([_moment(slices[0], "Series"), *acquired])


def _fits_study(header: Attributes) -> bool:
    """Whether the acquisition is of the day of its series or its study, and so is no dummy left by anonymising."""
    acquired = _moment(header, "Acquisition")
    near_series = "SeriesTime" not in header or abs(_moment(header, "Series") - acquired) < _DAY / 2
    return near_series or f"{acquired:%Y%m%d}" == header.get("StudyDate")


def _seconds_since_injection(header: Attributes, moment: datetime, half_life: float) -> float:
    longest = timedelta(seconds=_MOST_HALF_LIVES * half_life)
    whole, time = _injection(header), header.get("RadiopharmaceuticalStartTime")
    that_day = _parsed(f"{moment:%Y%m%d}", time, "RadiopharmaceuticalStartTime") if time else whole
    if whole and that_day and timedelta(0) <= moment - whole <= longest:
        if _MINUTE < (whole - that_day) % _DAY < _DAY - _MINUTE:
            raise InputError("RadiopharmaceuticalStartDateTime and RadiopharmaceuticalStartTime disagree.", _REMEDY)
        return (moment - whole).total_seconds()
    # Anonymising shifts some dates and not others. Where a day is enough to lose the dose, the time of day will do.
    if longest > _DAY:
        cause = "RadiopharmaceuticalStartDateTime is missing or does not fit the scan, and this isotope lasts for days."
        raise InputError(cause, _REMEDY)
    if that_day is None or (not time and that_day.time() == datetime.min.time()):
        raise InputError("SUV needs RadiopharmaceuticalStartTime, which the series does not give.", _REMEDY)
    elapsed = (moment - that_day) % _DAY
    if elapsed > longest:
        cause = f"By RadiopharmaceuticalStartTime, the injection came after the scan or {elapsed} before it."
        raise InputError(cause, _REMEDY)
    return elapsed.total_seconds()


def _injection(header: Attributes) -> datetime | None:
    """Its date and time, in the scan's own zone."""
    text = header.get("RadiopharmaceuticalStartDateTime", "")
    if not text[8:]:
        return None
    zones = [re.search(r"([+-])(\d\d)(\d\d)$", each) for each in (text, header.get("TimezoneOffsetFromUTC", ""))]
    minutes = [int(zone[1] + "1") * (60 * int(zone[2]) + int(zone[3])) for zone in zones if zone]
    shift = minutes[1] - minutes[0] if len(minutes) == 2 else 0
    return _parsed(text[:8], text[8:], "RadiopharmaceuticalStartDateTime") + shift * _MINUTE


def _moment(header: Attributes, event: str) -> datetime:
    """The date and time of the "Series" or the "Acquisition". Without its own date, it is the nearest to the series."""
    time = _stated(header, f"{event}Time")
    dates = (header.get(f"{each}Date") for each in (event, "Series", "Acquisition", "Study"))
    moment = _parsed(next(filter(None, dates), "20000101"), time, f"{event}Date and {event}Time")
    if event != "Series" and f"{event}Date" not in header and "SeriesTime" in header:
        moment += _DAY * round((_moment(header, "Series") - moment) / _DAY)
    return moment


def _parsed(date: str, time: str, keywords: str) -> datetime:
    """A time may stop after the hours or the minutes, and have colons. Any zone is left out."""
    found = re.fullmatch(r"(\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d*)?))?)?(?:[+-]\d{4})?", time)
    if not found or not re.fullmatch(r"\d{8}", date):
        raise InputError(f"SUV needs {keywords}, and this is no date or time: {f'{date} {time}'[:40]!r}.", _REMEDY)
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return datetime.strptime(date, "%Y%m%d") + timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _stated(header: Attributes, keyword: str) -> str:
    if keyword not in header:
        raise InputError(f"SUV needs {keyword}, which the series does not give.", _REMEDY)
    return header[keyword]


def _number(header: Attributes, keyword: str, limits: tuple[float, float], unit: str) -> float:
    text = _stated(header, keyword)
    with suppress(ValueError):
        if limits[0] <= float(text) <= limits[1]:
            return float(text)
    raise InputError(f"SUV needs {keyword} in {unit}, and the series gives {text[:20]!r}.", _REMEDY)
