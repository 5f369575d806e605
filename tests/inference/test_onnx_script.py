"""The script beside an export gives segattn's masks, or refuses."""

import json
import subprocess
import sys
from functools import cache

import nibabel as nib
import numpy as np
import pytest

import segattn
from segattn.config import Plan
from segattn.inference import onnx_script
from segattn.inference.export import _facts
from segattn.inference.script_facts import script_facts
from segattn.inference.tiling import Windows, tile
from segattn.volumes.geometry import Orientation
from tests.builders import ORIENTATIONS, oblique_affine, random_model, smooth_scan, stored_as, voxels, with_spec

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
CT = {"kind": "ct", "low": 400, "high": 600, "mean": 490, "std": 50}
WITHOUT_TORCH = (
    "import runpy, sys; sys.modules.update(torch=None, segattn=None, monai=None); "
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a model, and its graph. An export takes seconds, so the tests vary the facts beside two graphs."""

    @cache
    def export(dim):
        model = random_model(dim=dim, calibrated=True, **({"slice_axis": 1} if dim == 2 else {}))
        graph = tmp_path_factory.mktemp("export") / "model.onnx"
        model.export(graph)
        return model, graph

    return export


def varied(exported, folder, dim=3, plan=None, any_size=True, **fields):
    """The same network with other facts."""
    model, graph = exported(dim)
    model = with_spec(model, plan=Plan(**model.plan.model_dump() | (plan or {})), **fields)
    (folder / "model.onnx").write_bytes(graph.read_bytes())
    facts = _facts(model._spec) | script_facts(model._spec, any_size=any_size)
    (folder / "model.onnx.json").write_text(json.dumps(facts))
    return model, folder / "model.onnx"


def scan_image(shape=(27, 25, 11), orientation=ORIENTATIONS[29]):
    scan = smooth_scan(shape)
    return stored_as(scan.array[0], scan.affine, orientation)


def assert_same_mask(model, graph, image, folder):
    image.to_filename(scan := folder / "scan.nii")
    (out := folder / "mask.nii").unlink(missing_ok=True)
    onnx_script.predict(graph, [scan], out)
    prediction = model.predict(scan, precision="fp32")
    expected = prediction.labels.array[0].reshape(image.shape)
    if model.plan.overlapping:
        expected = np.stack([mask.array[0] for mask in prediction.masks.values()], -1)
    assert np.unique(expected, return_counts=True)[1].max() < 0.99 * expected.size
    assert np.mean(voxels(out) == expected) > 0.9995
    assert segattn.read_volume(out).grid.matches(prediction.scan.grid)


@pytest.mark.parametrize("dim", [2, 3])
def test_it_runs_where_torch_and_segattn_cannot_be_imported(exported, tmp_path, dim):
    model, graph = exported(dim)
    image = scan_image()
    image.header["descrip"] = b"Jane Roe"
    image.to_filename(scan := tmp_path / "scan.nii.gz")
    command = [sys.executable, "-c", WITHOUT_TORCH, f"{graph}.py", scan, "--out", tmp_path / "mask.nii"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = model.predict(scan, precision="fp32").labels.array[0]
    assert 0.05 < np.mean(expected == 0) < 0.95 and np.mean(voxels(tmp_path / "mask.nii") == expected) > 0.9995
    np.testing.assert_array_equal(nib.load(tmp_path / "mask.nii").affine, nib.load(scan).affine)
    assert b"Jane" not in (tmp_path / "mask.nii").read_bytes()
    again = subprocess.run(command, capture_output=True, text=True, check=False)
    assert again.returncode == 2 and "not the name of a new NIfTI file" in again.stderr


@pytest.mark.parametrize("dim", [2, 3])
def test_every_storage_order_gives_our_mask(exported, tmp_path, dim):
    for orientation in ORIENTATIONS:
        assert_same_mask(*exported(dim), scan_image((12, 13, 7), orientation), tmp_path)


def test_the_orientation_of_a_strongly_tilted_scan_is_ours():
    for degrees in np.random.default_rng(0).uniform(-180, 180, (200, 3)):
        affine = oblique_affine(degrees=degrees)
        ours = Orientation.of(affine)
        assert onnx_script.nearest_ras(affine[:3, :3]) == (list(ours.axes), tuple(np.flatnonzero(ours.flips)))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "changes",
    [
        {"plan": {"spacing_mm": [0.7, 3.1, 5], "labels": {"a": [300], "b": [2]}}},
        {"plan": {"normalization": [CT]}, "windows": Windows(growth=3, overlap=0.25, skip_background=True)},
        {"plan": {"fixed_window": True}, "largest_part": ["a", "b"]},
        {"plan": {"labels": {"core": [3], "whole": [1, 2, 3], "middle": [2, 3]}}},
        {"plan": {"labels": {"a": [1], "b": [2], "c": [3]}, "overlapping": True}, "largest_part": ["b"]},
    ],
    ids=["resampled", "ct in grown windows", "pruned", "nested", "overlapping"],
)
def test_each_step_is_ours(exported, tmp_path, dim, changes):
    array = np.pad(smooth_scan((30, 27, 14)).array[0], [(22, 0), (0, 3), (1, 0)])
    array[30, 9, 5] = np.nan
    image = stored_as(array, oblique_affine(), ORIENTATIONS[21])
    assert_same_mask(*varied(exported, tmp_path, dim, **changes), image, tmp_path)


@pytest.mark.parametrize("dim", [2, 3])
def test_the_windows_are_ours_at_any_size(dim):
    rng = np.random.default_rng(0)
    sizes = {"patch_voxels": [96, 82, 48][:dim], "widths": [32, 8], "strides": [[8, 4, 2][:dim]]}
    model = random_model("none", dim=dim, **sizes)
    for growth in (1, 1.5, 3, 8):
        spec = model._spec.model_copy(update={"windows": Windows(growth=growth, overlap=0.25)})
        rules = json.loads(json.dumps(script_facts(spec, any_size=True)))["windows"]
        for shape in np.geomspace(20, 900, 100).astype(int)[rng.integers(100, size=(50, 3))].tolist():
            window, shared = onnx_script.choose_window(shape, rules, 2)
            ours = tile(shape, spec.plan, spec.windows, 2)
            assert tuple(window) == ours.window
            assert list(map(onnx_script.starts_of, shape, window, shared)) == list(map(list, ours.starts))


def with_header(image, **fields):
    for name, value in fields.items():
        image.header[name] = value
    return nib.Nifti1Image(image.dataobj, None, image.header)


def plain_image(affine=None):
    return nib.Nifti1Image(smooth_scan().array[0], np.diag([-1, 1, 1, 1]) if affine is None else affine)


def test_sizes_are_read_as_we_read_them(exported, tmp_path):
    model, graph = exported(3)
    only_pixdim = with_header(plain_image(), pixdim=[1, 2, 0.8, 3, 1, 1, 1, 1])
    in_metres = with_header(plain_image(np.diag([0.002, -0.001, 0.003, 1])), xyzt_units=1)
    only_qform = with_header(scan_image(), sform_code=0, qform_code=1)
    for image in (only_pixdim, in_metres, only_qform):
        assert_same_mask(model, graph, image, tmp_path)
    ranges = model._spec.ranges.model_copy(update={"spacing_mm": [(1, 1)] * 3})
    in_pixels = varied(exported, tmp_path, 2, {"calibrated": False, "slice_axis": 2}, ranges=ranges)
    assert_same_mask(*in_pixels, nib.Nifti1Image(smooth_scan().array[0, ..., 5], np.diag([-3, 2, 1, 1])), tmp_path)


@pytest.mark.parametrize(
    ("changes", "image", "message"),
    [
        ({"plan": {"normalization": [CT | {"kind": "mixed"}]}}, plain_image(), "`mixed` normalisation"),
        (
            {"plan": {"nnunet": {"reversed_axes": [], "spline_order": 3, "nearest_slices": True}}},
            plain_image(),
            "nnunet",
        ),
        ({"any_size": False}, plain_image(), "--patch-windows"),
        ({}, with_header(plain_image(), sform_code=0), "left and right"),
        ({}, with_header(plain_image(), qform_code=1, pixdim=[1] * 8), "left and right"),
        ({}, with_header(plain_image(), intent_name="size unknown"), "size of its voxels"),
        ({"plan": {"calibrated": None}}, with_header(plain_image(), pixdim=[1] + [2] * 7), "Only pixdim"),
        ({}, plain_image(oblique_affine(degrees=(0, 0, 45))), "45 degrees"),
        ({}, plain_image(np.diag([1e3, 1e3, 1e3, 1])), "past the limit"),
        ({}, nib.Nifti1Image(np.zeros((8, 8, 8, 2), np.uint8), np.eye(4)), "has 2 channel"),
    ],
)
def test_what_it_cannot_reproduce_is_refused_by_name(exported, tmp_path, changes, image, message):
    _, graph = varied(exported, tmp_path, **changes)
    image.to_filename(tmp_path / "scan.nii")
    with pytest.raises(ValueError, match=message):
        onnx_script.predict(graph, [tmp_path / "scan.nii"], tmp_path / "mask.nii")
    assert not (tmp_path / "mask.nii").exists()


@pytest.mark.slow
def test_a_graph_of_one_size_says_so_and_channels_may_lie_in_several_files(tmp_path):
    class BySize(segattn.Gate):
        def modulate(self, x, context, expose):
            return x * (2 if x.shape[2] > 8 else 1)

    segattn.register_gate("by_size", BySize)
    model, graph = random_model("by_size", normalization=[CT, {"kind": "zscore"}]), tmp_path / "model.onnx"
    with pytest.warns(segattn.InputWarning, match="needs --patch-windows"):
        model.export(graph)
    assert not json.loads((tmp_path / "model.onnx.json").read_text())["any_size"]
    scans = [tmp_path / f"{seed}.nii" for seed in range(3)]
    for seed, orientation in enumerate((5, 5, 4)):
        stored_as(smooth_scan(seed=seed).array[0], oblique_affine(), ORIENTATIONS[orientation]).to_filename(scans[seed])
    with pytest.raises(ValueError, match="one grid"):
        onnx_script.predict(graph, scans[1:], tmp_path / "mask.nii")
    onnx_script.predict(graph, scans[:2], tmp_path / "mask.nii", patch_windows=True)
    fixed = with_spec(model, plan=model.plan.model_copy(update={"fixed_window": True}))
    assert np.mean(voxels(tmp_path / "mask.nii") == fixed.predict(scans[:2], precision="fp32").labels.array[0]) > 0.9995
