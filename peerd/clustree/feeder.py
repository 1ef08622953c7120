"""Feeds a tree from worker threads, for a caller that must never wait, such as an event loop.

The queue is bounded, and all the weight put into it reaches the tree. The fuller it is, the less effort
points get. When even that is too slow, or the kernels are still compiling, `put` thins the largest waiting block
to a weighted sample. Streams fill blocks of their own, so it is the fast ones that lose detail.
"""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from peerd import clock
from peerd.clustree.checks import check_count, check_points
from peerd.clustree.layout import MEAN, WEIGHT, Effort, Features, as_features
from peerd.clustree.tree import ClusTree
from peerd.errors import PeerdError
from peerd.limits import MAX_WINDOW_VALUES, MIB
from peerd.numerics import Floats
from peerd.numerics.distances import middle, squared_norms
from peerd.numerics.sampling import importance

MAX_BLOCKS = 64  # Few enough to look through at every `put`.
BLOCK_BYTES = 2 * MIB  # Thinned in a few milliseconds.
KEPT = 1 / 8  # The share of a block's points that thinning leaves.
PAUSE = 0.02  # Seconds that an idle worker lets points gather. Each batch costs the caller's thread the GIL.
EXACT_WORK = 1 << 24  # Points × dimensions × micro-clusters that an exact search gets through in a few milliseconds.

Backlog = list[tuple[float, Features]]  # Blocks of features, oldest first, each with the wall time at which it arrived.


@dataclass(eq=False)
class _Block:
    stream: Hashable
    arrived: float  # When its first point did.
    data: bytearray = field(default_factory=bytearray)  # Features, with no object for each `put`.


