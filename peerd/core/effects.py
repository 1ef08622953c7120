"""What a node asks of its driver, to be carried out in order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from peerd.core.events import Event
from peerd.wire.messages import Message

# Summing a window is short and urgent. A search can take seconds, and a user's query may wait for a compiler.
Lane = Literal["sums", "search", "query"]


@dataclass(frozen=True, slots=True)
class Send:
    """`upkeep` marks signs of life and the search for a parent, which are counted apart from other messages."""

    link: int
    message: Message
    upkeep: bool = False


@dataclass(frozen=True, slots=True)
class Dial:
    """Resolve the address afresh and open a link to every record. Each step of that has a deadline in `limits`."""

    address: str


@dataclass(frozen=True, slots=True)
class Close:
    """Close after what was sent. The node has forgotten the link, and ignores further inputs about it."""

    link: int


@dataclass(frozen=True, slots=True)
class RunJob:
    """Call `work` off the event loop, and give its result back as `JobDone`. A job waits only for those in its lane."""

    job: int
    work: Callable[[], object]
    lane: Lane


@dataclass(frozen=True, slots=True)
class Answer:
    """Every `Ask` that is not abandoned gets one, in bounded time. `result` is None if there was no whole answer."""

    request: int
    result: object


Effect = Send | Dial | Close | RunJob | Answer | Event
