"""What `view` reads, shows and writes, as far as that needs no browser."""

import json
import re
import sys
from base64 import b64decode
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from segattn.io import read_volume, write_structures, write_volume
from segattn.viz.reading import read_case
from segattn.volumes.colours import label_colours
from segattn.volumes.labels import LabelMap
from segattn.volumes.structures import Structure
from tests.builders import blob_case, random_model, save, smooth_scan, with_spec
from tests.viz.cases import one_sided, prediction_of

WIDGET = "application/vnd.jupyter.widget-view+json"
INSTALL = re.escape('pip install ".[notebook]"')


def scene_of(page):
    return json.loads(re.search(r'id="scene">(.*?)</script>', page.read_text(encoding="utf-8"))[1])


def styles(case):
    return dict(zip(case.labels.names, case.colours, strict=True))


def test_without_ipyniivue_the_same_picture_stands_still_and_a_page_is_refused(monkeypatch, tmp_path):
    scan, mask = one_sided()
    live = segattn.view(scan, reference=mask)._repr_mimebundle_()
    monkeypatch.setitem(sys.modules, "ipyniivue", None)
    with pytest.warns(InputWarning, match=INSTALL):
        still = segattn.view(scan, reference=mask)._repr_mimebundle_()
    assert WIDGET in live and WIDGET not in still
    assert still["image/png"] == live["image/png"] and b64decode(still["image/png"]).startswith(b"\x89PNG")
    with pytest.raises(InputError, match=INSTALL):
        segattn.view(scan, out=tmp_path / "page.html")


def test_it_opens_inside_the_largest_structure():
    scan, mask = one_sided()
    values = np.zeros_like(mask.array)
    values[0, 3:8, 10:15, 2:5] = values[0, 4, 30, 3] = values[0, 20:22, 20:22, 9:15] = 1
    assert segattn.view(scan, reference=mask.with_array(values))._options.position == (5, 12, 3)


@pytest.mark.parametrize("gate", ["attention", "none"])
def test_the_command_predicts_with_a_model_or_only_takes_its_names_and_colours(cli, tmp_path, gate):
    model = with_spec(random_model(gate=gate, labels={"liver": [1], "cyst": [2]}), colours={"cyst": "#123456"})
    model.save(tmp_path / "model")
    scan, mask = (save(tmp_path / f"{n}.nii.gz", volume) for n, volume in enumerate(blob_case(0)))
    page = tmp_path / "pages/case.html"
    command = ["view", scan, "--model", tmp_path / "model", "--out", page]
    assert cli(*command, "--reference", mask).code == 0
    predicted = scene_of(page)
    assert cli(*command, "--mask", mask).code != 0 and scene_of(page) == predicted
    assert cli(*command, "--mask", mask, "--overwrite").code == 0
    given = scene_of(page)
    assert [each["name"] for each in (*predicted["masks"], *given["masks"])] == ["prediction", "reference", "mask"]
    assert bool(predicted["sites"]) == (gate != "none") and not given["sites"]
    for scene in (predicted, given):
        assert {label["name"]: label["colour"] for label in scene["labels"]} == {"liver": "#00d5ff", "cyst": "#123456"}
    assert "Copyright (c) 2025, Niivue" in page.read_text(encoding="utf-8")


