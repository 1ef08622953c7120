"""The answers that users read, as plain data: centres in their units, ε and radii in scaled units, times in UTC."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NotRequired, TypedDict

import numpy as np

from peerd.core.snapshot import Clusters, ModelView, State, ThresholdView
from peerd.numerics import Floats
from peerd.wire.messages import Entry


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


class ThresholdStatus(TypedDict):
    exceeded: bool | None
    since: str
    threshold: float
    reference: list[float]


class WindowStatus(TypedDict):
    points: int
    capacity: int
    idle_seconds: float


class IngestStatus(TypedDict):
    accepted: int
    rejected: int
    rejected_by_field: dict[str, int]
    held: NotRequired[int]  # With `hold`.


class TrafficStatus(TypedDict):
    messages_sent: int
    heartbeats_sent: int
    bytes_sent: int
    bytes_received: int
    wire_bytes: int  # Both ways, as an estimate with TLS and TCP.


class Addresses(TypedDict):
    """Where a peer listens, with the ports that it got. None for what is off."""

    listen: str | None
    ingest: str | None
    http: str | None


class Status(TypedDict):
    name: str
    peers: int
    root: str
    parent: str | None
    children: list[str]
    depth: int
    fields: list[str]
    scale: list[float]
    addresses: Addresses
    window: WindowStatus
    ingest: IngestStatus
    hints: list[str]
    traffic: TrafficStatus
    mean: MeanStatus
    kmeans: KMeansStatus | None
    threshold: ThresholdStatus | None


class TreePeer(TypedDict):
    id: str  # Names need not be unique. These are, and as text they survive JavaScript's numbers.
    name: str
    parent_id: str | None
    parent: str | None
    address: str | None
    points: int
    idle_seconds: float


class Tree(TypedDict):
    peers: list[TreePeer]


class Microcluster(TypedDict):
    center: list[float]
    weight: float
    radius: float


class NetworkClusters(TypedDict):
    peers: int  # Those that took part.
    weight: float
    horizon: float | None
    centroids: list[Centroid]


class Prediction(TypedDict):
    version: int
    ids: list[int | None]
    distances: list[float | None]


def timestamp(wall: float, precision: str = "seconds") -> str:
    """
    >>> timestamp(86400.5)
    '1970-01-02T00:00:00Z'
    """
    return datetime.fromtimestamp(wall, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def centroids(ids: Sequence[int], centers: Floats, shares: Floats, radii: Floats) -> list[Centroid]:
    """Listed by id."""
    rows = sorted(zip(ids, centers.tolist(), shares.tolist(), radii.tolist(), strict=True))
    return [Centroid(id=number, center=center, share=share, radius=radius) for number, center, share, radius in rows]


def mean_status(view: ModelView, scale: Floats) -> MeanStatus:
    model = view.model
    center = (model.centers[0] * scale).tolist() if model else None
    return {**_model_status(view), "center": center, "radius": model.radius if model else None}


def kmeans_status(view: ModelView, scale: Floats) -> KMeansStatus:
    model = view.model
    listed = centroids(model.ids, model.centers * scale, model.shares, model.radii) if model else []
    return {**_model_status(view), "centroids": listed}


def threshold_status(view: ThresholdView) -> ThresholdStatus:
    return ThresholdStatus(
        exceeded=view.exceeded, since=timestamp(view.since), threshold=view.threshold, reference=list(view.reference)
    )


def microclusters(found: tuple[Floats, Floats, Floats]) -> Iterator[Microcluster]:
    """The heaviest first."""
    centers, weights, radii = found
    for row in np.argsort(-weights, kind="stable"):
        yield Microcluster(center=centers[row].tolist(), weight=float(weights[row]), radius=float(radii[row]))


def network_clusters(found: Clusters, horizon: float | None, scale: Floats) -> NetworkClusters:
    """Numbered from the largest."""
    order = np.argsort(-found.shares, kind="stable")
    listed = centroids(range(len(order)), found.centers[order] * scale, found.shares[order], found.radii[order])
    return NetworkClusters(peers=found.peers, weight=found.weight, horizon=horizon, centroids=listed)


def tree_peer(entry: Entry) -> TreePeer:
    return TreePeer(
        id=f"{entry.id:x}",
        name=entry.name,
        parent_id=None if entry.parent_id is None else f"{entry.parent_id:x}",
        parent=entry.parent,
        address=entry.address,
        points=entry.points,
        idle_seconds=round(entry.idle_seconds, 3),
    )


def _model_status(view: ModelView) -> ModelStatus:
    model = view.model
    return ModelStatus(
        state=view.state,
        version=model.version if model else 0,
        built_at=timestamp(model.built_at) if model else None,
        reason=model.reason if model else None,
        peers=model.peers if model else 0,
        points=model.points if model else 0,
        epsilon=float(model.epsilon) if model else None,
        misfit=float(view.misfit),
    )
