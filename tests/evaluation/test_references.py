"""Datasets as references, and the sizes that scores are given in."""

import csv
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import segattn
from segattn import InputError, InputWarning
from segattn.evaluation.comparison import Method, TrainedArm, Trial, judge
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.summary import summarize
from segattn.reports.run import ScoredCases, run_report
from segattn.reports.tables import comparison_tables
from tests.builders import stored_as
from tests.viz.cases import ROW, words

pytestmark = pytest.mark.filterwarnings("error::segattn.InputWarning")

NEW_KEYS = ["area_error_mm2", "reference_mm2", "predicted_mm2", "pixel_mm", "calibrated"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Write masks of 4 × `length` pixels, or as many voxels in each of two slices of 0.5 × 0.5 × 3 mm."""

    def write(*names, length=6, value=1, start=2):
        mask = np.zeros((12, 16, 4), np.uint8)
        mask[start : start + 4, 2 : 2 + length, 1:3] = value
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".png"):
                Image.fromarray(mask[..., 1]).save(name)
            else:
                nib.save(nib.Nifti1Image(mask, np.diag([0.5, 0.5, 3, 1])), name)

    return write


def manifest(*rows):
    Path("m.csv").write_text("\n".join(rows))
    return "m.csv"


def evaluate(references, **options):
    return segattn.evaluate("p", references, progress=False, **options)


def report_text(tmp_path):
    return words((tmp_path / "out/report.html").read_text())


def test_pictures_without_a_size_are_scored_in_pixels(write, cli, tmp_path):
    write("r/a.png")
    write("p/a.png", length=9)
    table = cli("evaluate", "p", "r", "--out", "out").out
    assert "HD95 pixels" in table and " mm" not in table
    text = report_text(tmp_path)
    assert "Surface Dice at 2 pixels" in text and "Area error (pixels)" in text
    assert " mm" not in text and "(mm" not in text and "(ml" not in text
    (row,) = csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines())
    assert list(row)[-7:] == ["tolerance_mm", *NEW_KEYS, "drawn"]
    assert [row[key] for key in ("hd95_mm", "reference_ml", *NEW_KEYS)] == [
        *("3.0", "0.024", "12.0", "24.0", "36.0", "1.0", "False")
    ]
    assert json.loads((tmp_path / "out/scores.json").read_text())["mean"]["calibrated"] is False


def test_microscopy_is_read_in_micrometres_with_a_word_on_the_tolerance(write, cli, tmp_path):
    write("r/a.png")
    write("p/a.png", length=9)
    table = cli("evaluate", "p", "r", "--spacing-mm", "0.0005", "--out", "out").out
    assert "HD95 µm" in table and "1.5000" in table and "spans 4,000 pixels" in table and "tolerance_mm=0.001" in table
    assert "HD95 1.5 µm" in report_text(tmp_path) and "Area error (µm²)" in report_text(tmp_path)


def test_a_volume_has_no_area_and_the_given_size_outranks_its_header(write):
    write("r/a.nii")
    write("p/a.nii", length=9)
    scores = evaluate("r").cases["a"]["1"]
    assert [scores[key] for key in ("hd95_mm", *NEW_KEYS)] == [1.5, None, None, None, 0.5, True]
    scores = evaluate("r", spacing_mm=[1, 2, 5]).cases["a"]["1"]
    assert (scores["hd95_mm"], scores["reference_ml"]) == pytest.approx((6, 0.48))


def test_a_manifest_gives_sizes_and_a_mean_never_mixes_them_with_pixels(write):
    write("r/a.png", "r/b.png", "r/c.png")
    write("p/a.png", "p/b.png", length=9)
    write("p/c.png", value=0)
    file = manifest("case,label,spacing_mm", "a,r/a.png,0.1", "b,r/b.png,0.3x1", "c,r/c.png,")
    with pytest.warns(InputWarning, match="unknown in 1 of the 3 cases"):
        result = evaluate(file)
    assert [case["1"]["calibrated"] for case in result.cases.values()] == [True, True, False]
    expected = {"hd95_mm": 0.6, "area_error_mm2": (0.12 + 3.6) / 2, "dice": 1.6 / 3, "calibrated": True}
    assert {key: result.mean[key] for key in expected} == pytest.approx(expected)
    assert evaluate(file, spacing_mm=2).cases["b"]["1"]["hd95_mm"] == 6


def test_given_lengths_follow_the_axes_of_the_scan(write):
    write("scan.nii", "a.nii")
    write("p/a.nii", length=9)
    mask = nib.load("a.nii")
    nib.save(stored_as(np.asarray(mask.dataobj), mask.affine, [[1, 1], [2, -1], [0, 1]]), "turned.nii")
    result = evaluate(manifest("case,image,label,spacing_mm", "a,scan.nii,turned.nii,1x2x5"))
    assert result.mean["hd95_mm"] == pytest.approx(6)


def test_a_bids_sidecar_sizes_masks_that_have_no_size(write):
    write("d/sub-1/micr/sub-1_SEM.png", "d/derivatives/labels/sub-1/micr/sub-1_SEM_seg-axon.png")
    write("p/sub-1_SEM.png", length=9)
    Path("d/sub-1/micr/sub-1_SEM.json").write_text(json.dumps({"PixelSize": [0.25, 0.25], "PixelSizeUnits": "um"}))
    scores = evaluate("d").mean
    assert scores["calibrated"] and (scores["hd95_mm"], scores["area_error_mm2"]) == pytest.approx((7.5e-4, 7.5e-7))
    assert evaluate("d", spacing_mm=2).mean["hd95_mm"] == pytest.approx(6)


def test_a_decathlon_folder_gives_its_names_and_the_part_that_is_predicted(write, tmp_path):
    write("d/labelsTr/a.nii", "d/labelsTr/b.nii", "d/labelsTs/c.nii", "d/labelsTs/d.nii", "p/a.nii")
    (tmp_path / "d/dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "liver"}}))
    with pytest.raises(InputError, match="1 of the 2 references: b"):
        evaluate("d")
    write("p/b_pred.nii")
    assert list(evaluate("d").cases) == ["a", "b"]
    write("p/c.nii")
    with pytest.raises(InputError, match="1 of the 2 references: d"), pytest.warns(InputWarning):
        evaluate("d")
    write("p/d.nii")
    with pytest.warns(InputWarning, match="among the test cases are not scored: a, b_pred"):
        result = evaluate("d")
    assert (list(result.cases), result.labels["liver"]["dice"]) == (["c", "d"], 1)
    with pytest.warns(InputWarning):
        assert list(evaluate("d/labelsTs").labels) == ["1"]


def test_splits_that_repeat_their_names(write):
    write("d/train/masks/1.png", "d/train/masks/2.png", length=9)
    write("d/test/masks/1.png", "p/1.png")
    assert list(evaluate("d").cases) == ["test_1"]
    write("p/2.png")
    assert list(evaluate("d").cases) == ["1", "2"]


def test_predictions_may_be_named_after_the_scans(write):
    write("scans/x.png", "m.png", "p/x.png")
    assert list(evaluate(manifest("case,image,label", "a,scans/x.png,m.png")).cases) == ["a"]
    with pytest.raises(InputError, match=r"No prediction is named after a case.* are x, and the cases are a"):
        evaluate(manifest("case,label", "a,m.png"))


def test_a_lost_reference_is_refused_and_a_manifest_is_no_mask(write):
    write("a.png", "p/a.png")
    file = manifest("case,label", "a,a.png", "b,lost.png")
    with pytest.raises(InputError, match=r"lost\.png: m\.csv lists this file"):
        evaluate(file)
    with pytest.raises(InputError, match="not a mask"):
        segattn.evaluate(file, "p")


def test_one_mask_an_organ_by_a_pattern(write, cli):
    write("d/a/liver.nii", value=255)
    write("d/a/kidney.nii", start=7)
    write("p/a.nii", value=2)
    labels = json.loads(cli("evaluate", "p", "d", "--label", "{case}/{label}.nii", "--json").out)["labels"]
    assert {name: scores["dice"] for name, scores in labels.items()} == {"kidney": 0, "liver": 1}
    write("p/a.nii", value=7)
    numbered = evaluate("d", label="{case}/{label}.nii", config={"labels": {"liver": 7, "kidney": 9}})
    assert [scores["dice"] for scores in numbered.labels.values()] == [1, 0]


def test_the_patterns_of_a_runs_config_leave_a_folder_of_masks_alone(write):
    write("r/a.nii", "p/a.nii")
    config = {"image_patterns": "{case}/ct.nii", "label_pattern": "{case}/mask.nii"}
    assert evaluate("r", config=config).mean["dice"] == 1


def test_a_patients_scans_count_as_one_in_the_intervals(write, tmp_path):
    write("r.png", length=10)
    lengths = {"a1": 8, "a2": 8, "b1": 9, "b2": 9, "c1": 9, "c2": 8}
    for name, length in lengths.items():
        write(f"p/{name}.png", length=length)
    evaluate(manifest("case,label,group", *(f"{name},r.png,{name[0]}" for name in lengths)), out="out")
    low, high = stats.ttest_1samp([0.8, 0.9, 0.85], 0).confidence_interval()
    assert f"0.850 {low:.3f} to {high:.3f}" in report_text(tmp_path) and "Patients 3" in report_text(tmp_path)


@pytest.mark.parametrize(
    ("sizes", "title", "shown"),
    [
        ({"calibrated": False, "pixel_mm": 1}, "HD95 (pixels)", "0.2"),
        ({"calibrated": True, "pixel_mm": 1e-4}, "HD95 (µm)", "200.0"),
        ({}, "HD95 (mm)", "0.2"),
    ],
)
def test_runs_and_studies_name_their_unit_and_open_scores_that_have_none(sizes, title, shown):
    stored = {key: value for key, value in ABSENT.items() if key not in NEW_KEYS} | {"dice": 1, "hd95_mm": 0.2}
    evaluation = summarize({"a": {"1": stored | sizes}}, ["1"])
    sections = [ScoredCases("Cases", evaluation, {})]
    text = words(run_report(title="run", facts={}, plan=[], curves=[ROW], sections=sections))
    assert title in text and f" {shown} " in text
    control = TrainedArm([Trial(0, None, evaluation, 1, 1, 1)], Method("none", "unet", "dice_ce", "none"), {})
    tables = comparison_tables(judge({"none": control}, {}, {"a": 0}, ""))
    assert title in tables["table.md"] and f" {shown}0 " in tables["table.md"]
    assert title.replace("µ", r"$\mu$") in tables["table.tex"]
    header, row = tables["table.csv"].splitlines()
    assert "mean_lesion_dice,mean_area_error_mm2,calibrated,gate," in header
    assert f",{sizes.get('calibrated', '')},none,unet," in row


@pytest.mark.filterwarnings("error::segattn.InputWarning")
def test_a_size_that_is_given_is_not_asked_for(tmp_path):
    image = nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), None)
    image.set_qform(np.eye(4), "scanner")
    nib.save(image, tmp_path / "a.nii")
    data = bytearray((tmp_path / "a.nii").read_bytes())
    data[80:92] = bytes(12)  # pixdim[1:4], which nibabel would mend.
    (tmp_path / "a.nii").write_bytes(data)
    with pytest.warns(segattn.InputWarning, match="spacing of zero"):
        segattn.evaluate(tmp_path / "a.nii", tmp_path / "a.nii")
    scores = segattn.evaluate(tmp_path / "a.nii", tmp_path / "a.nii", spacing_mm=10).cases["a"]["1"]
    assert scores["reference_ml"] == pytest.approx(64)
