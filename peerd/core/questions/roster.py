"""Who is in the tree?"""

from collections.abc import Callable

from msgspec.structs import replace

from peerd.core.local import Local
from peerd.core.questions.question import Answers, Question
from peerd.model import Count, Length
from peerd.wire.messages import Address, Part, Result, Text


class Entry(Part, frozen=True):
    name: Text
    parent: Text | None
    points: Count
    idle_seconds: Length
    address: Address | None
    id: Count  # Names need not be unique.
    parent_id: Count | None


class Roster(Result, frozen=True, tag=2):
    entries: tuple[Entry, ...]


class TreeQuestion(Question[Roster], frozen=True, tag=2):
    result = Roster
    reads = "tree"

    def answer(self, local: Local, done: Callable[[Roster | None], None]) -> None:
        context, uplink = local.context, local.tree.position.parent
        entry = Entry(
            name=context.settings.name,
            parent=uplink.peer.name if uplink else None,
            points=len(local.window),
            idle_seconds=context.now - local.pulse.last,
            address=context.settings.address,
            id=context.id,
            parent_id=uplink.peer.rank.id if uplink else None,
        )
        done(Roster((entry,)))

    def merge(self, local: Local, wave: int, answers: Answers[Roster], done: Callable[[Roster], None]) -> None:
        # A peer that listens on every interface is at whichever host its neighbour sees.
        entries = (
            replace(entry, address=link.address) if link and entry.id == link.peer.rank.id else entry
            for link, roster in answers.items()
            for entry in roster.entries
        )
        done(Roster(tuple(entries)))

    def is_whole(self, result: Roster) -> bool:
        ids = {entry.id for entry in result.entries}
        return bool(ids) and {entry.parent_id for entry in result.entries} <= {None, *ids}
