"""The node's events as plain data, each with a `type` and a `message` for people."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from peerd.core.events import Event, ModelInstalled, NeighbourJoined, NeighbourLeft, Refused, ThresholdChanged
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.runtime.status import timestamp

Notice = dict[str, Any]

MOVERS = 5  # Clusters and fields named in a model's event.


def no_link(event: Refused) -> str:
    return f"no link with {event.peer}: {event.reason}"


def describe(event: Event, fields: Sequence[str], scale: Floats) -> Notice:
    match event:
        case ModelInstalled():
            return _describe_model(event, fields, scale)
        case ThresholdChanged(exceeded):
            verdict = {True: "is exceeded", False: "is not exceeded", None: "cannot be judged"}[exceeded]
            return {"type": "threshold", "message": f"the threshold {verdict}", "exceeded": exceeded}
        case NeighbourJoined(name, role):
            return {"type": "joined", "message": f"{role} {name} joined", "name": name, "role": role}
        case NeighbourLeft(name, role, reason):
            message = f"{role} {name} left: {reason}"
            return {"type": "left", "message": message, "name": name, "role": role, "reason": reason}
        case Refused(peer, reason):
            return {"type": "refused", "message": no_link(event), "peer": peer, "reason": reason}


def _describe_model(event: ModelInstalled, fields: Sequence[str], scale: Floats) -> Notice:
    model, previous = event.model, event.previous
    message = f"{event.monitor} model {model.version} ({model.reason}): points {model.points}, peers {model.peers}"
    changes = _changes(model, previous or model, fields, scale)
    if previous and model.misfit:
        message += f"; the last was {model.misfit / previous.epsilon:.2g} ε off"
    if changes["fields"]:
        message += "; moved most: " + ", ".join(field["name"] for field in changes["fields"][:3])
    return {
        "type": "model",
        "message": message,
        "monitor": event.monitor,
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


def _changes(model: Model, previous: Model, fields: Sequence[str], scale: Floats) -> Notice:
    """A centroid moved from the one that had its id or, if its id is new, from the nearest."""
    rows = {number: row for row, number in enumerate(previous.ids)}
    origins = np.array([rows.get(number, -1) for number in model.ids])
    if (new := origins < 0).any():
        origins[new] = Centroids(previous.centers).nearest(model.centers[new])[0]
    squares = np.square(model.centers - previous.centers[origins])
    by_cluster, by_field = np.sqrt(squares.sum(axis=1)), np.sqrt(model.shares @ squares)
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
