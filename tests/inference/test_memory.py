"""The peak memory of prediction on the CPU, each measured in a process of its own."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from segattn import Volume
from segattn.inference.tiling import Windows
from tests.builders import random_model, with_spec
from tests.processes import Command

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")]


def peak_bytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def predict_slabs(dim, *shape):
    """A CT at 0.8 × 0.8 × 1.5 mm or a picture, with a label that fills it but for a gap that parts off an eighth."""
    spacing = [1.5] * 3 if dim == 3 else [0.8, 0.8, 1.5]
    model = random_model("none", dim=dim, spacing_mm=spacing, patch_voxels=[32] * dim, labels={"a": [1]})
    model.network.forward = lambda x: torch.cat([-1 - x, 1 + x], 1)
    model = with_spec(model, largest_part=["a"], windows=Windows(growth=1.5, overlap=0.25))
    scan = np.full(shape, 100, np.int16 if dim == 3 else np.uint8, order="F")
    scan[shape[0] // 8 : shape[0] // 8 + 8] = 1
    mask = model.predict(Volume(scan, np.diag([0.8, 0.8, 1.5, 1]))).labels.array[0]
    assert not mask[0].any() and mask[-1].all()


def bytes_for_each_added_voxel(dim, small, large):
    commands = [Command(dim, *shape, script=__file__) for shape in (small, large)]
    outcomes = [command.wait() for command in commands]
    assert [outcome.code for outcome in outcomes] == [0, 0], outcomes
    return (int(outcomes[1].out) - int(outcomes[0].out)) / (np.prod(large) - np.prod(small))


def test_a_voxel_of_a_ct_takes_under_six_bytes_even_if_only_the_largest_part_is_kept():
    # The scan and its mask alone take three.
    assert 3 < bytes_for_each_added_voxel(3, (256, 256, 200), (256, 256, 1000)) < 6


def test_a_pixel_of_a_large_picture_takes_under_ten_bytes():
    assert 2 < bytes_for_each_added_voxel(2, (4000, 2000, 1), (4000, 7000, 1)) < 10


if __name__ == "__main__":
    predict_slabs(*map(int, sys.argv[1:]))
    print(peak_bytes())
