"""What only a CUDA device can show. Without one, all this is skipped."""

import csv
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import segattn
from tests.builders import assert_same_prediction, dice, random_model, smooth_scan, with_random_norms

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]


def on_cuda(model, folder):
    model.save(folder / "model")
    return segattn.load_model(folder / "model", device="cuda")


@contextmanager
def memory_of(gib):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(gib * 2**30 / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    segattn.make_phantoms(folder / "data")
    return folder / "data"


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_fp32_gives_what_the_cpu_gives(tmp_path, gate, dim):
    model, scan = with_random_norms(random_model(gate, dim=dim, mirror_axes=[0], widths=[16, 32])), smooth_scan()
    options = {"probabilities": True, "attention": gate != "none", "tta": True, "precision": "fp32"}
    assert_same_prediction(on_cuda(model, tmp_path).predict(scan, **options), model.predict(scan, **options))


def test_the_device_holds_one_slab_however_long_the_scan(tmp_path):
    model = on_cuda(random_model(patch_voxels=[64] * 3, spacing_mm=[1] * 3), tmp_path)
    peaks = []
    for depth in (200, 200, 2000):
        torch.cuda.reset_peak_memory_stats()
        model.predict(smooth_scan((128, 128, depth), np.eye(4)))
        peaks.append(torch.cuda.max_memory_allocated())
    assert 128 * 128 * 64 * 3 * 4 < peaks[2] < 1.05 * peaks[1]


def test_a_slab_that_does_not_fit_is_refused_with_advice(tmp_path):
    labels = {str(value): [value] for value in range(1, 200)}
    model = on_cuda(random_model(labels=labels, patch_voxels=[32] * 3, spacing_mm=[1] * 3), tmp_path)
    with memory_of(1), pytest.raises(segattn.InputError, match="--device cpu"):
        model.predict(smooth_scan((256, 256, 32), np.eye(4)))


@pytest.mark.parametrize(("capability", "config"), [((9, 0), None), ((7, 0), None), ((9, 0), "oktay")])
def test_half_precision_learns_and_the_model_predicts_the_same_on_the_cpu(
    monkeypatch, phantoms, tmp_path, capability, config
):
    """The capability decides between bf16 and fp16."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    run = segattn.train(phantoms, out=tmp_path, steps=300, device="cuda", config=config)
    assert run.validation.mean["dice"] > 0.85
    scan = next(phantoms.glob("images*/*.nii.gz"))
    half = segattn.load_model(tmp_path, device="cuda").predict(scan).labels.array
    exact = segattn.load_model(tmp_path, device="cpu").predict(scan, precision="fp32").labels.array
    assert all(dice(half == value, exact == value) > 0.99 for value in (1, 2))


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_paused_run_goes_on_on_either_device(phantoms, tmp_path, first, second):
    options = {"out": tmp_path, "steps": 150, "resume": True}
    assert not segattn.train(phantoms, device=first, stop_after="1s", **options).finished
    assert segattn.train(phantoms, device=second, **options).finished
    assert list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))[-1]["step"] == "150"


def test_a_plan_shrinks_to_the_memory_that_is_free(cli, phantoms):
    with memory_of(0.5):
        outcome = cli("plan", phantoms, "--time", "48h", "--device", "cuda")
    assert (outcome.code, "The plan shrinks" in outcome.err) == (0, True), outcome.err


def test_a_study_by_the_clock_gives_its_arms_one_plan(phantoms, tmp_path):
    comparison = segattn.compare(phantoms, tmp_path, gates=["se"], seeds=1, time="20s", device="cuda")
    assert comparison.arms["se"].changes == {"gate": "se"}
    assert len({file.read_text() for file in tmp_path.glob("runs/*/seed0/plan.json")}) == 1
