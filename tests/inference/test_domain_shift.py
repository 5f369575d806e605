import numpy as np
import pytest

from segattn import Volume
from segattn.config.plan import TrainingRanges
from segattn.errors import without_warnings
from segattn.inference.domain_shift import warn_of_domain_shift
from segattn.volumes.geometry import Source
from tests.builders import make_plan
from tests.volumes.test_hounsfield import ct


def causes(scan, trained_offset=0, spacing=1, **plan_fields):
    low, high = -1000 + trained_offset, 1300 + trained_offset
    ranges = TrainingRanges(
        spacing_mm=[(spacing, spacing)] * 3, low=[(low, low)], high=[(high, high)], spread=[(2300, 2300)]
    )
    window = {"kind": "ct", "low": low + 1000, "high": low + 1250, "mean": low + 1120, "std": 25}
    with without_warnings() as problems:
        warn_of_domain_shift(scan, make_plan(normalization=[window], **plan_fields), ranges)
    return [problem.cause for problem in problems]


@pytest.mark.parametrize("offset", [1000, 1024])
def test_an_offset_between_a_ct_and_the_training_scans_is_named(offset):
    in_hu, shifted = Volume(ct(), np.eye(4)), Volume(ct() + offset, np.eye(4))
    assert causes(in_hu) == causes(shifted, offset) == []
    (cause,) = causes(shifted)
    assert "and seem to be offset from HU" in cause
    (cause,) = causes(in_hu, offset)
    assert "training data, which seem to be offset from HU" in cause


def test_spacings_are_told_in_their_own_units():
    (cause,) = causes(Volume(ct(), np.eye(4), Source("array", calibrated=False)), spacing=1e-4)
    assert "of 1 pixel lies" in cause and "0.1 to 0.1 µm" in cause
    (cause,) = causes(Volume(ct(), np.diag([0.2, 0.2, 0.2, 1])), calibrated=False)
    assert "of 0.2 mm lies" in cause and "1 to 1 pixel" in cause
