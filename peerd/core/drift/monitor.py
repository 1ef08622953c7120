"""The drift monitor: have the windows, taken together, moved away from the baseline?

The root measures the score with one wave and sends its verdict down. After that a peer is silent while its window stays
in the `Zone` that the verdict gives it, and otherwise asks for another measurement. A change of the tree does the same,
since the zones add up only over the peers that were measured.
"""

import math
from collections.abc import Callable, Iterator
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from peerd import limits
from peerd.core import hints
from peerd.core.drift import gathering, questions  # noqa: F401 (a question can be decoded once it is imported)
from peerd.core.drift.orders import Holds, Order, Ordered, Orders, Stamp
from peerd.core.drift.questions import DeviationQuestion, Done, LeadersQuestion
from peerd.core.drift.score import Scorer
from peerd.core.drift.sites import Site
from peerd.core.drift.view import LEADING, BaselineChanged, DriftChanged, DriftView
from peerd.core.drift.watch import SiteWatch
from peerd.core.drift.yardsticks import AgainstBaseline
from peerd.core.drift.zone import Reading, Turnovers, Zone
from peerd.core.local import Local
from peerd.core.models.runner import Procedure, Run
from peerd.core.monitors.monitor import Monitor
from peerd.core.questions.waves import Waves
from peerd.core.thresholding.ledger import Ledger
from peerd.core.timers import Bucket, Debounce
from peerd.core.tree.links import Link
from peerd.errors import InputError, ProtocolError
from peerd.model import Count, Length, Positive, WallTime
from peerd.numerics import Floats
from peerd.wire.arrays import Array
from peerd.wire.messages import MAX_PEERS, MonitorMessage, NeighbourMessage

SUMMING_PER_SECOND = 5e7  # Arithmetic steps: a few hundredths of a core, however fast a large window turns over.
# On a stream that never pauses, a change that chance can explain waits for this many turnovers and this many seconds.
OVERDUE_WINDOWS, OVERDUE_SECONDS = 64, 600.0
SHORT_BASELINE = (
    "The baseline is hardly longer than the windows, and its data varied even in that time, so a usual cycle may count "
    "as drift. Make it from files that cover every cycle, or raise window."
)


class Measured(MonitorMessage, frozen=True, tag=23):
    """The root's verdict. It holds for the order with this stamp."""

    stamp: Stamp
    round: Count
    peers: Annotated[int, Meta(ge=1, le=MAX_PEERS)]
    points: questions.Points
    deviation: Array
    limit: Positive | None  # The root's `drift_limit`.
    since: WallTime
    sites: Annotated[tuple[Site, ...], Meta(max_length=LEADING)]  # Those that led as the flag rose.
    age: Length = 0.0


class Recheck(NeighbourMessage, frozen=True, tag=24):
    """Passes up to the root: the verdict of this round is in doubt."""

    round: Count


