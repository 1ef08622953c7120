"""Some of the window's points, or the micro-clusters, on two axes: two fields, or the two principal components."""

from functools import partial
from typing import Any

import numpy as np

from peerd import limits
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import middle, squared_norms
from peerd.numerics.window import Window
from peerd.runtime.microclusters.clusterer import Microclusterer
from peerd.runtime.service import Service
from peerd.runtime.threads import Lane

GOLDEN = (5**0.5 - 1) / 2
ITERATIONS = 12
LEAST_COPIES = 100  # Of all centroids together, in a projection.
TAME = 0.98  # Points further out than this share of them count, for the projection, as if they were there.


class Plotter:
    """It keeps the projection until there is a new model, so that the picture holds still."""

    def __init__(self) -> None:
        self._lane = Lane()  # However many pages are open, they take one thread.
        self._components: Floats | None = None
        self._made_for: object = None

    async def plot(self, service: Service, fields: tuple[int, int] | None, microclusters: bool) -> dict[str, Any]:
        node = service.driver.node
        scale, models = service.scale, node.models
        points, clusters = _spread_over(node.window) / scale, models.get("kmeans")
        clusters = clusters and clusters.rescaled(node.scale.present)
        occasion = len(points).bit_length(), [model.key for model in models.values()]
        if fields:
            axes = np.zeros((2, node.window.dim))
            axes[(0, 1), fields] = scale[list(fields)]
        else:
            if self._components is None or occasion != self._made_for:
                self._components = await self._lane.run(
                    partial(principal_components, _with_centers(points, clusters), self._components)
                )
                self._made_for = occasion
            axes = self._components
        tree = service.microclusters if microclusters else None
        plot = await self._lane.run(partial(_plot, points, axes, clusters, tree))
        # With these the page places any centre that is in the user's units.
        return {**plot, "axes": (axes / scale).tolist()}


def principal_components(points: Floats, before: Floats | None) -> Floats:
    """Two rows, by subspace iteration. They point the way that those `before` did."""
    dim = points.shape[1]
    if dim < 2 or len(points) < 3:
        return np.eye(2, dim)
    offsets = points - middle(points)
    lengths = np.sqrt(squared_norms(offsets))
    reach = np.quantile(lengths, TAME, method="lower") or lengths.max() or 1.0
    offsets /= np.maximum(lengths, reach)[:, None]
    offsets -= offsets.mean(axis=0)
    basis = np.random.default_rng(0).standard_normal((dim, min(dim, 6)))
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis))[0]
    within = offsets @ basis
    components: Floats = (basis @ np.linalg.eigh(within.T @ within)[1][:, :-3:-1]).T
    if before is not None:
        components[(components * before).sum(axis=1) < 0] *= -1
    return components


def _with_centers(points: Floats, model: Model | None) -> Floats:
    """The centroids weigh as much as the points, so that the projection parts them even if they are of other peers."""
    if model is None:
        return points
    copies = np.rint(model.shares * max(len(points), LEAST_COPIES)).astype(int)
    return np.concatenate([points, np.repeat(model.centers, copies, axis=0)])


def _spread_over(window: Window) -> Floats:
    """A copy of one point from each stretch of the stream, always the same one, so that the picture holds still."""
    most = min(limits.MAX_PLOTTED_POINTS, limits.MAX_PLOTTED_VALUES // window.dim)
    step = -(-len(window) // most) or 1
    stretches = np.arange(window.start // step, -(-window.end // step))
    # The same place in each stretch would show only some of several sources that take turns.
    positions = stretches * step + (stretches * GOLDEN % 1 * step).astype(int)
    held = positions[(positions >= window.start) & (positions < window.end)]
    return np.asarray(window.ring[held % window.capacity], dtype=np.float64)


def _plot(points: Floats, axes: Floats, model: Model | None, tree: Microclusterer | None) -> dict[str, Any]:
    def layer(rows: Floats) -> dict[str, Any]:
        ids = np.array(model.ids)[Centroids(model.centers).nearest(rows)[0]].tolist() if model else None
        return {"points": (rows @ axes.T).tolist(), "ids": ids}

    if tree is None:
        return layer(points)
    centers, weights, _ = tree.peek()
    return {**layer(centers / tree.scale), "weights": weights.tolist()}
