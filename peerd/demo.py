"""A whole network on this machine: real peer processes on free loopback ports, and the points to feed them.

Each process reads its config from standard input and stops when that closes. The system closes it however the demo
ends, even by `kill -9`, so none is left behind.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from peerd.client import Client
from peerd.config import Config
from peerd.core.drift.score import LEAST_POINTS
from peerd.errors import PeerdError
from peerd.numerics import Rows
from peerd.points.generate import Clusters
from peerd.runtime import logs
from peerd.runtime.address import LOOPBACK
from peerd.runtime.status import Addresses, Status

if TYPE_CHECKING:
    from peerd.peer import Peer

FREE_PORT = f"{LOOPBACK}:0"
STEP_SECONDS = 0.1  # Between two rounds of feeding, or two looks at the peers.
STEP_VALUES = 1 << 20  # The most that one peer is sent in a round.
CYCLE_SECONDS = 60.0
FAULT = 10.0  # In standard deviations of a cluster.
SETTLE_SECONDS = 120.0
STOP_SECONDS = 3.0


@dataclass(frozen=True)
class Site:
    """`rows(start, stop)` are that stretch of its stream, which has `length` rows or, with None, no end."""

    name: str
    rows: Callable[[int, int], Rows]
    length: int | None

    @classmethod
    def recorded(cls, name: str, points: Rows) -> "Site":
        return cls(name, lambda start, stop: points[start:stop], len(points))

    @classmethod
    def generated(cls, number: int, config: Config, rate: float, seed: int, length: int | None, faulty: bool) -> "Site":
        """The `faulty` site's last field is off for two thirds of each cycle."""
        clusters = Clusters(len(config.field_names), config.k or 4, seed=seed, period=0, site=number)
        # Time is counted in rows. A window must turn over between two changes, or it would never show one state.
        cycle = max(CYCLE_SECONDS * rate, 6 * config.window)

        def rows(start: int, stop: int) -> Rows:
            points, since = clusters.points(stop - start), np.arange(start, stop) - config.window - cycle / 20
            points[faulty & (since >= 0) & (since % cycle < cycle * 2 / 3), -1] += FAULT
            return points

        return cls(f"peer-{number}", rows, length)


class Member:
    """One peer's process. It loads its libraries while it waits to be configured."""

    name: str
    addresses: Addresses
    client: Client

    def __init__(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only the demo.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def start(self, config: Config) -> None:
        assert self.process.stdin
        assert self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(config.given(), default=str).encode() + b"\n")
            self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in answer:
            raise PeerdError(f"{config.name} did not start: {answer['error']}")
        self.name, self.addresses = str(config.name), answer
        self.client = Client(self.addresses["ingest"], self.addresses["http"])


