"""The k-means monitor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from peerd.core import hints
from peerd.core.models.messages import MEAN
from peerd.core.models.monitor import ModelMonitor
from peerd.core.models.policy import Cause
from peerd.core.models.procedure import Plan, review, sample_size
from peerd.core.models.profile import Profile, changed
from peerd.core.models.questions import SumsWave
from peerd.core.models.runner import Procedure
from peerd.core.models.view import KMeansView, ModelView
from peerd.core.models.watchdog import Watchdog
from peerd.model import Model, Reason
from peerd.numerics.assign import COUNT


class KMeansMonitor(ModelMonitor):
    name = "kmeans"
    view_type = KMeansView
    _counted: tuple[Model, float] | None = None  # A model, and how many of this peer's points it left out at first.

    def view(self) -> ModelView | None:
        """The share of outliers is the model's, brought up to date for this peer's own window."""
        view, model, sums = super().view(), self.model, self._sums
        if not (view and model):
            return view
        since = (
            sums[-1, COUNT] - self._counted[1]
            if sums is not None and self._counted and self._counted[0] is model
            else 0
        )
        return replace(view, outliers=min(max(model.outliers + since / max(model.points, 1), 0.0), 1.0))

    def hints(self) -> Iterator[str]:
        settings, model = self._context.settings, self.model
        yield from hints.noisy(settings, self.name, model, self._window)
        if model and not self._position.parent:
            yield from hints.sampled(settings, model, sample_size(settings, model.parameters.k, uniform=True))
        if mean := cast(ModelMonitor, self._local.monitors[MEAN]).model:
            yield from hints.dragged(settings, mean, model, self._window)

    def reviews(self, model: Model | None) -> bool:
        return self.parameters.searches and self._context.settings.refine > 0

    def prepare(
        self, plan: Plan, cause: Cause, previous: Model | None, searched: Profile | None
    ) -> Procedure[tuple[Plan, Reason | None]]:
        if cause != "review":
            return plan, cause
        assert self.model
        return plan, (yield from review(self.model, searched, self._position.census.peers))

    def _decide(self) -> float:
        model, sums = self.model, self._sums
        if model and model.reach and sums is not None and not (self._counted and self._counted[0] is model):
            self._counted = model, sums[-1, COUNT]
        return super()._decide()

    def _new_watchdog(self) -> Watchdog[Any]:
        def differ(before: Profile, after: Profile, *, surely: bool) -> bool:
            assert self.model
            return changed(before, after, self.model, surely=surely)

        return Watchdog(self._window, self._look, differ, self._context.settings.tau, self._context.now)

    def _look(self) -> Profile:
        assert self.model and self._sums is not None
        return Profile.of(self._sums, len(self.model.ids))

    def _watch_anew(self, previous: Model | None, wave: SumsWave | None) -> None:
        """Lloyd steps leave the clusters in their rows, so the watchdog's picture stands until the next search."""
        model = self.model
        assert model
        own = wave and wave.parts.get(None)
        if not (wave and own):
            self._watchdog.reset(None)
        elif model.searched:
            self._watchdog.reset(Profile.of(wave.table(own, model.centers), len(model.ids)))
