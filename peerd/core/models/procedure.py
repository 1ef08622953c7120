"""The waves of one rebuild, as a generator: it yields each question or job, and is sent the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from peerd import limits
from peerd.core.models import search
from peerd.core.models.messages import ModelMonitorNumber
from peerd.core.models.profile import Profile, changed, jumped, reshaped, vanished
from peerd.core.models.questions import ProfileQuestion, SampleQuestion, Sums, SumsQuestion
from peerd.core.models.runner import Job, Procedure
from peerd.core.questions.samples import Sample
from peerd.core.settings import Settings
from peerd.model import MAX_MAGNITUDE, Model, Parameters, Reason, epsilon_for, inherit_ids
from peerd.numerics import Floats
from peerd.numerics.assign import COST, COUNT, moved, step_size, steps
from peerd.wire.arrays import Packed, narrow

CLOSE = 0.4  # Of ε. Lloyd steps go on until one is shorter than this...
FAIRLY_CLOSE = 0.1  # ...or than this, for a first model or on request...
VERY_CLOSE = 0.02  # ...or than this, if such a model is also small, so that its waves cost little.
CELLS = 32  # Of a sample, for each centroid. A first model, or one on request, gets twice as many.
UNIFORM_DRAWS = 256  # For each centroid. A model from a sample alone is then off by about a tenth of its radius.
SPARE_WAVES = 8  # Beyond `refine`, while a step is longer than the radius. Each gains at least three digits.
SEARCHES = 3  # In one rebuild, while the data keeps moving between the sample and the sums.
# Of the radius. On still data, the first Lloyd step after a search was at most 0.13, over real and made-up sets. A
# longer one shows that the data has moved since the sample, so that another optimum may be better.
MOVED_ON = 0.17
NO_RADIUS = 1e-6  # Of a Lloyd step. The estimate of the radius after it is off by up to a hundredth of this.
EXACT_VALUES = 512  # A thorough rebuild of a model with at most so many values rounds nothing.
WIRE_ERROR = 0.02  # Of ε: how far rounding may move a centroid.
WIDENING = 1.3  # The factor by which a reach grows that the sample put a little short.


@dataclass(frozen=True, slots=True)
class Plan:
    monitor: ModelMonitorNumber
    parameters: Parameters
    scale: Floats | None
    previous: Model | None  # Under that scale. Its ids live on.
    points: int  # Roughly.
    thorough: bool
    start: Floats | None = None  # Centroids that are nearer the data than those of `previous`.
    profile: Profile | None = None  # The clusters as the last search left them. None: search now.
    scale_points: int = 0


@dataclass(frozen=True, slots=True)
class Outcome:
    plan: Plan
    centers: Floats
    reach: float | None
    sums: Floats  # About `centers`.
    peers: int
    version: int  # The highest that the waves met.
    wave: int | None  # The sums wave that a warm start can use.
    searched: bool
    settled: bool = True  # False if the data moved on before a search could catch up with it.
    moved_on: bool = False  # The first Lloyd step was longer than a sample's blur explains.

    def model(self, known: Sequence[Model], builder: int, wall: float, reason: Reason, misfit: float) -> Model:
        """Its version, and any new ids, are above those of all the `known` models."""
        plan, k, previous = self.plan, len(self.centers), self.plan.previous
        profile, next_id = Profile.of(self.sums, k), max((model.next_id for model in known), default=0)
        ids, next_id = inherit_ids(previous, self.centers, next_id)
        squares = self.sums[:k, COST].sum() / profile.counts.sum()
        return Model(
            version=1 + max([self.version, *(model.version for model in known)]),
            builder=builder,
            built_at=wall,
            reason=reason,
            misfit=min(misfit, MAX_MAGNITUDE),
            peers=self.peers,
            points=min(round(profile.points), limits.MAX_COUNT),
            parameters=plan.parameters,
            epsilon=epsilon_for(plan.parameters, self.centers, profile.radii, profile.shares),
            ids=ids,
            next_id=next_id,
            centers=self.centers,
            radii=profile.radii,
            shares=profile.shares,
            scale=plan.scale,
            scale_points=plan.scale_points,
            reach=self.reach,
            outliers=min(profile.outliers / profile.points, plan.parameters.outliers),
            deviation=math.sqrt(max(squares - profile.radius**2, 0)),
            searched=self.searched,
        )


def review(model: Model, searched: Profile | None, peers: int) -> Procedure[Reason | None]:
    """Why k-means needs a new search, if it does. `searched` is the profile that the last one left, if known."""
    sums: Sums | None
    _, sums = yield ProfileQuestion.about(model)
    if sums is None or sums.peers < peers or not any(sums.counts):
        return None
    profile = Profile.of(sums.table(), len(model.ids))
    if (
        vanished(searched or Profile.of_model(model), profile, model)
        and profile.outliers <= model.parameters.outliers * profile.points
    ):
        return "vanished"
    return "drift" if searched is None or changed(searched, profile, model, surely=False) else None


def rebuild(plan: Plan, settings: Settings, rng: np.random.Generator) -> Procedure[Outcome | None]:
    """None if no window holds a point."""
    parameters, previous = plan.parameters, plan.previous
    if settings.refine == 0 and parameters.searches:
        return (yield from _from_sample(plan, settings, rng))
    if not parameters.searches or (plan.profile and previous):
        centers = previous.centers if previous else np.zeros((1, settings.dim))
        start = centers[: parameters.k] if plan.start is None else plan.start
        reach = previous.reach if previous and parameters.outliers else None
        epsilon = previous.epsilon if previous else 0.0
        outcome = yield from _lloyd(plan, settings, start, reach, epsilon, plan.profile, 0.0)
        if outcome is None or outcome.settled:
            return outcome

    for _ in range(SEARCHES):
        if (sample := (yield from _sample(plan, settings, uniform=False))) is None:
            return None
        cells = sample.cells(settings.dim)
        work = 200 * len(cells.weights) * (parameters.k + 16) * (settings.dim + 4)
        found: search.Found = yield Job(work, partial(search.search, cells, parameters, previous, sample.error, rng))
        expected = Profile.of(found.sums, len(found.centers))
        epsilon = min(parameters.epsilon or math.inf, parameters.tolerance * max(expected.radius - sample.error, 0))
        outcome = yield from _lloyd(plan, settings, found.centers, found.reach, epsilon, expected, sample.error, True)
        if outcome is None:
            return None
        # The sample says nothing of peers that it missed, and little of windows that have since doubled.
        missed = sample.peers < outcome.peers or 2 * expected.points < outcome.sums[:, COUNT].sum()
        if outcome.settled and not (missed or outcome.moved_on):
            break
    return outcome


def _lloyd(
    plan: Plan,
    settings: Settings,
    centers: Floats,
    reach: float | None,
    epsilon: float,
    expected: Profile | None,
    error: float,
    searched: bool = False,
) -> Procedure[Outcome | None]:
    """Lloyd steps over all windows. They stop short if the clusters are not as `expected`.

    The expected radii may be off by `error`. `epsilon` is a guess, which sets how finely the first wave is rounded.
    """
    parameters, k = plan.parameters, len(centers)
    allowed = max(settings.refine, 1) * (4 if plan.thorough else 1)
    exact = not parameters.searches or (plan.thorough and centers.size <= EXACT_VALUES)
    # One step is all that a mean needs, and the next wave would only measure the radius better.
    closeness = (VERY_CLOSE if exact else FAIRLY_CLOSE) if plan.thorough else CLOSE if parameters.searches else math.inf
    outcome: Outcome | None = None
    for taken in range(1, allowed + SPARE_WAVES + 1):
        tolerance = 0.0 if exact and plan.thorough else WIRE_ERROR * epsilon
        question = SumsQuestion(plan.monitor, Packed.of(centers, tolerance), tolerance / 2, reach, plan.scale)
        sums: Sums | None
        wave, sums = yield question
        if sums is None or not any(sums.counts):
            return None
        asked, before = question.centers.points(settings.dim), sums.table()
        centers = asked + steps(before[:k])
        profile = Profile.of(moved(before, centers - asked), k)
        held = profile.counts > 0
        if not held.any():  # Every point is an outlier, so the data has moved away since the centroids were placed.
            reach = MAX_MAGNITUDE
            continue

        epsilon = epsilon_for(parameters, centers[held], profile.radii[held], profile.shares[held])
        if not exact:
            centers = narrow(centers, WIRE_ERROR * epsilon / math.sqrt(settings.dim))
        table, step = moved(before, centers - asked), step_size(before[:k])
        # After a step longer than the radius, the radius is an estimate from a difference of large numbers.
        sound = step <= 0.5 * profile.radius or not (centers - asked)[held].any()
        # With every point on a centroid no search can do better, though rounding may have split a point in the sample.
        perfect = searched and not profile.outliers and profile.radius <= NO_RADIUS * step
        if perfect and not held.all():
            centers, k = centers[held], int(held.sum())
            continue
        crowded = profile.outliers > parameters.outliers * profile.points
        if searched:
            assert expected
            # A reach that the sample put a little short is widened below, and is no surprise.
            surprised = reach == MAX_MAGNITUDE or reshaped(expected, profile, 2 * parameters.outliers, error)
            surprised |= taken == 1 and jumped(profile, steps(before[:k]), 2 * error + 0.1 * epsilon)
        else:
            surprised = k < parameters.k or bool(expected and reshaped(expected, profile, parameters.outliers))
        surprised = parameters.searches and not perfect and (surprised or not held.all())
        rows = np.append(held, np.ones(len(table) - k, bool))
        warm = held.all() and settings.refine > 0
        outcome = Outcome(
            plan,
            centers[held],
            reach,
            table[rows],
            sums.peers,
            sums.version,
            wave if warm else None,
            searched,
            not surprised,
            outcome.moved_on if outcome else step > MOVED_ON * profile.radius and not perfect,
        )
        close = step <= closeness * epsilon
        if surprised or (sound and not crowded and (close or taken >= allowed)):
            break
        if reach is not None:
            reach = max(reach * (WIDENING if crowded else 1), search.least_reach(centers, profile.radius, parameters))
        epsilon = epsilon if sound else 0.0
    return outcome


def sample_size(settings: Settings, k: int, uniform: bool, thorough: bool = False) -> int:
    size = max(UNIFORM_DRAWS * k, 1000) if uniform else CELLS * max(k, 4) * (2 if thorough else 1)
    return min(settings.sample or size, limits.MAX_SAMPLE_VALUES // settings.dim)


def _sample(plan: Plan, settings: Settings, uniform: bool) -> Procedure[Sample | None]:
    """None if no window holds a point."""
    size = sample_size(
        settings, plan.parameters.k, uniform, plan.thorough and plan.parameters.k * settings.dim <= EXACT_VALUES
    )
    sample: Sample | None
    _, sample = yield SampleQuestion(size, plan.points, uniform, plan.scale)
    return sample if sample and len(sample.weights) else None


def _from_sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Procedure[Outcome | None]:
    """The paper's rebuild: Lloyd's algorithm on a uniform sample, from the current centroids."""
    if (sample := (yield from _sample(plan, settings, uniform=True))) is None:
        return None
    cells = sample.cells(settings.dim)
    work = 20 * len(cells.weights) * (plan.parameters.k + 16) * (settings.dim + 4)
    found: search.Found = yield Job(
        work, partial(search.descend, cells, plan.parameters, plan.previous, sample.error, rng)
    )
    return Outcome(plan, found.centers, found.reach, found.sums, sample.peers, sample.version, None, True)
