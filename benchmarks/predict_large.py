"""The large case from file to file: MONAI's pipeline, and `segattn predict` with each engine.

python benchmarks/predict_large.py [--systems MONAI torch openvino] [--rounds N] [the options of large_case.py]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from machine import describe_machine
from processes import compare, measure, script

SYSTEMS = ("MONAI", "torch", "openvino")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options, case_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(script("large_case.py", folder, *case_options))
        inputs, out = [Path(folder, "model"), Path(folder, "scan.nii.gz")], Path(folder, "out")
        ours = [sys.executable, "-m", "segattn", "predict", *inputs, "--out", out, "--overwrite"]
        commands = {engine: [*ours, "--device", options.device, "--engine", engine] for engine in SYSTEMS[1:]}
        commands["MONAI"] = script("monai_pipeline.py", *inputs, Path(folder, "monai"), options.device)
        compare({system: commands[system] for system in options.systems}, options.rounds)
    print(describe_machine())


if __name__ == "__main__":
    main()
