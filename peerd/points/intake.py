"""Where the batches of all senders meet: they are checked, judged by their times, and joined by `hold`."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from peerd import limits
from peerd.numerics import Floats
from peerd.points.batch import Batch, Fault
from peerd.points.checks import normalized, screen
from peerd.points.hold import Device, Holder
from peerd.points.schema import Schema


class Timeline:
    """The oldest time among the last `window` points: a sliding minimum, in whole seconds."""

    def __init__(self, window: float) -> None:
        self.count = 0
        self.minima: deque[tuple[int, int]] = deque()  # (position, time), both ascending.
        self._window = window

    def add(self, time: float, count: int = 1) -> None:
        self.count += count
        while self.minima and self.minima[-1][1] >= math.floor(time):
            self.minima.pop()
        self.minima.append((self.count, math.floor(time)))
        while self.minima[0][0] <= self.count - self._window:
            self.minima.popleft()

    def extend(self, times: Floats) -> None:
        """Only a time that is before all later ones can become the oldest."""
        least = np.minimum.accumulate(np.floor(times)[::-1])[::-1]
        lasting, start = np.flatnonzero(least < np.append(least[1:], math.inf)), self.count
        for at, time in zip(lasting.tolist(), least[lasting].tolist(), strict=True):
            self.add(time, start + at + 1 - self.count)

    def takes_all(self, times: Floats) -> bool:
        """Whether none is far behind any time before it, and so none can be late."""
        newest = np.maximum.accumulate(np.maximum(times, self.minima[-1][1] if self.minima else -math.inf))
        return self.count + len(times) <= self._window or bool((times >= newest - limits.LATE_SECONDS).all())

    def oldest(self) -> float:
        """A window that still has room takes any time."""
        return self.minima[0][1] if self.count >= self._window else -math.inf


class IntakeState(msgspec.Struct):
    """What a checkpoint keeps of an intake."""

    minima: list[tuple[int, int]] = []
    devices: dict[str, Device] = {}
    seen: dict[str, int] = {}


class Intake:
    """With no `window`, as for a file, nothing is late."""

    def __init__(self, schema: Schema, window: int | None = None, max_age: float | None = None) -> None:
        self.schema = schema
        self.seen: dict[str, int] = {}  # Checksums of the latest MQTT messages, which must outlast a restart too.
        self._max_age = max_age or math.inf
        self._timeline = Timeline(window) if window and schema.time_field else None
        self._holder = Holder(schema.dim, schema.hold or 0)

    def admit(self, batch: Batch, now: float) -> Batch:
        """What became of the records. The caller puts the points in the window. `now` is Unix time."""
        batch = screen(self.schema, batch)
        timeline = self._timeline
        if not (batch.partial or (timeline and batch.times is not None)):
            batch = normalized(self.schema, batch)
            if timeline and len(batch.points):
                timeline.add(now, len(batch.points))
            return batch
        times = np.full(batch.records, now) if batch.times is None else np.fmin(batch.times, now)
        if timeline and not (len(times) > 1 and now - times.min() <= self._max_age and timeline.takes_all(times)):
            return normalized(self.schema, self._one_by_one(batch, times, now, timeline))
        batch = self._one_by_one(batch, times, now, None) if batch.partial else batch
        if timeline:
            timeline.extend(times if len(batch.points) == len(times) else times[batch.mask()])
        return normalized(self.schema, batch)

    def encode(self) -> bytes:
        minima = list(self._timeline.minima if self._timeline else ())
        return msgspec.msgpack.encode(IntakeState(minima, self._holder.devices, self.seen))

    def restore(self, state: IntakeState, arrivals: Sequence[tuple[int, float]]) -> None:
        """`arrivals` are (points, Unix time) for the restored window. They stand in if it was saved with no times."""
        self.seen.update(state.seen)
        self._holder.devices.update(state.devices if self.schema.hold else {})
        if timeline := self._timeline:
            gone = state.minima[-1][0] - sum(count for count, _ in arrivals) if state.minima else 0
            for position, time in state.minima:
                if position > gone:
                    timeline.add(time, position - gone - timeline.count)
            for count, arrival in () if state.minima else arrivals:
                timeline.add(arrival, count)

    def _one_by_one(self, batch: Batch, times: Floats, now: float, timeline: Timeline | None) -> Batch:
        """Each record may change what the next one meets, so that the cuts between batches change nothing.

        With no `timeline`, none is late.
        """
        faults = {place: fault for fault, places in batch.rejects.items() for place in places}
        rejects: dict[Fault, list[int]] = {}
        rows, points, held = iter(batch.points.tolist() if batch.partial else batch.points), [], []
        for place, time in enumerate(times.tolist()):
            label = (batch.labels[place] if batch.labels else None) or ""
            row = None if place in faults else next(rows)
            late = self._lateness(timeline, time, now) if timeline else None
            if fault := faults.get(place) or late:
                rejects.setdefault(fault, []).append(place)
                names = () if late else (fault.field or "", *fault.others)
                self._holder.clear(label, (self.schema.names.exact.get(name, -1) for name in names))
                continue
            assert row is not None
            if (point := self._holder.put(label, row, time, now) if batch.partial else row) is None:
                held.append(place)
                continue
            points.append(point)
            if timeline:
                timeline.add(time)
        joined = np.array(points, batch.points.dtype).reshape(-1, self.schema.dim)
        return replace(batch, points=joined, rejects=rejects, held=held, partial=False)

    def _lateness(self, timeline: Timeline, time: float, now: float) -> Fault | None:
        if now - time > self._max_age:
            return Fault("is late: the record is older than `max_age`", self.schema.time_field)
        if time < timeline.oldest() - limits.LATE_SECONDS:
            return Fault("is late: over five minutes older than all of the full window", self.schema.time_field)
        return None
