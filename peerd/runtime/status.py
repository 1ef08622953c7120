"""The answers that users read, as plain data: centres in their units, ε and radii in scaled units, times in UTC."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

import numpy as np

from peerd.core.drift.view import DriftStatus, SiteStatus
from peerd.core.models.view import Centroid, KMeansStatus, MeanStatus, centroids
from peerd.core.monitors.threshold import ThresholdStatus
from peerd.core.questions.microclusters import Clusters
from peerd.core.questions.roster import Entry
from peerd.numerics import Floats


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
    standardize: NotRequired[bool]
    normalize: NotRequired[bool]
    addresses: Addresses
    window: WindowStatus
    ingest: IngestStatus
    hints: list[str]
    traffic: TrafficStatus
    mean: MeanStatus
    kmeans: KMeansStatus | None
    threshold: ThresholdStatus | None
    drift: NotRequired[DriftStatus | None]  # An older peer has none.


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
    p_values: NotRequired[list[float | None]]  # Against the baseline.


class SiteList(TypedDict):
    sites: list[SiteStatus]


class Example(TypedDict):
    peer: str
    label: str | None
    distance: float


class ExampleList(TypedDict):
    examples: list[Example]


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
