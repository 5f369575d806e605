from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image

from segattn.data.cases import Case, Dataset, organ_labels
from segattn.data.check import check_dataset
from segattn.data.reading import read_image, read_scan
from segattn.data.reference import read_reference
from segattn.errors import InputError, InputWarning, without_warnings
from segattn.io import write_volume
from segattn.volumes.geometry import Volume
from tests.data.builders import AFFINE, SHAPE, image, mask, save, shifted

TURNED = [[2, -1], [0, 1], [1, -1]]


def reference(path, grid_mismatch="refuse"):
    return read_reference(Case("a", (), path), Volume(image(), AFFINE), None, grid_mismatch)


def test_one_file_is_not_copied():
    volume = Volume(image(), AFFINE)
    assert read_image([volume]) is volume


def test_one_file_a_channel_equals_channels_last(tmp_path):
    first = save(tmp_path / "a.nii", image(0))
    separate = read_image([first, save(tmp_path / "b.nii", image(1), reorient=TURNED)])
    joined = read_image([save(tmp_path / "ab.nii", np.stack([image(0), image(1)], axis=-1))])
    np.testing.assert_array_equal(separate.array, joined.array)
    assert separate.path == first


def test_a_channel_on_another_grid_is_resampled_in_world_space():
    def ramp(shape, affine):
        world = np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
        return Volume((world @ [1, 2, 3]).astype(np.float32), affine)

    coarse = np.array([[0, 4, 0, 10], [-4, 0, 0, 4], [0, 0, 4, 0], [0, 0, 0, 1]])
    with pytest.warns(InputWarning, match="resampled"):
        first, second = read_image([ramp(SHAPE, AFFINE), ramp((9, 8, 4), coarse)]).array
    np.testing.assert_allclose(second[..., :3], first[..., :3], atol=1e-4)
    assert np.isnan(second[..., 4:]).all()


def test_channels_that_do_not_overlap_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"far\.nii.*do not overlap"):
        read_image([save(tmp_path / "a.nii", image()), save(tmp_path / "far.nii", image(), shifted(500))])


def test_non_finite_voxels_are_counted_and_left_in(tmp_path):
    array = image().astype(np.float32)
    array[0, 0, :3] = np.nan, np.inf, -np.inf
    with pytest.warns(InputWarning, match=r"a\.nii: 3 voxels"):
        np.testing.assert_array_equal(read_image([save(tmp_path / "a.nii", array)]).array[0], array)


def test_a_mask_in_each_of_the_48_orientations(tmp_path):
    for axes, flips in product(permutations(range(3)), product((1, -1), repeat=3)):
        path = save(tmp_path / "m.nii", mask(1, 1000), reorient=list(zip(axes, flips, strict=True)))
        np.testing.assert_array_equal(reference(path), mask(1, 1000))


def test_a_hundredth_of_a_voxel_is_the_tolerance(tmp_path):
    np.testing.assert_array_equal(reference(save(tmp_path / "m.nii", mask(1), shifted(0.01))), mask(1))
    with pytest.raises(InputError, match=r"0\.02 mm apart"):
        reference(save(tmp_path / "m.nii", mask(1), shifted(0.02)))


def test_the_user_chooses_for_a_shifted_mask(tmp_path):
    affine = AFFINE.copy()
    affine[:3, 3] += 2 * AFFINE[:3, 0]
    path = save(tmp_path / "m.nii", mask(1), affine)
    with pytest.raises(InputError, match=r"m\.nii.*2\.4 mm apart.*grid_mismatch=resample.*grid_mismatch=trust"):
        reference(path)
    with pytest.warns(InputWarning, match="voxel by voxel"):
        np.testing.assert_array_equal(reference(path, "trust"), mask(1))
    with pytest.warns(InputWarning, match="resampled"):
        np.testing.assert_array_equal(reference(path, "resample"), np.roll(mask(1), 2, axis=0))


