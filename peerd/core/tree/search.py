"""Looking for a parent: one attempt follows redirects until it is offered a place or declined.

A root makes an attempt for each of its targets. Any other peer makes one when it is released, or sits too deep.

A neighbour that freezes or loses power closes no link, and its other neighbours may have nothing to tell it for
minutes. So the first peer to notice dials them with a warning, and they probe it.
"""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.effects import Dial
from peerd.core.events import Refused
from peerd.core.tree.links import Link, Links
from peerd.core.tree.position import Position
from peerd.core.tree.targets import FIRST_DELAY, LONGEST_DELAY, Finding, Target, Targets
from peerd.errors import ProtocolError
from peerd.wire.messages import Decline, Place, Redirect, Seek

CLIMB_DELAY = 0.25
MAX_ATTEMPTS = 4 * limits.MAX_DIALS  # Dials to targets, and the redirects that they lead to.


@dataclass(slots=True)
class Attempt:
    seek: Seek
    target: Target | None = None
    via: str | None = None  # The peer that redirected here, to go back to if this address cannot be reached.
    hops: int = 0
    leaving: Link | None = None  # The parent that this peer had when it set out.
    opened: bool = False
    redirected: float = 0.0  # When `via` gave its redirect.

    def note(self, finding: Finding) -> None:
        if self.target:
            self.target.found.add(finding)


