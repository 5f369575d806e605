"""Locks by which several jobs share a folder."""

import errno
from pathlib import Path

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, SoftFileLease, Timeout

from segattn.errors import InputError

# What flock answers on file systems that have no locks, as Lustre and NFS often are mounted.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)
_LEASE_SECONDS = 30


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
