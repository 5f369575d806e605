import csv
import errno
import threading

import numpy as np
import pytest
import SimpleITK as sitk

import segattn
from segattn.inference import batch
from segattn.inference.predictor import Predictor
from tests.builders import blob_case, oblique_affine, random_model, save, voxels


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate(["a", "b", "=1+1 é.v2"]):
        save(tmp_path / "scans" / f"{name}.nii.gz", blob_case(seed)[0], oblique_affine())
    return tmp_path / "scans"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(cli, tmp_path, scans, out):
    random_model().save(tmp_path / "model")
    return lambda *options, sources=(scans,), to=out: cli(
        "predict", tmp_path / "model", *sources, "--out", to, *options
    )


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def inodes(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.nii.gz")}


def volumes(folder):
    return list(csv.DictReader((folder / "volumes.csv").read_text(encoding="utf-8").splitlines()))


def test_the_files_have_their_documented_names(predict, scans, out):
    assert predict("--probabilities", "--attention", sources=[scans / "a.nii.gz"]).code == 0
    expected = ["a.nii.gz", "attention/a/skip0.nii.gz", "probabilities/a.nii.gz", "review.csv"]
    expected += ["uncertainty/a.nii.gz", "volumes.csv"]
    assert listing(out) == expected
    np.testing.assert_array_equal(voxels(out / "probabilities/a.nii.gz").argmax(-1), voxels(out / "a.nii.gz"))


def test_volumes_list_every_case_in_the_folder_as_text(predict, scans, out):
    for scan in sorted(scans.iterdir()):
        assert predict(sources=[scan]).code == 0
    rows = volumes(out)
    assert [(row["case"], row["label"], row["name"]) for row in rows[1::2]] == [
        (case, "2", "b") for case in ("'=1+1 é.v2", "a", "b")
    ]
    expected = np.count_nonzero(voxels(out / "b.nii.gz") == 2) * 0.9 * 1.3 * 2.1 / 1000
    assert float(rows[-1]["volume_ml"]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:3000]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("not a scan"),
        lambda path: save(path, np.ones((5, 5, 5, 2), np.float32)),
    ],
)
def test_one_bad_scan_does_not_stop_the_others(predict, scans, out, spoil):
    spoil(scans / "a.nii.gz")
    outcome = predict("--probabilities")
    assert outcome.code == 2
    assert f"error: {scans / 'a.nii.gz'}: " in outcome.err
    assert set(inodes(out)) == {"b.nii.gz", "=1+1 é.v2.nii.gz"}
    assert not list(out.rglob("a.*"))


def test_an_existing_output_is_refused_before_anything_is_written(predict, scans, out):
    predict("--probabilities", sources=[scans / "b.nii.gz"])
    before = inodes(out)
    outcome = predict()
    assert (outcome.code, inodes(out)) == (2, before)
    assert "b.nii.gz" in outcome.err
    assert "--overwrite" in outcome.err
    assert predict("--overwrite").code == 0
    assert inodes(out)["b.nii.gz"] != before["b.nii.gz"]
    assert not list(out.glob("probabilities/*"))


def test_overwrite_spares_references_and_scans(predict, scans, out):
    reference = save(out / "a.nii.gz", blob_case(0)[1])
    before = reference.read_bytes(), inodes(scans)
    assert "did not write" in predict("--overwrite").err
    assert "holds the scans" in predict("--overwrite", to=scans).err
    assert (reference.read_bytes(), inodes(scans)) == before


def test_two_scans_with_one_name_are_refused(predict, scans, tmp_path, out):
    twin = save(tmp_path / "more" / "a.nii", blob_case(0)[0])
    assert predict(sources=[scans, twin]).code == 2
    assert not out.exists()


def test_resume_continues_an_interrupted_batch(predict, out, monkeypatch):
    real, calls = Predictor.segment, []

    def interrupted(self, prepared):
        calls.append(prepared.name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(self, prepared)

    monkeypatch.setattr(Predictor, "segment", interrupted)
    assert predict("--resume", "--probabilities").code == 130
    done = inodes(out)
    (out / "probabilities" / "a.nii.gz").unlink()
    outcome = predict("--resume", "--probabilities")
    assert (outcome.code, calls[3:]) == (0, ["a", "b"])
    assert inodes(out)["=1+1 é.v2.nii.gz"] == done["=1+1 é.v2.nii.gz"]
    assert len(volumes(out)) == 6


@pytest.mark.parametrize("change", ["scan", "model", "model and format", "options"])
def test_resume_never_passes_off_a_stale_mask(predict, scans, tmp_path, out, change):
    predict()
    before = inodes(out)
    if change == "scan":
        save(scans / "a.nii.gz", blob_case(7)[0], oblique_affine())
    if "model" in change:
        random_model("se").save(tmp_path / "model", overwrite=True)
    outcome = predict(
        "--resume", *["--probabilities"] * (change == "options"), *["--format=nrrd"] * ("format" in change)
    )
    assert (outcome.code, inodes(out)) == (2, before)
    assert outcome.err.count("another model, scan or options") == (1 if change == "scan" else 3)


@pytest.mark.parametrize(
    ("suffix", "options", "written"),
    [(".nrrd", [], ".nrrd"), (".mhd", [], ".mha"), (".nii", ["--format", "nrrd"], ".nrrd")],
)
def test_masks_take_the_scans_format_or_the_one_asked_for(predict, scans, tmp_path, out, suffix, options, written):
    image = sitk.ReadImage(scans / "a.nii.gz")
    sitk.WriteImage(image, tmp_path / f"c{suffix}")
    assert predict(*options, sources=[tmp_path / f"c{suffix}"]).code == 0
    predict(sources=[scans / "a.nii.gz"])
    mask = sitk.ReadImage(out / f"c{written}")
    assert mask.IsSameImageGeometryAs(image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask).T, voxels(out / "a.nii.gz"))


