"""The virtual-clock driver: nodes, the links between them, and a queue of what happens next.

Links are reliable and in order, like TCP. Every message is encoded and decoded, so sizes and checks are the daemon's.
As in the daemon, the frames of one turn of a node travel together.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peerd.core import effects, inputs
from peerd.core.events import Event
from peerd.core.local import MicroclusterSource
from peerd.core.node import Node
from peerd.core.settings import Settings
from peerd.numerics import Floats
from peerd.wire.framing import FrameReader, encode
from peerd.wire.overhead import SEGMENT, wire_bytes

WALL_AT_ZERO = 1_800_000_000.0
LEAST_DELAY = 1e-6  # A node takes what it sent in the instant of a probe for the answer, so arrivals must come later.
TICK = inputs.Tick()


@dataclass(slots=True, eq=False)
class Host:
    """One process."""

    node: Node
    alive: bool = True
    timer: float = math.inf
    ends: dict[int, "End"] = field(default_factory=dict)
    events: list[tuple[float, Event]] = field(default_factory=list)
    answers: dict[int, object] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.node.settings.name


@dataclass(slots=True, eq=False)
class End:
    """One end of a link."""

    host: Host
    link: int
    other: "End" = field(init=False)
    reader: FrameReader = field(default_factory=FrameReader)
    last_arrival: float = 0.0
    line_free: float = 0.0  # When the line towards this end will have sent all that is queued on it.


class Network:
    def __init__(self, seed: int = 0, delay: float | Callable[[], float] = 0.01, job_delay: float = 0.005) -> None:
        """`delay` is a link's one-way time, or a function that draws one for each message."""
        self.rng = np.random.default_rng(seed)
        self.now = 0.0
        self.hosts: list[Host] = []
        self.listening: dict[str, Host] = {}
        self.on_send: Callable[[Host, effects.Send, int], None] | None = None  # Also given the frame's length.
        self.bandwidth = math.inf  # Bits a second at the IP layer, each way on each link.
        self._unsent: dict[End, bytes] = {}  # By the end that they go to.
        self._in_turn = False
        self._delay = delay if callable(delay) else lambda: delay
        self._job_delay = job_delay
        self._queue: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._numbers = itertools.count()

    def add(self, settings: Settings, microclusters: MicroclusterSource | None = None) -> Host:
        rng = np.random.default_rng(self.rng.integers(1 << 63))
        host = Host(Node(settings, now=self.now, wall=WALL_AT_ZERO + self.now, rng=rng, microclusters=microclusters))
        self.hosts.append(host)
        if settings.address:
            self.listening[settings.address] = host
        self._set_timer(host)
        return host

    def kill(self, host: Host) -> None:
        """End a process. Its system closes its connections."""
        host.alive = False
        self.hosts.remove(host)
        if self.listening.get(address := host.node.settings.address or "") is host:
            del self.listening[address]
        for link in list(host.ends):
            self._close(host, link)

    def feed(self, host: Host, rows: Floats) -> None:
        self.tell(host, inputs.Points(rows))

    def at(self, time: float, action: Callable[..., object], *arguments: Any) -> None:
        heapq.heappush(self._queue, (time, next(self._numbers), action, arguments))

    def run(self, seconds: float) -> None:
        self.run_to(self.now + seconds)

    def run_to(self, time: float) -> None:
        queue = self._queue
        while queue and queue[0][0] <= time:
            self.now, _, action, arguments = heapq.heappop(queue)
            action(*arguments)
        self.now = time

    def tell(self, host: Host, event: inputs.Input) -> None:
        """Give a node an input, and carry out its effects."""
        if not host.alive:
            return
        for effect in host.node.handle(event, self.now):
            match effect:
                case effects.Send():
                    self._send(host, effect)
                case effects.Dial(address):
                    self.at(self.now + 2 * self._delay(), self._connect, host, address)
                case effects.Close(link):
                    self._close(host, link)
                case effects.RunJob(job, work, _):
                    self.at(self.now + self._job_delay, self._finish, host, job, work)
                case effects.Answer(request, result):
                    host.answers[request] = result
                case _:
                    host.events.append((self.now, effect))
        self._set_timer(host)
        if self._unsent and not self._in_turn:
            self._flush()

    def _set_timer(self, host: Host) -> None:
        if (deadline := host.node.next_deadline()) < host.timer:
            host.timer = deadline
            self.at(max(deadline, self.now), self._ring, host, deadline)

    def _ring(self, host: Host, deadline: float) -> None:
        if host.timer == deadline:
            host.timer = math.inf
            self.tell(host, TICK)

    def _finish(self, host: Host, job: int, work: Callable[[], object]) -> None:
        self.tell(host, inputs.JobDone(job, work()))

    def _connect(self, host: Host, address: str) -> None:
        target = self.listening.get(address)
        if target and host.alive:
            self._open(host, target, address)
        self.tell(host, inputs.DialEnded(address, failed=target is None))

    def _open(self, host: Host, target: Host, address: str) -> None:
        near, far = End(host, next(self._numbers)), End(target, next(self._numbers))
        near.other, far.other = far, near
        host.ends[near.link], target.ends[far.link] = near, far
        self.tell(target, inputs.Opened(far.link, host.name))
        self.tell(host, inputs.Opened(near.link, target.name, address))

    def _send(self, host: Host, send: effects.Send) -> None:
        frame = encode(send.message)
        if self.on_send:
            self.on_send(host, send, len(frame))
        if end := host.ends.get(send.link):
            self._unsent[end.other] = self._unsent.get(end.other, b"") + frame

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for end, frames in unsent.items():
            self._carry(end, frames)

    def _close(self, host: Host, link: int) -> None:
        if end := host.ends.pop(link, None):
            if frames := self._unsent.pop(end.other, None):
                self._carry(end.other, frames)
            self._carry(end.other, None)

    def _line(self, end: End) -> tuple[float, float]:
        """The delay and the bandwidth on the way to this end."""
        return max(self._delay(), LEAST_DELAY), self.bandwidth

    def _carry(self, end: End, data: bytes | None) -> None:
        """Take frames to this end, or with None the news that the other has closed."""
        delay, bandwidth = self._line(end)
        if data is None or bandwidth == math.inf:
            end.last_arrival = max(end.last_arrival, self.now + delay)
            self.at(end.last_arrival, self._arrive, end, data)
            return
        for start in range(0, len(data), SEGMENT):
            packet = data[start : start + SEGMENT]
            end.line_free = max(end.line_free, self.now) + 8 * wire_bytes(len(packet), answered=True) / bandwidth
            end.last_arrival = max(end.last_arrival, end.line_free + delay)
            self.at(end.last_arrival, self._arrive, end, packet)

    def _arrive(self, end: End, data: bytes | None) -> None:
        if end.link not in end.host.ends:
            return
        if data is None:
            del end.host.ends[end.link]
            self.tell(end.host, inputs.Closed(end.link))
            return
        self._in_turn = True
        for message in end.reader.feed(data):
            self.tell(end.host, inputs.Received(end.link, message))
        if end.reader.in_frame:
            self.tell(end.host, inputs.Receiving(end.link))
        self._in_turn = False
        self._flush()
