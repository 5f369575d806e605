"""Imported models against a plain implementation of nnU-Net's prediction, and the folders that are refused."""

import json
import os

import nibabel as nib
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from scipy import ndimage

import segattn
from segattn import InputError, InputWarning
from segattn.volumes.splines import spline_weights
from tests.builders import ORIENTATIONS, oblique_affine, save, smooth_scan, stored_as
from tests.inference import nnunet_reference
from tests.inference.nnunet_folders import LABELS, write_folder

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")

LPS, SLP = np.array([[0, -1], [1, -1], [2, 1]]), np.array([[1, -1], [2, -1], [0, -1]])
NESTED = {"labels": {"background": 0, "whole": [1, 2, 3], "core": [1, 3], "hot": 3}, "regions_class_order": [2, 1, 3]}
ALL_SCHEMES = [f"{name}Normalization" for name in ("CT", "ZScore", "RescaleTo01", "No")]
VARIANTS = {
    "plain": {},
    "resenc": {"residual": True},
    "2d": {"dim": 2},
    "2d resenc": {"dim": 2, "residual": True, "plans": {"transpose_forward": [1, 0, 2]}},
    "old plans": {"old_format": True},
    "old resenc": {"old_format": True, "residual": True},
    "batch norm": {"batch_norm": True, "residual": True},
    "transposed": {"plans": {"transpose_forward": [2, 0, 1]}},
    "folds": {"folds": (0, 3, "all")},
    "regions": {"dataset": NESTED},
    "ignore": {"dataset": {"labels": LABELS | {"ignore": 3}}},
    "normalisations": {"schemes": ALL_SCHEMES},
    "masked": {"schemes": ALL_SCHEMES, "masked": True},
}


def scan_with_margin(shape=(19, 17, 8), channels=1):
    """Voxels (i, j, k, channels) with zeros around them, in a notch and in a hole."""
    voxels = np.stack([smooth_scan(shape, seed=seed).array[0] for seed in range(channels)], -1)
    voxels[..., 3:] /= 500
    voxels[:4, :3] = voxels[8:11, 8:10, 3:5] = 0
    return np.pad(voxels, [(3, 1), (0, 2), (1, 2), (0, 0)])


def stored(tmp_path, voxels, orientation, spacing=(0.9, 1.3, 2.4), name="scan"):
    """A file that holds these voxels in this very order, in which the axes run as `orientation` says."""
    turn = np.eye(4)
    turn[:3, :3] = np.eye(3)[:, orientation[:, 0]] * orientation[:, 1] * spacing
    affine = oblique_affine(spacing=(1, 1, 1)) @ turn
    return save(tmp_path / f"{name}.nii.gz", voxels if voxels.shape[-1] > 1 else voxels[..., 0], affine)


def assert_as_nnunet(prediction, folder, voxels, spacing=(0.9, 1.3, 2.4), **options):
    labels, probabilities = nnunet_reference.predict(folder, np.moveaxis(voxels, -1, 0), spacing, **options)
    dataset = json.loads((folder / "dataset.json").read_text())
    outputs = slice(None) if "regions_class_order" in dataset else list(LABELS.values())
    assert np.sort(np.bincount(labels.ravel()))[-2] > 0.03 * labels.size
    np.testing.assert_allclose(prediction.probabilities.array, probabilities[outputs], atol=1e-3)
    assert np.mean(prediction.labels.array[0] == labels) > 0.999


def predicted(model, scan, **options):
    return model.predict(scan, probabilities=True, precision="fp32", **options)


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_an_imported_model_predicts_as_nnunet_does(tmp_path, variant):
    folder = write_folder(tmp_path / "nnunet", **variant)
    voxels = scan_with_margin(channels=len(variant.get("schemes", [1])))
    scan = stored(tmp_path, voxels, SLP)
    segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(segattn.load_model(tmp_path / "model", device="cpu"), scan), folder, voxels)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7], ids=str)
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((13, 12, 6), (0.9, 1.3, 4.0)), ((12, 12, 12), (1.0, 1.1, 1.0)), ((7, 4, 12), (0.7, 2.6, 0.8))],
    ids=["thick slices", "thin slices", "smaller than the patch"],
)
def test_the_order_of_the_training_files_is_followed(tmp_path, orientation, shape, spacing):
    folder, voxels = write_folder(tmp_path / "nnunet"), scan_with_margin(shape)
    scan = stored(tmp_path, voxels, orientation, spacing)
    model = segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(model, scan), folder, voxels, spacing)


