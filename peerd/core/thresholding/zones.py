"""A safe zone turns a window's sums into weighted vectors, and says whether those fit.

A vector's *violation* is at most 1 when it fits. The vectors that fit a zone form a convex cone, so a sum of vectors
that fit also fits, which is all that the paper's lemma needs.
"""

import math

import numpy as np

from peerd.core.thresholding.weights import WEIGHT, FreeWeights
from peerd.numerics import Floats
from peerd.numerics.distances import squared_norms


class SafeZone:
    """The paper's zone: each row is a sum m followed by a weight w, and fits while ‖m‖ ≤ ε·w."""

    encoding = FreeWeights()

    def __init__(self, shape: tuple[int, int], epsilon: float) -> None:
        self.shape = shape
        self.epsilon = epsilon
        self.units: Floats = np.ones((shape[0], 1))  # These factors even out the components before a report is rounded.

    def vectors(self, sums: Floats) -> Floats:
        """The rows that stand for a window with these sums."""
        return sums

    def violations(self, vectors: Floats) -> Floats:
        """‖m‖ / (ε·w) for each row."""
        pairs = zip(np.sqrt(squared_norms(vectors[:, :-1])).tolist(), vectors[:, WEIGHT].tolist(), strict=True)
        return np.array([ratio(length, self.epsilon * weight) for length, weight in pairs])

    def violation(self, vectors: Floats) -> float:
        return float(self.violations(vectors).max())


def ratio(amount: float, room: float) -> float:
    """An amount as a share of the room for it. With no room, only nothing fits."""
    if room > 0:
        return amount / room
    return 0.0 if amount == room == 0 else math.inf
