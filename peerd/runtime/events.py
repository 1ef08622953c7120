"""Passes the node's events to the log and to whoever subscribes.

A subscriber that falls behind is cut off, so none costs the peer more than a bounded queue.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from peerd import limits
from peerd.core.events import Event, NeighbourJoined, NeighbourLeft, Refused
from peerd.core.models.events import ModelInstalled
from peerd.core.snapshot import timestamp
from peerd.runtime.links.refusals import Refusals
from peerd.runtime.logs import log

Notice = dict[str, Any]  # An event as plain data, with an `id` and a `time`.

RECENT = 100  # Events kept for a subscriber that asks for the past.


class Events:
    def __init__(self, fields: Sequence[str]) -> None:
        self.counts: Counter[tuple[str, ...]] = Counter()  # By type, and for models by (type, monitor, reason).
        self.recent: deque[Notice] = deque(maxlen=RECENT)
        self.refusals = Refusals()
        self._fields = fields
        self._queues: set[asyncio.Queue[Notice | None]] = set()
        self._published = 0

    @property
    def subscribers(self) -> int:
        return len(self._queues)

    def publish(self, event: Event) -> None:
        details = event.describe(self._fields)
        self.counts[(details["type"],)] += 1
        match event:
            case ModelInstalled(monitor, model):
                self.counts["model", monitor, model.reason] += 1
            case NeighbourLeft():
                self.counts["left", "neighbour"] += 1
            case NeighbourJoined():
                self.refusals.linked()
            case Refused() if not self.refusals.note(event):
                return
        self._published += 1
        notice = {"id": self._published, "time": timestamp(time.time(), "milliseconds"), **details}
        log.log(
            logging.WARNING if event.alarming else logging.INFO, "%s", notice["message"], extra={"details": details}
        )
        self.recent.append(notice)
        for queue in self._queues:
            if queue.qsize() <= limits.MAX_QUEUED_EVENTS:
                queue.put_nowait(notice if queue.qsize() < limits.MAX_QUEUED_EVENTS else None)

    @contextmanager
    def subscribe(self, after: int | None = None) -> Iterator[AsyncIterator[Notice]]:
        """Events from now on, led by the recent ones whose id is above `after`."""
        queue: asyncio.Queue[Notice | None] = asyncio.Queue()
        for notice in self.recent:
            # An id that has not been given out yet is from before a restart.
            if after is not None and not notice["id"] <= after <= self._published:
                queue.put_nowait(notice)
        self._queues.add(queue)
        try:
            yield _drain(queue)
        finally:
            self._queues.discard(queue)

    def close(self) -> None:
        for queue in self._queues:
            queue.put_nowait(None)


async def _drain(queue: asyncio.Queue[Notice | None]) -> AsyncIterator[Notice]:
    while (notice := await queue.get()) is not None:
        yield notice
