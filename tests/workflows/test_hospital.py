"""The manual's trip from an export to predicted contours, on real scans."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import segattn
from segattn.io import read_mask
from tests.io.builders import save_series
from tests.io.drawn import SERIES, identity, rectangle, save_rtstruct

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::segattn.InputWarning")]
PAGE = Path(__file__).parents[2] / "docs/hospital.md"
SHORT = "--steps 4 --set 'plan.widths=[4, 8]' --set 'plan.patch_voxels=[32, 32, 32]'"
# By the value in the masks, what two clinics call the organ.
NAMES = {
    1: ("Brainstem", "BRAIN STEM"),
    2: ("SpinalCord", "cord"),
    3: ("Parotid_R", "Rt Parotid gland"),
    4: ("Parotid_L", "Lt Parotid"),
    5: ("Mandible", "Bone_Mandible"),
}
# The labels are numbered by their names.
VALUES = np.array([0, 1, 5, 4, 3, 2])


def contours(inside):
    """A rectangle around each run of voxels."""
    edges = np.argwhere(np.diff(np.pad(inside, [(0, 0), (1, 1), (0, 0)]), axis=1).transpose(2, 0, 1))
    return [rectangle(i, i + 1, start, stop, k) for (k, i, start), (_, _, stop) in edges.reshape(-1, 2, 3)]


def export(scans, folder):
    """Each scan as a series with an RTSTRUCT. Returns the masks by patient."""
    masks = {}
    for number, path in enumerate(scans):
        patient, image = path.name.split(".")[0], nib.load(path)
        masks[patient] = read_mask(path.parents[1] / path.parent.name.replace("images", "labels") / path.name)
        uid, study = f"1.2.{number}", {0x0020000D: ("UI", f"1.3.{number}")} | identity(patient, f"1.4.{number}")
        own = {k: study | {SERIES: ("UI", uid), 0x00080018: ("UI", f"{uid}.{k + 1}")} for k in range(image.shape[2])}
        (folder / patient).mkdir(parents=True)
        save_series(folder / patient / "CT", image.get_fdata().astype(np.int16), image.affine, own)
        regions = {names[number % 2]: contours(masks[patient].array[0] == value) for value, names in NAMES.items()}
        regions["BODY"] = [rectangle(0, 9, 0, 9, 0)]
        save_rtstruct(folder / patient / "RS.dcm", regions, image.affine, series=uid, changes=study)
    return masks


def test_the_trip_runs_as_it_is_written(real_data, cli, tmp_path, monkeypatch):
    masks = export(sorted((real_data / "head_neck/imagesTr").glob("*.nii.gz"))[:4], tmp_path / "export")
    (new,) = export(sorted((real_data / "head_neck/imagesTs").glob("*.nii.gz"))[:1], tmp_path / "new_patients")
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text(encoding="utf-8")
    assert '"parotid_left": ["' in cli("check", "export").out
    Path("organs.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    for each in segattn.check("export", config="organs.yaml").cases:
        values, counts = np.unique(VALUES[masks.pop(each.case.name).array], return_counts=True)
        assert each.label_voxels == dict(zip(values, counts, strict=True))
    assert not masks
    for line in re.findall(r"^segattn (.*)", page, re.M):
        outcome = cli(*shlex.split(re.sub(r"--time \w+", SHORT, line)))
        assert outcome.code == 0, (line, outcome.err)
    assert "parotid_left" in outcome.out
    series = f"new_patients/{new}/CT"
    written = read_mask(f"contours/{new}.rtstruct.dcm", segattn.read_volume(series))
    np.testing.assert_array_equal(written.array, segattn.load_model("runs/organs").predict(series).labels.array)
