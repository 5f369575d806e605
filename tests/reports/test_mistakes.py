"""A bad case is drawn where its error is largest, with each wrong voxel in the colour of its kind."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import segattn
from segattn import InputWarning, Volume
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import summarize
from segattn.reports.mistakes import KINDS, Mistakes
from segattn.reports.run import ScoredCases, run_report
from segattn.runs.validation import snapshot_against
from segattn.volumes.colours import parse_colour
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels
from tests.builders import save
from tests.viz.cases import ORIENTATIONS, ROW, prediction_of, stored_as, words

LABELS = LabelMap.parse({"肝脏": 1, "node": 2, "ignore": 9})


def masks():
    """The organ is right where it is largest, and too wide in slice 4. The node, in slice 13, is missed."""
    reference = np.zeros((30, 40, 16), np.uint8)
    reference[5:25, 5:25, 2:4], reference[10:15, 10:15, 4] = 1, 1
    predicted = reference.copy()
    predicted[10:20, 10:15, 4] = 1
    reference[25:28, 30:33, 13] = 2
    return predicted, reference


def scan_of(reference):
    return Volume(40 + 100 * (reference > 0).astype(np.int16), np.diag([1.0, 1, 1, 1]))


def worst(predicted, reference, **options):
    scan = scan_of(reference)
    prediction = prediction_of(scan, scan.with_array(predicted), labels=LABELS)
    return snapshot_against(prediction, reference, **options).at_worst


def pictures(html):
    found = re.findall(r'base64,([^"]*)"', html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]


def shows(picture, kind):
    return (picture == parse_colour(KINDS[kind])).all(axis=-1).any()


def test_a_lost_node_outweighs_more_voxels_at_the_edge_of_an_organ():
    shot = worst(*masks())
    assert shot.index == "k = 13" and np.bincount(shot.close_up.masks["mistakes"].ravel())[1:].tolist() == [9]


def test_what_is_not_scored_is_no_mistake():
    predicted, reference = masks()
    shot = worst(reference, predicted, not_drawn=["node"])
    assert shot.index == "k = 4"
    reference[reference != predicted] = 9
    assert worst(predicted, reference) is None


def test_the_slice_has_its_number_in_the_file_in_every_storage_order():
    predicted, reference = masks()
    for orientation in ORIENTATIONS:
        scan, stored = stored_as(scan_of(reference), orientation), orientation.apply(reference)
        prediction = prediction_of(scan, scan.with_array(orientation.apply(predicted)), labels=LABELS)
        axis, index = snapshot_against(prediction, stored).at_worst.index.split(" = ")
        assert np.count_nonzero(stored.take(int(index), "ijk".index(axis)) == 2) == 9


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (LabelMap.parse({"a": 1, "b": 2}), [0, 1, 2, 3, 3]),
        (LabelMap.parse({"whole": [1, 2], "core": 2}), [0, 1, 2, 1, 2]),
        (OverlappingLabels.parse({"a": [1, 2], "b": [2, 3]}), [0, 1, 2, 1, 2]),
    ],
)
def test_a_voxel_is_missed_extra_or_of_the_wrong_label(labels, expected):
    predicted, reference = labels.encode(np.array([1, 0, 1, 1, 2])), labels.encode(np.array([1, 1, 0, 2, 1]))
    assert Mistakes(labels).kinds(predicted, reference).tolist() == expected


def test_a_runs_report_opens_with_its_answers_and_shows_the_worst_cases_error():
    predicted, reference = masks()
    scan, scores, shots = scan_of(reference), {}, {}
    for name, mask in {"good": reference, "bad": predicted}.items():
        scores[name] = score_case(mask, reference, scan.grid, LABELS, 2)
        shots[name] = snapshot_against(prediction_of(scan, scan.with_array(mask), labels=LABELS), reference)
    section = ScoredCases("Validation cases", summarize(scores, LABELS.names), shots)
    html = run_report(title="run", facts={}, plan=[], curves=[ROW], sections=[section], outlook="It would.")
    opening, cases = words(html).split("Best case")
    assert "How good is the model? Its mean Dice is 0.746" in opening and "from 0.493 to 1.000" in opening
    assert "Label node, with a Dice of 0.500. It was missed altogether in one case." in opening
    assert opening.index("Would more time help? It would.") < opening.index("Validation cases")
    assert re.findall(r"slice (k = \d+)", cases) == ["k = 3", "k = 13"]
    _, best, _, worst_case, *_ = pictures(html)
    assert shows(worst_case, "missed") and not shows(worst_case, "extra") and not shows(best, "missed")


@pytest.fixture
def dataset(tmp_path):
    predicted, reference = masks()
    save(tmp_path / "data/imagesTr/a.nii.gz", scan_of(reference).array[0][:, :, ::-1], np.diag([1, 1, -1, 1]))
    for folder, mask in {"data/labelsTr": reference, "predicted": predicted}.items():
        save(tmp_path / folder / "a.nii.gz", mask, np.eye(4) + np.outer([0, 0, -15, 0], [0, 0, 0, 1]))
    description = '{"channel_names": {"0": "MR"}, "labels": {"background": 0, "\\u809d\\u810f": 1, "node": 2}}'
    (tmp_path / "data/dataset.json").write_text(description)
    return tmp_path / "data"


def evaluation_page(references, tmp_path, **options):
    segattn.evaluate(tmp_path / "predicted", references, out=tmp_path / "out", overwrite=True, **options)
    return (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_evaluate_shows_a_datasets_scan_names_and_colours(dataset, tmp_path):
    html = evaluation_page(dataset, tmp_path, config={"colours": {"node": "#123456"}})
    assert "slice k = 2 " in words(html) and "<th>肝脏</th>" in html
    assert set(re.findall(r'color: (#\w+)"></i>node', html)) == {"#123456"}
    bare = evaluation_page(dataset / "labelsTr", tmp_path)
    assert "slice k = 13 " in words(bare) and shows(pictures(bare)[1], "missed")
    # The node is the one bright spot of its slice.
    white = [(pictures(page)[0] == 255).all(axis=-1).sum() for page in (html, bare)]
    assert white[0] > white[1] + 500


def test_a_scan_that_cannot_be_read_costs_the_report_only_that_scan(dataset, tmp_path):
    scan = dataset / "imagesTr/a.nii.gz"
    scan.write_bytes(scan.read_bytes()[:-40])
    with pytest.warns(InputWarning, match="without its scan"):
        assert "slice k = 13 " in words(evaluation_page(dataset, tmp_path))
