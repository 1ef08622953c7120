"""The messages that carry news. Each tells a neighbour what has changed since the last on that link."""

from typing import Annotated, Literal

from msgspec import Meta

from peerd import limits
from peerd.core.drift.sites import Label
from peerd.model import Count, WallTime
from peerd.wire.messages import NewsMessage, Number, Part, Rank, Text

Names = Annotated[tuple[Text, ...], Meta(max_length=limits.MAX_ROLL)]
State = Literal["usual", "unusual", "rejecting", "silent", "gone", "drifting", "exceeded"]


class Subject(Part, frozen=True):
    """What can be in trouble. A `peer` is so when it has left the tree, and a `site` by its records."""

    kind: Literal["drift", "threshold", "site", "peer"]
    peer: Text = ""
    label: Label | None = None


class Posting(Part, frozen=True):
    """A subject's state, with the field that was most at fault as that state began."""

    subject: Subject
    state: State
    since: WallTime
    field: Text | None = None
    by: Number | None = None


class Told(Part, frozen=True):
    """The last notice of a subject that reached an address. `streak` counts those that came in close succession."""

    channel: Count  # A digest of the address.
    subject: Subject
    state: State
    at: WallTime
    streak: Count


class Below(NewsMessage, frozen=True, tag=40):
    """From a child: the names of the peers that have come below it, and of those that no longer are."""

    added: Names
    removed: Names


class Twice(NewsMessage, frozen=True, tag=44):
    """From a parent: these names stand in two places of the tree, so the links that lead to them should be probed."""

    names: Names


class Postings(NewsMessage, frozen=True, tag=41):
    """Changes in the postings on the sender's side of the link."""

    changed: Annotated[tuple[Posting, ...], Meta(max_length=limits.MAX_POSTINGS)]
    removed: Annotated[tuple[Subject, ...], Meta(max_length=limits.MAX_POSTINGS)]


class Senders(NewsMessage, frozen=True, tag=42):
    """For each channel, the most senior peer that has it on the sender's side of the link."""

    ranks: Annotated[tuple[tuple[Count, Rank], ...], Meta(max_length=limits.MAX_CHANNELS)]


class Delivered(NewsMessage, frozen=True, tag=43):
    told: Annotated[tuple[Told, ...], Meta(max_length=limits.MAX_TOLD)]
