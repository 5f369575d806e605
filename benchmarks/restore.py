"""From the large case's scores back to labels on the scan's grid: nnU-Net's own code, and segattn's.

    python benchmarks/restore.py --nnunet PYTHON [--rounds N]

Both get the same probabilities: 25 classes at 273×273×300, a smooth random field in which every class wins somewhere
in most slices. Each is timed in a process of its own, from holding the scores to holding the labels.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from machine import describe_machine
from processes import script

CLASSES, WORKING, SCAN = 25, (300, 273, 273), (300, 512, 512)  # z, y, x


def restore(system: str, out: str) -> None:
    import torch

    coarse = torch.randn(1, CLASSES, 12, 12, 12, generator=torch.Generator().manual_seed(0))
    scores = torch.nn.functional.interpolate(8 * coarse, WORKING, mode="trilinear")[0].softmax(0)
    if system == "nnU-Net":
        from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

        started = time.monotonic()
        # The options that its planner writes for probabilities.
        options = {"is_seg": False, "order": 1, "order_z": 0, "force_separate_z": None}
        labels = resample_data_or_seg_to_shape(scores, SCAN, [1.5] * 3, [1.5, 0.8, 0.8], **options).argmax(0)
    else:
        from large_case import large_model

        from segattn.inference.restore import decide, planes_at_slices

        label_map, labels = large_model(CLASSES).plan.label_map, np.zeros(SCAN, np.uint8)
        scores = scores.movedim(0, -1).contiguous()  # As the slab holds them.
        started = time.monotonic()
        for z, (plane,) in enumerate(planes_at_slices(([plane.clone()] for plane in scores), WORKING[0], SCAN[0])):
            box, codes = decide(plane, SCAN[::-1], label_map.targets)
            labels[z][box] = label_map.written_values.take(codes)
    print(time.monotonic() - started)
    np.save(out, np.asarray(labels, np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nnunet", default=sys.executable, help="the Python that has nnunetv2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return restore(*options.child)
    with tempfile.TemporaryDirectory() as folder:
        pythons = {"nnU-Net": options.nnunet, "segattn": sys.executable}
        files = {system: Path(folder, f"{system}.npy") for system in pythons}
        commands = [script("restore.py", "--child", name, files[name], python=pythons[name]) for name in pythons]
        runs = [[float(subprocess.check_output(run).split()[-1]) for run in commands] for _ in range(options.rounds)]
        agreement = np.equal(*map(np.load, files.values())).mean()
    theirs, ours = map(median, zip(*runs, strict=True))
    print(f"nnU-Net {theirs:.1f} s, segattn {ours:.2f} s: {theirs / ours:.1f}×. {agreement:.6%} of the labels agree.")
    return print(describe_machine())


if __name__ == "__main__":
    main()
