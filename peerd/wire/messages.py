"""Every message between peers. Each is a msgpack array that opens with its tag.

Decoding checks types, ranges and lengths. Shapes depend on the model, so the core checks those with `arrays.expect`.
"""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from peerd import limits
from peerd.model import MAX_MAGNITUDE, Count, Length, Model, Positive, Reason, Share, Terms, WallTime
from peerd.wire.arrays import Array

PROTOCOL_VERSION = 1

SERIALS = 128  # msgpack has one byte for a number under this.
OLDEST = (1 << 32) - 1
MAX_MISFIT = 1000
MAX_PEERS = 1 << 32
MAX_POINTS = 1 << 48

Text = Annotated[str, Meta(max_length=limits.MAX_NAME_CHARS)]
Address = Annotated[str, Meta(max_length=limits.MAX_NAME_CHARS, pattern=r"^\S*:\d{1,5}$")]
Serial = Annotated[int, Meta(ge=0, lt=SERIALS)]  # A counter that wraps.
Age = Annotated[int, Meta(ge=0, le=OLDEST)]  # Milliseconds, up to seven weeks.
Rows = Annotated[tuple[Annotated[int, Meta(ge=0, lt=limits.MAX_K)], ...], Meta(max_length=limits.MAX_K)]
Number = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Point = Annotated[tuple[Number, ...], Meta(max_length=limits.MAX_DIM)]
Silence = Annotated[int, Meta(ge=limits.SHORTEST_HEARTBEAT, le=3600)]  # Seconds.
Step = Annotated[int, Meta(ge=-4000, le=1300)]  # In quarters of a power of two.

MEAN: Final = 0
KMEANS: Final = 1
THRESHOLD: Final = 2
Monitor = Literal[0, 1, 2]
ModelMonitor = Literal[0, 1]

COLD_RESERVE = 0.2  # Of a model that no rebuild has chosen one for, such as a checkpoint's.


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


class Limit(Part, frozen=True):
    """The threshold monitor's settings."""

    threshold: Positive
    reference: Point  # In the user's units.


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
    scale: Point
    heartbeat: Positive | None  # None: auto.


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
    terms: Terms
    idle: Text | None


class Census(Part, frozen=True, tag=6):
    """Takes an offered place, and later keeps the parent up to date on the subtree."""

    peers: Annotated[int, Meta(ge=1, le=MAX_PEERS)]
    points: Annotated[int, Meta(ge=0, le=MAX_POINTS)]  # Sent again only when it has changed by much.
    members: Annotated[tuple[tuple[Count, Address], ...], Meta(max_length=limits.MEMBERS_IN_MIND)]
    join: Annotated[tuple[Address, ...], Meta(max_length=limits.MAX_JOIN)]
    idle: Text | None  # A peer whose window has long been idle.
    children: Annotated[tuple[Address, ...], Meta(max_length=limits.CHILDREN_IN_MIND)] = ()


class Release(Part, frozen=True, tag=7):
    """Asks a child of a peer that is over its fan-out to move under a sibling."""

    address: Address


# Thresholding. A link's `epoch` counts the Install or Watch messages on it, so it names a model and a ledger at once.


class Report(Part, frozen=True, tag=8):
    """New values for the sender's side of a ledger.

    With a `step`, `values` are whole numbers of steps to add to the last values. `weights` is left out if they stand.
    `rows` names the instances, unless all are meant. `seen` counts the reports received, to show when two have crossed.
    """

    monitor: Monitor
    epoch: Serial
    values: Array
    step: Step | None = None
    weights: Array | None = None
    rows: Rows | None = None
    seen: Serial | None = None


class Stable(Part, frozen=True, tag=9):
    """Symmetric rule: whether the alert has lasted τ at every peer of the sender's subtree."""

    monitor: Monitor
    epoch: Serial
    stable: bool