class Feeder:
    """Inserts what is `put` into `tree`, in the background. A worker first loads the kernels.

    >>> tree = ClusTree(dim=2)
    >>> with Feeder(tree) as feeder:
    ...     feeder.put([[1, 2], [1, 2]], stream="north")
    >>> tree.microclusters(horizon=3600).weights.tolist()
    [2.0]
    """

    def __init__(self, tree: ClusTree, *, workers: int = 2, max_bytes: int = 32 * MIB) -> None:
        check_count("workers", workers, 1, 256)
        self._row_bytes = 8 * (MEAN + tree.dim)
        # With room for 8 rows a block, a full queue always has a block that thinning will shrink.
        check_count("max_bytes", max_bytes, 8 * self._row_bytes, 8 * MAX_WINDOW_VALUES)
        self._max_blocks = min(MAX_BLOCKS, max_bytes // (8 * self._row_bytes))
        self.tree = tree
        self.ready = False  # Whether the kernels are loaded.
        self.thinned_blocks = 0
        self._max_bytes = max_bytes
        self._rng = np.random.default_rng(0)
        self._changed = threading.Condition()
        self._blocks: list[_Block] = []  # Oldest first.
        self._bytes = 0
        self._inserting: list[float] = []  # When the batches that workers hold arrived.
        self._closed = False
        self._failure: Exception | None = None
        self._workers = [threading.Thread(target=self._work, name="clustree", daemon=True) for _ in range(workers)]
        for worker in self._workers:
            worker.start()

    @property
    def queued_bytes(self) -> int:
        return self._bytes

    def put(self, points: ArrayLike, stream: Hashable = None) -> None:
        """Queue a copy of the points, as having arrived now. This never waits for the tree."""
        points = check_points(points, self.tree.dim)
        step = BLOCK_BYTES // self._row_bytes
        with self._changed:
            self._check()
            if self._closed:
                raise PeerdError("the feeder is closed")
            idle = not self._blocks
            for start in range(0, len(points), step):
                data = as_features(points[start : start + step], 1.0).data
                self._block_for(stream, data.nbytes).data += data
                self._bytes += data.nbytes
                while self._bytes > self._max_bytes:
                    self._thin(max(self._blocks, key=lambda block: len(block.data)))
            if idle:
                self._changed.notify_all()

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until all that was put before this call is in the tree. False if the time ran out."""
        called = clock.now()

        def done() -> bool:
            self._check()
            return all(arrived > called for arrived in [*self._inserting, *(b.arrived for b in self._blocks)])

        with self._changed:
            return self._changed.wait_for(done, timeout)

    def backlog(self) -> Backlog:
        """What waits for the compiler, to be saved by a program that stops before it is done.

        Nothing once the kernels are loaded. Until then the tree is untouched, so no point is in both.
        """
        offset = time.time() - clock.now()
        with self._changed:
            blocks = [] if self.ready else self._blocks
            return [(block.arrived + offset, self._features(bytes(block.data))) for block in blocks]

    def resume(self, backlog: Backlog) -> None:
        """Take up a saved backlog, before any `put`."""
        with self._changed:
            for arrived, features in backlog:
                block = self._block_for(object(), features.nbytes)
                block.arrived -= max(time.time() - arrived, 0)
                block.data += features.tobytes()
                self._bytes += features.nbytes
            self._changed.notify_all()

    def stop(self) -> None:
        """Take no more points. The workers insert what is queued, and end."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def close(self) -> None:
        """`stop`, and wait for the workers."""
        self.stop()
        for worker in self._workers:
            worker.join()
        self._check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        if self._failure:
            raise PeerdError(f"micro-clustering has stopped: {self._failure!r}") from self._failure

    def _features(self, data: bytes | bytearray) -> Features:
        return np.frombuffer(data).reshape(-1, MEAN + self.tree.dim)

    def _block_for(self, stream: Hashable, size: int) -> _Block:
        blocks, now = self._blocks, clock.now()
        for block in reversed(blocks):
            if now - block.arrived > self.tree.resolution / 2:
                break
            if block.stream == stream and len(block.data) + size <= BLOCK_BYTES:
                return block
        if len(blocks) > self._max_blocks:
            i = min(range(1, len(blocks)), key=lambda i: len(blocks[i - 1].data) + len(blocks[i].data))
            blocks[i - 1].data += blocks.pop(i).data
        blocks.append(_Block(stream, now))
        return blocks[-1]

    def _thin(self, block: _Block) -> None:
        data = bytearray(_sample(self._features(block.data), self.tree.scale, self._rng).data)
        self._bytes += len(data) - len(block.data)
        block.data = data
        self.thinned_blocks += 1

    def _work(self) -> None:
        try:
            self.tree.compile()
            self.ready = True
            while self._insert_next():
                pass
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    def _insert_next(self) -> bool:
        """Insert the oldest block with those that came just after it. False once there will be no more."""
        with self._changed:
            while not self._blocks or (self._bytes < BLOCK_BYTES and self._wait() > 0 and not self._closed):
                if self._closed:
                    return False
                self._changed.wait(self._wait() if self._blocks else None)
            arrived, taken, size = self._blocks[0].arrived, [], 0
            while self._blocks and size < BLOCK_BYTES and self._blocks[0].arrived - arrived <= self.tree.resolution / 2:
                taken.append(self._blocks.pop(0).data)
                size += len(taken[-1])
            self._bytes -= size
            effort = self._effort(size)
            self._inserting.append(arrived)
        features = self._features(b"".join(taken))
        self.tree.insert(features[:, MEAN:], weights=features[:, WEIGHT], age=clock.now() - arrived, effort=effort)
        with self._changed:
            self._inserting.remove(arrived)
            self._changed.notify_all()
        return True

    def _wait(self) -> float:
        return self._blocks[0].arrived + PAUSE - clock.now()

    def _effort(self, size: int) -> Effort:
        backlog = self._bytes / self._max_bytes
        if not backlog and size // 8 * self.tree.max_microclusters <= EXACT_WORK:
            return Effort.EXACT
        return Effort.NORMAL if backlog < 1 / 8 else Effort.QUICK if backlog < 1 / 2 else Effort.LEAST


def _sample(features: Features, scale: Floats, rng: np.random.Generator) -> Features:
    """Some of the points, far ones more surely, with the weight of the rest shared out among them.

    This takes one distance for each point, since it is of use only if it is much faster than the tree.
    """
    points, weights = features[:, MEAN:] / scale, features[:, WEIGHT]
    odds = importance(weights, squared_norms(points - middle(points[:: len(points) // 16 + 1])))
    chance = np.minimum(odds * (len(points) * KEPT / 2), 1)
    drawn = rng.random(len(points)) < chance
    drawn[weights.argmax()] |= not drawn.any()
    places = np.flatnonzero(drawn)
    kept = features[places]
    claims = kept[:, WEIGHT] * (1 / chance[places] - 1)
    claims = claims if claims.any() else kept[:, WEIGHT]
    kept[:, WEIGHT] += claims * (weights @ ~drawn / claims.sum())
    return kept
