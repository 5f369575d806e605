import errno
import multiprocessing
import os
import signal

import pytest

from segattn.runtime.outputs import OutputFolder
from segattn.runtime.partial_files import atomic, remove_abandoned


def die_writing(*paths):
    with atomic(paths[0]) as partial:
        partial.write_text("half")
        die_writing(*paths[1:]) if paths[1:] else os.kill(os.getpid(), signal.SIGKILL)


def leave_half_written(*paths):
    """As a killed command does."""
    writer = multiprocessing.get_context("fork").Process(target=die_writing, args=paths)
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL


def partial_files(folder):
    return list(folder.rglob(".partial-*"))


def test_the_next_command_clears_what_a_kill_left_and_nothing_else(tmp_path):
    OutputFolder(tmp_path).write_text("maps/old/skip0.nii.gz", "")
    leave_half_written(tmp_path / "a.nii.gz", tmp_path / "maps/old/skip1.nii.gz", tmp_path / "maps/a/skip0.nii.gz")
    for name in (".DS_Store", ".partial-notes.txt"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    assert len(partial_files(tmp_path)) == 4
    with atomic(tmp_path / "live.txt") as live:
        live.write_text("being written")
        OutputFolder(tmp_path).claim("a.nii.gz", "maps/a", overwrite=False)
        assert set(partial_files(tmp_path)) == {live, tmp_path / ".partial-notes.txt"}
    assert (tmp_path / ".DS_Store").exists()


@pytest.mark.parametrize("name", [".partial-00000000-1-0123456789ab.nii.gz", ".0123456789ab.nii.gz"])
def test_a_file_whose_writer_cannot_be_asked_is_cleared_only_once_it_is_old(tmp_path, name):
    (tmp_path / name).touch()
    remove_abandoned(tmp_path.iterdir())
    assert (tmp_path / name).exists()
    os.utime(tmp_path / name, (0, 0))
    remove_abandoned(tmp_path.iterdir())
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_failed_write_names_the_file_the_cause_and_the_remedy(tmp_path, code):
    with pytest.raises(OSError) as caught, atomic(tmp_path / "a.npy", "--cache"):
        raise OSError(code, os.strerror(code))
    assert caught.value.filename == str(tmp_path / "a.npy")
    assert caught.value.strerror == f"{os.strerror(code)}. Free some space there, or choose another --cache"
