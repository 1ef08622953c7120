"""A model as a checkpoint holds it. It has fields of its own, so that the protocol can change without it."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from peerd import limits
from peerd.model import (
    MAX_MAGNITUDE,
    Count,
    Fit,
    Length,
    Model,
    Parameters,
    Positive,
    Reason,
    RuleName,
    Share,
    WallTime,
)
from peerd.numerics.scales import as_scale


class SavedCluster(Struct):
    id: Count
    center: list[float]  # In scaled units.
    radius: Length
    share: float


class SavedModel(Struct):
    version: Count
    builder: Count
    built_at: WallTime
    reason: Reason
    misfit: Length
    peers: Count
    points: Count
    epsilon: Positive
    next_id: Count
    clusters: Annotated[list[SavedCluster], Meta(min_length=1)]
    k: Count
    tolerance: Positive
    fixed_epsilon: Positive | None
    rule: RuleName
    alpha: Share
    fit: Fit
    scale: list[Positive] | None = None
    # Format 1 has none of the rest.
    most_outliers: Annotated[float, Meta(ge=0, le=limits.MAX_OUTLIERS)] | None = None
    standardize: bool = False
    scale_points: Count = 0
    reach: Positive | None = None
    outliers: float = 0.0
    deviation: Length = 0.0
    searched: bool = True

    @classmethod
    def of(cls, model: Model) -> "SavedModel":
        parameters = model.parameters
        rows = zip(model.ids, model.centers.tolist(), model.radii.tolist(), model.shares.tolist(), strict=True)
        return cls(
            clusters=[SavedCluster(*row) for row in rows],
            scale=None if model.scale is None else model.scale.tolist(),
            fixed_epsilon=parameters.epsilon,
            most_outliers=parameters.outliers,
            **{name: getattr(parameters, name) for name in _SAME_IN_PARAMETERS},
            **{name: getattr(model, name) for name in _SAME_IN_MODEL},
        )

    def model(self, present: Parameters) -> Model:
        """A model from before there were outliers stands under the `present` parameters, and leaves no point out."""
        clusters, same = self.clusters, {name: getattr(self, name) for name in _SAME_IN_MODEL}
        outliers = present.outliers if self.most_outliers is None else self.most_outliers
        if outliers and self.reach is None:
            same["reach"] = MAX_MAGNITUDE
            same["searched"] = min(cluster.share for cluster in clusters) > outliers  # If not, a review searches anew.
        parameters = {name: getattr(self, name) for name in _SAME_IN_PARAMETERS}
        return Model(
            parameters=Parameters(epsilon=self.fixed_epsilon, outliers=outliers, **parameters),
            ids=tuple(cluster.id for cluster in clusters),
            centers=np.array([cluster.center for cluster in clusters], dtype=float),
            radii=np.array([cluster.radius for cluster in clusters], dtype=float),
            shares=np.array([cluster.share for cluster in clusters], dtype=float),
            scale=as_scale(self.scale),
            **same,
        )


_SAME_IN_PARAMETERS = "k", "tolerance", "rule", "alpha", "fit", "standardize"
_SAME_IN_MODEL = (
    *("version", "builder", "built_at", "reason", "misfit", "peers", "points", "epsilon", "next_id"),
    *("scale_points", "reach", "outliers", "deviation", "searched"),
)
