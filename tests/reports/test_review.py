from segattn.reports.review import plane_snapshots
from segattn.viz.case import CaseLayers
from segattn.volumes.labels import LabelMap
from tests.viz.cases import one_sided


def test_a_case_is_cut_through_its_most_doubtful_label_in_each_plane():
    scan, mask = one_sided()
    mask.array[0, 3, 5, 7] = 2
    case = CaseLayers(scan, LabelMap.parse({"organ": 1, "node": 2}), {"prediction": mask.array[0]})
    assert [shot.index for shot in plane_snapshots("a", case, "node")] == ["k = 7", "j = 5", "i = 3"]
    assert plane_snapshots("a", case, None)[0].index == "k = 12"
