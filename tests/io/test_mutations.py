"""A file with a changed header gives its clean voxels or a refusal, unless it is a valid file of its own.

It counts as one if it still declares as many voxels as were saved, and the format's own library reads the same values
from it. Set SEGATTN_MUTATIONS to try more changes to each file than CI does.
"""

import logging
import os
import random
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from segattn.errors import InputError, without_warnings
from segattn.io import read_mask, read_volume
from segattn.io.formats import all_formats
from segattn.io.paths import format_of
from segattn.volumes.geometry import Volume
from tests.io.builders import oblique
from tests.io.drawn import box, save_rtstruct, save_seg
from tests.io.mutation_samples import NOISE, SAMPLES

MUTATIONS = int(os.environ.get("SEGATTN_MUTATIONS", "25"))
STRUCTURE_SETS = {
    "a.rtstruct.dcm": lambda path: save_rtstruct(
        path, {"a": box(1, 4, 2, 5, 0, 2), "b": box(5, 6, 1, 3, 1, 2)}, oblique()
    ),
    "a.seg.dcm": lambda path: save_seg(path, {"a": NOISE % 3 == 1, "b": NOISE % 3 == 2}, oblique(), gap=3),
}


def mutate(data, end, rng):
    """The bytes with one change before `end`, and the change in words."""
    at = rng.randrange(end)
    is_text = data.startswith((b"NRRD", b"ObjectType"))
    kind = rng.choice(["bit", "bit", "byte", "extreme", "step", "word", "line" if is_text else "byte"])
    if kind == "line" and b"\n" in data[at:end]:
        start, stop = data.rfind(b"\n", 0, at) + 1, data.index(b"\n", at) + 1
        return data[:start] + data[stop:], f"without {data[start:stop]}"
    new = {
        "bit": [data[at] ^ 1 << rng.randrange(8)],
        "extreme": [rng.choice([0, 0x7F, 0x80, 0xFF])],
        "step": [(data[at] + rng.choice([-1, 1])) % 256],
        "word": [rng.choice([0, 0xFF])] * min(4, end - at),
    }.get(kind, [rng.randrange(256)])
    return data[:at] + bytes(new) + data[at + len(new) :], f"{bytes(new)} at {at}, after {data[max(at - 12, 0) : at]}"


def stored_count(path, sample, voxels):
    return sample.stored(path) if sample.stored else voxels[0].size


def is_valid_of_its_own(path, sample, voxels, saved_count):
    with warnings.catch_warnings(action="ignore"):
        try:
            expected, count = np.squeeze(sample.read(path)), stored_count(path, sample, voxels)
        except Exception:
            return False
    found = voxels.T.squeeze()
    return (
        count == saved_count and found.shape == expected.shape and np.allclose(found, expected, 1e-5, 0, equal_nan=True)
    )


def fault(path, sample, clean, count, capfd, caplog):
    """What is wrong with the way in which a changed file is read; None if nothing is."""
    capfd.readouterr()
    caplog.clear()
    with warnings.catch_warnings(record=True, action="always") as foreign, without_warnings():
        voxels = clean
        try:
            with suppress(InputError):
                voxels = read_volume(path).array
                read_mask(path)
        except Exception as error:
            return repr(error)
    # pydicom's log reaches nobody who has not asked for it.
    logged = [record.getMessage() for record in caplog.records if record.name != "pydicom"]
    noise = [*(one.message for one in foreign), *logged, *filter(None, capfd.readouterr())]
    if noise:
        return f"says {noise[0]!r}"
    if not np.array_equal(voxels, clean) and not is_valid_of_its_own(path, sample, voxels, count):
        return f"reads other voxels, of shape {voxels.shape}"
    return None


def test_every_format_has_a_sample():
    assert {format_of(Path(name)) for name in (*SAMPLES, *STRUCTURE_SETS)} == set(all_formats().values())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_changed_header_gives_the_clean_voxels_or_a_refusal(tmp_path, capfd, caplog, name):
    caplog.set_level(logging.WARNING)
    path, sample, rng = tmp_path / name, SAMPLES[name], random.Random(name)
    sample.save(path)
    with without_warnings():
        clean = read_volume(path).array
    count = stored_count(path, sample, clean)
    assert is_valid_of_its_own(path, sample, clean, count)
    data = path.read_bytes()
    end = sample.header_length(data)
    faults = []
    for _ in range(MUTATIONS):
        changed, change = mutate(data, end, rng)
        path.write_bytes(changed)
        if found := fault(path, sample, clean, count, capfd, caplog):
            faults.append(f"{change}: {found}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", STRUCTURE_SETS)
def test_a_changed_structure_set_gives_a_mask_or_a_refusal(tmp_path, capfd, name):
    """Any contour is a valid one, so only the way in which it fails can be judged."""
    path, rng = STRUCTURE_SETS[name](tmp_path / name), random.Random(name)
    data, scan = path.read_bytes(), Volume(NOISE, oblique())
    assert read_mask(path, scan).array.any()
    for _ in range(8 * MUTATIONS):
        path.write_bytes(mutate(data, len(data), rng)[0])
        with warnings.catch_warnings(action="error"), without_warnings(), suppress(InputError):
            assert read_mask(path, scan).array.dtype == np.uint8
    assert capfd.readouterr() == ("", "")


def test_the_rule_for_valid_files_can_fail(tmp_path):
    """nibabel reads a file that declares too few slices, and the rule must not take its word for that."""
    path, sample = tmp_path / "one.nii", SAMPLES["one.nii"]
    sample.save(path)
    assert not is_valid_of_its_own(path, sample, NOISE[None] + 1, NOISE.size)
    path.write_bytes(path.read_bytes()[:46] + b"\2" + path.read_bytes()[47:])
    assert np.array_equal(sample.read(path), NOISE[..., :2].T)
    assert not is_valid_of_its_own(path, sample, NOISE[None, ..., :2], NOISE.size)