def test_a_format_that_cannot_hold_the_mask_is_refused_by_the_masks_name(predict, out):
    outcome = predict("--format", "png", "--probabilities")
    assert outcome.code == 2
    assert f"{out / 'a.png'}: " in outcome.err
    assert not listing(out)


def test_attention_without_gates_is_refused_with_the_reason(predict, tmp_path, out):
    random_model("none").save(tmp_path / "model", overwrite=True)
    outcome = predict("--attention")
    assert (outcome.code, out.exists()) == (2, False)
    assert "no gates" in outcome.err


def test_a_case_has_one_mask_whatever_its_format(predict, scans, out):
    predict(sources=[scans / "a.nii.gz"])
    assert predict("--format", "mha", sources=[scans / "a.nii.gz"]).code == 2
    assert predict("--format", "mha", "--overwrite", sources=[scans / "a.nii.gz"]).code == 0
    assert listing(out) == ["a.mha", "review.csv", "volumes.csv"]


def test_no_case_is_written_into_a_model_folder(predict, tmp_path):
    assert "for sharing" in predict(to=tmp_path / "model").err
    assert listing(tmp_path / "model") == ["model.json", "weights.safetensors"]


def test_reading_the_network_and_writing_overlap(predict, monkeypatch):
    """Of three cases, the last is read and the first is written while the network holds the second."""
    meeting = threading.Barrier(3, timeout=60)

    def meet(owner, name, case, case_of):
        real = getattr(owner, name)

        def waiting(*arguments):
            if case_of(*arguments) == case:
                meeting.wait()
            return real(*arguments)

        monkeypatch.setattr(owner, name, waiting)

    meet(Predictor, "prepare", "b", lambda _, scan, name, size: name)
    meet(Predictor, "segment", "a", lambda _, prepared: prepared.name)
    meet(batch, "write_prediction", "=1+1 é.v2", lambda prediction, *_: prediction.name)
    assert predict().code == 0


def test_a_full_disk_ends_the_batch(predict, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(batch, "write_prediction", full)
    outcome = predict()
    assert (outcome.code, "No space left" in outcome.err) == (1, True)


def test_openvino_on_a_gpu_is_refused(predict):
    outcome = predict("--engine", "openvino", "--device", "cuda")
    assert (outcome.code, "runs on the CPU" in outcome.err) == (2, True)


def test_the_function_writes_what_the_command_writes_and_warns_of_a_refused_scan(cli, tmp_path):
    random_model().save(tmp_path / "model")
    save(tmp_path / "scans/a.nii.gz", blob_case(0)[0], oblique_affine())
    (tmp_path / "scans/b.nii.gz").write_bytes(b"not a scan")
    assert (
        cli("predict", tmp_path / "model", tmp_path / "scans", "--out", tmp_path / "command", "--attention").code == 2
    )
    with pytest.warns(segattn.InputWarning, match=r"b\.nii\.gz"):
        result = segattn.predict(tmp_path / "model", str(tmp_path / "scans"), out=tmp_path / "function", attention=True)
    assert result.written == [tmp_path / "function/a.nii.gz"]
    assert [problem.file for problem in result.refused] == [str(tmp_path / "scans/b.nii.gz")]
    np.testing.assert_array_equal(voxels(result.written[0]), voxels(tmp_path / "command/a.nii.gz"))
    assert (tmp_path / "function/volumes.csv").read_text() == (tmp_path / "command/volumes.csv").read_text()
    model = segattn.load_model(tmp_path / "model")
    again = segattn.predict(model, [tmp_path / "scans/a.nii.gz"], out=tmp_path / "command", attention=True, resume=True)
    assert (again.written, again.skipped) == ([], [tmp_path / "command/a.nii.gz"])
