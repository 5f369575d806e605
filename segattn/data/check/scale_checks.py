"""Cases whose numbers are in other units than they seem: the size of their voxels, or their intensities."""

from collections.abc import Iterator, Sequence
from statistics import median

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary
from segattn.errors import Problem
from segattn.volumes.hounsfield import odd_scales
from segattn.volumes.units import length_unit

# No protocol varies this much, but a header in the wrong unit does.
_ODD_SPACING_FACTOR = 20
# Electron microscopy of tissue has pixels of 2 nm or more, and shows at least a micrometre.
_FINEST_MM, _NARROWEST_MM = 1.9e-6, 1e-3
# The coarsest scans of a body, in nuclear medicine, stay far below this.
_COARSEST_MM = 50

# For each scale of intensities, what is said of a scan that has it.
_SCALES = {
    "hu": "are in Hounsfield units (HU)",
    "offset": "seem to be offset from HU by about 1024",
    "windowed": "seem to be windowed or rescaled, and are not in HU",
    "other": "are not in HU, and may be of another modality such as MR",
}
_REMEDIES = {
    "hu": "Store all scans in HU, by subtracting the offset from the others.",
    "offset": "Subtract the offset, or convert the scan again with its rescale intercept.",
    "windowed": "Export the scan again in HU, without a window.",
    "other": "If this is meant, see that the plan's normalization is mixed or a z-score. A CT window would ruin it.",
}


def compare_scales(dataset: Dataset, cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    """Run each of the checks below."""
    if sized := [summary for summary in cases if summary.calibrated]:
        yield from _odd_spacings(sized)
        yield from _implausible_size(dataset, sized)
    for channel in range(min(summary.channels for summary in cases)):
        yield from _odd_intensities(dataset, cases, channel)


def _odd_spacings(cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    usual = median(summary.finest_mm for summary in cases)
    unit = length_unit(usual)
    for summary in cases:
        if not 1 / _ODD_SPACING_FACTOR < summary.finest_mm / usual < _ODD_SPACING_FACTOR:
            cause = f"The finest spacing is {unit.text(summary.finest_mm)}, where {unit.text(usual)} is usual."
            yield Problem("warning", cause, "Check the spacing and its unit in the header.", summary.case.file)


def _implausible_size(dataset: Dataset, cases: Sequence[CaseSummary]) -> Iterator[Problem]:
    finest = median(summary.finest_mm for summary in cases)
    width = median(summary.width_mm for summary in cases)
    if finest < _FINEST_MM or width < _NARROWEST_MM:
        mix_up = "finer than microscopy of tissue. Millimetres may have been declared as micrometres or nanometres"
    elif finest > _COARSEST_MM:
        mix_up = "coarser than any scan. Micrometres or nanometres may have been declared as millimetres"
    else:
        return
    cause = f"The spacing is typically {finest:.3g} mm, in scans {width:.3g} mm across, which is {mix_up}."
    remedy = "Check the units in the headers, or give the true size with --spacing-mm."
    yield Problem("warning", cause, remedy, str(dataset.path))


def _odd_intensities(dataset: Dataset, cases: Sequence[CaseSummary], channel: int) -> Iterator[Problem]:
    name = dataset.channels[channel] if channel < len(dataset.channels) else ""
    scales = [summary.scales[channel] for summary in cases]
    usual, odd = odd_scales(scales, name)
    for index in odd:
        summary, scale = cases[index], scales[index]
        files = summary.case.images
        low, high = summary.intensities[channel]
        cause = (
            f"The intensities run from {low:.4g} to {high:.4g} and {_SCALES[scale]}, while those of "
            f"{scales.count(usual)} of the {len(cases)} cases {_SCALES[usual]}."
        )
        yield Problem("warning", cause, _REMEDIES[scale], str(files[channel if len(files) == summary.channels else 0]))
