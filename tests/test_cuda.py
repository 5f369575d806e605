"""Whole commands on CUDA. Each test runs on the stand-in, and on a real GPU if there is one."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import segattn
from segattn import InputError, InputWarning
from tests.builders import (
    assert_same_prediction,
    blob_dataset,
    dice,
    ensemble_of,
    random_model,
    save,
    smooth_scan,
    voxels,
    with_random_norms,
    with_spec,
)
from tests.workflows.runs import ONE_STEP, TINY, curves

pytestmark = [pytest.mark.usefixtures("cuda"), pytest.mark.filterwarnings("ignore::segattn.InputWarning")]
EXACT = {"probabilities": True, "precision": "fp32"}
MIB = 2**20


def on_cuda(model, folder):
    model.save(folder / "model")
    return segattn.load_model(folder / "model", device="cuda")


@contextmanager
def free_memory(size):
    """Leave only this many bytes, beside what torch holds already."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + size) / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"), 4)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_fp32_gives_what_the_cpu_gives(tmp_path, gate, dim):
    model = with_random_norms(random_model(gate, dim=dim, mirror_axes=[0], widths=[16, 32]))
    scan, options = smooth_scan((16, 15, 7)), EXACT | {"attention": gate != "none", "tta": True}
    assert_same_prediction(on_cuda(model, tmp_path).predict(scan, **options), model.predict(scan, **options))


@pytest.mark.parametrize(
    "labels",
    [
        {"labels": {"a": [3], "b": [700]}},
        {"labels": {"whole": [1, 2], "core": [2]}},
        {"labels": {"a": [1], "b": [2]}, "overlapping": True},
    ],
    ids=["classes", "regions", "overlapping"],
)
def test_an_ensemble_gives_the_masks_and_volumes_of_the_cpu(tmp_path, labels):
    folds = [with_random_norms(random_model("attention+se", **labels)) for _ in range(2)]
    model, scan = ensemble_of(*folds), smooth_scan()
    actual, expected = (each.predict(scan, attention=True, **EXACT) for each in (on_cuda(model, tmp_path), model))
    assert_same_prediction(actual, expected)
    assert all(expected.volumes_ml.values())
    assert actual.volumes_ml == pytest.approx(expected.volumes_ml, rel=0.01)


def test_a_folder_of_scans_with_air_around_them_gives_the_masks_of_the_cpu(tmp_path):
    model = random_model()
    model = with_spec(model, windows=model._spec.windows.model_copy(update={"skip_background": True}))
    scans = [save(tmp_path / f"{seed}.nii", np.pad(smooth_scan(seed=seed).array[0], 12)) for seed in range(2)]
    actual = segattn.predict(on_cuda(model, tmp_path), scans, tmp_path / "cuda", precision="fp32").written
    expected = segattn.predict(model, scans, tmp_path / "cpu", precision="fp32").written
    assert len(actual) == 2
    assert all(np.mean(voxels(one) == voxels(other)) > 0.999 for one, other in zip(actual, expected, strict=True))


def test_the_scan_is_not_resampled_on_the_host(monkeypatch, tmp_path):
    monkeypatch.delattr("segattn.data.preprocess.resize_image")
    assert on_cuda(random_model(), tmp_path).predict(smooth_scan()).labels.array.any()


def test_the_device_holds_one_slab_however_long_the_scan(monkeypatch, tmp_path):
    monkeypatch.setattr("segattn.inference.covering._GPU_BATCH", 1)
    monkeypatch.setattr("segattn.inference.device_resampling._SLAB_VOXELS", 1 << 15)
    model = on_cuda(random_model(patch_voxels=[32] * 3, spacing_mm=[1] * 3), tmp_path)
    peaks = []
    for depth in (64, 64, 256):  # The first also holds what the libraries allocate once.
        torch.cuda.reset_peak_memory_stats()
        model.predict(smooth_scan((32, 32, depth), np.eye(4)))
        peaks.append(torch.cuda.max_memory_allocated())
    assert 32**3 * 3 * 4 < peaks[2] < 1.05 * peaks[1]


@pytest.fixture
def many_classes():
    """A model and a scan whose slab takes 100 MiB."""
    labels = {str(value): [value] for value in range(1, 100)}
    model = random_model("none", labels=labels, patch_voxels=[32, 32, 16], spacing_mm=[1] * 3)
    return model, smooth_scan((128, 128, 16), np.eye(4))


def test_a_slab_that_does_not_fit_moves_to_the_host(monkeypatch, tmp_path, many_classes):
    monkeypatch.setattr("segattn.inference.covering.CPU_BATCH", 1)
    monkeypatch.setattr("segattn.inference.covering._GPU_BATCH", 1)
    model, scan = many_classes
    model = on_cuda(model, tmp_path)
    expected = model.predict(scan, precision="fp32")
    with free_memory(80 * MIB), pytest.warns(InputWarning, match="slower host"):
        actual = model.predict(scan, precision="fp32")
    assert np.mean(actual.labels.array == expected.labels.array) > 0.999


