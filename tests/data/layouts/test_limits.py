import json

import pytest

from segattn.data.layouts import find_dataset, find_scans, pair_masks
from segattn.errors import InputError
from tests.data.builders import touch

FINDERS = {
    "folders": lambda root: find_dataset(root).cases,
    "manifest": lambda root: find_dataset(root / "m.csv").cases,
    "list": lambda root: find_dataset(root / "list.json").cases,
    "patterns": lambda root: find_dataset(root, image=["images/{case}.nii"], label="labels/{case}.nii").cases,
    "bids": lambda root: find_dataset(root / "bids").cases,
    "scans": lambda root: find_scans([root / "images"], channels=[])[0],
    "masks": lambda root: pair_masks(root / "images", root / "labels"),
}


@pytest.mark.parametrize("layout", FINDERS)
def test_the_limit_on_cases(tmp_path, monkeypatch, layout):
    pairs = [{"image": f"images/{name}.nii", "label": f"labels/{name}.nii"} for name in "abc"]
    touch(tmp_path, *(path for pair in pairs for path in pair.values()))
    touch(tmp_path / "bids", *(f"sub-{n}/anat/sub-{n}_T1w.nii" for n in "abc"))
    touch(tmp_path / "bids/derivatives/manual", *(f"sub-{n}/anat/sub-{n}_dseg.nii" for n in "abc"))
    (tmp_path / "m.csv").write_text("\n".join(["image,label", *(",".join(pair.values()) for pair in pairs)]))
    (tmp_path / "list.json").write_text(json.dumps({"training": pairs}))
    monkeypatch.setenv("SEGATTN_MAX_CASES", "3")
    assert len(FINDERS[layout](tmp_path)) == 3
    monkeypatch.setenv("SEGATTN_MAX_CASES", "2")
    with pytest.raises(InputError, match="more cases than the limit of 2"):
        FINDERS[layout](tmp_path)
