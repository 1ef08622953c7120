"""The numbers that drift is judged by. Each is an average over points, so the sums of windows add up.

They come in groups. The first is the shares of the *cells*: each centroid's points, parted into rings by distance.
Then each field has a group: the shares of its bins or, if the points are wide, its standardized mean.
"""

import numpy as np

from peerd.core.drift.baseline import BINS, RINGS, Layout
from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import as_scale, scaled
from peerd.numerics.statistics import Statistic

CLIP = 4.0  # Spreads. No reading moves a field's mean by more.


class Features(Statistic):
    """Its sums are one row: every feature, and then the number of points."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        clusters, fields = layout.clusters, layout.fields
        self.ids = tuple(cluster.id for cluster in clusters)
        self.scale = as_scale(field.scale for field in fields)
        centers = np.asarray(scaled(np.array([each.center for each in clusters]), self.scale), float)
        self.centroids = Centroids(centers, scale=self.scale)
        self.means, self.spreads = np.array([(field.mean, field.spread) for field in fields]).T
        self.cells = RINGS * len(clusters)
        self.starts = np.array([0, *range(self.cells, layout.features, BINS if layout.binned else 1)])  # Of the groups.
        self.sizes = np.diff([*self.starts, layout.features])
        self._rings = np.array([cluster.rings for cluster in clusters]).T
        self._edges = np.array([field.edges for field in fields])
        work = (len(clusters) + 16 + 4 * BINS * layout.binned) * (len(fields) + 4)
        super().__init__((1, layout.features + 1), work, self.centroids.chunk)

    def locate(self, points: Rows) -> tuple[Indices, Floats]:
        """Each point's cell, and its distance from its centroid. Cell c is ring c % RINGS of cluster c // RINGS."""
        nearest, distances = self.centroids.nearest(points)
        return RINGS * nearest + sum(distances > ring.take(nearest) for ring in self._rings), distances

    def sums(self, points: Rows, runs: int) -> Floats:
        sums, length = np.empty((runs, *self.shape)), len(points) // runs
        cells = self.locate(points)[0].reshape(runs, length) + self.cells * np.arange(runs)[:, None]
        sums[:, 0, : self.cells] = np.bincount(cells.ravel(), minlength=runs * self.cells).reshape(runs, -1)
        if self.layout.binned:
            # With a row for each field, NumPy compares and counts along long rows.
            columns = np.ascontiguousarray(points.T, float).reshape(-1, 1, runs, length)
            above = (columns > self._edges[:, :, None, None]).sum(axis=3, dtype=np.int32)
            sums[:, 0, self.cells : -1] = -np.diff(above, axis=1, prepend=length, append=0).reshape(-1, runs).T
        else:
            offsets = points - self.means
            offsets.clip(-CLIP * self.spreads, CLIP * self.spreads, offsets)
            sums[:, 0, self.cells : -1] = offsets.reshape(runs, length, -1).sum(axis=1) / self.spreads
        sums[:, 0, -1] = length
        return sums

    def by_group(self, values: Floats) -> Floats:
        """The sums of each group's values, along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)
