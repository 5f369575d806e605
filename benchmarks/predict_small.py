"""A folder of small scans: `nnUNetv2_predict` beside `segattn predict`, without TTA and each with its own plan.

    python benchmarks/predict_small.py DATASET MODEL NNUNET_OUT --nnunet PYTHON [--rounds N]

It predicts DATASET/imagesTs. NNUNET_OUT is the OUT of nnunet_baseline.py for that dataset.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from machine import describe_machine
from nnunet_baseline import environment, predict_command
from processes import compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("dataset", "model", "nnunet_out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--nnunet", required=True, help="the Python that has nnunetv2")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(environment(options.nnunet_out))
    with tempfile.TemporaryDirectory() as out:
        ours = [sys.executable, "-m", "segattn", "predict", options.model, options.dataset / "imagesTs"]
        ours += ["--out", Path(out, "segattn"), "--overwrite", "--device", "cpu"]
        theirs = predict_command(options.nnunet, options.nnunet_out, Path(out, "nnunet"))
        compare({"nnU-Net": theirs, "segattn": ours}, options.rounds)
    print(describe_machine())


if __name__ == "__main__":
    main()
