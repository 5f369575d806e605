import pytest

from segattn.reports.explanation import evidence_figure, explanation_report
from tests.viz.cases import CHANNEL, SPATIAL, explanation_of, scored, words


def test_the_table_gives_each_head_and_no_auroc_for_a_gate_without_a_map():
    text = words(explanation_report(explanation_of(SPATIAL, CHANNEL), scored({"<i>a": 1}).snapshots["<i>a"]))
    assert "skip0 head 0 0.800 0.700 to 0.850 head 1 0.100 0.050 to 0.250" in text
    assert "It is <b>used</b>. skip0.1 – – 0.000 One case." in text and "An example <i>a" in text


def test_a_map_that_is_lower_on_the_structures_is_mirrored_and_marked():
    separation, loss = evidence_figure(explanation_of(SPATIAL)).axes
    marks = {line.get_marker(): line.get_xdata()[0] for line in separation.lines}
    assert (marks["^"], marks["v"]) == pytest.approx((0.8, 0.9))
    assert separation.collections[2].get_segments()[0][:, 0] == pytest.approx([0.75, 0.95])
    assert loss.collections[0].get_segments()[0][:, 0] == pytest.approx([0.05, 0.25])


def test_channel_gates_alone_get_no_auroc_plot():
    (axes,) = evidence_figure(explanation_of(CHANNEL)).axes
    assert axes.get_xlabel().startswith("Dice lost")
