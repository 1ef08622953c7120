"""The mean's monitor. It also keeps the scale: the one in force is that of the mean's model."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from peerd.core import hints
from peerd.core.models import scale
from peerd.core.models.monitor import ModelMonitor
from peerd.core.models.policy import Cause
from peerd.core.models.procedure import Plan
from peerd.core.models.profile import Profile
from peerd.core.models.questions import SumsWave
from peerd.core.models.root import Scaling
from peerd.core.models.runner import Procedure
from peerd.core.models.view import MeanView
from peerd.core.models.watchdog import Watchdog
from peerd.model import Model, Parameters, Reason, same_scale
from peerd.numerics import Floats
from peerd.numerics.scales import as_scale, divisors_of


class MeanMonitor(ModelMonitor):
    name = "mean"
    view_type = MeanView
    _parameters: tuple[Parameters, Parameters] | None = None  # The root's, and the same for a mean.

    @property
    def parameters(self) -> Parameters:
        roots = self._position.parameters
        if self._parameters is None or self._parameters[0] is not roots:
            self._parameters = roots, replace(roots, k=1, outliers=0.0)
        return self._parameters[1]

    def hints(self) -> Iterator[str]:
        settings, model = self._context.settings, self.model
        yield from hints.noisy(settings, self.name, model, self._window)
        yield from hints.lopsided(settings, self._window, self._local.scale.present)
        if self._position.parent and model and not (settings.parameters.standardize or model.parameters.standardize):
            ours, roots = (
                tuple(divisors_of(each, settings.dim).tolist()) for each in (as_scale(settings.scale), model.scale)
            )
            yield from hints.overruled("scale", ours, roots)
        if model and self._isolation.keeps:
            yield hints.keeping(self._context.wall - model.built_at)

    def scaling(self, previous: Model | None) -> Scaling:
        if self.parameters.standardize and previous and previous.scale_points:
            return Scaling(previous.scale, points=previous.scale_points)
        return Scaling(super().scaling(previous).scale)

    def reviews(self, model: Model | None) -> bool:
        return self.parameters.standardize and not scale.is_fixed(model, self._context.settings)

    def prepare(
        self, plan: Plan, cause: Cause, previous: Model | None, searched: Profile | None
    ) -> Procedure[tuple[Plan, Reason | None]]:
        """Measures the scale, unless the data is on the move: a window then holds both sides of the move."""
        settings, reason = self._context.settings, None if cause == "review" else cause
        calm = cause != "drift" or not scale.is_firm(previous, settings)
        if not (calm and self.reviews(previous)):
            return plan, reason
        if (measured := (yield from scale.measure(previous, plan.points, settings))) is None:
            return plan, reason
        rescaled = previous and previous.rescaled(measured.scale)
        plan = dataclasses.replace(
            plan, scale=measured.scale, scale_points=measured.points, previous=rescaled, start=None
        )
        return plan, reason or "settings"

    def _new_watchdog(self) -> Watchdog[Any]:
        return Watchdog(self._window, self._look, scale.spreads_differ, self._context.settings.tau, self._context.now)

    def _look(self) -> Floats:
        assert self.model
        return scale.local_spreads(self._window, self.model)

    def _watches(self) -> bool:
        return self.parameters.standardize and self.parameters.epsilon is None

    def _watch_anew(self, previous: Model | None, wave: SumsWave | None) -> None:
        model, in_force, dim = self.model, self._local.scale, self._window.dim
        assert model
        changed = not same_scale(model.scale, in_force.present)
        if changed or previous is None:
            self._watchdog.rebase()
        if changed and (previous or (wave and model.parameters.standardize)):
            self._context.effects.append(
                scale.ScaleChanged(*(divisors_of(each, dim) for each in (model.scale, in_force.present)))
            )
        if changed or in_force.measured != (model.scale_points > 0):
            in_force.present, in_force.measured = model.scale, model.scale_points > 0
            self._position.announce()
