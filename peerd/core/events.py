"""What happens to a peer that its operator may want to hear of. A node publishes these among its effects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal


class Event(ABC):
    __slots__ = ()

    @abstractmethod
    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        """The event as plain data, with a `type` and a `message` for people."""

    @property
    def alarming(self) -> bool:
        """Whether the log should show it as a warning."""
        return False


@dataclass(frozen=True, slots=True)
class NeighbourJoined(Event):
    name: str
    role: Literal["parent", "child"]

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        return {"type": "joined", "message": f"{self.role} {self.name} joined", **asdict(self)}


@dataclass(frozen=True, slots=True)
class NeighbourLeft(Event):
    name: str
    role: Literal["parent", "child"]
    reason: str

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        return {"type": "left", "message": f"{self.role} {self.name} left: {self.reason}", **asdict(self)}


@dataclass(frozen=True, slots=True)
class Refused(Event):
    """A link to or from `peer` cannot be used. Published at each attempt, so a log should drop repeats."""

    peer: str
    reason: str

    def __str__(self) -> str:
        return f"no link with {self.peer}: {self.reason}"

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        return {"type": "refused", "message": str(self), **asdict(self)}

    @property
    def alarming(self) -> bool:
        return True
