"""How far a peer's window may change before the last measurement's flag is in doubt.

A measurement gives every peer the average deviation p of all windows. A peer then watches p plus the change in its own
sums since, over its own points. Those vectors average to the true deviation. So while all lie in one convex zone, the
true one does too, which is the paper's lemma. The zones are the paper's as well. While the data is steady, the zone is
a ball for each group of features. While it drifts, the zone is the half-space that faces p in the leading group.
"""

import math
from collections import deque
from statistics import NormalDist

import numpy as np

from peerd.core.drift.features import CLIP
from peerd.core.drift.score import LEAST_POINTS, Scorer
from peerd.numerics import Floats, Rows
from peerd.numerics.window import Window

MARGIN = 0.25  # Of the limit. The zone reaches this far past it, so that a score at the limit has room.
CEILING = 1.5  # A drift that has grown to this many times its length is measured again, to keep its score current.
GROWTH = 0.1  # The limit depends on the number of points, which may change by this share between measurements.
CHANCE = 1e-3  # That sampling alone makes any peer's window look changed, at one look.
SPANS = 2, 4, 8, 16  # The latest so many turnovers of a window are held against those before them.


class Reading:
    """A measurement of all windows, as users see it."""

    def __init__(self, scorer: Scorer, deviation: Floats, points: int, limit: float | None) -> None:
        self.scorer, self.deviation, self.points = scorer, deviation, points
        self.limits = scorer.limits(points, limit)
        self.limit = float(self.limits[0])
        self.scores = scorer.scores(deviation, points)
        self.score = float(self.scores.max()) if points >= LEAST_POINTS else None
        self.drifting = None if self.score is None else self.score > self.limit

    def along(self, points: Rows) -> Floats:
        """How far each wide point lies along the way that the fields' means have moved."""
        features = self.scorer.features
        along: Floats = ((points - features.means) / features.spreads).clip(-CLIP, CLIP) @ self.deviation[
            features.cells :
        ]
        return along


class Zone:
    """Vectors are summed deviations followed by their number of points. `then` is what this peer gave the reading."""

    def __init__(self, reading: Reading, then: Floats, peers: int) -> None:
        self._reading, self._scorer, self._then = reading, reading.scorer, then
        self._slack = then[:-1] - then[-1] * reading.deviation
        self._room = GROWTH / 2 * (then[-1] + reading.points / peers)
        self._chance = CHANCE / peers
        chance = self._scorer.chance_squares(reading.points)
        self._squares = chance + (1 + MARGIN) * reading.limits
        if reading.drifting:
            group, features = int(reading.scores.argmax()), self._scorer.features
            facing = np.where(np.repeat(np.arange(len(chance)), features.sizes) == group, reading.deviation, 0)
            self._direction = facing / np.linalg.norm(facing)
            self._height = math.sqrt(chance[group] + (1 - MARGIN) * reading.limits[group])
            self._ceiling = CEILING * float(np.linalg.norm(facing))
        self._was_typical = self._is_typical(then)

    def resized(self, now: Floats) -> bool:
        return bool(abs(now[-1] - self._then[-1]) > self._room)

    def holds(self, now: Floats) -> bool:
        vector, points = now[:-1] - self._slack, now[-1]
        if self._reading.drifting is None or not points:
            return True
        if self._reading.drifting:
            return bool(self._height <= vector @ self._direction / points <= self._ceiling)
        return bool((self._scorer.squares(vector) <= self._squares * points**2).all())

    def is_chance(self, now: Floats) -> bool:
        """Whether sampling alone can explain a window that has left the zone.

        One window is noisier than all together, so it leaves a narrow zone often and returns by itself.
        """
        if self._was_typical and not self._reading.drifting:
            return self._is_typical(now)
        return self.are_alike(self._then, now)

    def are_alike(self, before: Floats, after: Floats) -> bool:
        """Whether these could be two random samples of the same data, in what matters to the flag."""
        earlier, later = max(before[-1], 1), max(after[-1], 1)
        change, points = after[:-1] / later - before[:-1] / earlier, 1 / (1 / earlier + 1 / later)
        if self._reading.drifting:
            return bool(abs(change @ self._direction) <= -NormalDist().inv_cdf(self._chance) / math.sqrt(points))
        return bool((self._scorer.squares(change) <= self._scorer.noise(points, self._chance)).all())

    def _is_typical(self, vector: Floats) -> bool:
        """Whether the window could be a random sample of the baseline's data."""
        scorer, points = self._scorer, max(vector[-1], 1)
        noise = scorer.noise(scorer.effective(points), self._chance)
        return bool((scorer.squares(vector[:-1] / points) <= noise).all())


class Turnovers:
    """A window's vector at each of its latest turnovers. Several together show a change that is lost in one's noise."""

    def __init__(self) -> None:
        self._vectors: deque[Floats] = deque(maxlen=2 * SPANS[-1])
        self._end = self._unmeasured = 0

    def measured(self) -> None:
        self._unmeasured = 0

    def note(self, vector: Floats, window: Window) -> list[tuple[Floats, Floats]]:
        """If the window has turned over: the sums before and since each place where an unmeasured change may be."""
        if window.start < self._end or not len(window):
            return []
        self._vectors.append(vector)
        self._end, self._unmeasured = window.end, self._unmeasured + 1
        vectors = np.array(self._vectors)
        spans = (span for span in SPANS if span <= min(self._unmeasured, len(vectors) - 1))
        return [(vectors[:-span].sum(axis=0), vectors[-span:].sum(axis=0)) for span in spans]
