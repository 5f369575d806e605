import math

import numpy as np
import pytest

from segattn import InputError, InputWarning, Volume
from segattn.config.files import load_settings
from segattn.planning.capacity import Capacity
from segattn.planning.fingerprint import Fingerprint, Measurement, Structure, measure
from segattn.planning.mirroring import sided_axes
from segattn.planning.planner import make_plan
from segattn.volumes.labels import LabelMap
from tests.builders import ORIENTATIONS, blob_case, oblique_affine, stored_as

TEN_MINUTES = 3e8


def recorded(shape, spacing, *, chord_mm=30, extent_mm=35, channel="MRI", intensities=(0, 900)):
    sample = np.linspace(-20, 180, 201)[None]
    structure = Structure(1000, np.zeros(3), np.ones(3) * extent_mm / 12**0.5, np.ones(3) * chord_mm, sample)
    case = Measurement(shape, np.array(spacing, float), np.array([intensities], float), {1: structure})
    return Fingerprint((channel,) if channel else (), LabelMap.of_values([1]), [case] * 5)


def planned(fingerprint, work=TEN_MINUTES, **overrides):
    settings = load_settings(None, {key.replace("__", "."): value for key, value in overrides.items()})
    return make_plan(fingerprint, settings, Capacity(work))


def boxes(*cases, labels=None):
    """A fingerprint of 40³ masks that hold cubes, given for each case as {value: corner}."""
    measured = []
    for corners in cases:
        mask = np.zeros((40, 40, 40), np.uint8)
        for value, corner in corners.items():
            mask[tuple(slice(start, start + 6) for start in corner)] = value
        measured.append(measure(Volume(mask * 2.0, np.eye(4)), mask))
    return Fingerprint((), LabelMap.parse(labels) if labels else LabelMap.of_values(cases[0]), measured)


def test_a_box_is_measured_in_canonical_millimetres_however_it_is_stored():
    mask = np.zeros((20, 16, 12), np.uint8)
    mask[12:18, 2:6, 5:7] = 7
    for orientation in ORIENTATIONS[::5]:
        stored = stored_as(mask, oblique_affine((1, 2, 3)), orientation)
        array = np.asarray(stored.dataobj)
        case = measure(Volume(array * 10.0, stored.affine), array)
        assert case.shape == (20, 16, 12)
        np.testing.assert_allclose(case.structures[7].centre_mm, [5, -8, 0], atol=1e-5)
        np.testing.assert_allclose(case.structures[7].chord_mm, [6, 8, 6], atol=1e-5)
        np.testing.assert_allclose(case.structures[7].spread_mm, np.array([6, 8, 6]) / 12**0.5, atol=1e-5)
        assert set(case.structures[7].intensities.ravel()) == {70}


def test_thick_slices_are_neither_convolved_nor_pooled_at_first():
    plan = planned(recorded((256, 256, 20), (0.6, 0.6, 4), chord_mm=1, extent_mm=60))
    assert plan.spacing_mm == [0.6, 0.6, 4]
    assert (plan.kernels[0], plan.strides[0], plan.kernels[-1]) == ([3, 3, 1], [2, 2, 1], [3, 3, 3])


@pytest.mark.parametrize(("spacing", "axis"), [((5, 1, 1), 0), ((1, 5, 1), 1), ((1, 1, 1), 2)])
def test_2d_slices_across_the_thickest_axis(spacing, axis):
    plan = planned(recorded((40, 40, 40), spacing), dim=2)
    assert (plan.slice_axis, plan.window_voxels[axis], len(plan.patch_voxels)) == (axis, 1, 2)


def test_single_slices_are_planned_in_2d():
    plan = planned(recorded((900, 1, 800), (1, 1, 1)))
    assert (plan.dim, plan.slice_axis) == (2, 1)


