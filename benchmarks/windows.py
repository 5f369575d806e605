"""What a trained model's own windows, and int8, cost in test Dice and in lesions found, and the time that they save.

python benchmarks/windows.py MODEL IMAGES LABELS
"""

import argparse
import tempfile
import time
from pathlib import Path

from accuracy import evaluate, segattn
from machine import describe_machine

WAYS = {"overlapping": "--windows overlapping", "default": "", "int8": "--engine openvino --precision int8"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "images", "labels"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    for way, flags in WAYS.items():
        with tempfile.TemporaryDirectory() as out:
            started = time.monotonic()
            segattn("predict", options.model, options.images, "--out", out, *flags.split())
            seconds = time.monotonic() - started
            scores = evaluate(Path(out), options.labels)
        labels = [label for case in scores["cases"].values() for label in case.values()]
        missed, lesions = (
            sum(label[count] or 0 for label in labels) for count in ("missed_lesions", "reference_lesions")
        )
        print(f"{way:12} Dice {scores['mean']['dice']:.4f}, {missed} of {lesions} lesions missed, {seconds:.1f} s")
    print(describe_machine())


if __name__ == "__main__":
    main()
