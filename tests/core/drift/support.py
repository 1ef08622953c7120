"""Baselines, and a network on the virtual clock that holds one."""

import numpy as np

from peerd.core import inputs
from peerd.core.drift import making
from peerd.core.drift.questions import DRIFT, MomentsQuestion, OrderQuestion, RefreshQuestion, SitesQuestion
from peerd.core.drift.score import LEAST_POINTS, Scorer
from peerd.core.drift.stacks import Stack
from peerd.core.drift.view import DriftChanged, SiteChanged, site_status
from peerd.core.drift.zone import Reading
from peerd.model import Parameters
from tests.core.harness import Cluster

MARGIN = 0.3  # Of the limit, as the manual states it.


def baseline_of(sites, fields=None, labelled=False, made_at=0.0, **parameters):
    fields = fields or [f"x{i}" for i in range(sites[0].shape[1])]
    return making.of_sites([(labelled, each) for each in sites], fields, Parameters(**parameters), None, False, made_at)


def reading(baseline, points, limit=None):
    """What one place that had all the points would find."""
    scorer = Scorer(baseline)
    vector = scorer.of(scorer.features.total(points)[0])
    return Reading(scorer, vector[:-1] / max(len(points), 1), len(points), limit)


def stack(sites, labelled=True):
    """Of points with the axes site, point and field."""
    count, size, dim = sites.shape
    return Stack(sites.reshape(-1, dim), np.arange(count * size).reshape(count, size), labelled)


def wrong_flag(views, points):
    """Why these peers' flags break the promise for a quiet network with these points, or None if they keep it."""
    flags, truth = {view.drifting for view in views}, reading(views[0].baseline, points)
    if len(flags) > 1:
        return f"the drift flags are {flags}"
    if truth.score is None or flags == {None}:
        near = abs(len(points) - LEAST_POINTS) <= 0.1 * LEAST_POINTS
        return None if near or flags == {truth.drifting} else f"the drift flag is {flags} on {len(points)} points"
    ratio = truth.score / truth.limit
    return None if flags == {truth.drifting} or abs(ratio - 1) <= MARGIN else f"the flag is {flags} at {ratio} limits"


class Watched(Cluster):
    def order(self, baseline, host=None):
        self.ask(host or self.hosts[-1], OrderQuestion(baseline))
        self.measure()

    def measure(self):
        self.ask(self.hosts[-1], RefreshQuestion())
        return self.views()[-1].drift.details()

    def flags(self):
        return {view.drift.drifting for view in self.views()}

    def baselines(self):
        return {view.drift and view.drift.baseline for view in self.views()}

    def raised(self):
        return [time for time, event in self.hosts[0].events if isinstance(event, DriftChanged) and event.view.drifting]

    def site_events(self):
        events = (event for host in self.hosts for _, event in host.events if isinstance(event, SiteChanged))
        return [event.describe(()) for event in events]

    def sites(self, top=10):
        everyone = None if self.views()[-1].drift else self.ask(self.hosts[-1], MomentsQuestion())
        return list(map(site_status, self.ask(self.hosts[-1], SitesQuestion(DRIFT, top, everyone)).sites))

    def stream(self, draw, windows, seconds=1.0, steps=16):
        """Each peer gets `draw(its index, count)`, which is points, or points and labels, in so many steps a window."""
        for _ in range(round(windows * steps)):
            for index, host in enumerate(self.hosts):
                drawn = draw(index, host.node.settings.window // steps)
                self.tell(host, inputs.Points(drawn) if isinstance(drawn, np.ndarray) else inputs.Points(*drawn))
            self.run(seconds)
