"""The smallest change that is seen four times in five, with the default limit and windows of 2,000 points.

    python -m benchmarks.smallest DATA

A change fills the windows that it touches. It is seen if the score is over the limit, or the site is `unusual`.
A shift is in one field, in that field's deviations in the baseline; a range runs from the median field or topic to
the one that is hardest to see.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import drift_data, tables
from peerd.core.drift.score import Scorer
from peerd.core.drift.yardsticks import AgainstBaseline
from peerd.core.drift.zone import Reading
from tests.core.drift.support import baseline_of, stack

WINDOW, PEERS, TRIALS, POWER = 2000, 6, 30, 0.8
MOST_DEVIATIONS = 100.0


class Judge:
    """A trial is the points of each site at one moment. The first site is the one that changes alone."""

    def __init__(self, baseline, labelled=False):
        self.scorer, self._labelled = Scorer(baseline), labelled

    def sums(self, points):
        return self.scorer.of(self.scorer.features.total(points)[0])

    def reading(self, sums):
        return Reading(self.scorer, sums[:-1] / sums[-1], int(sums[-1]), None)

    def is_unusual(self, points, rest):
        yardstick = AgainstBaseline(self.scorer, self.reading(rest + self.sums(points)))
        return yardstick.looks(stack(points[None], self._labelled))[0].score >= 1

    def smallest(self, trials, change, most):
        """For a flag with all sites changed, a flag with one, and that one's state."""
        alone = [(sites[0], self.sums(np.concatenate(sites[1:]))) for sites in trials]
        tests = (
            lambda size: [self.reading(self.sums(change(np.concatenate(sites), size))).drifting for sites in trials],
            lambda size: [self.reading(rest + self.sums(change(own, size))).drifting for own, rest in alone],
            lambda size: [self.is_unusual(change(own, size), rest) for own, rest in alone],
        )
        return [least(test, most) for test in tests]


def least(seen, most):
    """By bisection, to within 3%."""
    low, high = most / 2000, most
    if np.mean(seen(high)) < POWER:
        return np.inf
    while high > 1.03 * low:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if np.mean(seen(middle)) >= POWER else (middle, high)
    return high


def shifts(judge, trials, fields):
    steps = np.diag(judge.scorer.features.spreads)
    found = [judge.smallest(trials, lambda points, by, f=f: points + by * steps[f], MOST_DEVIATIONS) for f in fields]
    return spans(found, "{:.2g}")


def spans(found, form):
    ends = zip(np.median(found, axis=0), np.max(found, axis=0), strict=True)
    return [" to ".join(dict.fromkeys(form.format(end) if end < np.inf else "never" for end in each)) for each in ends]


def recorded(table, fields, site, peer, known_days, rng):
    """The baseline is of the first days, and the trials are the windows at moments after them."""
    known = [part[fields].to_numpy() for _, part in table[table.day < known_days].groupby(site)]
    trials = []
    for day in np.linspace(known_days, table.day.max(), TRIALS + 2)[1:-1]:
        windows = table[table.day < day].groupby(peer).tail(WINDOW)
        sites = [part[fields].to_numpy() for _, part in windows.groupby(site)]
        trials.append([sites[row] for row in rng.permutation(len(sites))])
    return shifts(Judge(baseline_of(known, fields, True, standardize=True), True), trials, range(len(fields)))


def rows(data):
    rng = np.random.default_rng(0)
    judge = Judge(baseline_of(list(rng.normal(size=(PEERS, WINDOW, 5)))))
    yield "Steady noise, 5 fields, 6 peers", *shifts(judge, rng.normal(size=(TRIALS, PEERS, WINDOW, 5)), [0])
    rooms, stations = drift_data.rooms(data), drift_data.stations(data)
    yield "45 rooms at 4 peers, after 5 days", *recorded(rooms, list(drift_data.ROOM_FIELDS), "room", "floor", 5, rng)
    fields = list(drift_data.STATION_FIELDS)
    yield "12 stations, after 2 years", *recorded(stations, fields, "station", "station", 730, rng)

    topics = drift_data.topics(data)

    def mixed_with(topic):
        def change(points, share):
            new = round(share * len(points))
            return np.concatenate([rng.choice(topics[topic], new), points[new:]])

        return change

    trials = rng.choice(topics["usual"], (TRIALS // 3, PEERS, WINDOW))
    for known in (PEERS * WINDOW, WINDOW):
        judge = Judge(baseline_of(np.split(rng.choice(topics["usual"], known), known // WINDOW)))
        found = [judge.smallest(trials, mixed_with(topic), 1.0) for topic in ("object", "substance", "time")]
        yield f"A new topic's share, 6 peers, a baseline of {known:,}", *spans(found, "{:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    tables.table("Data", "Flag: change at all sites", "Flag: change at one", "That site is `unusual`")
    for row in rows(parser.parse_args().data):
        tables.row(*row)
