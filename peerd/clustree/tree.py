"""The tree as its users see it: time, fading, the cap and the past, around kernels that do the inserting.

Threads insert together, under the locks of single nodes. A thread has the tree to itself only to copy it, to take a
snapshot, or to merge micro-clusters at the cap.

Nothing is touched in order to fade it. A point's weight is instead scaled up by how long after a landmark it came,
and the landmark moves on before that scale grows large.
"""

import math
import threading
import time as wall
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from peerd import clock
from peerd.clustree.checks import check_count, check_points, check_range, check_scale, check_weights
from peerd.clustree.layout import (
    CLUSTERS,
    MAX_FANOUT,
    MEAN,
    MOMENT,
    NODES,
    WEIGHT,
    Effort,
    Features,
    Microclusters,
    Reals,
    as_features,
    empty_nodes,
    spread,
)
from peerd.clustree.pyramid import Pyramid, Snapshot
from peerd.clustree.rwlock import ReaderWriterLock
from peerd.clustree.state import SETTINGS, Arrays, State
from peerd.clustree.units import converted
from peerd.errors import ConfigError
from peerd.limits import MAX_DIM, MAX_MODEL_VALUES, MAX_VALUE, MAX_WINDOW_VALUES
from peerd.numerics import Floats

FADED = 2.0**-30  # A micro-cluster this light is forgotten: a lone point after 30 half-lives.
LANDMARK_LIFE = 64  # Half-lives between landmarks. The product of two scaled weights stays far from overflow.
PATIENCE = 256  # Once the tree has been full, one typical point in this many starts a micro-cluster.
SLICE_POINTS, SLICE_VALUES = 1 << 14, 1 << 21  # The most that goes in while a reader waits.
SHORTEST = 1e-9  # The least half-life or resolution.


