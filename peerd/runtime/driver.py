"""Drives the node with real time, connections and worker threads.

The node takes one input at a time, and all the effects of one are carried out before it gets the next. If it raises,
its state cannot be trusted: the driver stops, and `run` raises the error.
"""

import asyncio
import itertools
import math
import socket
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from typing import cast

from peerd import clock
from peerd.core.effects import Answer, Close, Dial, Effect, RunJob, Send
from peerd.core.events import Event
from peerd.core.inputs import Abandon, Ask, ClockSet, Input, JobDone, Points, Tick
from peerd.core.node import Node
from peerd.core.questions.question import Question, R
from peerd.core.snapshot import Snapshot
from peerd.errors import PeerdError
from peerd.runtime.links.connections import Connections
from peerd.runtime.links.tls import Key
from peerd.runtime.threads import Lane

TIMER_GRAIN = 0.001  # uvloop's timers count milliseconds, and a tick that comes early is wasted.
CLOCK_STEP = 0.25  # A change of the wall clock against the node's that is worth telling the node.
STOPPED = "the peer is not running"


class Driver:
    def __init__(
        self, node: Node, keys: Sequence[Key], configured: Collection[str], publish: Callable[[Event], None]
    ) -> None:
        self.node = node
        self.connections = Connections(keys, configured, self.give, publish)
        self._publish = publish
        self.loop = asyncio.get_running_loop()
        self._stopped: asyncio.Future[None] = self.loop.create_future()
        self._inputs: deque[Input] = deque()
        self._slow: asyncio.Queue[Dial | RunJob] = asyncio.Queue()  # The node bounds its dials and jobs.
        self.lanes: dict[str, Lane] = defaultdict(Lane)  # For the node's jobs and for users', by their kind.
        self._requests = itertools.count()
        self._answers: dict[int, asyncio.Future[object]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = math.inf
        self.started = time.monotonic()
        self.batches = 0  # Of points.
        self._offset = time.time() - clock.now()

    @property
    def running(self) -> bool:
        return not self._stopped.done()

    def check_running(self) -> None:
        if not self.running:
            raise PeerdError(STOPPED)

    async def run(self, listener: socket.socket | None) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._start_slow_effects(tasks))
                if listener:
                    tasks.create_task(self.connections.accept(listener))
                self.give(Tick())
                await self._stopped
        finally:
            self.stop()

    def stop(self) -> None:
        self._stopped.cancel()
        if self._timer:
            self._timer.cancel()
        self.connections.abort()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(PeerdError(STOPPED))

    def give(self, *items: Input) -> None:
        """The node takes these inputs in one turn, and what it sends on a link in that turn leaves in one write."""
        if not self.running:
            return
        self.batches += bool(items) and type(items[0]) is Points
        self._inputs.extend(items)
        if len(self._inputs) > len(items):
            return  # Caused by an effect, such as a write that fills a buffer. The loop below will come to it.
        try:
            now = clock.now()
            if abs((offset := time.time() - now) - self._offset) > CLOCK_STEP:
                self._offset = offset
                self._inputs.appendleft(ClockSet(offset))
            while self._inputs:
                for effect in self.node.handle(self._inputs[0], now):
                    self._apply(effect)
                if len(self._inputs) == 1:
                    self.connections.flush()
                self._inputs.popleft()
            self._arm()
        except Exception as error:
            self._stopped.set_exception(error)

    async def ask(self, question: Question[R]) -> R | None:
        """Puts a question to the tree. None if there was no whole answer."""
        self.check_running()
        request = next(self._requests)
        answer = self._answers[request] = self.loop.create_future()
        try:
            self.give(Ask(request, question))
            return cast("R | None", await answer)
        finally:
            if self._answers.pop(request).cancelled():
                self.give(Abandon(request))

    def snapshot(self) -> Snapshot:
        if self._timer and self._deadline <= clock.now():  # The loop's timers do not count a suspension of the machine.
            self._timer.cancel()
            self._tick()
        self.check_running()
        return self.node.snapshot(clock.now())

    def _apply(self, effect: Effect) -> None:
        match effect:
            case Send():
                self.connections.send(effect)
            case Close(link):
                self.connections.close(link)
            case Dial() | RunJob():
                self._slow.put_nowait(effect)
            case Answer(request, result):
                answer = self._answers.get(request)
                if answer and not answer.done():
                    answer.set_result(result)
            case _:
                self._publish(effect)

    def _arm(self) -> None:
        """A timer that is due too soon stays: one idle tick costs less than a new timer for every input."""
        deadline = self.node.next_deadline()
        if deadline < self._deadline:
            if self._timer:
                self._timer.cancel()
            self._deadline = deadline
            self._timer = self.loop.call_later(max(deadline - clock.now(), 0) + TIMER_GRAIN, self._tick)

    def _tick(self) -> None:
        self._timer, self._deadline = None, math.inf
        self.give(Tick())

    async def _start_slow_effects(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            effect = await self._slow.get()
            tasks.create_task(self.connections.dial(effect.address) if isinstance(effect, Dial) else self._work(effect))
            del effect  # A job may hold a copy of the window.

    async def _work(self, job: RunJob) -> None:
        self.give(JobDone(job.job, await self.lanes[job.lane].run(job.work)))
