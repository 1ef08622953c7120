"""The drift monitor on real data, in a network on the virtual clock: false flags, delays, sites and bytes.

    python -m benchmarks.drift DATA [embeddings|rooms|labels ...]

DATA holds the folders `embeddings` and `smart-building`.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import drift_data, tables
from peerd.core import inputs
from peerd.core.drift.questions import ExamplesQuestion
from peerd.numerics.sources import Report
from peerd.sim.meter import Meter
from tests.core.drift.support import Watched, baseline_of

STEADY_WINDOWS = 200
STEP_SECONDS = 125.0  # A sixteenth of a window, at a point a second.


def metered(net):
    """A counter of the bytes on the wire from now on, by kind of message."""
    meter = Meter(1)
    net.on_send = lambda host, send, size: meter.count(send.link, send.message, size, net.now)
    return meter.packets.bytes


def added(spent):
    """The monitor's bytes over all others. It leaves out the heartbeats that its messages replace."""
    own = sum(size for kind, size in spent.items() if kind.startswith("drift"))
    return f"{own / (spent.total() - own):+.1%} bytes"


def embeddings(data, k=0):
    """With no k-means the run is quicker, and there are fewer other bytes beside the monitor's."""
    topics, rng = drift_data.topics(data), np.random.default_rng(0)

    def mixed(topic="usual", shares=(0,) * 6):
        def draw(peer, count):
            new = rng.random(count) < shares[peer]
            points = topics["usual"][rng.integers(len(topics["usual"]), size=count)]
            points[new] = topics[topic][rng.integers(len(topics[topic]), size=new.sum())]
            return points, np.where(new, np.char.add(topic, rng.integers(1 << 40, size=count).astype(str)), "").tolist()

        return draw

    net = Watched(6, dim=384, k=k)
    net.order(baseline_of([mixed()(0, 2000)[0] for _ in range(6)]))
    net.stream(mixed(), 1 / 8, STEP_SECONDS / 32, steps=512)
    net.stream(mixed(), 1, STEP_SECONDS)
    net.run(3600)
    for index in range(6, 9):
        net.kill(net.hosts[-1])
        net.stream(mixed(), 0.5, STEP_SECONDS)
        net.add(replace(net.hosts[-1].node.settings, name=f"p{index}", address=f"p{index}:1"))
        net.stream(mixed(), 1, STEP_SECONDS)
    yield "A cold start, a quiet hour, and three replicas replaced", f"{len(net.raised())} flags"
    spent = metered(net)
    net.stream(mixed(), STEADY_WINDOWS, STEP_SECONDS)
    yield f"{STEADY_WINDOWS} steady windows", f"{len(net.raised())} flags; {added(spent)}"

    everywhere, at_one = (0.05,) * 6, (0, 0, 0, 0.3, 0, 0)
    changes = [(topic, shares) for topic in ("object", "substance") for shares in (everywhere, at_one)]
    for topic, shares in [*changes, ("group", (0.25,) * 6), ("group", (0, 0, 0, 0.7, 0.7, 0))]:
        began, before = net.now, len(net.raised())
        net.stream(mixed(topic, shares), 2, STEP_SECONDS)
        delay = [f"a flag after {(time - began) / STEP_SECONDS / 16:.2f} windows" for time in net.raised()[before:]]
        net.measure()
        labels = [each.label for each in net.ask(net.hosts[0], ExamplesQuestion(None, 20, False)).examples]
        first = ", ".join(site["peer"] for site in net.sites(2))
        yield (
            f"`{topic}` added in {shares}",
            f"{', '.join(delay) or 'no flag'}; {first} first; {sum(map(bool, labels))} of 20 novel examples",
        )
        net.stream(mixed(), 2, STEP_SECONDS)
        assert net.flags() == {False}


def rooms(data, window=14_400):
    table, fields = drift_data.rooms(data), list(drift_data.ROOM_FIELDS)
    known = [part[fields].to_numpy() for _, part in table[table.day < 5].groupby("room")]
    baseline = baseline_of(known, fields, labelled=True, standardize=True)

    def play(net, first, last, warmer=(), broken=None):
        part = table[(table.day >= first) & (table.day < last)].copy()
        for prefix, by in dict(warmer).items():
            part.loc[part.room.str.startswith(prefix), "temperature"] += by
        for _, step in part.groupby((part.day * 96).astype(int)):
            for floor, rows in step.groupby("floor"):
                good, bad = rows[rows.room != broken], [Report(broken, True, "humidity")] * sum(rows.room == broken)
                net.tell(net.hosts[int(floor) - 4], inputs.Points(good[fields].to_numpy(), list(good.room), bad))
            net.run(900)

    def started(first=4, last=5):
        net = Watched(4, fields=tuple(fields), window=window, standardize=True, baseline=baseline)
        play(net, first, last)
        return net

    def summary(net):
        states = Counter(
            f"{event['label']} {event['state']}" for event in net.site_events() if event["state"] != "usual"
        )
        drift, site = net.measure(), net.sites(1)[0]
        return (
            f"{len(net.raised())} flags; score {drift['score'] / drift['limit']:.1f} limits; "
            f"{drift['fields'][0]['name']} first; site {site['label']} {site['fields'][:1]}; events: {dict(states)}"
        )

    net = started()
    spent = metered(net)
    play(net, 5, 8)
    yield "The days after the baseline", f"{summary(net)}; {added(spent)}"
    for case, changes in (
        ("Floor 6 at +8 °C", {"warmer": {"6": 8}}),
        ("Floors 5 and 6 at +8 and −8 °C", {"warmer": {"5": 8, "6": -8}}),
        ("Room 621 at +4 °C", {"warmer": {"621": 4}}),
        ("Room 722 rejected", {"broken": "722"}),
    ):
        play(net := started(), 5, 6.5, **changes)
        yield case, summary(net)
    yield "The days on which room 511 stops", summary(started(first=1, last=4))


def labels(data):
    rng = np.random.default_rng(0)
    net = Watched(100, window=3000, k=0)
    for host in net.hosts:
        names = [f"{host.name}-{row % 100}" for row in range(3000)]
        points = rng.normal(size=(3000, 2)) + 9 * (np.array(names) == "p77-7")[:, None]
        net.tell(host, inputs.Points(points, names))
    for case in ("with no baseline", "with one"):
        net.settle()
        spent, first = metered(net), net.sites()[0]["label"]
        yield (
            f"`/sites` on 10,000 labels at 100 peers, {case}",
            f"{spent.total() / 99:,.0f} bytes a link; {first} first",
        )
        net.order(baseline_of([rng.normal(size=(9000, 2))]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (embeddings, rooms, labels)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        tables.titled(name, ("Case", "Result"), parts[name](arguments.data))
