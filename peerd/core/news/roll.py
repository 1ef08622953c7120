"""Who has left the tree. Each peer knows the names above and below it, so the root knows all, and it alone judges.
Transient peers are not on the roll.

A peer that comes back elsewhere may leave a dead link behind, over which its window would count a second time. The
first peer that has the name on two sides has both ways down probed.
"""

import itertools
import math
from collections import Counter
from collections.abc import Set

from peerd import limits
from peerd.core.local import Local
from peerd.core.news.messages import Below, Posting, Subject, Twice
from peerd.core.tree.attendance import ABSENCE_SECONDS
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError

FORGOTTEN_SECONDS = 86400.0  # Names change, as those of pods do. Older postings go when there is a new one.


class Roll:
    def __init__(self, local: Local) -> None:
        self._context, self._links, self._position = local.context, local.tree.links, local.tree.position
        self.present: set[str] = set()  # Above and below this peer.
        self.postings: dict[Subject, Posting] = {}  # At the root.
        self._below: dict[Link, set[str]] = {}
        self._reported: set[str] = set()
        self._twice: set[str] = set()
        self._missed: dict[str, float] = {}  # Since when.

    def attached(self, link: Link) -> None:
        if link is self._position.parent:
            self._reported, self.postings = set(), {}
        else:
            self._below[link] = set()

    def detached(self, link: Link, heard: dict[Subject, Posting]) -> None:
        """A peer that loses its parent may stay a root, so it takes over what the last root had posted."""
        if self._below.pop(link, None) is None:
            self.postings = {subject: posting for subject, posting in heard.items() if subject.kind == "peer"}

    def receive(self, link: Link, message: Below) -> None:
        if (names := self._below.get(link)) is None:
            raise ProtocolError("a message that only a child may send came from a parent")
        names.difference_update(message.removed)
        names.update(message.added)
        if len(names) > limits.MAX_ROLL:
            raise ProtocolError("it named too many peers")

    def probe_towards(self, names: Set[str]) -> None:
        for link, below in self._below.items():
            if further := names & below:
                self._links.send(link, Twice(tuple(sorted(further))))
            if further or link.peer.name in names:
                self._links.probe(link)

    def poll(self) -> float:
        """Returns when to be polled again."""
        now, parent = self._context.now, self._position.parent
        sides = [names if link.peer.transient else {link.peer.name, *names} for link, names in self._below.items()]
        below = set[str]().union(*sides)
        self._note_doubles([{self._context.settings.name}, *sides])
        if len(below) > limits.MAX_ROLL:
            below = set(sorted(below)[: limits.MAX_ROLL])
        if parent and below != self._reported:
            added, removed = sorted(below - self._reported), sorted(self._reported - below)
            self._links.send(parent, Below(tuple(added), tuple(removed)))
            self._reported = below
        before, self.present = (
            self.present,
            below | {member.name for member in self._position.path if not member.transient},
        )
        self._missed = {name: since for name, since in self._missed.items() if name not in self.present}
        self._missed |= dict.fromkeys(sorted(before - self.present), now)
        overdue = [name for name, since in self._missed.items() if now >= since + ABSENCE_SECONDS]
        for name in overdue:
            del self._missed[name]
        if parent is None:
            self._post(overdue)
        return min(self._missed.values(), default=math.inf) + ABSENCE_SECONDS

    def _note_doubles(self, sides: list[set[str]]) -> None:
        twice = {name for name, count in Counter(itertools.chain(*sides)).items() if count > 1}
        self.probe_towards(twice - self._twice)
        self._twice = twice

    def _post(self, gone: list[str]) -> None:
        wall = self._context.wall
        if gone:
            kept = [each for each in self.postings.values() if wall - each.since < FORGOTTEN_SECONDS]
            kept += [Posting(Subject("peer", name), "gone", wall) for name in gone]
            self.postings = {posting.subject: posting for posting in kept[-limits.MAX_POSTINGS // 2 :]}
        for subject, posting in self.postings.items():
            if posting.state == "gone" and subject.peer in self.present:
                self.postings[subject] = Posting(subject, "usual", wall)