@pytest.mark.parametrize(
    ("spacing", "extent_mm", "overrides", "dim"),
    [
        ((1.5, 1.5, 10), 80, {}, 2),
        ((1.5, 1.5, 10), 150, {}, 3),
        ((1.5, 1.5, 4), 20, {}, 3),
        ((1.5, 1.5, 10), 80, {"dim": 3}, 3),
        ((1.5, 1.5, 10), 80, {"plan__spacing_mm": [1.5, 1.5, 5]}, 3),
        ((1.5, 1.5, 10), 80, {"plan__patch_voxels": [64, 64, 8]}, 3),
        ((1.5, 1.5, 10), 80, {"plan__strides": [[2, 2, 1]]}, 3),
        ((1.5, 1.5, 10), 80, {"plan__spacing_mm": [3, 3, 3]}, 3),
    ],
)
def test_a_structure_across_few_thick_slices_gets_a_2d_network_unless_a_setting_needs_3d(
    spacing, extent_mm, overrides, dim
):
    assert planned(recorded((200, 200, 20), spacing, extent_mm=extent_mm), **overrides).dim == dim


@pytest.mark.parametrize("seed", range(40))
def test_any_plan_is_consistent_and_affordable(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(np.exp(rng.uniform(0, 6.3, 3)).astype(int).tolist())
    fingerprint = recorded(shape, np.exp(rng.uniform(-1.5, 1.8, 3)), chord_mm=rng.uniform(1, 50))
    plan = planned(fingerprint, 10 ** rng.uniform(6, 13), dim=int(rng.integers(2, 4)))
    assert len(plan.widths) == len(plan.kernels) == len(plan.strides) + 1
    assert not np.any(plan.patch_voxels % np.prod(plan.strides, axis=0))
    assert plan.batch_size * math.prod(plan.patch_voxels) <= 4 * 128**3
    assert set(plan.reasons) >= {"spacing_mm", "normalization", "patch_voxels", "kernels", "strides", "mirror_axes"}


@pytest.mark.parametrize(
    ("channel", "intensities", "kind"),
    [
        ("CT", (-100, 300), "ct"),
        ("", (-1000, 400), "ct"),
        ("venous", (-1000, 400), "ct"),
        ("", (0, 900), "zscore"),
        ("SPECT", (0, 900), "zscore"),
        ("PET", (0, 6), "suv"),
        ("", (0, 6), "suv"),
        ("PET", (0, 30_000), "zscore"),
        ("MRI", (0, 6), "zscore"),
    ],
)
def test_ct_and_suv_are_known_by_their_name_or_their_values(channel, intensities, kind):
    (scheme,) = planned(recorded((40, 40, 40), (1, 1, 1), channel=channel, intensities=intensities)).normalization
    assert scheme.kind == kind
    if kind == "ct":
        assert (scheme.low, scheme.high, scheme.mean) == pytest.approx((-19, 179, 80))


@pytest.mark.parametrize(("channel", "scale", "kind"), [("", 1, "suv"), ("PET", 1000, "zscore"), ("", 0.05, "zscore")])
def test_uptake_keeps_its_scale_unless_a_scan_is_in_other_units(channel, scale, kind):
    cases = []
    for seed, factor in enumerate((scale if not channel else 1, scale)):
        image, mask = blob_case(seed)
        cases.append(measure(Volume(np.where(mask, 8, image / 200) * factor, np.eye(4)), mask))
    fingerprint = Fingerprint((channel,) if channel else (), LabelMap.of_values([1]), cases)
    assert planned(fingerprint).normalization[0].kind == kind


def test_ct_padding_changes_no_plan():
    def plan_with(outside):
        image, mask = blob_case(0)
        image[:3], image[3:6] = outside, -1000
        return planned(Fingerprint((), LabelMap.of_values([1]), [measure(Volume(image, np.eye(4)), mask)]))

    assert plan_with(-3024) == plan_with(-1000)
    assert plan_with(-3024).normalization[0].kind == "ct"


def test_what_is_set_is_kept_and_the_rest_follows():
    plan = planned(recorded((64, 64, 64), (1, 1, 1)), plan__widths=[4, 8], plan__spacing_mm=[2, 2, 8])
    assert (plan.widths, plan.strides, plan.patch_voxels) == ([4, 8], [[2, 2, 1]], [32, 32, 8])
    assert plan.reasons["widths"] == "as set"
    assert len(planned(recorded((64, 64, 64), (1, 1, 1)), gate=["none", "se"]).widths) == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"plan__widths": [4, 8], "gate": ["se", "se"]}, "plan.widths gives 2 levels, gate gives 3"),
        ({"plan__patch_voxels": [8, 8]}, "3 sizes"),
        ({"plan__strides": [[2, 2]]}, "one number, or 3"),
        ({"plan__spacing_mm": [0.001] * 3}, "limit"),
        ({"plan__normalization": ["ct", "ct"]}, "2 entries for 1 channels"),
    ],
)
def test_contradictions_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        planned(recorded((64, 64, 64), (1, 1, 1)), **overrides)


