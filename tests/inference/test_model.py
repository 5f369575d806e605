import warnings

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import stats

from segattn import InputError, InputWarning, Model, Volume
from segattn.config.plan import TrainingRanges
from segattn.data.preprocess import preprocess
from segattn.inference.restore import decide
from segattn.volumes.labels import LabelMap
from tests.builders import ORIENTATIONS, oblique_affine, random_model, save, smooth_scan, stored_as, voxels

CT = [{"kind": "ct", "low": -200, "high": 300, "mean": 40, "std": 100}]


def labels_of(model, scan, **options):
    return model.predict(scan, **options).labels.array[0]


@pytest.mark.parametrize(("dim", "degrees"), [(3, (8, -5, 12)), (2, (8, -5, 12)), (3, (0, 0, 45))])
def test_all_48_orientations_give_the_same_labels_each_on_its_own_grid(tmp_path, dim, degrees):
    model, scan = random_model(dim=dim), smooth_scan((17, 14, 7), oblique_affine(degrees=degrees))
    expected = labels_of(model, scan)
    assert np.mean(expected != expected[::-1]) > 0.1
    for index, orientation in enumerate(ORIENTATIONS):
        stored = stored_as(scan.array[0], scan.affine, orientation)
        nib.save(stored, tmp_path / f"{index}.nii")
        mask = nib.load(model.predict(tmp_path / f"{index}.nii").save(tmp_path / "out"))
        np.testing.assert_array_equal(mask.affine, nib.load(tmp_path / f"{index}.nii").affine)
        np.testing.assert_array_equal(mask.dataobj, nib.apply_orientation(expected, orientation))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("shape", [(3, 2, 2), (20, 20, 1), (1, 9, 30)])
def test_small_scans_and_single_slices_work(dim, shape):
    result = random_model(dim=dim).predict(smooth_scan(shape), probabilities=True)
    assert result.labels.array.shape == (1, *shape)
    np.testing.assert_allclose(result.probabilities.array.sum(0), 1, atol=1e-4)


def test_files_and_objects_in_memory_agree(tmp_path):
    model, scan = random_model(), smooth_scan()
    path = save(tmp_path / "scan.nii.gz", scan.array[0], scan.affine)
    for source in (path, str(path), nib.load(path), sitk.ReadImage(path)):
        np.testing.assert_array_equal(labels_of(model, source), labels_of(model, scan))


@pytest.mark.parametrize(("values", "dtype"), [((1, 201), np.uint8), ((1000, 7), np.int16), ((-5, 70000), np.int32)])
def test_label_values_come_back_in_a_wide_enough_type(tmp_path, values, dtype):
    model = random_model(labels={"a": [values[0]], "b": [values[1]]})
    mask = voxels(model.predict(smooth_scan()).save(tmp_path))
    assert mask.dtype == dtype
    np.testing.assert_array_equal(mask, np.array([0, *values])[labels_of(random_model(), smooth_scan())])


def test_regions_are_painted_largest_first():
    labels = LabelMap.parse({"core": [1, 4], "whole": [1, 2, 4], "enhancing": [4]})
    probabilities = torch.tensor([[[0.1, 0.1, 0.1], [0.1, 0.9, 0.1], [0.6, 0.9, 0.1], [0.9, 0.9, 0.6]]])
    assert labels.written_values[decide(probabilities, (4, 1, 1), labels.targets)[1]].tolist() == [[0, 2, 1, 4]]


def test_volumes_count_nested_regions_in_millilitres():
    model = random_model(labels={"whole": [1, 2], "core": [2]})
    model.network.heads[0].weight.data = torch.tensor([[1.0, -1, 1, -1], [1, -1, -1, 1]]).view(2, 4, 1, 1, 1)
    result = model.predict(smooth_scan())
    mask, voxel_ml = result.labels.array, 0.9 * 1.3 * 2.1 / 1000
    assert set(np.unique(mask)) == {0, 1, 2}
    assert result.volumes_ml == pytest.approx(
        {"whole": (mask > 0).sum() * voxel_ml, "core": (mask == 2).sum() * voxel_ml}
    )


def test_uncertainty_is_the_entropy_of_the_probabilities():
    result = random_model().predict(smooth_scan(), probabilities=True)
    np.testing.assert_allclose(result.uncertainty.array[0], stats.entropy(result.probabilities.array), atol=1e-5)


@pytest.mark.parametrize("dim", [2, 3])
def test_tta_mirrors_the_allowed_axes_and_no_others(dim):
    model = random_model(dim=dim, mirror_axes=[1], spacing_mm=[1, 1, 1], patch_voxels=[8, 8, 8][:dim])
    array = smooth_scan((8, 12, 8)).array

    def mirrored_back(axes):
        result = model.predict(Volume(np.flip(array, axes), np.eye(4)), tta=True, probabilities=True, precision="fp32")
        return np.flip(result.probabilities.array, axes)

    np.testing.assert_allclose(mirrored_back((2,)), mirrored_back(()), atol=1e-5)
    assert np.abs(mirrored_back((1,)) - mirrored_back(())).max() > 0.05


def test_tta_without_mirror_axes_says_that_it_does_nothing():
    with pytest.warns(InputWarning, match="changes nothing"):
        random_model().predict(smooth_scan(), tta=True)


