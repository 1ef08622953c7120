"""One run of periodic recomputation.

There is no monitoring: a period costs the core's own waves and one model down each link. Nothing happens between
periods, so the waves are driven here directly, with the windows and the delays that nodes would have.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from peerd.core.context import Context
from peerd.core.effects import Lane
from peerd.core.local import Local, Pulse, Scale
from peerd.core.models.messages import KMEANS, MEAN, Install, ModelMonitorNumber
from peerd.core.models.procedure import Outcome, Plan, rebuild
from peerd.core.models.profile import Profile
from peerd.core.models.questions import SumsWave
from peerd.core.models.runner import Job
from peerd.core.passes import Passes
from peerd.core.questions.question import Question
from peerd.core.questions.waves import WAVE_IDS
from peerd.core.settings import Settings
from peerd.core.tree.tree import Tree
from peerd.model import Model
from peerd.numerics.scales import as_scale
from peerd.numerics.window import Window
from peerd.sim import trees
from peerd.sim.figures import ModelFigures, Score, Traffic
from peerd.sim.meter import Meter, speakers
from peerd.sim.network import WALL_AT_ZERO
from peerd.sim.rivals.best import Best, Entry, Outdone
from peerd.sim.scenario import Scenario, changed
from peerd.wire.framing import encode
from peerd.wire.messages import Message, Reply, Request

T = TypeVar("T")


@dataclass(frozen=True)
class Method:
    """One way to rebuild. Lloyd steps give way to a search of a sample when clusters change shape within a period."""

    refine: int  # The most Lloyd steps a period. 0: the paper's rebuild, from a sample alone.
    search_every: int | None = None  # Periods between searches for a better optimum.
    watchful: bool = False  # Also search when the clusters have slowly changed shape since the last search.


class _Inline(Context):
    def compute(self, work: float, run: Callable[[], T], then: Callable[[T], None], lane: Lane = "sums") -> None:
        then(run())


@dataclass(frozen=True)
class _Holder:
    """Stands in for a monitor, of which a timer has none."""

    version: int

    def answered(self, number: int, wave: SumsWave) -> None:
        pass


class Timer:
    """Runs of one monitor on a timer. Time is in ticks since counting began."""

    _now: float
    _searched: bool

    def __init__(self, scenario: Scenario, monitor: str) -> None:
        self._scenario, self._truth, self._monitor = scenario, scenario.truth, monitor
        self.ticks = self._truth.counted_ticks
        self._settings = changed(scenario.settings, k=1, outliers=0.0) if monitor == "mean" else scenario.settings
        self._parents = trees.parents_of(trees.connect(scenario, changed(scenario.settings, heartbeat=trees.NEVER)))
        self._depths = trees.depths_of(self._parents)
        self._number: ModelMonitorNumber = MEAN if monitor == "mean" else KMEANS
        self._hop = scenario.delay * scenario.rate
        self._restart()
        self._first = self._rebuild(None, None, self._settings.refine or Settings.refine)

    def run(self, period: int, method: Method, allowed: float = math.inf, best: Best | None = None) -> Entry | None:
        """None once more than `allowed` ticks are out of tolerance. Raises Outdone once `best` cannot be beaten."""
        self._restart()
        scenario, start, account = self._scenario, self._truth.start, self._meter.accounts[self._monitor]
        score = Score(scenario, self._settings.parameters.k)
        model = shape = self._first
        rebuilds = 0
        for periods in itertools.count(1):
            now = max(self._now, periods * period)  # A rebuild may outlast its period.
            if now >= self.ticks:
                break
            score.stood(model, start + math.ceil(now) - 1, allowed)
            if score.misses > allowed:
                return None
            self._now = now
            search = method.search_every and periods % method.search_every == 0
            judged_by = shape if method.watchful else model
            built = self._rebuild(model, None if search else judged_by, method.refine)
            score.stood(model, start + math.ceil(self._now) - 1, allowed)
            if built and self._now <= self.ticks:
                model, shape, rebuilds = built, built if self._searched else shape, rebuilds + 1
                self._spread(Install(self._number, built))
            if best and best.outdoes(account):
                raise Outdone
        score.stood(model, self._truth.ticks, allowed)
        if score.misses > allowed:
            return None
        traffic = Traffic.of(account, scenario.seconds)
        settings = {"period": period / scenario.rate} | (asdict(method) if self._monitor == "kmeans" else {})
        figures = ModelFigures.of(scenario, self._monitor, traffic, rebuilds, score, model)
        return Entry(settings, figures, self._meter.packets.bytes.total())

    def cheapest_round(self) -> int:
        """The bytes on the wire, over all links, of one Lloyd step and the model that it gives."""
        self._restart()
        if built := self._rebuild(self._first, self._first, 1):
            self._spread(Install(self._number, built))
        return self._meter.packets.bytes.total()

    def _restart(self) -> None:
        self._context = _Inline(self._settings, 0.0, WALL_AT_ZERO, np.random.default_rng(self._scenario.seed))
        self._tree = Tree(self._context)
        self._meter = Meter(self.ticks)
        # The ends of a peer's uplink are numbered by it: positive for its own, negative for its parent's.
        downwards, upwards = speakers(self._settings, self._scenario.rate)
        peers = range(1, len(self._parents))
        self._meter.restart(dict.fromkeys(peers, upwards) | {-peer: downwards for peer in peers}, 0.0)
        self._now, self._searched = 0.0, False

    def _rebuild(self, previous: Model | None, shape: Model | None, refine: int) -> Model | None:
        """The first model is built on the windows as they were filled, with time standing still."""
        parameters, settings = self._settings.parameters, changed(self._settings, refine=refine)
        plan = Plan(
            self._number,
            parameters,
            as_scale(settings.scale),
            previous,
            points=previous.points if previous else len(self._truth.points(self._truth.start - 1)),
            thorough=previous is None,
            profile=Profile.of_model(shape) if shape else None,
        )
        procedure, result = rebuild(plan, settings, self._context.job_rng()), None
        try:
            while True:
                step = procedure.send(result)
                result = step.run() if isinstance(step, Job) else self._wave(step, previous.version if previous else 0)
        except StopIteration as stop:
            return self._model(stop.value) if stop.value else None

    def _model(self, outcome: Outcome) -> Model:
        self._searched = outcome.searched
        return outcome.model([], self._context.id, WALL_AT_ZERO, "refresh", 0.0)

    def _wave(self, question: Question[Any], version: int) -> tuple[int, Any]:
        number, hop = int(self._context.rng.integers(WAVE_IDS)), self._hop if version else 0.0
        self._spread(Request(number, question))
        asked = [self._now + depth * hop for depth in self._depths]
        ready = asked.copy()  # When each peer has all its children's answers.
        parts: list[list[Any]] = [[] for _ in self._parents]
        merged: list[Any] = []
        # A parent comes before its children, so going backwards each peer finds their answers waiting.
        for peer in reversed(range(len(parts))):
            window, holders = self._window(peer, asked[peer]), dict.fromkeys((MEAN, KMEANS), _Holder(version))
            local = Local(
                self._context, self._tree, window, Passes(self._context), Pulse(0), Scale(None), monitors={**holders}
            )
            question.answer(local, parts[peer].append)
            answers: dict[Any, Any] = dict(enumerate(parts[peer]))
            question.merge(local, number, answers, merged.append)
            if (parent := self._parents[peer]) is not None:
                parts[parent].append(answer := merged.pop())
                reply = Reply(number, answer)
                self._send(peer, reply, len(encode(reply)), ready[peer])
                ready[parent] = max(ready[parent], ready[peer] + hop)
        self._now = ready[0]
        return number, merged.pop()

    def _window(self, peer: int, now: float) -> Window:
        stream, truth = self._scenario.workload.streams[peer], self._truth
        due = truth.start + math.ceil(now - self._scenario.phases[peer])
        end = min(due, len(stream))
        rows = stream[max(end - self._settings.window, due - (truth.age or due), 0) : end]
        window = Window(max(len(rows), 1), self._settings.dim)
        window.add(rows, now)
        return window

    def _spread(self, message: Message) -> None:
        size = len(encode(message))
        for peer, depth in enumerate(self._depths[1:], 1):
            self._send(-peer, message, size, self._now + (depth - 1) * self._hop)

    def _send(self, end: int, message: Message, size: int, now: float) -> None:
        if now < self.ticks:
            self._meter.tick = int(now)
            self._meter.count(end, message, size, now / self._scenario.rate)
