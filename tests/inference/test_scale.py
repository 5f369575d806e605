import nibabel as nib
import numpy as np
import pytest

import segattn
from segattn import InputWarning, Volume
from segattn.inference.export import _facts
from segattn.inference.scale import at_training_scale
from segattn.volumes.geometry import Source
from segattn.volumes.sizes import with_spacing
from tests.builders import blob_case, oblique_affine, random_model, save

# Its axes are stored as S, R, A.
PIXELS = Volume(np.zeros((4, 5, 6)), np.eye(4)[:, [2, 0, 1, 3]], Source("tiff", calibrated=False))
FOUND = with_spacing(PIXELS, [10, 1.5, 1.5])
GIVEN = with_spacing(PIXELS, [10, 1.5, 1.5], given=True)
IN_HEADER = Volume(PIXELS.array, FOUND.affine)
AT_ONE = [(1, 1)] * 3
AROUND_ONE = [(0.5, 2), (0.5, 2), (1, 16)]
THICK = [(1, 2), (1, 2), (5, 10)]


def trained(calibrated, spacings):
    spec = random_model(calibrated=calibrated)._spec
    return spec.model_copy(update={"ranges": spec.ranges.model_copy(update={"spacing_mm": spacings})})


@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
@pytest.mark.parametrize(
    ("calibrated", "spacings", "scan", "seen"),
    [
        (True, AT_ONE, FOUND, [10, 1.5, 1.5]),
        (False, AT_ONE, FOUND, [1, 1, 1]),
        (False, AT_ONE, GIVEN, [1, 1, 1]),
        (False, AT_ONE, IN_HEADER, [1, 1, 1]),
        (None, AT_ONE, IN_HEADER, [10, 1.5, 1.5]),
        (None, AT_ONE, FOUND, [1, 1, 1]),
        (None, AROUND_ONE, FOUND, [1, 1, 1]),
        (None, AROUND_ONE, GIVEN, [10, 1.5, 1.5]),
        (None, THICK, FOUND, [10, 1.5, 1.5]),
    ],
)
def test_the_network_sees_a_scan_in_the_units_that_it_learnt(calibrated, spacings, scan, seen):
    assert at_training_scale(scan, trained(calibrated, spacings)).grid.spacing_mm == pytest.approx(seen)


def test_an_unknown_size_is_taken_to_be_typical_with_a_warning():
    with pytest.warns(InputWarning, match="4 × 1 × 1 mm.*--spacing-mm"):
        assert at_training_scale(PIXELS, trained(True, AROUND_ONE)).grid.spacing_mm == pytest.approx([4, 1, 1])


def test_a_given_size_acts_like_a_right_header_and_the_mask_still_lies_on_its_scan(tmp_path):
    model, image = random_model(calibrated=True), blob_case(0)[0]
    wrong = save(tmp_path / "scans/a.nii.gz", image, oblique_affine(spacing=(1, 1, 1.1)))
    expected = model.predict(Volume(image, oblique_affine(spacing=(2, 1.5, 3))))
    assert not np.array_equal(model.predict(wrong).labels.array, expected.labels.array)
    assert model.predict(wrong, spacing_mm="2x1.5x3").volumes_ml == pytest.approx(expected.volumes_ml)
    (mask,) = segattn.predict(model, wrong, out=tmp_path / "out", spacing_mm=[2, 1.5, 3], probabilities=True).written
    np.testing.assert_array_equal(nib.load(mask).get_fdata(), expected.labels.array[0])
    for file in (mask, tmp_path / "out/probabilities/a.nii.gz"):
        np.testing.assert_array_equal(nib.load(file).affine, nib.load(wrong).affine)


@pytest.mark.parametrize("calibrated", [True, False, None])
def test_the_exported_facts_say_whether_the_spacing_counts_pixels(calibrated):
    assert _facts(trained(calibrated, AT_ONE))["calibrated"] is calibrated
