import gc
import re
import weakref

import numpy as np
import pytest

from segattn import Volume
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.summary import summarize
from segattn.reports.curves import curve_figures
from segattn.reports.run import ScoredCases, run_report
from segattn.reports.snapshot import snapshot
from segattn.volumes.labels import LabelMap
from tests.viz.cases import ORIENTATIONS, ROW, channel_weights, one_sided, prediction_of, scored, stored_as, words


def report(*sections, **options):
    return run_report(**{"title": "run", "facts": {}, "plan": [], "curves": [ROW], **options}, sections=sections)


@pytest.mark.parametrize(
    ("shifts", "examples"),
    [
        ({"a": 4, "b": 0, "c": 9, "d": 1, "e": 2}, [("Best", "b"), ("Median", "e"), ("Worst", "c")]),
        ({"a": 4, "b": 0}, [("Best", "b"), ("Worst", "a")]),
        ({"a": 4}, [("Only", "a")]),
    ],
)
def test_the_examples_are_ranked_by_dice_and_never_repeat(shifts, examples):
    assert re.findall(r"(\w+) case (\w) Dice", words(report(scored(shifts, sites=())))) == examples


def test_the_table_counts_misses_and_leaves_undefined_scores_blank():
    miss = ABSENT | {"dice": 0, "iou": 0, "precision": 0, "recall": 0, "hd95_mm": 52.04, "reference_ml": 1}
    evaluation = summarize({"a": {"liver": miss}, "b": {"liver": miss}, "c": {"liver": ABSENT}}, ["liver", "rare"])
    text = words(report(ScoredCases("Validation cases", evaluation, {})))
    assert "liver 0.000 0.000 0.000 0.000 52.0 2 0 1 rare – – – – – 0 0 3 Mean 0.000" in text


def test_users_text_stays_text():
    name = '<script>alert("größe 肝 $x^$")</script>'
    section = scored({name: 1}, heading=name, labels=LabelMap.parse({name: 1}))
    html = report(section, title=name, facts={name: name}, plan=[(name, name, name)])
    assert "<script" not in html and 'alert("' not in html
    assert f"Only case {name} Dice" in words(html) and f"{name} prediction reference" in words(html)


def test_a_run_without_validation_says_so_and_draws_only_the_curves_it_has():
    assert "No case was kept for validation" in words(report())
    assert [len(chart.axes[0].lines) for chart in curve_figures([ROW]).values()] == [1, 1]
    charts = curve_figures([ROW, ROW | {"step": 5, "val_loss": 0.7, "val_dice": 0.4}])
    loss, dice, _ = (chart.axes[0] for chart in charts.values())
    assert len(loss.lines) == 2 and dice.lines[0].get_xydata().tolist() == [[5, 0.4]]


def test_what_is_left_out_is_stated():
    values = np.arange(1, 101).reshape(10, 10, 1).repeat(3, 0).repeat(3, 1)
    mask, labels = Volume(values, np.eye(4)), LabelMap.of_values(range(101))
    sites = [f"encoder{n}.0" for n in range(6)] + [f"skip{n}" for n in range(5)]
    maps, weights = dict.fromkeys(sites, mask.array / 100), {site: {"gain": channel_weights()} for site in sites}
    shot = snapshot(prediction_of(mask, mask, maps=maps, weights=weights, labels=labels), mask)
    assert list(shot.maps) == sites[6:]
    evaluation = summarize({"a": {"1": ABSENT | {"dice": 1}}}, labels.names)
    text = words(report(ScoredCases("Cases", evaluation, {"a": shot})))
    assert "5 of 11 spatial maps and 4 of 11 sets of weights" in text and "and 40 more" in text


def test_a_snapshot_is_the_same_in_every_storage_order():
    for orientation in ORIENTATIONS:
        scan, mask = (stored_as(volume, orientation) for volume in one_sided())
        shot = snapshot(prediction_of(scan, mask, maps={"skip0": mask.array}), mask)
        expected = np.zeros((40, 30), bool)
        expected[4:12, 3:9] = True
        for array in (
            shot.slice.pixels,
            shot.slice.masks["prediction"],
            shot.slice.masks["reference"],
            shot.maps["skip0"],
        ):
            assert np.array_equal(array > 0, expected)
        assert shot.slice.letters == "RLAP"


def test_a_snapshot_finds_a_missed_structure_in_the_plane_of_thick_slices():
    scan, mask = (Volume(volume.array, np.diag([6, 1, 1, 1])) for volume in one_sided())
    slice_ = snapshot(prediction_of(scan, mask.with_array(0 * mask.array)), mask).slice
    assert (slice_.title, slice_.masks["reference"].sum(), slice_.masks["prediction"].sum()) == ("Sagittal", 24, 0)


def test_a_snapshot_is_small_and_lets_the_volumes_go():
    voxels = np.ones((1, 1500, 1000, 2), np.uint8)
    scan, alive = Volume(voxels, np.eye(4)), weakref.ref(voxels)
    shot = snapshot(prediction_of(scan, scan, maps={"skip0": voxels}), scan)
    del voxels, scan
    gc.collect()
    arrays = (shot.slice.pixels, shot.slice.masks["prediction"], shot.slice.masks["reference"], shot.maps["skip0"])
    assert alive() is None and all(array.base is None for array in arrays)
    assert sum(array.nbytes for array in arrays) < 700_000 and shot.slice.size_mm == (1500, 1000)