def test_a_page_never_replaces_a_file_of_the_users(tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    for name, message in (("mine.html", "did not write it"), ("scan.nii.gz", "ends in .html")):
        with pytest.raises(InputError, match=message):
            segattn.view(one_sided()[0], out=tmp_path / name, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_prediction_takes_no_second_mask():
    scan, mask = one_sided()
    with pytest.raises(InputError, match="as `reference`"):
        segattn.view(prediction_of(scan, mask), mask=mask)


def test_a_series_shows_one_frame_with_its_own_mask():
    scan, mask = one_sided()
    series = prediction_of(*(volume.with_array(volume.array.repeat(2, axis=0)) for volume in (scan, mask)))
    with pytest.warns(InputWarning, match="first frame"), pytest.raises(InputError, match="Only 0 exists"):
        segattn.view(replace(series, frames=[prediction_of(scan, mask)] * 2), channel=1)


def test_any_frame_of_a_series_is_shown_with_its_own_mask(cli, tmp_path):
    frames = [smooth_scan((14, 15, 12), seed=seed).array[0] for seed in range(3)]
    series, model = save(tmp_path / "cine.nii.gz", np.stack(frames, axis=-1), np.eye(4)), random_model()
    prediction = model.predict(series, frames=True)
    saved, first, last = prediction.save(tmp_path / "out"), *(prediction.frames[n].labels for n in (0, 2))
    assert not np.array_equal(first.array, last.array)
    for arguments in ((series, saved, first, None), (series, None, first, model), (prediction, None, first, None)):
        case = read_case(*arguments, None, 2)
        assert np.allclose(case.scan.array, frames[2:])
        assert np.array_equal(list(case.masks.values()), [last.array[0], first.array[0]])
        with pytest.raises(InputError, match=r"The frame is 3.*from 0 to 2"):
            read_case(*arguments, None, 3)
    assert cli("view", series, "--mask", saved, "--frame", 2, "--out", tmp_path / "cine.html").code == 0
    assert len(scene_of(tmp_path / "cine.html")["channels"]) == 1


def test_a_table_in_a_nifti_header_names_the_labels(tmp_path):
    scan, mask = one_sided()
    values = 5 * mask.array[0]
    values[0, 0, :2] = 7, 9
    image = nib.Nifti1Image(values, mask.affine)
    entries = '<Label Key="5" Red="1"><![CDATA[<肝>]]></Label><Label Red="0" Key="7">R &amp; L</Label>'
    image.header.extensions.append(nib.nifti1.Nifti1Extension(0, f"<LabelTable>{entries}</LabelTable>".encode()))
    nib.save(image, tmp_path / "mask.nii.gz")
    assert read_case(scan, tmp_path / "mask.nii.gz", None, None, None).labels.value_names == {
        5: "<肝>",
        7: "R & L",
        9: "9",
    }


def test_the_organs_of_a_real_abdomen_have_names_and_colours_of_their_own(real_data):
    figure = segattn.figure(real_data / "abdomen/example_ct_sm.nii.gz", mask=real_data / "abdomen/example_seg.nii.gz")
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    colours = {handle.get_color() for handle in figure.legends[0].legend_handles}
    assert {"liver", "spleen", "aorta"} <= set(names) and not any(map(str.isdecimal, names))
    assert len(colours) == len(names) > 19


@pytest.mark.parametrize(("case", "name"), [("scan", "liver"), ("-7", "+ve cells"), ("'t Hooft", "two\nlines")])
def test_a_predicted_mask_is_named_by_the_table_beside_it(tmp_path, case, name):
    scan = save(tmp_path / f"{case}.nii.gz", blob_case(0)[0])
    prediction = random_model(labels={name: [1]}).predict(scan)
    mask = prediction.save(tmp_path / "out")
    write_volume(mask, read_volume(scan).with_array(np.ones_like(prediction.labels.array)))
    assert read_case(scan, mask, None, None, None).labels.names == [name]
    mask.with_name("volumes.csv").write_bytes("Größe".encode("latin-1"))
    assert read_case(scan, mask, None, None, None).labels.names == ["1"]


def test_structures_are_matched_by_name_and_others_keep_their_own_colour(tmp_path):
    scan, mask = one_sided()
    corner = np.zeros(scan.grid.shape, bool)
    corner[:2, :2, :2] = True
    structures = [
        Structure("Couch", lambda: scan.with_array(corner), 1, (1, 2, 3)),
        Structure("LESION", lambda: scan.with_array(mask.array > 0), 2, (4, 5, 6)),
    ]
    write_structures(path := tmp_path / "drawn.seg.nrrd", structures, scan)
    assert styles(read_case(scan, path, None, None, None)) == {"Couch": "#010203", "LESION": "#040506"}
    write_structures(other := tmp_path / "other.seg.nrrd", [replace(structures[0], name="Spleen")], scan)
    assert read_case(scan, path, other, None, None).labels.names == ["Couch", "LESION", "Spleen"]
    case = read_case(prediction_of(scan, mask), None, path, None, None)
    assert styles(case) == {"lesion": label_colours(LabelMap.of_values([1]))[0], "Couch": "#010203"}
    assert np.array_equal(case.labels.inside(case.masks["reference"], "lesion"), mask.array[0])
    assert np.array_equal(case.labels.inside(case.masks["reference"], "Couch"), corner)
