"""Locks by which several jobs share a folder."""

import errno
import time
from pathlib import Path

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, SoftFileLease, Timeout

from segattn.errors import InputError

# What flock answers on file systems that have no locks, as Lustre and NFS often are mounted.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)
_LEASE_SECONDS = 30
# Another process that only asks whether a lock is held has it for less than this.
_ASKING_SECONDS = 0.2


def file_lock(path: Path) -> BaseFileLock:
    """A lock that ends with its process, however that ends.

    Where the file system has no locks, it is a lease that its holder renews, and that lapses soon after a kill.
    """
    try:
        with FileLock(path.with_name(".probe"), timeout=0, fallback_to_soft=False):
            pass
    except Timeout:
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # Callers list the folder to see which locks there are.
        path.touch()
        return SoftFileLease(path.with_name(f".{path.name}.lease"), lease_duration=_LEASE_SECONDS)
    return FileLock(path)


def lock_or_refuse(path: Path, refusal: InputError) -> AcquireReturnProxy:
    """Take a lock, or raise `refusal` if a living process holds it. Use the result in a `with` statement."""
    lock = file_lock(path)
    try:
        # A lease that was left on another node is known to be dead only once it has been watched to its end.
        return lock.acquire(timeout=1.2 * _LEASE_SECONDS if isinstance(lock, SoftFileLease) else 0)
    except Timeout:
        raise refusal from None


def is_held(path: Path) -> bool:
    """Whether a living process holds a lock. One that cannot be tried, as in another user's folder, counts as held."""
    try:
        lock = file_lock(path)
        if isinstance(lock, SoftFileLease):
            # To watch the lease to its end would take half a minute. Its holder renews the time of its file.
            return time.time() - Path(lock.lock_file).stat().st_mtime < _LEASE_SECONDS
        with lock.acquire(timeout=_ASKING_SECONDS):
            return False
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
