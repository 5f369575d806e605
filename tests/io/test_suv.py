"""The expected values are worked by hand: 70 kg and 350 MBq give 0.0002 SUV for each Bq/ml before any decay."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.datadict import dictionary_VR, tag_for_keyword

from segattn import read_volume
from tests.io.builders import oblique, refusal, save_nifti, save_series

read_suv = partial(read_volume, suv=True)

SERIES = {
    "Modality": "PT",
    "Units": "BQML",
    "DecayCorrection": "START",
    "PatientWeight": "70",
    "SeriesDate": "20240301",
    "SeriesTime": "110000",
    "AcquisitionDate": "20240301",
    "AcquisitionTime": "110000",
    "RescaleSlope": "5",
    "RescaleIntercept": "0",
}
INJECTION = {
    "RadionuclideTotalDose": "350000000",
    "RadionuclideHalfLife": "3600",
    "RadiopharmaceuticalStartTime": "100000",
    "RadiopharmaceuticalStartDateTime": None,
}


def elements(values):
    return {tag_for_keyword(keyword): (dictionary_VR(keyword), value) for keyword, value in values.items()}


def save_pet(folder, array=None, second=None, **changes):
    """By default two slices of 5,000 Bq/ml, an hour after the injection. `second` changes the second slice."""
    array = np.full((3, 2, 2), 1000, np.int16) if array is None else array
    injection = elements({keyword: changes.pop(keyword, value) for keyword, value in INJECTION.items()})
    common = elements(SERIES | changes) | {0x00540016: ("SQ", [injection])}
    by_slice = dict.fromkeys(range(array.shape[2]), common) | {1: common | elements(second or {})}
    folder.parent.mkdir(parents=True, exist_ok=True)
    save_series(folder, array, oblique(), by_slice)
    return folder


NIGHT = {"SeriesTime": "003000", "AcquisitionTime": "003000", "RadiopharmaceuticalStartTime": "233000"}
UNCORRECTED = {"DecayCorrection": "NONE"}
LATE = {"SeriesTime": "233000", "AcquisitionTime": "233000", "RadiopharmaceuticalStartTime": "223000"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"DecayCorrection": "ADMIN"}, [1, 1]),
        ({"DecayCorrection": "ADMIN", **NIGHT}, [1, 1]),
        ({}, [2, 2]),
        ({"second": {"AcquisitionTime": "120000", "RescaleSlope": "10"}}, [2, 4]),
        (NIGHT, [2, 2]),
        (NIGHT | {"RadiopharmaceuticalStartDateTime": "20240229233000.00"}, [2, 2]),
        # The date of the injection was taken from the scan, or shifted by anonymising.
        (NIGHT | {"RadiopharmaceuticalStartDateTime": "20240301233000"}, [2, 2]),
        ({"RadiopharmaceuticalStartDateTime": "20190705090000+0100", "RadiopharmaceuticalStartTime": None}, [4, 4]),
        # The series was reconstructed later.
        ({"StudyDate": "20240301", "SeriesDate": "20240304", "SeriesTime": "080000"}, [2, 2]),
        ({"SeriesTime": "140000"}, [2, 2]),
        # Anonymising left dummies.
        ({"RadiopharmaceuticalStartDateTime": "19000101000000.00"}, [2, 2]),
        ({"AcquisitionDate": "19000101", "AcquisitionTime": "000000"}, [2, 2]),
        ({"AcquisitionDate": "20240229", "AcquisitionTime": "112000"}, [2, 2]),
        ({"RadiopharmaceuticalStartDateTime": "20240301090000+0000", "TimezoneOffsetFromUTC": "+0100"}, [2, 2]),
        ({"SeriesTime": "11:00", "RadiopharmaceuticalStartTime": "1030"}, [2**0.5] * 2),
        ({"RadionuclideHalfLife": "262800", "RadiopharmaceuticalStartDateTime": "20240227100000"}, [2, 2]),
        (UNCORRECTED | {"second": {"AcquisitionTime": "120000"}}, [2, 4]),
        (UNCORRECTED | LATE | {"second": {"AcquisitionDate": "20240302", "AcquisitionTime": "003000"}}, [2, 4]),
        (UNCORRECTED | LATE | {"AcquisitionDate": None, "second": {"AcquisitionTime": "003000"}}, [2, 4]),
        (LATE | {"AcquisitionDate": None, "second": {"AcquisitionTime": "003000"}}, [2, 2]),
        # Over a frame of one half-life, the mean activity is 0.5 / ln 2 of the first.
        (UNCORRECTED | {"ActualFrameDuration": "3600000"}, [2.772589] * 2),
        ({"Units": "GML", "PatientWeight": None, "RescaleSlope": "0.003"}, [3, 3]),
    ],
)
def test_values_worked_by_hand(tmp_path, changes, expected):
    volume = read_suv(save_pet(tmp_path, **changes))
    assert_allclose(volume.array, np.broadcast_to(expected, (1, 3, 2, 2)), rtol=1e-6)
    assert volume.array.dtype == np.float32


def test_by_default_the_values_stay_as_they_are_stored(tmp_path):
    assert_array_equal(read_volume(save_pet(tmp_path, PatientWeight=None)).array, 5000)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"PatientWeight": None}, "PatientWeight"),
        ({"PatientWeight": "0"}, "PatientWeight in kg"),
        ({"PatientWeight": "70000"}, "PatientWeight in kg"),
        ({"PatientWeight": "70,5"}, "PatientWeight in kg"),
        ({"RadionuclideTotalDose": None}, "RadionuclideTotalDose"),
        ({"RadionuclideTotalDose": "350"}, "RadionuclideTotalDose in Bq"),
        ({"RadionuclideHalfLife": None}, "RadionuclideHalfLife"),
        ({"RadionuclideHalfLife": "262800"}, "RadiopharmaceuticalStartDateTime"),
        ({"RadiopharmaceuticalStartTime": None}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "113000"}, "after the scan"),
        ({"SeriesTime": None, "AcquisitionTime": None}, "SeriesTime"),
        ({"SeriesTime": "noon"}, "SeriesTime"),
        ({"RadiopharmaceuticalStartDateTime": "20240301080000"}, "disagree"),
        (UNCORRECTED | {"AcquisitionDate": "19000101"}, "AcquisitionDate"),
        ({"DecayCorrection": None}, "DecayCorrection"),
        ({"Units": "CNTS"}, "Units CNTS"),
        ({"Units": "GML", "SUVType": "LBM"}, "SUVType LBM"),
        ({"Modality": "CT"}, "PET series"),
    ],
)
def test_what_is_missing_or_implausible_is_refused_by_name(tmp_path, changes, named):
    assert named in refusal(read_suv, save_pet(tmp_path, **changes))


def test_a_nifti_file_cannot_be_converted(tmp_path):
    assert "PET series" in refusal(read_suv, save_nifti(tmp_path / "pet.nii", sform=oblique()))
