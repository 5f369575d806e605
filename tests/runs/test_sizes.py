"""Sizes that come from outside a header's affine, through a whole run."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import segattn
from segattn import InputError
from segattn.config.files import load_settings
from segattn.errors import without_warnings
from segattn.runs.dataset import load_dataset
from tests.builders import blob_case, make_plan
from tests.workflows.runs import ONE_STEP, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
FLAT = {"plan.patch_voxels": [16, 16]}


@pytest.fixture
def manifest(tmp_path):
    """Writes a manifest of three pictures with these sizes."""
    for seed in range(3):
        for name, array in zip(("image", "mask"), blob_case(seed, shape=(20, 18, 1)), strict=True):
            Image.fromarray(array[..., 0].astype(np.uint8)).save(tmp_path / f"{name}{seed}.png")

    def write(*sizes):
        rows = (f"image{index}.png,mask{index}.png,{size}\n" for index, size in enumerate(sizes))
        (tmp_path / "cases.csv").write_text("image,label,spacing_mm\n" + "".join(rows))
        return tmp_path / "cases.csv"

    return write


@pytest.mark.parametrize(
    ("sizes", "options", "spacing", "calibrated"),
    [
        (("", "", ""), {}, 1, False),
        ((0.1, 0.2, 0.3), {}, 0.2, True),
        ((0.1, 0.2, 0.3), {"spacing_mm": 0.5}, 0.5, True),
        ((0.1, 0.2, ""), {}, 1, False),
        ((0.1, 0.2, 0.3), {"spacing_from": "affine"}, 1, False),
    ],
)
def test_the_plan_follows_the_size_that_ranks_highest(manifest, sizes, options, spacing, calibrated):
    plan = segattn.plan(manifest(*sizes), steps=10_000, device="cpu", **options)
    assert (plan.spacing_mm[:2], plan.calibrated) == (pytest.approx([spacing] * 2), calibrated)


def test_another_size_gets_another_cache_entry(manifest, tmp_path):
    plan = make_plan(dim=2, spacing_mm=[1, 1, 1])
    shapes = []
    for size in (1, 2):
        entries = dict(load_dataset(manifest(size, size, size), load_settings()).cached(plan, tmp_path / "cache"))
        shapes.append(entries["image0"].load("codes").shape)
    assert shapes == [(18, 20, 1), (36, 40, 1)]


def test_a_resume_notices_another_size(manifest, tmp_path):
    train(manifest(0.1, 0.2, 0.3), tmp_path / "run", overrides=FLAT, stop_after=ONE_STEP)
    with pytest.raises(InputError, match="another voxel size: image2"):
        train(manifest(0.1, 0.2, 0.4), tmp_path / "run", overrides=FLAT, resume=True)


@pytest.mark.parametrize(("before", "after", "spacing"), [("", 0.2, 0.4), (0.2, "", 10), (0.2, 0.1, 2)])
def test_fine_tuning_converts_the_spacing_between_pixels_and_millimetres(manifest, tmp_path, before, after, spacing):
    overrides = FLAT | {"plan.spacing_mm": [2, 2, 1]}
    parent = train(manifest(*[before] * 3), tmp_path / "run", steps=1, overrides=overrides, fold="all")
    plan = segattn.plan(manifest(*[after] * 3), init=parent, steps=1, device="cpu")
    assert plan.spacing_mm[:2] == pytest.approx([spacing] * 2)


def test_a_data_module_takes_a_size(manifest):
    data = segattn.SegmentationDataModule(manifest("", "", ""), spacing_mm=0.5, config={"device": "cpu"})
    assert (data.plan.spacing_mm[:2], data.plan.calibrated) == ([0.5, 0.5], True)


def test_the_config_of_the_first_release_reads_as_it_did_also_as_a_mapping():
    file = Path(__file__).parents[1] / "promises/format1_unit_sform/run/config.yaml"
    settings = load_settings(yaml.safe_load(file.read_text()))
    assert (settings.spacing_from, settings.group_by_name) == ("affine", False)
    assert settings == load_settings(file)


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, 0.4),
        ({"spacing_mm": "0.2"}, 0.4),
        ({"spacing_mm": 0.001}, 0.001),
        ({"overrides": {"spacing_mm": None}}, 1),
        ({"spacing_mm": 0.001, "overrides": {"plan.spacing_mm": [0.002, 0.002, 1]}}, 0.002),
    ],
)
def test_a_runs_config_keeps_its_spacing_only_with_its_own_size(manifest, options, spacing):
    stored = load_settings({"plan": {"spacing_mm": [0.4, 0.4, 1]}}, spacing_mm=0.2, steps=10_000).model_dump()
    plan = segattn.plan(manifest("", "", ""), config=stored, device="cpu", **options)
    assert plan.spacing_mm[:2] == pytest.approx([spacing] * 2)


@pytest.mark.parametrize(("size", "shape"), [(0.001, "1 × 1"), (10, "180 × 200"), (0.2, None)])
def test_a_spacing_in_other_units_than_the_scans_gets_a_warning(manifest, size, shape):
    with without_warnings() as problems:
        segattn.plan(manifest(size, size, size), steps=1, device="cpu", overrides={"plan.spacing_mm": [1, 1, 1]})
    told = [problem.cause for problem in problems if "plan.spacing_mm" in problem.cause]
    assert [f"from 18 × 20 voxels to {shape}," in cause for cause in told] == ([True] if shape else [])
