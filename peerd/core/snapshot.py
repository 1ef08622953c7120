"""A node's state at one moment: all that HTTP and metrics read. Lengths and centres are in scaled units."""

from dataclasses import dataclass
from typing import Literal

from peerd.model import Model
from peerd.numerics import Floats

State = Literal["warming", "fitting", "alerting", "rebuilding", "partial", "isolated"]


@dataclass(frozen=True, slots=True)
class ModelView:
    state: State
    model: Model | None
    # To be read against ε: at the root, the misfit that it knows of; elsewhere, that of the withheld vector.
    misfit: float


@dataclass(frozen=True, slots=True)
class ThresholdView:
    exceeded: bool | None
    since: float  # Wall time.
    threshold: float
    reference: tuple[float, ...]  # In the user's units.


@dataclass(frozen=True, slots=True)
class Snapshot:
    name: str
    peers: int
    root: str
    parent: str | None
    children: tuple[str, ...]
    depth: int
    points: int
    idle_seconds: float  # Since the last point, or since the start.
    hints: tuple[str, ...]
    mean: ModelView
    kmeans: ModelView | None
    threshold: ThresholdView | None


@dataclass(frozen=True, slots=True)
class Clusters:
    """A one-off clustering of the micro-clusters of `peers` peers. It has no rows if they hold none."""

    peers: int
    weight: float
    centers: Floats
    shares: Floats
    radii: Floats
