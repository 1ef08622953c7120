"""Where this peer stands: its parent and children, and what it knows of the tree above and below.

A `Census` goes up and a `Place` goes down when they change, after a short gap. A new path goes down at once.
"""

import math
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.events import NeighbourJoined, NeighbourLeft
from peerd.core.tree.heartbeats import AutoHeartbeat
from peerd.core.tree.links import Link, Links
from peerd.model import Parameters
from peerd.wire.messages import MAX_PEERS, MAX_POINTS, Census, Doubt, Member, Place

GAP = 0.1  # Seconds. Without it, each of many peers that join at once would cost a message on every link.
POINTS_STEP = 1.4  # The root needs the number of points only to see it double or halve.
OWN_POINTS_STEP = 1.05  # Without this, a window that is filling would be counted afresh for each point.


class Listener(Protocol):
    def attached(self, link: Link) -> None: ...
    def detached(self, link: Link) -> None: ...
    def tree_changed(self) -> None: ...


@dataclass(slots=True, eq=False)
class Child:
    census: Census
    told: Place  # The last place that the child was sent.


class Position:
    def __init__(self, context: Context, links: Links) -> None:
        self._context = context
        self._links = links
        self._me = Member(context.id, context.settings.name, context.settings.address, context.settings.transient)
        self.listeners: list[Listener] = []
        self.parent: Link | None = None
        self.children: dict[Link, Child] = {}
        self.place: Place | None = None
        self.root_since = context.now
        self._points = 0
        self._idle = False
        self.census = self._count()
        self._reported: Census | None = None
        self._last_told = -math.inf
        self.due = math.inf

    @property
    def path(self) -> tuple[Member, ...]:
        """From the root to this peer."""
        return (*self.place.path, self._me) if self.place else (self._me,)

    @property
    def depth(self) -> int:
        return len(self.place.path) if self.place else 0

    @property
    def peers(self) -> int:
        return max(self.place.peers, self.depth + self.census.peers) if self.place else self.census.peers

    @property
    def transient(self) -> int:
        """How many of the `peers` are transient."""
        if self.place is None:
            return self.census.transient
        below = self.census.peers - self.census.transient
        seen = sum(not member.transient for member in self.place.path) + below
        return self.peers - max(self.place.peers - self.place.transient, seen, 0)

    @property
    def parameters(self) -> Parameters:
        return self.place.parameters if self.place else self._context.settings.parameters

    @property
    def idle(self) -> str | None:
        return self.place.idle if self.place else self.census.idle

    @property
    def members(self) -> tuple[str, ...]:
        """A few peers of this tree, the same for all in it: those with the lowest of the random ids."""
        return self.place.members if self.place else tuple(address for _, address in self.census.members)

    @property
    def neighbours(self) -> list[Link]:
        return [self.parent, *self.children] if self.parent else list(self.children)

    def set_load(self, points: int, idle: bool) -> None:
        if idle != self._idle or differs(points, self._points, OWN_POINTS_STEP):
            self._points, self._idle = points, idle
            self._changed()

    def take_place(self, link: Link, place: Place) -> None:
        """Follow the parent's news, or make `link` the uplink."""
        new = link is not self.parent
        if new and self.parent:
            self._links.close(self.parent, "this peer moved to another parent")
        # Only this end knows the host that the parent is reached at.
        path = (*place.path[:-1], replace(place.path[-1], address=link.address))
        moved = self.place is None or path != self.place.path
        self.parent, self.place = link, replace(place, path=path)
        link.relays = True
        link.beyond = (*(member.address for member in path[-2:-1] if member.address), *place.siblings)
        if new:
            self._reported = None
            self._report()
            self._attach(link)
        self._changed(urgent=moved)

    def add_child(self, link: Link, census: Census, told: Place) -> None:
        for other in list(self.children):
            if other.peer.rank.id == link.peer.rank.id:
                self._links.close(other, "it connected again")
        self.children[link] = Child(census, told)
        self.update_child(link, census)
        self._attach(link)

    def update_child(self, link: Link, census: Census) -> None:
        self.children[link].census = census
        link.relays, link.beyond = census.peers > 1, census.children
        self._changed()

    def remove(self, link: Link, reason: str) -> None:
        was_parent = link is self.parent
        if was_parent:
            self.parent, self.place, self.root_since = None, None, self._context.now
        elif self.children.pop(link, None) is None:
            return
        self._context.effects.append(NeighbourLeft(link.peer.name, "parent" if was_parent else "child", reason))
        for listener in self.listeners:
            listener.detached(link)
        self._changed(urgent=was_parent)

    def offer(self) -> Place:
        return Place(
            self.path, self.peers, self.census.children, self.members, self.parameters, self.idle, self.transient
        )

    def doubt_path(self) -> None:
        """Have each link from here to the root probed."""
        if self.parent and isinstance(self.parent.heartbeat, AutoHeartbeat):
            self._links.send(self.parent, Doubt())
            self._links.probe(self.parent)

    def announce(self) -> None:
        for listener in self.listeners:
            listener.tree_changed()

    def poll(self) -> None:
        self.due, self._last_told = math.inf, self._context.now
        self._report()
        place = self.offer()
        for link, child in self.children.items():
            if child.told != place:
                child.told = place
                self._links.send(link, place)

    def _attach(self, link: Link) -> None:
        self._links.keep(link, is_child=link is self.parent)
        self._context.effects.append(NeighbourJoined(link.peer.name, "parent" if link is self.parent else "child"))
        for listener in self.listeners:
            listener.attached(link)

    def _changed(self, urgent: bool = False) -> None:
        self.census = self._count()
        self.due = min(self.due, self._context.now if urgent else self._last_told + GAP)
        self.announce()

    def _report(self) -> None:
        census, last = self.census, self._reported
        if self.parent and (
            last is None
            or differs(census.points, last.points, POINTS_STEP)
            or replace(census, points=last.points) != last
        ):
            self._reported = census
            self._links.send(self.parent, census)

    def _count(self) -> Census:
        below = [child.census for child in self.children.values()]
        members = {member for census in below for member in census.members}
        members |= {(link.peer.rank.id, address) for link in self.children if (address := link.address)}
        join = dict.fromkeys([*self._context.settings.join, *(address for census in below for address in census.join)])
        idle = [census.idle for census in below if census.idle is not None]
        most = min(max(self._context.settings.fanout, limits.MEMBERS_IN_MIND), limits.CHILDREN_IN_MIND)
        seniors = sorted(self.children, key=lambda link: link.peer.rank)[:most]
        return Census(
            peers=min(1 + sum(census.peers for census in below), MAX_PEERS),
            points=min(self._points + sum(census.points for census in below), MAX_POINTS),
            members=tuple(sorted(members)[: limits.MEMBERS_IN_MIND]),
            join=tuple(join)[: limits.MAX_JOIN],
            idle=self._me.name if self._idle else min(idle, default=None),
            children=tuple(address for link in seniors if (address := link.address)),
            transient=min(self._me.transient + sum(census.transient for census in below), MAX_PEERS),
        )


def differs(a: float, b: float, factor: float) -> bool:
    """Whether one of two amounts is at least `factor` times the other."""
    return a != b and (a >= factor * b or b >= factor * a)
