"""Sizes and intensities in the check: their units, and cases that are on another scale."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import segattn
from tests.builders import blob_case, write_dataset
from tests.volumes.test_hounsfield import ct, mr, organ, windowed


def pictures(root, sizes):
    """A manifest of 40 × 30 pictures, each with a label of 200 pixels."""
    mask = np.zeros((30, 40), np.uint8)
    mask[5:15, 10:30] = 1
    for index in range(len(sizes)):
        Image.fromarray(np.random.default_rng(index).integers(255, size=mask.shape, dtype=np.uint8)).save(
            root / f"p{index}.png"
        )
        Image.fromarray(mask).save(root / f"m{index}.png")
    rows = [f"p{index}.png,m{index}.png,{size}" for index, size in enumerate(sizes)]
    (root / "cases.csv").write_text("\n".join(["image,label,spacing_mm", *rows]))
    return root / "cases.csv"


@pytest.mark.parametrize(
    ("size", "spacing", "area"),
    [
        ("", "unknown, so sizes are in pixels", "200 pixels"),
        (0.5, "0.5 × 0.5 mm", "50 mm²"),
        (1e-4, "0.1 × 0.1 µm", "2 µm²"),
    ],
)
def test_pictures_are_told_in_areas_of_a_unit_that_suits_them(cli, tmp_path, size, spacing, area):
    manifest = pictures(tmp_path, [size] * 2)
    _, out, _ = cli("check", manifest)
    assert f"  {spacing}\n" in out and f", {area}\n" in out and "No problems" in out
    summary = json.loads(cli("check", manifest, "--json")[1])["summary"]
    assert summary["calibrated"] is bool(size)
    assert summary["labels"][0]["area_mm2"]["median"] == pytest.approx(200 * (size or 1) ** 2)


def test_the_plan_of_pictures_without_a_size_never_says_mm(cli, tmp_path):
    _, out, err = cli("plan", pictures(tmp_path, [""] * 2), "--steps", 5)
    assert "1×1 pixels" in out and not re.search(r"\bmm", out + err)


def test_a_nominal_depth_neither_hides_nor_makes_an_odd_spacing(tmp_path):
    (problem,) = segattn.check(pictures(tmp_path, [2, 2, 60])).problems
    assert "60 mm, where 2 mm" in problem.cause
    assert not segattn.check(pictures(tmp_path, ["2x2x0.01", 2, 2])).problems


def test_one_unknown_size_puts_all_pictures_in_pixels(tmp_path):
    report = segattn.check(pictures(tmp_path, [0.01, "", 0.01]))
    (problem,) = report.problems
    assert problem.file.endswith("p1.png") and "measured in pixels" in problem.cause
    assert not report.summary["calibrated"]
    assert report.summary["labels"][0]["area_mm2"] == {"min": 200, "median": 200, "max": 200}


@pytest.mark.parametrize(
    ("mm", "words"), [(1e-6, "finer"), (2e-5, "finer"), (1e-4, None), (8, None), (500, "coarser"), (1e6, "coarser")]
)
def test_a_dataset_of_implausible_size_is_told_of_its_units(tmp_path, mm, words):
    report = segattn.check(write_dataset(tmp_path, map(blob_case, range(2)), np.diag([mm, mm, 2 * mm, 1])))
    assert report.summary["labels"][0]["area_mm2"] is None
    assert len(report.problems) == bool(words)
    for problem in report.problems:
        assert words in problem.cause and "nanometres" in problem.cause and "--spacing-mm" in problem.remedy


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        (ct, lambda seed: ct(seed) + 1024, "and seem to be offset"),
        (ct, windowed, "windowed"),
        (ct, mr, "another modality"),
        (lambda seed: ct(seed) + 1000, ct, "and are in Hounsfield"),
    ],
)
def test_just_the_scans_on_another_scale_are_named(tmp_path, usual, odd, words):
    scans = [usual(0), usual(1), odd(2), usual(3), odd(4)]
    problems = segattn.check(write_dataset(tmp_path, [(scan, organ()) for scan in scans])).problems
    assert [problem.file[-13:] for problem in problems] == ["case02.nii.gz", "case04.nii.gz"]
    assert all(words in problem.cause for problem in problems)
