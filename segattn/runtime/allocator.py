"""glibc returns large blocks to the system once they are freed. Faulting them in again takes a third of a CPU pass."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_DEFAULT_MMAP_MAX = 65536
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """From now on, keep blocks of up to 32 MiB, which is the highest limit that glibc takes."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def keeping_large_blocks(*, give_back: bool = True) -> Iterator[None]:
    """Keep blocks of every size meanwhile, and then give back what is free, if so asked."""
    if not _GLIBC:
        yield
        return
    keep_freed_memory()
    _GLIBC.mallopt(_M_MMAP_MAX, 0)
    try:
        yield
    finally:
        _GLIBC.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        if give_back:
            _GLIBC.malloc_trim(0)
