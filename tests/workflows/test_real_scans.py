"""The whole way, on real scans. The runs are short; docs/benchmarks.md has the full ones."""

import csv
import json

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

import segattn
from tests.builders import random_model, voxels

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::segattn.InputWarning")]
RETINA = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [96, 96], "plan.batch_size": 6}
SMALL = ["--set", "plan.widths=[8,16,32]"]


def test_hippocampus_is_learnt(real_data, tmp_path):
    data = real_data / "hippocampus"
    run = segattn.train(data, tmp_path / "run", steps=250)
    assert run.validation.mean["dice"] > 0.78
    assert 1 not in run.plan.mirror_axes


def test_pet_masks_keep_a_qform_only_header(real_data, cli, tmp_path):
    data = real_data / "sarcoma_pet"
    assert cli("train", data, "--out", tmp_path / "run", "--steps", 5, "--fold", "all", *SMALL).code == 0
    assert cli("predict", tmp_path / "run", data / "imagesTs", "--out", tmp_path / "out").code == 0
    for path in sorted((data / "imagesTs").glob("*.nii.gz")):
        scan, mask = nib.load(path), nib.load(tmp_path / "out" / path.name)
        assert (mask.shape, mask.header["qform_code"], mask.header["sform_code"]) == (scan.shape, 1, 0)
        np.testing.assert_array_equal(mask.affine, scan.affine)
    assert len(json.loads(cli("evaluate", tmp_path / "out", data / "labelsTs", "--json").out)["cases"]) == 12


def test_retina_trains_as_it_lies_in_colour(real_data, cli, tmp_path):
    run = segattn.train(real_data / "retina" / "train", tmp_path / "run", steps=100, overrides=RETINA)
    assert (run.plan.dim, len(run.plan.normalization)) == (2, 3)
    assert run.validation.mean["dice"] > 0.55
    picture = next((real_data / "retina" / "test" / "images").glob("*.jpg"))
    assert cli("predict", run.path, picture, "--out", tmp_path / "out").code == 0
    assert Image.open(tmp_path / "out" / f"{picture.stem}.png").size == Image.open(picture).size


def test_pet_and_ct_train_as_two_named_channels(real_data, cli, tmp_path):
    rows = []
    for ct in sorted((real_data / "sarcoma_ct" / "imagesTr").glob("*.nii.gz")):
        (pet,) = (real_data / "sarcoma_pet").glob(f"images*/{ct.name}")
        rows.append((pet, ct, pet.parents[1] / pet.parent.name.replace("images", "labels") / ct.name))
    (tmp_path / "train.csv").write_text("pet,ct,label\n" + "".join(f"{p},{c},{m}\n" for p, c, m in rows))
    outcome = cli("train", tmp_path / "train.csv", "--out", tmp_path / "run", "--steps", 10, *SMALL)
    assert (outcome.code, len(rows)) == (0, 10)
    assert "resampled onto the first channel's grid" in outcome.err
    model = segattn.load_model(tmp_path / "run")
    assert [scheme.kind for scheme in model.plan.normalization] == ["suv", "ct"]

    pet, ct, _ = rows[0]
    (tmp_path / "swapped.csv").write_text(f"case,CT,PET\nfirst,{ct},{pet}\n")
    assert (
        cli("predict", tmp_path / "run", tmp_path / "swapped.csv", "--out", tmp_path / "out", "--probabilities").code
        == 0
    )
    expected = model.predict({"pet": pet, "ct": ct}, probabilities=True).probabilities.array
    np.testing.assert_array_equal(voxels(tmp_path / "out/probabilities/first.nii.gz"), np.moveaxis(expected, 0, -1))


