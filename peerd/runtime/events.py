"""Passes the node's events to the log and to whoever subscribes.

A subscriber that falls behind is cut off, so none costs the peer more than a bounded queue.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from peerd import limits
from peerd.core.events import Event, NeighbourJoined, NeighbourLeft, Refused
from peerd.core.models.events import ModelInstalled
from peerd.core.snapshot import timestamp
from peerd.runtime.links.refusals import Refusals
from peerd.runtime.logs import log

EventData = dict[str, Any]  # An event as plain data, with an `id` and a `time`.

RECENT = 100  # Events kept for a subscriber that asks for the past.


class Events:
    def __init__(self, fields: Sequence[str]) -> None:
        self.counts: Counter[tuple[str, ...]] = Counter()  # By type, and for models by (type, monitor, reason).
        self.recent: deque[EventData] = deque(maxlen=RECENT)
        self.refusals = Refusals()
        self._fields = fields
        self._queues: set[asyncio.Queue[EventData | None]] = set()
        self.last_id = 0
        self.shown = 0  # The highest id that a reader can have. A higher one is from a process whose ids were lost.

    def resume(self, last_id: int, recent: Iterable[EventData]) -> None:
        """Carry on from an earlier process."""
        self.last_id = self.shown = last_id
        self.recent.extend(recent)

    @property
    def subscribers(self) -> int:
        return len(self._queues)

    def publish(self, event: Event) -> EventData | None:
        """Returns None for an event that is only counted."""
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
                return None
        self.last_id += 1
        notice = {"id": self.last_id, "time": timestamp(time.time(), "milliseconds"), **details}
        log.log(
            logging.WARNING if event.alarming else logging.INFO, "%s", notice["message"], extra={"details": details}
        )
        self.recent.append(notice)
        for queue in self._queues:
            if queue.qsize() <= limits.MAX_QUEUED_EVENTS:
                queue.put_nowait(notice if queue.qsize() < limits.MAX_QUEUED_EVENTS else None)
                self.shown = self.last_id
        return notice

    @contextmanager
    def subscribe(self, after: int | None = None) -> Iterator[AsyncIterator[EventData]]:
        """Events from now on, led by the recent ones whose id is above `after`."""
        queue: asyncio.Queue[EventData | None] = asyncio.Queue()
        if after is not None:
            for notice in self._since(after):
                queue.put_nowait(notice)
            self.shown = self.last_id
        self._queues.add(queue)
        try:
            yield _drain(queue)
        finally:
            self._queues.discard(queue)

    def _since(self, after: int) -> Iterator[EventData]:
        """With a `gap` wherever events may be missing. A reader that gives 0 has asked only for the recent ones."""
        known, reached = after <= self.shown, after
        later = [notice for notice in self.recent if notice["id"] > after or not known]
        for at, number in enumerate([*(notice["id"] for notice in later), self.last_id + 1]):
            if after and (number != reached + 1 or not (known or at)):
                message = f"events after {reached} may be missing: they are no longer recent, or were lost in a restart"
                when = timestamp(time.time(), "milliseconds")
                yield {"id": number - 1, "time": when, "type": "gap", "message": message, "after": reached}
            yield from later[at : at + 1]
            reached = number

    def close(self) -> None:
        for queue in self._queues:
            queue.put_nowait(None)


async def _drain(queue: asyncio.Queue[EventData | None]) -> AsyncIterator[EventData]:
    while (notice := await queue.get()) is not None:
        yield notice
