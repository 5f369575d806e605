"""The reports in a real browser."""

import pytest

from segattn.evaluation.comparison import Method, TrainedArm, Trial, judge
from segattn.reports.comparison import comparison_report
from segattn.reports.explanation import explanation_report
from segattn.reports.run import run_report
from segattn.volumes.labels import LabelMap
from tests.viz.cases import ROW, SPATIAL, explanation_of, scored

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["run", "explanation"])
def test_a_report_loads_nothing_and_runs_nothing(page, tmp_path, kind):
    name = "<script>document.title = 'ran'</script><img src=missing.png> 肝"
    section = scored({name: 1}, labels=LabelMap.parse({name: 1}))
    if kind == "run":
        html = run_report(title=name, facts={}, plan=[], curves=[ROW], sections=[section])
    else:
        html = explanation_report(explanation_of(SPATIAL), section.snapshots[name])
    (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    # A request that the page's own policy blocks shows up only here.
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert requests == [path.as_uri()] and not complaints
    assert set(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")) == {True}
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert name in page.locator("figcaption").inner_text()


def test_a_studys_report_can_be_read_on_a_phone_and_in_print(page, tmp_path):
    arms, snapshots = {}, {}
    for shift, (name, gate) in enumerate({"none": "none", "<b>肝": "attention", "attentionunet": "none"}.items()):
        section = scored({"a": shift, "b": 2 * shift + 1, "c": 3}, sites=() if gate == "none" else ("skip0",))
        trials = [Trial(seed, None, section.evaluation, 1_200_000 + shift, 400, 60 + shift) for seed in range(2)]
        arms[name], snapshots[name] = TrainedArm(trials, Method(gate, name, "dice", ""), {}), section.snapshots["a"]
    comparison = judge(arms, {}, {"a": 0, "b": 1, "c": 2}, "")
    (path := tmp_path / "report.html").write_text(comparison_report(comparison, snapshots), encoding="utf-8")
    page.goto(path.as_uri())
    captions = page.locator("body > .panels p").all_inner_texts()
    assert captions == ["none: no map", "<b>肝: skip0", "attentionunet: no map"]
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    # The pictures have at least 150 pixels to the inch, and a screen has 96.
    scales = page.evaluate("[...document.images].slice(0, 6).map(image => image.width / image.naturalWidth)")
    assert min(scales) > 0.3
    # The width of an A4 page within its margins.
    page.set_viewport_size({"width": 700, "height": 640})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 700
