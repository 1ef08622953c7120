"""Fixed thresholds for glibc's allocator, in a process of peerd's own.

Left alone, they follow the largest block that was freed. Then either every batch's memory is paged in afresh, which
halves the speed of ingest and `/predict`, or a rebuild's blocks stay with the process for good.
"""

import ctypes
import platform

from peerd.limits import MIB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # From <malloc.h>.
REUSED_BYTES = 4 * MIB  # Smaller blocks come from the heap. Larger ones go back to the system when they are freed.
SPARE_BYTES = 16 * MIB  # Of free heap, that are kept for the next batch.


def fix_thresholds() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, REUSED_BYTES)
        mallopt(M_TRIM_THRESHOLD, SPARE_BYTES)
        mallopt(M_ARENA_MAX, 1)  # Each further heap would keep spare bytes of its own, and the GIL leaves it no gain.
