"""What `/history` answers: the models, scores and events of this process and of those before it.

Records wait in memory for a moment, and are encoded and written on a thread. A full disk does not end the peer.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from peerd import limits
from peerd.core.events import Event
from peerd.core.models.events import ModelInstalled
from peerd.core.models.view import KMeansView, centroids
from peerd.core.snapshot import Snapshot, timestamp
from peerd.errors import ConfigError, PeerdError
from peerd.runtime.driver import Driver
from peerd.runtime.durations import seconds
from peerd.runtime.events import RECENT, EventData, Events
from peerd.runtime.logs import log
from peerd.runtime.storage.journal import Journal, Kind, Record, Uncreated
from peerd.runtime.threads import Lane, in_thread

STEP_SECONDS = 1.0
EXPIRY_SECONDS = 3600.0  # An idle peer writes this seldom, to delete what has grown too old.
RETRIED = 100  # Records kept after a failed write. They may hold whole models.
SHARES = 10  # Clusters whose shares stand beside a score. The dashboard has as many colours.
EARLIEST_UNIX_TIME = 1e9  # A smaller number is an age.

Since = str | float | datetime | None


class PastAnswer(TypedDict):
    models: list[dict[str, Any]]
    scores: list[dict[str, Any]]
    events: list[EventData]


class Past:
    def __init__(self, directory: Path | None, kept_for: float, events: Events) -> None:
        self._events = events
        self._unusable: str | None = None
        self._waiting: deque[tuple[Kind, float, Callable[[], object]]] = deque(maxlen=limits.MAX_UNSAVED_RECORDS)
        self._writing = asyncio.Lock()
        self._reading = Lane()
        self._score: dict[str, Any] | None = None
        self._written = -EXPIRY_SECONDS
        try:
            self._journal = self._resume(Journal(directory, kept_for))
        except Uncreated as error:
            self._unusable = f"The history is kept only in memory: {error}"
            log.error("the history is kept only in memory: %s", error)
            self._journal = Journal(None, kept_for)
        self.failure = self._unusable

    def _resume(self, journal: Journal) -> Journal:
        recent = journal.read(("routine", "event"), last=RECENT)
        self._events.resume(journal.last_id, [msgspec.json.decode(body) for body in recent])
        return journal

    def close(self) -> None:
        self._journal.close()

    def note(self, event: Event, notice: EventData) -> None:
        now = time.time()
        if isinstance(event, ModelInstalled):
            self._waiting.append(("mean" if event.monitor == "mean" else "kmeans", now, partial(_model, event, notice)))
        self._waiting.append(("routine" if isinstance(event, ModelInstalled) else "event", now, lambda: notice))

    async def keep(self, driver: Driver) -> None:
        while driver.running:
            if (score := _score(driver.snapshot())) != self._score:
                self._score, now = score, time.time()
                self._waiting.append(("score", now, partial(dict, time=timestamp(now, "milliseconds"), **score)))
            if self._waiting or time.monotonic() >= self._written + EXPIRY_SECONDS:
                await self.save()
            await asyncio.sleep(STEP_SECONDS)

    async def save(self, final: bool = False) -> None:
        async with self._writing:
            waiting, self._written = list(self._waiting), time.monotonic()
            self._waiting.clear()
            records = (Record(kind, when, msgspec.json.encode(make()).decode()) for kind, when, make in waiting)
            try:
                await in_thread(partial(self._journal.write, records, self._events.last_id, final))
                self.failure = self._unusable
            except PeerdError as error:
                if self.failure is None:
                    log.error("%s", error)
                self.failure = f"The history is not being saved: {error}"
                self._waiting.extendleft(reversed(waiting[-RETRIED:]))

    async def since(self, since: Since) -> bytes:
        """The answer as JSON."""
        start, read = moment(since), self._journal.read
        await self._catch_up()
        self._events.shown = self._events.last_id
        parts: dict[str, tuple[Kind, ...]] = {
            "models": ("mean", "kmeans"),
            "scores": ("score",),
            "events": ("routine", "event"),
        }
        return await self._reading.run(
            lambda: msgspec.json.encode({name: list(map(msgspec.Raw, read(of, start))) for name, of in parts.items()})
        )

    async def scores(self, span: float, steps: int) -> list[msgspec.Raw]:
        """Few enough to draw."""
        await self._catch_up()
        sampled = await self._reading.run(lambda: self._journal.sample("score", time.time() - span, steps))
        return list(map(msgspec.Raw, sampled))

    async def _catch_up(self) -> None:
        if self._waiting or self._writing.locked():
            await asyncio.shield(self.save())


def moment(since: Since) -> float:
    """Unix time, from a date, from Unix time or from an age.

    >>> moment("2027-01-01"), moment("1798761600"), round(time.time() - moment("7d"))
    (1798761600.0, 1798761600.0, 604800)
    """
    with suppress(ValueError, TypeError):
        number = float(seconds(since or 0))
        is_age = 0 < number < EARLIEST_UNIX_TIME
        if number >= 0:
            return time.time() - number if is_age else number
    with suppress(ValueError, OverflowError):
        date = since if isinstance(since, datetime) else datetime.fromisoformat(str(since))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    raise ConfigError(
        f"since must be a time like 2027-01-02T04:00:00Z, Unix seconds or an age like 7d, not {since!r:.60}"
    )


def _model(event: ModelInstalled, notice: EventData) -> dict[str, Any]:
    model = event.model
    kept = {
        key: notice[key] for key in ("time", "monitor", "version", "built_at", "reason", "peers", "points", "epsilon")
    }
    return kept | {"centroids": centroids(model.ids, model.positions, model.shares, model.radii)}


def _score(snapshot: Snapshot) -> dict[str, Any]:
    """Under a baseline the shares are those of its clusters, which hold still while the live model follows the data."""
    drift, kmeans = snapshot.drift, snapshot.kmeans
    status = drift.details() if drift else {}
    listed = status.get("clusters", [])
    if not drift and isinstance(kmeans, KMeansView) and kmeans.model:
        listed = [
            {"id": each, "share": share} for each, share in zip(kmeans.model.ids, kmeans.model.shares, strict=True)
        ]
    largest = sorted((each for each in listed if each["share"] is not None), key=lambda each: -each["share"])[:SHARES]
    distance = snapshot.threshold and snapshot.threshold.distance
    return {
        **{key: status.get(key) for key in ("drifting", "score", "limit", "novel_share")},
        "distance": distance and float(f"{distance:.4g}"),
        "shares": {str(each["id"]): round(float(each["share"]), 4) for each in largest},
    }
