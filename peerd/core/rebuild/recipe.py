"""The waves of one rebuild, as a generator: it yields each question or job, and is sent the result."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from peerd import limits
from peerd.core.rebuild.course import reshaped
from peerd.core.rebuild.questions import table_of
from peerd.core.settings import Settings
from peerd.model import MAX_MAGNITUDE, Model, Reason, Terms, epsilon_for, inherit_ids
from peerd.numerics import Floats, kmeans
from peerd.numerics.assign import COUNT, DISTANCE, Centroids, moved, step_size, steps
from peerd.wire.arrays import narrow
from peerd.wire.messages import ModelMonitor, Question, Sample, SampleQuestion, SumsQuestion

CLOSE = 0.4  # Of ε. Lloyd steps go on until one is shorter than this...
VERY_CLOSE = 0.02  # ...or than this, for a first model or on request.
CELLS = 32  # Of a sample, for each centroid. A first model, or one on request, gets twice as many.
UNIFORM_DRAWS = 256  # For each centroid. A model from a sample alone is then off by about a tenth of its radius.
SPARE_WAVES = 8  # Beyond `refine`, while a step is longer than the radius. Each gains at least three digits.


@dataclass(frozen=True, slots=True)
class Plan:
    monitor: ModelMonitor
    terms: Terms
    start: Floats | None  # The centroids to start from.
    shape: Model | None  # The model of the last search, whose rows are those of `start`. None: search now.
    points: int  # Roughly.
    thorough: bool
    epsilon: float  # The last model's, or 0 to round nothing.
    routine: bool  # The data has only drifted, so that ε is a fair guide to its fine structure.


@dataclass(frozen=True, slots=True)
class Job:
    work: int
    run: Callable[[], object]


@dataclass(frozen=True, slots=True)
class Outcome:
    centers: Floats
    table: Floats  # About `centers`.
    peers: int
    version: int
    wave: int | None  # The sums wave that a warm start can use.
    searched: bool

    def model(
        self,
        terms: Terms,
        previous: Model | None,
        known: Sequence[Model],
        builder: int,
        wall: float,
        reason: Reason,
        misfit: float,
    ) -> Model:
        """Ids come from `previous`. The version and any new ids are above those of all the `known` models."""
        radii, shares = summary(self.table)
        ids, next_id = inherit_ids(previous, self.centers, max((model.next_id for model in known), default=0))
        return Model(
            version=1 + max([self.version, *(model.version for model in known)]),
            builder=builder,
            built_at=wall,
            reason=reason,
            misfit=min(misfit, MAX_MAGNITUDE),
            peers=self.peers,
            points=min(round(self.table[:, COUNT].sum()), limits.MAX_COUNT),
            terms=terms,
            epsilon=epsilon_for(terms, self.centers, radii, shares),
            ids=ids,
            next_id=next_id,
            centers=self.centers,
            radii=radii,
            shares=shares,
        )


Recipe = Generator[Question | Job, Any, Outcome | None]


def rebuild(plan: Plan, settings: Settings, rng: np.random.Generator) -> Recipe:
    """None if no window holds a point."""
    k = plan.terms.k
    if settings.refine == 0 and k > 1:
        return (yield from _from_sample(plan, settings, rng))

    centers = np.zeros((1, settings.dim)) if plan.start is None else plan.start
    search, searched = k > 1 and plan.shape is None, False
    allowed = max(settings.refine, 1) * (4 if plan.thorough else 1)
    rounding, outcome = plan.epsilon, None
    for taken in range(1, allowed + SPARE_WAVES + 1):
        if search:
            sample = yield from _sample(plan, settings, uniform=False)
            if sample is None:
                return None
            points, weights = sample.points, sample.weights
            current = None if plan.start is None else centers
            work = 200 * len(points) * (k + 16) * (settings.dim + 4)
            centers = yield Job(work, partial(kmeans.search, points, weights, k, current, rng))
            searched = True

        asked = narrow(centers, rounding * 1e-3)
        wave, sums = yield SumsQuestion(plan.monitor, asked, rounding * 1e-2)
        if sums is None or not any(sums.counts):
            return None
        before, asked = table_of(sums), asked.astype(float)
        centers = asked + steps(before)
        table = moved(before, centers - asked)

        held = table[:, COUNT] > 0
        # Data that moved since the search can leave a centroid with no points, and no alert would bring it back.
        search = k > 1 and (not held.all() or (not searched and plan.shape is not None and reshaped(plan.shape, table)))
        centers = centers[held]
        warm = held.all() and settings.refine > 0
        outcome = Outcome(centers, table[held], sums.peers, sums.version, wave if warm else None, searched)
        radii, shares = summary(outcome.table)
        epsilon, step = epsilon_for(plan.terms, centers, radii, shares), step_size(before)
        # After a step longer than the radius, the radius is an estimate from a difference of large numbers.
        sound = step <= 0.5 * (radii @ shares) or not (centers - asked[held]).any()
        rounding = min(plan.epsilon, epsilon) if sound else 0.0
        # One step is all that a mean needs, and the next wave would only measure the radius better.
        close = step <= (VERY_CLOSE if plan.thorough else CLOSE if k > 1 else np.inf) * epsilon
        if sound and held.all() and not search and (close or taken >= allowed):
            break
    return outcome


def summary(table: Floats) -> tuple[Floats, Floats]:
    """The clusters' radii and shares."""
    counts = table[:, COUNT]
    return table[:, DISTANCE] / counts, counts / counts.sum()


def sample_size(settings: Settings, k: int, uniform: bool, thorough: bool = False) -> int:
    size = max(UNIFORM_DRAWS * k, 1000) if uniform else CELLS * max(k, 4) * (2 if thorough else 1)
    return min(settings.sample or size, limits.MAX_SAMPLE_VALUES // settings.dim)


def _sample(plan: Plan, settings: Settings, uniform: bool) -> Generator[Question | Job, Any, Sample | None]:
    """In float64, however it travelled. None if no window holds a point."""
    size = sample_size(settings, plan.terms.k, uniform, plan.thorough)
    tolerance = plan.epsilon * (0.1 if plan.routine else 1e-4)
    _, sample = yield SampleQuestion(plan.monitor, size, plan.points, uniform, tolerance)
    if sample is None or not len(sample.points):
        return None
    return Sample(sample.peers, sample.version, sample.points.astype(float), sample.weights.astype(float))


def _from_sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Recipe:
    """The paper's rebuild: Lloyd's algorithm on a uniform sample, from the current centroids."""
    sample = yield from _sample(plan, settings, uniform=True)
    if sample is None:
        return None
    points, weights = sample.points, sample.weights

    def run() -> Outcome:
        centers = kmeans.seed(points, weights, plan.terms.k, plan.start, rng)
        return Outcome(centers, Centroids(centers).sums(points, weights), sample.peers, sample.version, None, True)

    outcome: Outcome = yield Job(20 * len(points) * (plan.terms.k + 16) * (settings.dim + 4), run)
    return outcome
