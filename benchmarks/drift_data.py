"""The two kinds of data that the drift benchmarks use."""

import numpy as np
import pandas as pd

USUAL_TOPICS = "artifact", "communication", "group", "person", "state"
ROOM_FIELDS = "co2", "humidity", "light", "pir", "temperature"


def topics(data):
    """Each topic's embeddings, and under "usual" those of the five that overlap."""
    found = {path.stem: np.load(path).astype(np.float32) for path in (data / "embeddings").glob("*.npy")}
    return found | {"usual": np.concatenate([found[name] for name in USUAL_TOPICS])}


def rooms(data):
    """All readings in the order of time, with their `room`, their `floor`, and the `day` since the first."""
    paths = sorted((data / "smart-building").glob("room-*"))
    table = pd.concat(pd.read_csv(path, parse_dates=["timestamp"]).assign(room=path.name[5:8]) for path in paths)
    table = table.sort_values("timestamp", kind="stable")
    return table.assign(floor=table.room.str[0], day=(table.timestamp - table.timestamp.min()) / pd.Timedelta(days=1))
