"""Where the batches of all senders meet: they are checked, judged by their times, and joined by `hold`."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from peerd import limits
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
        if batch.partial or (self._timeline and batch.times is not None):
            return normalized(self.schema, self._one_by_one(batch, now))
        batch = normalized(self.schema, batch)
        if self._timeline and len(batch.points):
            self._timeline.add(now, len(batch.points))
        return batch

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

    def _one_by_one(self, batch: Batch, now: float) -> Batch:
        """Each record may change what the next one meets, so that the cuts between batches change nothing."""
        faults = {place: fault for fault, places in batch.rejects.items() for place in places}
        rejects: dict[Fault, list[int]] = {}
        times = [now] * batch.records if batch.times is None else np.fmin(batch.times, now).tolist()
        rows, points, held = iter(batch.points), [], []
        for place, time in enumerate(times):
            label = (batch.labels[place] if batch.labels else None) or ""
            row, late = None if place in faults else next(rows), self._lateness(time, now)
            if fault := faults.get(place) or late:
                rejects.setdefault(fault, []).append(place)
                names = () if late else (fault.field or "", *fault.others)
                self._holder.clear(label, (self.schema.names.exact.get(name, -1) for name in names))
                continue
            assert row is not None
            if (point := self._holder.put(label, row.tolist(), time, now) if batch.partial else row) is None:
                held.append(place)
                continue
            points.append(point)
            if self._timeline:
                self._timeline.add(time)
        joined = np.array(points, batch.points.dtype).reshape(-1, self.schema.dim)
        return replace(batch, points=joined, rejects=rejects, held=held, partial=False)

    def _lateness(self, time: float, now: float) -> Fault | None:
        if self._timeline and now - time > self._max_age:
            return Fault("is late: the record is older than `max_age`", self.schema.time_field)
        if self._timeline and time < self._timeline.oldest() - limits.LATE_SECONDS:
            return Fault("is late: over five minutes older than all of the full window", self.schema.time_field)
        return None
