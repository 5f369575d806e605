"""When memory, temporary space or another runtime fails, the user is told the file, the cause and the remedy."""

import errno
import io
import tempfile

import numpy as np
import pytest
import torch

import segattn
from segattn import InputError, InputWarning
from segattn.inference import export
from segattn.runtime.extras import import_extra
from tests.builders import oblique_affine, random_model, save, smooth_scan

TOO_MANY_BYTES = 1 << 60


@pytest.fixture
def scans(tmp_path):
    return [save(tmp_path / f"scans/{name}.nii.gz", smooth_scan((8, 9, 6)).array[0], oblique_affine()) for name in "ab"]


def first_refusal(scans, out, **options):
    """The refusal of the first scan, which must not have stopped the second."""
    with pytest.warns(InputWarning):
        result = segattn.predict(random_model(), scans, out, **options)
    (problem,) = result.refused
    assert (problem.file, result.written) == (str(scans[0]), [out / "b.nii.gz"])
    return f"{problem.cause} {problem.remedy}"


def fail_once(monkeypatch, target, failure):
    def once(*arguments, **options):
        monkeypatch.undo()
        return failure()

    monkeypatch.setattr(target, once)


@pytest.mark.parametrize(
    ("step", "library", "action"),
    [
        ("segattn.io.formats.nifti.volume_of", np, "read"),
        ("segattn.io.formats.nifti.volume_of", torch, "read"),
        ("segattn.data.preprocess.resize_image", np, "resample"),
        ("segattn.inference.predictor.decide", np, "run the network"),
        ("segattn.inference.predictor.decide", torch, "run the network"),
        ("segattn.inference.case_files.write_volume", np, "write"),
    ],
)
def test_a_scan_for_which_memory_runs_out_is_refused(scans, tmp_path, monkeypatch, step, library, action):
    fail_once(monkeypatch, step, lambda: library.empty(TOO_MANY_BYTES, dtype=library.uint8))
    message = first_refusal(scans, tmp_path / "out")
    assert f"not enough memory to {action}" in message
    assert "give the job more memory" in message


class FullFile(io.BytesIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("failure", [FullFile, lambda: FullFile().write(b"")])
def test_no_room_for_the_maps_is_a_fault_of_the_machine(cli, scans, tmp_path, monkeypatch, failure):
    random_model().save(tmp_path / "model")
    fail_once(monkeypatch, "tempfile.TemporaryFile", failure)
    code, _, err = cli("predict", tmp_path / "model", *scans, "--out", tmp_path / "out", "--probabilities")
    assert code == 1
    assert err.startswith(f"error: {tempfile.gettempdir()}: ") and "No space left on device. Set TMPDIR" in err


def test_an_error_inside_openvino_is_a_refusal(scans, tmp_path, monkeypatch):
    openvino = import_extra("openvino", "fast", "This test")
    fail_once(monkeypatch, "openvino.Tensor", lambda: openvino.Core().read_model(tmp_path / "missing.xml"))
    message = first_refusal(scans, tmp_path / "out", engine="openvino")
    assert message.startswith("OpenVINO cannot run this network: ")
    assert message.endswith("Use --engine torch.")
    assert "\n" not in message


def test_an_error_inside_onnx_runtime_is_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_graph", lambda *_, **__: b"no graph")
    with pytest.raises(InputError, match=r"model\.onnx: ONNX Runtime cannot run.*INVALID_PROTOBUF.*Upgrade"):
        random_model().export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
