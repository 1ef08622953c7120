"""What happens to a peer that its operator may want to hear of. A node publishes these among its effects."""

from dataclasses import dataclass
from typing import Literal

from peerd.model import Model


@dataclass(frozen=True, slots=True)
class ModelInstalled:
    monitor: Literal["mean", "kmeans"]
    model: Model
    previous: Model | None


@dataclass(frozen=True, slots=True)
class ThresholdChanged:
    exceeded: bool | None


@dataclass(frozen=True, slots=True)
class NeighbourJoined:
    name: str
    role: Literal["parent", "child"]


@dataclass(frozen=True, slots=True)
class NeighbourLeft:
    name: str
    role: Literal["parent", "child"]
    reason: str


@dataclass(frozen=True, slots=True)
class Refused:
    """A link to or from `peer` cannot be used. Published at each attempt, so a log should drop repeats."""

    peer: str
    reason: str


Event = ModelInstalled | ThresholdChanged | NeighbourJoined | NeighbourLeft | Refused
