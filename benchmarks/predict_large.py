"""The large case from file to file: MONAI's pipeline, and `segattn predict` in several ways.

python benchmarks/predict_large.py [--systems MONAI default int8] [--rounds N] [the options of large_case.py]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from machine import describe_machine
from processes import compare, measure, script

# By system, the overlap of MONAI's windows.
MONAI = {"MONAI": 0.5, "MONAI-0.25": 0.25}
# By system, the network's norm and the options of `predict`.
OURS = {
    "overlapping": ("batch", "--windows overlapping"),
    "default": ("batch", ""),
    "fp32": ("batch", "--precision fp32"),
    "openvino": ("batch", "--engine openvino"),
    "int8": ("batch", "--engine openvino --precision int8"),
    "overlapping-int8": ("batch", "--windows overlapping --engine openvino --precision int8"),
    "instance": ("instance", ""),
    "instance-openvino": ("instance", "--engine openvino"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--systems", nargs="+", choices=[*MONAI, *OURS], default=[*MONAI, *OURS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options, case_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder, commands = Path(name), {}
        inputs = {norm: [folder / norm / "model", folder / norm / "scan.nii.gz"] for norm in ("batch", "instance")}
        for norm in inputs:
            measure(script("large_case.py", folder / norm, "--norm", norm, *case_options))
        for system, overlap in MONAI.items():
            commands[system] = script("monai_pipeline.py", *inputs["batch"], folder / "monai", options.device, overlap)
        for system, (norm, flags) in OURS.items():
            where = ["--out", folder / "out", "--overwrite", "--device", options.device]
            commands[system] = [sys.executable, "-m", "segattn", "predict", *inputs[norm], *where, *flags.split()]
        compare({system: commands[system] for system in options.systems}, options.rounds)
    print(describe_machine())


if __name__ == "__main__":
    main()