class Search:
    def __init__(self, context: Context, links: Links, position: Position) -> None:
        self._context = context
        self._links = links
        self._position = position
        self.targets = Targets(context, position)
        self._dials: dict[str, Attempt] = {}
        self._asked: dict[Link, Attempt] = {}
        self._uplink: Link | None = None
        self._last_parent: int | None = None
        self._rest, self._rest_until = 0.0, -math.inf  # The pause before looking for a parent again.
        self._shut_out: dict[int, float] = {}  # For each junior whose root is out of reach, when it first declined.
        self._suspect: int | None = None  # The id of the last neighbour that vanished.
        self._suspect_until = -math.inf
        self._climb_at = math.inf
        self._climb_delay = CLIMB_DELAY
        self.due = context.now

    @property
    def resting(self) -> bool:
        return self._context.now < self._rest_until

    # The tree's news

    def attached(self, link: Link) -> None:
        self._shut_out.clear()
        if link is self._position.parent:
            self._uplink = link
            self._climb_at, self._climb_delay = math.inf, CLIMB_DELAY

    def detached(self, link: Link) -> None:
        self.targets.lost(link, link is self._uplink)
        if link.vanished and self._context.settings.parent is None:
            self._suspect, self._suspect_until = link.peer.rank.id, self._context.now + limits.TLS_SECONDS
            for address in link.beyond:
                if address != self._context.settings.address:
                    self._dial(address, Attempt(Seek("warn"), leaving=self._position.parent))
        if link is self._uplink:
            # A link that fails as soon as it is made, such as one that closes a loop, must not be remade at full speed.
            now, parent = self._context.now, link.peer.rank.id
            flapping = parent == self._last_parent and now < link.opened + self.targets.longest
            self._rest = min(max(2 * self._rest, FIRST_DELAY), self.targets.longest) if flapping else 0.0
            self._rest_until = now + self._rest * self._context.rng.uniform(0.5, 1)
            self._last_parent, self._uplink = parent, None

    def tree_changed(self) -> None:
        self.targets.tree_changed()
        self.due = self._context.now

    # One attempt

    def opened(self, link: Link) -> None:
        if link.dialled in self._dials:
            attempt = self._dials[link.dialled]
            attempt.opened = True
            self.ask(link, attempt)

    def ask(self, link: Link, attempt: Attempt) -> None:
        self._asked[link] = attempt
        suspect = self._suspect if self._context.now < self._suspect_until else None
        self._links.send(link, replace(attempt.seek, suspect=suspect))

    def dial_ended(self, address: str, failed: bool) -> None:
        attempt = self._dials.pop(address)
        if failed:
            attempt.note("other")
        if not attempt.opened:
            self._go_back(attempt)
        self.due = self._context.now

    def closed(self, link: Link, finding: Finding = "other") -> None:
        if attempt := self._end(link, finding):
            self._go_back(attempt)

    def turned_round(self, link: Link) -> None:
        """The peer that this one asked for a place is the junior, and now asks for a place itself."""
        self._end(link, "other")

    def answered(self, link: Link, answer: Place | Redirect | Decline) -> None:
        attempt = self._end(link, "ours" if answer == Decline("same") else "other")
        if attempt is None:
            raise ProtocolError("it answered a search that was not made")
        match answer:
            case _ if attempt.seek.mode == "warn":
                pass
            case Place() if self._suits(link, answer, attempt):
                self._position.take_place(link, answer)
                return
            case Redirect(address, mode) if attempt.hops < limits.MAX_REDIRECTS and attempt.seek.mode != "pin":
                seek, via = Seek(mode, attempt.seek.depth), link.dialled or link.address
                self._dial(
                    address, Attempt(seek, None, via, attempt.hops + 1, attempt.leaving, redirected=self._context.now)
                )
            case Decline("same"):
                # The address that another tree named has led to this one, as a loopback or private address can.
                self._go_back(attempt)
            case Decline("none") if attempt.seek.mode == "insist":
                self._give_way(link, attempt)
            case Decline("loop", names):
                self._context.effects.append(Refused(link.peer.name, loop_reason(names)))
        self._links.close(link, "the search went on")

    def release(self, address: str) -> None:
        if self._context.settings.parent is None:
            self._dial(address, Attempt(Seek("descend"), leaving=self._position.parent))

    def poll(self) -> None:
        if self._position.parent:
            self.due = self._climb()
        elif self.resting:
            self.due = self._rest_until
        else:
            seek = Seek("enter" if self._context.settings.parent is None else "pin")
            busy = {*self._dials, *(link.dialled for link in self._asked)}
            expected = self.targets.expects_company
            self.due = self.targets.poll(busy, lambda address, target: self._dial(address, Attempt(seek, target)))
            if self.targets.expects_company != expected:  # A lone peer is isolated only if it expects company.
                self._position.announce()

    def _end(self, link: Link, finding: Finding) -> Attempt | None:
        if attempt := self._asked.pop(link, None):
            attempt.note(finding)
            self.due = self._context.now
        return attempt

    def _suits(self, link: Link, place: Place, attempt: Attempt) -> bool:
        if attempt.seek.mode != "pin" and not link.peer.rank < self._links.rank:
            raise ProtocolError("a junior peer offered to be the parent")
        if any(member.id == self._context.id for member in place.path):
            return False
        if self._position.parent is None:
            return True
        shallower = attempt.seek.depth is None or len(place.path) < self._position.depth
        return attempt.leaving is self._position.parent and shallower

    def _dial(self, address: str, attempt: Attempt) -> None:
        if self._position.parent not in (None, attempt.leaving):
            return
        if under_way := self._dials.get(address):
            # A search that has been redirected has come further than the one that began this dial, so it takes over.
            if not under_way.opened and under_way.seek.mode in ("enter", "warn") and attempt.hops:
                attempt.target, self._dials[address] = under_way.target, attempt
        elif len(self._dials) < MAX_ATTEMPTS:
            self._dials[address] = attempt
            self._context.effects.append(Dial(address))

    def _go_back(self, attempt: Attempt) -> None:
        if attempt.via and attempt.leaving is None:
            self._dial(attempt.via, Attempt(Seek("insist"), hops=attempt.hops + 1, redirected=attempt.redirected))

    def _give_way(self, link: Link, attempt: Attempt) -> None:
        """Rank behind a junior whose root stays out of reach, since there is no other way into its tree.

        The junior must still have named that root after it had time to notice if the root is dead.
        """
        now = self._context.now
        if self._position.parent is None and self._links.rank < link.peer.rank:
            if len(self._shut_out) >= limits.MAX_CONTACTS:
                self._shut_out.popitem()
            since = self._shut_out.setdefault(link.peer.rank.id, now)
            if attempt.redirected >= since + LONGEST_DELAY * self._links.interval(link):
                self._shut_out.clear()
                self._links.rank_behind(link.peer.rank)

    def _climb(self) -> float:
        """While this peer sits too deep, ask the root for a shallower place, ever less often. Returns when next."""
        now, settings, position = self._context.now, self._context.settings, self._position
        root = position.path[0].address
        if settings.parent is not None or root is None or position.depth <= deepest(position.peers, settings.fanout):
            self._climb_at, self._climb_delay = math.inf, CLIMB_DELAY
            return math.inf
        ripe = now >= self._climb_at
        if ripe:
            self._dial(root, Attempt(Seek("descend", position.depth), leaving=position.parent))
        if ripe or self._climb_at == math.inf:
            self._climb_at = now + self._climb_delay * self._context.rng.uniform(0.5, 1)
            self._climb_delay *= 2
        return self._climb_at


def deepest(peers: int, fanout: int) -> float:
    """The depth beyond which a peer looks for a shallower place."""
    return math.inf if fanout < 2 else math.ceil(math.log(peers, fanout)) + (1 if peers <= 64 else 2)


def loop_reason(names: tuple[str, ...]) -> str:
    return f"the parent settings form a loop ({' → '.join(map(repr, names))}): one of these peers must have no parent"
