"""How long the viewer takes to open, and to redraw when a control moves, on a 512×512×300 CT with maps.

A redraw is all that the kernel does: cutting three planes, drawing them and encoding the PNG.

    python benchmarks/viewer.py
"""

import statistics
import time
from pathlib import Path
from platform import processor

import numpy as np

import segattn
from segattn.inference.scratch import ScratchMap
from segattn.volumes.labels import LabelMap

SHAPE, SPACING_MM, SITES, MOVES = (512, 512, 300), (0.8, 0.8, 1.5), 2, 15


def large_case() -> tuple[segattn.Prediction, segattn.Volume]:
    """A noisy body with three organs, laid out in memory as a NIfTI file is read."""
    rng = np.random.default_rng(0)
    image, mask = np.empty(SHAPE, np.int16, order="F"), np.zeros(SHAPE, np.uint8, order="F")
    scan = segattn.Volume(image, np.diag([*np.multiply(SPACING_MM, (-1, -1, 1)), 1]))
    maps = {f"skip{level}": ScratchMap(scan, 1) for level in range(SITES)}
    x, y = np.ogrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
    noise = rng.normal(0, 20, SHAPE[:2])
    for k, z in enumerate(np.linspace(-1, 1, SHAPE[2])):
        for value, centre in enumerate((-0.45, 0, 0.45), start=1):
            mask[:, :, k][(x - centre) ** 2 + y**2 + z**2 / 4 < 0.04] = value
        grain = np.roll(noise, rng.integers(512, size=2), (0, 1))
        image[:, :, k] = np.where(x**2 + 2 * y**2 < 0.9, 60.0 * mask[:, :, k], -1000) + grain
        for scratch in maps.values():
            scratch.write(k, np.exp(-4 * (x**2 + y**2 + z**2) + grain / 400).astype(np.float32)[..., None])
    labels, reference = scan.with_array(mask), scan.with_array(np.roll(mask, 3, axis=0))
    return segattn.Prediction("large", scan, labels, {}, {}, LabelMap.of_values((1, 2, 3)), {}, maps), reference


def seconds_to_set(control: object, value: object) -> float:
    started = time.perf_counter()
    control.value = value
    return time.perf_counter() - started


def processor_name() -> str:
    table = Path("/proc/cpuinfo")
    lines = table.read_text().splitlines() if table.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), processor())


def main() -> None:
    prediction, reference = large_case()
    view = segattn.view
    started = time.perf_counter()
    controls = view(prediction, reference=reference)._controls
    print(f"{processor_name()}\nOpening: {time.perf_counter() - started:.2f} s")
    moves = {slider: [slider.value + 2 * n for n in range(1, MOVES)] for slider in controls.slices.values()}
    moves[controls.window] = [(-160, 240 - 5 * n) for n in range(1, MOVES)]
    moves[controls.opacity] = [n / MOVES for n in range(1, MOVES)]
    moves[controls.site] = list(prediction.attention)[1:]
    for control, values in moves.items():
        seconds = [seconds_to_set(control, value) for value in values]
        print(f"{control.description:9} median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")


if __name__ == "__main__":
    main()
