"""Turns the events of a replay's peers into records by tick: the root's models and drift flag, and who flags."""

import numpy as np

from peerd.core.drift.view import DriftChanged
from peerd.core.events import Event
from peerd.core.models.events import ModelInstalled
from peerd.core.monitors.threshold import ThresholdChanged
from peerd.core.settings import Settings
from peerd.model import Model
from peerd.numerics import Floats
from peerd.sim.figures import DriftFigures, ModelFigures, Score, Traffic
from peerd.sim.scenario import Scenario, modelled

ROOT = 0  # The first peer is the most senior.


class Recorder:
    def __init__(self, scenario: Scenario, settings: Settings) -> None:
        self._scenario, self._truth = scenario, scenario.truth
        self.monitors = modelled(settings)
        self._scores = {name: Score(scenario, settings.parameters.k) for name in self.monitors}
        self._models: dict[str, Model | None] = dict.fromkeys(self.monitors)
        self._rebuilds = dict.fromkeys(self.monitors, 0)
        self._flagging: set[int] = set()  # The peers that say that the threshold is exceeded.
        self._flagging_changes = np.zeros(self._truth.counted_ticks + 1)
        self._rose: list[int] = []
        self._fell: list[int] = []

    def note(self, peer: int, tick: int, event: Event) -> None:
        """Each peer's events must come in the order of time."""
        match event:
            case ModelInstalled(monitor, model) if peer == ROOT:
                self._scores[monitor].stood(self._models[monitor], tick)
                self._models[monitor] = model
                self._rebuilds[monitor] += 1
            case ThresholdChanged(exceeded) if bool(exceeded) != (peer in self._flagging):
                self._flagging ^= {peer}
                self._flagging_changes[max(tick - self._truth.start, 0)] += 1 if exceeded else -1
            case DriftChanged(view) if peer == ROOT and bool(view.drifting) != (len(self._rose) > len(self._fell)):
                (self._rose if view.drifting else self._fell).append(max(tick, 0))

    def start_counting(self) -> None:
        """The models that were built while the windows filled are no rebuilds."""
        self._rebuilds = dict.fromkeys(self.monitors, 0)

    def model(self, monitor: str, traffic: Traffic) -> ModelFigures:
        """For a run that has ended."""
        score, last = self._scores[monitor], self._models[monitor]
        score.stood(last, self._truth.ticks)
        return ModelFigures.of(self._scenario, monitor, traffic, self._rebuilds[monitor], score, last)

    def flagging(self) -> Floats:
        """At each tick that counts, the share of the peers that say that the threshold is exceeded."""
        return np.cumsum(self._flagging_changes[:-1]) / self._scenario.peers

    def drift(self, traffic: Traffic) -> DriftFigures:
        return DriftFigures(traffic, self._rose, self._fell)
