"""Whether models learn what they should, on generated scans."""

import numpy as np
import pytest

import segattn
from tests.builders import blob_case, blob_dataset, dice, write_dataset

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::segattn.InputWarning")]


def test_the_demo_reaches_dice_08_on_unseen_phantoms(cli, tmp_path, monkeypatch):
    """On the clock of a slow laptop, so that the demo's time holds the same number of steps on every machine."""
    now, original = 0, segattn.SegmentationModule.training_step

    def training_step(*arguments):
        nonlocal now
        now += 0.4
        return original(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: now)
    monkeypatch.setattr(segattn.SegmentationModule, "training_step", training_step)
    outcome = cli("demo", "--out", tmp_path)
    assert outcome.code == 0
    scores = segattn.evaluate(tmp_path / "predictions", tmp_path / "phantoms" / "labelsTs")
    assert scores.mean["dice"] >= 0.8
    assert f"{scores.mean['dice']:.4f}" in outcome.out
    assert "Unseen phantoms" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("gate", segattn.list_gates())
def test_every_gate_learns_two_classes_in_2d(tmp_path, gate):
    boxes = {"shape": (24, 24, 8), "values": (1, 2)}
    dataset = blob_dataset(tmp_path / "data", 8, **boxes)
    overrides = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [24, 24], "plan.batch_size": 8}
    run = segattn.train(dataset, tmp_path / "run", gate=gate, dim=2, steps=60, fold="all", overrides=overrides)
    model = segattn.load_model(run)
    model.save(tmp_path / "copy")
    scores = []
    for seed in range(100, 104):
        image, mask = blob_case(seed, **boxes)
        scan = segattn.Volume(image, np.eye(4))
        result = model.predict(scan, probabilities=True)
        scores.append([dice(result.labels.array[0] == value, mask == value) for value in (1, 2)])
    assert np.mean(scores, axis=0).min() >= 0.8
    again = segattn.load_model(tmp_path / "copy").predict(scan, probabilities=True)
    np.testing.assert_array_equal(again.probabilities, result.probabilities)


def test_oktay_trains_through_the_cli(cli, tmp_path):
    phantoms = segattn.make_phantoms(tmp_path / "phantoms", training=4, test=0)
    options = [
        "--config",
        "oktay",
        "--steps",
        3,
        "--set",
        "plan.patch_voxels=[32,32,32]",
        "--set",
        "labels={a: 1, b: 2, c: 3}",
    ]
    assert cli("train", phantoms, "--out", tmp_path / "run", *options).code == 0
    network = segattn.load_model(tmp_path / "run").network
    assert sum(parameter.numel() for parameter in network.parameters()) == 6_473_322


def twin_organs(seed):
    """A symmetric body with two organs of one look: 1 on the left and 2 on the right, at any height and depth."""
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices((40, 24, 24)), 0, -1) - [19.5, 11.5, 11.5]
    body = ((points / [19, 14, 14]) ** 2).sum(-1) < 1
    mask = np.zeros(body.shape, np.uint8)
    for value, side in ((1, -1), (2, 1)):
        centre = [side * rng.uniform(7, 11), *rng.uniform(-4, 4, 2)]
        mask[np.linalg.norm(points - centre, axis=-1) < rng.uniform(4, 5.5)] = value
    return (100 * body + 100 * (mask > 0) + rng.normal(20, 10, body.shape)).astype(np.float32), mask


def test_left_and_right_organs_of_one_look_are_not_swapped(tmp_path):
    dataset = write_dataset(tmp_path / "data", map(twin_organs, range(12)))
    run = segattn.train(dataset, tmp_path / "run", steps=150)
    assert run.plan.mirror_axes == [1, 2]
    model, (image, mask) = segattn.load_model(run), twin_organs(99)
    # Stored from right to left, unlike the training scans.
    scan = segattn.Volume(image[::-1], np.diag([-1, 1, 1, 1]))
    for tta in (False, True):
        predicted = model.predict(scan, tta=tta).labels.array[0, ::-1]
        assert min(dice(predicted == value, mask == value) for value in (1, 2)) >= 0.8
