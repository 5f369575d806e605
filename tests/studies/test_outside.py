import shutil

import nibabel
import numpy as np
import pytest

import segattn
from segattn import InputError
from segattn.data.split_file import read_folds
from tests.studies.test_studies import arguments, compare, dataset, rows, trained, unseen  # noqa: F401
from tests.workflows.runs import ONE_STEP, record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
# ruff: noqa: F811 (the fixtures are imported)


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, compare(dataset, out, steps=30, arms={"blocks": "se_resnet"})


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


def masks(dataset, folder, change=lambda image: image, only=None):
    """The references as another tool's masks."""
    folder.mkdir()
    for file in (dataset / "labels").iterdir():
        if only is None or file.name.removesuffix(".nii.gz") in only:
            change(nibabel.load(file)).to_filename(folder / file.name)
    return folder


def with_voxels(change):
    return lambda image: nibabel.Nifti1Image(change(np.asarray(image.dataobj)), image.affine)


def test_the_masks_of_a_run_score_as_that_run_and_nothing_is_trained_again(finished, study, dataset, tmp_path, trained):
    segattn.predict(study / "runs/none/seed0", dataset / "images", out=tmp_path / "masks", progress=False)
    comparison = compare(dataset, study, steps=30, predictions={"other": tmp_path / "masks"})
    control, _, other = comparison.arms.values()
    assert not trained and 0 < other.dice == pytest.approx(control.seed_dice[0])
    assert other.difference.low < other.difference.mean == pytest.approx(other.dice - control.dice)
    assert (other.trained, other.gate, other.steps, other.seed_dice) == (False, None, None, ())
    assert "seed noise is unknown" in other.verdict and "cannot check" in comparison.design
    assert comparison.seed_noise == finished[1].seed_noise
    scores = [row for row in rows(study / "scores.csv") if (row["arm"], row["seed"]) in (("none", "0"), ("other", ""))]
    own, others = ([list(row.values())[3:] for row in half] for half in (scores[:3], scores[3:]))
    assert own == others
    assert other.verdict in (study / "report.html").read_text()


def test_every_table_shows_the_gates_and_the_other_changes(cli, study, dataset, tmp_path):
    options = ["--seeds", 2, "--predictions", f"other={masks(dataset, tmp_path / 'masks')}"]
    command = arguments(dataset, study, *options)
    command[command.index("--steps") + 1] = 30
    outcome = cli(*command)
    for text in (outcome.out, *((study / name).read_text() for name in ("table.md", "table.tex", "report.html"))):
        assert all(part in text for part in ("Gate", "(blocks: se)", "network.encoder", "unknown")), outcome
    table = rows(study / "table.csv")
    assert [row["gate"] for row in table] == ["none", "none (blocks: se)", ""] and "residual" in table[1]["changes"]
    assert record(study, "results.json")["arms"]["other"]["dice"] == 1


def test_reported_masks_stay_and_keep_their_name(study, dataset, tmp_path, trained):
    flipped = masks(dataset, tmp_path / "flipped", lambda image: image.as_reoriented([[1, -1], [0, 1], [2, -1]]))
    for _ in range(2):
        assert compare(dataset, study, steps=30, predictions={"other": flipped}).arms["other"].dice == 1
    shutil.rmtree(flipped)
    assert compare(dataset, study, steps=30, arms={"blocks": "se_resnet"}).arms["other"].dice == 1
    empty = masks(dataset, tmp_path / "empty", with_voxels(np.zeros_like))
    for options in ({"predictions": {name: empty}} for name in ("other", "Other", "blocks")):
        with pytest.raises(InputError, match="already"):
            compare(dataset, study, steps=30, **options)
    with pytest.raises(InputError, match="already"):
        compare(dataset, study, steps=30, arms={"other": "residual"})
    assert not trained
    assert list(compare(dataset, study, seeds=1, overwrite=True).arms) == ["none", "attention"]


def test_the_split_is_there_before_any_run_ends_and_its_validation_cases_suffice(dataset, tmp_path):
    out, options = tmp_path / "study", {"seeds": 1, "folds": 3, "fold": 1}
    assert not compare(dataset, out, stop_after=ONE_STEP, **options).finished
    (fold,) = read_folds(out / "splits_final.json")
    assert vars(fold) == record(out, "runs/none/seed0/split.json")["folds"][1]
    folder = masks(dataset, tmp_path / "masks", only=fold.validation)
    assert compare(dataset, out, predictions={"other": folder}, **options).arms["other"].dice == 1


def test_with_folds_every_case_is_scored_and_with_test_cases_only_those(dataset, unseen, tmp_path):
    for name, source, options, count in (("folds", dataset, {}, 10), ("test", unseen, {"test": unseen}, 2)):
        predictions = {"other": source / "labels"}
        comparison = compare(dataset, tmp_path / name, seeds=1, folds=2, predictions=predictions, **options)
        assert list(comparison.arms) == ["none", "other"] and comparison.arms["other"].dice == 1
        assert sum(row["arm"] == "other" for row in rows(tmp_path / name / "scores.csv")) == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["case00"]}, "no mask for 9 of the 10 scored cases: case01, case02"),
        ({"change": lambda image: image.slicer[1:]}, "case00.nii.gz: The mask and its image"),
        ({"change": with_voxels(lambda voxels: voxels * np.uint8(255))}, "hold only 255"),
    ],
)
def test_faulty_masks_are_refused_before_any_training(cli, dataset, tmp_path, options, message):
    folder = masks(dataset, tmp_path / "masks", **options)
    outcome = cli(*arguments(dataset, tmp_path / "out", "--folds", 2, "--predictions", f"other={folder}"))
    assert (outcome.code, message in outcome.err, (tmp_path / "out").exists()) == (2, True, False), outcome.err
