"""Waves: a request spreads over the tree from any peer, and the answers are merged on the way back.

A wave ends in bounded time whatever dies, since a closed link counts as no answer. A peer answers each wave once, so
one that moves in mid-wave is counted once or not at all. Waves have ids and may overlap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from peerd import limits
from peerd.core.context import Context
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.wire.messages import Question, RebuildQuestion, Reply, Request, Result

R = TypeVar("R", bound=Result)


class Wave(Protocol[R]):
    """One peer's part in one wave. `answer` and `merge` may finish later, after a job."""

    kind: type[R]

    def answer(self, done: Callable[[R | None], None]) -> None:
        """This peer's own answer."""

    def check(self, part: R) -> None:
        """Raise ProtocolError unless a neighbour's answer fits the question."""

    def merge(self, parts: dict[Link | None, R], done: Callable[[R], None]) -> None:
        """Merge one or more answers. This peer's own is under None."""


@dataclass(slots=True)
class _Open(Generic[R]):
    wave: Wave[R]
    asker: Link | None
    done: Callable[[R | None], None]
    waiting: set[Link | None]
    deadline: float
    parts: dict[Link | None, R] = field(default_factory=dict)


class Waves:
    def __init__(self, context: Context, tree: Tree, prepare: Callable[[int, Question], Wave[Any]]) -> None:
        self._context = context
        self._tree = tree
        self._prepare = prepare
        self._open: dict[int, _Open[Any]] = {}
        self._seen: dict[int, None] = {}
        self.due = math.inf

    def start(self, question: Question, done: Callable[[int, Any], None]) -> None:
        """Ask the whole tree. `done` gets the wave's id and its result, which is None if nobody answered."""
        number = int(self._context.rng.integers(1 << 32))
        self._spread(Request(number, question), None, lambda result: done(number, result))

    def receive(self, link: Link, message: Request | Reply) -> None:
        if isinstance(message, Request):
            self._spread(message, link, lambda result: self._reply(link, Reply(message.wave, result)))
        elif (wave := self._open.get(message.wave)) and link in wave.waiting:
            if message.result is not None:
                if not isinstance(message.result, wave.wave.kind):
                    raise ProtocolError("it answered another question than was asked")
                wave.wave.check(message.result)
            self._collect(message.wave, link, message.result)

    def attached(self, link: Link) -> None:
        pass

    def detached(self, link: Link) -> None:
        for number, wave in list(self._open.items()):
            if wave.asker is link:
                del self._open[number]
            else:
                self._collect(number, link, None)

    def tree_changed(self) -> None:
        pass

    def poll(self) -> None:
        for number, wave in list(self._open.items()):
            if self._context.now >= wave.deadline:
                for source in list(wave.waiting):
                    self._collect(number, source, None)
        self.due = min((wave.deadline for wave in self._open.values()), default=math.inf)

    def _reply(self, link: Link, reply: Reply) -> None:
        if link.id in self._tree.links.open:
            self._tree.links.send(link, reply)

    def _spread(self, request: Request, asker: Link | None, done: Callable[[Any], None]) -> None:
        number, position = request.wave, self._tree.position
        if number in self._seen or number in self._open or len(self._open) >= limits.MAX_WAVES:
            done(None)
            return
        wave = self._prepare(number, request.question)
        self._seen[number] = None
        if len(self._seen) > limits.WAVES_IN_MIND:
            del self._seen[next(iter(self._seen))]

        upward = isinstance(request.question, RebuildQuestion)
        links = [link for link in position.neighbours if link is not asker and (link is position.parent or not upward)]
        slowest = max((link.interval for link in links), default=0)
        deadline = self._context.now + limits.WAVE_SECONDS + limits.MISSED_HEARTBEATS * slowest
        self._open[number] = _Open(wave, asker, done, {None, *links}, deadline)
        self.due = min(self.due, deadline)
        for link in links:
            self._tree.links.send(link, request)
        wave.answer(lambda part: self._collect(number, None, part))

    def _collect(self, number: int, source: Link | None, part: Result | None) -> None:
        wave = self._open.get(number)
        if wave is None or source not in wave.waiting:
            return
        wave.waiting.remove(source)
        if part is not None:
            wave.parts[source] = part
        if not wave.waiting:
            del self._open[number]
            if wave.parts:
                wave.wave.merge(wave.parts, wave.done)
            else:
                wave.done(None)
