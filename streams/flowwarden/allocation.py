"""Each batch needs as much memory as the last. Handing it back to the system between them costs a sixth of the time."""

import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    gc.set_threshold(200_000, 20, 20)  # batches make no reference cycles
    # numpy reads this when it is imported. A batch fills only the start of its largest arrays, and the system would
    # clear 2 MB at a time for them.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_TRIM_THRESHOLD, 48 << 20), (_MMAP_THRESHOLD, 32 << 20), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
