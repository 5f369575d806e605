"""Timing whole commands side by side. Import no torch here: a child's peak memory starts from its parent's."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median


def script(name: str, *arguments: object, python: str = sys.executable) -> list[object]:
    return [python, Path(__file__).with_name(name), *arguments]


def measure(command: Sequence[object]) -> tuple[float, float]:
    """The seconds that a command takes, and the peak GiB of its largest process."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log).pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{log.read()}{command} failed.")
    return time.monotonic() - started, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def compare(commands: Mapping[str, Sequence[object]], rounds: int) -> None:
    """Run the commands in turn, round after round, and print their medians and their speed against the first."""
    runs = [[measure(command) for command in commands.values()] for _ in range(rounds)]
    medians = [[median(figures) for figures in zip(*same, strict=True)] for same in zip(*runs, strict=True)]
    for name, (seconds, gib) in zip(commands, medians, strict=True):
        print(f"{name:18} {seconds:7.1f} s {medians[0][0] / seconds:6.2f}× {gib:7.3f} GiB", flush=True)
