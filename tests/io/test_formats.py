"""The contract that every format in the registry keeps. A format that is added is tested here unaided."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from segattn import io
from segattn.errors import without_warnings
from segattn.io import formats
from segattn.io.paths import format_of
from segattn.volumes.geometry import Volume
from tests.io.builders import LPS, oblique, phantom, python, refusal, with_findings
from tests.io.exports import awkward_mask, export_series, structures_on

ALL = formats.all_formats()
READ = [(name, suffix) for name, format in ALL.items() for suffix in format.suffixes]
WRITTEN = [(name, suffix) for name, format in ALL.items() for suffix in format.written_suffixes]
STRUCTURE_SUFFIXES = [suffix for format in ALL.values() for suffix in format.structure_suffixes]
WRITTEN_SUFFIXES = [suffix for _, suffix in WRITTEN]
# Every writer can hold one upright slice of small labels.
MASK = Volume(phantom((40, 30, 1), np.uint8) // 20, LPS)


def test_no_two_formats_share_a_suffix_or_an_output_name():
    assert len(READ) == len(formats.formats_by_suffix())
    assert sum(len(format.outputs) for format in ALL.values()) == len(io.FORMATS)


@pytest.mark.parametrize("name", ALL)
def test_the_declarations_agree(name):
    format = ALL[name]
    assert format.suffixes
    assert all(suffix.startswith(".") and suffix.islower() for suffix in format.suffixes)
    assert (
        set(format.outputs.values()) <= {*format.written_suffixes, *format.structure_suffixes} <= set(format.suffixes)
    )
    assert set(format.mask_suffixes) <= set(format.suffixes)
    assert bool(format.written_suffixes) == (type(format).write is not formats.Format.write)
    assert bool(format.structure_suffixes) == (type(format).write_structures is not formats.Format.write_structures)


@pytest.mark.parametrize(("name", "suffix"), READ)
def test_a_file_is_found_by_its_suffix_and_refused_if_it_is_no_scan(tmp_path, name, suffix):
    path = tmp_path / f"Müller 1.5{suffix.upper()}"
    path.write_text("not a scan\n" * 99)
    assert format_of(path) is ALL[name]
    assert io.case_name(path) == "Müller 1.5"
    assert io.is_scan(path)
    assert io.scan_files(path) == [path]
    assert io.output_suffix(path) in WRITTEN_SUFFIXES
    for read in (io.read_volume, io.read_mask):
        assert str(path) in refusal(read, path)


@pytest.mark.parametrize(("name", "suffix"), WRITTEN)
def test_a_mask_survives_a_round_trip(tmp_path, name, suffix):
    path = tmp_path / f"Müller 1.5{suffix.upper()}"
    io.write_volume(path, MASK)
    again = io.read_mask(path)
    assert_array_equal(again.array, MASK.array)
    assert again.grid.matches(MASK.grid)
    assert (again.source.format, again.path) == (name, path)
    assert io.output_suffix(again) == io.output_suffix(path)
    assert io.list_scans(tmp_path) == [path]
    assert sorted(io.scan_files(path)) == sorted(tmp_path.iterdir())
    assert io.segment_names(path) == {}


@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
def test_geometry_is_kept_or_its_loss_is_reported(tmp_path, suffix):
    mask = Volume(MASK.array, oblique())
    _, found = with_findings(io.write_volume, tmp_path / f"a{suffix}", mask)
    with without_warnings():
        assert io.read_mask(tmp_path / f"a{suffix}").grid.matches(mask.grid) != bool(found)


@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
def test_half_of_a_written_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    io.write_volume(path, MASK)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert str(path) in refusal(io.read_mask, path)


@pytest.mark.parametrize("suffix", STRUCTURE_SUFFIXES)
def test_half_of_a_file_of_structures_is_refused(tmp_path, suffix):
    scan, path = export_series(tmp_path / "series"), tmp_path / f"a{suffix}"
    io.write_structures(path, structures_on(scan, organ=awkward_mask()), scan)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert str(path) in refusal(io.read_mask, path, scan)


def test_one_new_file_is_a_format(tmp_path):
    """The copy of the package has a format whose suffix ends with that of another."""
    package = shutil.copytree(Path(io.__file__).parents[1], tmp_path / "segattn")
    (package / "io/formats/stack.py").write_text("""
import numpy as np
from segattn.io.formats import Format
from segattn.volumes.geometry import Source, Volume

class Stack(Format):
    suffixes = written_suffixes = (".stack.png",)
    outputs = {"stack": ".stack.png"}

    def read(self, path):
        return Volume(np.load(path), np.eye(4), Source("stack", path))

    def write(self, path, volume):
        with path.open("wb") as file:
            np.save(file, volume.array)
""")
    script = """
import os, sys
os.chdir(sys.argv[1])
sys.path.insert(0, sys.argv[1])
import numpy as np
from segattn import Volume, io
io.write_volume("a.stack.png", Volume(np.full((2, 3, 4), 7), np.eye(4)))
[path] = io.list_scans(".")
print(io.FORMATS[-1], io.case_name(path), io.output_suffix(path), io.read_mask(path).array.sum())
"""
    assert python(script, tmp_path).split() == ["stack", "a", ".stack.png", "168"]
