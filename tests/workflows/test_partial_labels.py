"""Labels that were not drawn, from the check to the scores."""

import csv
import json

import numpy as np
import pytest

import segattn
from segattn import InputError
from segattn.config import Settings
from segattn.runs.dataset import load_dataset
from segattn.training.augmentation import Augmentation
from segattn.training.samples import PatchDataset
from tests.builders import blob_case, dice, make_plan, save
from tests.workflows.runs import ONE_STEP, TINY, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")

LABELS = {"labels": {"a": 1, "b": 2}}


def manifest(folder, not_drawn, *, erase=True, validation=2, shape=(20, 18, 12)):
    """A case for each entry. The last ones are for validation."""
    rows = ["image,label,not_drawn,split"]
    for seed, names in enumerate(not_drawn):
        image, mask = blob_case(seed, shape, values=(1, 2))
        for name in names.split() if erase else ():
            mask[mask == LABELS["labels"][name]] = 0
        save(folder / f"images/p{seed}.nii", image)
        save(folder / f"labels/p{seed}.nii", mask)
        split = "validation" if seed >= len(not_drawn) - validation else "train"
        rows.append(f"images/p{seed}.nii,labels/p{seed}.nii,{names},{split}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


def test_the_check_finds_nothing_wrong_and_counts_the_cases_that_draw_each_label(tmp_path, cli):
    outcome = cli("check", manifest(tmp_path, ["", "", "", "b", "a", "b"]), "--set", "labels={a: 1, b: 2}")
    assert "No problems" in outcome.out and "drawn in 5 of 6" in outcome.out and "drawn in 4 of 6" in outcome.out


def test_the_check_warns_of_a_label_that_is_there_after_all_or_is_never_drawn(tmp_path):
    report = segattn.check(manifest(tmp_path, ["b", "b"], erase=False, validation=1), overrides=LABELS)
    causes = " ".join(problem.cause for problem in report.problems)
    assert report.ok and "its 216 voxels in the mask are not used" in causes and "'b' is drawn in no case" in causes


def test_voxels_of_a_label_that_counts_as_not_drawn_shape_neither_the_plan_nor_the_split_nor_the_patches(tmp_path):
    dataset = load_dataset(manifest(tmp_path, ["", "b", ""], erase=False), Settings(**LABELS))
    assert [found is None for found in dataset.fingerprint.structures("b")] == [False, True, False]
    assert [candidate.classes for candidate in dataset._candidates()] == [{"a", "b"}, {"a"}, {"a", "b"}]
    plan = make_plan(spacing_mm=[1, 1, 1])
    entries = dict(dataset.cached(plan, tmp_path / "cache"))
    for case, drawn in {"p0": [True, True], "p1": [True, False]}.items():
        batch = Augmentation([entries[case]], plan)(
            PatchDataset([entries[case]], plan, 1, 1, 0).__getitems__(range(20))
        )
        assert batch["drawn"].tolist() == [drawn] * 20
        assert (batch["label"] == 2).any() == drawn[1]


def test_fully_labelled_batches_are_as_they_were(tmp_path):
    data = segattn.SegmentationDataModule(manifest(tmp_path, [""] * 4), overrides=TINY | LABELS)
    assert next(iter(data.train_dataloader())).keys() == {"image", "label"}


@pytest.mark.parametrize("labels", [LABELS, {}], ids=["named", "values"])
def test_evaluate_scores_a_label_only_where_it_was_drawn(tmp_path, cli, labels):
    manifest(tmp_path / "full", ["", ""])
    references = manifest(tmp_path / "part", ["", "b"])
    references.write_text(references.read_text().replace(",b,", ",2,"))
    scores = segattn.evaluate(tmp_path / "full/labels", references, overrides=labels, out=tmp_path / "out")
    first, second = scores.labels
    counts = [scores.labels[second][key] for key in ("false_alarms", "both_empty", "not_drawn")]
    assert scores.mean["dice"] == 1 and counts == [0, 0, 1]
    assert (scores.cases["p1"][first]["dice"], scores.cases["p1"][second]["dice"]) == (1, None)
    rows = csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines())
    assert [row["drawn"].lower() for row in rows] == ["true", "true", "true", "false"]
    assert "Not drawn" in cli("evaluate", tmp_path / "full/labels", references).out


def test_a_run_validates_only_what_was_drawn_and_resumes_only_on_the_same_column(tmp_path):
    dataset, out = manifest(tmp_path, ["", "a", "b", "b", "b"]), tmp_path / "run"
    train(dataset, out, overrides=LABELS, stop_after=ONE_STEP)
    listed = dataset.read_text()
    dataset.write_text(listed.replace(",a,", ",,"))
    with pytest.raises(InputError, match="masks have changed: p1"):
        train(dataset, out, overrides=LABELS, resume=True)
    dataset.write_text(listed)
    scores = train(dataset, out, overrides=LABELS, resume=True).validation
    assert (scores.labels["b"]["dice"], scores.labels["b"]["not_drawn"]) == (None, 2)
    assert scores.mean["dice"] == scores.labels["a"]["dice"]
    assert "Not drawn" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_study_and_an_explanation_score_only_what_was_drawn(tmp_path):
    dataset = manifest(tmp_path, ["", "a", "b", "b", "a"])
    segattn.compare(dataset, tmp_path / "study", gates=["attention"], seeds=1, steps=3, overrides=TINY | LABELS)
    trial = json.loads((tmp_path / "study/scores/attention/seed0.json").read_text())["cases"]
    scored = {case: [name for name in scores if scores[name]["dice"] is not None] for case, scores in trial.items()}
    assert scored == {"p3": ["a"], "p4": ["b"]}
    explanation = segattn.explain(tmp_path / "study/runs/attention/seed0", dataset)
    assert explanation.dice.mean == pytest.approx((trial["p3"]["a"]["dice"] + trial["p4"]["b"]["dice"]) / 2, abs=1e-3)


@pytest.mark.slow
def test_a_label_that_is_drawn_in_a_quarter_of_the_cases_is_learnt(tmp_path):
    """Without the column, the other cases teach that it is background."""
    dataset = manifest(tmp_path, ["b", "b", "b", "a"] * 3, validation=0, shape=(24, 24, 8))
    plan = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [24, 24], "plan.batch_size": 8}
    run = segattn.train(dataset, tmp_path / "run", dim=2, steps=80, fold="all", overrides=plan | LABELS)
    model, scores = segattn.load_model(run), []
    for seed in range(100, 104):
        image, mask = blob_case(seed, (24, 24, 8), values=(1, 2))
        predicted = model.predict(segattn.Volume(image, np.eye(4))).labels.array[0]
        scores.append([dice(predicted == value, mask == value) for value in (1, 2)])
    assert np.mean(scores, axis=0).min() >= 0.8
