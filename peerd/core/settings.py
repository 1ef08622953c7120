"""What a node needs to know, already checked. Durations are seconds."""

from dataclasses import dataclass, field

from peerd.core.drift.baseline import Baseline
from peerd.model import Parameters


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str = "peer"
    cluster: str = "peerd"
    fields: tuple[str, ...]
    scale: tuple[float, ...] | None = None  # None: 1 for each field, or with `parameters.standardize` as measured.
    normalize: bool = False

    parameters: Parameters = field(default_factory=Parameters)
    window: int = 2000
    max_age: float | None = None
    tau: float = 1.0
    bucket: float = 0.1
    sample: int | None = None  # None: by k.
    refine: int = 4
    refresh: float | None = None  # None: auto. 0: never.
    threshold: float | None = None
    reference: tuple[float, ...] | None = None  # In the user's units. None: the origin.
    baseline: Baseline | None = None
    drift_limit: float | None = None  # None: from the baseline.

    # "HOST:PORT"; ":PORT" for whichever host a neighbour sees this peer at; None if it cannot be dialled.
    address: str | None = None
    join: tuple[str, ...] = ()
    parent: str | None = None
    tier: int = 100
    fanout: int = 8
    heartbeat: float | None = None  # None: auto.
    expect_peers: int | None = None
    transient: bool = False  # It comes and goes by design, so no peer expects it or misses it.
    channels: tuple[int, ...] = ()  # Digests of the addresses that this peer can send notices to.

    @property
    def dim(self) -> int:
        return len(self.fields)

    @property
    def divisors(self) -> tuple[float, ...]:
        return self.scale or (1.0,) * self.dim

    @property
    def patience(self) -> float:
        """How long to let the tree and the data settle before a first answer, however long τ is."""
        return min(self.tau, 1.0)
