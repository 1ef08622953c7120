"""Every peer's part in keeping a model: it holds its window against the model, and passes new models on.

A model comes from the parent or, at the root, from `root.Root`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from peerd.core.local import Local
from peerd.core.models import nudge
from peerd.core.models.events import ModelInstalled
from peerd.core.models.handover import Move, handover
from peerd.core.models.isolation import Isolation
from peerd.core.models.messages import Install, ModelMonitorNumber, Nudge, Opinion, Verdict
from peerd.core.models.pleas import Pleas
from peerd.core.models.policy import Cause
from peerd.core.models.procedure import Plan
from peerd.core.models.profile import Profile
from peerd.core.models.questions import RebuildQuestion, Rebuilt, SumsWave
from peerd.core.models.root import Held, Root, Scaling
from peerd.core.models.runner import Procedure
from peerd.core.models.saved import SavedModel
from peerd.core.models.view import ModelView, State
from peerd.core.models.watchdog import Watchdog
from peerd.core.models.zones import EachZone, OverallZone, RoundZone
from peerd.core.monitors.monitor import Monitor
from peerd.core.questions.waves import Waves
from peerd.core.thresholding.ledger import Ledger
from peerd.core.thresholding.rootward import Rootward
from peerd.core.thresholding.rule import Rule
from peerd.core.thresholding.symmetric import Symmetric
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.model import Model, Parameters, Reason, to_supersede
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import as_scale
from peerd.numerics.statistics import ClusterSums
from peerd.wire.messages import MonitorMessage

WAVES_IN_MIND = 4  # Sums waves kept for a warm start. A model names the last, but jobs may finish late.
SUM_SLACK = 1e-3  # Of ε: how far off a window's sums may be, where that makes them quicker.
SYMMETRIC_ROUNDING = 1e-4  # Of ε.
# With `refresh = auto`, a peer asks for a refresh when its window has turned over this often since the last rebuild,
# and this many seconds have passed. Each level of the tree waits a little longer, so that not all ask at once.
REFRESH_TURNOVERS, REFRESH_SECONDS, REFRESH_STAGGER = 256, 600.0, 5.0


class ModelMonitor(Monitor):
    saves = SavedModel
    view_type: ClassVar[type[ModelView]]

    def __init__(self, local: Local, waves: Waves, number: ModelMonitorNumber) -> None:
        super().__init__(local, waves, number)
        self._number = number
        self.base: Model | None = None  # The last model that waves built. Ledgers are kept about its centroids.
        self.model: Model | None = None
        self._based_at, self._based_on = local.context.now, 0  # The time, and the window's end, when `base` came.
        self._root = Root(local, waves, number, self)
        self._configured_scale = as_scale(local.context.settings.scale)
        self._on = self.parameters.k > 0
        self._sums_waves: dict[int, SumsWave] = {}
        self._watchdog: Watchdog[Any] = self._new_watchdog()
        self._opinion: Opinion = "fitting"  # The root's, as far as this peer knows it.
        self._told: Opinion = "fitting"  # What the children take the root's opinion to be.
        self._pleas = Pleas(local.context, waves, self.wake)
        self._recount: RebuildQuestion | None = None  # The plea for each new root, while the model counts lost points.
        self._isolation = Isolation(local)

    @property
    def parameters(self) -> Parameters:
        return self._position.parameters

    @property
    def version(self) -> int:
        return to_supersede(self.model.version) if self.model else 0

    def view(self) -> ModelView | None:
        if not self._on:
            return None
        return self.view_type(
            self._tree.shortfall or self._state(), self.model, self.rule.misfit() if self.rule else 0.0
        )

    def save(self) -> SavedModel | None:
        return SavedModel.of(self.model) if self.model else None

    @classmethod
    def check_saved(cls, saved: SavedModel, dim: int) -> None:
        saved.model(Parameters(outliers=0)).check(dim)

    def restore(self, saved: SavedModel, shrunk: bool) -> None:
        if self._on:
            model = saved.model(self.parameters)
            self._install(Install(self.number, model), shared=model.peers > 1)
            self._recount = RebuildQuestion(self._number, "size") if shrunk else None
            self._pleas.make(self._recount)

    # What the questions tell and ask

    def rebuilding(self) -> None:
        self._opinion = self._told = "rebuilding"

    def reviewing(self) -> None:
        if self._sums is not None:
            self._watchdog.rebase()

    def answered(self, number: int, wave: SumsWave) -> None:
        self._sums_waves[number] = wave
        if len(self._sums_waves) > WAVES_IN_MIND:
            del self._sums_waves[next(iter(self._sums_waves))]

    def asked(self, question: RebuildQuestion, done: Callable[[Rebuilt | None], None]) -> None:
        if self._on and (question.cause != "refresh" or self._refreshes()):
            self._root.ask(question, self._held(), done)
        else:
            done(Rebuilt(True))

    # The tree's news

    def detached(self, link: Link) -> None:
        super().detached(link)
        if self._position.parent is None and self._pleas.merging:
            self._pleas.make(None)

    def tree_changed(self) -> None:
        super().tree_changed()
        was_on, self._on = self._on, self.parameters.k > 0
        if was_on and not self._on:
            self.base, self.model = None, None
            self._pleas.make(None)
            self._use(None, None)
        if self._position.parent or not self._on:
            self._root.stand_down()
        self._isolation.note()

    # Passing models on

    def _follow(self, uplink: Ledger, message: MonitorMessage) -> None:
        match message:
            case Install():
                self._offered(uplink, message)
            case Nudge():
                if self.rule and uplink.link in self.rule.ledgers:
                    self._nudge(message)
            case Verdict(_, opinion):
                self._opinion = opinion
            case _:
                raise ProtocolError("it sent a model's monitor a message that is for another")

    def _offered(self, uplink: Ledger, offer: Install) -> None:
        uplink.next_epoch()
        self._opinion = "fitting"
        if self._recount or self._pleas.merging:
            self._pleas.make(self._recount)
        match move := handover(offer, self.base, self.model, self._position.census.peers):
            case Move.ADOPT:
                self._install(offer, shared=True)
            case Move.REBASE:
                self._check(offer)
                self._begin(offer, None)
            case Move.RESUME:
                assert self.rule
                self.rule.open(uplink, None)
            case Move.YIELD | Move.INSIST:
                assert self.rule
                self.rule.close(uplink.link)
                self._pleas.make(RebuildQuestion(self._number, "merge", self.model, move is Move.INSIST))

    def _install(self, message: Install, shared: bool) -> None:
        wave = self._check(message)
        self._sums_waves.clear()
        self._pleas.make(None)
        self._isolation.shared, self._recount, previous = shared, None, self.model
        self._isolation.note()
        self._begin(message, wave)
        self._watch_anew(previous, wave)

    def _nudge(self, message: Nudge) -> None:
        """Move the model a little, and pass that on. The ledgers stand."""
        if not (self.base and self.model and self.rule and isinstance(self.rule.zone, OverallZone)):
            raise ProtocolError("it nudged a model that cannot be nudged")
        model = nudge.apply(self.model, message)
        self.rule.zone = OverallZone(self.base, model)
        self._take(model, self.rule)
        for ledger in self._child_ledgers():
            self._tree.links.send(ledger.link, message)

    def _check(self, message: Install) -> SumsWave | None:
        """Raise ProtocolError unless the message makes sense. Returns the wave that it names."""
        base = message.base
        assert base
        base.check(self._window.dim)
        if message.nudged:
            message.nudged.check(self._window.dim, like=base)
        wave = None if message.wave is None else self._sums_waves.get(message.wave)
        shapes = wave and (len(wave.centers), len(wave.total.counts))
        if message.wave is not None and shapes != (len(base.ids), len(base.ids) + (base.reach is not None)):
            raise ProtocolError("a model names a wave that this peer did not answer")
        return wave

    def _begin(self, message: Install, wave: SumsWave | None) -> None:
        """Start every link's ledger afresh: from the wave's answer where the link has one, and else from zero."""
        base, model = message.base, message.nudged or message.base
        assert base and model
        self.base, self._based_at, self._based_on = base, self._context.now, self._window.end
        rule = self._rule(base, model)
        self._take(model, rule)

        def start(child: Link | None) -> Floats | None:
            sums = wave and wave.through(child)
            return rule.zone.vectors(wave.table(sums, model.centers)) if wave and sums else None

        if self._position.parent:
            rule.open(self._ledgers[self._position.parent], start(None))
        for ledger in self._child_ledgers():
            subtree = start(ledger.link)
            self._offer(ledger, subtree, None if subtree is None else message.wave, None)

    def _rule(self, base: Model, model: Model) -> Rule:
        parameters, overall = base.parameters, base.parameters.fit == "overall"
        if parameters.rule == "symmetric":
            zone = RoundZone(model) if overall else EachZone(model)
            return Symmetric(
                self._context, self._tree, self.number, zone, parameters.alpha, SYMMETRIC_ROUNDING, votes=True
            )
        return Rootward(
            self._context, self._tree, self.number, OverallZone(base, model) if overall else EachZone(model)
        )

    def _take(self, model: Model, rule: Rule) -> None:
        if model.version > self.version:
            self._context.effects.append(ModelInstalled(self.name, model, self.model))
        self.model, self._opinion, self._told = model, "fitting", "fitting"
        self._watchdog.defer()
        self._use(rule, ClusterSums(Centroids(model.centers, SUM_SLACK * model.epsilon, model.reach, model.scale)))

    def _start_child(self, ledger: Ledger) -> None:
        position = self._position
        others = position.depth + position.census.peers - position.children[ledger.link].census.peers
        self._offer(ledger, None, None, max(others, position.place.peers if position.place else 0))
        if self._told != "fitting":
            self._tree.links.send(ledger.link, Verdict(self.number, self._told))

    def _offer(self, ledger: Ledger, start: Floats | None, wave: int | None, holders: int | None) -> None:
        ledger.next_epoch()
        nudged = None if self.model is self.base else self.model
        self._tree.links.send(ledger.link, Install(self.number, self.base, wave, nudged, holders))
        if self.rule:
            self.rule.open(ledger, start)

    # Deciding

    def ride(self) -> None:
        super().ride()
        if self._position.parent is None and self._vectors is not None and (message := self._root.ride(self._held())):
            self._nudge(message)

    def _decide(self) -> float:
        if not self._on:
            return math.inf
        due = min(self._watch(), self._pleas.poll())
        if self._position.parent is None:
            due = min(due, self._lead())
        if (opinion := "alerting" if self._pleas.merging else self._opinion) != self._told:
            self._told = opinion
            for ledger in self._child_ledgers():
                self._tree.links.send(ledger.link, Verdict(self.number, opinion))
        return due

    def _lead(self) -> float:
        step = self._root.poll(self._held())
        match step.message:
            case Install(_, model):
                self._install(step.message, shared=bool(model and model.peers > 1))
            case Nudge():
                self._nudge(step.message)
            case None if not self._root.running and step.due > self._context.now:
                self._opinion = self._root.opinion
        for done in step.waiters:
            done(Rebuilt(step.built))
        return min(step.due, self._isolation.due)

    def _watch(self) -> float:
        """Ask for a review or a refresh if one is due. Returns when to look again."""
        if self._pleas.pending or self._sums is None or self._opinion != "fitting":
            return math.inf
        now = self._context.now
        review, refresh = self._watchdog.due(now) if self._watches() else math.inf, self._refresh_due()
        if refresh <= now:
            self._based_on = self._window.end
            self._pleas.make(RebuildQuestion(self._number, "refresh"))
        elif review <= now:
            self._watchdog.rebase()
            self._pleas.make(RebuildQuestion(self._number, "review"))
        return math.inf if self._pleas.pending else min(review, refresh)

    def _refreshes(self) -> bool:
        return self._context.settings.refresh is None and self._context.now >= self._based_at + REFRESH_SECONDS

    def _refresh_due(self) -> float:
        window = self._window
        if (
            self._context.settings.refresh is None
            and window.end - self._based_on >= REFRESH_TURNOVERS * len(window) > 0
        ):
            return self._based_at + REFRESH_SECONDS + REFRESH_STAGGER * self._position.depth
        return math.inf

    def _held(self) -> Held:
        return Held(self.parameters, self.base, self.model, self._based_at, self.rule, self._isolation.keeps)

    def _state(self) -> State:
        if self.model is None:
            return "warming"
        if self._opinion != "fitting":
            return self._opinion
        # A window that has long been waiting to be summed may hold anything.
        behind = self._context.now > self._summing_since + self._context.settings.patience
        waiting = self._root.cause not in (None, "review", "refresh")
        return (
            "alerting" if self._pleas.merging or behind or waiting or (self.rule and self.rule.alerting) else "fitting"
        )

    # What the mean and k-means do differently

    def scaling(self, previous: Model | None) -> Scaling:
        scale = self._local.scale
        return (
            Scaling(scale.present, scale.measured) if self.parameters.standardize else Scaling(self._configured_scale)
        )

    @abstractmethod
    def reviews(self, model: Model | None) -> bool: ...

    @abstractmethod
    def prepare(
        self, plan: Plan, cause: Cause, previous: Model | None, searched: Profile | None
    ) -> Procedure[tuple[Plan, Reason | None]]: ...

    @abstractmethod
    def _new_watchdog(self) -> Watchdog[Any]: ...

    def _watches(self) -> bool:
        return self.reviews(self.model)

    @abstractmethod
    def _watch_anew(self, previous: Model | None, wave: SumsWave | None) -> None:
        """Called when a model that waves built has replaced `previous`."""
