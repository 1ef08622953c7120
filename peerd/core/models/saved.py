"""A model as a checkpoint holds it. It has fields of its own, so that the protocol can change without it."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from peerd import limits
from peerd.model import MAX_MAGNITUDE, Count, Fit, Length, Model, Positive, Reason, RuleName, Share, Terms, WallTime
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
        terms = model.terms
        rows = zip(model.ids, model.centers.tolist(), model.radii.tolist(), model.shares.tolist(), strict=True)
        return cls(
            clusters=[SavedCluster(*row) for row in rows],
            scale=None if model.scale is None else model.scale.tolist(),
            fixed_epsilon=terms.epsilon,
            most_outliers=terms.outliers,
            **{name: getattr(terms, name) for name in _SAME_IN_TERMS},
            **{name: getattr(model, name) for name in _SAME_IN_MODEL},
        )

    def model(self, present: Terms) -> Model:
        """A model from before there were outliers stands under the `present` terms, and leaves no point out."""
        clusters, same = self.clusters, {name: getattr(self, name) for name in _SAME_IN_MODEL}
        outliers = present.outliers if self.most_outliers is None else self.most_outliers
        if outliers and self.reach is None:
            same["reach"] = MAX_MAGNITUDE
        terms = {name: getattr(self, name) for name in _SAME_IN_TERMS}
        return Model(
            terms=Terms(epsilon=self.fixed_epsilon, outliers=outliers, **terms),
            ids=tuple(cluster.id for cluster in clusters),
            centers=np.array([cluster.center for cluster in clusters], dtype=float),
            radii=np.array([cluster.radius for cluster in clusters], dtype=float),
            shares=np.array([cluster.share for cluster in clusters], dtype=float),
            scale=as_scale(self.scale),
            **same,
        )


_SAME_IN_TERMS = "k", "tolerance", "rule", "alpha", "fit", "standardize"
_SAME_IN_MODEL = (
    *("version", "builder", "built_at", "reason", "misfit", "peers", "points", "epsilon", "next_id"),
    *("scale_points", "reach", "outliers", "deviation", "searched"),
)
