"""A question is one object: what travels, how a peer answers it, and how answers are checked and merged."""

from collections.abc import Callable
from typing import ClassVar, Generic, Literal, TypeVar

from peerd import limits
from peerd.core.local import Local
from peerd.core.tree.links import Link
from peerd.wire.framing import encode
from peerd.wire.messages import QuestionPart, Request, Result

R = TypeVar("R", bound=Result)
Answers = dict[Link | None, R]  # By the link that each came over. This peer's own is under None.
Route = Literal["everywhere", "from the root", "to the root"]


class GivenUp(Result, frozen=True, tag=15):
    """In place of an answer, or sent after a request to call it off."""


class Question(QuestionPart, Generic[R], frozen=True):
    """A subclass has a tag that no other question has, and fields that are sent with it.

    `answer` and `merge` hand their result to `done`, either at once or after a job.
    """

    result: ClassVar[type[Result]]
    route: ClassVar[Route] = "everywhere"
    reads: ClassVar[str] = "window"  # Of the questions to everyone that read the same, a peer answers one at a time.

    def receive(self, local: Local) -> None:
        """Called before the question is passed on. It raises ProtocolError if the question makes no sense here."""

    def key(self) -> bytes:
        """The same for like questions, whose arrays keep them from being compared."""
        return encode(Request(0, self))

    def crowd(self, local: Local) -> int:
        """The most waves of this kind that may be open at one peer."""
        return limits.MAX_WAVES

    def answer(self, local: Local, done: Callable[[R | None], None]) -> None:
        """Work out this peer's own answer, which is None if it has nothing to say."""
        raise NotImplementedError

    def check(self, local: Local, answer: R) -> None:
        """Raise ProtocolError unless a neighbour's answer fits the question."""

    def merge(self, local: Local, wave: int, answers: Answers[R], done: Callable[[R], None]) -> None:
        """Make one answer out of one or more. As it stands, this suits a question that only one peer answers."""
        done(next(iter(answers.values())))

    def is_whole(self, result: R) -> bool:
        """False if the tree changed under the wave in a way that spoils its result."""
        return True
