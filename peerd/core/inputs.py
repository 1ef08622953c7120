"""What a driver tells a node. Links are numbered by the driver, which never uses a number twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from peerd.core.news.messages import Told
from peerd.core.questions.question import Question
from peerd.numerics import Rows
from peerd.numerics.sources import Report, Source
from peerd.wire.messages import Message


@dataclass(frozen=True, slots=True)
class Tick:
    """`next_deadline()` has come. Early or extra ticks do no harm."""


@dataclass(frozen=True, slots=True)
class Points:
    """Accepted points, (n, dim), in the user's units. The node copies them."""

    rows: Rows
    labels: Sequence[str | None] | None = None  # One for each row.
    reports: Sequence[Report] = ()  # Of the labelled records that made no point.


@dataclass(frozen=True, slots=True)
class Opened:
    """A link is ready for frames. `host` is the other end's; `dialled` is the `Dial` address, if this end dialled."""

    link: int
    host: str
    dialled: str | None = None


@dataclass(frozen=True, slots=True)
class DialEnded:
    """Follows every `Dial`, after its `Opened`s. `failed`: the name did not resolve, or some record did not answer."""

    address: str
    failed: bool


@dataclass(frozen=True, slots=True)
class Received:
    link: int
    message: Message


@dataclass(frozen=True, slots=True)
class Receiving:
    """Part of a frame has arrived. On a slow link that shows life, as a heartbeat would."""

    link: int


@dataclass(frozen=True, slots=True)
class Congested:
    """The link's send buffer is over its high-water mark, or has drained. Reports wait, so only the newest is sent."""

    link: int
    congested: bool


@dataclass(frozen=True, slots=True)
class Closed:
    link: int
    reason: str = "the connection closed"
    broken: bool = False  # By an error, such as a reset from a machine that has restarted.


@dataclass(frozen=True, slots=True)
class JobDone:
    job: int
    result: object


@dataclass(frozen=True, slots=True)
class ClockSet:
    """Wall time is now `now + offset`. It only dates models and events; every timer runs on `now`."""

    offset: float


@dataclass(frozen=True, slots=True)
class Restore:
    """A checkpoint, given before any other input. The driver has put its points in the node's window by then."""

    monitors: Mapping[str, Any]  # What each monitor saved, by its name.
    dropped: int = 0  # Saved rows that are not in the window.
    sources: Sequence[Source] = ()  # Each `last_heard` counts from now.


@dataclass(frozen=True, slots=True)
class Ask:
    """Put a question to the tree. The `Answer` has the same `request`."""

    request: int
    question: Question[Any]


@dataclass(frozen=True, slots=True)
class Abandon:
    """Nobody waits for the answer to this `Ask` any more, and none will come."""

    request: int


@dataclass(frozen=True, slots=True)
class Notified:
    """A notice from this peer has been delivered."""

    told: Sequence[Told]


Input = (
    Tick
    | Points
    | Opened
    | DialEnded
    | Received
    | Receiving
    | Congested
    | Closed
    | JobDone
    | ClockSet
    | Restore
    | Ask
    | Abandon
    | Notified
)
