"""Open connections: the greeting, heartbeats, and closing. A link that is not in the tree lives only for one search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.effects import Close, Send
from peerd.errors import ProtocolError
from peerd.wire.messages import Heartbeat, Hello, Message, Rank

# A clock that reads earlier than this (2026) was never set, and must not make its peer the most senior.
EARLIEST_START = 1_767_225_600
LAST = limits.MAX_COUNT // 2  # The start time of such a peer. It leaves room to rank behind it.


@dataclass(slots=True, eq=False)
class Link:
    id: int
    host: str
    dialled: str | None
    opened: float
    heard: float
    spoke: float
    expires: float | None  # None once the link is in the tree, where heartbeats decide.
    interval: float
    hello: Hello | None = None

    @property
    def peer(self) -> Hello:
        if self.hello is None:
            raise ProtocolError("a message came before the greeting")
        return self.hello

    @property
    def address(self) -> str | None:
        """Where the other end can be dialled."""
        address = self.peer.address
        if address is None or not address.startswith(":"):
            return address
        return (f"[{self.host}]" if ":" in self.host else self.host) + address


class Links:
    def __init__(self, context: Context, on_close: Callable[[Link, str], None]) -> None:
        self._context = context
        self._on_close = on_close
        settings = context.settings
        started = round(context.wall * 1000) if context.wall >= EARLIEST_START else LAST
        self.rank = Rank(settings.address is None, settings.tier, started, context.id)
        self._hello = Hello(
            self.rank,
            settings.name,
            settings.address,
            settings.cluster,
            settings.fields,
            settings.divisors,
            settings.heartbeat,
        )
        self.open: dict[int, Link] = {}
        self.due = math.inf

    def add(self, number: int, host: str, dialled: str | None) -> Link:
        now = self._context.now
        link = Link(number, host, dialled, now, now, now, now + limits.HANDSHAKE_SECONDS, self._hello.heartbeat)
        self.open[number] = link
        self.due = min(self.due, now + limits.HANDSHAKE_SECONDS)
        self.send(link, self._hello)
        return link

    def greet(self, link: Link, hello: Hello) -> None:
        if link.hello is not None:
            raise ProtocolError("it sent a second greeting")
        link.hello = hello
        link.interval = max(link.interval, hello.heartbeat)
        for setting in ("cluster", "fields", "scale"):
            ours, theirs = getattr(self._hello, setting), getattr(hello, setting)
            if ours != theirs:
                raise ProtocolError(f"{setting} must be the same on all peers: {_contrast(theirs, ours)}")

    def rank_behind(self, other: Rank) -> None:
        """Take a rank just after `other`. Every link closes, since each relies on the rank in its greeting."""
        self.rank = replace(other, started=min(other.started + 1, limits.MAX_COUNT), id=self.rank.id)
        self._hello = replace(self._hello, rank=self.rank)
        for link in list(self.open.values()):
            self.close(link, "this peer gave up its rank to join another tree")

    def keep(self, link: Link) -> None:
        # The other end may not be sending heartbeats yet. It needs at most as long again as the link took to make.
        link.expires, link.heard = None, 2 * self._context.now - link.opened
        self.due = min(self.due, link.spoke + link.interval)

    def send(self, link: Link, message: Message) -> None:
        link.spoke = self._context.now
        self._context.effects.append(Send(link.id, message, link.expires is not None or type(message) is Heartbeat))

    def close(self, link: Link, reason: str) -> None:
        if self.open.pop(link.id, None) is not None:
            self._context.effects.append(Close(link.id))
            self._on_close(link, reason)

    def poll(self) -> None:
        now = self._context.now
        for link in list(self.open.values()):
            if now >= self._deadline(link):
                self.close(link, "it fell silent" if link.expires is None else "it did not answer in time")
            elif link.expires is None and now >= link.spoke + link.interval:
                self.send(link, Heartbeat())
        self.due = min(
            (min(self._deadline(link), link.expires or link.spoke + link.interval) for link in self.open.values()),
            default=math.inf,
        )

    @staticmethod
    def _deadline(link: Link) -> float:
        return link.heard + limits.MISSED_HEARTBEATS * link.interval if link.expires is None else link.expires


def _contrast(theirs: object, ours: object) -> str:
    """The first difference, in a line however many fields there are."""
    if isinstance(theirs, tuple) and isinstance(ours, tuple) and max(len(theirs), len(ours)) > 8:
        if len(theirs) != len(ours):
            return f"it has {len(theirs)}, this peer has {len(ours)}"
        at = next(i for i, pair in enumerate(zip(theirs, ours, strict=True)) if pair[0] != pair[1])
        return f"for field {at + 1} {_contrast(theirs[at], ours[at])}"
    return f"it has {theirs!r}, this peer has {ours!r}"