def test_a_scan_in_another_orientation_gets_the_same_mask_and_a_wrong_like_does_not(tmp_path):
    folder = write_folder(tmp_path / "nnunet")
    like = stored(tmp_path, scan_with_margin(), LPS)
    model = segattn.import_nnunet(folder, tmp_path / "model", like=like)
    mask, image = model.predict(like).labels.array[0], nib.load(like)
    for orientation in ORIENTATIONS[1::9]:
        expected = stored_as(mask, image.affine, orientation).dataobj
        assert np.array_equal(model.predict(image.as_reoriented(orientation)).labels.array[0], expected)
    mirrored = stored(tmp_path, scan_with_margin(), LPS * [[1, -1], [1, 1], [1, 1]], name="mirrored")
    wrong = segattn.import_nnunet(folder, tmp_path / "wrong", like=mirrored)
    assert np.mean(wrong.predict(like).labels.array[0] == mask) < 0.9


def test_the_torch_resampling_is_linear_even_across_thick_slices(tmp_path):
    keys = ("resampling_fn_data", "resampling_fn_probabilities")
    arguments = {f"{key}_kwargs": {"is_seg": False, "force_separate_z": False} for key in keys}
    folder = write_folder(
        tmp_path / "nnunet", configuration=dict.fromkeys(keys, "resample_torch_fornnunet") | arguments
    )
    voxels, spacing = scan_with_margin((13, 12, 6)), (0.9, 1.3, 4.0)
    scan = stored(tmp_path, voxels, SLP, spacing)
    model = segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(model, scan), folder, voxels, spacing)


def test_mirroring_takes_the_axes_that_training_allowed(tmp_path):
    folder, voxels = write_folder(tmp_path / "nnunet"), scan_with_margin((12, 12, 6))
    scan = stored(tmp_path, voxels, SLP)
    model = segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(model, scan, tta=True), folder, voxels, mirror_axes=(0, 1))


@pytest.mark.parametrize("reader", ["NibabelIOWithReorient", "SimpleITKIOWithReorient"])
def test_a_reader_that_reorients_needs_no_like(tmp_path, reader):
    folder, voxels = write_folder(tmp_path / "nnunet", plans={"image_reader_writer": reader}), scan_with_margin()
    in_ras = stored(tmp_path, voxels, ORIENTATIONS[0])
    assert_as_nnunet(predicted(segattn.import_nnunet(folder, tmp_path / "model"), in_ras), folder, voxels)


def test_pictures_need_no_like(tmp_path):
    plans = {"image_reader_writer": "NaturalImage2DIO", "original_median_spacing_after_transp": [999, 1, 1]}
    options = {"dim": 2, "schemes": ["RGBTo01Normalization"] * 3, "configuration": {"spacing": [1, 1]}}
    folder = write_folder(tmp_path / "nnunet", plans=plans, **options)
    rows = np.random.default_rng(0).integers(0, 256, (15, 22, 3), np.uint8)
    Image.fromarray(rows).save(tmp_path / "picture.png")
    model = segattn.import_nnunet(folder, tmp_path / "model")
    prediction = predicted(model, tmp_path / "picture.png", spacing_mm=0.2)
    assert_as_nnunet(prediction, folder, rows.transpose(1, 0, 2)[:, :, None], (1, 1, 999))


def test_tiff_stacks_need_no_like(tmp_path):
    folder, voxels = write_folder(tmp_path / "nnunet", plans={"image_reader_writer": "Tiff3DIO"}), scan_with_margin()
    tifffile.imwrite(tmp_path / "stack_0000.tif", voxels[..., 0].T)
    (tmp_path / "stack.json").write_text('{"spacing": [2.4, 1.3, 0.9]}')
    model = segattn.import_nnunet(folder, tmp_path / "model")
    assert_as_nnunet(predicted(model, tmp_path / "stack_0000.tif"), folder, voxels)


@pytest.mark.parametrize("regions", [{"a": [1, 2], "b": [2, 3]}, {"a": [1, 2], "b": [3]}], ids=["overlap", "apart"])
def test_regions_that_are_not_nested_are_each_predicted_on_their_own(tmp_path, regions):
    dataset = {"labels": {"background": 0, **regions}, "regions_class_order": [1, 3]}
    folder, voxels = write_folder(tmp_path / "nnunet", dataset=dataset), scan_with_margin()
    scan = stored(tmp_path, voxels, LPS)
    masks = predicted(segattn.import_nnunet(folder, tmp_path / "model", like=scan), scan).masks
    _, probabilities = nnunet_reference.predict(folder, np.moveaxis(voxels, -1, 0), (0.9, 1.3, 2.4))
    for name, expected in zip(regions, probabilities > 0.5, strict=True):
        assert expected.any() and np.mean(masks[name].array[0] == expected) > 0.999


