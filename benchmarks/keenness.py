"""The smallest change that peerd's drift score catches, beside a central kernel test (MMD) on the same points.

    python -m benchmarks.keenness DATA

Both know the same 12,000 usual points, and judge 2,000 new ones. Each has its threshold set for 1% false alarms.
A size is the share of changed points that is caught four times in five. MMD has a Gaussian kernel whose width is the
median distance. Points are drawn from a pool, so that one kernel matrix serves every trial.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import drift_data, tables
from peerd.core.drift.score import Scorer
from peerd.numerics.scales import spreads
from tests.core.drift.support import baseline_of

KNOWN, JUDGED, POOL = 12_000, 2000, 3500
NULL_TRIALS, TRIALS = 1000, 100
FALSE_ALARMS, POWER = 0.01, 0.8
SHARES = np.geomspace(0.002, 0.9, 25)


class Peerd:
    def __init__(self, pool, counts, rng):
        known = rng.permutation(np.repeat(pool, counts, axis=0))
        self._scorer = Scorer(baseline_of([known]))

    def over(self, pool):
        scorer = self._scorer
        each = scorer.of(scorer.features.sums(pool, len(pool))[:, 0])[:, :-1]
        return lambda counts: np.array([scorer.scores(row, JUDGED).max() for row in counts @ each / JUDGED])


class Mmd:
    def __init__(self, pool, counts, rng):
        self._known = counts / KNOWN
        self._width = np.median(squares(pool[:1000]))

    def over(self, pool):
        kernel = np.exp(-squares(pool) / (2 * self._width))
        known = np.pad(self._known, (0, len(pool) - len(self._known)))

        def statistic(counts):
            difference = (counts / JUDGED - known).astype(np.float32)
            return np.vecdot(difference @ kernel, difference)

        return statistic


def squares(points):
    points = (points - np.median(points, axis=0)).astype(np.float32)
    norms = np.vecdot(points, points)
    return np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)


def draws(rng, usual, changed, share, trials):
    odds = np.concatenate([np.full(usual, (1 - share) / usual), np.full(changed, share / max(changed, 1))])
    return rng.multinomial(JUDGED, odds, trials)


def sizes(kind, pool, changes):
    """For each set of changed points, the least share of them that this test catches."""
    rng = np.random.default_rng(0)
    test = kind(pool, rng.multinomial(KNOWN, np.full(len(pool), 1 / len(pool))), rng)
    threshold = np.quantile(test.over(pool)(draws(rng, len(pool), 0, 0, NULL_TRIALS)), 1 - FALSE_ALARMS)
    for changed in changes:
        statistic, powers = test.over(np.concatenate([pool, changed])), [0]
        while powers[-1] < POWER and len(powers) <= len(SHARES):
            found = statistic(draws(rng, len(pool), len(changed), SHARES[len(powers) - 1], TRIALS))
            powers.append(np.mean(found > threshold))
        yield (
            np.interp(POWER, powers[-2:], [0, *SHARES][len(powers) - 2 : len(powers)])
            if powers[-1] >= POWER
            else np.inf
        )


def shifts(pool, fields):
    deviations = np.eye(pool.shape[1]) * spreads(pool)
    changes = ((name, by, pool[:1000] + by * deviations[field]) for by in (3, 1) for field, name in fields.items())
    return {f"`{name}` off by {by} deviation{'s' * (by > 1)}": points for name, by, points in changes}


def cases(data):
    rng, topics = np.random.default_rng(0), drift_data.topics(data)
    pool = rng.permutation(topics["usual"])
    new = {f"A new topic, `{name}`": topics[name] for name in ("object", "substance", "time")}
    yield "embeddings", pool, new | shifts(pool, {0: "x0", 100: "x100"})

    rooms, fields = drift_data.rooms(data), list(drift_data.ROOM_FIELDS)
    scale = spreads(rooms[fields].sample(20_000, random_state=0).to_numpy())
    pool, bright = (
        part[fields].sample(size, random_state=0).to_numpy() / scale
        for part, size in ((rooms[rooms.room != "668"], POOL), (rooms[rooms.room == "668"], 700))
    )
    yield "rooms", pool, {"A new kind of room, 668": bright} | shifts(pool, dict(enumerate(fields)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    tables.table("Data", "Change", "peerd", "MMD", "Ratio")
    for name, pool, changes in cases(parser.parse_args().data):
        found = (list(sizes(kind, pool, changes.values())) for kind in (Peerd, Mmd))
        for change, own, rival in zip(changes, *found, strict=True):
            missed = own / rival > (1 if "new" in change else 1.5)
            tables.row(name, change, f"{own:.1%}", f"{rival:.1%}", tables.bold(f"{own / rival:.2f}", missed))