class ClusTree:
    """Fading micro-clusters of any number of streams. Every method may be called from many threads at once.

    >>> tree = ClusTree(dim=2, half_life=60)
    >>> tree.insert([[0, 0], [0, 0]], time=0)
    >>> tree.insert([[9, 9]], time=120)
    >>> tree.microclusters().weights.tolist()
    [0.5, 1.0]
    >>> tree.microclusters(horizon=30).centers.tolist()
    [[9.0, 9.0]]

    `half_life` is the time in which a weight halves, and `resolution` the shortest period that `horizon` tells
    apart. Both are in seconds, or in the unit of the times given to `insert`.
    """

    def __init__(
        self,
        dim: int,
        half_life: float = 3600.0,
        *,
        max_microclusters: int | None = None,
        resolution: float | None = None,
        fanout: int = MAX_FANOUT,
    ) -> None:
        if find_spec("numba") is None:
            raise ConfigError("micro-clusters need Numba: install peerd with its extra, as peerd[microclusters]")
        check_count("dim", dim, 1, MAX_DIM)
        check_range("half_life", half_life, SHORTEST, math.inf)
        cap = min(1024, MAX_MODEL_VALUES // dim) if max_microclusters is None else max_microclusters
        resolution = min(0.25, half_life) if resolution is None else resolution
        check_count("max_microclusters", cap, 2, MAX_WINDOW_VALUES // (4 * dim + 64))
        check_range("resolution", resolution, SHORTEST, MAX_VALUE)
        check_count("fanout", fanout, 3, MAX_FANOUT)
        self.dim, self.half_life, self.max_microclusters = dim, half_life, cap

        self._access = ReaderWriterLock()
        # The nodes and the pyramid are in `_units`. These follow `_scale` when the next point comes.
        self._scale = self._units = check_scale(np.ones(dim), dim)
        self._nodes = empty_nodes(dim, cap, fanout)
        self._pyramid = Pyramid(resolution, dim, cap)
        self._spread = 0.0  # Of a typical micro-cluster. While it is 0, every new point starts one.
        self._last_period = self._nodes.recent[:0]  # The features of the latest snapshot.
        self._landmark = self._rebuilt = -math.inf
        self._tick: int | None = None  # The tick that the nodes' `recent` features belong to.
        self._epoch = wall.time() - clock.now()  # Wall time that never steps.

        self._noting = threading.Lock()  # Guards the rest among threads that share access.
        self._first, self._last = math.inf, -math.inf  # The times in `recent`.
        self._latest = -math.inf
        self._clocked = True
        self._phase = 0.0

    @property
    def resolution(self) -> float:
        return self._pyramid.resolution

    @property
    def scale(self) -> Floats:
        """What each field is divided by before distances are taken. Points and centres are in the caller's units."""
        return self._scale

    def rescale(self, scale: ArrayLike) -> None:
        """This never waits. Whoever next reads or inserts converts what the tree holds."""
        self._scale = check_scale(scale, self.dim)

    @staticmethod
    def compile() -> None:
        """Load the kernels now, and not in the first call that needs them."""
        from peerd.clustree import kernels  # noqa: F401

    def insert(
        self,
        points: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        time: float | None = None,
        age: float = 0.0,
        effort: Effort = Effort.NORMAL,
    ) -> None:
        """Add an (n, dim) array of points, or one point. They arrived `age` before `time`, which by default is now.

        Times need not come in order. If anything is wrong with the input, none of it is added.
        """
        points, effort = check_points(points, self.dim), Effort(effort)
        units = self._scale
        if (units != 1).any():
            points = check_points(points / units, self.dim)
        weights = None if weights is None else check_weights(weights, len(points))
        check_range("age", age, 0, MAX_VALUE)
        moment = (self._clock() if time is None else float(time)) - age
        check_range("time", moment, -MAX_VALUE, MAX_VALUE)
        step = min(SLICE_POINTS, SLICE_VALUES // self.dim)
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            features = as_features(points[part], 1.0 if weights is None else weights[part])
            self._insert(features, units, moment, time is None, effort)

    def microclusters(self, horizon: float | None = None, *, now: float | None = None) -> Microclusters:
        """All the micro-clusters, faded; or those of the points that arrived within `horizon`, unfaded.

        No point older than `horizon` is counted. Those in its oldest eighth, or oldest `resolution`, may be left out.
        `now` is by default the clock's time or, if `insert` is given times, the latest. It is never before that.
        """
        state = self._state()
        if now is not None:
            check_range("now", now, -MAX_VALUE, MAX_VALUE)
        elif state.clocked:
            now = self._clock()
        now = state.time if now is None else max(now, state.time)
        if horizon is None:
            features = self._faded(state.clusters, now - state.time)
            features = features[features[:, WEIGHT] > FADED]
        else:
            check_range("horizon", horizon, 0, math.inf)
            within = [snapshot.features for snapshot in state.snapshots if now - snapshot.first <= horizon]
            features = self._capped(np.concatenate([state.clusters[:0], *within]))
        weights = features[:, WEIGHT].copy()
        return Microclusters(features[:, MEAN:] * state.scale, weights, np.sqrt(features[:, MOMENT] / weights))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The whole state, past included, as arrays that `numpy.savez` takes."""
        return self._state().to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays, **settings: Any) -> Self:
        """A tree that carries on from `to_arrays`. It has the saved settings, except for those given here."""
        state = State.from_arrays(arrays)
        tree = cls(state.clusters.shape[1] - MEAN, **state.settings | settings)
        clusters = tree._capped(state.clusters)
        tree._nodes.clusters[: len(clusters)], tree._nodes.counters[CLUSTERS] = clusters, len(clusters)
        tree._pyramid.snapshots = state.snapshots
        tree._scale = tree._units = state.scale
        tree._landmark = tree._latest = state.time
        tree._clocked = state.clocked
        if state.clocked:
            tree._epoch += max(0, state.time - tree._clock())  # The clock may have been set back meanwhile.
        return tree

    def _clock(self) -> float:
        return self._epoch + clock.now()

    def _insert(self, features: Features, units: Floats, time: float, clocked: bool, effort: Effort) -> None:
        from peerd.clustree import kernels

        if effort == Effort.LEAST and units is self._units:
            features = kernels.merge_neighbours(features, self._spread)
        while len(features):
            with self._access.shared():
                if self._is_ready(time) and units is self._units:
                    features = self._descend(features, time, clocked, effort)
            if not len(features):
                return
            with self._access.alone():
                self._follow_scale()
                features, units = converted(features, units, self._units), self._units
                ticked = not self._is_ready(time)
                self._prepare(time, features[0])
                if ticked:  # Threads with different times could otherwise undo each other's preparation for ever.
                    features = self._descend(features, time, clocked, effort)
            if ticked:
                self._pyramid.tidy(self._latest, kernels.reduce)

    def _follow_scale(self) -> None:
        old, new, nodes = self._units, self._scale, self._nodes
        if not np.array_equal(old, new):
            count = nodes.counters[CLUSTERS]
            self._end_period()
            self._pyramid.convert(old, new)
            nodes.clusters[:count] = converted(nodes.clusters[:count], old, new)
            nodes.recent[:count] = as_features(nodes.clusters[:count, MEAN:], 0.0)
            # The index is built afresh, and the old spread is forgotten: it may now be wide enough to swallow all.
            self._last_period, nodes.counters[NODES] = nodes.recent[:0], 0
        self._units = new

    def _is_ready(self, time: float) -> bool:
        return self._pyramid.tick(time) == self._tick and not self._needs_landmark(time)

    def _needs_landmark(self, time: float) -> bool:
        return self._landmark == -math.inf or (time - self._landmark) / self.half_life > LANDMARK_LIFE

    def _descend(self, features: Features, time: float, clocked: bool, effort: Effort) -> Features:
        """Insert what there is room for, and return the rest."""
        from peerd.clustree import kernels

        with self._noting:
            self._first, self._last = min(self._first, time), max(self._last, time)
            self._latest, self._clocked = max(self._latest, time), clocked
            phase = self._phase
            self._phase = (phase + len(features) * kernels.GOLDEN) % 1
        scale = 2 ** max((time - self._landmark) / self.half_life, -LANDMARK_LIFE)
        return kernels.insert(self._nodes, features, scale, PATIENCE * self._spread, phase, effort)

    def _prepare(self, time: float, point: Reals) -> None:
        """Make the tree ready to take a point at this time."""
        nodes = self._nodes
        if not self._is_ready(time):
            self._end_period()
            if time - self._rebuilt > self.half_life:  # However slow the stream, what has faded must give way.
                self._spread = 0.0
            self._tick = self._pyramid.tick(time)
        if self._needs_landmark(time):
            self._faded(nodes.clusters[: nodes.counters[CLUSTERS]], time - self._landmark)
            self._landmark, nodes.counters[NODES] = time, 0
        if nodes.counters[CLUSTERS] == len(nodes.clusters) or nodes.counters[NODES] in (0, len(nodes.headers)):
            self._rebuild(max(time, self._latest), point)

    def _end_period(self) -> None:
        for snapshot in self._unfinished():
            self._pyramid.add(snapshot)
            self._last_period = snapshot.features
            self._spread = min(self._spread, spread(snapshot.features))
        self._nodes.recent[: self._nodes.counters[CLUSTERS], WEIGHT] = 0
        self._first, self._last = math.inf, -math.inf

    def _rebuild(self, now: float, point: Reals) -> None:
        """Forget what has faded, merge the rest until a quarter of the cap is free, and index it afresh."""
        from peerd.clustree import kernels

        nodes, count, target = self._nodes, self._nodes.counters[CLUSTERS], self.max_microclusters * 3 // 4
        clusters, recent = nodes.clusters[:count], nodes.recent[:count]
        scale = 2 ** ((now - self._landmark) / self.half_life)
        alive = (clusters[:, WEIGHT] > FADED * scale) | (recent[:, WEIGHT] > 0)
        clusters, recent = kernels.reduce(target, clusters[alive], recent[alive])
        # New data may be far finer than the old, which would swallow it if only the whole tree's spread counted.
        lately = np.concatenate([self._last_period[:, :MEAN], recent[recent[:, WEIGHT] > 0, :MEAN]])
        self._spread = min(spread(clusters), spread(lately)) if len(clusters) == target else 0.0
        self._rebuilt = now
        if not len(clusters):  # A search must end somewhere: at a weightless micro-cluster that the point will fill.
            clusters = recent = as_features(point[None, MEAN:], 0.0)
        nodes.clusters[: len(clusters)], nodes.recent[: len(recent)] = clusters, recent
        kernels.build(nodes, len(clusters))

    def _unfinished(self) -> list[Snapshot]:
        """What has arrived since the last snapshot, if anything."""
        recent = self._nodes.recent[: self._nodes.counters[CLUSTERS]]
        recent = recent[recent[:, WEIGHT] > 0]
        return [Snapshot(self._first, self._last, recent)] if len(recent) else []

    def _state(self) -> State:
        with self._access.alone():
            clusters = self._nodes.clusters[: self._nodes.counters[CLUSTERS]].copy()
            time, clocked, age = self._latest, self._clocked, self._latest - self._landmark
            snapshots = (*self._pyramid.snapshots, *self._unfinished())
            old, new = self._units, self._scale
        clusters = self._faded(clusters, age)
        settings = {name: getattr(self, name) for name in SETTINGS}
        clusters = converted(clusters[clusters[:, WEIGHT] > FADED], old, new)
        return State(time, clocked, settings, clusters, tuple(each.converted(old, new) for each in snapshots), new)

    def _faded(self, features: Features, age: float) -> Features:
        features[:, :MEAN] *= 2 ** -(age / self.half_life)
        return features

    def _capped(self, features: Features) -> Features:
        if len(features) <= self.max_microclusters:
            return features
        from peerd.clustree import kernels

        return kernels.reduce(self.max_microclusters, features)[0]