def test_a_left_and_a_right_organ_forbid_only_that_axis_wherever_the_scan_is_cropped():
    fingerprint = boxes(
        *({1: (x, y, 17), 2: (x + 8, y, 17)} for x, y in zip(range(0, 25, 3), [2, 30, 17] * 3, strict=True))
    )
    assert list(sided_axes(fingerprint)) == [0]
    assert planned(fingerprint).mirror_axes == [1, 2]
    with pytest.warns(InputWarning, match="left-right"):
        assert planned(fingerprint, plan__mirror_axes=[0]).mirror_axes == [0]


def test_an_organ_on_one_side_only_forbids_that_axis():
    assert list(sided_axes(boxes(*[{1: (17, 17, 30)}] * 6))) == [2]


def test_symmetric_data_keeps_its_mirroring():
    rng = np.random.default_rng(0)
    assert not sided_axes(boxes(*({1: rng.integers(0, 34, 3), 2: rng.integers(0, 34, 3)} for _ in range(20))))
    assert not sided_axes(boxes(*[{1: (5, 17, 17), 2: (29, 17, 17)}] * 6, labels={"kidneys": [1, 2]}))


@pytest.mark.parametrize("axis", range(3))
def test_scans_that_have_an_up_and_a_down_are_not_turned_over_though_their_label_is_central(axis):
    def mirrored_axes(directions):
        mask = np.pad(np.ones((4, 4, 4), np.uint8), 10)
        ramp = np.indices(mask.shape)[axis]
        cases = [measure(Volume(100.0 + direction * ramp + 20 * mask, np.eye(4)), mask) for direction in directions]
        return planned(Fingerprint((), LabelMap.of_values([1]), cases)).mirror_axes

    assert mirrored_axes([1] * 6) == [other for other in range(3) if other != axis]
    assert mirrored_axes([1, -1] * 3) == [0, 1, 2]


def test_names_give_a_side_where_crops_hide_it():
    crops = [{1: (17, 17, 17)}, {2: (17, 17, 17)}] * 3
    assert list(sided_axes(boxes(*crops, labels={"Hippocampus_Left": 1, "Hippocampus_Right": 2}))) == [0]
    assert not sided_axes(boxes(*crops, labels={"bright": 1, "cleft": 2}))


def test_one_large_lesion_does_not_hide_the_small_ones_but_a_speck_is_no_structure():
    def thickness(side):
        mask = np.zeros((60, 60, 60), np.uint8)
        mask[20:50, 20:50, 20:50] = 1
        for start in (2, 12, 22):
            mask[start : start + side, 2 : 2 + side, 2 : 2 + side] = 1
        return measure(Volume(mask, np.eye(4)), mask).structures[1].chord_mm.tolist()

    assert (thickness(3), thickness(1)) == ([3, 3, 3], [30, 30, 30])


@pytest.mark.parametrize(
    ("shape", "spacing", "dim"), [((48, 48, 6), (1, 1, 8), 2), ((48, 48, 6), (1, 1, 8), 3), ((48, 48, 1), (1, 1, 1), 2)]
)
def test_scans_in_another_plane_than_the_plans_are_mentioned(shape, spacing, dim):
    usual, other = recorded(shape, spacing), recorded(shape[::-1], spacing[::-1])
    with pytest.warns(InputWarning, match="2 of the 27 scans are sliced along another axis than head-foot"):
        planned(Fingerprint((), usual.labels, [*usual.cases * 5, *other.cases[:2]]), dim=dim)
