"""Points to the ids of their nearest centroids, under one model. Nothing enters the window."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.model import Model
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import scaled
from peerd.points.batch import Batch


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        k, dim = model.centers.shape
        # More would hold the event loop. These steps are in bulk, and as a rule take an eighth of the usual time.
        self.inline_points = max(8 * limits.INLINE_WORK // ((k + 16) * (dim + 16)), 1)
        self._ids = np.array(model.ids)
        self._centroids = Centroids(model.centers)

    def predict(self, batch: Batch) -> tuple[list[int | None], list[float | None]]:
        """Ids, and distances in scaled units, with None for each rejected record."""
        ids, distances = self._columns(batch)
        return ids.tolist(), distances.tolist()

    def encode(self, batch: Batch) -> list[bytes]:
        """The same as the items of two JSON arrays."""
        return [msgspec.json.encode(column)[1:-1] for column in self.predict(batch)]

    def _columns(self, batch: Batch) -> tuple[NDArray[Any], NDArray[Any]]:
        labels, distances = self._centroids.nearest(scaled(batch.points, self.model.scale))
        ids = self._ids.take(labels)
        if not batch.rejects:
            return ids, distances
        columns, accepted = np.full((2, batch.records), None), batch.mask()
        columns[0, accepted], columns[1, accepted] = ids, distances
        return columns[0], columns[1]