def test_ct_padding_and_non_finite_voxels_are_air():
    model, scan = random_model(normalization=CT), smooth_scan()
    results = []
    for outside in (-1000, -3024, np.nan, np.inf):
        array = scan.array - 450
        array[:, :6] = outside
        with warnings.catch_warnings(record=True, action="always") as caught:
            results.append(labels_of(model, scan.with_array(array)))
        assert bool(caught) != np.isfinite(outside)
    assert all(np.array_equal(result, results[0]) for result in results)


def test_named_channels_are_matched_by_name():
    model = random_model(channels=["PET", "CT"], normalization=[{"kind": "zscore"}] * 2)
    pet, ct = smooth_scan(seed=1), smooth_scan(seed=2)
    expected = labels_of(model, pet.with_array(np.concatenate([pet.array, ct.array])))
    np.testing.assert_array_equal(labels_of(model, {"ct": ct, "pet": pet}), expected)
    assert not np.array_equal(labels_of(model, {"ct": pet, "pet": ct}), expected)
    with pytest.raises(InputError, match="named"):
        model.predict({"pet": pet, "mr": ct})
    with pytest.raises(InputError, match=r"1 channel.*takes 2 \(PET, CT\)"):
        model.predict(pet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hu, affine: (hu, affine), None),
        (lambda hu, affine: (np.where(hu == -1000, -3024, hu), affine), None),
        (lambda hu, affine: ((hu + 1000) / 2000, affine), "intensities"),
        (lambda hu, affine: (hu + 1024, affine), "intensities"),
        (lambda hu, affine: (hu, affine @ np.diag([1, 1, 3, 1])), "head-foot spacing of 6.3 mm"),
    ],
)
def test_a_domain_shift_is_mentioned(change, message):
    known = random_model(normalization=CT)
    ranges = TrainingRanges(spacing_mm=[(0.8, 2.5)] * 3, low=[(-1000, -990)], high=[(100, 300)], spread=[(1100, 1300)])
    model = Model(
        known._spec.model_copy(update={"ranges": ranges}), known.network, next(known.network.parameters()).device
    )
    hu = smooth_scan().array - 450
    hu[:, :6] = -1000
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(Volume(*change(hu, oblique_affine())))
    far = [str(warning.message) for warning in caught if "far from the training" in str(warning.message)]
    assert [message in text for text in far] == ([True] if message else [])


def test_an_empty_mask_is_mentioned():
    model = random_model()
    model.network.heads[0].bias.data[0] = 1e3
    with pytest.warns(InputWarning, match="mask is empty"):
        model.predict(smooth_scan())


def test_a_spacing_that_would_resample_past_the_limit_is_refused():
    with pytest.raises(InputError, match="SEGATTN_MAX_VOXELS"):
        random_model().predict(smooth_scan(affine=np.diag([1000, 1000, 1000, 1])))


def test_predicting_leaves_a_network_in_training_as_it_was():
    model = random_model()
    expected = labels_of(model, smooth_scan())
    model.network.train()
    np.testing.assert_array_equal(labels_of(model, smooth_scan()), expected)
    assert model.network.training


@pytest.mark.parametrize("name", ["../x", "a/b", "..", "a\\b"])
def test_a_name_cannot_leave_the_output_folder(tmp_path, name):
    with pytest.raises(InputError, match="file name"):
        random_model().predict(smooth_scan(), name=name).save(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_region_that_its_inner_ones_cover_keeps_its_row_and_counts_as_written(tmp_path):
    model = random_model(labels={"whole": [1, 2], "a": [1], "b": [2]})
    model.network.heads[0].bias.data = torch.tensor([1e3, -1e3, -1e3])
    result = model.predict(smooth_scan((10, 10, 10), np.eye(4)))
    assert result.volumes_ml == pytest.approx({"whole": 1, "a": 1, "b": 0})
    assert result.label_names == {1: "a", 2: "b"}
    assert "scan,1,whole,1.0" in result.save(tmp_path).with_name("volumes.csv").read_text()


def test_a_case_gets_the_name_that_the_command_line_gives_it(tmp_path):
    model, path = random_model(), save(tmp_path / "p1_0000.nii.gz", smooth_scan().array[0])
    assert [model.predict(scan).name for scan in (path, [path], nib.load(path))] == ["p1"] * 3


def test_a_single_slice_in_another_plane_is_mentioned():
    with pytest.warns(InputWarning, match="single slice along front-back"):
        random_model(dim=2).predict(smooth_scan((20, 1, 20)))


def test_a_huge_picture_is_held_in_half_precision_and_predicted_alike(monkeypatch):
    model = random_model(dim=2, normalization=[{"kind": "zscore"}] * 3)
    colours = np.array([smooth_scan((60, 50, 1), seed=seed).array[0] / 4 for seed in range(3)]).clip(0, 255)
    scan = Volume(colours.astype(np.uint8), np.eye(4))
    expected = model.predict(scan, probabilities=True, precision="fp32")
    monkeypatch.setattr("segattn.data.preprocess._HUGE_VALUES", 0)
    assert preprocess(scan, model.plan).dtype == np.float16
    actual = model.predict(scan, probabilities=True, precision="fp32")
    np.testing.assert_allclose(actual.probabilities.array, expected.probabilities.array, atol=0.005)
