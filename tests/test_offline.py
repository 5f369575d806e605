"""No command attempts a connection. An audit hook notes and stops every attempt before it leaves the process."""

import os
import socket
import subprocess
import sys

import pytest

from tests.builders import blob_case, random_model, save

SWITCHES = {"openvino": "OPENVINO_TELEMETRY_OPTOUT", "onnxruntime": "ORT_DISABLE_TELEMETRY"}
CONNECTING = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "urllib.Request")
GUARD = f"""
import os, sys

def stop(attempt):
    with open("attempts", "a") as file:
        print(attempt, file=file)
    raise PermissionError(attempt)

# Native code passes no hook, so for the libraries that report home, the switch must be set as they are imported.
class Imports:
    def find_spec(name, *_):
        if name in {SWITCHES} and os.environ.get({SWITCHES}[name]) != "1":
            stop(name)

sys.addaudithook(lambda event, _: event in {CONNECTING} and stop(event))
sys.meta_path.insert(0, Imports)
"""


def attempts_of(code, folder):
    """What the code, or a thread or a fork of it, attempted where nothing says that this is a test."""
    environment = {key: value for key, value in os.environ.items() if key not in ("CI", *SWITCHES.values())}
    (folder / "attempts").touch()
    command = [sys.executable, "-c", GUARD + code]
    result = subprocess.run(
        command, cwd=folder, env=environment | {"HOME": str(folder)}, capture_output=True, text=True
    )
    return (folder / "attempts").read_text().split(), result


def test_the_guard_notices_a_connection_and_an_unguarded_import(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts, _ = attempts_of(f"import socket\nsocket.socket().connect({server.getsockname()})", tmp_path)
    assert attempts == ["socket.connect"]
    (tmp_path / "openvino.py").touch()
    assert attempts_of("import importlib\nimportlib.import_module('openvino')", tmp_path)[0][1:] == ["openvino"]


@pytest.mark.slow
def test_predict_and_export_attempt_no_connection(tmp_path):
    random_model().save(tmp_path / "model")
    save(tmp_path / "scans" / "a.nii.gz", blob_case(0)[0])
    commands = [
        "predict model scans --out a",
        "predict model scans --out b --engine openvino",
        "export model --out c.onnx",
    ]
    code = f"from segattn.cli import main\nfor command in {commands}:\n    assert main(command.split()) == 0"
    attempts, result = attempts_of(code, tmp_path)
    assert (attempts, result.returncode) == ([], 0), result.stderr
