import errno
import multiprocessing
import os
import signal

import pytest

from segattn import InputError
from segattn.runtime import locks
from segattn.runtime.locks import file_lock, is_held, lock_or_refuse

TAKEN = InputError("It is taken.")


@pytest.fixture(params=[None, "ENOLCK", "EOPNOTSUPP", "ENOSYS"])
def file_system(request, monkeypatch):
    """One with locks, and those whose flock fails with each of these errors."""

    def flock(*_):
        code = getattr(errno, request.param)
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(locks, "_LEASE_SECONDS", 0.3)
    if request.param:
        monkeypatch.setattr("fcntl.flock", flock)


def test_a_lock_has_one_holder_at_a_time(file_system, tmp_path, monkeypatch):
    # Long enough that a stalled machine does not let the lease lapse.
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 600)
    with lock_or_refuse(tmp_path / "locks/run", TAKEN), pytest.raises(TimeoutError):
        file_lock(tmp_path / "locks/run").acquire(timeout=0)
    with lock_or_refuse(tmp_path / "locks/run", TAKEN):
        assert [path.name for path in tmp_path.glob("locks/[!.]*")] == ["run"]


def test_whether_a_lock_is_held_can_be_asked(file_system, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 600)
    with file_lock(tmp_path / "run"):
        assert is_held(tmp_path / "run")
    assert not is_held(tmp_path / "run")


def die_holding(path):
    with file_lock(path):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_holder_leaves_the_lock_free(file_system, tmp_path):
    holder = multiprocessing.get_context("fork").Process(target=die_holding, args=(tmp_path / "run",))
    holder.start()
    holder.join()
    assert holder.exitcode == -signal.SIGKILL
    for lease in tmp_path.glob(".*.lease"):
        os.utime(lease, (0, 0))
    assert not is_held(tmp_path / "run")
    with lock_or_refuse(tmp_path / "run", TAKEN) as lock:
        assert lock.is_locked
