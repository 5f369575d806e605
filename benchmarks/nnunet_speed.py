"""The large case from file to file: `nnUNetv2_predict`, and `segattn predict` with the same model, imported.

    python benchmarks/nnunet_speed.py PYTHON [--systems nnU-Net fp32 bf16] [--rounds 1] [--shape 512 512 300]

PYTHON is the one that has nnunetv2. Neither side uses TTA, and both lay the same windows. nnU-Net runs without its
worker processes, so that its memory is that of one process and holds no copies for them.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from machine import describe_machine
from nnunet_baseline import environment
from nnunet_narrow import MODEL, NAME
from processes import compare, measure, script

OURS = {"fp32": "--precision fp32", "bf16": "", "openvino": "--engine openvino"}


def print_agreement(folder: Path, systems: list[str]) -> None:
    import nibabel as nib
    import numpy as np

    first, *others = (np.asarray(nib.load(folder / system / "scan.nii.gz").dataobj) for system in systems)
    for system, mask in zip(systems[1:], others, strict=True):
        print(f"{system} gives {np.mean(mask == first):.2%} of the voxels the same label as {systems[0]}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path)
    parser.add_argument("--systems", nargs="+", choices=["nnU-Net", *OURS], default=["nnU-Net", "fp32", "bf16"])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--shape", nargs=3, default=[512, 512, 300])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, segattn = Path(name), [sys.executable, "-m", "segattn"]
        os.environ.update(environment(folder))
        measure(script("large_case.py", folder, "--shape", *options.shape))
        (scans := folder / "scans").mkdir()
        scan = (folder / "scan.nii.gz").rename(scans / "scan_0000.nii.gz")
        measure(script("nnunet_large_model.py", folder, python=options.python))
        measure([*segattn, "import-nnunet", folder / MODEL, "--like", scan, "--out", folder / "imported"])
        theirs = f"-d 1 -c {NAME} -f 0 -device cpu --disable_tta -npp 0 -nps 0".split()
        commands = {
            "nnU-Net": [options.python.with_name("nnUNetv2_predict"), "-i", scans, "-o", folder / "nnU-Net", *theirs]
        }
        for system, flags in OURS.items():
            where = ["--out", folder / system, "--overwrite", "--device", "cpu"]
            commands[system] = [*segattn, "predict", folder / "imported", scans, *where, *flags.split()]
        compare({system: commands[system] for system in options.systems}, options.rounds)
        print_agreement(folder, options.systems)
    print(describe_machine())


if __name__ == "__main__":
    main()
