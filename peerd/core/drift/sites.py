"""A peer's sites. A site is a label with enough points, or else the rest of the window."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal, TypeVar

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.local import Local
from peerd.model import Count, Length
from peerd.numerics import Indices, Rows
from peerd.numerics.sources import REGULAR_RECORDS
from peerd.numerics.window import Window
from peerd.wire.messages import Number, Part, Text

T = TypeVar("T")
State = Literal["unusual", "rejecting", "silent", "gone", "usual"]
STATES: tuple[State, ...] = "unusual", "rejecting", "silent", "gone", "usual"  # In the order in which they are listed.
Label = Annotated[str, Meta(max_length=limits.MAX_LABEL_CHARS)]


class Look(Part, frozen=True):
    """What a site's points show. A score of 1 is unusual."""

    points: Count = 0
    score: Length = 0.0
    novel_share: Length | None = None
    fields: tuple[tuple[Text, Number], ...] = ()  # Those furthest off, and by how much in the user's units.
    shares: tuple[tuple[Count, Length], ...] = ()  # By cluster id.


class Site(Part, frozen=True):
    peer: Text
    label: Label | None
    state: State
    look: Look
    idle_seconds: Length
    rejected: Count
    rejected_by_field: dict[Text, Count]
    rejected_by_reason: dict[Text, Count] | None = None

    @property
    def score(self) -> float:
        """A site that sends nothing usable scores just enough to be listed after those whose points are unusual."""
        return self.look.score if self.state in ("unusual", "usual") else 1.0


def on_copy(local: Local, steps: float, run: Callable[["Labelled"], T], done: Callable[[T], None]) -> None:
    """Call `done(run(a copy of the window))`, where `run` takes so many arithmetic `steps` for each value."""
    window, context = local.window, local.context
    values = len(window) * window.dim
    work = steps * max(values, 1)
    context.when_free(values, lambda: context.compute(work, partial(run, Labelled(window)), done, "search"))


def leading(sites: Iterable[Site], top: int) -> tuple[Site, ...]:
    ranked = sorted(sites, key=lambda site: (-site.score, STATES.index(site.state), site.peer, site.label or ""))
    return tuple(ranked[:top])


class Labelled:
    """A copy of a window, oldest first, for a job to part into sites."""

    def __init__(self, window: Window) -> None:
        spans = window.spans(window.start, window.end)
        self.start = window.start
        self.points: Rows = np.concatenate([window.ring[span] for span in spans])
        self.codes = np.concatenate([window.sources.codes[span] for span in spans])
        self._sources = list(window.sources.by_code)

    def label(self, code: int) -> str | None:
        source = self._sources[code]
        return source.label if source else None

    def sites(self, known: Collection[str | None] = ()) -> Iterator[tuple[str | None, Indices]]:
        """Each site's label and rows. A label that is `known` to be a site stays one as its points dwindle."""
        sizes = np.bincount(self.codes, minlength=1)
        is_site = sizes >= REGULAR_RECORDS
        if known:
            is_site |= [self.label(code) in known for code in range(len(sizes))]
        codes = np.where(is_site[self.codes], self.codes, 0)
        order = codes.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        for code, (start, stop) in zip(
            codes[order[starts]].tolist(), pairwise([*starts.tolist(), len(order)]), strict=True
        ):
            yield self.label(code), order[start:stop]
