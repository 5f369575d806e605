"""review.csv, the review's warning, and the report of `predict`."""

import csv
import json
import re

import numpy as np
import pytest
from PIL import Image

import segattn
from segattn import InputError, InputWarning
from segattn.data.cases import Case
from segattn.errors import without_warnings
from segattn.inference.read_back import read_back
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.planning.typical import typical_of
from tests.builders import ensemble_of, oblique_affine, random_model, save, smooth_scan, with_spec
from tests.viz.cases import words

SHAPE = (14, 15, 12)


@pytest.fixture(scope="module")
def model():
    """A model that is sure of its masks, and to which they are typical."""
    model = random_model()
    model.network.heads[0].weight.data *= 100
    scans = [smooth_scan(SHAPE, seed=seed) for seed in range(6)]
    cases = [measure(scan, model.predict(scan).labels.array[0]) for scan in scans]
    return with_spec(model, typical=typical_of(Fingerprint((), model.plan.label_map, cases)))


@pytest.fixture
def scans(tmp_path):
    arrays = {"a": smooth_scan(SHAPE, seed=1).array[0], "b": smooth_scan(SHAPE, seed=2).array[0]}
    arrays["=<i>long"] = smooth_scan((50, 15, 12)).array[0]
    return [save(tmp_path / "scans" / f"{name}.nii.gz", array, oblique_affine()) for name, array in arrays.items()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(out):
    return list(csv.DictReader((out / "review.csv").read_text().splitlines()))


def drawn(out):
    return re.findall(r"<figcaption>\s*<b>(.*?)</b>", (out / "report.html").read_text())


def test_a_strange_scan_comes_first_with_its_reasons_and_a_warning(model, scans, out):
    with pytest.warns(InputWarning, match=r"long\.nii\.gz: The review doubts") as caught:
        segattn.predict(model, scans, out)
    first, *others = table(out)
    assert list(first) == ["case", "concern", "reasons"] and first["case"] == "'=<i>long"
    assert first["reasons"].startswith("The left-right field of view has 3.6 times its typical length.")
    assert 1 >= float(first["concern"]) > 0.5 > float(others[0]["concern"]) >= float(others[1]["concern"]) >= 0
    assert [len(warning.message.problems) for warning in caught] == [1] and not (out / "report.html").exists()


def test_python_gives_and_saves_what_the_command_does_whatever_maps_are_kept(model, scans, out, tmp_path):
    segattn.predict(model, scans[:1], out)
    prediction = model.predict(scans[0], probabilities=True, attention=True)
    prediction.save(tmp_path / "saved")
    assert table(tmp_path / "saved") == table(out)
    assert prediction.concern == pytest.approx(float(table(out)[0]["concern"]), abs=1e-4)


def test_the_statistics_are_stored_with_the_model(model, tmp_path):
    model.save(tmp_path)
    assert segattn.load_model(tmp_path)._spec.typical == model._spec.typical


def test_the_table_and_the_report_cover_the_cases_of_earlier_commands(model, scans, out, cli, tmp_path):
    model.save(tmp_path / "model")
    assert cli("predict", tmp_path / "model", *scans[1:], "--out", out).code == 0
    before = table(out)
    assert cli("predict", tmp_path / "model", scans[0], scans[2], "--out", out, "--resume", "--report").code == 0
    assert [row for row in table(out) if row["case"] != "a"] == before
    page = (out / "report.html").read_text()
    assert drawn(out) == ["=&lt;i&gt;long", "a"] and "<th>b</th>" in page
    assert page.count("<img") == 6 and "<script" not in page and before[0]["reasons"] in words(page)


def test_a_report_goes_once_it_is_outdated_and_never_replaces_another(model, scans, out):
    segattn.predict(model, scans[:1], out, report=True)
    segattn.predict(model, scans[:1], out, resume=True)
    assert drawn(out) == ["a"]
    segattn.predict(model, scans[:2], out, resume=True)
    assert not (out / "report.html").exists()
    (out / "report.html").write_text("mine")
    with pytest.raises(InputError, match="no report of `predict`"):
        segattn.predict(model, scans, out, overwrite=True, report=True)
    segattn.predict(model, scans[:2], out, overwrite=True)
    assert (out / "report.html").read_text() == "mine"


def test_a_mask_from_before_the_review_comes_last_without_a_concern(model, scans, out):
    segattn.predict(model, scans[:1], out)
    ledger = out / ".segattn.jsonl"
    entries = [json.loads(line) for line in ledger.read_text().split("\n") if line]
    for entry in entries:
        (entry.get("a.nii.gz") or {}).pop("review", None)
    ledger.write_text("\n".join(map(json.dumps, entries)))
    segattn.predict(model, scans[:2], out, resume=True, report=True)
    assert [(row["case"], bool(row["concern"])) for row in table(out)] == [("b", True), ("a", False)]
    assert "--overwrite" in table(out)[1]["reasons"] and drawn(out) == ["b", "a"]


def test_a_series_has_the_review_and_the_picture_of_its_most_doubtful_frame(model, out, tmp_path):
    frames = [smooth_scan(SHAPE, seed=1).array[0], np.random.default_rng(0).exponential(size=SHAPE) ** 3]
    series = save(tmp_path / "cine.nii.gz", np.stack([*frames, frames[0]], axis=-1), oblique_affine())
    with without_warnings():
        prediction = model.predict(series, frames=True)
        segattn.predict(model, series, out, frames=True, report=True)
    assert prediction.concern == prediction.frames[1].concern > prediction.frames[0].concern
    (row,) = table(out)
    assert row["reasons"].startswith("Frame 1 is the most doubtful.") and drawn(out) == ["cine"]
    assert ">frame 1<" in (out / "report.html").read_text()
    scan, values = read_back(Case("cine", (series,), None), out / "cine.nii.gz", model.plan, None, 1)
    assert np.allclose(scan.array[0], frames[1]) and np.array_equal(values, prediction.labels.array[1])


@pytest.mark.parametrize("format", ["nifti", "slicer", "mha"])
def test_a_mask_is_read_back_as_it_was_predicted(scans, out, format):
    model = random_model(labels={"a": [7], "b": [3]})
    (mask,) = segattn.predict(model, scans[:1], out, format=format).written
    _, values = read_back(Case("a", (scans[0],), None), mask, model.plan, None, None)
    assert np.array_equal(values, model.predict(scans[0]).labels.array[0]) and {0, 7} <= set(values.flat)


@pytest.mark.parametrize("kind", ["ensemble", "nested", "overlapping", "picture"])
def test_every_kind_of_model_gets_a_review_and_a_report(scans, out, tmp_path, kind):
    model = {
        "ensemble": lambda: ensemble_of(random_model(), random_model()),
        "nested": lambda: random_model(labels={"whole": [1, 2], "core": [2]}),
        "overlapping": lambda: random_model(labels={"a": [1], "b": [2]}, overlapping=True),
        "picture": lambda: random_model(dim=2),
    }[kind]()
    Image.fromarray((smooth_scan((30, 20, 1)).array[0, ..., 0] / 5).astype(np.uint8)).save(tmp_path / "a.png")
    with without_warnings():
        segattn.predict(model, tmp_path / "a.png" if kind == "picture" else scans[0], out, report=True)
    (row,) = table(out)
    assert 0 < float(row["concern"]) <= 1 and "unsure" in row["reasons"] and drawn(out) == ["a"]
    assert "holds no statistics" in (out / "report.html").read_text()
