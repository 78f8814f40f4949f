"""Keeps the C library's allocator from making the server's threads wait for each other."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8
_ARENAS_PER_CORE, _ARENAS_FOR_CLIENTS = 8, 256


def allow_an_arena_for_each_thread() -> None:
    """Raise glibc's limit on arenas, unless the environment sets it. Call this before starting threads.

    Past the limit, threads share arenas. A client's thread that shares one with a worker of DuckDB takes several times
    as long over a query that allocates for each row.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS_PER_CORE * (os.cpu_count() or 1) + _ARENAS_FOR_CLIENTS)
