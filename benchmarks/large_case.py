"""The large case that several benchmarks share.

    python benchmarks/large_case.py OUT [--classes 25] [--norm batch] [--shape 512 512 300] [--no-skip]

OUT/scan.nii.gz is a generated CT at 0.8×0.8×1.5 mm. OUT/model works at 1.5 mm, with widths 16 to 128, an attention gate
on each skip and 96³ windows. Its weights are random, which costs the network the same, and scaled so that all classes
occur, scattered. No window is blank.

The model records what a run on the scans of whole_body.py records: the safe default for its norm, around the body only.
With --no-skip its windows cover the air too.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import segattn
from segattn.config import Plan
from segattn.config.plan import TrainingRanges
from segattn.config.settings import NetworkSettings
from segattn.config.typical import Spread, Typical, TypicalLabel
from segattn.data.preprocess import preprocess
from segattn.inference.model_folder import ModelSpec
from segattn.inference.quantization import measure_ranges, telling_patches
from segattn.io import write_volume
from segattn.runs.window_trial import safe_windows


def large_scan(shape: tuple[int, ...] = (512, 512, 300)) -> segattn.Volume:
    x, y = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    scan = np.random.default_rng(0).integers(-30, 30, shape[::-1], np.int16).T
    scan += np.where(x**2 + 1.6 * y**2 < 0.7, 40, -1000).astype(np.int16)[..., None]
    return segattn.Volume(scan, np.diag([-0.8, -0.8, 1.5, 1]))


def large_model(classes: int = 25, norm: str = "batch", *, skip: bool = True) -> segattn.Model:
    plan = Plan(
        dim=3,
        channels=["CT"],
        labels={f"organ{value}": [value] for value in range(1, classes)},
        normalization=[{"kind": "ct", "low": -200, "high": 300, "mean": 40, "std": 80}],
        spacing_mm=[1.5] * 3,
        slice_axis=None,
        patch_voxels=[96] * 3,
        batch_size=2,
        widths=[16, 32, 64, 128],
        kernels=[[3] * 3] * 4,
        strides=[[2] * 3] * 3,
        mirror_axes=[],
    )
    ranges = TrainingRanges(spacing_mm=[(0.8, 1.5)] * 3, low=[(-1030, -990)], high=[(60, 80)], spread=[(1000, 1100)])
    spec = ModelSpec(gate="attention", network=NetworkSettings(norm=norm), plan=plan, ranges=ranges)
    torch.manual_seed(0)
    network = spec.build_network().eval().requires_grad_(False)
    # As built, it would find only background, which is the cheapest mask to decide on and to write.
    spread, mean = torch.std_mean(network(0.1 * torch.randn(1, 1, 64, 64, 64)), dim=(0, 2, 3, 4))
    network.heads[0].weight.mul_((4 / spread).view(-1, 1, 1, 1, 1))
    network.heads[0].bias.sub_(mean).mul_(4 / spread)
    windows = safe_windows(network).model_copy(update={"skip_background": skip})
    sample = torch.from_numpy(preprocess(large_scan((512, 512, 96)), plan))
    ranges = measure_ranges(network, telling_patches(sample, plan)[:1])
    fields = {"windows": windows, "input_ranges": ranges, "typical": typical_organs(list(plan.labels))}
    return segattn.Model(spec.model_copy(update=fields), network, torch.device("cpu"))


def typical_organs(names: list[str]) -> Typical:
    """Statistics that give the review its full work: organs of about 100 ml that are 15 mm thick."""
    organ = TypicalLabel(presence=0.9, log_size=Spread(mean=11.5, std=1), parts=1, thickness_mm=(15, 15, 15))
    return Typical(
        single_slices=False,
        log_extent=[Spread(mean=6, std=0.2)] * 3,
        appearance=[[Spread(mean=0, std=2)] * 4],
        labels=dict.fromkeys(names, organ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--classes", type=int, default=25)
    parser.add_argument("--norm", default="batch")
    parser.add_argument("--shape", type=int, nargs=3, default=[512, 512, 300])
    parser.add_argument("--no-skip", action="store_true")
    options = parser.parse_args()
    large_model(options.classes, options.norm, skip=not options.no_skip).save(options.out / "model")
    write_volume(options.out / "scan.nii.gz", large_scan(tuple(options.shape)))


if __name__ == "__main__":
    main()
