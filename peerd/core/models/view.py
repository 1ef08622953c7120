"""What users see of a model: centres in their own units, ε and radii in scaled units, and times in UTC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypedDict, get_args

from peerd.core.snapshot import Measure, timestamp
from peerd.model import Model
from peerd.numerics import Floats

State = Literal["warming", "fitting", "alerting", "rebuilding", "stale", "partial", "isolated"]


class Centroid(TypedDict):
    id: int
    center: list[float]
    share: float
    radius: float


class ModelStatus(TypedDict):
    state: State
    version: int
    built_at: str | None
    reason: str | None
    peers: int
    points: int
    epsilon: float | None
    misfit: float


class MeanStatus(ModelStatus):
    center: list[float] | None
    radius: float | None


class KMeansStatus(ModelStatus):
    centroids: list[Centroid]
    outliers: float


@dataclass(frozen=True)
class ModelView:
    name: ClassVar[str]

    state: State
    model: Model | None
    # To be read against ε: at the root the misfit that it knows of, and elsewhere that of the withheld vector.
    misfit: float
    outliers: float = 0.0

    def status(self) -> ModelStatus:
        model = self.model
        return ModelStatus(
            state=self.state,
            version=model.version if model else 0,
            built_at=timestamp(model.built_at) if model else None,
            reason=model.reason if model else None,
            peers=model.peers if model else 0,
            points=model.points if model else 0,
            epsilon=float(model.epsilon) if model else None,
            misfit=float(self.misfit),
        )

    def measures(self) -> Iterator[Measure]:
        labels, model = {"monitor": self.name}, self.model
        for state in get_args(State):
            yield Measure(
                "state", "1 for the state that the monitor is in.", self.state == state, labels | {"state": state}
            )
        yield Measure(
            "misfit", "How far off the model is known to be, in scaled units.", self.misfit if model else None, labels
        )
        for suffix, attribute, meaning in (
            ("version", "version", "The model's version."),
            ("timestamp_seconds", "built_at", "When the model was built."),
            ("peers", "peers", "Peers that built the model."),
            ("points", "points", "Points that built the model."),
            ("epsilon", "epsilon", "The model's tolerance, in scaled units."),
            ("radius", "radius", "The mean distance from a point to its centroid, in scaled units."),
        ):
            yield Measure(f"model_{suffix}", meaning, getattr(model, attribute, None), labels)


class MeanView(ModelView):
    name = "mean"

    def status(self) -> MeanStatus:
        model = self.model
        center = model.positions[0].tolist() if model else None
        return {**super().status(), "center": center, "radius": model.radius if model else None}


class KMeansView(ModelView):
    name = "kmeans"

    def status(self) -> KMeansStatus:
        model = self.model
        listed = centroids(model.ids, model.positions, model.shares, model.radii) if model else []
        return {**super().status(), "centroids": listed, "outliers": float(self.outliers)}

    def measures(self) -> Iterator[Measure]:
        yield from super().measures()
        yield Measure(
            "outlier_share", "The share of points that k-means leaves out.", self.outliers if self.model else None
        )


def centroids(ids: Sequence[int], centers: Floats, shares: Floats, radii: Floats) -> list[Centroid]:
    """Listed by id."""
    rows = sorted(zip(ids, centers.tolist(), shares.tolist(), radii.tolist(), strict=True))
    return [Centroid(id=number, center=center, share=share, radius=radius) for number, center, share, radius in rows]