@pytest.mark.parametrize(("scan", "mask"), [("ct_sm", "seg"), ("mr_sm", "seg_mr")])
def test_many_organs_keep_their_values_and_their_sides(real_data, tmp_path, scan, mask):
    scan, mask = (real_data / "abdomen" / f"example_{name}.nii.gz" for name in (scan, mask))
    (tmp_path / "one.csv").write_text(f"image,label\n{scan},{mask}\n")
    overrides = {"plan.widths": [16, 32], "plan.patch_voxels": [32, 32, 16], "plan.batch_size": 2}
    run = segattn.train(tmp_path / "one.csv", tmp_path / "run", steps=100, overrides=overrides)
    assert 0 not in run.plan.mirror_axes
    result, reference = segattn.load_model(run).predict(scan, tta=True), voxels(mask)
    assert {0, *result.label_names} == set(np.unique(reference))
    predicted = voxels(result.save(tmp_path / "out"))
    assert set(np.unique(predicted)) <= set(np.unique(reference))
    # A wrong mapping of values would leave next to no voxel in agreement.
    assert np.mean(predicted[reference > 0] == reference[reference > 0]) > 0.15


def test_a_dicom_series_gets_the_mask_of_its_nifti(real_data, tmp_path):
    folder = real_data / "formats" / "dcm_qa_sag"
    series = next(path for path in folder.iterdir() if path.is_dir())
    model = random_model(spacing_mm=[5, 8, 8])
    masks = [
        model.predict(scan, precision="fp32").save(tmp_path / str(n))
        for n, scan in enumerate((series, next(folder.glob("*.nii"))))
    ]
    assert segattn.evaluate(*masks).mean["dice"] > 0.999


def test_the_heart_as_a_bare_folder_has_thick_slices_and_whole_patients(real_data, cli):
    printed = cli("check", real_data / "heart")
    assert printed.code == 0 and len((printed.out + printed.err).splitlines()) < 30
    summary = segattn.check(real_data / "heart").summary
    assert (summary["cases"], summary["groups"]) == (70, 35)
    assert (summary["spacing_mm"][2]["min"], summary["spacing_mm"][2]["max"]) == pytest.approx((5, 10))


def test_axons_train_as_they_lie_and_have_areas_in_micrometres(real_data, tmp_path):
    data, small = real_data / "axons", {"plan.widths": [4, 8], "plan.patch_voxels": [64, 64]}
    run = segattn.train(data, tmp_path, steps=2, overrides=small)
    assert run.plan.calibrated and list(run.validation.labels) == ["axon", "myelin"]
    for case, scores in run.validation.cases.items():
        (sidecar,) = (data / case.partition("_")[0]).glob("micr/*.json")
        size_um = json.loads(sidecar.read_text())["PixelSize"]
        mask = np.array(Image.open(next(data.glob(f"derivatives/**/{case}*_seg-myelin-manual.png"))).convert("L"))
        expected_mm2 = np.count_nonzero(mask) * np.prod(size_um) / 1e6
        assert scores["myelin"]["reference_mm2"] == pytest.approx(expected_mm2, rel=0.01)


def test_a_manifest_gives_the_fetal_heads_distances_in_true_millimetres(real_data, tmp_path):
    data = real_data / "fetal_head"
    listed = list(csv.reader((data / "pixel_sizes.csv").read_text().splitlines()))[1:]
    sizes = dict([(name, size) for name, size, _ in listed if (data / "imagesTr" / name).exists()][::30])
    rows = [f"{data}/imagesTr/{name},{next(data.glob(f'labelsTr/{name[:-4]}*'))},{sizes[name]}\n" for name in sizes]
    (tmp_path / "heads.csv").write_text("image,label,spacing_mm\n" + "".join(rows))
    small = {"plan.widths": [4, 8], "plan.patch_voxels": [32, 32], "plan.spacing_mm": [2, 2, 1]}
    run = segattn.train(tmp_path / "heads.csv", tmp_path / "run", steps=20, overrides=small)
    ((case, scores),) = run.validation.cases.items()
    (mask,) = segattn.predict(
        run, data / f"imagesTr/{case}.png", tmp_path / "out", spacing_mm=sizes[f"{case}.png"]
    ).written
    in_pixels = segattn.evaluate(mask, next(data.glob(f"labelsTr/{case}*"))).mean
    (in_mm,) = scores.values()
    assert in_mm["calibrated"] and not in_pixels["calibrated"]
    assert in_mm["hd95_mm"] == pytest.approx(in_pixels["hd95_mm"] * float(sizes[f"{case}.png"]))
