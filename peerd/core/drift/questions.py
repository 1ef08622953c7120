"""The questions that a running baseline brings: orders, measurements, sites and examples."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, cast

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.drift import orders
from peerd.core.drift.baseline import RINGS, Baseline
from peerd.core.drift.sites import Label, Labelled, Site, leading, on_copy
from peerd.core.drift.stacks import stacked
from peerd.core.drift.watch import SiteWatch
from peerd.core.drift.yardsticks import AgainstOthers, Moments
from peerd.core.local import Local
from peerd.core.models.messages import KMEANS
from peerd.core.questions.question import Answers, Question
from peerd.errors import ProtocolError
from peerd.model import Count, Length, Model
from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import chunks
from peerd.wire.arrays import Array, expect, narrow
from peerd.wire.messages import MAX_PEERS, MAX_POINTS, Part, Result, Serial, Text

if TYPE_CHECKING:
    from peerd.core.drift.monitor import DriftMonitor
    from peerd.core.models.monitor import ModelMonitor

DRIFT = 3  # The monitor's number.
ROUNDING = 1e-3  # Of each component of a deviation, on the wire.
MOST_DEVIATION = 1e3  # Of any component for one point.
BULKY_WAVES = 2  # Of one kind at once, if each may hold megabytes.

Top = Annotated[int, Meta(ge=1, le=limits.MAX_LISTED)]
Points = Annotated[int, Meta(ge=0, le=MAX_POINTS)]


def drift_monitor(local: Local) -> "DriftMonitor":
    return cast("DriftMonitor", local.monitors[DRIFT])


def live_model(local: Local) -> Model | None:
    return cast("ModelMonitor", local.monitors[KMEANS]).model


def rounded(deviation: Floats) -> Floats:
    return narrow(deviation, ROUNDING * np.abs(deviation) + 1e-7)


class Done(Result, frozen=True, tag=4):
    """The root's news went down before this did, so the peer that asked has it."""


class RefreshQuestion(Question[Done], frozen=True, tag=7):
    """Asks the root to measure now."""

    result = Done
    route = "to the root"

    def answer(self, local: Local, done: Callable[[Done | None], None]) -> None:
        if local.tree.position.parent:
            done(None)
        else:
            drift_monitor(local).refresh(done)


class OrderQuestion(Question[Done], frozen=True, tag=8):
    """Asks the root to put a baseline in force, or none."""

    result = Done
    route = "to the root"

    baseline: Baseline | None

    def crowd(self, local: Local) -> int:
        return BULKY_WAVES

    def receive(self, local: Local) -> None:
        orders.check(self.baseline, local.context.settings.fields, local.context.settings.normalize)

    def answer(self, local: Local, done: Callable[[Done | None], None]) -> None:
        if not local.tree.position.parent:
            drift_monitor(local).orders.issue(self.baseline)
        done(None if local.tree.position.parent else Done())


class Deviation(Result, frozen=True, tag=5):
    peers: Annotated[int, Meta(ge=1, le=MAX_PEERS)]
    points: Points
    average: Array


class DeviationQuestion(Question[Deviation], frozen=True, tag=9):
    """One measurement. Each peer keeps what it answered, for the verdict of this `round`."""

    result = Deviation
    route = "from the root"

    monitor: Serial
    stamp: orders.Stamp
    round: Count
    features: Annotated[int, Meta(ge=1, le=2 * limits.MAX_DIM)]

    def answer(self, local: Local, done: Callable[[Deviation | None], None]) -> None:
        def summed(vector: Floats | None) -> None:
            if vector is None or len(vector) != self.features + 1:
                done(None)
            else:
                done(Deviation(1, int(vector[-1]), rounded(vector[:-1] / max(vector[-1], 1))))

        drift_monitor(local).contribute(self.stamp, self.round, summed)

    def check(self, local: Local, answer: Deviation) -> None:
        check_deviation(answer.average, self.features)

    def merge(self, local: Local, wave: int, answers: Answers[Deviation], done: Callable[[Deviation], None]) -> None:
        parts = answers.values()
        peers, points = sum(part.peers for part in parts), sum(part.points for part in parts)
        average = np.sum([part.average * (part.points / max(points, 1)) for part in parts], axis=0)
        done(Deviation(min(peers, MAX_PEERS), min(points, MAX_POINTS), rounded(average)))


def check_deviation(average: Array, features: int) -> Floats:
    if np.abs(deviation := expect(average, features)).max() > MOST_DEVIATION:
        raise ProtocolError("its deviation from the baseline cannot come from any points")
    return deviation


class Pooled(Result, frozen=True, tag=6):
    """The moments of the fields, which sites are held against when there is no baseline."""

    points: Points
    means: Array
    variances: Array

    def moments(self, dim: int) -> Moments:
        means, variances = expect(self.means, dim), expect(self.variances, dim)
        if np.abs(means).max() > 2 * limits.MAX_VALUE or variances.min() < 0 or variances.max() > limits.MAX_LENGTH:
            raise ProtocolError("its moments cannot come from any points")
        return Moments(self.points, means, variances)

    @classmethod
    def of(cls, parts: list[Moments], dim: int) -> "Pooled":
        if not (parts := [part for part in parts if part.points]):
            return cls(0, np.zeros(dim), np.zeros(dim))
        points, means, variances = Moments.pooled(*map(np.array, zip(*parts, strict=True)))
        return cls(min(points, MAX_POINTS), means, variances.clip(max=limits.MAX_LENGTH))


