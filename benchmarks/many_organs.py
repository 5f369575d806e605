"""Write a Decathlon folder of generated CT scans with a dozen organs, from 4 mm to 200 mm.

    python benchmarks/many_organs.py OUT [--training 24] [--test 6]

The kidneys, the adrenal glands and the two great vessels are pairs of the same size and intensity, which differ only by
where they lie. Unlabelled loops of bowel have the intensities of the organs. Each body has its own size and its own
place in the scan, and each organ its own outline.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

SHAPE, SPACING_MM = np.array([224, 160, 128]), np.array([1.5, 1.5, 2.0])
AIR, FAT, MUSCLE, BONE, NOISE = -1000, -90, 45, 500, 15
BOWEL_LOOPS = 14


class Organ(NamedTuple):
    """A lumpy ellipsoid. Its centre is measured from the middle of the body, to the right, the front and the head."""

    centre_mm: tuple[float, float, float]
    size_mm: tuple[float, float, float]
    hu: int


# A later organ is painted over an earlier one.
ORGANS = {
    "liver": Organ((35, 18, 60), (200, 120, 100), 105),
    "spleen": Organ((-92, -28, 50), (55, 75, 95), 115),
    "stomach": Organ((-55, 45, 15), (80, 50, 60), 25),
    "kidney_right": Organ((65, -38, -55), (48, 48, 95), 165),
    "kidney_left": Organ((-65, -38, -55), (48, 48, 95), 165),
    "pancreas": Organ((-15, 20, -25), (110, 18, 24), 85),
    "gallbladder": Organ((65, 48, 5), (26, 36, 28), 10),
    "aorta": Organ((-16, -16, 0), (20, 20, 900), 175),
    "vena_cava": Organ((20, -16, 0), (20, 20, 900), 175),
    "adrenal_right": Organ((46, -42, 6), (9, 18, 18), 70),
    "adrenal_left": Organ((-46, -42, 6), (9, 18, 18), 70),
    "node": Organ((2, 8, -70), (4, 4, 4), 230),
}


def paint(layers: list[tuple[np.ndarray, int]], centre: np.ndarray, size: np.ndarray, lumps: np.ndarray) -> None:
    """Give each array its value inside an ellipsoid, whose radius varies by the smoothly enlarged `lumps`."""
    axes = [
        ((np.arange(count) - count / 2) * mm - middle) / radius
        for count, mm, middle, radius in zip(SHAPE, SPACING_MM, centre, size / 2, strict=True)
    ]
    box = tuple(slice(*np.searchsorted(axis, (-1.3, 1.3))) for axis in axes)
    x, y, z = np.ix_(*(axis[span].astype(np.float32) ** 2 for axis, span in zip(axes, box, strict=True)))
    distance = x + y + z
    if lumps.any() and distance.size:
        distance = distance + ndimage.zoom(lumps, np.divide(distance.shape, lumps.shape), order=1)
    for array, value in layers:
        array[box][distance < 1] = value


def generate(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    image, mask = np.full(SHAPE, AIR, np.float32), np.zeros(SHAPE, np.uint8)
    middle, scale = rng.uniform(-1, 1, 3) * [10, 10, 20], rng.uniform(0.88, 1.05, 3)
    body, smooth = np.array([310, 215, 3000]) * scale, np.zeros(1)
    paint([(image, MUSCLE)], middle, body, smooth)
    paint([(image, FAT)], middle, body - 24, smooth)
    paint([(image, BONE)], middle + scale * [0, -55, 0], np.array([36, 36, 3000]), smooth)
    for _ in range(BOWEL_LOOPS):
        centre = middle + scale * rng.uniform([-95, 15, -120], [95, 65, -20])
        paint([(image, rng.choice([25, 70, 85, 115]))], centre, rng.uniform(14, 40, 3), rng.normal(0, 0.2, (4, 4, 4)))
    for label, organ in enumerate(ORGANS.values(), start=1):
        centre = middle + scale * organ.centre_mm + rng.normal(0, 2.5, 3)
        size = organ.size_mm * rng.uniform(0.9, 1.1, 3)
        paint([(image, organ.hu + rng.normal(0, 6)), (mask, label)], centre, size, rng.normal(0, 0.2, (4, 4, 4)))
    image = ndimage.gaussian_filter(image, 0.6)
    tissue = image > AIR + 1
    image[tissue] += NOISE * rng.standard_normal(np.count_nonzero(tissue), np.float32)
    return image.round().astype(np.int16), mask


def write_dataset(out: Path, training: int = 24, test: int = 6) -> None:
    for seed in range(training + test):
        for kind, array in zip(("images", "labels"), generate(seed), strict=True):
            folder = out / (kind + ("Tr" if seed < training else "Ts"))
            folder.mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(array, np.diag([*SPACING_MM, 1])), folder / f"body_{seed:03}.nii.gz")
    labels = dict(enumerate(["background", *ORGANS]))
    (out / "dataset.json").write_text(json.dumps({"modality": {"0": "CT"}, "labels": labels}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--training", type=int, default=24)
    parser.add_argument("--test", type=int, default=6)
    write_dataset(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
