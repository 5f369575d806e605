import numpy as np
import pytest

from segattn import Volume
from segattn.config import Settings
from segattn.data.cache import cached_case
from segattn.data.preprocess import preprocess
from segattn.runs.dataset import load_dataset
from tests.builders import ORIENTATIONS, blob_case, blob_dataset, make_plan, oblique_affine, save, stored_as

PLAN = make_plan(spacing_mm=[1, 1, 1])


class Reader:
    def __init__(self, image, mask, affine=None):
        self.case, self.calls = (Volume(image, np.eye(4) if affine is None else affine), mask), 0

    def __call__(self):
        self.calls += 1
        return self.case


def test_a_case_is_prepared_once_for_a_plan_and_mapped(tmp_path):
    read = Reader(*blob_case(0))
    entry = cached_case(tmp_path, "content", PLAN, read)
    assert cached_case(tmp_path, "content", make_plan(spacing_mm=[1, 1, 1], widths=[2, 2]), read) == entry
    assert read.calls == 1
    assert isinstance(entry.load("image"), np.memmap)
    assert cached_case(tmp_path, "content", make_plan(), read) != entry


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:-1] + b"\x7f", lambda data: b""])
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    read = Reader(*blob_case(0))
    file = cached_case(tmp_path, "content", PLAN, read).folder / "image.npy"
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    cached_case(tmp_path, "content", PLAN, read)
    assert file.read_bytes() == whole


def test_an_edited_mask_gets_a_new_entry(tmp_path):
    def entries():
        return list(load_dataset(folder, Settings(fold="all")).cached(PLAN, tmp_path / "cache"))

    folder = blob_dataset(tmp_path / "data", 2)
    before = entries()
    save(folder / "labels" / "case01.nii.gz", blob_case(5)[1])
    assert [old == new for old, new in zip(before, entries(), strict=True)] == [True, False]


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7])
def test_image_labels_and_centres_stay_aligned(tmp_path, orientation):
    image, mask = (stored_as(array, oblique_affine(), orientation) for array in blob_case(1))
    entry = cached_case(tmp_path, "", PLAN, Reader(np.asarray(image.dataobj), np.asarray(mask.dataobj), image.affine))
    cached, codes, centres = (entry.load(part) for part in ("image", "codes", "centres"))
    assert cached.shape == (1, 18, 23, 25)
    assert np.mean((cached[0] > cached.max() / 2) == (codes == 1)) > 0.99
    assert len(centres) == np.count_nonzero(codes)
    assert (codes[tuple(centres[:, 1:].T)] == 1).all()


def test_huge_intensities_do_not_overflow(tmp_path):
    image, mask = blob_case(0)
    small, huge = (cached_case(tmp_path, str(f), PLAN, Reader(image * f, mask)).load("image") for f in (1, 1.7e4))
    np.testing.assert_allclose(huge, small, atol=0.01)


@pytest.mark.parametrize("value", [0, 7.3, np.nan])
def test_a_constant_image_normalises_to_zeros(value):
    np.testing.assert_allclose(preprocess(Volume(np.full((9, 9, 9), value), np.eye(4)), make_plan()), 0, atol=1e-5)


def test_an_empty_margin_does_not_change_the_z_score():
    image = blob_case(0)[0]
    tight, padded = (preprocess(Volume(array, np.eye(4)), PLAN) for array in (image, np.pad(image, 5)))
    np.testing.assert_allclose(padded[:, 5:-5, 5:-5, 5:-5], tight, atol=1e-5)
    assert (tight.mean(), tight.std()) == pytest.approx((0, 1), abs=1e-4)
