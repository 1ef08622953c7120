"""Open links: the greeting, signs of life, and closing. A link that is not in the tree lives only for one search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.effects import Close, Send
from peerd.core.tree.heartbeats import AutoHeartbeat, FixedHeartbeat, next_pace, steady_pace
from peerd.errors import ProtocolError
from peerd.wire.messages import Busy, Heartbeat, Hello, Message, Pace, Probe, Rank, Reply, Request, Upkeep

# A clock that reads earlier than this (2026) was never set, and must not make its peer the most senior.
EARLIEST_START = 1_767_225_600
LAST = limits.MAX_COUNT // 2  # The start time of such a peer. It leaves room to rank behind it.
BUSY_SECONDS = 1.0  # A peer that has been receiving for this long tells the sender so, and again as often.


@dataclass(slots=True, eq=False)
class Link:
    id: int
    host: str
    dialled: str | None
    opened: float
    expires: float  # When the link closes, unless it has joined the tree.
    hello: Hello | None = None
    heartbeat: FixedHeartbeat | AutoHeartbeat | None = None  # None until the link is in the tree.
    relays: bool = False  # The other end has more neighbours, which depend on it for news.
    beyond: tuple[str, ...] = ()  # The addresses of those neighbours.
    vanished: bool = False  # The other end has died in a way that those neighbours may not have noticed.
    frame_began: float | None = None  # When the first part came of a frame that is still arriving.
    burst_began: float = -math.inf  # Since when parts of frames have come without a pause.
    burst_heard: float = -math.inf
    said_busy: float = -math.inf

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
            settings.normalize,
            settings.heartbeat,
            settings.transient,
        )
        self.open: dict[int, Link] = {}
        self.due = math.inf
        self._reviewed = context.now  # When the pace of the uplink was last set.
        self._points = 0  # Those that have come since then.

    def add(self, number: int, host: str, dialled: str | None) -> Link:
        now = self._context.now
        link = self.open[number] = Link(number, host, dialled, now, now + limits.GREETING_SECONDS)
        self._watch(link)
        self.send(link, self._hello)
        return link

    def greet(self, link: Link, hello: Hello) -> None:
        if link.hello is not None:
            raise ProtocolError("it sent a second greeting")
        link.hello = hello
        for setting in ("cluster", "fields", "normalize"):
            ours, theirs = getattr(self._hello, setting), getattr(hello, setting)
            if ours != theirs:
                raise ProtocolError(f"{setting} must be the same on all peers: {_contrast(theirs, ours)}")

    def rank_behind(self, other: Rank) -> None:
        """Take a rank just after `other`. Every link closes, since each relies on the rank in its greeting."""
        self.rank = replace(other, started=min(other.started + 1, limits.MAX_COUNT), id=self.rank.id)
        self._hello = replace(self._hello, rank=self.rank)
        for link in list(self.open.values()):
            self.close(link, "this peer gave up its rank to join another tree")

    def interval(self, link: Link) -> float:
        """The longer heartbeat of the two ends, where `auto` counts as the shortest that it uses."""
        return max(hello.heartbeat or limits.SHORTEST_HEARTBEAT for hello in (self._hello, link.peer))

    def keep(self, link: Link, is_child: bool) -> None:
        """The link has joined the tree, where heartbeats decide how long it lives."""
        now = self._context.now
        if self._hello.heartbeat or link.peer.heartbeat:
            # The other end may not be sending heartbeats yet. It needs at most as long again as the link took to make.
            link.heartbeat = FixedHeartbeat(self.interval(link), heard=2 * now - link.opened, spoke=now)
        else:
            link.heartbeat = AutoHeartbeat(is_child, now - link.opened, now)
        if is_child:
            self._reviewed, self._points = now, 0
        self._watch(link)

    def send(self, link: Link, message: Message) -> None:
        heartbeat = link.heartbeat
        upkeep = heartbeat is None or isinstance(message, Upkeep)
        self._context.effects.append(Send(link.id, message, upkeep))
        if heartbeat:
            heartbeat.spoke = self._context.now
        if isinstance(heartbeat, AutoHeartbeat) and not upkeep and not isinstance(message, Reply):
            heartbeat.replies_owed += isinstance(message, Request)
            # Nobody else misses news that a dead leaf does not get, but a wave would wait for its reply.
            if link.relays or isinstance(message, Request):
                self.probe(link)

    def just_spoke(self, link: Link) -> bool:
        return link.heartbeat is not None and link.heartbeat.spoke == self._context.now

    def probe(self, link: Link, suspected: bool = False) -> None:
        """Close the link unless the other end shows soon that it is alive. A fixed heartbeat does that by itself."""
        if isinstance(heartbeat := link.heartbeat, AutoHeartbeat):
            if heartbeat.probed < self._context.now:
                self.send(link, Probe())
            heartbeat.probe(self._context.now, suspected)
            self._watch(link)

    def answer_probe(self, link: Link) -> None:
        """Whatever this end sent in the same instant, such as the reply to a request, serves as the answer."""
        if link.heartbeat and link.heartbeat.spoke < self._context.now:
            self.send(link, Heartbeat())

    def heard(self, link: Link, message: Message | None) -> None:
        if heartbeat := link.heartbeat:
            heartbeat.hear(self._context.now)
            if isinstance(heartbeat, AutoHeartbeat) and heartbeat.replies_owed:
                heartbeat.replies_owed -= isinstance(message, Reply)
                self._watch(link)

    def receiving(self, link: Link) -> bool:
        """Part of a frame has come. Returns whether the link is slow, in which case the sender has been told."""
        now = self._context.now
        self.heard(link, None)
        link.expires = now + limits.GREETING_SECONDS
        if link.frame_began is None:
            link.frame_began = now
            if now > link.burst_heard + 2 * BUSY_SECONDS:
                link.burst_began = now
        link.burst_heard = now
        slow = now >= link.burst_began + BUSY_SECONDS
        if slow:
            self.say_busy(link)
        return slow

    def say_busy(self, link: Link) -> None:
        if link.heartbeat and self._context.now >= link.said_busy + BUSY_SECONDS:
            link.said_busy = self._context.now
            self.send(link, Busy())

    def count_points(self, points: int) -> None:
        self._points += points

    def assume_pace(self, link: Link, pace: Pace) -> None:
        """Keep to this pace from now on. The other end must know of it, or be about to."""
        if not isinstance(heartbeat := link.heartbeat, AutoHeartbeat):
            raise ProtocolError("it set the pace of a link whose heartbeat is not auto")
        heartbeat.pace, heartbeat.heard = pace, self._context.now
        if heartbeat.is_child:
            self._reviewed, self._points = self._context.now, 0
        self._watch(link)

    def close(self, link: Link, reason: str) -> None:
        if self.open.pop(link.id, None) is not None:
            self._context.effects.append(Close(link.id))
            self._on_close(link, reason)

    def lose(self, link: Link, reason: str, broken: bool) -> None:
        """Close a link that this peer wanted to keep. It is `broken` unless the other end closed it in good order."""
        if isinstance(heartbeat := link.heartbeat, AutoHeartbeat):
            link.vanished = (broken or heartbeat.waiting) and not heartbeat.suspected
        self.close(link, reason)

    def poll(self) -> None:
        now = self._context.now
        for link in list(self.open.values()):
            if now < self._due(link):
                continue
            if (heartbeat := link.heartbeat) is None:
                self.close(link, "it did not answer in time")
            elif now >= heartbeat.give_up_at:
                self.lose(link, "it fell silent", broken=True)
            elif isinstance(heartbeat, AutoHeartbeat) and now >= heartbeat.recheck_at:
                self.probe(link)
            elif isinstance(heartbeat, AutoHeartbeat) and heartbeat.is_child:
                self._review_pace(link, heartbeat)
            else:
                self.send(link, Heartbeat())
        self.due = min(map(self._due, self.open.values()), default=math.inf)

    def _review_pace(self, link: Link, heartbeat: AutoHeartbeat) -> None:
        now = self._context.now
        steady = steady_pace(self._context.settings.window, self._points / max(now - self._reviewed, 1))
        pace = next_pace(heartbeat.pace, steady)
        self._reviewed, self._points = now, 0
        if pace != heartbeat.pace or now >= heartbeat.speak_at:
            self.send(link, pace)
            self.probe(link)
            self.assume_pace(link, pace)

    def _watch(self, link: Link) -> None:
        self.due = min(self.due, self._due(link))

    def _due(self, link: Link) -> float:
        if (heartbeat := link.heartbeat) is None:
            return link.expires
        due = min(heartbeat.speak_at, heartbeat.give_up_at)
        if isinstance(heartbeat, FixedHeartbeat):
            return due
        return min(due, heartbeat.recheck_at, self._reviewed + heartbeat.interval if heartbeat.is_child else math.inf)


def _contrast(theirs: object, ours: object) -> str:
    """The first difference, in a line however many fields there are."""
    if isinstance(theirs, tuple) and isinstance(ours, tuple) and max(len(theirs), len(ours)) > 8:
        if len(theirs) != len(ours):
            return f"it has {len(theirs)}, this peer has {len(ours)}"
        at = next(i for i, pair in enumerate(zip(theirs, ours, strict=True)) if pair[0] != pair[1])
        return f"for field {at + 1} {_contrast(theirs[at], ours[at])}"
    return f"it has {theirs!r}, this peer has {ours!r}"
