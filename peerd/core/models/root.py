"""The root's part in keeping one model: it gathers the situation, asks the policy, and makes what the policy decides.

It knows its monitor only as a `Kind`. The monitor polls it, and publishes the message that it returns.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from msgspec import structs

from peerd.core import tuning
from peerd.core.local import Local
from peerd.core.models import nudge, policy, procedure
from peerd.core.models.history import DriftHistory
from peerd.core.models.messages import Install, ModelMonitorNumber, Nudge, Opinion
from peerd.core.models.policy import Cause, Situation
from peerd.core.models.procedure import Outcome, Plan
from peerd.core.models.profile import Profile, reshaped
from peerd.core.models.questions import RebuildQuestion, Rebuilt
from peerd.core.models.runner import Procedure, Run
from peerd.core.models.zones import OverallZone
from peerd.core.questions.waves import Waves
from peerd.core.thresholding.rule import Rule
from peerd.core.timers import Debounce
from peerd.core.tree.position import differs
from peerd.model import Model, Parameters, Reason, same_scale, to_supersede
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, Centroids, steps

NUDGE_RADII = 0.5  # A misfit over ε, or over this many radii, is a shift and gets exact sums.
SAME_POINTS = 1.1  # A nudge keeps the model's count of points, so that must be right within this factor.
RESIZED = 2.0  # A change in the number of points by this factor calls for a rebuild.
CENSUS_MOVED = 1.3  # A little under the factor at which a census is sent again.
MOST_FUTILE = 8

Waiter = Callable[[Rebuilt | None], None]


class Scaling(NamedTuple):
    """The scale for the next model."""

    scale: Floats | None
    ready: bool = True  # False while another monitor has yet to measure it.
    points: int = 0  # That it was measured on, if this model is to keep it for the others.


class Kind(Protocol):
    """What the mean and k-means do differently at the root."""

    def wake(self) -> None: ...

    def reviews(self, model: Model | None) -> bool:
        """Whether a review could find a reason to replace this model."""

    def scaling(self, previous: Model | None) -> Scaling: ...

    def prepare(
        self, plan: Plan, cause: Cause, previous: Model | None, searched: Profile | None
    ) -> Procedure[tuple[Plan, Reason | None]]:
        """The waves that come before a rebuild. Returns its plan and its reason, which is None if none is needed."""


class _Nudgeable(NamedTuple):
    """What a nudge is made from."""

    model: Model
    history: DriftHistory
    sums: Floats
    misfit: float


class Held(NamedTuple):
    """The monitor's state, as the root needs it."""

    parameters: Parameters
    base: Model | None
    model: Model | None
    based_at: float
    rule: Rule | None
    keeping: bool  # The peer is cut off, and keeps the fleet's model.


class Step(NamedTuple):
    """The monitor publishes `message`, and then gives each of the `waiters` the answer `built`."""

    due: float
    message: Install | Nudge | None = None
    waiters: tuple[Waiter, ...] = ()
    built: bool = False


@dataclass(slots=True)
class _Requests:
    causes: set[Cause] = field(default_factory=set)
    waiters: list[Waiter] = field(default_factory=list)
    divergent: list[Model] = field(default_factory=list)
    insisting: list[Model] = field(default_factory=list)


