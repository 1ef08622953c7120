"""Points to the ids of their nearest centroids, under one model or baseline. Nothing enters the window."""

from functools import partial
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from peerd import limits
from peerd.core.drift.score import Scorer
from peerd.model import Model
from peerd.numerics.assign import Centroids
from peerd.points.batch import Batch


class Predictor:
    def __init__(self, model: Model | Scorer) -> None:
        self.model = model
        self.columns = ["ids", "distances"]
        if isinstance(model, Model):
            self.version, self.ids = model.version, np.array(model.ids)
            self._centroids = Centroids(model.centers, scale=model.scale)
        else:
            self.version, self.ids = 0, np.array(model.features.ids)
            self._centroids = model.features.centroids
            self.columns.append("p_values")
        k, dim = self._centroids.centers.shape
        # More would hold the event loop. These steps are in bulk, and as a rule take an eighth of the usual time.
        self.inline_points = max(8 * limits.INLINE_WORK // ((k + 16) * (dim + 16)), 1)

    def predict(self, batch: Batch) -> dict[str, list[Any]]:
        """Each of the `columns`, with None for each rejected record. Distances are in scaled units."""
        return {name: column.tolist() for name, column in zip(self.columns, self._columns(batch), strict=True)}

    def encode(self, batch: Batch) -> list[bytes]:
        """The same as the items of JSON arrays."""
        write = partial(orjson.dumps, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
        return [write(column)[1:-1] for column in self._columns(batch)]

    def _columns(self, batch: Batch) -> list[NDArray[Any]]:
        labels, distances = self._centroids.nearest(batch.points, rough=True)
        found = [self.ids.take(labels), distances]
        if isinstance(self.model, Scorer):
            found.append(self.model.p_values(distances).round(6))
        if not batch.rejects:
            return found
        columns = np.full((len(found), batch.records), None)
        for column, values in zip(columns, found, strict=True):
            column[batch.mask()] = values
        return list(columns)
