import numpy as np

from peerd.calibrate import cost
from peerd.core.settings import Settings
from peerd.model import Parameters


def test_further_peers_read_only_the_replayed_rows_of_a_sample_from_other_starts(monkeypatch):
    replayed, replay = [], cost.replay
    monkeypatch.setattr(cost, "REPLAYED_ROWS", 400)
    monkeypatch.setattr(cost, "replay", lambda scenario, watch: replayed.append(scenario) or replay(scenario))
    sample = np.arange(100_000.0)[:, None]
    found = cost.monthly([sample], 4, Settings(fields=("x",), window=10, parameters=Parameters(k=0)), rate=1)
    streams = replayed[0].workload.streams
    assert (found.peers, [stream[0, 0] for stream in streams]) == (4, [0, 25_000, 50_000, 75_000])
    assert [(len(stream), stream.base) for stream in streams] == [(110, None)] * 4
