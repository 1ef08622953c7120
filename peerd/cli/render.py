"""A peer's answers as text for a terminal. Names that users chose are made printable."""

import math
from collections import defaultdict
from collections.abc import Sequence

from peerd.core.drift.view import DriftStatus
from peerd.core.models.view import KMeansStatus, MeanStatus, ModelStatus
from peerd.core.monitors.threshold import ThresholdStatus
from peerd.runtime.logs import printable
from peerd.runtime.status import SiteList, Status, Tree, TreePeer

MOST_FIELDS = 12  # More columns would not fit a terminal.


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is set to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


def headline(monitor: str, model: ModelStatus) -> str:
    if not model["version"]:
        return f"{monitor}: {model['state']}, no model yet"
    return (
        f"{monitor}: {model['state']}, version {model['version']} ({model['reason']}, {model['built_at']}), "
        f"{_count(model['points'], 'point')} at {_count(model['peers'], 'peer')}, ε {model['epsilon']:.3g}"
    )


def verdict(limit: ThresholdStatus) -> str:
    words = {True: "EXCEEDED", False: "not exceeded", None: "cannot be judged"}[limit["exceeded"]]
    return f"threshold: {limit['threshold']:g}, {words} since {limit['since']}"


def drift_lines(drift: DriftStatus) -> list[str]:
    words, baseline = (
        {True: "DRIFTING", False: "steady", None: "cannot be judged"}[drift["drifting"]],
        drift["baseline"],
    )
    line = f"drift: {words} since {drift['since']}"
    if drift["score"] is not None:
        line += (
            f", score {drift['score']:.3g} against a limit of {drift['limit']:.3g}, {drift['age_seconds']:.0f} s ago"
        )
    return [line, f"baseline: {_count(baseline['points'], 'point')}, made {baseline['made_at']}"]


def site_lines(answer: SiteList) -> list[str]:
    rows = [["peer", "label", "state", "score", "novel", "points", "rejected", "idle", "furthest off"]]
    for site in answer["sites"]:
        novel = "-" if site["novel_share"] is None else f"{site['novel_share']:.0%}"
        counts = f"{site['points']:,}", f"{site['rejected']:,}", f"{site['idle_seconds']:.1f} s"
        field = "".join(f"{each['name']} {each['by']:+.3g}" for each in site["fields"][:1]) or "-"
        rows.append([site["peer"], site["label"] or "-", site["state"], f"{site['score']:.2f}", novel, *counts, field])
    return table(rows)


def centers(status: Status, mean: MeanStatus | None, kmeans: KMeansStatus | None) -> list[str]:
    centroids = kmeans["centroids"] if kmeans else []
    rows = [(str(each["id"]), each["share"], each["radius"], each["center"]) for each in centroids]
    if mean and mean["center"]:
        rows.append(("mean", 1.0, mean["radius"] or 0.0, mean["center"]))
    if not rows:
        return []
    fields, hidden = status["fields"][:MOST_FIELDS], len(status["fields"]) - MOST_FIELDS
    lines = [["id", "share", "radius", *fields]]
    for label, share, radius, center in rows:
        shown = zip(center[:MOST_FIELDS], status["scale"], strict=False)
        values = (_number(value, radius * scale) for value, scale in shown)
        lines.append([label, f"{share:.1%}", f"{radius:.3g}", *values])
    return table(lines) + ([f"and {_count(hidden, 'more field')}, which --json shows"] if hidden > 0 else [])


def status_lines(status: Status) -> list[str]:
    window, ingest, traffic = status["window"], status["ingest"], status["traffic"]
    place = (
        f"under {status['parent']}, {status['depth']} from the root {status['root']}"
        if status["parent"]
        else "the root"
    )
    worst = sorted(ingest["rejected_by_field"].items(), key=lambda item: -item[1])[:3]
    lines = [
        f"{status['name']}: {place}, in a tree of {_count(status['peers'], 'peer')}",
        f"window: {window['points']:,} of {window['capacity']:,} points, idle for {window['idle_seconds']:.1f} s",
        f"ingest: {ingest['accepted']:,} accepted, {ingest['rejected']:,} rejected"
        + "".join(f", {count:,} for {name}" for name, count in worst),
        f"sent: {_count(traffic['messages_sent'], 'message')}, {_count(traffic['heartbeats_sent'], 'heartbeat')}, "
        f"{traffic['bytes_sent']:,} bytes; {traffic['wire_bytes']:,} on the wire, both ways",
        headline("mean", status["mean"]),
    ]
    if status["kmeans"]:
        lines.append(headline("kmeans", status["kmeans"]))
    if status["threshold"]:
        lines.append(verdict(status["threshold"]))
    if drift := status.get("drift"):
        lines += drift_lines(drift)
    lines += [f"hint: {hint}" for hint in status["hints"]]
    grid = centers(status, status["mean"], status["kmeans"])
    return [*map(printable, lines), *([""] if grid else []), *grid]


def tree_lines(tree: Tree) -> list[str]:
    known = {peer["id"] for peer in tree["peers"]}
    children: defaultdict[str | None, list[TreePeer]] = defaultdict(list)
    for peer in tree["peers"]:
        children[peer["parent_id"] if peer["parent_id"] in known else None].append(peer)
    rows = [["peer", "address", "points", "idle"]]
    stack = [(peer, "", "") for peer in children[None]]
    while stack:
        peer, branch, indent = stack.pop()
        rows.append(
            [branch + peer["name"], peer["address"] or "-", f"{peer['points']:,}", f"{peer['idle_seconds']:.1f} s"]
        )
        for index, child in enumerate(reversed(children.pop(peer["id"], []))):
            stack.append((child, indent + ("├─ " if index else "└─ "), indent + ("│  " if index else "   ")))
    return table(rows)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _number(value: float, spread: float) -> str:
    """Four digits, and more where clusters are tight and far from the origin.

    >>> _number(12.34567, 3), _number(1000000000.25, 0.5)
    ('12.35', '1000000000.25')
    """
    digits = 4 if spread else 15
    if abs(value) > spread > 0:
        digits = 3 + math.ceil(math.log10(abs(value) / spread))
    if abs(value) < 1e15:
        digits = max(digits, len(f"{abs(value):.0f}"))  # So that it needs no exponent.
    return f"{value:.{min(digits, 15)}g}"
