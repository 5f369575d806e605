import csv
import io

import pytest

from segattn import InputError
from segattn.runtime.outputs import OutputFolder, csv_text


def test_a_failed_write_leaves_the_earlier_file_and_no_other(tmp_path):
    folder = OutputFolder(tmp_path)
    folder.write_text("a/b.txt", "old")
    with pytest.raises(OSError, match="full"), folder.write("a/b.txt") as path:
        path.write_text("half of the n")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in (tmp_path / "a").iterdir()] == [("b.txt", "old")]


def test_overwrite_reaches_only_what_segattn_wrote(tmp_path):
    OutputFolder(tmp_path).write_text("model/ours.txt", "ours")
    (tmp_path / "model" / "theirs.txt").write_text("theirs")
    folder = OutputFolder(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        folder.claim("model", overwrite=False)
    with pytest.raises(InputError, match="did not write"):
        folder.claim("model/theirs.txt", overwrite=True)
    with pytest.raises(InputError, match="did not write"):
        folder.write_text("model/theirs.txt", "ours")
    folder.claim("model", overwrite=True)
    folder.clear("model")
    assert [file.read_text() for file in (tmp_path / "model").iterdir()] == ["theirs"]


def test_a_file_put_where_ours_was_cleared_is_not_ours(tmp_path):
    folder = OutputFolder(tmp_path)
    folder.write_text("a.txt", "ours")
    folder.clear("a.txt")
    (tmp_path / "a.txt").write_text("theirs")
    with pytest.raises(InputError, match="did not write"):
        OutputFolder(tmp_path).claim("a.txt", overwrite=True)


def test_a_torn_ledger_line_loses_no_other(tmp_path):
    OutputFolder(tmp_path).write_text("a.txt", "")
    with next(tmp_path.glob(".*")).open("a") as ledger:
        ledger.write('\n{"cut sh')
    OutputFolder(tmp_path).write_text("b.txt", "")
    assert set(OutputFolder(tmp_path).notes) == {"a.txt", "b.txt"}


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        OutputFolder(tmp_path / "file" / "out")


def test_text_cannot_become_a_formula_and_numbers_stay_numbers():
    rows = list(csv.reader(io.StringIO(csv_text(["a"], [["=1+1"], ["@x"], [-1.5], ['b,"c"']]))))
    assert rows == [["a"], ["'=1+1"], ["'@x"], ["-1.5"], ['b,"c"']]


@pytest.mark.parametrize("name", ["a\r=2+2", "a\n=2+2", "a\r\n=2+2", "a,=2+2", 'a"\r=2+2', "a\x1b[2J"])
def test_a_line_break_in_a_name_stays_in_its_cell(name):
    rows = list(csv.reader(io.StringIO(csv_text(["name", "ml"], [[name, 1]]), newline="")))
    assert rows == [["name", "ml"], [name, "1"]]
