"""How closely each fast path of a trained model follows torch in fp32, and how far it moves the test Dice.

python benchmarks/agreement.py MODEL IMAGES LABELS [--device cuda] [--engines torch openvino]
"""

import argparse
import tempfile
from pathlib import Path

from accuracy import evaluate, segattn
from machine import describe_machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "images", "labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--engines", nargs="+", default=["torch", "openvino"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def predict(name: str, *flags: str) -> tuple[Path, float]:
            segattn("predict", options.model, options.images, "--out", out := Path(folder, name), *flags)
            return out, evaluate(out, options.labels)["mean"]["dice"]

        reference, exact = predict("reference", "--device", "cpu", "--precision", "fp32")
        print(f"fp32: test Dice {exact:.5f}")
        for engine in options.engines:
            masks, dice = predict(engine, "--device", options.device, "--engine", engine)
            agreement = evaluate(masks, reference)["mean"]["dice"]
            print(f"{engine}: Dice {agreement:.5f} against fp32; the test Dice moves by {dice - exact:+.5f}")
    print(describe_machine())


if __name__ == "__main__":
    main()