class Direction(Part, frozen=True, tag=10):
    """Symmetric rule: for each instance, the unit vector of the half-space to try first, or zeros."""

    monitor: Monitor
    epoch: Serial
    vectors: Array


class Watch(Part, frozen=True, tag=11):
    """Starts the threshold monitor on a link."""

    limit: Limit | None
    alpha: Share


# Models


class Install(Part, frozen=True, tag=12):
    """Starts a link's ledger for a model.

    `base` is the last model that waves built, and `nudged` the present one if it differs. `wave` names the sums that
    both ends start from; without it they start from zero. The child's subtree vouches for the clusters in `witness`.
    """

    monitor: ModelMonitor
    base: Model | None
    reserve: Share = COLD_RESERVE  # The share of the slack that is the root's.
    wave: Count | None = None
    witness: Rows = ()
    nudged: Model | None = None


class Nudge(Part, frozen=True, tag=13):
    """The next model, as the last one plus `values` whole steps. The ledgers carry on."""

    monitor: ModelMonitor
    values: Array
    step: Step
    built_at: WallTime
    misfit: Annotated[int, Meta(ge=0, le=MAX_MISFIT)]  # In hundredths of the last model's ε.


# Waves


class SumsQuestion(Part, frozen=True, tag=0):
    monitor: ModelMonitor
    centers: Array
    tolerance: Length  # How far a value in the answer may be rounded.


class SampleQuestion(Part, frozen=True, tag=1):
    """A subtree of n points answers with about `size · √(n / points)` cells, or with `size` draws if `uniform`."""

    monitor: ModelMonitor
    size: Annotated[int, Meta(ge=1, le=limits.MAX_SAMPLE_VALUES)]
    points: Count
    uniform: bool
    tolerance: Length


class TreeQuestion(Part, frozen=True, tag=2):
    pass


class MicroclustersQuestion(Part, frozen=True, tag=3):
    size: Annotated[int, Meta(ge=1, le=limits.MAX_SAMPLE_VALUES)]
    horizon: Length | None


class RebuildQuestion(Part, frozen=True, tag=4):
    """Goes only towards the root, and is answered when the rebuild is over. `stray` is a model that it must outbid."""

    monitor: ModelMonitor
    reason: Reason
    stray: Model | None = None


class Sums(Part, frozen=True, tag=0):
    """For each centroid, the number of points, and a row of their mean offset, mean distance and RMS distance."""

    peers: Annotated[int, Meta(ge=1, le=limits.MAX_COUNT)]
    version: Count  # The highest that the wave met.
    counts: Annotated[tuple[Count, ...], Meta(max_length=limits.MAX_K)]
    means: Array


class Sample(Part, frozen=True, tag=1):
    peers: Count
    version: Count
    points: Array
    weights: Array


class Entry(Part, frozen=True):
    name: Text
    parent: Text | None
    points: Count
    idle_seconds: Length
    address: Address | None
    id: Count  # Names need not be unique.
    parent_id: Count | None


class Roster(Part, frozen=True, tag=2):
    entries: tuple[Entry, ...]


class Rebuilt(Part, frozen=True, tag=3):
    built: bool


Question = SumsQuestion | SampleQuestion | TreeQuestion | MicroclustersQuestion | RebuildQuestion
Result = Sums | Sample | Roster | Rebuilt


class Request(Part, frozen=True, tag=14):
    """A peer whose process is younger than `least_age` answers with nothing."""

    wave: Count
    question: Question
    least_age: Age = 0


class Reply(Part, frozen=True, tag=15):
    """`youngest` is the least age among the processes that the result counts."""

    wave: Count
    result: Result | None
    youngest: Age = 0


Upkeep = Heartbeat | Probe | Pace | Busy | Doubt
TreeMessage = Upkeep | Hello | Seek | Redirect | Decline | Place | Census | Release
RuleMessage = Report | Stable | Direction
Message = TreeMessage | RuleMessage | Watch | Install | Nudge | Request | Reply
