"""What a folder of masks holds after several commands, models, releases and failures."""

import csv
import errno
import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from segattn.inference.model_folder import weights_digest
from segattn.inference.prediction_folder import PredictionFolder
from segattn.inference.predictor import PredictOptions, Predictor
from tests.builders import oblique_affine, random_model, save, smooth_scan, voxels

STORED_MODEL = Path(__file__).parents[1] / "promises/format1/model"
NAMES = ["a", "b", "c", "d"]


@pytest.fixture
def scans(tmp_path):
    arrays = (smooth_scan((8, 9, 6), seed=seed).array[0] for seed in range(len(NAMES)))
    paths = (tmp_path / "scans" / f"{name}.nii.gz" for name in NAMES)
    return [save(path, array, oblique_affine()) for path, array in zip(paths, arrays, strict=True)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.fixture(scope="module")
def other_model():
    return random_model("se")


def table(out):
    return list(csv.DictReader((out / "volumes.csv").read_text().splitlines()))


def cases(out):
    listed = sorted({row["case"] for row in table(out)})
    assert listed == sorted(path.name.removesuffix(".nii.gz") for path in out.glob("*.nii.gz"))
    return listed


def names(masks):
    return sorted(mask.name.removesuffix(".nii.gz") for mask in masks)


@pytest.fixture
def stalled(model, out, monkeypatch):
    """Starts a command that stays in the network, with its first two scans in hand, until `release` is set."""
    real, reached, release = Predictor.segment, threading.Event(), threading.Event()

    def segment(self, prepared):
        if not reached.is_set():
            reached.set()
            assert release.wait(60)
            if start.failure:
                raise start.failure
        return real(self, prepared)

    def start(scans, **options):
        future = pool.submit(segattn.predict, model, scans, out, progress=False, **options)
        assert reached.wait(60)
        return future

    start.release, start.failure = release, None
    monkeypatch.setattr(Predictor, "segment", segment)
    with ThreadPoolExecutor(1) as pool:
        yield start
        release.set()


def release_once_waited_for(stalled, monkeypatch):
    real = PredictionFolder.holding

    def holding(self, case, *, wait):
        if wait:
            stalled.release.set()
        return real(self, case, wait=wait)

    monkeypatch.setattr(PredictionFolder, "holding", holding)


@pytest.mark.parametrize(("option", "has_flock"), [("resume", True), ("overwrite", True), ("resume", False)])
def test_two_commands_divide_the_scans(model, scans, out, stalled, monkeypatch, option, has_flock):
    def no_flock(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    if not has_flock:
        monkeypatch.setattr("fcntl.flock", no_flock)
    release_once_waited_for(stalled, monkeypatch)
    first = stalled(scans, **{option: True})
    second = segattn.predict(model, scans, out, **{option: True})
    assert cases(out) == NAMES
    assert (names(second.written), names(second.skipped)) == (["c", "d"], ["a", "b"])
    assert (names(first.result().written), names(first.result().skipped)) == (["a", "b"], ["c", "d"])
    assert not [*out.rglob("*case-*"), *out.rglob("*model-*")]


def test_a_command_takes_over_the_scans_of_one_that_fails(model, scans, out, stalled, monkeypatch):
    release_once_waited_for(stalled, monkeypatch)
    stalled.failure = KeyboardInterrupt
    stalled(scans, resume=True)
    assert names(segattn.predict(model, scans, out, resume=True).written) == cases(out) == NAMES


def test_the_table_is_whole_after_commands_on_different_scans(model, scans, out, stalled):
    first = stalled(scans[:2])
    segattn.predict(model, scans[2], out)
    model.predict(scans[3]).save(out)
    assert cases(out) == ["c", "d"]
    stalled.release.set()
    first.result()
    assert cases(out) == NAMES


def test_a_second_model_is_refused_while_the_first_is_at_work(other_model, scans, out, stalled):
    first = stalled(scans[:2])
    with pytest.raises(InputError, match="another model"):
        segattn.predict(other_model, scans[2:], out, overwrite=True)
    with pytest.raises(InputError, match="another model"):
        other_model.predict(scans[2]).save(out)
    stalled.release.set()
    first.result()
    assert cases(out) == ["a", "b"]


def test_the_locks_of_a_killed_command_stop_nobody_and_are_removed(model, scans, out):
    left = [out / ".segattn-locks" / name for name in (".model-0123456789ab-0", ".case-0")]
    left[0].parent.mkdir(parents=True)
    for path in left:
        path.touch()
    assert segattn.predict(model, scans[0], out).written
    assert not any(path.exists() for path in left)


def test_a_later_model_is_noticed_and_the_table_tells_the_models_apart(model, other_model, scans, out):
    segattn.predict(model, scans[0], out)
    model.predict(scans[1], probabilities=True).save(out)
    with pytest.warns(InputWarning, match="another model made: a, b"):
        segattn.predict(other_model, scans[2], out)
    with pytest.warns(InputWarning, match="another model made: a, b"):
        other_model.predict(scans[3]).save(out)
    a, b, c, d = (row["model"] for row in table(out)[::2])
    assert a == b != c == d


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def relabel(path):
    save(path, np.ones_like(voxels(path)), oblique_affine())


DAMAGE = [
    ("a.nii.gz", cut_short),
    ("probabilities/a.nii.gz", cut_short),
    ("attention/a/channels.json", cut_short),
]


def as_first_release(out, model, scans, options):
    """Give the ledger the notes and the keys that release 0.1.0 wrote."""
    recipe = f"{weights_digest(model.network)}{model._spec.model_dump_json(exclude_defaults=True)}{options}"
    notes = PredictionFolder(out, "").notes
    for scan in scans:
        note = notes[scan.name]
        key = hashlib.sha256(recipe.encode() + hashlib.sha256(scan.read_bytes()).digest()).hexdigest()
        volumes = [row[:3] for row in note["volumes"]]
        notes[scan.name] = {"case": note["case"], "key": key, "volumes": volumes, "files": list(note["checksums"])}
    (out / ".segattn.jsonl").write_text("".join("\n" + json.dumps({file: note}) for file, note in notes.items()))


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize(("file", "damage"), DAMAGE)
def test_resume_makes_a_damaged_case_again(other_model, scans, out, file, damage, first_release):
    options = {"attention": True, "probabilities": True}
    segattn.predict(other_model, scans[:2], out, **options)
    before = (out / file).read_bytes(), table(out)
    if first_release:
        as_first_release(out, other_model, scans[:2], list(options.items()))
    damage(out / file)
    with pytest.warns(InputWarning, match=f"{file}: This file has been cut short or changed"):
        result = segattn.predict(other_model, scans[:2], out, resume=True, **options)
    assert (names(result.written), names(result.skipped)) == (["a"], ["b"])
    assert ((out / file).read_bytes(), table(out)) == before


@pytest.mark.parametrize("first_release", [False, True])
def test_resume_refuses_a_corrected_mask_and_leaves_it_alone(other_model, scans, out, first_release):
    segattn.predict(other_model, scans[:1], out, probabilities=True)
    if first_release:
        as_first_release(out, other_model, scans[:1], [("probabilities", True)])
    relabel(out / "a.nii.gz")
    (out / "probabilities/a.nii.gz").unlink()
    corrected = (out / "a.nii.gz").read_bytes()
    with pytest.warns(InputWarning, match="a.nii.gz: This mask has been edited"):
        result = segattn.predict(other_model, scans[:2], out, resume=True, probabilities=True)
    assert (names(result.written), len(result.refused), (out / "a.nii.gz").read_bytes()) == (["b"], 1, corrected)


def test_the_key_of_a_stored_model_is_the_one_that_the_first_release_gave():
    model = segattn.load_model(STORED_MODEL)
    recipe = Predictor(model._spec, model.network, PredictOptions()).recipe
    assert (
        hashlib.sha256(recipe.encode()).hexdigest()
        == "b944390b20e15afecace6c97ca7d9f23aa1245901e98c029f9ce70fd8383af58"
    )


def test_a_mask_of_the_first_release_is_made_again_once_its_size_is_known(model, scans, out):
    segattn.predict(model, scans[0], out)
    as_first_release(out, model, scans[:1], [])
    with pytest.warns(InputWarning, match="size was read differently"):
        assert segattn.predict(model, scans[0], out, resume=True, spacing_mm=2).written
    assert float(table(out)[0]["volume_ml"]) == pytest.approx(np.sum(voxels(out / "a.nii.gz") == 1) * 0.008)


def test_unchecked_masks_of_the_first_release_are_marked(model, scans, out):
    segattn.predict(model, scans[0], out)
    as_first_release(out, model, scans[:1], [])
    with pytest.warns(InputWarning, match="recorded no model: a"):
        segattn.predict(model, scans[1], out)
    assert [(row["calibrated"], bool(row["model"])) for row in table(out)[::2]] == [("", False), ("True", True)]


@pytest.mark.parametrize(("is_new", "damage"), [(True, cut_short), (True, Path.unlink), (False, cut_short)])
def test_overwrite_leaves_nothing_of_a_scan_that_cannot_be_read(model, other_model, scans, out, is_new, damage):
    segattn.predict(model, scans[:2], out, probabilities=True)
    damage(scans[0])
    with pytest.warns(InputWarning, match=r"a\.nii\.gz") as caught:
        segattn.predict(other_model if is_new else model, scans[:2], out, overwrite=True, probabilities=True)
    assert (len(caught), cases(out)) == (1, ["b"])
    assert not list(out.rglob("a.*"))


def test_overwrite_leaves_nothing_of_the_old_model_when_it_is_stopped(model, other_model, scans, out, monkeypatch):
    segattn.predict(other_model, scans, out)
    left_by_a_kill = []

    def interrupt(*_):
        left_by_a_kill.extend(out.glob("[!.]*"))
        raise KeyboardInterrupt

    monkeypatch.setattr(Predictor, "segment", interrupt)
    with pytest.raises(KeyboardInterrupt):
        segattn.predict(model, scans, out, overwrite=True)
    assert left_by_a_kill == list(out.glob("[!.]*")) == []


def test_replacing_cases_shows_no_stale_row_and_does_not_write_the_table_for_each(model, scans, out, monkeypatch):
    segattn.predict(model, scans, out)
    segment, write, tables, shown = Predictor.segment, PredictionFolder.write_tables, [], []
    monkeypatch.setattr(PredictionFolder, "write_tables", lambda self: tables.append(write(self)))
    monkeypatch.setattr(Predictor, "segment", lambda *args: shown.extend(out.glob("*.csv")) or segment(*args))
    segattn.predict(model, scans, out, overwrite=True, spacing_mm=2)
    assert (shown, cases(out)) == ([], NAMES)
    assert len(tables) < len(scans)
