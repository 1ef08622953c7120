"""Points to the ids of their nearest centroids, under one model. Nothing enters the window."""

import numpy as np

from peerd import limits
from peerd.core.snapshot import Snapshot
from peerd.errors import PeerdError
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.points.batch import Batch
from peerd.runtime.service import KMEANS_OFF


class Predictor:
    def __init__(self, snapshot: Snapshot, scale: Floats) -> None:
        if snapshot.kmeans is None:
            raise PeerdError(KMEANS_OFF)
        if (model := snapshot.kmeans.model) is None:
            raise PeerdError("there is no model yet; send some points first")
        self.version = model.version
        self.inline_points = max(limits.INLINE_WORK // model.centers.size, 1)  # More would hold the event loop.
        self._ids = np.array(model.ids)
        self._centroids = Centroids(model.centers)
        self._scale = scale

    def predict(self, batch: Batch) -> tuple[list[int | None], list[float | None]]:
        """Ids, and distances in scaled units, with None for each rejected record."""
        labels, distances = self._centroids.nearest(batch.points / self._scale)
        ids = self._ids.take(labels)
        if not batch.rejects:
            return ids.tolist(), distances.tolist()
        columns, accepted = np.full((2, batch.records), None), batch.mask()
        columns[0, accepted], columns[1, accepted] = ids, distances
        return columns[0].tolist(), columns[1].tolist()
