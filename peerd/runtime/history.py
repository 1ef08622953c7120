"""How well each model has fitted lately, for the dashboard. Misfits are in units of the ε that held at the time.

A misfit is kept only when it differs from the last, so an idle peer adds nothing.
"""

import asyncio
import time
from collections import defaultdict, deque
from typing import Any

from peerd import limits
from peerd.core.events import Event
from peerd.core.models.events import ModelInstalled
from peerd.runtime.driver import Driver

STEP_SECONDS = 1.0


class History:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._misfits: dict[str, deque[tuple[float, float]]] = defaultdict(_recent)
        self._rebuilds: dict[str, deque[tuple[float, int, str, float | None]]] = defaultdict(_recent)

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
            misfit = float(model.misfit / previous.epsilon) if previous and model.misfit else None
            self._rebuilds[event.monitor].append((time.monotonic(), model.version, model.reason, misfit))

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
