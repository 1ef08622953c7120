"""The metrics that say what the data looks like. However many fields, clusters and sites there are, they stay few."""

from collections import Counter
from collections.abc import Iterator

from peerd import limits
from peerd.core.news.messages import State
from peerd.core.snapshot import Measure, Snapshot
from peerd.runtime import drift
from peerd.runtime.service import Service

TROUBLES: tuple[State, ...] = "unusual", "rejecting", "silent", "gone"
MEANINGS = {
    "mean": "The mean of a field, in its own units.",
    "cluster_share": "A cluster's share of the points.",
    "cluster_center": "A centroid's value of a field, in its own units.",
    "drift_field_score": "A field's drift score.",
    "drift_cluster_share": "The present share of a cluster of the baseline.",
    "site_score": "How far one of this peer's most unusual sites stands out. 1 is unusual.",
    "site_offset": "How far that site is off in the field that is furthest off, in its own units.",
    "sites": "This peer's sites that are in trouble.",
}

Sample = tuple[str, float | None, dict[str, str]]


def measures(service: Service, snapshot: Snapshot) -> Iterator[Measure]:
    for name, meaning in MEANINGS.items():
        yield Measure(name, meaning, None)  # So that each is described, even while it has no sample.
    for name, value, labels in (*_models(service, snapshot), *_drift(snapshot), *_sites(service)):
        yield Measure(name, MEANINGS[name], value, labels)


def _models(service: Service, snapshot: Snapshot) -> Iterator[Sample]:
    chosen = sorted(service.history.leading_fields(snapshot, service.settings.fields)[: limits.MAX_METRIC_FIELDS])
    fields = {at: service.settings.fields[at] for at in chosen}
    if mean := snapshot.mean.model:
        center = mean.positions[0]
        yield from (("mean", center[at], {"field": name}) for at, name in fields.items())
    if model := snapshot.kmeans and snapshot.kmeans.model:
        centers = model.positions
        for row in (-model.shares).argsort(kind="stable")[: limits.MAX_METRIC_CLUSTERS]:
            labels = {"id": str(model.ids[row])}
            yield "cluster_share", model.shares[row], labels
            yield from (("cluster_center", centers[row, at], labels | {"field": name}) for at, name in fields.items())


def _drift(snapshot: Snapshot) -> Iterator[Sample]:
    if snapshot.drift:
        details = snapshot.drift.details()
        for field in details["fields"][: limits.MAX_METRIC_FIELDS]:
            yield "drift_field_score", field["score"], {"field": field["name"]}
        for cluster in details["clusters"][: limits.MAX_METRIC_CLUSTERS]:
            yield "drift_cluster_share", cluster["share"], {"id": str(cluster["id"])}


def _sites(service: Service) -> Iterator[Sample]:
    for site in drift.own_sites(service, limits.MAX_METRIC_SITES):
        labels = {"label": site["label"] or ""}
        yield "site_score", site["score"], labels
        yield from (("site_offset", field["by"], labels | {"field": field["name"]}) for field in site["fields"][:1])
    states = Counter(posting.state for posting in service.driver.node.board.own.values())
    yield from (("sites", states[state], {"state": str(state)}) for state in TROUBLES)
