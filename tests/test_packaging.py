import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import segattn
from tests.builders import blob_dataset

ROOT = Path(__file__).parents[1]


def build(kind, source, out):
    code = f"import sys; from setuptools import build_meta; build_meta.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, out], cwd=source, check=True)
    return next(out.iterdir())


def left_out(folder, names):
    patterns = (".*", "*.egg-info", "build", "runs", "tests") if Path(folder) == ROOT else ("__pycache__",)
    return shutil.ignore_patterns(*patterns)(folder, names)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


def test_the_citation_and_the_changelog_name_this_release():
    release, _, development = segattn.__version__.partition(".dev")
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"]
    headings = [line for line in (ROOT / "CHANGELOG.md").read_text().splitlines() if line.startswith("## ")]
    assert headings[0].startswith(f"## {release}")
    assert headings[bool(development)] == f"## {cited}"


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_holds_every_file_and_trains_a_preset(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=left_out)
    shutil.unpack_archive(build("sdist", source, tmp_path / "sdist"), tmp_path / "unpacked")
    shutil.unpack_archive(build("wheel", next((tmp_path / "unpacked").iterdir()), tmp_path / "wheel"), site, "zip")
    presets = {"configs" / file for file in files_in(ROOT / "configs")}
    assert files_in(site / "segattn") == files_in(ROOT / "segattn") | presets

    train = ["train", blob_dataset(tmp_path / "data", 3), "--out", "run", "--config", "oktay", "--steps", "2"]
    subprocess.run([sys.executable, "-m", "segattn", *train], cwd=site, check=True)
    assert (site / "run/report.html").exists()
