"""How well each model has fitted lately, and which fields have moved. None of it outlasts the process.

Misfits are in units of the ε that held at the time. One is kept only when it differs from the last, so an idle peer
adds nothing.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from peerd import limits
from peerd.core.events import Event
from peerd.core.models.events import ModelInstalled
from peerd.core.snapshot import Snapshot
from peerd.model import Model
from peerd.numerics.scales import scaled
from peerd.runtime.driver import Driver

STEP_SECONDS = 1.0
ANCHOR_SECONDS = 86400.0  # Fields are ranked by how far the mean has moved in about this long.


class History:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._misfits: dict[str, deque[tuple[float, float]]] = defaultdict(_recent)
        self._rebuilds: dict[str, deque[tuple[float, int, str]]] = defaultdict(_recent)
        self._anchor: Model | None = None  # An earlier mean.

    async def keep(self, driver: Driver) -> None:
        while driver.running:
            snapshot = driver.snapshot()
            for monitor, view in (("mean", snapshot.mean), ("kmeans", snapshot.kmeans)):
                if view and view.model:
                    misfits, misfit = self._misfits[monitor], round(float(view.misfit / view.model.epsilon), 3)
                    if not misfits or misfits[-1][1] != misfit:
                        misfits.append((time.monotonic(), misfit))
            await asyncio.sleep(STEP_SECONDS)

    def note(self, event: Event) -> None:
        if isinstance(event, ModelInstalled):
            model, previous = event.model, event.previous
            self._rebuilds[event.monitor].append((time.monotonic(), model.version, model.reason))
            anchor = self._anchor
            # A mean of far fewer points differs from the present one by chance.
            outdated = (
                anchor
                and previous
                and (previous.points >= 2 * anchor.points or previous.built_at > anchor.built_at + ANCHOR_SECONDS)
            )
            if event.monitor == "mean" and (outdated or not anchor):
                self._anchor = previous

    def leading_fields(self, snapshot: Snapshot, fields: Sequence[str]) -> list[int]:
        """The places of all fields. Those that have drifted most come first, or with no baseline those that moved."""
        if snapshot.drift and (scored := snapshot.drift.details()["fields"]):
            places = {name: at for at, name in enumerate(fields)}
            return [places[field["name"]] for field in scored]
        if not (self._anchor and (mean := snapshot.mean.model)):
            return list(range(len(fields)))
        moved = np.abs(scaled(mean.positions - self._anchor.positions, mean.scale)[0])
        return [int(at) for at in np.argsort(-moved, kind="stable")]

    def last(self, seconds: float) -> dict[str, Any]:
        """Each entry opens with its age. The misfits begin with the one that held when the period began."""
        now = time.monotonic()
        result: dict[str, Any] = {"uptime": now - self._began}
        for monitor in ("mean", "kmeans"):
            misfits = [(round(now - when, 2), misfit) for when, misfit in self._misfits[monitor]]
            rebuilds = [
                (round(now - when, 2), *rest) for when, *rest in self._rebuilds[monitor] if now - when <= seconds
            ]
            older = sum(age > seconds for age, _ in misfits)
            result[monitor] = {"misfits": misfits[max(older - 1, 0) :], "rebuilds": rebuilds}
        return result


def _recent() -> deque[Any]:
    return deque(maxlen=limits.MAX_HISTORY)
