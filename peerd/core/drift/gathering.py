"""The two questions that make a baseline of the network's present windows."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.drift import making
from peerd.core.drift.baseline import RINGS, Layout
from peerd.core.drift.features import CLIP
from peerd.core.drift.making import Counts
from peerd.core.drift.questions import BULKY_WAVES
from peerd.core.drift.sites import Labelled, on_copy
from peerd.core.local import Local
from peerd.core.questions.question import Answers, Question
from peerd.errors import ProtocolError
from peerd.model import Share
from peerd.wire.arrays import Array, expect
from peerd.wire.messages import MAX_POINTS, Result

MOST_SAMPLED = 2 * making.SAMPLE_VALUES


class Drawn(Result, frozen=True, tag=9):
    values: Array  # The points, one after another.


class DrawQuestion(Question[Drawn], frozen=True, tag=13):
    """This share of every window's points, exactly as they are, so that bins can part values that repeat."""

    result = Drawn

    share: Share

    def crowd(self, local: Local) -> int:
        return BULKY_WAVES

    def answer(self, local: Local, done: Callable[[Drawn | None], None]) -> None:
        window = local.window
        positions = window.start + np.flatnonzero(making.sampled(window.start, len(window), self.share))
        done(Drawn(window.ring[positions[: MOST_SAMPLED // window.dim] % window.capacity].astype(float).ravel()))

    def check(self, local: Local, answer: Drawn) -> None:
        values = expect(answer.values, -1)
        if len(values) % local.window.dim or np.abs(values).max(initial=0) > limits.MAX_VALUE:
            raise ProtocolError("its sample cannot come from any points")

    def merge(self, local: Local, wave: int, answers: Answers[Drawn], done: Callable[[Drawn], None]) -> None:
        most = MOST_SAMPLED // local.window.dim * local.window.dim
        done(Drawn(np.concatenate([answer.values for answer in answers.values()], dtype=float)[:most]))


class Counted(Result, frozen=True, tag=10):
    counts: Counts


class CountQuestion(Question[Counted], frozen=True, tag=14):
    """Counts the points that the draw of this `share` left."""

    result = Counted

    layout: Layout
    cells: tuple[Annotated[float, Meta(ge=0, le=1)], ...]  # Their shares in the sample.
    share: Share

    def crowd(self, local: Local) -> int:
        return BULKY_WAVES

    def receive(self, local: Local) -> None:
        if self.layout.fault(local.window.dim) or len(self.cells) != RINGS * len(self.layout.clusters):
            raise ProtocolError("the baseline that it is making does not fit the fields")

    def answer(self, local: Local, done: Callable[[Counted | None], None]) -> None:
        def run(window: Labelled) -> Counted:
            left = ~making.sampled(window.start, len(window.points), self.share)
            sites = ((label, rows[left[rows]]) for label, rows in window.sites())
            return Counted(making.count(self.layout, self.cells, window.points, sites))

        on_copy(local, np.inf, run, done)

    def check(self, local: Local, answer: Counted) -> None:
        blocks = expect(answer.counts.blocks, making.BLOCKS, self.layout.features + 1)
        beyond, points = expect(answer.counts.beyond, len(self.layout.distances)), blocks[:, -1:]
        if points.max() > MAX_POINTS or (np.abs(blocks) > 2 * CLIP * points).any() or beyond.min() < 0:
            raise ProtocolError("its counts cannot come from any points")
        if answer.counts.variation and not answer.counts.variation.fits(local.window.dim):
            raise ProtocolError("its sites do not fit the fields")

    def merge(self, local: Local, wave: int, answers: Answers[Counted], done: Callable[[Counted], None]) -> None:
        done(Counted(Counts.joined([answer.counts for answer in answers.values()])))
