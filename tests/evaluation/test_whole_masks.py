"""What `evaluate` takes for the prediction, where labels overlap or are soft."""

import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from segattn.volumes.overlaps import OverlappingLabels
from tests.builders import blob_case, save

PATTERNS = {"image": ["scans/{case}.nii"], "label": "masks/{case}/{label}.nii"}


def dataset(folder, cases=("p",)):
    liver, tumour = np.zeros((2, 20, 18, 12), np.uint8)
    liver[2:9, 2:9, 2:9] = tumour[4:6, 4:6, 4:6] = 1
    for seed, case in enumerate(cases):
        save(folder / f"scans/{case}.nii", blob_case(seed)[0])
        save(folder / f"masks/{case}/liver.nii", liver)
        save(folder / f"masks/{case}/tumour.nii", tumour)
    return folder


@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
def test_the_references_are_never_taken_for_the_prediction(tmp_path):
    save(dataset(tmp_path) / "p.nii", np.zeros((20, 18, 12), np.uint8))
    assert segattn.evaluate(tmp_path, tmp_path, **PATTERNS).mean["dice"] == 0


def test_a_label_map_without_its_whole_masks_is_scored_with_a_warning(tmp_path):
    save(tmp_path / "out/p.nii", np.ones((20, 18, 12), np.uint8))
    with pytest.warns(InputWarning, match="No folder of whole masks"):
        segattn.evaluate(tmp_path / "out", dataset(tmp_path / "data"), overrides={"overlaps": "keep"}, **PATTERNS)


@pytest.mark.parametrize("overlaps", ["smaller", "keep"])
def test_an_inner_label_that_is_not_always_drawn_needs_its_overlap_kept(tmp_path, overlaps):
    (dataset(tmp_path, "pq") / "masks/q/tumour.nii").unlink()
    report = segattn.check(tmp_path, overrides={"missing_masks": "not_drawn", "overlaps": overlaps}, **PATTERNS)
    assert any("as the outer one" in problem.cause for problem in report.problems) == (overlaps == "smaller")


def test_a_prediction_in_the_references_units_takes_their_threshold(tmp_path):
    votes = save(tmp_path / "p.nii", blob_case(0, values=(1, 2, 3))[1])
    assert segattn.evaluate(votes, votes, overrides={"mask_threshold": 2}).mean["dice"] == 1


def test_labels_that_would_be_written_alike_are_refused():
    with pytest.raises(InputError, match="no value of their own"):
        OverlappingLabels.parse({"a": [1, 2], "b": [2, 3], "c": [1, 3]})
