"""When the root makes a new model, and how: by a nudge or by waves. Rebuilds are at least τ apart, unless asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from peerd.core.bucket import Spell
from peerd.core.context import Context
from peerd.core.gauge import OverallGauge
from peerd.core.rebuild import nudge
from peerd.core.rebuild.course import Course, reshaped
from peerd.core.rebuild.recipe import Job, Outcome, Plan, Recipe, rebuild
from peerd.core.rules.rule import Rule
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position, differs
from peerd.core.waves import Waves
from peerd.model import Model, Reason, Terms, to_outbid
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, Centroids, steps
from peerd.wire.messages import Install, ModelMonitor, Nudge, RebuildQuestion, Rebuilt

NUDGE_REACH = 1.0  # Of ε. A larger misfit is a shift, and gets exact sums.
NUDGE_RADII = 0.5  # The same limit in radii, for an ε that was set wide.
SAME_POINTS = 1.1  # A nudge keeps the model's count of points, so that must be right within this factor.
NUDGES = 32  # Between waves, which measure afresh what nudges only estimate.
ROUTINE = 2.0  # Of ε. Up to this misfit, the data is taken to have only drifted.
RESIZED = 2.0  # A change in the number of points by this factor calls for a rebuild.
CENSUS_MOVED = 1.3  # A little under the factor at which a census is sent again.
MOST_FUTILE = 8  # Doublings of τ.
# The root's share of the slack. On steady data the peers need it against noise. On drifting data it spaces the nudges.
QUIET_RESERVE = 0.12
BUSY_RESERVE = 0.3


class Subject(Protocol):
    """The monitor that a builder serves."""

    number: ModelMonitor
    base: Model | None
    model: Model | None
    based_at: float
    reserve: float
    rule: Rule | None

    @property
    def terms(self) -> Terms: ...
    def install(self, message: Install) -> None: ...
    def nudge(self, message: Nudge) -> None: ...
    def wake(self) -> None: ...


class Waiter(NamedTuple):
    reason: Reason
    done: Callable[[Rebuilt | None], None]


@dataclass(frozen=True, slots=True)
class _Run:
    """A rebuild by waves that is under way."""

    recipe: Recipe
    reason: Reason
    misfit: float
    previous: Model | None  # Its ids live on.
    known: list[Model]  # The new version must be above all of these.
    routine: bool
    waiters: list[Waiter]


class Builder:
    def __init__(self, context: Context, position: Position, waves: Waves, subject: Subject) -> None:
        self._context, self._position, self._waves, self._subject = context, position, waves, subject
        self._run: _Run | None = None
        self._waiters: list[Waiter] = []  # For the next rebuild.
        self._strays: list[Model] = []
        self._pending = Spell()
        self._last = -math.inf
        self._counted = 0  # The census of points when waves last set out.
        self._course: Course | None = None
        self._futile = 0  # Rebuilds in a row that changed little.
        self.waiting = False

    @property
    def running(self) -> bool:
        return self._run is not None

    def ask(self, question: RebuildQuestion, done: Callable[[Rebuilt | None], None]) -> None:
        subject, stray = self._subject, question.stray
        outbid = stray is not None and subject.base is not None and subject.base.version > stray.version
        if outbid or subject.terms.k == 0 or (question.reason == "vanished" and self.running):
            done(Rebuilt(True))
            return
        self._strays += [stray] if stray else []
        self._waiters.append(Waiter(question.reason, done))
        subject.wake()

    def stand_down(self) -> None:
        """This peer is no longer the root."""
        waiters = (self._run.waiters if self._run else []) + self._waiters
        self._run, self._waiters, self._strays = None, [], []
        self._pending, self.waiting = Spell(), False
        for _, done in waiters:
            done(None)

    def poll(self) -> float:
        now, settings = self._context.now, self._context.settings
        if self.running:
            return math.inf
        reason, wait = self._reason()
        self.waiting = reason is not None
        # A peer that has just lost its parent is likely to find another.
        settled = self._position.root_since + settings.patience
        spaced = self._last + max(settings.tau * 2**self._futile if self._subject.base else 0, settings.bucket)
        due = max(self._pending.note(self.waiting, now) + wait, spaced, settled)
        if reason is None:
            fresh = settings.refresh and self._subject.base and self._position.census.points
            return self._subject.based_at + settings.refresh if fresh else math.inf
        if now < due and reason != "request":
            return due
        self._last, self._pending, self.waiting = now, Spell(), False
        if not (reason == "drift" and self._try_nudge()):
            self._start(reason)
        return math.inf if self.running else now

    def _reason(self) -> tuple[Reason | None, float]:
        """Why to rebuild, and how long that must have been so."""
        subject, settings, points = self._subject, self._context.settings, self._position.census.points
        base = subject.base
        if self._waiters:
            reasons = [reason for reason, _ in self._waiters]
            return "request" if "request" in reasons else reasons[0], 0
        if not points:
            return None, 0
        if base is None:
            return "first", settings.patience
        if subject.rule and subject.rule.stable:
            return "drift", 0
        if base.terms != subject.terms:
            return "settings", settings.patience
        # The census is rough and late, so it must also have moved that way since the model was built.
        moved = differs(points, self._counted, CENSUS_MOVED) and (points > self._counted) == (points > base.points)
        if moved and differs(points, base.points, RESIZED):
            return "size", settings.patience
        if settings.refresh and self._context.now >= subject.based_at + settings.refresh:
            return "refresh", 0
        return None, 0

    def _known(self) -> Floats | None:
        """The table of sums over all windows, as far as reports have told it."""
        rule = self._subject.rule
        if rule is None or not isinstance(rule.gauge, OverallGauge) or self._context.settings.refine == 0:
            return None
        table = rule.gauge.table(rule.knowledge)
        return table if table[:, COUNT].min() > 0.5 else None

    def _misfit(self) -> float:
        return self._subject.rule.misfit() if self._subject.rule else 0.0

    def _own_course(self) -> Course | None:
        """None if another root built the model, or under other settings."""
        base, course = self._subject.base, self._course
        return course if course and base and course.base == base.key and base.terms == self._subject.terms else None

    def _try_nudge(self) -> bool:
        subject, course, table = self._subject, self._own_course(), self._known()
        base, model, misfit = subject.base, subject.model, self._misfit()
        if table is None or not (course and base and model) or course.needs_search(table):
            return False
        points = table[:, COUNT].sum()
        same_points = self._position.census.peers == base.peers and not differs(points, base.points, SAME_POINTS)
        small = misfit <= min(NUDGE_REACH * model.epsilon, NUDGE_RADII * model.radius) and not reshaped(base, table)
        drifting = subject.reserve == BUSY_RESERVE  # Only waves can change the reserve, so the first drift gets those.
        if not (same_points and small and drifting and model.version - base.version < NUDGES):
            return False
        course.travel(model, misfit)
        lead = course.lead(table) * min(subject.reserve * model.epsilon / misfit, 1)
        subject.nudge(nudge.towards(subject.number, model, table, lead, misfit, self._context.wall))
        return True

    def _plan(self, reason: Reason, previous: Model | None, misfit: float) -> Plan:
        subject, start = self._subject, previous.centers if previous else None
        shape, routine = None, False
        if previous and previous is subject.model and reason in ("drift", "refresh", "vanished"):
            routine = misfit <= ROUTINE * previous.epsilon
            if reason == "drift" and (course := self._own_course()):
                course.travel(previous, misfit)
                if (table := self._known()) is not None:
                    start = previous.centers + steps(table)
                shape = None if course.needs_search(table) else course.shape
        if start is not None and subject.terms.k == 1:
            start = start[:1]
        thorough = previous is None or reason == "request"
        epsilon = 0.0 if previous is None or thorough else previous.epsilon
        return Plan(subject.number, subject.terms, start, shape, self._counted, thorough, epsilon, routine)

    def _start(self, reason: Reason) -> None:
        misfit, self._counted = self._misfit(), self._position.census.points
        # After a merge, the ids that most peers know live on.
        known = [model for model in (self._subject.model, *self._strays) if model]
        previous = max(known, key=lambda model: (model.peers, model.version), default=None)
        known = [replace(model, version=to_outbid(model.version)) for model in known]
        plan = self._plan(reason, previous, misfit)
        recipe = rebuild(plan, self._context.settings, self._context.job_rng())
        self._run = _Run(recipe, reason, misfit, previous, known, plan.routine, self._waiters)
        self._waiters, self._strays = [], []
        self._advance(self._run, None)

    def _advance(self, run: _Run, result: Any) -> None:
        if run is not self._run:
            return
        try:
            step = run.recipe.send(result)
        except StopIteration as stop:
            self._finish(run, stop.value)
            return
        if isinstance(step, Job):
            self._context.compute(step.work, step.run, partial(self._advance, run))
        else:
            self._waves.start(step, lambda wave, answer: self._advance(run, (wave, answer)))

    def _finish(self, run: _Run, outcome: Outcome | None) -> None:
        subject = self._subject
        if outcome:
            self._install(run, outcome)
        elif run.previous and any(reason == "merge" for reason, _ in run.waiters):
            # There is nothing to build from, but all should still hold one model.
            version = 1 + max(model.version for model in run.known)
            subject.install(Install(subject.number, replace(run.previous, version=version, builder=self._context.id)))
        self._run = None
        subject.wake()
        for _, done in run.waiters:
            done(Rebuilt(outcome is not None))

    def _install(self, run: _Run, outcome: Outcome) -> None:
        subject, context, previous = self._subject, self._context, run.previous
        reason = run.reason if previous else "first"
        model = outcome.model(subject.terms, previous, run.known, context.id, context.wall, reason, run.misfit)
        if outcome.searched or not (course := self._own_course()):
            course = Course(model)
        self._course, course.base = course, model.key
        # Ledgers that start from zero take time to fill, and until then there is a false alert. In a tree too deep for
        # τ, each rebuild would start that over, so rebuilds that change little are spaced ever further apart.
        cold = reason == "drift" and outcome.wave is None
        futile = cold and previous and Centroids(previous.centers).nearest(model.centers)[1].max() < model.epsilon
        self._futile = min(self._futile + 1, MOST_FUTILE) if futile else 0
        watched = tuple(range(len(model.ids))) if outcome.wave is not None and len(model.ids) > 1 else ()
        reserve = BUSY_RESERVE if run.routine and reason != "refresh" else QUIET_RESERVE
        subject.install(Install(subject.number, model, reserve, outcome.wave, watched))


class RebuildWave:
    """Carries a request to the root's builder, and its answer back."""

    kind = Rebuilt

    def __init__(self, builder: Builder | None, question: RebuildQuestion) -> None:
        self._builder, self._question = builder, question

    def answer(self, done: Callable[[Rebuilt | None], None]) -> None:
        if self._builder:
            self._builder.ask(self._question, done)
        else:
            done(None)

    def check(self, part: Rebuilt) -> None:
        pass

    def merge(self, parts: dict[Link | None, Rebuilt], done: Callable[[Rebuilt], None]) -> None:
        done(next(iter(parts.values())))
