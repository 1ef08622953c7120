"""`/metrics`: a peer's state in Prometheus's terms, read afresh at each scrape."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from peerd import limits
from peerd.core.models.view import ModelView
from peerd.core.snapshot import Measure
from peerd.model import Reason
from peerd.runtime.http import data_metrics
from peerd.runtime.service import Service

Series = Mapping[tuple[str, ...], float]

SCRAPE_SECONDS = 5.0  # That another thread waits for the event loop.


def exposition(service: Service) -> bytes:
    registry = CollectorRegistry()
    registry.register(PeerCollector(service))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def metric(name: str, meaning: str, values: float | Series | None, *labels: str) -> Metric:
    """A counter if the name says so, else a gauge. What is not known has no sample, so it never reads as 0."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"peerd_{name}", meaning, labels=labels)
    for label_values, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            family.add_metric(label_values, value)
    return family


class LoopCollector(Collector):
    """For a registry that any thread may scrape. It has no sample while the peer is not running."""

    def __init__(self, running: Callable[[], Service | None]) -> None:
        self._running = running

    def describe(self) -> list[Metric]:
        return []  # Without this, registering would scrape.

    def collect(self) -> list[Metric]:
        if (service := self._running()) is None:
            return []
        with suppress(RuntimeError):  # This thread has no loop.
            if asyncio.get_running_loop() is service.driver.loop:
                return _collect(service)

        async def on_loop() -> list[Metric]:
            return _collect(service)

        return asyncio.run_coroutine_threadsafe(on_loop(), service.driver.loop).result(SCRAPE_SECONDS)


def _collect(service: Service) -> list[Metric]:
    return list(PeerCollector(service).collect()) if service.driver.running else []


class PeerCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._snapshot = service.driver.snapshot()

    def collect(self) -> Iterator[Metric]:
        yield from self._tree()
        yield from self._data()
        yield from self._monitors()

    def _tree(self) -> Iterator[Metric]:
        service, snapshot = self._service, self._snapshot
        traffic, counts = service.driver.connections.traffic, service.events.counts
        who = (snapshot.name, service.settings.cluster, snapshot.root)
        yield metric("info", "Who this peer is.", {who: 1}, "name", "cluster", "root")
        yield metric("peers", "Peers in this peer's tree.", snapshot.peers)
        meaning = "The expect_peers setting, plus the transient peers that are present."
        yield metric("expected_peers", meaning, service.driver.node.tree.attendance.expected)
        yield metric("depth", "Links from here to the root.", snapshot.depth)
        yield metric("children", "This peer's children.", len(snapshot.children))
        yield metric("neighbours_left_total", "Parents and children lost.", counts["left", "neighbour"])
        yield metric("links_refused_total", "Attempts at a link that failed or were refused.", counts["refused",])
        yield metric("messages_sent_total", "Messages to peers, without heartbeats.", traffic.messages_sent)
        yield metric("heartbeats_sent_total", "Heartbeats, probes and searches.", traffic.heartbeats_sent)
        yield metric("sent_bytes_total", "Bytes to peers, before TLS and TCP.", traffic.bytes_sent)
        yield metric("received_bytes_total", "Bytes from peers, after TLS and TCP.", traffic.bytes_received)
        yield metric("wire_bytes_total", "Bytes both ways, estimated with TLS and TCP.", traffic.wire_bytes)

    def _data(self) -> Iterator[Metric]:
        service, snapshot = self._service, self._snapshot
        ingest, checkpoints = service.ingest_status(), service.checkpoints
        worst = service.rejected_by_field.most_common(4 * limits.MAX_METRIC_FIELDS)
        by_field: Series = {(name,): count for name, count in worst}
        yield metric("window_points", "Points in the window.", snapshot.points)
        yield metric("window_capacity", "The most points that the window holds.", service.settings.window)
        yield metric("window_idle_seconds", "Time since the last point, or the start.", snapshot.idle_seconds)
        yield metric("points_accepted_total", "Points that entered the window.", ingest["accepted"])
        yield metric("points_rejected_total", "Records rejected.", ingest["rejected"])
        yield metric("field_rejections_total", "Records rejected, by the field at fault.", by_field, "field")
        yield metric("hints", "Hints in /status.", len(service.hints(snapshot)))
        saved_at, failures = (checkpoints.saved_at, checkpoints.failures) if checkpoints else (None, None)
        yield metric("checkpoint_timestamp_seconds", "When the checkpoint was last up to date.", saved_at)
        yield metric("checkpoint_failures_total", "Checkpoints that could not be written.", failures)
        for name, meaning in (
            ("sent", "Notices delivered."),
            ("failures", "Failed attempts at a notice."),
            ("dropped", "Notices given up."),
        ):
            counts: Series = {(str(at),): getattr(outbox, name) for at, outbox in enumerate(service.outboxes, 1)}
            yield metric(f"notices_{name}_total", meaning, counts, "address")

    def _monitors(self) -> Iterator[Metric]:
        views, counts = self._snapshot.monitors, self._service.events.counts
        modelled = [name for name, view in views.items() if isinstance(view, ModelView)]
        built: Series = {(name, why): counts["model", name, why] for name in modelled for why in get_args(Reason)}
        yield metric("models_total", "Models that reached this peer.", built, "monitor", "reason")
        families: dict[str, list[Measure]] = {}
        of_views = (measure for view in views.values() if view for measure in view.measures())
        for measure in (*of_views, *data_metrics.measures(self._service, self._snapshot)):
            families.setdefault(measure.name, []).append(measure)
        for name, measures in families.items():
            series: Series = {tuple(each.labels.values()): each.value for each in measures if each.value is not None}
            yield metric(name, measures[0].meaning, series, *measures[-1].labels)
