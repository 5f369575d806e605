"""The reports in a real browser."""

import pytest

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
