"""A small cluster can vanish without moving the average by ε, so the peer that held most of it keeps watch on it."""

from collections.abc import Container, Sequence

from peerd.core.bucket import Spell
from peerd.core.rebuild.course import STARVED
from peerd.core.rebuild.questions import Answers
from peerd.core.tree.links import Link
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT

TRACE = 0.003  # Of a window. Noise, and the tails of its neighbours, leave a few points where a cluster was.
CHANCE = 2  # Points. On steady data, a cluster of a dozen can dwindle to a fifth by luck.


class Witness:
    """The clusters that this subtree watches. Each falls to whichever of the peer and its children held most of it."""

    def __init__(self, rows: Sequence[int] = (), answers: Answers | None = None, links: Container[Link] = ()) -> None:
        self._children: dict[Link, tuple[int, ...]] = {}
        self._own: dict[int, float] = {}  # The share of this window at which a cluster counts as gone.
        self._lost = False  # A child that watched some has left.
        self._vacancy = Spell()
        # Were this peer to become a root, some clusters would have lost their watchers. A mean has none to lose.
        self._watched_above = answers is not None and len(answers.centers) > max(len(rows), 1)
        heard = answers.parts if answers else {}
        parts = {source: sums for source, sums in heard.items() if source is None or source in links}
        for row in rows if parts else ():
            density = {source: sums.counts[row] / sums.peers for source, sums in parts.items()}
            if (source := max(density, key=density.__getitem__)) is None:
                counts = parts[None].counts
                self._own[row] = min(max(STARVED * counts[row] - CHANCE, 0) / max(sum(counts), 1), TRACE)
            else:
                self._children[source] = (*self.rows_of(source), row)

    def rows_of(self, child: Link) -> tuple[int, ...]:
        return self._children.get(child, ())

    def detached(self, link: Link) -> None:
        self._lost |= bool(self._children.pop(link, None))

    def vacant_since(self, table: Floats | None, is_root: bool, now: float) -> float:
        """Since when a cluster, or a part of the tree that watched one, has been gone. Infinity if none is."""
        vacant = self._lost or (is_root and self._watched_above)
        if self._own and table is not None:
            counts = table[:, COUNT].tolist()
            points = sum(counts)
            vacant |= any(counts[row] <= least * points for row, least in self._own.items())
        return self._vacancy.note(vacant, now)