class Root:
    def __init__(self, local: Local, waves: Waves, number: ModelMonitorNumber, kind: Kind) -> None:
        self._context, self._position = local.context, local.tree.position
        self._waves, self._number, self._kind = waves, number, kind
        self._next, self._serving = _Requests(), _Requests()
        self._run: Run[Install | None] | None = None
        self._history: DriftHistory | None = None
        self._pending, self._alert = Debounce(), Debounce()
        self._acted_at = -math.inf
        self._futile = 0
        self._counted: tuple[int, int] | None = None  # The census of peers and points when waves last set out.
        self._peers = 0  # The census at the last poll.
        self.cause: Cause | None = None  # What the root is waiting to act on.
        self.opinion: Opinion = "fitting"

    @property
    def running(self) -> bool:
        return self._run is not None

    def ask(self, question: RebuildQuestion, held: Held, done: Waiter) -> None:
        divergent, requests = question.divergent, self._next
        if divergent and held.base and held.base.version > divergent.version and not question.insists:
            done(Rebuilt(True))
            return
        requests.causes.add(question.cause)
        if divergent:
            (requests.insisting if question.insists else requests.divergent).append(divergent)
        self._kind.wake()
        if question.cause in ("request", "merge"):
            requests.waiters.append(done)
        else:
            done(Rebuilt(True))

    def stand_down(self) -> None:
        """This peer is no longer the root."""
        if self._run:
            self._run.cancel()
        waiters = self._serving.waiters + self._next.waiters
        self._run, self._next, self._serving = None, _Requests(), _Requests()
        self._pending, self._alert, self._counted, self._peers, self.cause = Debounce(), Debounce(), None, 0, None
        for done in waiters:
            done(None)

    def poll(self, held: Held) -> Step:
        now = self._context.now
        if self._run:
            return self._finish(self._run.result) if self._run.done else Step(math.inf)
        if self._peers != (peers := self._position.census.peers):
            self._peers = peers  # A cluster may have come or gone with a peer.
            self._next.causes.add("review")
        if "review" in self._next.causes and not self._kind.reviews(held.model):
            self._next.causes.remove("review")

        nudgeable = self._nudgeable(held) if held.rule and held.rule.stable else None
        action, self.cause, due = policy.decide(self._situation(held, nudgeable is not None), self._context.settings)
        self._pending.note(self.cause is not None, now)
        if action == "wait" or self.cause is None:
            return Step(min(due, self._judge(held)))
        cause, self.cause, self._pending, self._acted_at = self.cause, None, Debounce(), now
        if action == "nudge" and nudgeable:
            return Step(now, self._nudge(*nudgeable))
        self._start(cause, held)
        return Step(math.inf)

    def ride(self, held: Held) -> Nudge | None:
        """A nudge that would soon be due, to go out with that of another model."""
        now, rule = self._context.now, held.rule
        idle = self._run is None and self.cause is None and now >= self._acted_at + self._context.settings.tau
        near = idle and rule and rule.zone.violation(rule.knowledge) > tuning.RIDE
        if not (near and (nudgeable := self._nudgeable(held))):
            return None
        self._acted_at = now
        return self._nudge(*nudgeable)

    def _situation(self, held: Held, nudgeable: bool) -> Situation:
        base, census, wanted = held.base, self._position.census, self._kind.scaling(None)
        return Situation(
            now=self._context.now,
            points=census.points,
            has_model=base is not None,
            asked=self._next.causes,
            drifted=bool(held.rule and held.rule.stable),
            nudgeable=nudgeable,
            outdated=base is not None
            and (base.parameters != held.parameters or not same_scale(base.scale, wanted.scale)),
            resized=base is not None and self._resized(base),
            frozen=held.keeping or not (wanted.ready or "merge" in self._next.causes),
            based_at=held.based_at,
            pending_since=self._pending.since,
            acted_at=self._acted_at,
            root_since=self._position.root_since,
            futile=self._futile,
        )

    def _judge(self, held: Held) -> float:
        """Form the opinion that the other peers are to hold. Returns when it may change by itself."""
        now, rule = self._context.now, held.rule
        # Under the symmetric rule each peer has the alert itself.
        alerting = bool(rule and rule.alerting and held.parameters.rule == "rootward") or "drift" in self._next.causes
        since = self._alert.note(alerting, now)
        off = alerting and bool(rule and held.model and rule.misfit() > held.model.epsilon)
        opinion = policy.opinion(self.cause, self._position.census.points, now - since if alerting else None, off)
        self.opinion = opinion if held.model else "fitting"
        return since + policy.QUIET_ALERT_SECONDS if opinion == "fitting" else math.inf

    def _resized(self, base: Model) -> bool:
        census = self._position.census
        peers, points = self._counted or (0, base.points)
        # The census is rough and late, so it must also have moved that way since the model was built.
        moved = differs(census.points, points, CENSUS_MOVED) and (census.points > points) == (
            census.points > base.points
        )
        return (moved and differs(census.points, base.points, RESIZED)) or base.peers < min(peers, census.peers)

    def _known_sums(self, held: Held) -> Floats | None:
        """The table of sums over all windows, as far as reports have told it."""
        rule, model = held.rule, held.model
        if not (rule and model and isinstance(rule.zone, OverallZone) and self._context.settings.refine):
            return None
        sums = rule.zone.sums(rule.knowledge)
        return sums if sums[: len(model.ids), COUNT].min() > 0.5 else None

    def _own_history(self, held: Held) -> DriftHistory | None:
        """None if another root built the model, or under other settings."""
        base, history = held.base, self._history
        return history if history and base and history.base == base.key and base.parameters == held.parameters else None

    def _nudgeable(self, held: Held) -> _Nudgeable | None:
        """None if the model needs waves."""
        base, model, history, sums = held.base, held.model, self._own_history(held), self._known_sums(held)
        if sums is None or not (base and model and history and held.rule) or history.needs_search(sums):
            return None
        misfit = held.rule.misfit()
        slight = (
            model.version - base.version < tuning.NUDGES
            and self._position.census.peers == base.peers
            and not differs(sums[:, COUNT].sum(), base.points, SAME_POINTS)
            and misfit <= min(model.epsilon, NUDGE_RADII * model.radius)
            and not reshaped(Profile.of_model(base), Profile.of(sums, len(base.ids)), base.parameters.outliers)
        )
        return _Nudgeable(model, history, sums, misfit) if slight else None

    def _nudge(self, model: Model, history: DriftHistory, sums: Floats, misfit: float) -> Nudge:
        history.travel(model, misfit)
        lead = history.lead(sums) * min(tuning.RESERVE * model.epsilon / misfit, 1)
        return nudge.towards(self._number, model, sums, lead, misfit, self._context.wall)

    def _start(self, cause: Cause, held: Held) -> None:
        self._serving, self._next = self._next, _Requests()
        if cause == "drift":  # It may end without a search, which is what a review is there to call for.
            self._next.causes = self._serving.causes & {"review"}
        self._run = Run(self._context, self._waves, self._build(cause, held, self._serving), self._kind.wake)

    def _finish(self, install: Install | None) -> Step:
        waiters, self._run, self._serving = tuple(self._serving.waiters), None, _Requests()
        # A model that only ends a merge is made of no points. The census may lag, but a sums wave has counted some.
        has_points = self._position.census.points > 0 or bool(install and install.wave)
        return Step(self._context.now, install, waiters, built=install is not None and has_points)

    def _build(self, cause: Cause, held: Held, requests: _Requests) -> Procedure[Install | None]:
        context, census, misfit = self._context, self._position.census, held.rule.misfit() if held.rule else 0.0
        known = [model for model in (held.model, *requests.divergent, *requests.insisting) if model]
        previous = (
            max(requests.insisting, key=lambda model: model.peers) if requests.insisting else next(iter(known), None)
        )
        known = [structs.replace(model, version=to_supersede(model.version)) for model in known]

        plan = self._plan(cause, held, previous, misfit)
        plan, reason = yield from self._kind.prepare(plan, cause, previous, self._searched(held))
        if reason is None:
            return None

        self._counted = census.peers, census.points
        if outcome := (yield from procedure.rebuild(plan, context.settings, context.job_rng())):
            model = outcome.model(known, context.id, context.wall, reason if previous else "first", misfit)
            self._remember(model, outcome, held)
            return Install(self._number, model, outcome.wave)
        if previous and "merge" in requests.causes:  # There is nothing to build from, but all should hold one model.
            version = 1 + max(model.version for model in known)
            return Install(self._number, structs.replace(previous, version=version, builder=context.id))
        return None

    def _searched(self, held: Held) -> Profile | None:
        """The clusters as the last search left them, if that is known."""
        if history := self._own_history(held):
            return history.profile
        return Profile.of_model(held.model) if held.model and held.model.searched else None

    def _plan(self, cause: Cause, held: Held, previous: Model | None, misfit: float) -> Plan:
        wanted, _, points = self._kind.scaling(previous)
        thorough = previous is None or cause == "request"
        rescaled = previous and previous.rescaled(wanted)
        plan = Plan(
            self._number, held.parameters, wanted, rescaled, self._position.census.points, thorough, scale_points=points
        )
        if cause != "drift" or rescaled is not held.model or not (rescaled and (history := self._own_history(held))):
            return plan
        history.travel(rescaled, misfit)
        sums = self._known_sums(held)
        start = None if sums is None else rescaled.centers + steps(sums[: len(rescaled.ids)])
        return replace(plan, start=start, profile=None if history.needs_search(sums) else history.profile)

    def _remember(self, model: Model, outcome: Outcome, held: Held) -> None:
        continues = not outcome.searched and outcome.plan.previous is held.model
        self._history = (self._own_history(held) if continues else None) or DriftHistory(model)
        self._history.base = model.key
        if not outcome.settled:
            self._history = None
            self._next.causes.add("drift")
        # Ledgers that start from zero take time to fill, and until then there is a false alert. In a tree too deep for
        # τ, each rebuild would start that over, so rebuilds that change little are spaced ever further apart.
        previous, cold = outcome.plan.previous, model.reason == "drift" and outcome.wave is None
        futile = cold and previous and Centroids(previous.centers).nearest(model.centers)[1].max() < model.epsilon
        self._futile = min(self._futile + 1, MOST_FUTILE) if futile else 0