class MomentsQuestion(Question[Pooled], frozen=True, tag=10):
    result = Pooled

    def answer(self, local: Local, done: Callable[[Pooled | None], None]) -> None:
        dim = local.window.dim

        def run(window: Labelled) -> Pooled:
            return Pooled.of([Moments.of(sites) for _, sites in stacked(window.points, window.sites())], dim)

        on_copy(local, 32, run, done)

    def check(self, local: Local, answer: Pooled) -> None:
        answer.moments(local.window.dim)

    def merge(self, local: Local, wave: int, answers: Answers[Pooled], done: Callable[[Pooled], None]) -> None:
        done(Pooled.of([answer.moments(local.window.dim) for answer in answers.values()], local.window.dim))


class Sites(Result, frozen=True, tag=7):
    sites: Annotated[tuple[Site, ...], Meta(max_length=limits.MAX_LISTED)]


class SitesQuestion(Question[Sites], frozen=True, tag=11):
    """The `top` sites that stand out most: from `everyone`, or with None from the baseline."""

    result = Sites

    monitor: Serial
    top: Top
    everyone: Pooled | None = None

    def receive(self, local: Local) -> None:
        if self.everyone:
            self.everyone.moments(local.window.dim)

    def answer(self, local: Local, done: Callable[[Sites | None], None]) -> None:
        watch = drift_monitor(local).watch
        if self.everyone:
            everyone, fields = self.everyone.moments(local.window.dim), local.context.settings.fields
            watch = SiteWatch(local, AgainstOthers(everyone, fields, live_model(local)), announces=False)
        if watch:
            watch.look(lambda: done(Sites(watch.latest(self.top))))
        else:
            done(Sites(()))

    def merge(self, local: Local, wave: int, answers: Answers[Sites], done: Callable[[Sites], None]) -> None:
        done(Sites(leading((site for answer in answers.values() for site in answer.sites), self.top)))


class LeadersQuestion(SitesQuestion, frozen=True, tag=15):
    """The same for the root's verdict, which must not wait behind what users have asked."""

    route = "from the root"


class Example(Part, frozen=True):
    peer: Text
    label: Label | None
    distance: Length
    along: Length  # How far a novel point lies in the direction of a drift, if that is what picks it.


class Examples(Result, frozen=True, tag=8):
    examples: Annotated[tuple[Example, ...], Meta(max_length=limits.MAX_LISTED)]


class ExamplesQuestion(Question[Examples], frozen=True, tag=12):
    """The points nearest to the centroid with the id `cluster`, or with None the furthest from any."""

    result = Examples

    cluster: Count | None
    top: Top
    live: bool  # The centroids are the live model's, and not the baseline's.

    def answer(self, local: Local, done: Callable[[Examples | None], None]) -> None:
        scorer, model = drift_monitor(local).scorer, live_model(local)
        locate: Callable[[Rows], tuple[Indices, Floats]]
        if self.live and model:
            locate, rings, ids = Centroids(model.centers, scale=model.scale).nearest, 1, model.ids
        elif scorer and not self.live:
            locate, rings, ids = scorer.features.locate, RINGS, scorer.features.ids
        else:
            done(Examples(()))
            return
        name = local.context.settings.name
        # Among many dimensions the furthest points are mostly the usual oddities, so a drift narrows the choice.
        reading = None if self.live or self.cluster is not None else drift_monitor(local).reading
        narrows = reading and reading.drifting and not reading.scorer.baseline.layout.binned

        def run(window: Labelled) -> Examples:
            cells, distances = locate(window.points)
            nearest, along = cells // rings, np.zeros(len(cells))
            if reading and narrows:
                novel = np.flatnonzero(cells % RINGS == RINGS - 1)
                for part in chunks(len(novel), window.points.shape[1]):
                    along[novel[part]] = reading.along(window.points[novel[part]]).clip(min=0)
            if self.cluster is None:
                rows = np.lexsort((-distances, -along))[: self.top]
            else:
                rows = np.flatnonzero(np.array(ids)[nearest] == self.cluster)
                rows = rows[distances[rows].argsort(kind="stable")[: self.top]]
            columns = map(window.label, window.codes[rows]), distances[rows].tolist(), along[rows].tolist()
            return Examples(tuple(Example(name, *each) for each in zip(*columns, strict=True)))

        on_copy(local, len(ids) + 16, run, done)

    def merge(self, local: Local, wave: int, answers: Answers[Examples], done: Callable[[Examples], None]) -> None:
        examples = [example for answer in answers.values() for example in answer.examples]
        examples.sort(key=lambda example: (example.along, example.distance), reverse=self.cluster is None)
        done(Examples(tuple(examples[: self.top])))
