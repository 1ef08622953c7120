"""A node's state at one moment: all that HTTP and metrics read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol


class Measure(NamedTuple):
    """One sample of a Prometheus metric. A value that is not known is None, so that it never reads as 0."""

    name: str
    meaning: str
    value: float | None
    labels: Mapping[str, str] = {}


class View(Protocol):
    """A monitor's state at one moment."""

    def status(self) -> Mapping[str, Any]:
        """Its part of `/status`, as plain data."""

    def measures(self) -> Iterable[Measure]:
        """Its part of `/metrics`."""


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
    monitors: Mapping[str, View | None]  # None for one that is off.

    def __getattr__(self, monitor: str) -> Any:
        """A monitor's view by its name, as in `snapshot.kmeans`."""
        try:
            return self.monitors[monitor]
        except KeyError:
            raise AttributeError(monitor) from None


def timestamp(wall: float, precision: str = "seconds") -> str:
    """
    >>> timestamp(86400.5)
    '1970-01-02T00:00:00Z'
    """
    return datetime.fromtimestamp(wall, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
