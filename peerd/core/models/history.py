"""What a root remembers of the drift since its last search, to judge how the next model should be made."""

import numpy as np

from peerd.core import tuning
from peerd.core.models.profile import Profile, reshaped
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, steps

SEARCH_TRAVEL = 1.2  # Centroids that have travelled this many radii may have left a better optimum behind.


class DriftHistory:
    def __init__(self, searched: Model) -> None:
        self.profile = Profile.of_model(searched)
        self.base = searched.key  # The last model that waves built since.
        self._parameters = searched.parameters
        self._travel = 0.0
        self._heading: Floats | None = None

    def travel(self, model: Model, misfit: float) -> None:
        self._travel += misfit / (model.radius or model.epsilon)

    def needs_search(self, sums: Floats | None) -> bool:
        """`sums` are over all windows, if they are known."""
        parameters, k = self._parameters, len(self.profile.counts)
        return parameters.searches and (
            self._travel >= SEARCH_TRAVEL
            or k < parameters.k
            or (sums is not None and reshaped(self.profile, Profile.of(sums, k), parameters.outliers))
        )

    def lead(self, sums: Floats) -> float:
        """The share of the root's room by which to go beyond a Lloyd step, as far as the step continues the last."""
        step = steps(sums) * np.sqrt(np.maximum(sums[:, COUNT, None], 0))
        heading, last = step / (np.linalg.norm(step) or 1), self._heading
        self._heading = heading
        return (
            0.0
            if last is None or last.shape != heading.shape
            else tuning.MODEL_LEAD * max(float(np.vdot(heading, last)), 0)
        )
