"""All that the runs of one comparison share: the data, the settings, the network and the truth."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from peerd.core.settings import Settings
from peerd.errors import ConfigError
from peerd.model import Parameters
from peerd.numerics import Floats
from peerd.sim.truth import Truth
from peerd.sim.workloads import Workload

Shape = Literal["formed", "internet", "star", "line"]


@dataclass(frozen=True, eq=False)
class Scenario:
    workload: Workload
    settings: Settings
    rate: float = 1.0  # Rows a second at each peer.
    delay: float = 0.25  # One way, on every link.
    tree: Shape = "formed"
    seed: int = 0
    bandwidth: float = math.inf  # Bits a second, each way on every link.

    @classmethod
    def of(cls, workload: Workload, **options: Any) -> "Scenario":
        """`options` are any of this class's fields and of the settings, over those that the workload was made for."""
        own = {name: options.pop(name) for name in ("rate", "delay", "tree", "seed", "bandwidth") if name in options}
        settings = Settings(fields=tuple(f"x{i}" for i in range(workload.dim)))
        return cls(workload, changed(settings, **{**workload.settings, **options}), **own)

    @property
    def peers(self) -> int:
        return len(self.workload.streams)

    @cached_property
    def truth(self) -> Truth:
        truth = Truth.of(self.workload.streams, self.settings, self.rate)
        if truth.counted_ticks <= 0:
            raise ConfigError(
                f"the longest stream has {truth.ticks} rows, and counting starts once {truth.start} fill the window. "
                "Use a smaller --window, or more rows."
            )
        return truth

    @cached_property
    def phases(self) -> Floats:
        """When in each tick a peer reads its row, as a share of the tick: no two sites have their clocks in step."""
        grain = 1 << 20  # Binary fractions add up without rounding.
        return np.random.default_rng([self.seed, 1]).integers(1, grain, self.peers) / grain

    @property
    def seconds(self) -> float:
        """The time that counts."""
        return self.truth.counted_ticks / self.rate


def changed(settings: Settings, **changes: Any) -> Settings:
    """Like `dataclasses.replace`, but it also takes the fields of `parameters`."""
    parameters = {name: changes.pop(name) for name in Parameters.__struct_fields__ if name in changes}
    return dataclasses.replace(settings, parameters=replace(settings.parameters, **parameters), **changes)


def modelled(settings: Settings) -> tuple[str, ...]:
    """The monitors that have a model."""
    return ("mean", "kmeans") if settings.parameters.k else ("mean",)
