"""Blocking work, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but on a daemon thread: a long job or a hung DNS query must not hold up the exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="peerd-worker", daemon=True).start()
    return await asyncio.wrap_future(future)


class Lane:
    """Runs one job at a time, since every busy thread makes the event loop wait longer for the GIL.

    A job whose caller leaves is dropped if it has not begun. One that has begun keeps the lane until it ends.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._job: asyncio.Task[Any] | None = None

    async def run(self, work: Callable[[], T]) -> T:
        await self._turn.acquire()
        job: asyncio.Task[T] = asyncio.create_task(in_thread(work))
        self._job = job
        job.add_done_callback(self._free)
        await asyncio.wait([job])
        return job.result()

    def _free(self, job: asyncio.Task[Any]) -> None:
        if not job.cancelled():
            job.exception()  # Its caller may have left, and an error that nobody took would be logged.
        self._job = None
        self._turn.release()
