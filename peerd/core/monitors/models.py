"""The mean and k-means monitors. The mean is the k-means monitor with one centroid.

A model comes from the parent, or at the root from the builder. Its version never falls: a peer that is offered an older
model keeps its own, and has the root outbid it.
"""

import math
from typing import Literal

from msgspec.structs import replace

from peerd.core.context import Context
from peerd.core.events import ModelInstalled
from peerd.core.gauge import Gauge, OverallGauge, ViewGauge
from peerd.core.ledger import Ledger
from peerd.core.monitors.monitor import Monitor
from peerd.core.monitors.witness import Witness
from peerd.core.rebuild import nudge
from peerd.core.rebuild.builder import Builder
from peerd.core.rebuild.questions import Answers
from peerd.core.rules.rootward import Rootward
from peerd.core.rules.rule import Rule, Subtree
from peerd.core.rules.symmetric import Symmetric
from peerd.core.snapshot import ModelView, State
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.core.waves import Waves
from peerd.errors import ProtocolError
from peerd.limits import SHORTEST_HEARTBEAT
from peerd.model import Model, Terms, to_outbid
from peerd.numerics.window import Window
from peerd.wire.messages import COLD_RESERVE, MEAN, Install, ModelMonitor, Nudge, RebuildQuestion

ANSWERS_IN_MIND = 4  # Sums waves kept for a warm start. A model names the last, but jobs may finish late.
SYMMETRIC_ROUNDING = 1e-4  # Of ε.
REBUILDING_SECONDS = 2.0  # The state after a wave. Below the root, nothing tells of a rebuild that was given up.


