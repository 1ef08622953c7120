"""The event of a new model, which says what has changed since the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peerd.core.events import Event
from peerd.core.snapshot import timestamp
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import divisors_of

MOVERS = 5  # Clusters and fields named in the event.


@dataclass(frozen=True, slots=True)
class ModelInstalled(Event):
    monitor: str
    model: Model
    previous: Model | None

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        model, previous = self.model, self.previous
        message = f"{self.monitor} model {model.version} ({model.reason}): points {model.points}, peers {model.peers}"
        changes = _changes(model, previous.rescaled(model.scale) if previous else model, fields)
        if previous and model.misfit:
            message += f"; the last was {float(f'{model.misfit / previous.epsilon:.2g}'):g} ε off"
        if changes["fields"]:
            message += "; moved most: " + ", ".join(field["name"] for field in changes["fields"][:3])
        for key, label in (("added", "new clusters"), ("removed", "gone")):
            if ids := changes[key]:
                more = f" and {len(ids) - MOVERS} more" if len(ids) > MOVERS else ""
                message += f"; {label}: {', '.join(map(str, ids[:MOVERS]))}{more}"
        return {
            "type": "model",
            "message": message,
            "monitor": self.monitor,
            "version": model.version,
            "reason": model.reason,
            "built_at": timestamp(model.built_at),
            "peers": model.peers,
            "points": model.points,
            "epsilon": float(model.epsilon),
            "misfit": float(model.misfit),
            "previous_epsilon": float(previous.epsilon) if previous else None,
            **changes,
        }


def _changes(model: Model, previous: Model, fields: Sequence[str]) -> dict[str, Any]:
    """A centroid moved from the one that had its id or, if its id is new, from the nearest."""
    rows = {number: row for row, number in enumerate(previous.ids)}
    origins = np.array([rows.get(number, -1) for number in model.ids])
    if (new := origins < 0).any():
        origins[new] = Centroids(previous.centers).nearest(model.centers[new])[0]
    squares = np.square(model.centers - previous.centers[origins])
    by_cluster, by_field = np.sqrt(squares.sum(axis=1)), np.sqrt(model.shares @ squares)
    scale = divisors_of(model.scale, len(fields))
    return {
        "clusters": [{"id": model.ids[row], "moved": float(by_cluster[row])} for row in _largest(by_cluster)],
        "fields": [
            {"name": fields[at], "moved": float(by_field[at]), "by": float(by_field[at] * scale[at])}
            for at in _largest(by_field)
        ],
        "added": sorted(set(model.ids) - set(previous.ids)),
        "removed": sorted(set(previous.ids) - set(model.ids)),
    }


def _largest(values: Floats) -> list[int]:
    return [int(at) for at in np.argsort(-values)[:MOVERS] if values[at] > 0]
