"""When a process gives freed memory back to the system. Only glibc needs to be told."""

import ctypes
import sys

# The numbers of mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Set by judgement: several times what the arrays of one chunk of roads take.
_REUSED_BYTES = 8 * 2**20


def _glibc() -> ctypes.CDLL | None:
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):  # musl has none
            return libc
    return None


_GLIBC = _glibc()


def reuse_freed() -> None:
    """Otherwise glibc gives back each chunk's arrays, and the next chunk pays to fault them in.

    Measured on SensoDat, this cuts the page faults of a call of 1,000 tests from 2,500 to 330.
    """
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, _REUSED_BYTES)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)


def return_freed() -> None:
    """Otherwise glibc keeps for good the memory that one huge job once needed."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