class ModelsMonitor(Monitor):
    def __init__(self, context: Context, tree: Tree, window: Window, waves: Waves, number: ModelMonitor) -> None:
        super().__init__(context, tree, window)
        self._waves = waves
        self.number = number
        self.name: Literal["mean", "kmeans"] = "mean" if number == MEAN else "kmeans"
        self.base: Model | None = None  # The last model that waves built. Ledgers are kept about its centroids.
        self.model: Model | None = None
        self.based_at = context.now
        self.reserve = COLD_RESERVE
        self.builder = Builder(context, tree.position, waves, self)
        self._on = self.terms.k > 0
        self._answers: dict[int, Answers] = {}
        self._witness = Witness()
        self._stray = False  # This peer holds a model that the root has yet to outbid.
        self._ask_at = math.inf  # When to ask it to.
        self._rebuilding_until = -math.inf

    @property
    def terms(self) -> Terms:
        terms = self._position.terms
        return replace(terms, k=1) if self.number == MEAN else terms

    @property
    def version(self) -> int:
        return to_outbid(self.model.version) if self.model else 0

    def view(self) -> ModelView:
        alerting = self._stray or self.builder.waiting or bool(self.rule and self.rule.alerting)
        state: State = "alerting" if alerting else "fitting"
        if self.builder.running or self._context.now < self._rebuilding_until:
            state = "rebuilding"
        if self.model is None:
            state = "warming"
        return ModelView(self._tree.shortfall or state, self.model, self.rule.misfit() if self.rule else 0.0)

    def saw_wave(self) -> None:
        self._rebuilding_until = self._context.now + REBUILDING_SECONDS

    def answered(self, wave: int, answers: Answers) -> None:
        self._answers[wave] = answers
        if len(self._answers) > ANSWERS_IN_MIND:
            del self._answers[next(iter(self._answers))]

    def follow(self, message: Install | Nudge) -> None:
        """Take a model from the parent."""
        assert self._position.parent
        uplink = self._ledgers[self._position.parent]
        if isinstance(message, Nudge):
            if self.rule and uplink.link in self.rule.ledgers:
                self.nudge(message)
            return

        uplink.next_epoch()
        offered = message.nudged or message.base
        if offered and message.base and offered.version > self.version:
            self.install(message)
        elif offered and message.base and self.model and offered.key == self.model.key:
            assert self.base and self.rule
            self._stray = False
            if (message.base.key, message.reserve) == (self.base.key, self.reserve):
                self.rule.open(uplink, None)
            else:
                # A checkpoint keeps only the model. Both ends must read a ledger about the same base.
                self._check(message)
                self._begin(message, None)
        else:
            if self.rule:
                self.rule.close(uplink.link)
            self._stray = self._on and self.model is not None
            self._ask_at = self._context.now
        self.wake()

    def install(self, message: Install) -> None:
        """Start on a model that waves built, and pass it on."""
        answers = self._check(message)
        self._answers.clear()
        self._stray, self._witness = False, Witness(message.witness, answers, self._ledgers)
        self._begin(message, answers)

    def nudge(self, message: Nudge) -> None:
        """Move the model a little, and pass that on. The ledgers stand."""
        if not (self.base and self.model and self.rule and isinstance(self.rule.gauge, OverallGauge)):
            raise ProtocolError("it nudged a model that cannot be nudged")
        model = nudge.apply(self.model, message)
        self.rule.gauge = OverallGauge(self.base, model)
        self._take(model, self.rule)
        for ledger in self._child_ledgers():
            self._tree.links.send(ledger.link, message)

    def detached(self, link: Link) -> None:
        super().detached(link)
        self._witness.detached(link)
        if self._position.parent is None:
            self._stray, self._rebuilding_until = False, -math.inf

    def tree_changed(self) -> None:
        super().tree_changed()
        was_on, self._on = self._on, self.terms.k > 0
        if was_on and not self._on:
            self.base, self.model, self._stray = None, None, False
            self._use(None)
        if self._position.parent or not self._on:
            self.builder.stand_down()

    def _check(self, message: Install) -> Answers | None:
        """Raise ProtocolError unless the message makes sense. Returns the answers to the wave that it names."""
        base = message.base
        assert base
        for model in (base, message.nudged or base):
            model.check(self._window.dim, len(base.ids))
        answers = None if message.wave is None else self._answers.get(message.wave)
        if message.wave is not None and (answers is None or answers.centers.shape != base.centers.shape):
            raise ProtocolError("a model names a wave that this peer did not answer")
        if max(message.witness, default=-1) >= (len(base.ids) if answers else 0):
            raise ProtocolError("a model names a cluster that it does not have")
        return answers

    def _begin(self, message: Install, answers: Answers | None) -> None:
        """Start every link's ledger afresh: from the wave's answers where it has one, else from zero."""
        base, model = message.base, message.nudged or message.base
        assert base and model
        self.base, self.based_at, self.reserve = base, self._context.now, message.reserve
        rule = self._rule(base, model)
        self._take(model, rule)

        def start(source: Link | None) -> Subtree | None:
            if not (answer := answers and answers.of(source, model.centers)):
                return None
            table, peers = answer
            return Subtree(rule.gauge.vectors(table), peers)

        if self._position.parent:
            rule.open(self._ledgers[self._position.parent], start(None))
        for ledger in self._child_ledgers():
            self._start_child(ledger, message.wave, start(ledger.link))

    def _rule(self, base: Model, model: Model) -> Rule:
        terms = base.terms
        gauge = Gauge(model.centers, model.epsilon)
        if terms.rule == "symmetric":
            gauge = ViewGauge(model) if terms.fit == "overall" else gauge
            return Symmetric(self._context, self._tree, self.number, gauge, terms.alpha, SYMMETRIC_ROUNDING)
        gauge = OverallGauge(base, model) if terms.fit == "overall" else gauge
        return Rootward(self._context, self._tree, self.number, gauge, self.reserve)

    def _take(self, model: Model, rule: Rule) -> None:
        if model.version > self.version:
            self._context.effects.append(ModelInstalled(self.name, model, self.model))
        self.model, self._rebuilding_until = model, -math.inf
        self._use(rule)

    def _start_child(self, ledger: Ledger, wave: int | None = None, start: Subtree | None = None) -> None:
        ledger.next_epoch()
        witness = self._witness.rows_of(ledger.link) if start else ()
        nudged = None if self.model is self.base else self.model
        message = Install(self.number, self.base, self.reserve, wave if start else None, witness, nudged)
        self._tree.links.send(ledger.link, message)
        if self.rule:
            self.rule.open(ledger, start)

    def _decide(self) -> float:
        due = self._watch_clusters()
        if self._position.parent is None:
            return min(due, self.builder.poll()) if self._on else due
        if self._stray and self._context.now >= self._ask_at:
            self._ask_at = math.inf
            self._waves.start(RebuildQuestion(self.number, "merge", self.model), self._outbid)
        return min(due, self._ask_at) if self._stray else due

    def _outbid(self, wave: int, result: object) -> None:
        """If the new model has not come ahead of this answer, the tree changed on the way. Ask again."""
        self._ask_at = self._context.now + (self._context.settings.heartbeat or SHORTEST_HEARTBEAT)
        self.wake()

    def _watch_clusters(self) -> float:
        now = self._context.now
        due = self._witness.vacant_since(self._table, self._position.parent is None, now) + self._context.settings.tau
        if now < due:
            return due
        self._witness = Witness()
        self._waves.start(RebuildQuestion(self.number, "vanished"), lambda wave, result: None)
        return math.inf
