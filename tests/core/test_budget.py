"""Seeded traffic budgets. Each holds with every heuristic of `tuning`, and breaks without the one that it names."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from peerd.core import tuning
from peerd.sim.figures import Score
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload, generate

WINDOW = 300


def gliding():
    """Three clusters that glide half a unit a window, while each site's favourite among them changes."""
    rng, rows = np.random.default_rng(0), np.arange(5 * WINDOW)[:, None] / WINDOW
    centers, headings = rng.normal(0, 1.5, (3, 24)), rng.normal(0.1, 0.1, (3, 24))

    def stream(site):
        odds = 1.3 + np.sin(1.2 * rows + site + 2 * np.arange(3))
        cluster = (rng.random((len(rows), 1)) * odds.sum(axis=1, keepdims=True) > odds.cumsum(axis=1)).sum(axis=1)
        return centers[cluster] + rows * headings[cluster] + rng.normal(0, 0.25, (len(rows), 24))

    return Scenario.of(Workload([stream(site) for site in range(4)]), window=WINDOW, k=3, bucket=1, tau=2)


def noisy():
    return Scenario.of(generate("paper", peers=6, rows=500), bucket=1, tau=4)


@cache
def traffic(scenario, without=None):
    """Bytes on the wire in a link-month, in megabytes, by kind of message."""
    changes = {without: tuning.OFF[without]} if without else {"OFF": tuning.OFF}
    with patch.multiple(tuning, **changes), patch.object(Score, "cost_ratios", return_value=[]):
        return {kind: size / 1e6 for kind, size in replay(scenario()).month.items()}


def spent(month, kinds):
    return sum(size for kind, size in month.items() if kind.endswith(kinds))


BUDGETS = {
    "NUDGES": (gliding, ("",), 37),
    "MODEL_LEAD": (gliding, ("nudge",), 7.1),
    "LEVELS": (gliding, ("kmeans nudge", "kmeans report"), 9.2),
    "REVIEW_CALM": (gliding, ("request", "sums", "sample", "install", "rebuilt"), 11),
    "DEBT": (noisy, ("report", "probes"), 46),
    "RIDE": (noisy, ("report", "probes"), 46),
}


@pytest.mark.parametrize("heuristic", tuning.OFF)
def test_the_budget_holds_only_with_the_heuristic(heuristic):
    scenario, kinds, budget = BUDGETS[heuristic]
    assert spent(traffic(scenario), kinds) <= budget < spent(traffic(scenario, heuristic), kinds)
