"""The report of `segattn predict`: the cases by their concern, with pictures of the most doubtful."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot, case_snapshot
from segattn.viz.case import CaseLayers
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.inference.prediction_folder import ReviewedCase

MOST_DRAWN = 20


def plane_snapshots(name: str, case: CaseLayers, label: str | None) -> list[Snapshot]:
    """Each plane through the middle of this label, or else of the whole mask, the sharpest first."""
    mask = case.masks["prediction"]
    alone = {"prediction": case.labels.inside(mask, label).view(np.uint8)} if label else None
    position = (CaseLayers(case.scan, LabelMap.of_values([1]), alone) if alone else case).focus()
    planes = sorted(case.planes, key=lambda plane: plane != case.sharpest_plane)
    return [case_snapshot(name, case, plane, position) for plane in planes]


def review_report(
    cases: Sequence["ReviewedCase"], snapshots: Mapping[str, Sequence[Snapshot]], *, has_statistics: bool
) -> str:
    """The report as one HTML page. The `cases` come worst first, and `snapshots` has the planes of some."""
    alarming = [case for case in cases if case.review and case.review.is_alarming]
    return render("review.html", cases=cases, alarming=alarming, snapshots=snapshots, has_statistics=has_statistics)
