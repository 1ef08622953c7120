"""Which addresses a root dials, and when.

It tries every address that it knows of and does not see in its own tree, with back-off, so islands merge and start
order does not matter. An address that led only to its own tree is tried seldom, until a peer comes or goes.

An address in `join` is tried for ever. One that was only learned, and fails while all of `join` answers, is most likely
that of a peer that has left for good: an island would have dialled `join` itself. So it is tried ever less often.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from peerd import limits
from peerd.core.context import Context
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position

FIRST_DELAY = 0.1
# These two are in heartbeats, because a link that should carry few heartbeats should carry few dials.
LONGEST_DELAY = limits.MISSED_HEARTBEATS + 1
SETTLED_DELAY = 300
OUTAGE_SHARE = 1 / 8  # Under `auto`, the delay grows to this share of the time for which an address has failed.
FORGOTTEN_SECONDS = 30 * 86400.0  # A learned address that has failed for this long is given up.
# A new root's likeliest addresses nearly always lead somewhere. Dialling all at once would only cost handshakes.
FIRST_DIALS = 2
FIRST_SECONDS = 0.5
ANCESTORS = 8  # A peer remembers the root and this many of its nearest ancestors. A pinned chain has too many.

Finding = Literal["itself", "ours", "other"]


@dataclass(slots=True)
class Target:
    tried: float
    failing_since: float
    delay: float = 0.0
    found: set[Finding] = field(default_factory=set)  # What the last try found. A name may have many records.
    settled: int = 0  # How many tries in a row have found no other tree.


class Targets:
    def __init__(self, context: Context, position: Position) -> None:
        self._context = context
        self._position = position
        self._contacts: dict[str, None] = {}  # The most useful last.
        self._targets: dict[str, Target] = {}
        self._own: set[str] = set()  # Addresses in the settings that last led to this peer alone.
        self._lost_parent: str | None = None
        self._peers = 1
        self._doubt_until = -math.inf
        longest = LONGEST_DELAY * (context.settings.heartbeat or limits.SHORTEST_HEARTBEAT)
        self.longest = min(max(longest, 1.0), limits.LONGEST_REDIAL)  # Seconds between tries, unless an outage lasts.

    @property
    def expects_company(self) -> bool:
        """Whether the settings name any peer but this one."""
        settings = self._context.settings
        return settings.parent is not None or not self._own.issuperset(settings.join)

    def lost(self, link: Link, was_parent: bool) -> None:
        self._remember(link.address)
        self._doubt()
        if was_parent:
            self._lost_parent = link.address
            self._targets.clear()

    def tree_changed(self) -> None:
        position = self._position
        self._remember(*position.members)
        if position.place:
            above = (*position.place.path[-ANCESTORS:], position.place.path[0])
            self._remember(*position.place.siblings[::-1], *(member.address for member in above))
        if position.peers != self._peers:
            self._doubt()
        self._peers = position.peers

    def poll(self, busy: Collection[str | None], dial: Callable[[str, Target], None]) -> float:
        """Dial those that have waited longest, up to the limit. Returns when the next is due."""
        now = self._context.now
        self._targets = {address: self._targets.get(address) or Target(now, now) for address in self._wanted()}
        idle = [address for address in self._targets if address not in busy]
        configured = self._targets.keys() & {*self._position.census.join, self._context.settings.parent}
        cut_off = not all(self._targets[each].settled or self._is_settled(self._targets[each]) for each in configured)
        times = {address: self._judge(address, address not in configured, cut_off) for address in idle}
        ripe = sorted((address for address, at in times.items() if at <= now), key=times.__getitem__)
        widens = self._position.root_since + FIRST_SECONDS
        for address in ripe[: max((FIRST_DIALS if now < widens else limits.MAX_DIALS) - len(busy), 0)]:
            target = self._targets[address]
            target.settled = target.settled + 1 if self._is_settled(target) else 0
            if target.settled:
                target.failing_since = now
            target.delay = self._next_delay(target)
            target.tried, target.found = now, set()
            dial(address, target)
        return min((at for at in (*times.values(), widens) if at > now), default=math.inf)

    def _next_delay(self, target: Target) -> float:
        context = self._context
        outage = 0 if context.settings.heartbeat else context.now - target.failing_since
        longest = min(max(self.longest, OUTAGE_SHARE * outage), limits.LONGEST_REDIAL)
        return min(max(2 * target.delay, FIRST_DELAY), longest) * context.rng.uniform(0.75, 1)

    def _doubt(self) -> None:
        """For a while, distrust peers that say they are in this tree. They may not know yet that they are cut off."""
        self._doubt_until = self._context.now + self.longest

    def _judge(self, address: str, learned: bool, cut_off: bool) -> float:
        """Record what the last try found. Returns when to try again."""
        target, settings = self._targets[address], self._context.settings
        if target.found and address in settings.join:
            (self._own.add if target.found == {"itself"} else self._own.discard)(address)
        if not self._is_settled(target):
            outage = target.tried - target.failing_since if learned else 0.0
            if outage < FORGOTTEN_SECONDS:
                return target.tried + max(target.delay, 0 if cut_off else OUTAGE_SHARE * outage)
        # A name that led a lone peer only to itself may be about to get its other records.
        elif target.tried < self._doubt_until or (self._position.peers == 1 and address in self._own):
            return target.tried + self.longest
        self._contacts.pop(address, None)
        if learned:
            return math.inf
        # Each try costs a TLS handshake, so under `auto` they end up days apart.
        delay: float = self.longest * 4 ** min(target.settled, 8)
        return target.tried + min(delay, SETTLED_DELAY * (settings.heartbeat or math.inf))

    def _is_settled(self, target: Target) -> bool:
        return bool(target.found) and "other" not in target.found and self._context.settings.parent is None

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
