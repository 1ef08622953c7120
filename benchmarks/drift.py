"""The drift monitor on real data, in a network on the virtual clock: false flags, delays, sites and bytes.

    python -m benchmarks.drift DATA [embeddings|rooms|stations|covertype|slight|labels ...]

DATA holds the folders `embeddings`, `smart-building`, `beijing` and `covertype`. Windows have the default size.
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


def summary(net):
    events = (event for event in net.site_events() if event["state"] != "usual")
    states = Counter(f"{event['label'] or event['peer']} {event['state']}" for event in events)
    drift, site = net.measure(), net.sites(1)[0]
    furthest = "".join(f" ({field['name']} {field['by']:+.3g})" for field in site["fields"][:1])
    return (
        f"{len(net.raised())} flags; score {drift['score'] / drift['limit']:.1f} limits; "
        f"{drift['fields'][0]['name']} first; site {site['label'] or site['peer']}{furthest}; events: {dict(states)}"
    )


def rooms(data, window=2000):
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
        play(net, first, first + 0.25)
        for host in net.hosts:
            host.events.clear()  # A peer does not know at first that its points come a quarter of an hour apart.
        play(net, first + 0.25, last)
        return net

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


def stations(data):
    table, fields = drift_data.stations(data), list(drift_data.STATION_FIELDS)
    known = [part[fields].to_numpy() for _, part in table[table.day < 730].groupby("station")]
    baseline = baseline_of(known, fields, standardize=True)

    def played(last, field="PRES", by=0, at=()):
        net = Watched(12, fields=tuple(fields), standardize=True, baseline=baseline, k=0)
        part = table[(table.day >= 640) & (table.day < last)]
        part = part.assign(peer=part.groupby("station").ngroup(), week=part.day // 7)
        part.loc[part.peer.isin(at) & (part.day >= 730), field] += by
        for _, week in part.groupby("week"):
            for peer, rows in week.groupby("peer"):
                net.feed(net.hosts[peer], rows[fields].to_numpy())
            net.run(60)
        return summary(net)

    yield "The two years after the baseline", played(1461)
    yield "Station p3 at +40 hPa", played(850, "PRES", 40, [3])
    yield "Station p3 at +20 °C", played(850, "TEMP", 20, [3])
    yield "All at +100 µg of NO2", played(850, "NO2", 100, range(12))


def covertype(data):
    points, shift = drift_data.covertype(data), drift_data.COVERTYPE_SHIFT
    net = Watched(1, dim=points.shape[1], standardize=True, baseline=baseline_of([points[:shift]], standardize=True))
    net.feed(net.hosts[0], points[:2000])
    for end in range(2040, len(points), 40):
        net.feed(net.hosts[0], points[end - 40 : end])
        net.run(40)
        if net.raised():
            break
    yield "The baseline's own rows, and then the rest", f"the first flag at row {end:,}; the shift is at {shift:,}"


def slight(data, peers=40):
    """A shift that all windows together show at about 1.5 times the limit, and no single one. Streams never pause."""
    net = Watched(peers, dim=3, k=0)

    def shifted(by):
        return lambda _, count: net.rng.normal([by, 0, 0], size=(count, 3))

    net.fill(shifted(0))
    net.order(baseline_of([shifted(0)(0, 4000 * peers)]))
    for case, by, flag in (("begins", 0.04, True), ("ends", 0, False)) * 2:
        net.stream(shifted(0.04 - by), 24, 4 * STEP_SECONDS, steps=4)
        windows = 0
        while net.flags() != {flag} and windows < STEADY_WINDOWS:
            net.stream(shifted(by), 1, 4 * STEP_SECONDS, steps=4)
            windows += 1
        yield f"A shift of 0.04 deviations at {peers} peers {case}", f"the flag follows after {windows} windows"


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
    parts = {part.__name__: part for part in (embeddings, rooms, stations, covertype, slight, labels)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        tables.titled(name, ("Case", "Result"), parts[name](arguments.data))
