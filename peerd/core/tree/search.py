"""Looking for a parent.

A root dials every address that it knows of and does not see in its own tree, for ever and with back-off, so islands
merge and start order does not matter. A peer that sits too deep asks the root for a shallower place.
"""

import math
from dataclasses import dataclass

from peerd import limits
from peerd.core.context import Context
from peerd.core.effects import Dial
from peerd.core.events import Refused
from peerd.core.tree.links import Link, Links
from peerd.core.tree.position import Position
from peerd.errors import ProtocolError
from peerd.wire.messages import Decline, Place, Redirect, Seek

FIRST_DELAY = 0.1
LONGEST_DELAY = 4  # Heartbeat intervals, as a link that wants few heartbeats wants few probes.
SETTLED_DELAY = 30  # Heartbeat intervals, for an address that led only to this tree.
CLIMB_DELAY = 0.25


@dataclass(slots=True)
class Target:
    """An address that a root keeps trying. The flags say what the last try found; a name may have many records."""

    tried: float
    delay: float = 0.0
    ours: bool = False
    other: bool = False
    itself: bool = False


@dataclass(slots=True)
class Attempt:
    seek: Seek
    target: Target | None = None
    via: str | None = None  # The peer that redirected here, to go back to if this address cannot be reached.
    hops: int = 0
    leaving: Link | None = None  # The parent that this peer had when it set out.
    opened: bool = False


