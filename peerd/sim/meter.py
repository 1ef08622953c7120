"""Counts what is sent. Every message lands on exactly one account: a monitor's, or the tree's."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from peerd.core.monitors.registry import MONITORS
from peerd.core.settings import Settings
from peerd.core.tree.heartbeats import steady_pace
from peerd.wire.framing import encode
from peerd.wire.messages import Heartbeat, Hello, Message, Probe, Reply, Request
from peerd.wire.overhead import ANSWERED, HANDSHAKE, wire_bytes

HEARTBEAT_BYTES = len(encode(Heartbeat()))


class Speaker(NamedTuple):
    """One end of a link."""

    spoke: float  # When it last sent a message.
    interval: float  # The silence after which it sends a heartbeat.
    cost: int = wire_bytes(HEARTBEAT_BYTES)  # Of that heartbeat, on the wire.


def speakers(settings: Settings, rate: float) -> tuple[Speaker, Speaker]:
    """A parent and its child, on a link at its steady pace."""
    if settings.heartbeat:
        return Speaker(0.0, settings.heartbeat), Speaker(0.0, settings.heartbeat)
    pace = steady_pace(settings.window, rate)
    # The parent's answer to a pace takes the place of a heartbeat, so it costs nothing more.
    cost = wire_bytes(len(encode(pace) + encode(Probe())), answered=True)
    return Speaker(0.0, pace.parent), Speaker(0.0, pace.child, cost)


class Silences:
    """The heartbeats that links would carry: one for each whole interval in which an end sent nothing else."""

    def __init__(self, ends: Mapping[int, Speaker], now: float) -> None:
        """Heartbeats up to `now` do not count."""
        self._ends = ends
        self._spoke = {end: now - (now - each.spoke) % each.interval for end, each in ends.items()}
        self._beats: Counter[int] = Counter()

    def spoke(self, end: int, now: float) -> None:
        if end in self._spoke:
            self._beats[end] = self._count(end, now)
            self._spoke[end] = now

    def heartbeats(self, now: float) -> int:
        return sum(self._count(end, now) for end in self._ends)

    def wire_bytes(self, now: float) -> int:
        return sum(self._count(end, now) * speaker.cost for end, speaker in self._ends.items())

    def _count(self, end: int, now: float) -> int:
        return self._beats[end] + int((now - self._spoke[end]) // self._ends[end].interval)


class Packets:
    """Bytes at the IP layer, by kind of message. The frames that one end sends in one instant share their packets."""

    def __init__(self) -> None:
        self.bytes: Counter[str] = Counter()
        self._writes: dict[int, tuple[float, int, bool, str]] = {}  # Each end's last: time, size, answered, kind.

    def count(self, end: int, message: Message, size: int, now: float, kind: str | None) -> None:
        """A message with no `kind`, such as a probe, is charged to the one that it travels with."""
        time, before, answered, last = self._writes.get(end, (None, 0, False, ""))
        if time != now:
            before, answered, last = 0, False, "probe"
        kind, charged = kind or last, wire_bytes(before, answered)
        answered |= isinstance(message, ANSWERED)
        self._writes[end] = now, before + size, answered, kind
        self.bytes[kind] += wire_bytes(before + size, answered) - charged + isinstance(message, Hello) * HANDSHAKE // 2


class Account:
    def __init__(self, silences: Silences, ticks: int) -> None:
        self.messages: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.silences = silences  # As if the links carried this account's messages alone.
        self.per_tick = np.zeros(ticks)


class Meter:
    def __init__(self, ticks: int, free: Collection[str] = ()) -> None:
        """Messages of the kinds in `free` count as never sent."""
        self._ticks, self._free = ticks, free
        self._waves: dict[int, int | None] = {}
        self.restart({}, 0.0)

    def restart(self, ends: Mapping[int, Speaker], now: float) -> None:
        """Count from `now`."""
        self.accounts = {
            name: Account(Silences(ends, now), self._ticks) for name in (*(kind.name for kind in MONITORS), "tree")
        }
        self.silences = Silences(ends, now)
        self.packets = Packets()
        self.tick = 0

    @property
    def messages(self) -> int:
        return sum(account.messages.total() for account in self.accounts.values())

    def count(self, end: int, message: Message, size: int, now: float) -> None:
        kind, monitor = self._classify(message)
        if kind in self._free:
            return
        name = "tree" if monitor is None else MONITORS[monitor].name
        self.packets.count(end, message, size, now, f"{name} {kind}")
        account = self.accounts[name]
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
            case _:
                monitor = getattr(message, "monitor", None)
        return type(named).__name__.lower(), monitor
