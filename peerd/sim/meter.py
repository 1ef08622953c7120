"""Counts what is sent. Every message lands on exactly one account: a monitor's, or the tree's."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from peerd.wire.framing import encode
from peerd.wire.messages import THRESHOLD, Heartbeat, Message, Reply, Request, Watch

MONITORS = "mean", "kmeans", "threshold"  # In the order of their numbers on the wire.
HEARTBEAT_BYTES = len(encode(Heartbeat()))


class Silences:
    """The heartbeats that links would carry: one for each whole interval in which an end sent nothing else."""

    def __init__(self, interval: float, spoke: Mapping[int, float], now: float) -> None:
        """`spoke` has the time of the last message from each end of each link. Heartbeats up to `now` do not count."""
        self._interval = interval
        self._spoke = {end: now - (now - time) % interval for end, time in spoke.items()}
        self._beats = 0

    def spoke(self, end: int, now: float) -> None:
        self._beats += int((now - self._spoke.get(end, now)) // self._interval)
        self._spoke[end] = now

    def heartbeats(self, now: float) -> int:
        return self._beats + sum(int((now - time) // self._interval) for time in self._spoke.values())


class Account:
    def __init__(self, silences: Silences, ticks: int) -> None:
        self.messages: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.silences = silences  # As if the links carried this account's messages alone.
        self.per_tick = np.zeros(ticks)


class Meter:
    def __init__(self, heartbeat: float, ticks: int, free: Collection[str] = ()) -> None:
        """Messages of the kinds in `free` count as never sent."""
        self._heartbeat, self._ticks, self._free = heartbeat, ticks, free
        self._waves: dict[int, int | None] = {}
        self.restart({}, 0.0)

    def restart(self, spoke: Mapping[int, float], now: float) -> None:
        """Count from `now`. `spoke` is as for `Silences`."""
        names = (*MONITORS, "tree")
        self.accounts = {name: Account(Silences(self._heartbeat, spoke, now), self._ticks) for name in names}
        self.silences = Silences(self._heartbeat, spoke, now)
        self.tick = 0

    @property
    def messages(self) -> int:
        return sum(account.messages.total() for account in self.accounts.values())

    def count(self, end: int, message: Message, size: int, now: float) -> None:
        kind, monitor = self._classify(message)
        if kind in self._free:
            return
        account = self.accounts["tree" if monitor is None else MONITORS[monitor]]
        account.messages[kind] += 1
        account.bytes[kind] += size
        account.per_tick[self.tick] += 1
        account.silences.spoke(end, now)
        self.silences.spoke(end, now)

    def _classify(self, message: Message) -> tuple[str, int | None]:
        named: object = message
        match message:
            case Request(wave, question):
                monitor = self._waves[wave] = getattr(question, "monitor", None)
            case Reply(wave, result):
                named, monitor = result or message, self._waves.get(wave)
            case Watch():
                monitor = THRESHOLD
            case _:
                monitor = getattr(message, "monitor", None)
        return type(named).__name__.lower(), monitor