def test_resampling_never_makes_a_negative_of_a_mask(tmp_path):
    with pytest.raises(InputError, match="Nothing of what is labelled"):
        reference(save(tmp_path / "m.nii", mask(1), shifted(50)), "resample")


@pytest.mark.parametrize("grid_mismatch", ["refuse", "trust"])
def test_another_shape_is_refused(tmp_path, grid_mismatch):
    with pytest.raises(InputError, match="9 × 8 × 6 and 10 × 8 × 6") as refusal:
        reference(save(tmp_path / "m.nii", mask(1)[:-1]), grid_mismatch)
    assert "trust" not in refusal.value.problem.remedy


def test_pictures_of_two_sizes_are_never_resampled(tmp_path):
    for name, size in (("large.png", 8), ("small.png", 4)):
        Image.new("L", (size, size), 1).save(tmp_path / name)
    large, small = tmp_path / "large.png", tmp_path / "small.png"
    with pytest.raises(InputError, match="different grids"):
        read_reference(Case("a", (large,), small), read_image([large]), None, "resample")
    with pytest.raises(InputError, match="do not say where"):
        read_image([large, small])


def test_a_smaller_mask_is_placed_only_on_request(tmp_path):
    """A mask that was shrunk and lost its spacing looks just like one that was cropped."""
    write_volume(tmp_path / "m.nrrd", Volume(mask(1, 2)[:5, :5, :2], AFFINE).canonical())
    with pytest.raises(InputError, match="different grids"):
        reference(tmp_path / "m.nrrd")
    with pytest.warns(InputWarning, match="resampled"):
        np.testing.assert_array_equal(reference(tmp_path / "m.nrrd", "resample"), mask(1, 2))


def test_a_shifted_mask_in_another_storage_order_is_described_in_the_world(tmp_path):
    with pytest.raises(InputError, match="other orders or directions, and lie up to 50 mm apart"):
        reference(save(tmp_path / "m.nii", mask(1), shifted(50), reorient=TURNED))
    with pytest.raises(InputError, match="they lie up to 50 mm apart"):
        reference(save(tmp_path / "m.nii", mask(1), shifted(50)))


def paint(folder, **organs):
    case = Case("a", (), organ_masks={name: save(folder / f"{name}.nii", array) for name, array in organs.items()})
    return read_reference(case, Volume(image(), AFFINE), organ_labels(organs, folder), "refuse")


def test_the_smaller_organ_wins(tmp_path):
    with pytest.warns(InputWarning, match="overlap in 24 voxels"):
        painted = paint(tmp_path, a=mask(1), b=mask(255, 255, 255, 255), c=mask(1, 1), d=mask())
    np.testing.assert_array_equal(painted, mask(1, 3, 2, 2))


@pytest.mark.parametrize(("white", "greys", "accepted"), [(255, 1, True), (255, 2, False), (200, 1, False)])
def test_stray_grey_pixels_in_an_organ_mask(tmp_path, white, greys, accepted):
    array = np.full((30, 10, 10), white, np.uint8)
    array[0, 0, :greys], array[0, 1, :greys] = 127, 128
    case = Case("a", (), organ_masks={"axon": save(tmp_path / "axon.nii", array)})
    arguments = (case, Volume(array, AFFINE), organ_labels(["axon"], tmp_path), "refuse")
    if accepted:
        with pytest.warns(InputWarning, match="2 grey pixel"):
            assert np.argwhere(read_reference(*arguments) == 0).tolist() == [[0, 0, 0]]
    else:
        with pytest.raises(InputError, match="several values"):
            read_reference(*arguments)