def test_memory_that_runs_out_half_way_leaves_nothing_of_the_first_try(monkeypatch, tmp_path):
    def wrong_and_then_full(*_):
        monkeypatch.setattr("segattn.inference.restore._decide_on_device", full)
        return np.s_[:, :], np.ones((1, 1), np.uint8)

    def full(*_):
        raise torch.OutOfMemoryError

    model = random_model()
    model.network.heads[0].bias.data[0] = 100
    monkeypatch.setattr("segattn.inference.restore._decide_on_device", wrong_and_then_full)
    actual = on_cuda(model, tmp_path).predict(smooth_scan(), attention=True, **EXACT)
    assert_same_prediction(actual, model.predict(smooth_scan(), attention=True, **EXACT))


def test_a_window_that_does_not_fit_is_refused_with_advice(tmp_path):
    labels = {str(value): [value] for value in range(1, 100)}
    model = on_cuda(random_model("none", labels=labels, patch_voxels=[64] * 3, spacing_mm=[1] * 3), tmp_path)
    with free_memory(4 * MIB), pytest.raises(InputError, match=r"One window.*--device cpu"):
        model.predict(smooth_scan((64, 64, 64), np.eye(4)))


def test_so_is_a_model_that_does_not_fit(tmp_path):
    model = random_model("none", widths=[4, 768])
    with free_memory(MIB), pytest.raises(InputError, match=r"The model does not fit.*--device cpu"):
        on_cuda(model, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "norm"), [((8, 0), "batch"), ((7, 0), "instance")], ids=["bf16", "fp16"])
def test_half_precision_learns_and_the_model_predicts_the_same_on_the_cpu(
    monkeypatch, dataset, tmp_path, capability, norm
):
    if torch.cuda.get_device_capability() < capability:
        pytest.skip("this GPU has no bf16")
    monkeypatch.setattr("segattn.runtime.devices._has_cuda_kernels", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    overrides = TINY | {"network.norm": norm, "plan.widths": [8, 16]}
    run = segattn.train(dataset, tmp_path, steps=40, overrides=overrides, device="cuda")
    assert run.validation.mean["dice"] > 0.8
    scan = dataset / "images/case00.nii.gz"
    half = segattn.load_model(tmp_path, device="cuda").predict(scan).labels.array
    exact = segattn.load_model(tmp_path, device="cpu").predict(scan, precision="fp32").labels.array
    assert dice(half == 1, exact == 1) > 0.98


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_paused_run_goes_on_on_either_device(dataset, tmp_path, first, second):
    options = {"steps": 3, "resume": True, "overrides": TINY | {"training.missed_label_weight": 1}}
    assert not segattn.train(dataset, tmp_path, device=first, stop_after=ONE_STEP, **options).finished
    assert segattn.train(dataset, tmp_path, device=second, **options).finished
    assert curves(tmp_path, "step") == ["1", "2", "3"]


def test_explaining_gives_what_the_cpu_gives(dataset, tmp_path):
    model = random_model("attention+se", labels={"box": [1]}, spacing_mm=[1] * 3, patch_voxels=[20, 20, 12])
    actual = segattn.explain(on_cuda(model, tmp_path), dataset, tmp_path / "cuda")
    expected = segattn.explain(model, dataset, tmp_path / "cpu")
    assert actual.sites[0].auroc[0].mean == pytest.approx(expected.sites[0].auroc[0].mean, abs=0.02)
    assert actual.sites[1].dice_lost.mean == pytest.approx(expected.sites[1].dice_lost.mean, abs=0.02)


@pytest.mark.slow
def test_a_model_is_exported_and_stays_on_the_device(tmp_path):
    model = on_cuda(random_model(), tmp_path)
    assert model.export(tmp_path / "model.onnx") < 1e-3
    assert next(model.network.parameters()).is_cuda


@pytest.mark.slow
def test_a_plan_shrinks_to_the_memory_that_is_free(cli, tmp_path):
    dataset = blob_dataset(tmp_path, 3, shape=(64, 64, 48))
    with free_memory(100 * MIB):
        outcome = cli("plan", dataset, "--steps", 20_000, "--device", "cuda")
    assert (outcome.code, "The plan shrinks" in outcome.err) == (0, True), outcome.err


@pytest.mark.slow
def test_a_study_by_the_clock_gives_its_arms_one_plan(monkeypatch, dataset, tmp_path):
    monkeypatch.setattr("segattn.training.speed._PROBES", {"gpu": {3: (2, 1, 16, 16, 16)}})
    monkeypatch.setattr("segattn.training.budget.TimeBudget.progress", lambda _, step: step / 2)
    comparison = segattn.compare(
        dataset, tmp_path, gates=["se"], seeds=1, time="5m", device="cuda", overrides={"plan.widths": [4, 8]}
    )
    assert comparison.arms["se"].changes == {"gate": "se"}
    assert len({file.read_text() for file in tmp_path.glob("runs/*/seed0/plan.json")}) == 1


@pytest.mark.parametrize(("network", "loss"), [("segresnet", "tversky"), ("dynunet", "focal")])
def test_another_network_loss_and_transform_train(dataset, tmp_path, network, loss):
    settings = {"network.architecture": network, "training.loss": loss, "plan.widths": [4, 8, 8]}
    run = segattn.train(dataset, tmp_path, steps=2, device="cuda", overrides=TINY | settings, transforms="gibbs")
    on_device, on_host = (
        segattn.load_model(run, device=name).predict(smooth_scan(), **EXACT) for name in ("cuda", "cpu")
    )
    assert_same_prediction(on_device, on_host)
