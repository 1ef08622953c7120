"""The paper's algorithm: the symmetric rule, an instance a centroid, and Lloyd's algorithm on a uniform sample."""

import itertools
from contextlib import suppress
from functools import partial
from typing import Any

from peerd.sim.meter import Meter
from peerd.sim.replay import replay
from peerd.sim.rivals.best import Best, Entry, Outdone, Progress, silent
from peerd.sim.scenario import Scenario, modelled

AS_PUBLISHED = {"rule": "symmetric", "fit": "each", "refine": 0, "refresh": 0, "outliers": 0.0, "standardize": False}
# The paper's convergecast starts at the leaves once their alerts are stable, so it needs none of these messages.
FREE = "request", "stable", "verdict"
ALPHAS = 0.5, 0.3, 0.1
SAMPLES = 1000, 200, 5000


def paper(scenario: Scenario, progress: Progress = silent) -> dict[str, Best]:
    """Every α with every sample size. A run counts whatever its error."""
    bests = {name: Best(name) for name in modelled(scenario.settings)}
    samples = SAMPLES if "kmeans" in bests else SAMPLES[:1]
    trials = list(itertools.product(samples, ALPHAS))

    def watch(number: int, contenders: list[str], share: float, meter: Meter) -> None:
        progress("the paper's algorithm", (number + share) / len(trials))
        if all(bests[name].outdoes(meter.accounts[name]) for name in contenders):
            raise Outdone

    for number, (sample, alpha) in enumerate(trials):
        # The mean is rebuilt from sums, so one sample size settles it.
        contenders = [name for name in bests if name == "kmeans" or sample == samples[0]]
        changes: dict[str, Any] = {
            **AS_PUBLISHED,
            "alpha": alpha,
            "sample": sample,
            "threshold": None,
            "baseline": None,
        }
        with suppress(Outdone):
            run = replay(scenario, watch=partial(watch, number, contenders), free=FREE, **changes)
            for name in contenders:
                settings = {"alpha": alpha} | ({"sample": sample} if name == "kmeans" else {})
                bests[name].entries.append(Entry(settings, run.models[name]))
    return bests
