"""The node's events as plain data, for the log and for whoever subscribes.

A refusal is told once, however often it is retried. A subscriber that falls behind is cut off, so none costs the peer
more than a bounded queue.
"""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from peerd import limits
from peerd.core.events import Event, ModelInstalled, NeighbourJoined, NeighbourLeft, Refused, ThresholdChanged
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.runtime.logs import log
from peerd.runtime.status import timestamp

Notice = dict[str, Any]

MOVERS = 5  # Clusters and fields named in a model's event.
RECENT = 100  # Events kept for a subscriber that asks for the past.
INCIDENT_SECONDS = 300.0  # A refusal that comes back after so long is news again.
UNREACHABLE_SECONDS = 5.0  # Peers that are started together begin to listen within this time of each other.


class Unreachable(Refused):
    """Nothing answers at an address. That is news only once it has lasted."""


class Events:
    def __init__(self, fields: Sequence[str], scale: Floats) -> None:
        self.counts: Counter[tuple[str, ...]] = Counter()  # By type, and for models by (type, monitor, reason).
        self._fields = fields
        self._scale = scale
        self.recent: deque[Notice] = deque(maxlen=RECENT)
        self._queues: set[asyncio.Queue[Notice | None]] = set()
        self._refusals: dict[Refused, float] = {}  # When each was last seen, the latest last.
        self._unreached: dict[
            str, tuple[Refused, float]
        ] = {}  # By address: the latest failure, and when the first was.
        self._published = 0

    @property
    def subscribers(self) -> int:
        return len(self._queues)

    def publish(self, event: Event) -> None:
        details = self._describe(event)
        self.counts[(details["type"],)] += 1
        if isinstance(event, ModelInstalled):
            self.counts["model", event.monitor, event.model.reason] += 1
        if isinstance(event, NeighbourJoined):
            self._unreached.clear()
        if isinstance(event, Refused) and not (self._has_lasted(event) and self._is_news(event)):
            return
        self._published += 1
        notice = {"id": self._published, "time": timestamp(time.time(), "milliseconds"), **details}
        alarming = isinstance(event, Refused) or event == ThresholdChanged(True)
        log.log(logging.WARNING if alarming else logging.INFO, "%s", notice["message"], extra={"details": details})
        self.recent.append(notice)
        for queue in self._queues:
            if queue.qsize() <= limits.MAX_QUEUED_EVENTS:
                queue.put_nowait(notice if queue.qsize() < limits.MAX_QUEUED_EVENTS else None)

    @contextmanager
    def subscribe(self, after: int | None = None) -> Iterator[AsyncIterator[Notice]]:
        """Events from now on, led by the recent ones whose id is above `after`."""
        queue: asyncio.Queue[Notice | None] = asyncio.Queue()
        for notice in self.recent:
            if after is not None and notice["id"] > after:
                queue.put_nowait(notice)
        self._queues.add(queue)
        try:
            yield _drain(queue)
        finally:
            self._queues.discard(queue)

    def close(self) -> None:
        for queue in self._queues:
            queue.put_nowait(None)

    def refusals(self) -> list[str]:
        """The latest few reasons why links could not be used."""
        since = time.monotonic() - INCIDENT_SECONDS
        events = [event for event, seen in (*self._unreached.values(), *self._refusals.items()) if seen > since]
        return [self._describe(event)["message"] for event in dict.fromkeys(events)][-3:]

    def _has_lasted(self, event: Refused) -> bool:
        if not isinstance(event, Unreachable):
            return True
        now = time.monotonic()
        _, first = self._unreached.get(event.peer, (event, now))
        self._unreached[event.peer] = event, first
        return now - first >= UNREACHABLE_SECONDS

    def _is_news(self, event: Refused) -> bool:
        now = time.monotonic()
        while self._refusals and now - self._refusals[oldest := next(iter(self._refusals))] > INCIDENT_SECONDS:
            del self._refusals[oldest]
        known = self._refusals.pop(event, None) is not None
        if len(self._refusals) >= limits.REFUSALS_IN_MIND:
            return False
        self._refusals[event] = now
        return not known

    def _describe(self, event: Event) -> Notice:
        match event:
            case ModelInstalled():
                return self._describe_model(event)
            case ThresholdChanged(exceeded):
                verdict = {True: "is exceeded", False: "is not exceeded", None: "cannot be judged"}[exceeded]
                return {"type": "threshold", "message": f"the threshold {verdict}", "exceeded": exceeded}
            case NeighbourJoined(name, role):
                return {"type": "joined", "message": f"{role} {name} joined", "name": name, "role": role}
            case NeighbourLeft(name, role, reason):
                message = f"{role} {name} left: {reason}"
                return {"type": "left", "message": message, "name": name, "role": role, "reason": reason}
            case Refused(peer, reason):
                return {"type": "refused", "message": f"no link with {peer}: {reason}", "peer": peer, "reason": reason}

    def _describe_model(self, event: ModelInstalled) -> Notice:
        model, previous = event.model, event.previous
        message = f"{event.monitor} model {model.version} ({model.reason}): points {model.points}, peers {model.peers}"
        changes = self._changes(model, previous or model)
        if previous and model.misfit:
            message += f"; the last was {model.misfit / previous.epsilon:.2g} ε off"
        if changes["fields"]:
            message += "; moved most: " + ", ".join(field["name"] for field in changes["fields"][:3])
        return {
            "type": "model",
            "message": message,
            "monitor": event.monitor,
            "version": model.version,
            "reason": model.reason,
            "built_at": timestamp(model.built_at),
            "peers": model.peers,
            "points": model.points,
            "epsilon": float(model.epsilon),
            "misfit": float(model.misfit),
            "previous_epsilon": float(previous.epsilon) if previous else None,
            **changes,
        }

    def _changes(self, model: Model, previous: Model) -> Notice:
        """A centroid moved from the one that had its id or, if its id is new, from the nearest."""
        rows = {number: row for row, number in enumerate(previous.ids)}
        origins = np.array([rows.get(number, -1) for number in model.ids])
        if (new := origins < 0).any():
            origins[new] = Centroids(previous.centers).nearest(model.centers[new])[0]
        squares = np.square(model.centers - previous.centers[origins])
        by_cluster, by_field = np.sqrt(squares.sum(axis=1)), np.sqrt(model.shares @ squares)
        return {
            "clusters": [{"id": model.ids[row], "moved": float(by_cluster[row])} for row in _largest(by_cluster)],
            "fields": [
                {"name": self._fields[at], "moved": float(by_field[at]), "by": float(by_field[at] * self._scale[at])}
                for at in _largest(by_field)
            ],
            "added": sorted(set(model.ids) - set(previous.ids)),
            "removed": sorted(set(previous.ids) - set(model.ids)),
        }


def _largest(values: Floats) -> list[int]:
    return [int(at) for at in np.argsort(-values)[:MOVERS] if values[at] > 0]


async def _drain(queue: asyncio.Queue[Notice | None]) -> AsyncIterator[Notice]:
    while (notice := await queue.get()) is not None:
        yield notice
