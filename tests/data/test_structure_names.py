import nrrd
import numpy as np
import pytest
import yaml

import segattn
from segattn.data.structure_names import matching_structures
from segattn.errors import InputError
from tests.builders import save
from tests.io.builders import phantom, with_findings
from tests.io.drawn import box, save_rtstruct

SHAPE = (12, 6, 4)


def dataset(folder, *cases):
    """The n-th structure of each case has n voxels."""
    for index, names in enumerate(cases):
        save(folder / f"images/p{index}.nii", phantom(SHAPE) + index)
        regions = {name: box(2 * n, 2 * n + 1, 0, n + 1, 1, 2) for n, name in enumerate(names)}
        save_rtstruct(folder / f"labels/p{index}.dcm", regions, np.eye(4))
    return folder


def sizes(report):
    return [
        {name: case.label_voxels.get(value) for name, (value,) in report.labels.classes.items()}
        for case in report.cases
    ]


def findings(report, severity):
    return "\n".join(str(problem) for problem in report.problems if problem.severity == severity)


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("parotid_l", "Parotid_L", True),
        ("Lt Parotid*", "LT PAROTID gland", True),
        ("PTV[1]", "ptv[1]", True),
        ("GTV?", "GTV2", True),
        ("Hjärta", "HJA\u0308RTA", True),
        ("Parotid_L", "Parotid_R", False),
        ("Parotid_L", "Parotid L", False),
        ("Parotid_L", "Parotid_L_PRV", False),
        ("PTV[12]", "PTV1", False),
        ("PTV.1", "PTV_1", False),
    ],
)
def test_only_case_and_wildcards_are_forgiven(pattern, name, matches):
    assert matching_structures([name], {"organ": [pattern]}) == ({"organ": (name,)} if matches else {})


@pytest.mark.parametrize("name", ["Parotid_R", "ParotidR", "Parotid (rt)", "parotid-RIGHT"])
def test_a_wildcard_never_crosses_sides(name):
    with pytest.raises(InputError, match="other side"):
        matching_structures([name], {"parotid_left": ["Parotid*"]})
    assert "other side" in with_findings(matching_structures, [name], {"parotid_left": [name]})[1]


def test_a_wildcard_that_takes_several_or_another_label_s_is_not_silent():
    assert (
        "warning: The label 'cord' joins 2"
        in with_findings(matching_structures, ["Cord", "Cord_PRV"], {"cord": ["cord*"]})[1]
    )
    with pytest.raises(InputError, match="several labels"):
        matching_structures(["GTVn"], {"primary": ["GTV*"], "node": ["GTVn"]})


def test_check_tabulates_the_names_and_its_setting_works_as_printed(tmp_path, cli):
    data = dataset(
        tmp_path / "data",
        ["Parotid_L", "Parotid_R", "SpinalCord", 'L1: "#2" [b]'],
        ["spinal cord", "Rt Parotid", "Lt Parotid", 'L1: "#2" [b]'],
    )
    outcome = cli("check", data)
    assert outcome.code and "nothing says which are to be labels" in outcome.out
    assert ["Lt", "Parotid", "-", "1:", "p1"] in map(str.split, outcome.out.splitlines())
    setting = outcome.out[outcome.out.index("structures:") :].split("\n\n")[0]
    assert yaml.safe_load(setting)["structures"]["parotid_left"] == ["Lt Parotid", "Parotid_L"]
    (tmp_path / "config.yaml").write_text(setting)
    assert sizes(segattn.check(data, config=tmp_path / "config.yaml")) == [
        {"parotid_left": 1, "parotid_right": 2, "spinal_cord": 3, "l1_2_b": 4},
        {"parotid_left": 3, "parotid_right": 2, "spinal_cord": 1, "l1_2_b": 4},
    ]


def test_without_a_setting_equal_names_are_the_labels_in_any_order(tmp_path):
    report = segattn.check(dataset(tmp_path, ["Liver", "Aorta"], ["AORTA", "liver"]))
    assert report.ok and sizes(report) == [{"Liver": 1, "Aorta": 2}, {"Liver": 2, "Aorta": 1}]


def test_the_labels_setting_gives_the_values(tmp_path):
    data = dataset(tmp_path, ["Liver", "Aorta", "Body"], ["aorta", "Leber"])
    overrides = {"structures": {"liver": ["Liver", "Leber"], "aorta": "Aorta"}, "labels": {"liver": 5, "aorta": 9}}
    assert [case.label_voxels for case in segattn.check(data, overrides=overrides).cases] == [
        {0: 285, 5: 1, 9: 2},
        {0: 285, 5: 2, 9: 1},
    ]


def test_a_forgotten_spelling_and_a_label_without_any_structure_are_named(tmp_path):
    data = dataset(tmp_path, ["Parotid_L", "Cord"], ["Lt Parotid", "Cord", "Parotid_R"])
    report = segattn.check(data, overrides={"structures": {"gland": "Parotid_L", "cord": "Cord", "eye": "Eye*"}})
    assert "'Lt Parotid' is not used" in findings(report, "warning") and "Parotid_R" not in findings(report, "warning")
    assert "No case has a structure for the label 'eye'" in findings(report, "error")


def test_slicer_s_segments_are_matched_by_name_across_layers(tmp_path):
    for index, names in enumerate([("Liver", "Tumor"), ("tumour", "liver")]):
        save(tmp_path / f"images/p{index}.nii", phantom(SHAPE) + index)
        layers = np.zeros((2, *SHAPE), np.uint8)
        layers[0, :2, 0, 0] = layers[1, 4:9, 0, 0] = 1
        header = {"space": "RAS", "space directions": [[np.nan] * 3, *np.eye(3)], "space origin": np.zeros(3)}
        for n, name in enumerate(names):
            header |= {
                f"Segment{n}_{key}": value
                for key, value in {"ID": n, "Name": name, "Layer": n, "LabelValue": 1}.items()
            }
        (tmp_path / "labels").mkdir(exist_ok=True)
        nrrd.write(str(tmp_path / f"labels/p{index}.seg.nrrd"), layers, header)
    report = segattn.check(tmp_path, overrides={"structures": {"liver": "liver", "tumour": "tumo*r"}})
    assert report.ok and sizes(report) == [{"liver": 2, "tumour": 5}, {"liver": 5, "tumour": 2}]


def test_names_that_only_look_alike_are_not_suggested_as_one_label(tmp_path):
    report = segattn.check(dataset(tmp_path, ["PTV+5", "PTV 70", "GTV_n", "GTVn"], ["PTV-5", "PTV_7.0", "Background"]))
    suggested = report.summary["structures"]["suggested"]
    assert sorted(map(len, suggested.values())) == [1] * 7 and "background_region" in suggested


def test_a_structure_called_background_is_a_label_like_any_other(tmp_path):
    assert sizes(segattn.check(dataset(tmp_path, ["Liver", "Background"]))) == [{"Liver": 1, "Background_region": 2}]


def test_a_wildcard_warns_of_a_side_that_it_cannot_tell():
    assert "cannot be told" in with_findings(matching_structures, ["PAROTIDR"], {"parotid_left": ["paroti*"]})[1]
