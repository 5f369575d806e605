"""The time and the memory of `segattn predict` on one very large picture, in grey and in colour.

    python benchmarks/predict_picture.py [--side 10000] [--rounds N]

The model has two classes, widths 16 to 128 and a patch of 160×128 pixels, as the planner gives the retina's pictures.
Its weights are random.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from machine import describe_machine
from processes import compare, measure, script

CHANNELS = {"grey": 1, "colour": 3}


def write_case(folder: Path, channels: int, side: int) -> None:
    import numpy as np
    import torch
    from PIL import Image

    import segattn
    from segattn.config import Plan
    from segattn.config.plan import TrainingRanges
    from segattn.config.settings import NetworkSettings
    from segattn.inference.model_folder import ModelSpec
    from segattn.runs.window_trial import safe_windows

    plan = Plan(
        dim=2,
        channels=[],
        labels={"cell": [1]},
        normalization=[{"kind": "zscore"}] * channels,
        spacing_mm=[1] * 3,
        calibrated=False,
        slice_axis=2,
        patch_voxels=[160, 128],
        batch_size=2,
        widths=[16, 32, 64, 128, 128, 128],
        kernels=[[3, 3]] * 6,
        strides=[[2, 2]] * 5,
        mirror_axes=[],
    )
    extremes = dict.fromkeys(("low", "high", "spread"), [(0, 255)] * channels)
    ranges = TrainingRanges(spacing_mm=[(1, 1)] * 3, **extremes)
    spec = ModelSpec(gate="attention", network=NetworkSettings(), plan=plan, ranges=ranges)
    torch.manual_seed(0)
    network = spec.build_network().eval().requires_grad_(False)
    # As built, it would find only background, which is the cheapest mask to decide on and to write.
    network.heads[0].bias.sub_(network(torch.randn(1, channels, 160, 128)).mean((0, 2, 3)))
    spec = spec.model_copy(update={"windows": safe_windows(network)})
    segattn.Model(spec, network, torch.device("cpu")).save(folder / "model")
    coarse = np.random.default_rng(0).integers(0, 256, (side // 20, side // 20, channels), np.uint8)
    Image.fromarray(coarse.squeeze()).resize((side, side)).save(folder / "picture.png", compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return write_case(options.child, CHANNELS[options.child.name], options.side)
    with tempfile.TemporaryDirectory() as name:
        commands = {}
        for kind in CHANNELS:
            folder = Path(name, kind)
            measure(script("predict_picture.py", "--child", folder, "--side", options.side))
            files = [folder / "model", folder / "picture.png", "--out", folder / "out", "--overwrite"]
            commands[kind] = [sys.executable, "-m", "segattn", "predict", *files]
        compare(commands, options.rounds)
    return print(describe_machine())


if __name__ == "__main__":
    main()
