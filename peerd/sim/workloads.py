"""What the simulated peers read: one stream of points each, from arrays or generated from a seed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peerd.numerics import Floats, Indices

CLUSTERS = 6
# The paper prints [[15, ±30], [±30, 15]], whose eigenvalues are 45 and −15. These have the same axes, with 45 and 15.
PAPER_VARIANCES = 45.0, 15.0
PAPER_GAP = 12.0  # Between the two Gaussians of an epoch, along their narrow axis.
PAPER_SHIFT = 4.0  # The paper's ε of 2 lies halfway between the means of successive epochs.
PAPER_NOISE = 0.1


@dataclass(frozen=True, eq=False)
class Workload:
    streams: Sequence[Floats]  # One (rows, dimensions) array a peer, in the user's units. Lengths may differ.
    changes: tuple[int, ...] = ()  # The rows at which a new epoch begins, if those are known.
    settings: Mapping[str, Any] = field(default_factory=dict)  # Those that the data was made for.

    @property
    def dim(self) -> int:
        return int(self.streams[0].shape[1])


@dataclass(frozen=True)
class Size:
    peers: int
    rows: int  # Of each peer, after those that fill its window.
    window: int
    dim: int

    def epochs(self, count: int) -> tuple[Indices, tuple[int, ...]]:
        """Each row's epoch, and the rows where it changes. The rows that fill the window belong to the first."""
        epoch = np.maximum(np.arange(-self.window, self.rows), 0) * count // self.rows
        return epoch, tuple((np.flatnonzero(np.diff(epoch)) + 1).tolist())


def paper(
    size: Size, rng: np.random.Generator, spread: float = 1.0, epochs: int = 10, shift: float = PAPER_SHIFT
) -> Workload:
    """Two Gaussians in the plane with 10% uniform noise. The mean is the origin in every other epoch.

    In the others it is `shift` away. `spread` scales every point's distance from the mean.
    """
    epoch, changes = size.epochs(epochs)
    odd = epoch % 2
    angles = rng.uniform(0, 2 * math.pi, epochs)[epoch]
    means = shift * odd[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    deviation = math.sqrt(sum(PAPER_VARIANCES) / 2)

    def stream() -> Floats:
        wide, narrow = rng.normal(size=(2, len(epoch))) * np.sqrt(PAPER_VARIANCES)[:, None]
        narrow += PAPER_GAP * (rng.integers(2, size=len(epoch)) - 0.5)
        points = np.column_stack([wide + narrow, (wide - narrow) * (1 - 2 * odd)]) / math.sqrt(2)
        noise = rng.random(len(epoch)) < PAPER_NOISE
        points[noise] = rng.uniform(-3 * deviation, 3 * deviation, (noise.sum(), 2))
        result: Floats = means + spread * points
        return result

    return Workload([stream() for _ in range(size.peers)], changes, {"window": size.window, "epsilon": 2.0, "k": 2})


def sites(size: Size, rng: np.random.Generator, epochs: int = 1) -> Workload:
    """Six clusters, of which each site sees mostly one or two. In each new epoch all jump 2 radii, roughly one way."""
    epoch, changes = size.epochs(epochs)
    jumps = 2 * _unit(
        _unit(rng.normal(size=(epochs, 1, size.dim))) + _unit(rng.normal(size=(epochs, CLUSTERS, size.dim)))
    )
    moves = np.cumsum(jumps, axis=0)
    return _mixture(size, rng, lambda cluster: moves[epoch, cluster], changes)


def steps(size: Size, rng: np.random.Generator) -> Workload:
    return sites(size, rng, epochs=4)


def drift(size: Size, rng: np.random.Generator) -> Workload:
    """Sites that differ, while each cluster glides its own way by a tenth of a radius a window."""
    headings = _unit(rng.normal(size=(CLUSTERS, size.dim)))
    travelled = 0.1 * np.arange(size.window + size.rows)[:, None] / size.window
    return _mixture(size, rng, lambda cluster: travelled * headings[cluster], ())


def _mixture(
    size: Size, rng: np.random.Generator, moves: Callable[[Indices], Floats], changes: tuple[int, ...]
) -> Workload:
    """Clusters of radius about 1 and about 6 apart. `moves` gives, for each row's cluster, how far it has moved."""
    length, unit = size.window + size.rows, 1 / math.sqrt(size.dim)
    centers = rng.normal(0, 4 * unit, (CLUSTERS, size.dim))

    def stream() -> Floats:
        cluster = rng.choice(CLUSTERS, length, p=rng.dirichlet([0.3] * CLUSTERS))
        points: Floats = centers[cluster] + moves(cluster) + rng.normal(0, unit, (length, size.dim))
        return points

    return Workload([stream() for _ in range(size.peers)], changes, {"window": size.window, "k": CLUSTERS})


def _unit(vectors: Floats) -> Floats:
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return units


# At their usual sizes, `paper` and `steps` have epochs of twenty windows.
GENERATED: dict[str, tuple[Callable[[Size, np.random.Generator], Workload], Size]] = {
    "paper": (paper, Size(peers=24, rows=10_000, window=50, dim=2)),
    "sites": (sites, Size(peers=12, rows=10_000, window=500, dim=8)),
    "steps": (steps, Size(peers=12, rows=40_000, window=500, dim=8)),
    "drift": (drift, Size(peers=12, rows=10_000, window=500, dim=8)),
    "embeddings": (steps, Size(peers=8, rows=4000, window=500, dim=384)),
}


def size_of(name: str, **given: int | None) -> Size:
    """The workload's usual size, with any of `peers`, `rows`, `window` and `dim` changed."""
    return Size(**vars(GENERATED[name][1]) | {key: value for key, value in given.items() if value is not None})


def generate(name: str, seed: int = 0, **given: int | None) -> Workload:
    """
    >>> workload = generate("steps", peers=3, rows=400, window=50)
    >>> [stream.shape for stream in workload.streams], workload.changes
    ([(450, 8), (450, 8), (450, 8)], (150, 250, 350))
    """
    return GENERATED[name][0](size_of(name, **given), np.random.default_rng(seed))