class DriftMonitor(Monitor):
    name = "drift"
    saves = Order

    def __init__(self, local: Local, waves: Waves, number: int) -> None:
        super().__init__(local, waves, number)
        context = local.context
        self.orders = Orders(local, number, self._order_changed)
        self.scorer: Scorer | None = None
        self.watch: SiteWatch | None = None
        self._started = False
        self._drifting: bool | None = None
        self._since = context.wall
        # The last verdict, and this peer's part in it.
        self._verdict: Measured | None = None
        self.reading: Reading | None = None
        self._measured_at, self._measured_end = context.now, 0
        self._gave: tuple[int, Floats] | None = None  # A round, and the window's vector then.
        self._zone: Zone | None = None
        self._changed = Debounce()
        self._turnovers = Turnovers()
        self._reshaped = False  # A link has come or gone since this peer last gave its sums.
        self._doubted = False  # It has asked for a new measurement.
        self._moved = False  # Its latest turnovers differ by more than chance.
        # At the root.
        self._run: Run[Measured | None] | None = None
        self._rested = -math.inf
        self._waiting: list[Callable[[Done | None], None]] = []
        self._served: list[Callable[[Done | None], None]] = []  # By the measurement that is under way.

    def view(self) -> DriftView | None:
        if self.scorer is None:
            return None
        age = self._context.now - self._measured_at
        return DriftView(self.scorer.baseline, self._drifting, self._since, self.reading, age)

    def hints(self) -> Iterator[str]:
        if self._verdict:
            yield from hints.overruled("drift_limit", self._context.settings.drift_limit, self._verdict.limit)
        if self.reading and self.reading.scorer.is_short(self.reading.points):
            yield SHORT_BASELINE

    def save(self) -> Order | None:
        return self.orders.order

    @classmethod
    def check_saved(cls, saved: Order, dim: int) -> None:
        if saved.baseline and (fault := saved.baseline.fault(dim)):
            raise InputError(f"in its baseline, {fault}")

    def restore(self, saved: Order, shrunk: bool) -> None:
        self._started = True
        self.orders.start(saved)

    def attached(self, link: Link) -> None:
        self.orders.attached(link)
        super().attached(link)
        self._reshape(link)

    def detached(self, link: Link) -> None:
        super().detached(link)
        self._reshape(link)

    def window_changed(self) -> None:
        if self.watch:
            super().window_changed()
            self.due = min(self.due, self.watch.due)

    def receive(self, link: Link, message: MonitorMessage) -> None:
        from_child = link is not self._position.parent
        match message:
            case Holds(_, stamp):
                self.orders.compare(link, stamp)
                if from_child and stamp != (self._verdict and self._verdict.stamp):
                    self._start_child(self._ledgers[link])
            case Ordered(_, order):
                self.orders.receive(link, order)
            case Recheck(_, round) if from_child:
                if self._verdict and self._verdict.round == round:
                    self._doubt(self._verdict)
            case Measured():
                self._follow(self._ledgers[link], message)
            case _:
                raise ProtocolError("it sent the drift monitor a message that is for another")
        self.wake()

    def refresh(self, done: Callable[[Done | None], None]) -> None:
        """At the root: call `done` once a new verdict has gone out."""
        self._waiting.append(done)
        self.wake()

    def contribute(self, stamp: Stamp, round: int, done: Callable[[Floats | None], None]) -> None:
        """Sum the window for a measurement, if it is against the baseline that this peer holds."""
        scorer, order, points = self.scorer, self.orders.order, self._window.unordered()
        if not (scorer and order and order.stamp == stamp):
            done(None)
            return

        def summed(sums: Floats) -> None:
            self._gave = round, scorer.of(sums[0])
            if scorer is self.scorer:
                self._sums = sums  # Older sums would look like a change.
            done(self._gave[1])

        self._reshaped = False
        self._context.compute(len(points) * scorer.features.work, lambda: scorer.features.total(points), summed)

    def _order_changed(self) -> None:
        baseline = self.orders.order.baseline if self.orders.order else None
        self._verdict = self._zone = None
        if baseline != (self.scorer and self.scorer.baseline):
            self.scorer = scorer = Scorer(baseline) if baseline else None
            if scorer is None:
                self.watch = None
            elif self.watch:
                self.watch.judge_by(AgainstBaseline(scorer))
            else:
                self.watch = SiteWatch(self._local, AgainstBaseline(scorer), announces=True)
            self.reading, self._drifting, self._since = None, None, self._context.wall
            self._turnovers = Turnovers()
            self._use(None, scorer.features if scorer else None)
            settings, work = self._context.settings, scorer.features.work * self._window.capacity if scorer else 0
            self._pace = Bucket(max(settings.bucket, settings.patience / 2, work / SUMMING_PER_SECOND))
            self._context.effects.append(BaselineChanged(baseline))
        self.wake()

    def _reshape(self, link: Link) -> None:
        """A new parent has not heard of this peer's doubt, and a tree that is healing should not be measured yet."""
        self._reshaped, self._rested = True, self._context.now + self._context.settings.patience
        self._doubted &= link in self._position.children
        self.wake()

    def _start_child(self, ledger: Ledger) -> None:
        if self._verdict:
            self._tree.links.send(ledger.link, replace(self._verdict, age=self._context.now - self._measured_at))

    def _follow(self, uplink: Ledger, message: MonitorMessage) -> None:
        assert isinstance(message, Measured)
        self._take(message)

    def _take(self, verdict: Measured) -> None:
        scorer, order = self.scorer, self.orders.order
        if not (scorer and order and order.stamp == verdict.stamp):
            return
        deviation = questions.check_deviation(verdict.deviation, len(scorer.expected))
        self._verdict, self.reading = verdict, Reading(scorer, deviation, verdict.points, verdict.limit)
        self._measured_at, self._measured_end = self._context.now - verdict.age, self._window.end
        gave = self._gave
        self._zone = Zone(self.reading, gave[1], verdict.peers) if gave and gave[0] == verdict.round else None
        self._changed, self._doubted, self._moved = Debounce(), False, False
        self._turnovers.measured()
        if self.watch:
            self.watch.judge_by(AgainstBaseline(scorer, self.reading))
        for ledger in self._child_ledgers():
            self._start_child(ledger)

    def _decide(self) -> float:
        if not self._started:
            self._started = True
            self.orders.start(None)
        due = self._lead()
        if (watch := self.watch) is None:
            return due
        if self._verdict and not self._doubted:
            if (doubt := self._doubt_due()) <= self._context.now:
                self._doubt(self._verdict)
            else:
                due = min(due, doubt)
        self._raise_flag()
        if watch.due <= self._context.now:
            watch.look(self.wake)
        return min(due, watch.due)

    def _doubt_due(self) -> float:
        now, settings, zone, pulse = self._context.now, self._context.settings, self._zone, self._local.pulse
        if zone is None or self._reshaped:
            return now
        if self.scorer is None or self._sums is None:
            return math.inf
        vector = self.scorer.of(self._sums[0])
        self._moved |= not all(zone.are_alike(*split) for split in self._turnovers.note(vector, self._window))
        if zone.resized(vector):
            return self._changed.note(True, now) + settings.patience
        if zone.holds(vector):
            return self._changed.note(False, now)
        due = self._changed.note(self._moved or not zone.is_chance(vector), now) + settings.tau
        if self._window.end - self._measured_end >= OVERDUE_WINDOWS * len(self._window):
            due = min(due, self._measured_at + OVERDUE_SECONDS)
        return min(due, max(pulse.paused_at(settings.tau), self._measured_at + settings.tau))

    def _doubt(self, verdict: Measured) -> None:
        if self._position.parent and not self._doubted:
            self._tree.links.send(self._position.parent, Recheck(self.number, verdict.round))
        self._doubted = True
        self.wake()

    def _raise_flag(self) -> None:
        if self._tree.attendance.mending and self.reading and self.reading.score is not None:
            return
        verdict = self._verdict
        drifting = self.reading.drifting if self.reading and self._tree.shortfall is None else None
        if verdict and drifting is not None:
            self._since = verdict.since
        if drifting != self._drifting:
            self._drifting, self._since = drifting, self._context.wall if drifting is None else self._since
            if view := self.view():
                self._context.effects.append(DriftChanged(view, verdict.sites if verdict and drifting else ()))

    def _lead(self) -> float:
        """The root's part: measure when the verdict is missing or in doubt, or a user asks."""
        now, is_root, order = self._context.now, self._position.parent is None, self.orders.order
        if self._run and (self._run.done or not is_root):
            verdict = self._run.result if is_root else None
            self._run.cancel()
            self._run, self._rested = None, now + self._context.settings.patience
            if verdict:
                self._take(verdict)
                self._doubted |= verdict.peers != self._position.peers
            _answer(self._served, Done() if verdict and self._verdict is verdict else None)
        if not (is_root and self.scorer and order):
            _answer(self._waiting, Done() if is_root else None)
        elif self._run is None and (self._waiting or self._doubted or self._verdict is None):
            if not self._waiting and (now < self._rested or self._tree.attendance.mending):
                return self._rested if now < self._rested else math.inf
            self._served, self._waiting = self._waiting, []
            self._run = Run(self._context, self._waves, self._measure(self.scorer, order.stamp), self.wake)
        return math.inf

    def _measure(self, scorer: Scorer, stamp: Stamp) -> Procedure[Measured | None]:
        round, limit = int(self._context.rng.integers(limits.MAX_COUNT)), self._context.settings.drift_limit
        _, found = yield DeviationQuestion(self.number, stamp, round, len(scorer.expected))
        if found is None or self._position.parent:
            return None
        drifting, since, sites = Reading(scorer, found.average, found.points, limit).drifting, self._since, ()
        if drifting != self._drifting:
            since = self._context.wall
            if drifting:
                _, named = yield LeadersQuestion(self.number, LEADING)
                sites = tuple(site for site in named.sites if site.score) if named else ()
        return Measured(self.number, stamp, round, found.peers, found.points, found.average, limit, since, sites)


def _answer(waiting: list[Callable[[Done | None], None]], result: Done | None) -> None:
    while waiting:
        waiting.pop()(result)
