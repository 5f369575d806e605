"""Write a Decathlon folder of large generated CT scans, for benchmarks/accuracy.py.

    python benchmarks/whole_body.py OUT [--training 40] [--test 4]

Each is 512×512×200 at 0.8×0.8×1.5 mm. A body of fat and muscle holds a spine, a large organ, and smaller ones of the
same intensity that are not labelled. The organ holds three to six lesions 8 mm wide, 50 HU darker than it, under
noise of 20 HU.
"""

import argparse
import json
from pathlib import Path

import nibabel as nib
import numpy as np

SHAPE, SPACING_MM = np.array([512, 512, 200]), np.array([0.8, 0.8, 1.5])
AIR, FAT, MUSCLE, BONE, ORGAN, LESION, NOISE = -1000, -90, 45, 600, 110, 60, 20
LESION_RADIUS_MM = 4


def paint(array: np.ndarray, centre: np.ndarray, radii: np.ndarray, value: int) -> None:
    """An ellipsoid, in millimetres from the scan's middle."""
    axes = [
        ((np.arange(n) - n / 2) * mm - c) / r
        for n, mm, c, r in zip(array.shape, SPACING_MM, centre, radii, strict=True)
    ]
    box = tuple(slice(*np.searchsorted(axis, (-1, 1))) for axis in axes)
    x, y, z = np.ix_(*(axis[span].astype(np.float32) ** 2 for axis, span in zip(axes, box, strict=True)))
    array[box][x + y + z < 1] = value


def generate(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    image, mask = np.full(SHAPE, AIR, np.int16), np.zeros(SHAPE, np.uint8)
    body = np.array([175, 130, 900]) * rng.uniform(0.9, 1.1, 3)
    paint(image, np.zeros(3), body, FAT)
    paint(image, np.zeros(3), body - 18, MUSCLE)
    paint(image, np.array([0, -0.6 * body[1], 0]), np.array([18, 18, 900]), BONE)
    for _ in range(3):
        paint(image, rng.uniform([-105, -35, -120], [-70, 35, 120]), rng.uniform(12, 25, 3), ORGAN)
    centre, radii = rng.uniform([35, 0, -50], [55, 20, 50]), np.array([70, 58, 75]) * rng.uniform(0.85, 1.1, 3)
    shapes = [(centre, radii, ORGAN, 1)]
    for _ in range(rng.integers(3, 7)):
        shapes.append((centre + radii * rng.uniform(-0.48, 0.48, 3), np.full(3, LESION_RADIUS_MM), LESION, 2))
    for middle, size, intensity, label in shapes:
        paint(image, middle, size, intensity)
        paint(mask, middle, size, label)
    inside = image > AIR
    image[inside] += (NOISE * rng.standard_normal(np.count_nonzero(inside), np.float32)).astype(np.int16)
    return image, mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--training", type=int, default=40)
    parser.add_argument("--test", type=int, default=4)
    options = parser.parse_args()
    for seed in range(options.training + options.test):
        for kind, array in zip(("images", "labels"), generate(seed), strict=True):
            folder = options.out / (kind + ("Tr" if seed < options.training else "Ts"))
            folder.mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(array, np.diag([*SPACING_MM, 1])), folder / f"body_{seed:03}.nii.gz")
    description = {"modality": {"0": "CT"}, "labels": {"0": "background", "1": "organ", "2": "lesion"}}
    (options.out / "dataset.json").write_text(json.dumps(description))


if __name__ == "__main__":
    main()
