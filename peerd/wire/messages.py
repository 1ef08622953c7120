"""The messages between peers. Each is a msgpack array that opens with its tag.

The messages of the tree, the rules and the waves are here. A monitor defines its own messages, and a question its own
fields and result, by subclassing `MonitorMessage`, `QuestionPart` and `Result`.

Decoding checks types, ranges and lengths. Shapes depend on the model, so the core checks those with `arrays.expect`.
"""

import operator
from functools import reduce
from typing import Annotated, Any, Generic, Literal, TypeVar, cast

from msgspec import Meta, Struct

from peerd import limits
from peerd.model import MAX_MAGNITUDE, Count, Parameters, Positive
from peerd.wire.arrays import Array, Step

PROTOCOL_VERSION = 2

SERIALS = 128  # msgpack has one byte for a number under this.
OLDEST = (1 << 32) - 1
MAX_PEERS = 1 << 32
MAX_POINTS = 1 << 48

Text = Annotated[str, Meta(max_length=limits.MAX_NAME_CHARS)]
Address = Annotated[str, Meta(max_length=limits.MAX_NAME_CHARS, pattern=r"^\S*:\d{1,5}$")]
Serial = Annotated[int, Meta(ge=0, lt=SERIALS)]  # A counter that wraps.
Age = Annotated[int, Meta(ge=0, le=OLDEST)]  # Milliseconds, up to seven weeks.
RowNumbers = Annotated[tuple[Annotated[int, Meta(ge=0, le=limits.MAX_K)], ...], Meta(max_length=limits.MAX_K + 1)]
Number = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Point = Annotated[tuple[Number, ...], Meta(max_length=limits.MAX_DIM)]
Silence = Annotated[int, Meta(ge=limits.SHORTEST_HEARTBEAT, le=3600)]  # Seconds.

Q = TypeVar("Q")
R = TypeVar("R")


class Part(Struct, frozen=True, array_like=True):
    """The base of all that travels."""


# The tree


class Rank(Part, frozen=True, order=True):
    """Lower is more senior. It changes only while a peer has no link."""

    hidden: bool  # Cannot be dialled.
    tier: Count
    started: Count  # Milliseconds of wall time.
    id: Count


class Member(Part, frozen=True):
    id: Count
    name: Text
    address: Address | None
    transient: bool = False


class Heartbeat(Part, frozen=True, tag=0):
    pass


class Probe(Part, frozen=True, tag=32):
    """Demands a sign of life at once. Any message is one."""


class Pace(Part, frozen=True, tag=33):
    """From the child, where the heartbeat is auto: the most seconds for which each end may now stay silent."""

    parent: Silence
    child: Silence


class Busy(Part, frozen=True, tag=34):
    """Bytes are still arriving over a slow link, at the sender or at a peer that it waits for."""


class Doubt(Part, frozen=True, tag=35):
    """Has every link from here to the root probed, because a caller's search suggests that one of them is dead."""


class Hello(Part, frozen=True, tag=1):
    """The first message each way. An address with no host means the host that this link comes from."""

    rank: Rank
    name: Text
    address: Address | None
    cluster: Text
    fields: Annotated[tuple[Text, ...], Meta(max_length=limits.MAX_DIM)]
    normalize: bool
    heartbeat: Positive | None  # None: auto.
    transient: bool = False  # It comes and goes by design.


class Seek(Part, frozen=True, tag=2):
    """Asks for a parent.

    "enter" starts a search at any peer. "descend" follows a redirect downwards. "insist" comes back from a peer that
    could not be reached. "pin" comes from a peer whose parent is fixed. A peer that has a parent and seeks a shallower
    one gives its present depth. "warn" asks for nothing, and only brings `suspect`: the id of a peer that the sender
    has just lost.
    """

    mode: Literal["enter", "descend", "insist", "pin", "warn"]
    depth: Count | None = None
    suspect: Count | None = None


class Redirect(Part, frozen=True, tag=3):
    address: Address
    mode: Literal["enter", "descend"]


class Decline(Part, frozen=True, tag=4):
    """Ends a search: both are in one tree already, there is no place, or the pinned parents form a loop."""

    why: Literal["same", "none", "loop"]
    loop: Annotated[tuple[Text, ...], Meta(max_length=limits.MAX_DEPTH)] = ()


