"""Series in time, and the sizes that the table gives."""

import csv
import weakref

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import segattn
from segattn import InputError, Volume
from segattn.inference import predictor
from tests.builders import oblique_affine, random_model, save, smooth_scan, voxels

AFFINE = oblique_affine((-0.9, 1.3, 2.1), (80, -5, 12))


def series(frames=3, seed=0, shape=(8, 9, 6)):
    return np.stack([smooth_scan(shape, seed=seed + frame).array[0] for frame in range(frames)], axis=-1)


def table(out):
    return list(csv.DictReader((out / "volumes.csv").read_text().splitlines()))


def test_each_frame_is_predicted_as_it_is_on_its_own(cli, tmp_path):
    model, out = random_model(), tmp_path / "out"
    model.save(tmp_path / "model")
    cine = save(tmp_path / "scans/cine.nii.gz", series(), AFFINE)
    save(tmp_path / "scans/still.nii.gz", series()[..., 1], AFFINE)
    command = "predict", tmp_path / "model", cine.parent, "--out", out, "--frames", "--probabilities", "--attention"
    assert cli(*command)[::2] == (0, "")
    mask, rows = voxels(out / "cine.nii.gz"), table(out)
    np.testing.assert_array_equal(nib.load(out / "cine.nii.gz").affine, nib.load(cine).affine)
    assert [(row["case"], row["frame"]) for row in rows[::2]] == [*(("cine", n) for n in "012"), ("still", "0")]
    for frame in range(3):
        alone = model.predict(Volume(series()[..., frame], AFFINE), probabilities=True, attention=True)
        np.testing.assert_array_equal(mask[..., frame], alone.labels.array[0])
        assert float(rows[2 * frame]["volume_ml"]) == pytest.approx(alone.volumes_ml["a"], abs=1e-6)
        probabilities = np.moveaxis(voxels(out / f"probabilities/cine/frame00{frame}.nii.gz"), 3, 0)
        np.testing.assert_allclose(probabilities, alone.probabilities.array, atol=1e-6)
        attention = voxels(out / f"attention/cine/frame00{frame}/skip0.nii.gz")
        np.testing.assert_allclose(attention.squeeze(), np.moveaxis(alone.attention["skip0"].array, 0, 3).squeeze())
    np.testing.assert_array_equal(voxels(out / "still.nii.gz"), mask[..., 1])
    assert not np.array_equal(mask[..., 0], mask[..., 1])
    assert "2 complete already" in cli(*command, "--resume").out
    assert cli(*command[:-2], "--overwrite").code == 0
    assert not list(out.rglob("frame*.nii.gz"))


def test_a_series_without_the_flag_is_refused_by_naming_it():
    with pytest.raises(InputError, match="--frames"):
        random_model().predict(nib.Nifti1Image(series(), AFFINE))


def test_a_model_of_several_channels_takes_a_series_for_each():
    model = random_model(channels=["t1", "t2"], normalization=[{"kind": "zscore"}] * 2)
    t1, t2 = series(), series(seed=10)
    result = model.predict({"t2": nib.Nifti1Image(t2, AFFINE), "t1": nib.Nifti1Image(t1, AFFINE)}, frames=True)
    for number, frame in enumerate(result.frames):
        alone = model.predict(Volume(np.stack([t1[..., number], t2[..., number]]), AFFINE), frames=True)
        np.testing.assert_array_equal(result.labels.array[number], alone.labels.array[0])
        assert frame.volumes_ml == pytest.approx(alone.volumes_ml)
    assert result.volumes_ml["a"] == pytest.approx(sum(frame.volumes_ml["a"] for frame in result.frames) / 3)
    with pytest.raises(InputError, match=r"1 frame.*the first has 3"):
        model.predict([nib.Nifti1Image(t1, AFFINE), nib.Nifti1Image(t2[..., 0], AFFINE)], frames=True)
    with pytest.raises(InputError, match="one 4D file for each channel"):
        model.predict(nib.Nifti1Image(series(4), AFFINE), frames=True)


def test_frames_are_resampled_one_at_a_time(monkeypatch):
    real, alive, counts = predictor.preprocess, weakref.WeakValueDictionary(), []

    def preprocess(*arguments):
        alive[len(counts)] = image = real(*arguments)
        counts.append(len(alive))
        return image

    monkeypatch.setattr(predictor, "preprocess", preprocess)
    random_model().predict(nib.Nifti1Image(series(5), AFFINE), frames=True)
    # The first is prepared ahead, while the scan before it is in the network.
    assert counts == [1, 2, 2, 2, 2]


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_a_series_keeps_its_format_and_its_grid(tmp_path, suffix):
    scan = tmp_path / f"cine{suffix}"
    sitk.WriteImage(sitk.ReadImage(save(tmp_path / "cine.nii", series(), AFFINE)), scan)
    expected = random_model().predict(tmp_path / "cine.nii", frames=True).labels
    mask = segattn.read_volume(random_model().predict(scan, frames=True).save(tmp_path / "out"))
    assert mask.path.suffix == suffix
    np.testing.assert_array_equal(mask.reordered_like(expected), expected.array)


@pytest.mark.parametrize("name", ["colour.png", "colour.tif"])
def test_colours_and_frames_are_never_taken_for_each_other(tmp_path, name):
    model, frames = random_model(dim=2), series(shape=(8, 9, 1))
    Image.fromarray(frames[:, :, 0].astype(np.uint8)).save(tmp_path / name)
    with pytest.raises(InputError, match="3 channels or colours"):
        model.predict(tmp_path / name, frames=True)
    with pytest.raises(InputError, match="cannot hold 3 frames"):
        model.predict(nib.Nifti1Image(frames, np.eye(4)), frames=True).save(tmp_path / "out", format="png")


@pytest.mark.filterwarnings("ignore:.*far from the training data")
def test_the_table_gives_areas_for_single_slices_and_says_which_sizes_are_known(tmp_path):
    model, out = random_model(dim=2, calibrated=False, spacing_mm=[1, 1, 1]), tmp_path / "out"
    model.network.heads[0].bias.data[1] = 1e3
    Image.fromarray(np.arange(200, dtype=np.uint8).reshape(10, 20)).save(tmp_path / "p.png")
    (tmp_path / "scans.csv").write_text("case,image,spacing_mm\nmicrons,p.png,0.0001x0.0002\n")
    segattn.predict(model, [tmp_path / "scans.csv", tmp_path / "p.png"], out, format="nifti")
    slab = model.predict(Volume(np.ones((4, 1, 5)), np.diag([2, 7, 3, 1])), name="slab")
    stack = model.predict(smooth_scan((4, 5, 6), np.eye(4)), name="stack")
    assert (slab.areas_mm2, stack.areas_mm2) == (pytest.approx({"a": 120, "b": 0}), None)
    slab.save(out)
    stack.save(out)
    assert [list(row.values())[:6] for row in table(out)[::2]] == [
        ["microns", "1", "a", "4e-09", "True", "4e-06"],
        ["p", "1", "a", "0.2", "False", "200.0"],
        ["slab", "1", "a", "0.84", "True", "120.0"],
        ["stack", "1", "a", "0.12", "True", ""],
    ]
    assert list(table(out)[0]) == ["case", "label", "name", "volume_ml", "calibrated", "area_mm2", "model"]
