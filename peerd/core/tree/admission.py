"""Answering a peer that looks for a parent: offer it a place, send it on, or ask it to be the parent instead."""

from dataclasses import dataclass

from peerd.core.context import Context
from peerd.core.events import Refused
from peerd.core.tree.links import Link, Links
from peerd.core.tree.position import Position
from peerd.core.tree.search import Attempt, Search, loop_reason
from peerd.errors import ProtocolError
from peerd.wire.messages import Census, Decline, Place, Redirect, Release, Seek


@dataclass(slots=True)
class Seat:
    """A child, or a caller that has been offered a place."""

    seek: Seek
    offer: Place
    sent_there: int = 0  # Callers redirected to it since its last census.
    released: bool = False

    @property
    def pinned(self) -> bool:
        return self.seek.mode == "pin"


class Admission:
    def __init__(self, context: Context, links: Links, position: Position, search: Search) -> None:
        self._context = context
        self._links = links
        self._position = position
        self._search = search
        self._seats: dict[Link, Seat] = {}

    def closed(self, link: Link) -> None:
        self._seats.pop(link, None)

    def seek(self, link: Link, seek: Seek) -> None:
        if link in self._seats or link is self._position.parent:
            raise ProtocolError("it asked for a place that it has")
        for neighbour in self._position.neighbours if seek.suspect is not None else ():
            if neighbour.peer.rank.id == seek.suspect:
                self._links.probe(neighbour, suspected=True)
        answer = Decline("none") if seek.mode == "warn" else self._answer(link, seek)
        if seek.mode == "insist" or answer == Decline("same"):
            # The caller could not reach the root, or is a root that does not count this peer as its own.
            self._position.doubt_path()
        if answer is None:
            self._search.ask(link, Attempt(Seek("descend")))
            return
        self._links.send(link, answer)
        if isinstance(answer, Place):
            self._seats[link] = Seat(seek, answer)
        else:
            self._links.close(link, "its search went on")

    def census(self, link: Link, census: Census) -> None:
        seat = self._seats.get(link)
        if seat is None:
            raise ProtocolError("a census came from a peer that is not a child")
        seat.sent_there = 0
        if link in self._position.children:
            self._position.update_child(link, census)
        else:
            self._position.add_child(link, census, seat.offer)
            self._release_surplus()

    def _answer(self, link: Link, seek: Seek) -> Place | Redirect | Decline | None:
        """Returns None if this peer is a root and junior to the caller, and so should ask the caller for a place."""
        position, settings = self._position, self._context.settings
        path, caller = position.path, link.peer.rank
        ids = [member.id for member in path]
        if caller.id in ids:
            if seek.mode != "pin":
                return Decline("same")
            names = (link.peer.name, *(member.name for member in reversed(path[ids.index(caller.id) :])))
            self._context.effects.append(Refused(link.peer.name, loop_reason(names)))
            return Decline("loop", names)
        if seek.mode == "pin":
            return position.offer()
        if seek.mode == "enter" and position.parent and path[0].address:
            return Redirect(path[0].address, "enter")
        if settings.parent is not None or (seek.depth is not None and len(path) >= seek.depth):
            return Decline("none")
        if caller < self._links.rank:
            free = position.parent is None and not self._search.resting
            return None if free and seek.depth is None else Decline("none")

        taken = sum(not seat.released and other.peer.rank.id != caller.id for other, seat in self._seats.items())
        if taken >= settings.fanout and seek.mode != "insist" and (address := self._next_below(link)):
            return Redirect(address, "descend")
        return position.offer()

    def _next_below(self, caller: Link) -> str | None:
        """The address of the child with the smallest subtree, among those that could be the caller's parent."""

        def size(link: Link) -> int:
            child = self._position.children.get(link)
            return (child.census.peers if child else 1) + self._seats[link].sent_there

        able = [
            link
            for link, seat in self._seats.items()
            if link.address
            and not (seat.pinned or seat.released)
            and link.peer.rank < caller.peer.rank
            # A caller sent to a child that has frozen would wait out its whole dial.
            and not (link.heartbeat and link.heartbeat.overdue(self._context.now))
        ]
        if not able:
            return None
        chosen = min(able, key=size)
        self._seats[chosen].sent_there += 1
        self._links.probe(chosen)
        return chosen.address

    def _release_surplus(self) -> None:
        staying = [link for link in self._position.children if not self._seats[link].released]
        movable = [link for link in staying if self._seats[link].seek.mode not in ("pin", "insist")]
        if len(staying) > self._context.settings.fanout and movable:
            junior = max(movable, key=lambda link: link.peer.rank)
            if address := self._next_below(junior):
                self._seats[junior].released = True
                self._links.send(junior, Release(address))
