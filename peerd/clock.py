"""The clock by which data ages. It never steps back, and it runs on while the machine is suspended."""

import sys
import time


def now() -> float:
    """Seconds from an arbitrary start. On Linux and macOS, `time.monotonic` would stand still during a suspension."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()