def test_a_label_map_among_the_organs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"all\.nii.*several values"):
        paint(tmp_path, all=mask(1, 2), liver=mask(1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    "samples",
    [(0, 0, 0), (0, 1, 2, 3), (0, 0, 0, 3), (0, 1, 2, 4), (0, 3)],
    ids=["grey", "rgba", "grey+a", "opaque", "la"],
)
def test_a_picture_has_the_channels_that_are_declared(tmp_path, suffix, samples):
    planes = np.random.default_rng(0).integers(0, 200, (5, 12, 10), np.uint8)
    planes[4] = 255
    pixels = planes[list(samples)]
    case = Case("a", (tmp_path / f"a{suffix}",), tmp_path / "mask.png")
    Image.fromarray(pixels.T).save(case.images[0])
    Image.fromarray(np.tri(10, 12, dtype=np.uint8)).save(case.mask)
    report = check_dataset(Dataset(tmp_path, [case], tuple("RGBA"[: len(samples)])))
    assert report.channels == len(samples)
    assert not [problem for problem in report.problems if problem.severity == "error" or "transparen" in problem.cause]
    np.testing.assert_array_equal(read_image(case.images, report.channels).array[..., 0], pixels)


def test_opaque_alpha_that_is_not_declared_is_dropped(tmp_path):
    Image.new("RGBA", (4, 4), (1, 2, 3, 255)).save(tmp_path / "a.png")
    for channels in (None, 3):
        assert read_image([tmp_path / "a.png"], channels).array[:, 0, 0, 0].tolist() == [1, 2, 3]


def with_unit_sform(path, array, pixdim, shift=0):
    scan = nib.Nifti1Image(array, nib.affines.from_matvec(np.eye(3), [shift, 0, 0]))
    scan.header["pixdim"][1:4] = pixdim
    scan.to_filename(path)
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lacking", ["distance", "sidecar", "pixdim"])
def test_a_size_that_was_given_is_not_asked_for(tmp_path, lacking):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, mask(1), resolution=(50, 50), resolutionunit="centimeter")
    if lacking == "sidecar":
        path.with_suffix(".json").write_text('{"PixelSize": [1, 1, 1]}')
    if lacking == "pixdim":
        scan = nib.Nifti1Image(mask(1), None)
        scan.set_qform(np.eye(4), 1)
        scan.to_filename(path := tmp_path / "a.nii")
        path.write_bytes(path.read_bytes()[:80] + bytes(12) + path.read_bytes()[92:])
    with pytest.warns(InputWarning, match="--spacing-mm"):
        read_scan(Case("a", (path,)))
    case = Case("a", (path,), path, spacing_mm=(1, 2, 3))
    scan = read_scan(case)
    assert read_reference(case, scan, None, "refuse").any()
    assert scan.grid.spacing_mm.tolist() == [1, 2, 3]


def test_sizes_from_the_affine_alone_place_cropped_channels_and_masks_too(tmp_path):
    whole = np.arange(8 * 3 * 2, dtype=np.int16).reshape(8, 3, 2) // 6 + 1
    first = with_unit_sform(tmp_path / "whole.nii", whole, 2)
    cropped = with_unit_sform(tmp_path / "cropped.nii", whole[4:], 2, shift=4)
    case = Case("a", (first, cropped), cropped, spacing_from="affine")
    with without_warnings():
        scan = read_scan(case)
        np.testing.assert_array_equal(read_reference(case, scan, None, "resample"), whole * (whole > 4))
    np.testing.assert_array_equal(scan.array[1], np.where(whole > 4, whole, np.nan))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_picture_is_not_mirrored_to_fit_a_scan(tmp_path, suffix):
    """This scan covers just the points that a picture of its size would, but from the opposite corner."""
    scan = Volume(np.tri(5, 4, dtype=np.uint8)[..., None], nib.affines.from_matvec(np.diag([2, 2, 1]), [-8, -6, 0]))
    case = Case("a", (), tmp_path / f"a{suffix}")
    with without_warnings():
        write_volume(case.mask, scan)
        np.testing.assert_array_equal(read_reference(case, scan, None, "trust"), scan.array[0])
    with pytest.raises(InputError, match="other orders or directions"):
        read_reference(case, scan, None, "refuse")
