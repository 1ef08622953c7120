"""The mean and k-means monitors. The mean is the k-means monitor with one centroid.

A model comes from the parent, or at the root from the builder. Its version never falls: a peer that is offered an older
model keeps its own, and has the root outbid it.
"""

import math
from typing import Literal

from msgspec.structs import replace

from peerd.core.bucket import Spell
from peerd.core.context import Context
from peerd.core.events import ModelInstalled
from peerd.core.gauge import Gauge, OverallGauge, ViewGauge
from peerd.core.ledger import Ledger
from peerd.core.monitors.monitor import Monitor
from peerd.core.rebuild import nudge
from peerd.core.rebuild.builder import Builder
from peerd.core.rebuild.questions import Count
from peerd.core.rules.rootward import Rootward
from peerd.core.rules.rule import Rule
from peerd.core.rules.symmetric import Symmetric
from peerd.core.snapshot import ModelView, State
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.core.waves import Waves
from peerd.errors import ProtocolError
from peerd.model import Model, Terms
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT
from peerd.numerics.window import Window
from peerd.wire.messages import MEAN, Install, ModelMonitor, Nudge, RebuildQuestion

COUNTS_IN_MIND = 4  # Sums waves whose answers are kept for a warm start. It names the last, but jobs may finish late.
SYMMETRIC_ROUNDING = 1e-4


class ModelsMonitor(Monitor):
    def __init__(self, context: Context, tree: Tree, window: Window, waves: Waves, number: ModelMonitor) -> None:
        super().__init__(context, tree, window)
        self._waves = waves
        self.number = number
        self.name: Literal["mean", "kmeans"] = "mean" if number == MEAN else "kmeans"
        self.base: Model | None = None  # The last model that waves built. Ledgers are kept about its centroids.
        self.model: Model | None = None
        self.based_at = context.now
        self.reserve = 0.2
        self.builder = Builder(context, tree.position, waves, self)
        self._on = self.terms.k > 0
        self._counts: dict[int, Count] = {}
        self._witness: dict[Link | None, list[int]] = {}  # Who vouches that each cluster still has points.
        self._witness_lost = False
        self._vacancy = Spell()
        self._stray = False
        self._ask_at = math.inf
        self._rebuilding_until = -math.inf

    @property
    def terms(self) -> Terms:
        terms = self._position.terms
        return replace(terms, k=1) if self.number == MEAN else terms

    @property
    def version(self) -> int:
        return self.model.version if self.model else 0

    def view(self) -> ModelView:
        alerting = self._stray or self.builder.waiting or bool(self.rule and self.rule.alerting)
        state: State = "alerting" if alerting else "fitting"
        if self.builder.running or self._context.now < self._rebuilding_until:
            state = "rebuilding"
        if self.model is None:
            state = "warming"
        return ModelView(self._tree.shortfall or state, self.model, self.rule.misfit() if self.rule else 0.0)

    def saw_wave(self) -> None:
        self._rebuilding_until = self._context.now + 2.0

    def counted(self, wave: int, count: Count) -> None:
        self._counts[wave] = count
        if len(self._counts) > COUNTS_IN_MIND:
            del self._counts[next(iter(self._counts))]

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
        elif offered and self.model and self.rule and offered.key == self.model.key:
            self._stray = False
            self.rule.open(uplink, None)
        else:
            if self.rule:
                self.rule.close(uplink.link)
            self._stray = self._on and self.model is not None
            self._ask_at = self._context.now
        self.wake()

    def install(self, message: Install) -> None:
        """Start on a model that waves built, and pass it on."""
        base, model = message.base, message.nudged or message.base
        assert base and model
        for each in (base, model):
            each.check(self._window.dim, len(base.ids))
        count = None if message.wave is None else self._counts.get(message.wave)
        if message.wave is not None and (count is None or count.centers.shape != base.centers.shape):
            raise ProtocolError("a model names a wave that this peer did not answer")
        if max(message.witness, default=-1) >= (len(base.ids) if count else 0):
            raise ProtocolError("a model names a cluster that it does not have")

        self.base, self.based_at, self.reserve = base, self._context.now, message.reserve
        self._stray, self._witness_lost, self._vacancy = False, False, Spell()
        self._witness = count.witnesses(message.witness, self._ledgers) if count else {}
        self._counts.clear()
        rule = self._rule(base, model)
        self._take(model, rule)

        def start(source: Link | None) -> tuple[Floats, int] | None:
            answer = count.answer_of(source, model.centers) if count else None
            return (rule.gauge.vectors(answer[0]), answer[1]) if answer else None

        if self._position.parent:
            rule.open(self._ledgers[self._position.parent], start(None))
        for ledger in self._child_ledgers():
            self._start_child(ledger, message.wave, start(ledger.link))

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
        self._witness_lost |= bool(self._witness.pop(link, None))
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

    def _rule(self, base: Model, model: Model) -> Rule:
        terms = base.terms
        gauge = Gauge(model.centers, model.epsilon)
        if terms.rule == "symmetric":
            gauge = ViewGauge(model) if terms.fit == "overall" else gauge
            return Symmetric(self._context, self._tree, self.number, gauge, terms.alpha, SYMMETRIC_ROUNDING)
        gauge = OverallGauge(base, model) if terms.fit == "overall" else gauge
        return Rootward(self._context, self._tree, self.number, gauge, self.reserve)

    def _take(self, model: Model, rule: Rule) -> None:
        self._context.effects.append(ModelInstalled(self.name, model, self.model))
        self.model, self._rebuilding_until = model, -math.inf
        self._use(rule)

    def _start_child(self, ledger: Ledger, wave: int | None = None, start: tuple[Floats, int] | None = None) -> None:
        ledger.next_epoch()
        witness = tuple(self._witness.get(ledger.link, ()))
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
        self._ask_at = self._context.now + self._context.settings.heartbeat
        self.wake()

    def _watch_clusters(self) -> float:
        """A small cluster can vanish without moving the average by ε, so the peer that held most of it keeps watch."""
        rows, table, now = self._witness.get(None), self._table, self._context.now
        vacant = self._witness_lost or bool(rows and table is not None and not all(table.item(j, COUNT) for j in rows))
        due = self._vacancy.note(vacant, now) + self._context.settings.tau
        if now < due:
            return due
        self._witness, self._witness_lost = {}, False
        self._waves.start(RebuildQuestion(self.number, "vanished"), lambda wave, result: None)
        return math.inf
