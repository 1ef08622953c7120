"""What peerd is compared with. Each rival has the same data, tree, codec and framing, and is taken at its best."""

from peerd.sim.figures import Run
from peerd.sim.rivals.best import Best, Progress, silent
from peerd.sim.rivals.central import central
from peerd.sim.rivals.paper import paper
from peerd.sim.rivals.periodic import LEAST_COST_RATIO, LEAST_ERROR, periodic
from peerd.sim.scenario import Scenario

__all__ = ["LEAST_COST_RATIO", "LEAST_ERROR", "Comparison", "central", "compare", "paper", "periodic"]

Comparison = dict[str, dict[str, Best]]  # By rival, then by monitor.


def compare(scenario: Scenario, run: Run, progress: Progress = silent) -> Comparison:
    """`run` is peerd's own, which sets the error that periodic recomputation may have."""
    return {
        "paper": paper(scenario, progress),
        "periodic": {
            name: periodic(scenario, name, own.out_of_tolerance, own.cost_ratio, progress)
            for name, own in run.models.items()
        },
        "central": {name: central(scenario, name) for name in run.models},
    }