@pytest.mark.parametrize("dataset", [{}, NESTED], ids=["classes", "regions"])
def test_files_that_were_saved_again_with_sorted_keys_give_the_same_mask(tmp_path, scan, dataset):
    folder = write_folder(tmp_path / "nnunet", dataset=dataset)
    before = segattn.import_nnunet(folder, tmp_path / "before", like=scan).predict(scan, precision="fp32")
    for file in folder.glob("*.json"):
        text = json.dumps(json.loads(file.read_text()), indent=2, sort_keys=True)
        file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    after = segattn.import_nnunet(folder, tmp_path / "after", like=scan).predict(scan, precision="fp32")
    assert np.array_equal(after.labels.array, before.labels.array) and after.volumes_ml == before.volumes_ml


def test_the_other_engines_and_the_export_take_an_imported_ensemble(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("openvino")
    folder, voxels = write_folder(tmp_path / "nnunet", residual=True, folds=(0, 1)), scan_with_margin()
    scan = stored(tmp_path, voxels, LPS)
    model = segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(model, scan, engine="openvino"), folder, voxels)
    model.export(tmp_path / "model.onnx")
    x = torch.randn(1, 1, *model.plan.patch_voxels, generator=torch.Generator().manual_seed(0))
    (logits,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": x.numpy()})
    folds = [torch.load(file, weights_only=False)["network_weights"] for file in folder.glob("*/*.pth")]
    theirs = sum(nnunet_reference.network(weights, x.flip(2, 3).permute(0, 1, 4, 3, 2)) for weights in folds) / 2
    np.testing.assert_allclose(logits, theirs.permute(0, 1, 4, 3, 2).flip(2, 3)[:, [0, 2, 1]], atol=1e-3)


def test_a_gpu_gives_the_same(tmp_path, cuda):
    folder, voxels, spacing = write_folder(tmp_path / "nnunet"), scan_with_margin((13, 12, 6)), (0.9, 1.3, 4.0)
    scan = stored(tmp_path, voxels, SLP, spacing)
    segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert_as_nnunet(predicted(segattn.load_model(tmp_path / "model", device="cuda"), scan), folder, voxels, spacing)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize(("size", "new_size"), [(30, 47), (30, 11), (2, 9), (1, 4)])
def test_splines_are_those_of_scipy(order, size, new_size):
    values = np.random.default_rng(0).normal(size=size)
    expected = ndimage.zoom(values, new_size / size, order=order, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(spline_weights(size, new_size, order) @ values, expected, atol=1e-4)


@pytest.fixture
def scan(tmp_path):
    return stored(tmp_path, scan_with_margin(), LPS, name="secret_001")


def test_the_command_chooses_folds_and_keeps_no_name_or_path(tmp_path, scan, cli):
    folder = write_folder(tmp_path / "secret", folds=(0, 1, 2, "all"))
    (folder / "fold_2/checkpoint_final.pth").rename(folder / "fold_2/checkpoint_best.pth")
    arguments = ("import-nnunet", folder, "--like", scan, "--out", tmp_path / "model")
    outcome = cli(*arguments)
    assert "2 fold(s)" in outcome.out and "Fold 2 has no checkpoint_final.pth" in outcome.err
    assert not [file for file in (tmp_path / "model").iterdir() if b"secret" in file.read_bytes().lower()]
    assert "exists already" in cli(*arguments).err
    assert "3 fold(s)" in cli(*arguments, "--overwrite", "--fold", 0, "--fold", 1, "--fold", "all").out
    assert "1 fold(s)" in cli(*arguments, "--overwrite", "--checkpoint", "checkpoint_best.pth").out
    assert "Unknown fold '7'" in cli(*arguments, "--overwrite", "--fold", 7).err
    assert cli("predict", tmp_path / "model", scan, "--out", tmp_path / "masks").code == 0


def test_a_packed_import_predicts_the_same(tmp_path, scan):
    model = segattn.import_nnunet(write_folder(tmp_path / "nnunet"), tmp_path / "model", like=scan)
    segattn.pack(model, tmp_path / "model.zip")
    packed = segattn.load_model(tmp_path / "model.zip", device="cpu")
    assert np.array_equal(packed.predict(scan).labels.array, model.predict(scan).labels.array)


def test_an_empty_scan_and_one_with_nan_are_predicted(tmp_path, scan):
    model = segattn.import_nnunet(write_folder(tmp_path / "nnunet"), tmp_path / "model", like=scan)
    volume = segattn.read_volume(scan)
    with_nan = volume.with_array(np.where(volume.array == 0, np.nan, volume.array))
    assert np.array_equal(model.predict(with_nan).labels.array, model.predict(volume).labels.array)
    assert np.isfinite(predicted(model, volume.with_array(0 * volume.array)).probabilities.array).all()


def test_like_is_required_and_must_be_a_file_of_the_training_kind(tmp_path):
    folder = write_folder(tmp_path / "nnunet")
    with pytest.raises(InputError, match=r"swap left and right\. Pass --like"):
        segattn.import_nnunet(folder, tmp_path / "model")
    with pytest.raises(InputError, match=r"trained on \.nii\.gz files"):
        segattn.import_nnunet(folder, tmp_path / "model", like=tmp_path / "dicom_series")
    across = stored(tmp_path, scan_with_margin(), LPS, spacing=(5, 1, 1))
    with pytest.warns(InputWarning, match="Check that it is stored as they were"):
        segattn.import_nnunet(folder, tmp_path / "model", like=across)


def architecture(name="PlainConvUNet", **arguments):
    def change(plans):
        entry = plans["configurations"]["parent"]["architecture"]
        entry.update(network_class_name=f"somewhere.{name}", arch_kwargs=entry["arch_kwargs"] | arguments)

    return change


def configured(**keys):
    return lambda plans: plans["configurations"]["child"].update(keys)


REFUSALS = {
    "cascade, which needs the masks of '3d_lowres'": configured(previous_stage="3d_lowres"),
    "architecture 'UMambaBot'": architecture("UMambaBot"),
    "norm 'GroupNorm'": architecture(norm_op="torch.nn.GroupNorm"),
    "activation 'GELU'": architecture(nonlin="torch.nn.GELU"),
    "negative_slope 0.2": architecture(nonlin_kwargs={"negative_slope": 0.2}),
    "nonlin_first True": architecture(nonlin_first=True),
    "odd number of convolutions": architecture(n_conv_per_stage=3),
    "stride of the first level": architecture(strides=2),
    "is missing or has another size": architecture(features_per_stage=[4, 6, 8]),
    "convs.2.conv.weight has no place": architecture(n_conv_per_stage=2),
    "normalisation 'MyNormalization'": configured(normalization_schemes=["MyNormalization"]),
    "preprocessor 'MyPreprocessor'": configured(preprocessor_name="MyPreprocessor"),
    "resampling 'no_resampling_hack'": configured(resampling_fn_data="no_resampling_hack"),
    "reader of nnU-Net 'MyIO'": lambda plans: plans.update(image_reader_writer="MyIO"),
    "Unknown configuration 'child'": configured(inherits_from="child"),
    "not whole plans": configured(patch_size=[8, 8]),
    "not whole plans of": lambda plans: plans.pop("transpose_forward"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_imported_is_refused_by_name(tmp_path, scan, message):
    file = write_folder(tmp_path / "nnunet") / "plans.json"
    plans = json.loads(file.read_text())
    REFUSALS[message](plans)
    file.write_text(json.dumps(plans))
    with pytest.raises(InputError, match=message):
        segattn.import_nnunet(file.parent, tmp_path / "model", like=scan)
    assert not (tmp_path / "model").exists()


def test_a_checkpoint_that_holds_code_or_is_damaged_is_refused(tmp_path, scan):
    class MakesAFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    folder = write_folder(tmp_path / "nnunet")
    file = folder / "fold_0/checkpoint_final.pth"
    whole = file.read_bytes()
    spoilers = {
        r"holds a 'os\.makedirs'": lambda: torch.save({"logging": MakesAFolder()}, file),
        "damaged": lambda: file.write_bytes(whole[:-999]),
        "no checkpoint of nnU-Net": lambda: torch.save({"state_dict": {}}, file),
        "No fold_": file.unlink,
    }
    for message, spoil in spoilers.items():
        spoil()
        with pytest.raises(InputError, match=message):
            segattn.import_nnunet(folder, tmp_path / "model", like=scan)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="such as nnunet"):
        segattn.import_nnunet(tmp_path, tmp_path / "model", like=scan)
