"""One peer's protocol. A node only routes: inputs to the tree, the waves and the monitors, and their effects out."""

import math
from typing import Any, Protocol

import numpy as np

from peerd.core import hints, inputs
from peerd.core.context import Context
from peerd.core.drift.view import BaselineChanged, SiteChanged
from peerd.core.effects import Effect, Send
from peerd.core.events import Refused
from peerd.core.local import Local, MicroclusterSource, Pulse, Scale
from peerd.core.models.messages import Nudge
from peerd.core.models.monitor import ModelMonitor
from peerd.core.monitors.registry import MONITORS
from peerd.core.news.board import Board
from peerd.core.passes import Passes
from peerd.core.questions.asks import Asks
from peerd.core.questions.waves import Waves
from peerd.core.settings import Settings
from peerd.core.snapshot import Snapshot
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.model import Model
from peerd.numerics.scales import as_scale
from peerd.numerics.window import Window
from peerd.wire.messages import (
    Busy,
    Message,
    MonitorMessage,
    NeighbourMessage,
    NewsMessage,
    Reply,
    Report,
    Request,
    TreeMessage,
)


class Timed(Protocol):
    due: float

    def poll(self) -> None: ...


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
        self.window = Window(settings.window, settings.dim, settings.max_age)
        self.tree = tree = Tree(context)
        self._pulse = Pulse(now)
        self.scale = Scale(as_scale(settings.scale))
        passes = Passes(context)
        local = Local(context, tree, self.window, passes, self._pulse, self.scale, microclusters)
        self.waves = Waves(local)
        self._asks = Asks(context, self.waves)
        self.monitors = tuple(kind(local, self.waves, number) for number, kind in enumerate(MONITORS))
        local.monitors.update(enumerate(self.monitors))
        self.board = Board(local)
        tree.position.listeners += [*self.monitors, self.waves, self.board]
        # The order matters: a child hears of its new root before it hears of that root's models.
        self._timed: tuple[Timed, ...] = (
            tree.links,
            tree.position,
            tree.search,
            tree.attendance,
            self.waves,
            self._asks,
            *self.monitors,
            passes,
            self.board,
        )
        self._window_due = math.inf
        self._deadline = now

    @property
    def models(self) -> dict[str, Model]:
        return {each.name: each.model for each in self.monitors if isinstance(each, ModelMonitor) and each.model}

    def save(self) -> dict[str, Any]:
        """What the monitors and the board want a checkpoint to keep."""
        saved = {monitor.name: monitor.save() for monitor in self.monitors} | {self.board.name: self.board.save()}
        return {name: each for name, each in saved.items() if each is not None}

    def next_deadline(self) -> float:
        return self._deadline

    def handle(self, event: inputs.Input, now: float) -> list[Effect]:
        context = self._context
        context.now = now
        self._route(event)
        if self._window_due <= now:
            self.window.expire(now)
            self._window_changed()
        self._poll(now)
        # What is nearly due shares the packet of a report or a nudge that is leaving.
        if context.effects and any(
            isinstance(each, Send) and isinstance(each.message, Report | Nudge) for each in context.effects
        ):
            for monitor in self.monitors:
                monitor.ride()
            self._poll(now)
        # The board posts the sites' states, so it must hear of a change.
        if context.effects and any(isinstance(each, SiteChanged | BaselineChanged) for each in context.effects):
            self.board.wake()
            self._poll(now)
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
                *(hint for monitor in self.monitors for hint in monitor.hints()),
                *hints.aged(settings, self.window),
                *hints.idle(position.idle),
                *hints.overruled_parameters(settings.parameters, position.parameters),
            ),
            monitors={monitor.name: monitor.view() for monitor in self.monitors},
        )

    def _poll(self, now: float) -> None:
        """Poll the parts until none is due. A part may wake any other, so each poll starts the round over."""
        while True:
            self._deadline = self._window_due
            for part in self._timed:
                if part.due <= now:
                    part.poll()
                    break
                if part.due < self._deadline:
                    self._deadline = part.due
            else:
                return

    def _route(self, event: inputs.Input) -> None:
        context, links = self._context, self.tree.links
        match event:
            case inputs.Points(rows, labels, reports):
                if reports:
                    self.window.sources.report(reports, context.now)
                    self.board.rejected(reports)
                if len(rows):
                    self.window.add(rows, context.now, labels)
                    self._pulse.beat(context.now)
                    links.count_points(len(rows))
                if reports or len(rows):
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
                for monitor in self.monitors:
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
            case inputs.Notified(told):
                self.board.delivered(told)
            case inputs.Restore():
                self._restore(event)
            case inputs.Ask(request, question):
                self._asks.ask(request, question)
            case inputs.Abandon(request):
                self._asks.abandon(request)

    def _receive(self, link: Link, message: Message) -> None:
        position = self.tree.position
        if isinstance(message, TreeMessage):
            self.tree.receive(link, message)
            if isinstance(message, Busy):
                self.waves.prolong(link)
            return
        if link is not position.parent and link not in position.children:
            raise ProtocolError("it spoke of data before it had a place in the tree")
        match message:
            case Request() | Reply():
                self.waves.receive(link, message)
            case NewsMessage():
                self.board.receive(link, message)
            case MonitorMessage(number) if number >= len(self.monitors):
                raise ProtocolError("it spoke of a monitor that this peer does not have")
            case MonitorMessage(number) if link is position.parent or isinstance(message, NeighbourMessage):
                self.monitors[number].receive(link, message)
            case _:
                raise ProtocolError("a message that only a parent may send came from a child")

    def _window_changed(self) -> None:
        window, idle_at = self.window, self._pulse.idle_at
        idle = self._context.now >= idle_at
        self.tree.position.set_load(len(window), idle and len(window) > 0)
        self._window_due = min(window.next_expiry(), math.inf if idle else idle_at)
        for monitor in self.monitors:
            monitor.window_changed()
        self.board.window_changed()

    def _restore(self, saved: inputs.Restore) -> None:
        now = self._context.now
        if ages := self.window.ages(now):
            self._pulse.last = now - max(ages[-1][1], 0)
        self.window.sources.restore(saved.sources, now)
        self.window.expire(now)
        self._window_changed()
        self.board.delivered(saved.monitors.get(self.board.name, ()))
        for monitor in self.monitors:
            if monitor.name in saved.monitors:
                monitor.restore(saved.monitors[monitor.name], saved.dropped > 0 or self.window.start > 0)
