"""Reading a scan, or a series of them in time, with the channels that a model takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from segattn.config import Plan
from segattn.data.reading import knowing_size, read_image
from segattn.errors import InputError
from segattn.io import case_name, from_picture
from segattn.io.reading import read_source
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.volumes.geometry import Volume
from segattn.volumes.sizes import VoxelSize, with_spacing


def read_model_input(scan: Any, plan: Plan, spacing_mm: VoxelSize | None = None, *, frames: bool = False) -> Volume:
    """Read a scan with its channels in the model's order. With `frames`, each channel is there once for each frame."""
    sources = _in_channel_order(scan, plan)
    with refusing_lack_of_memory("read this scan", _path_of(sources[0])), knowing_size(spacing_mm):
        volume = _read_series(sources, plan) if frames else _read_scan(sources, plan)
    return with_spacing(volume, spacing_mm, given=True) if spacing_mm else volume


def split_frames(series: Volume, plan: Plan) -> list[Volume]:
    """A view of each frame of what `read_model_input` gave. An ordinary scan is one frame."""
    count = len(series.array) // len(plan.normalization)
    return [series.with_array(series.array[frame::count]) for frame in range(count)]


def default_name(scan: Any, volume: Volume) -> str:
    """The name that the command line would give the same files."""
    path = volume.path or _path_of(scan)
    name = case_name(path).removesuffix("_0000") if path else ""
    return name or "scan"


def _in_channel_order(scan: Any, plan: Plan) -> Sequence[Any]:
    if not isinstance(scan, Mapping):
        return scan if isinstance(scan, list | tuple) and scan else [scan]
    given = {str(channel).casefold(): source for channel, source in scan.items()}
    if not given or sorted(given) != sorted(map(str.casefold, plan.channels)):
        raise InputError(
            f"The scan's channels are named {list(scan)}, and the model's {plan.channels}.",
            "Give one scan for each of the model's names, or one scan that holds all its channels.",
        )
    return [given[channel.casefold()] for channel in plan.channels]


def _read_scan(sources: Sequence[Any], plan: Plan) -> Volume:
    channels = len(plan.normalization)
    volume = read_image(sources, channels, suv=plan.suv)
    if len(volume.array) != channels:
        names = f" ({', '.join(plan.channels)})" if plan.channels else ""
        remedy = (
            "Give the channels that the model was trained on: as one 4D file, as files ending in _0000, _0001, …, "
            "or by name. If files with such numbers are separate cases, pass a pattern such as --image '{case}.png'."
        )
        if len(volume.array) > len(sources) and _may_hold_frames(volume):
            remedy = f"If this is a series in time, pass --frames, with one 4D file for each channel. {remedy}"
        cause = f"The scan has {len(volume.array)} channel(s), and the model takes {channels}{names}."
        raise InputError(cause, remedy, volume.path)
    return volume


def _read_series(sources: Sequence[Any], plan: Plan) -> Volume:
    """A series has one file for each channel. Any other scan is read as it is without `frames`."""
    if len(sources) != len(plan.normalization):
        return _read_scan(sources, plan)
    channels = [read_source(source, labels=False, suv=plan.suv) for source in sources]
    for channel in channels:
        if len(channel.array) > 1 and not _may_hold_frames(channel):
            cause = f"The file has {len(channel.array)} channels or colours, which this format does not give as frames."
            raise InputError(cause, "If it is a series in time, save it as a 4D NIfTI file.", channel.path)
        if len(channel.array) != len(channels[0].array):
            cause = f"This channel has {len(channel.array)} frame(s), and the first has {len(channels[0].array)}."
            raise InputError(cause, "Give every channel for the same frames.", channel.path)
    return read_image(channels)


def _may_hold_frames(volume: Volume) -> bool:
    """In a picture or a DICOM file, what lies beside the three axes of space may be colours."""
    return volume.source is None or not (from_picture(volume) or volume.source.format == "dicom")


def _path_of(source: Any) -> Path | None:
    path = source.get_filename() if hasattr(source, "get_filename") else source
    return Path(path) if isinstance(path, str | Path) else None