class Demo:
    """`lost` is told of a peer that has died, and the rest carry on. Without it, that is an error."""

    def __init__(self, count: int, lost: Callable[[str], None] | None = None) -> None:
        self.members: list[Member] = []
        self._count = count
        self._lost = lost
        self._gone: set[Member] = set()

    def __enter__(self) -> Self:
        self.members = [Member() for _ in range(self._count)]
        return self

    def __exit__(self, *exception: object) -> None:
        for member in self.members:
            member.process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for member in self.members:
            with suppress(subprocess.TimeoutExpired):
                member.process.communicate(timeout=max(deadline - time.monotonic(), 0))
            member.process.kill()
            member.process.wait()
            if hasattr(member, "client"):
                member.client.close()

    def start(self, config: Config, names: Sequence[str], http: str = FREE_PORT) -> None:
        """The first peer has its HTTP at `http`, and is the one that the others join."""
        own = {"listen": FREE_PORT, "ingest": FREE_PORT, "http": http}
        for member, name in zip(self.members, names, strict=True):
            member.start(Config(**config.given() | own, name=name))
            own |= {"http": FREE_PORT, "join": str(self.members[0].addresses["listen"])}

    def feed(self, sites: Sequence[Site], rate: float | None, start: int = 0) -> Iterator[int]:
        """Sends each site's rows from `start`, `rate` a second or at once, and yields the rows due after each round."""
        began, sent = time.monotonic(), start
        step = max(STEP_VALUES // sites[0].rows(0, 1).shape[1], 1)
        while any(site.length is None or sent < site.length for site in sites):
            due = min(start + int((time.monotonic() - began) * rate), sent + step) if rate else sent + step
            for member, site in zip(self.members, sites, strict=True):
                stop = min(due, site.length or due)
                if sent < stop and member not in self._gone:
                    try:
                        member.client.send(site.rows(sent, stop))
                    except PeerdError as error:
                        self._lose(member, error)
            behind, sent = due == sent + step, due
            yield sent
            time.sleep(0 if behind else STEP_SECONDS)

    def fill(self, sites: Sequence[Site], config: Config) -> None:
        """Fills the windows at once, and makes a baseline of them unless the config has one or they are too small."""
        for _ in self.feed(
            [replace(site, length=min(site.length or config.window, config.window)) for site in sites], None
        ):
            pass
        deadline = time.monotonic() + SETTLE_SECONDS
        while min([each["peers"] for each in self.statuses()]) < self._count - len(self._gone):
            if time.monotonic() > deadline:
                raise PeerdError("the peers did not find each other")
            time.sleep(STEP_SECONDS)
        if not config.baseline and sum(each["window"]["points"] for each in self.statuses()) >= LEAST_POINTS:
            self.client.set_baseline()

    @property
    def client(self) -> Client:
        """Of the first peer that is still there."""
        return next(member.client for member in self.members if member not in self._gone)

    def statuses(self) -> Iterator[Status]:
        for member in self.members:
            if member not in self._gone:
                try:
                    yield member.client.status()
                except PeerdError as error:
                    self._lose(member, error)

    def settle(self, config: Config) -> list[Status]:
        """Every peer's status, once all have been connected and fitting on the same models for longer than τ."""
        hold = config.tau + 2 * config.bucket + STEP_SECONDS
        deadline = time.monotonic() + SETTLE_SECONDS + 10 * hold
        agreed, since = None, 0.0
        while (asked := time.monotonic()) < deadline:
            statuses = list(self.statuses())
            state = _agreement(statuses)
            if state is None or state != agreed:
                agreed, since = state, time.monotonic()
            elif asked - since > hold:
                return statuses
            time.sleep(STEP_SECONDS)
        states = sorted({part["state"] for status in statuses for part in (status["mean"], status["kmeans"]) if part})
        raise PeerdError(f"the peers did not come to rest; they are {', '.join(states)}")

    def _lose(self, member: Member, error: PeerdError) -> None:
        self._gone.add(member)
        if self._lost is None or len(self._gone) == len(self.members):
            raise PeerdError(f"{member.name} has stopped: {error}") from error
        self._lost(member.name)


def _agreement(statuses: Sequence[Status]) -> object:
    """What all the peers hold, if they are one tree at rest; else None."""
    # With no point anywhere, as when all were rejected or have aged, no model is on its way.
    at_rest = ("fitting",) if any(status["window"]["points"] for status in statuses) else ("stale", "warming")
    held = []
    for status in statuses:
        parts = [part for part in (status["mean"], status["kmeans"]) if part]
        if status["peers"] != len(statuses) or any(part["state"] not in at_rest for part in parts):
            return None
        exceeded = status["threshold"] and status["threshold"]["exceeded"]
        drifting = drift["drifting"] if (drift := status.get("drift")) else None
        held.append([status["root"], exceeded, drifting, *({**part, "misfit": None} for part in parts)])
    return held[0] if held.count(held[0]) == len(held) else None


def _be_a_member() -> None:
    from peerd.daemon import serve  # The demo itself needs no server.

    def started(peer: "Peer") -> None:
        threading.Thread(target=stop_with_the_demo, daemon=True).start()
        answer(peer.addresses)

    def stop_with_the_demo() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def answer(value: object) -> None:
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps(value).encode() + b"\n")

    logs.configure("text", "error")
    if (line := sys.stdin.readline()).endswith("\n"):
        try:
            serve(Config(**json.loads(line)), started)
        except PeerdError as error:
            answer({"error": str(error)})


if __name__ == "__main__":
    _be_a_member()
