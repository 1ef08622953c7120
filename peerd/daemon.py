"""A `Peer` in a process of its own, as `peerd run` and the demo start it: the loop, the signals and the allocator."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from peerd.config import Config
from peerd.peer import Peer
from peerd.runtime import allocator, sockets
from peerd.runtime.microclusters import compiler

# While a job runs Python on another thread, the event loop may wait this long for the GIL after every system call and
# most NumPy calls. One request makes dozens of them, and Python's default is 5 ms.
SWITCH_SECONDS = 0.001


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # Windows has none, and its default loop cannot watch a socket without reading it.
        return asyncio.SelectorEventLoop()
    return uvloop.new_event_loop()


def _on_signals(stop: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(stop)

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)
    # A closed terminal would end the process without its last checkpoint, unless it runs under `nohup`.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, handle)


def serve(config: Config, on_start: Callable[[Peer], None] | None = None) -> None:
    """Gives this process to one peer, until a signal stops it."""

    async def main() -> None:
        peer = Peer(Config(**config.model_dump()))  # With every address spelt out, a port in use is an error.
        _on_signals(peer.stop)
        await peer.start()
        if config.microclusters:
            threading.Thread(target=compiler.load_and_freeze, name="peerd-worker", daemon=True).start()
        if on_start:
            on_start(peer)
        await peer.wait()

    sockets.allow_descriptors()
    allocator.fix_thresholds()
    gc.freeze()  # The collector would pause the loop to go over the libraries' objects again and again.
    sys.setswitchinterval(SWITCH_SECONDS)
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(main())
    if config.microclusters:
        os._exit(0)  # A usual exit would take LLVM apart under a thread that may still be loading kernels.
