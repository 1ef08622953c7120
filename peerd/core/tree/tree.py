"""Routes the tree's messages to the part that each is for."""

from peerd import limits
from peerd.core.context import Context
from peerd.core.events import Refused
from peerd.core.tree.admission import Admission
from peerd.core.tree.attendance import Attendance, Shortfall
from peerd.core.tree.links import Link, Links
from peerd.core.tree.position import Position
from peerd.core.tree.search import Search, loop_reason
from peerd.errors import ProtocolError
from peerd.wire.messages import (
    Busy,
    Census,
    Decline,
    Doubt,
    Heartbeat,
    Hello,
    Pace,
    Place,
    Probe,
    Redirect,
    Release,
    Seek,
    TreeMessage,
)


class Tree:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.links = Links(context, self._closed)
        self.position = Position(context, self.links)
        self.search = Search(context, self.links, self.position)
        self._admission = Admission(context, self.links, self.position, self.search)
        self.attendance = Attendance(context, self.position, self.search.targets)
        self.position.listeners += [self.search, self.attendance]

    @property
    def shortfall(self) -> Shortfall | None:
        """Whether fewer peers are connected than the settings lead this one to expect, and have been for a moment."""
        return None if self.attendance.mending else self.attendance.lack

    def opened(self, number: int, host: str, dialled: str | None) -> None:
        self.search.opened(self.links.add(number, host, dialled))

    def receive(self, link: Link, message: TreeMessage) -> None:
        from_parent = link is self.position.parent
        if link.hello is None and not isinstance(message, Hello):
            raise ProtocolError("a message came before the greeting")
        if isinstance(message, Place) and (
            message.path[-1].id != link.peer.rank.id or len(message.path) >= limits.MAX_DEPTH - 1
        ):
            raise ProtocolError("its path from the root is too long, or does not end at itself")
        match message:
            case Heartbeat() | Busy():
                pass
            case Probe():
                self.links.answer_probe(link)
            case Pace() if link in self.position.children:
                self.links.assume_pace(link, message)
            case Doubt() if link in self.position.children:
                self.position.doubt_path()
            case Hello():
                self.links.greet(link, message)
                if message.rank.id == self._context.id:
                    self._met_itself(link)
            case Seek():
                self.search.turned_round(link)
                self._admission.seek(link, message)
            case Census():
                self._admission.census(link, message)
            case Place(path) if from_parent:
                ids = [member.id for member in path]
                if self._context.id in ids and self._context.settings.parent is None:
                    return  # Ranks rule out a loop. The path is from before this peer gave up its rank; more follow.
                if self._context.id in ids:
                    # Pinned peers that took each other at the same moment.
                    loop = [member.name for member in reversed(path[ids.index(self._context.id) :])]
                    raise ProtocolError(loop_reason((self._context.settings.name, *loop)))
                self.position.take_place(link, message)
            case Place() | Redirect() | Decline():
                self.search.answered(link, message)
            case Release(address) if from_parent:
                self.search.release(address)
            case _:
                raise ProtocolError("it sent a message that only a parent, or only a child, may send")

    def _met_itself(self, link: Link) -> None:
        settings = self._context.settings
        if link.dialled is not None and link.dialled == settings.parent:
            self._context.effects.append(Refused(settings.name, loop_reason((settings.name, settings.name))))
        self.search.closed(link, "itself")
        self.links.close(link, "it is this peer")

    def _closed(self, link: Link, reason: str) -> None:
        self._admission.closed(link)
        self.position.remove(link, reason)
        self.search.closed(link)
