"""Recomputing the model on a timer, at the longest period that is accurate enough. Only hindsight can tell which."""

import math

from peerd.sim.rivals.best import Best, Outdone, Progress, silent
from peerd.sim.rivals.timer import Method, Timer
from peerd.sim.scenario import Scenario

LEAST_ERROR = 0.001  # The timer may always be out of tolerance for this share of the time, even if peerd never is.
LEAST_COST_RATIO = 1.05
RUNG = 1.08  # The ratio between periods. Error is not monotonic in the period, so each is tried, longest first.
COST_REACH = 4  # How much shorter a period may get for the sake of the cost ratio alone.

METHODS = (
    Method(1),
    Method(1, watchful=True),
    Method(1, 16),
    Method(1, 4),
    Method(1, 1),
    Method(4),
    Method(4, watchful=True),
    Method(4, 4),
    Method(0),
)
QUICK_RUNG = 1.25
QUICK_METHODS = Method(1), Method(1, 4)  # One of these is nearly always the cheapest.


def periodic(
    scenario: Scenario,
    monitor: str,
    error: float,
    cost_ratio: float | None,
    progress: Progress = silent,
    quick: bool = False,
) -> Best:
    """The cheapest that is no worse than peerd's `error` and `cost_ratio`, or than the least allowed of each.

    A `quick` search tries fewer periods and methods.
    """
    timer = Timer(scenario, monitor)
    allowed = math.floor(max(error, LEAST_ERROR) * timer.ticks + 1e-6)
    best, costly = Best(monitor), Best(monitor, qualified=False)

    def settles(period: int, method: Method) -> bool:
        """Whether no shorter period could do better for this method."""
        try:
            entry = timer.run(period, method, allowed, best)
        except Outdone:
            return True
        if entry is None:
            return False
        cheap = (entry.figures.cost_ratio or 0) <= max(cost_ratio or 0, LEAST_COST_RATIO)
        (best if cheap else costly).entries.append(entry)
        return cheap

    methods = list((QUICK_METHODS if quick else METHODS) if monitor == "kmeans" else METHODS[:1])
    step = QUICK_RUNG if quick else RUNG
    periods = sorted({round(step**rung) for rung in range(math.ceil(math.log(timer.ticks, step)) + 1)}, reverse=True)
    accurate = 0  # The longest period that failed on its cost ratio alone.
    for number, period in enumerate(periods):
        if not methods or (period * COST_REACH < accurate and not best.entries):
            break
        progress(f"periodic {monitor}", number / len(periods))
        for method in list(methods):
            found = len(best.entries)
            if settles(period, method):
                methods.remove(method)
            if len(best.entries) > found and number:
                for finer in _between(period, periods[number - 1]):
                    if settles(finer, method):
                        break
        if costly.entries and not accurate:
            accurate = period
    if not best.entries and not costly.entries and (last_resort := timer.run(1, METHODS[0])):
        costly.entries.append(last_resort)
    return best if best.entries else costly


def _between(shorter: int, longer: int) -> list[int]:
    """Up to three periods between two, the longest first."""
    return sorted({shorter + (longer - shorter) * quarter // 4 for quarter in (1, 2, 3)} - {shorter}, reverse=True)
