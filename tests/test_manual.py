import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import segattn
from tests.builders import blob_dataset
from tests.workflows.runs import TINY

ROOT = Path(__file__).parents[1]
SHORT = " ".join(["--steps 3", *(shlex.quote(f"--set={key}={value}") for key, value in TINY.items())])


def lay_out_a_users_files(folder):
    """What the README supposes that its reader has."""
    phantoms = segattn.make_phantoms(folder / "my_data", training=4, test=1)
    (phantoms / "dataset.json").unlink()
    for part, new in (("images", "new_scans"), ("labels", "new_labels")):
        (phantoms / f"{part}Tr").rename(phantoms / part)
        (phantoms / f"{part}Ts").rename(folder / new)
    (folder / "scan.nii.gz").symlink_to(next((folder / "new_scans").iterdir()))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_and_snippets_run(cli, page, tmp_path, monkeypatch):
    """As they are written, but with a tiny budget. CI itself runs the lines that install."""
    lay_out_a_users_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    snippets = commands = 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S):
        if language == "python":
            exec(block, {})
            snippets += 1
        for line in re.findall(r"^segattn (.*)", block, re.M):
            outcome = cli(*shlex.split(re.sub(r"--time \w+", SHORT, line), comments=True))
            assert outcome.code == 0, (line, outcome.err)
            commands += 1
    assert commands >= 5 and snippets


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
def test_the_plug_ins_of_the_manual_train(tmp_path, monkeypatch):
    blob_dataset(tmp_path / "my_data")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/own-network.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert [segattn.status(run).state for run in (tmp_path / "runs").iterdir()] == ["finished"] * 3


@pytest.mark.slow
def test_the_manual_builds_without_a_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "--stop-after" in (tmp_path / "commands.html").read_text(encoding="utf-8")
    assert "select_frequencies" in (tmp_path / "reference.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "data/README.md"])
def test_the_links_outside_the_manual_lead_to_files(page):
    targets = re.findall(r"]\(([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert targets and not [target for target in targets if not ((ROOT / page).parent / target).exists()]
