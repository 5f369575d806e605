"""The same two organs, saved in every way, get the Dice that is worked out by hand."""

import numpy as np
import pytest

import segattn
from tests.builders import save
from tests.io.builders import oblique, phantom, refusal, save_series
from tests.io.drawn import box, save_rtstruct, save_seg

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SHAPE, AFFINE = (10, 8, 7), oblique()
LABELS = {"labels": {"liver": 4, "aorta": 2}}
# The predicted liver has slices that the reference lacks.
REFERENCE = {"liver": (1, 4, 1, 5, 1, 3), "aorta": (6, 8, 2, 4, 1, 3)}
PREDICTION = {"aorta": (6, 8, 2, 4, 1, 3), "liver": (1, 4, 1, 5, 2, 6)}
EXPECTED = {"liver": pytest.approx(1 / 3), "aorta": 1}


def inside(i0, i1, j0, j1, k0, k1):
    mask = np.zeros(SHAPE, np.uint8)
    mask[i0:i1, j0:j1, k0:k1] = 1
    return mask


def nifti(folder, organs):
    return save(folder / "p.nii", sum(LABELS["labels"][name] * inside(*own) for name, own in organs.items()), AFFINE)


def rtstruct(folder, organs):
    return save_rtstruct(folder / "p.rtstruct.dcm", {name: box(*own) for name, own in organs.items()}, AFFINE)


def seg(folder, organs):
    return save_seg(folder / "p.seg.dcm", {name: inside(*own) for name, own in organs.items()}, AFFINE)


def dice(*arguments, **settings):
    (scores,) = segattn.evaluate(*arguments, overrides=settings).cases.values()
    return {label: own["dice"] for label, own in scores.items()}


@pytest.mark.parametrize(
    ("predicted", "drawn"), [(nifti, rtstruct), (nifti, seg), (rtstruct, nifti), (seg, nifti), (seg, seg)]
)
def test_folders_of_any_two_kinds(tmp_path, predicted, drawn):
    predicted(tmp_path / "out", PREDICTION), drawn(tmp_path / "references", REFERENCE)
    assert dice(tmp_path / "out", tmp_path / "references", **LABELS) == EXPECTED


def test_two_rtstructs_need_the_scan_and_may_use_other_names(tmp_path):
    prediction = rtstruct(tmp_path / "out", PREDICTION)
    reference = rtstruct(tmp_path / "export/p", {"Leber": REFERENCE["liver"], "AO": REFERENCE["aorta"]})
    assert "with their scans" in refusal(segattn.evaluate, prediction, reference)
    save_series(tmp_path / "export/p", phantom(SHAPE), AFFINE)
    assert dice(tmp_path / "out", tmp_path / "export", structures={"liver": "Leber", "aorta": "AO"}) == EXPECTED


def test_an_organ_that_was_not_drawn_is_not_scored_and_one_that_was_not_predicted_is_missed(tmp_path):
    liver = {"liver": REFERENCE["liver"]}
    undrawn = dice(nifti(tmp_path / "a", PREDICTION), rtstruct(tmp_path / "b", liver), **LABELS)
    assert undrawn.get("aorta") is None and undrawn["liver"] == EXPECTED["liver"]
    assert dice(rtstruct(tmp_path / "c", liver), nifti(tmp_path / "d", REFERENCE), **LABELS) == {"liver": 1, "aorta": 0}


def test_names_are_never_matched_to_values_by_their_order(tmp_path):
    reference = nifti(tmp_path / "references", REFERENCE)
    assert "which values" in refusal(segattn.evaluate, seg(tmp_path / "named", PREDICTION), reference)
    numbered = seg(tmp_path / "numbered", {"4": PREDICTION["liver"], "2": PREDICTION["aorta"]})
    assert dice(numbered, reference) == {"4": EXPECTED["liver"], "2": 1}


def test_a_label_map_is_matched_to_structures_by_the_names_beside_it(tmp_path):
    prediction, reference = nifti(tmp_path / "out", PREDICTION), rtstruct(tmp_path / "references", REFERENCE)
    with pytest.warns(segattn.InputWarning, match="taken as 1 for aorta, 2 for liver"):
        dice(prediction, reference)
    (tmp_path / "out/volumes.csv").write_text("case,label,name,volume_ml\np,4,Liver,1\np,2,aorta,1\nq,2,liver,1\n")
    assert dice(prediction, reference) == EXPECTED
    assert dice(prediction, reference, structures={"liver": "liver"}) == {"liver": EXPECTED["liver"]}
