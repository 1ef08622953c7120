"""One peer's protocol. A node only routes: inputs to the tree, the waves and the monitors, and their effects out."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from peerd import limits
from peerd.core import hints, inputs
from peerd.core.context import Context
from peerd.core.effects import Answer, Effect
from peerd.core.events import Refused
from peerd.core.monitors.models import ModelsMonitor
from peerd.core.monitors.monitor import Monitor
from peerd.core.monitors.threshold import ThresholdMonitor
from peerd.core.rebuild.builder import RebuildWave
from peerd.core.rebuild.questions import SampleWave, SumsWave
from peerd.core.settings import Settings
from peerd.core.snapshot import Snapshot
from peerd.core.surveys import MicroclusterSource, MicroclustersWave, TreeWave, compute_aside, group
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.core.waves import Wave, Waves
from peerd.errors import ProtocolError
from peerd.model import Model
from peerd.numerics.window import Window
from peerd.wire import messages
from peerd.wire.messages import KMEANS, MEAN, Message, Question, Rebuilt, Roster, Sample


class Node:
    def __init__(
        self,
        settings: Settings,
        *,
        now: float,
        wall: float,
        rng: np.random.Generator,
        microclusters: MicroclusterSource | None = None,
    ) -> None:
        self.settings = settings
        self._context = context = Context(settings, now, wall, rng)
        self._microclusters = microclusters
        self.window = Window(settings.window, settings.divisors, settings.max_age)
        self.tree = tree = Tree(context)
        self.waves = Waves(context, tree, self._prepare)
        self._mean = ModelsMonitor(context, tree, self.window, self.waves, MEAN)
        self._kmeans = ModelsMonitor(context, tree, self.window, self.waves, KMEANS)
        self._threshold = ThresholdMonitor(context, tree, self.window)
        self._modelled = (self._mean, self._kmeans)
        self._monitors: tuple[Monitor, ...] = (*self._modelled, self._threshold)
        tree.position.listeners += [*self._monitors, self.waves]
        # The order matters: a child hears of its new root before it hears of that root's models.
        self._timed = (tree.links, tree.position, tree.search, self.waves, *self._monitors)
        self._pulse = hints.Pulse(now)
        self._window_due = math.inf
        self._deadline = now

    @property
    def models(self) -> dict[Literal["mean", "kmeans"], Model]:
        return {monitor.name: monitor.model for monitor in self._modelled if monitor.model}

    def next_deadline(self) -> float:
        return self._deadline

    def handle(self, event: inputs.Input, now: float) -> list[Effect]:
        context = self._context
        context.now = now
        self._route(event)
        if self._window_due <= now:
            self.window.expire(now)
            self._window_changed()
        while True:
            deadline = self._window_due
            for part in self._timed:
                if part.due <= now:
                    part.poll()
                    break
                if part.due < deadline:
                    deadline = part.due
            else:
                break
        self._deadline = deadline
        effects, context.effects = context.effects, []
        return effects

    def snapshot(self, now: float) -> Snapshot:
        self._context.now = max(self._context.now, now)
        settings, position = self.settings, self.tree.position
        return Snapshot(
            name=settings.name,
            peers=position.peers,
            root=position.path[0].name,
            parent=position.parent.peer.name if position.parent else None,
            children=tuple(link.peer.name for link in position.children),
            depth=position.depth,
            points=len(self.window),
            idle_seconds=now - self._pulse.last,
            hints=(
                *hints.lopsided(settings, self.window),
                *(
                    hint
                    for each in self._modelled
                    for hint in hints.noisy(settings, each.name, each.model, self.window)
                ),
                *hints.sampled(settings, None if position.parent else self._kmeans.model),
                *hints.expired(self.window),
                *hints.idle(position.idle),
                *hints.overruled(settings.terms, position.terms, self._threshold.own, self._threshold.watch),
            ),
            mean=self._mean.view(),
            kmeans=self._kmeans.view() if position.terms.k else None,
            threshold=self._threshold.view(),
        )

    def _route(self, event: inputs.Input) -> None:
        context, links = self._context, self.tree.links
        match event:
            case inputs.Points(rows):
                if len(rows):
                    self.window.add(rows, context.now)
                    self._pulse.beat(context.now)
                    links.count_points(len(rows))
                    self._window_changed()
            case inputs.Received(number, message) if link := links.open.get(number):
                links.heard(link, message)
                try:
                    self._receive(link, message)
                except ProtocolError as error:
                    context.effects.append(Refused(link.hello.name if link.hello else link.host, str(error)))
                    links.close(link, str(error))
                link.frame_began = None
            case inputs.Receiving(number) if link := links.open.get(number):
                if links.receiving(link):
                    self.waves.prolong(link)
            case inputs.Congested(number, congested) if link := links.open.get(number):
                for monitor in self._monitors:
                    monitor.congested(link, congested)
            case inputs.Closed(number, reason, broken) if link := links.open.get(number):
                links.lose(link, reason, broken)
            case inputs.Opened(number, host, dialled):
                self.tree.opened(number, host, dialled)
            case inputs.DialEnded(address, failed):
                self.tree.search.dial_ended(address, failed)
            case inputs.JobDone(job, result):
                context.job_done(job, result)
            case inputs.ClockSet(offset):
                context.wall_offset = offset
            case inputs.Restore():
                self._restore(event)
            case inputs.AskRebuild() | inputs.AskTree() | inputs.AskClusters():
                self._ask(event)

    def _receive(self, link: Link, message: Message) -> None:
        position = self.tree.position
        if isinstance(message, messages.TreeMessage):
            self.tree.receive(link, message)
            if isinstance(message, messages.Busy):
                self.waves.prolong(link)
            return
        from_parent = link is position.parent
        if not from_parent and link not in position.children:
            raise ProtocolError("it spoke of data before it had a place in the tree")
        match message:
            case messages.Report() | messages.Stable() | messages.Direction():
                self._monitors[message.monitor].receive(link, message)
            case messages.Request() | messages.Reply():
                self.waves.receive(link, message)
            case messages.Install() | messages.Nudge() if from_parent:
                self._modelled[message.monitor].follow(message)
            case messages.Watch() if from_parent:
                self._threshold.follow(message)
            case _:
                raise ProtocolError("a model came from a child")

    def _window_changed(self) -> None:
        window, idle_at = self.window, self._pulse.idle_at
        idle = self._context.now >= idle_at
        self.tree.position.set_load(len(window), idle and len(window) > 0)
        self._window_due = min(window.next_expiry(), math.inf if idle else idle_at)
        for monitor in self._monitors:
            monitor.window_changed()

    def _restore(self, saved: inputs.Restore) -> None:
        now, rows = self._context.now, saved.rows
        for count, age in saved.ages:
            self.window.add(rows[:count], now - age, scaled=True)
            self._pulse.last, rows = now - max(age, 0), rows[count:]
        self._window_changed()
        for monitor in self._modelled:
            if (model := saved.models.get(monitor.name)) and monitor.terms.k:
                monitor.install(messages.Install(monitor.number, model))

    def _prepare(self, wave: int, question: Question) -> Wave[Any]:
        context, window, position = self._context, self.window, self.tree.position
        if isinstance(question, messages.TreeQuestion):
            return TreeWave(context, position, len(window), context.now - self._pulse.last)
        if isinstance(question, messages.MicroclustersQuestion):
            return MicroclustersWave(context, question, self._microclusters)

        monitor = self._modelled[question.monitor]
        if isinstance(question, messages.RebuildQuestion):
            if question.stray:
                question.stray.check(window.dim)
            return RebuildWave(None if position.parent else monitor.builder, question)
        if position.parent:
            monitor.saw_wave()
        if isinstance(question, messages.SumsQuestion):
            return SumsWave(context, window, question, monitor.version, partial(monitor.answered, wave))
        return SampleWave(context, window, question, monitor.version)

    def _ask(self, ask: inputs.Ask) -> None:
        context, dim = self._context, self.window.dim
        results: list[Rebuilt | None] = []

        def answer(result: object) -> None:
            context.effects.append(Answer(ask.request, result))

        def rebuilt(_: int, result: Rebuilt | None) -> None:
            results.append(result)
            if len(results) == len(self._modelled):
                answer(None if None in results else all(each and each.built for each in results))

        def listed(_: int, roster: Roster | None) -> None:
            entries = roster.entries if roster else ()
            whole = {entry.parent_id for entry in entries} <= {None, *(entry.id for entry in entries)}
            answer(entries if entries and whole else None)

        def sampled(k: int, _: int, sample: Sample | None) -> None:
            compute_aside(context, partial(group, sample, k, dim, context.job_rng()), answer)

        match ask:
            case inputs.AskRebuild():
                for monitor in self._modelled:
                    self.waves.start(messages.RebuildQuestion(monitor.number, "request"), rebuilt)
            case inputs.AskTree():
                self.waves.start(messages.TreeQuestion(), listed)
            case inputs.AskClusters(_, k, horizon):
                size = min(max(64 * k, 1024), limits.MAX_SAMPLE_VALUES // dim)
                self.waves.start(messages.MicroclustersQuestion(size, horizon), partial(sampled, k))
