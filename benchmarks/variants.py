"""Whether every gate, placement and preset learns the phantoms in 3D, and predicts the same once reloaded.

    python benchmarks/variants.py [--steps N] [--only NAME...]

This shows that each works. The phantoms are easy and there is one seed, so it does not rank them.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from machine import describe_machine

import segattn
from segattn.config.files import presets

SMALL = {"plan.patch_voxels": [32, 32, 16], "plan.batch_size": 2}
IN_BLOCKS = {"gate": "none", "network.encoder": "residual", "network.block_gate": "se"}


def arms() -> dict[str, tuple[str | None, dict[str, object]]]:
    gates = [*segattn.list_gates(), "attention+se", ["none", "attention"]]
    full = {"heads": 2, "output_transform": True, "merge": True, "init": "open"}
    return {
        **{f"gate {gate}": (None, {"gate": gate}) for gate in gates},
        "attention, two heads, open": (None, {"network.gate_options.attention": full}),
        **{f"se {place}": (None, IN_BLOCKS | {"network.placement": place}) for place in ("pre", "post", "identity")},
        **{
            f"preset {name}": (name, {})
            for name in presets()
            if name not in ("plain", "batch_norm", "deep_supervision")
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--only", nargs="*", default=[""])
    options = parser.parse_args()
    warnings.simplefilter("ignore", segattn.InputWarning)
    print(describe_machine())

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = segattn.make_phantoms(folder / "data")
        for arm, (preset, overrides) in arms().items():
            if not any(part in arm for part in options.only):
                continue
            size = {} if preset == "oktay" else {"plan.widths": [8, 16, 32]}
            common = {"cache": folder / "cache", "fold": "all", "overwrite": True, "progress": False}
            run = segattn.train(
                data, folder / "run", steps=options.steps, config=preset, overrides=SMALL | size | overrides, **common
            )
            model = segattn.load_model(run)
            for scan in sorted((data / "imagesTs").iterdir()):
                result = model.predict(scan, probabilities=True)
                result.save(folder / "out", overwrite=True)
            model.save(folder / "copy", overwrite=True)
            again = segattn.load_model(folder / "copy").predict(scan, probabilities=True)
            same = "same" if np.array_equal(again.probabilities, result.probabilities) else "DIFFERENT"
            dice = segattn.evaluate(folder / "out", data / "labelsTs", progress=False).mean["dice"]
            print(f"{arm:32} Dice {dice:.3f}, {run.seconds:3.0f} s, {same} when reloaded", flush=True)


if __name__ == "__main__":
    main()
