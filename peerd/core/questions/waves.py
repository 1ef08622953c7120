"""Waves: a request spreads over the tree from any peer, and the answers are merged on the way back.

A wave ends in bounded time whatever dies. A peer answers each wave once, so one that moves in mid-wave is counted once
or not at all. Waves have ids and may overlap.

A peer that has no room for a wave gives it up, and then so does every peer that still works on it: such a wave has no
result. A question to everyone is also given up if a neighbour stays silent, is lost, or has just been lost. The root's
own are not: it must get by with the peers that answer, and its results count them.

A peer that restarts in mid-wave has forgotten that it answered. So a result stands only if every process in it is older
than the wave: those were all alive at one moment, and no two can be the same peer. Otherwise the wave is made again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic

from peerd import limits
from peerd.core.local import Local
from peerd.core.questions.answering import Answering
from peerd.core.questions.question import Answers, GivenUp, Question, R
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.wire.messages import OLDEST, Reply, Request, Result

WAVE_IDS = 1 << 32
ATTEMPTS = 4
OPEN_ATTEMPTS = 2  # The rest leave young processes out, so that a peer that keeps restarting cannot hold a wave up.
REJOIN_SECONDS = 1.0  # After a neighbour is lost, the peers beyond it are as a rule back in the tree sooner.


def age(seconds: float) -> int:
    """A duration as it travels: in whole milliseconds."""
    return math.floor(min(1000 * seconds, OLDEST))


@dataclass(slots=True)
class _Open(Generic[R]):
    question: Question[R]
    asker: Link | None
    done: Callable[[Any, int], None]  # Also given `youngest`.
    waiting: set[Link | None]
    deadline: float
    born: float = -math.inf  # Every process in the neighbours' answers had started by this time.
    parts: Answers[R] = field(default_factory=dict)


class Waves:
    def __init__(self, local: Local) -> None:
        self._local, self._context, self._tree = local, local.context, local.tree
        self._born = local.context.now
        self._rejoined = -math.inf
        self._open: dict[int, _Open[Any]] = {}
        self._seen: dict[int, None] = {}
        self._answering = Answering(local, lambda number, part: self._collect(number, None, part))
        self.due = math.inf

    def start(self, question: Question[R], done: Callable[[int, R | None], None]) -> None:
        """Ask the whole tree. `done` gets the wave's id and its result, which is None unless it is whole."""
        self._attempt(question, done, 1, 0)

    def abandon(self, question: Question[Any]) -> None:
        """Give up the wave that this peer started with this very object."""
        for number, wave in list(self._open.items()):
            if wave.question is question and wave.asker is None:
                self._give_up(number)

    def receive(self, link: Link, message: Request[Question[Any]] | Reply[Result]) -> None:
        if isinstance(message, Request):
            if message.question.route == "from the root" and link is not self._tree.position.parent:
                raise ProtocolError("a child asked what only the root may ask")
            self._spread(message, link, partial(self._reply, link, message.wave))
        elif (wave := self._open.get(message.wave)) is None:
            pass
        elif isinstance(message.result, GivenUp):
            if link is wave.asker or link in wave.waiting:
                self._give_up(message.wave, link)
        elif link in wave.waiting:
            if message.result is not None:
                if not isinstance(message.result, wave.question.result):
                    raise ProtocolError("it answered another question than was asked")
                wave.question.check(self._local, message.result)
                # The age was true before the reply's first byte came, however long the rest took.
                sent = self._context.now if link.frame_began is None else link.frame_began
                wave.born = max(wave.born, sent - message.youngest / 1000)
            self._collect(message.wave, link, message.result)

    def prolong(self, link: Link) -> None:
        """Bytes are moving on this slow link, or behind it. The waves that it holds up wait, and so do their askers."""
        for wave in self._open.values():
            if link in wave.waiting or wave.question.route == "to the root":
                wave.deadline = max(wave.deadline, self._context.now + limits.WAVE_SECONDS)
                if wave.asker and wave.asker is not link:
                    self._tree.links.say_busy(wave.asker)

    def attached(self, link: Link) -> None:
        pass

    def detached(self, link: Link) -> None:
        if link.relays:
            self._rejoined = self._context.now + REJOIN_SECONDS
        for number, wave in list(self._open.items()):
            if wave.question.route == "everywhere" and (link is wave.asker or link in wave.waiting):
                self._give_up(number, link)
            elif wave.asker is link:
                del self._open[number]
            else:
                self._collect(number, link, None)

    def tree_changed(self) -> None:
        pass

    def poll(self) -> None:
        for number, wave in list(self._open.items()):
            if self._context.now >= wave.deadline and wave.question.route == "everywhere":
                self._give_up(number)
            elif self._context.now >= wave.deadline:
                for source in list(wave.waiting):
                    self._collect(number, source, None)
        self.due = min((wave.deadline for wave in self._open.values()), default=math.inf)

    @property
    def _age(self) -> int:
        return age(self._context.now - self._born)

    def _attempt(
        self, question: Question[R], done: Callable[[int, R | None], None], attempt: int, least_age: int
    ) -> None:
        number, began = int(self._context.rng.integers(WAVE_IDS)), self._context.now

        def ended(result: R | None, youngest: int) -> None:
            lasted = self._context.now - began
            if result is None or youngest > age(lasted) or question.route == "to the root":
                done(number, result if result and question.is_whole(result) else None)
            elif attempt < ATTEMPTS and not (question.route == "from the root" and self._tree.position.parent):
                self._attempt(question, done, attempt + 1, age(2 * lasted) if attempt >= OPEN_ATTEMPTS else 0)
            else:
                done(number, None)

        self._spread(Request(number, question, least_age), None, ended)

    def _reply(self, link: Link, number: int, result: Result | None, youngest: int) -> None:
        if link.id in self._tree.links.open:
            self._tree.links.send(link, Reply(number, result, min(youngest, self._age)))

    def _spread(self, request: Request[Question[R]], asker: Link | None, done: Callable[[Any, int], None]) -> None:
        number, question, position = request.wave, request.question, self._tree.position
        if number in self._seen or number in self._open or (asker and self._age < request.least_age):
            done(None, OLDEST)
            return
        # Each kind has a limit of its own, or users' questions would crowd out the waves of a rebuild.
        alike = sum(type(wave.question) is type(question) for wave in self._open.values())
        rejoining = question.route == "everywhere" and self._context.now < self._rejoined
        if rejoining or alike >= question.crowd(self._local):
            done(GivenUp() if asker else None, OLDEST)
            return
        question.receive(self._local)
        self._seen[number] = None
        if len(self._seen) > limits.WAVES_IN_MIND:
            del self._seen[next(iter(self._seen))]

        upward = question.route == "to the root"
        links = [link for link in position.neighbours if link is not asker and (link is position.parent or not upward)]
        slowest = max((link.heartbeat.timeout for link in links if link.heartbeat), default=0)
        deadline = self._context.now + limits.WAVE_SECONDS + slowest
        self._open[number] = _Open(question, asker, done, {None, *links}, deadline)
        self.due = min(self.due, deadline)
        for link in links:
            self._tree.links.send(link, request)
        if question.route == "everywhere":
            self._answering.add(number, question)
        else:
            question.answer(self._local, lambda part: self._collect(number, None, part))

    def _give_up(self, number: int, informed: Link | None = None) -> None:
        if (wave := self._open.pop(number, None)) is None:
            return
        self._answering.remove(number, wave.question)
        for link in self._tree.position.neighbours:
            if link is not informed and link in wave.waiting:
                self._reply(link, number, GivenUp(), OLDEST)
        wave.done(GivenUp() if wave.asker else None, OLDEST)  # Even an asker that called it off is owed a reply.

    def _collect(self, number: int, source: Link | None, part: Result | None) -> None:
        wave = self._open.get(number)
        if wave is None or source not in wave.waiting:
            return
        if isinstance(part, GivenUp):
            self._give_up(number)
            return
        wave.waiting.remove(source)
        if part is not None:
            wave.parts[source] = part
        if not wave.waiting:
            del self._open[number]
            if wave.parts:
                wave.question.merge(
                    self._local,
                    number,
                    wave.parts,
                    lambda result: wave.done(result, age(self._context.now - wave.born)),
                )
            else:
                wave.done(None, OLDEST)
