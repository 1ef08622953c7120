"""Loads the micro-cluster kernels into a process whose event loop must not pause.

Numba keeps the GIL from other threads for tenths of a second while it compiles. So a child process fills its cache
first, and this one only reads that. If the child fails, or there is nowhere to cache, the kernels are compiled here.
"""

import gc
import os
import subprocess
import sys
import threading
from contextlib import suppress

from peerd.clustree import ClusTree

_loading = threading.Lock()


class PeerTree(ClusTree):
    @staticmethod
    def compile() -> None:
        with _loading:
            if "peerd.clustree.kernels" not in sys.modules:
                fill_cache()
            ClusTree.compile()


def load_and_freeze() -> None:
    """For a peer with a process of its own. A full collection over Numba's objects is a long pause, so none is made."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 1 << 30)
    try:
        PeerTree.compile()
    finally:
        gc.freeze()
        gc.set_threshold(young, middle, old)


def fill_cache() -> None:
    command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with suppress(OSError), subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere) as child:
        child.wait()


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The system closes the pipe however the parent ends.
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    ClusTree.compile()
    os._exit(0)