class Place(Part, frozen=True, tag=5):
    """Offers a seeker a place, and later keeps the child up to date."""

    path: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=limits.MAX_DEPTH)]  # Root first, sender last.
    peers: Count
    siblings: Annotated[tuple[Address, ...], Meta(max_length=limits.CHILDREN_IN_MIND)]
    members: Annotated[tuple[Address, ...], Meta(max_length=limits.MEMBERS_IN_MIND)]
    parameters: Parameters
    idle: Text | None
    transient: Count = 0  # How many of the peers are.


class Census(Part, frozen=True, tag=6):
    """Takes an offered place, and later keeps the parent up to date on the subtree."""

    peers: Annotated[int, Meta(ge=1, le=MAX_PEERS)]
    points: Annotated[int, Meta(ge=0, le=MAX_POINTS)]  # Sent again only when it has changed by much.
    members: Annotated[tuple[tuple[Count, Address], ...], Meta(max_length=limits.MEMBERS_IN_MIND)]
    join: Annotated[tuple[Address, ...], Meta(max_length=limits.MAX_JOIN)]
    idle: Text | None  # A peer whose window has long been idle.
    children: Annotated[tuple[Address, ...], Meta(max_length=limits.CHILDREN_IN_MIND)] = ()
    transient: Annotated[int, Meta(ge=0, le=MAX_PEERS)] = 0  # How many of the peers are.


class Release(Part, frozen=True, tag=7):
    """Asks a child of a peer that is over its fan-out to move under a sibling."""

    address: Address


# Thresholding


class MonitorMessage(Part, frozen=True):
    """For the monitor with this number. Only a parent may send one, unless it is a `NeighbourMessage`."""

    monitor: Serial


class NeighbourMessage(MonitorMessage, frozen=True):
    """A child may send it too."""


class RuleMessage(NeighbourMessage, frozen=True):
    """`epoch` counts the times that the parent started the link's ledger, so a message for an older one is dropped."""

    epoch: Serial


class Report(RuleMessage, frozen=True, tag=8):
    """New values for the sender's side of a ledger.

    With a `step`, `values` are whole numbers of steps to add to the last values. `weights` is left out if they stand.
    `rows` names the rows, unless they are the first. `seen` counts the reports received, to show when two have crossed.
    """

    values: Array
    step: Step | None = None
    weights: Array | None = None
    rows: RowNumbers | None = None
    seen: Serial | None = None


class Stable(RuleMessage, frozen=True, tag=9):
    """Symmetric rule: whether the alert has lasted τ at every peer of the sender's subtree."""

    stable: bool


class Direction(RuleMessage, frozen=True, tag=10):
    """Symmetric rule: for each instance, the unit vector of the half-space to try first, or zeros."""

    vectors: Array


# Waves


class QuestionPart(Part, frozen=True):
    """The base of every question. Questions have tags of their own, apart from those of messages."""


class Result(Part, frozen=True):
    """The base of every answer to a question. Results have tags of their own too."""


class Request(Part, Generic[Q], frozen=True, tag=14):
    """A peer whose process is younger than `least_age` answers with nothing."""

    wave: Count
    question: Q
    least_age: Age = 0


class Reply(Part, Generic[R], frozen=True, tag=15):
    """`youngest` is the least age among the processes that the result counts."""

    wave: Count
    result: R | None
    youngest: Age = 0


class NewsMessage(Part, frozen=True):
    """The base of the news that all peers share, which `core.news` defines."""


Upkeep = Heartbeat | Probe | Pace | Busy | Doubt
TreeMessage = Upkeep | Hello | Seek | Redirect | Decline | Place | Census | Release
Message = TreeMessage | NewsMessage | MonitorMessage | Request[Any] | Reply[Any]


def message_type() -> Any:
    """The union of all the messages that have been defined, for a decoder."""
    request, reply = cast(Any, Request)[_tagged(QuestionPart)], cast(Any, Reply)[_tagged(Result)]
    return TreeMessage | _tagged(NewsMessage) | _tagged(MonitorMessage) | request | reply


def _tagged(base: type[Part]) -> Any:
    """The union of the classes below `base` that have a tag, or None if there are none."""
    found = [base] if base.__struct_config__.tag is not None else []
    found += [union for below in base.__subclasses__() if (union := _tagged(below))]
    return reduce(operator.or_, found) if found else None
