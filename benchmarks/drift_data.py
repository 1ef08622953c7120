"""The data that the drift benchmarks use."""

import numpy as np
import pandas as pd

USUAL_TOPICS = "artifact", "communication", "group", "person", "state"
ROOM_FIELDS = "co2", "humidity", "light", "pir", "temperature"
STATION_FIELDS = "PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"
COVERTYPE_SHIFT = 15_120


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


def stations(data):
    """Beijing's complete readings in the order of time, with their `station` and the `day` since the first."""
    table = pd.concat(pd.read_csv(path).dropna(subset=STATION_FIELDS) for path in sorted((data / "beijing").glob("*")))
    return table.assign(day=(table.No - 1) / 24).sort_values("day", kind="stable")


def covertype(data):
    """The map cells in the file's order. Four of their seven classes end at `COVERTYPE_SHIFT`."""
    return np.loadtxt(data / "covertype" / "covtype.20k.data.gz", delimiter=",")[:, :-1]
