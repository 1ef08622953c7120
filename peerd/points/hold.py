"""Records that each carry some of the fields, joined into points, for each label apart.

A value is fresh until it has been in a point. A record makes one point at most: when every field is fresh, or when it
would overwrite a fresh value. In that case the point has the value that would have been lost, and the new one waits.
"""

from collections import OrderedDict
from collections.abc import Container, Iterable, Sequence

from msgspec import Struct

from peerd import limits


class Device(Struct, array_like=True):
    readings: dict[int, tuple[float, float]] = {}  # By the field's index, its last value and that value's time.
    fresh: set[int] = set()
    heard: float = 0.0


class Holder:
    """
    >>> holder, nan = Holder(2, hold=60), float("nan")
    >>> [holder.put("a", row, 0, 0) for row in ([1, nan], [nan, 2], [3, nan], [4, nan])]
    [None, [1, 2], None, [3, 2]]
    """

    def __init__(self, dim: int, hold: float) -> None:
        self.devices: OrderedDict[str, Device] = OrderedDict()  # The one that was heard longest ago comes first.
        self._dim = dim
        self._hold = hold
        self._most = min(limits.MAX_LABELS, limits.MAX_HELD_VALUES // dim)

    def put(self, label: str, row: Sequence[float], time: float, now: float) -> list[float] | None:
        """The point that this record makes, if any. `row` has NaN for what the record lacks."""
        device = self._device(label, now)
        readings, fresh = device.readings, device.fresh
        new = {index: (value, time) for index, value in enumerate(row) if value == value}  # NaN alone differs.
        overdue = None if fresh.isdisjoint(new) else self._point(readings, time, new)
        readings.update(new)
        fresh.update(new)
        if len(fresh) == self._dim and (point := self._point(readings, time)):
            fresh.clear()
            return point
        if overdue:
            device.fresh = set(new)
        return overdue

    def clear(self, label: str, indexes: Iterable[int]) -> None:
        if device := self.devices.get(label):
            for index in indexes:
                device.readings.pop(index, None)
                device.fresh.discard(index)

    def _point(
        self, readings: dict[int, tuple[float, float]], time: float, repeated: Container[int] = ()
    ) -> list[float] | None:
        if len(readings) < self._dim:
            return None
        for index, (_, then) in readings.items():
            if abs(time - then) > self._hold and index not in repeated:
                return None
        return [readings[index][0] for index in range(self._dim)]

    def _device(self, label: str, now: float) -> Device:
        if device := self.devices.get(label):
            self.devices.move_to_end(label)
            device.heard = now
            return device
        device = self.devices[label] = Device(heard=now)
        silent = now - self._hold - limits.LATE_SECONDS  # Records that have their own times may come with a delay.
        while len(self.devices) > self._most or next(iter(self.devices.values())).heard < silent:
            self.devices.popitem(last=False)
        return device
