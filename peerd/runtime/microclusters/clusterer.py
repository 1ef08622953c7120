"""A peer's micro-cluster tree. Nothing here makes the event loop wait for the tree or its compiler.

A question waits until every point accepted before it is in the tree. If the tree fails, the peer carries on without it.
"""

from functools import partial

import numpy as np

from peerd import limits
from peerd.clustree import Feeder
from peerd.clustree.feeder import Backlog
from peerd.clustree.layout import MEAN
from peerd.clustree.state import Arrays
from peerd.errors import BusyError, ConfigError, InputError, PeerdError
from peerd.numerics import Floats, Rows
from peerd.runtime.durations import seconds
from peerd.runtime.logs import log
from peerd.runtime.microclusters.compiler import PeerTree
from peerd.runtime.threads import Lane, in_thread

Found = tuple[Floats, Floats, Floats]  # Centres in the user's units, weights, and radii in scaled units.
Horizon = float | str | None  # Seconds, or a time such as "10m".

QUEUED, ARRIVALS = "queued", "queued_arrivals"  # A backlog among a checkpoint's arrays, in scaled units like the rest.


class Microclusterer:
    def __init__(self, scale: Floats, half_life: float) -> None:
        self.failure: str | None = None
        self._tree = PeerTree(len(scale), half_life)
        self._tree.rescale(scale)
        self._backlog: Backlog = []  # From a checkpoint, until the start.
        self._feeder: Feeder | None = None
        self._reading = Lane()

    @property
    def ready(self) -> bool:
        """Whether the kernels are loaded."""
        return self._feeder is not None and self._feeder.ready

    @property
    def scale(self) -> Floats:
        return self._tree.scale

    def rescale(self, scale: Floats) -> None:
        """Takes effect at once. The queue is in the user's units, and the tree is converted by its own threads."""
        self._tree.rescale(scale)

    def restore(self, arrays: Arrays) -> None:
        """Carries on from a checkpoint, under the present scale. It must come before `start`."""
        tree = PeerTree.from_arrays(arrays, half_life=self._tree.half_life, resolution=self._tree.resolution)
        if tree.dim != self._tree.dim:
            raise InputError(f"its micro-clusters have {tree.dim} dimensions")
        if QUEUED in arrays:
            queued, arrivals = arrays[QUEUED].reshape(len(arrays[ARRIVALS]), MEAN + tree.dim), arrays[ARRIVALS]
            means = np.clip(queued[:, MEAN:] * tree.scale, -limits.MAX_VALUE, limits.MAX_VALUE)
            queued = np.column_stack([queued[:, :MEAN], means])
            self._backlog = [(float(arrived), queued[arrivals == arrived]) for arrived in np.unique(arrivals)]
        tree.rescale(self.scale)
        self._tree = tree

    def start(self) -> Feeder:
        """Begins to load the kernels. That competes for the GIL, so it is left until the peer is up."""
        if self._feeder is None:
            self._feeder = Feeder(self._tree)
            self._feeder.resume(self._backlog)
            self._backlog = []
        return self._feeder

    def close(self) -> None:
        if self._feeder:
            self._feeder.stop()  # Without waiting for the workers, which may be in the compiler.

    def put(self, points: Rows, stream: object) -> None:
        if self.failure is None:
            try:
                self.start().put(points, stream)
            except PeerdError as error:
                self._fail(error)

    async def flush(self, patience: float) -> bool:
        """Whether all that was put is in the tree, after that long at most."""
        return await in_thread(partial(self._flush, patience))

    async def read(self, horizon: Horizon) -> Found:
        while True:
            scale = self.scale
            if (found := await self._reading.run(partial(self.find, check_horizon(horizon)))) is None:
                raise PeerdError(self.failure)
            if scale is self.scale:  # Otherwise the radii may be in the old units.
                return found

    def find(self, horizon: float | None) -> Found | None:
        """Blocks. None if the tree has failed. Raises BusyError if it cannot catch up in time."""
        if not self._flush(limits.MICROCLUSTERS_SECONDS):
            raise BusyError("the micro-cluster kernels are still compiling; try again")
        return None if self.failure else self.peek(horizon)

    def peek(self, horizon: float | None = None) -> Found:
        """What the tree holds now. With no horizon this needs no kernels."""
        found = self._tree.microclusters(horizon)
        return found.centers, found.weights, found.radii

    def to_arrays(self) -> Arrays:
        """The tree, and the points that wait for its kernels. All are in the units of the array `scale`."""
        arrays = self._tree.to_arrays()
        if backlog := self._feeder.backlog() if self._feeder else self._backlog:
            arrays[QUEUED] = np.concatenate([features for _, features in backlog])
            arrays[QUEUED][:, MEAN:] /= arrays["scale"]
            arrays[ARRIVALS] = np.concatenate([np.full(len(features), arrived) for arrived, features in backlog])
        return arrays

    def _flush(self, patience: float) -> bool:
        try:
            return self._feeder is None or self._feeder.flush(patience)
        except PeerdError as error:
            self._fail(error)
            return True

    def _fail(self, error: PeerdError) -> None:
        if self.failure is None:
            self.failure = f"Micro-clustering has stopped until the peer restarts: {error.__cause__ or error!r:.200}"
            log.error("%s", self.failure, exc_info=error)


def check_horizon(horizon: Horizon) -> float | None:
    if horizon is None:
        return None
    try:
        period = float(seconds(horizon))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"horizon: {error}") from None
    if not 0 < period <= limits.MAX_VALUE:
        raise ConfigError(f"horizon must be a time above 0, not {period:g}")
    return period