class Search:
    def __init__(self, context: Context, links: Links, position: Position) -> None:
        self._context = context
        self._links = links
        self._position = position
        self._contacts: dict[str, None] = {}  # The most useful last.
        self._lost_parent: str | None = None
        self._targets: dict[str, Target] = {}
        self._dials: dict[str, Attempt] = {}
        self._asked: dict[Link, Attempt] = {}
        self._peers = 1
        self._climb_at = math.inf
        self._climb_delay = CLIMB_DELAY
        self.due = context.now

    @property
    def expects_company(self) -> bool:
        """Whether the settings name any peer but this one."""
        settings = self._context.settings
        return settings.parent is not None or any(
            not (target := self._targets.get(address)) or not target.itself or target.other or target.ours
            for address in settings.join
        )

    # The tree's news

    def attached(self, link: Link) -> None:
        if link is self._position.parent:
            self._targets.clear()
            self._climb_at, self._climb_delay = math.inf, CLIMB_DELAY

    def detached(self, link: Link) -> None:
        if link.address:
            self._remember(link.address)
        if self._position.root_since == self._context.now:
            self._lost_parent = link.address

    def tree_changed(self) -> None:
        position = self._position
        self._remember(*position.members)
        if position.place:
            path = position.place.path
            self._remember(*position.place.siblings[::-1], *(member.address for member in (*path[-8:], path[0])))
        if position.peers < self._peers:
            self._targets = {address: old for address, old in self._targets.items() if old.other or old.itself}
        self._peers = position.peers
        self.due = self._context.now

    # One attempt

    def opened(self, link: Link) -> None:
        if link.dialled in self._dials:
            attempt = self._dials[link.dialled]
            attempt.opened = True
            self.ask(link, attempt)

    def ask(self, link: Link, attempt: Attempt) -> None:
        self._asked[link] = attempt
        self._links.send(link, attempt.seek)

    def dial_ended(self, address: str, failed: bool) -> None:
        attempt = self._dials.pop(address)
        if failed and attempt.target:
            attempt.target.other = True
        if not attempt.opened:
            self._go_back(attempt)
        self.due = self._context.now

    def closed(self, link: Link) -> None:
        if attempt := self._asked.pop(link, None):
            if attempt.target:
                attempt.target.other = True
            self._go_back(attempt)
            self.due = self._context.now

    def turned_round(self, link: Link) -> None:
        """The peer that was asked is junior, and now asks this one."""
        if (attempt := self._asked.pop(link, None)) and attempt.target:
            attempt.target.other = True

    def found_itself(self, link: Link) -> None:
        if (attempt := self._asked.pop(link, None)) and attempt.target:
            attempt.target.itself = True
            self._contacts.pop(link.dialled or "", None)

    def answered(self, link: Link, answer: Place | Redirect | Decline) -> None:
        attempt = self._asked.pop(link, None)
        if attempt is None:
            raise ProtocolError("it answered a search that was not made")
        self.due = self._context.now
        same = isinstance(answer, Decline) and answer.why == "same"
        if attempt.target:
            attempt.target.ours |= same
            attempt.target.other |= not same
        match answer:
            case Place() if self._suits(link, answer, attempt):
                self._position.take_place(link, answer)
                return
            case Redirect(address, mode) if attempt.hops < limits.MAX_REDIRECTS and attempt.seek.mode != "pin":
                via = link.dialled or link.address
                self._dial(
                    address, Attempt(Seek(mode, attempt.seek.depth), None, via, attempt.hops + 1, attempt.leaving)
                )
            case Decline("same"):
                self._contacts.pop(link.dialled or "", None)
            case Decline("loop", names):
                self._context.effects.append(Refused(link.peer.name, loop_reason(names)))
        self._links.close(link, "the search went on")

    def release(self, address: str) -> None:
        if self._context.settings.parent is None:
            self._dial(address, Attempt(Seek("descend"), leaving=self._position.parent))

    def poll(self) -> None:
        self.due = self._climb() if self._position.parent else self._probe()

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
        wanted = self._position.parent in (None, attempt.leaving)
        if wanted and address not in self._dials:
            self._dials[address] = attempt
            self._context.effects.append(Dial(address))

    def _go_back(self, attempt: Attempt) -> None:
        if attempt.via and attempt.leaving is None:
            self._dial(attempt.via, Attempt(Seek("insist"), hops=attempt.hops + 1))

    def _remember(self, *addresses: str | None) -> None:
        for address in filter(None, addresses):
            self._contacts.pop(address, None)
            self._contacts[address] = None
        while len(self._contacts) > limits.MAX_CONTACTS:
            del self._contacts[next(iter(self._contacts))]

    def _wanted(self) -> list[str]:
        settings, position = self._context.settings, self._position
        if settings.parent is not None:
            return [settings.parent]
        in_tree = {*position.members, *(link.address for link in position.children)}
        addresses = dict.fromkeys([*reversed(self._contacts), *position.census.join])
        return sorted((each for each in addresses if each not in in_tree), key=lambda each: each == self._lost_parent)

    def _probe(self) -> float:
        now, settings = self._context.now, self._context.settings
        self._targets = {address: self._targets.get(address) or Target(now) for address in self._wanted()}
        busy = {*self._dials, *(link.dialled for link in self._asked)}
        due = math.inf
        for address, target in self._targets.items():
            if address in busy:
                continue
            settled = (target.ours or target.itself) and not target.other
            at = target.tried + (SETTLED_DELAY * settings.heartbeat if settled else target.delay)
            if at > now:
                due = min(due, at)
            elif len(busy) < limits.MAX_DIALS:
                busy.add(address)
                longest = max(LONGEST_DELAY * settings.heartbeat, 1.0)
                target.delay = min(max(2 * target.delay, FIRST_DELAY), longest) * self._context.rng.uniform(0.75, 1)
                target.tried, target.ours, target.other = now, False, False
                self._dial(address, Attempt(Seek("enter" if settings.parent is None else "pin"), target))
        return due

    def _climb(self) -> float:
        now, settings, position = self._context.now, self._context.settings, self._position
        root = position.path[0].address
        if settings.parent is not None or root is None or position.depth <= deepest(position.peers, settings.fanout):
            self._climb_at, self._climb_delay = math.inf, CLIMB_DELAY
        elif now >= self._climb_at or self._climb_at == math.inf:
            if now >= self._climb_at:
                self._dial(root, Attempt(Seek("descend", position.depth), leaving=position.parent))
            self._climb_at = now + self._climb_delay * self._context.rng.uniform(0.5, 1)
            self._climb_delay *= 2
        return self._climb_at


def deepest(peers: int, fanout: int) -> float:
    """The depth beyond which a peer looks for a shallower place."""
    return math.inf if fanout < 2 else math.ceil(math.log(peers, fanout)) + (1 if peers <= 64 else 2)


def loop_reason(names: tuple[str, ...]) -> str:
    return f"the parent settings form a loop ({' → '.join(map(repr, names))}): one of these peers must have no parent"
