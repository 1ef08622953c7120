"""One peer, on the caller's event loop."""

import asyncio
import os
import socket
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Self, cast

import msgspec
import numpy as np

from peerd import clock
from peerd.config import Config
from peerd.core.drift.baseline import Baseline, Document
from peerd.core.drift.view import BaselineChanged, Drift
from peerd.core.events import Event
from peerd.core.models.events import ModelInstalled
from peerd.core.node import Node
from peerd.errors import PeerdError
from peerd.numerics.scales import divisors_of
from peerd.points.batch import Batch
from peerd.points.checks import check
from peerd.points.formats import arrays
from peerd.points.intake import Intake
from peerd.points.receipts import Count, Receipt
from peerd.runtime import drift, sockets, status
from peerd.runtime.address import Address
from peerd.runtime.drift import Cluster
from peerd.runtime.driver import STOPPED, Driver
from peerd.runtime.events import EventData, Events
from peerd.runtime.history import History
from peerd.runtime.http.guard import Guard
from peerd.runtime.http.server import serve_http
from peerd.runtime.ingest.mqtt import Mqtt, identity
from peerd.runtime.ingest.server import IngestServer
from peerd.runtime.links.tls import read_keys
from peerd.runtime.logs import log
from peerd.runtime.microclusters.clusterer import Horizon, Microclusterer
from peerd.runtime.notices.notifier import notify
from peerd.runtime.notices.outbox import Outbox
from peerd.runtime.past import Past, PastAnswer, Since
from peerd.runtime.service import MICROCLUSTERS_OFF, Service
from peerd.runtime.status import (
    Addresses,
    ExampleList,
    Microcluster,
    NetworkClusters,
    Prediction,
    SiteList,
    Status,
    Tree,
)
from peerd.runtime.storage.checkpoint import Checkpoints
from peerd.runtime.threads import in_thread
from peerd.runtime.tls.certificate import Certificate
from peerd.runtime.tokens import read_token

if TYPE_CHECKING:
    from prometheus_client.registry import Collector


class Peer:
    """Use it as `async with Peer(config) as peer`, and call it from that event loop's thread.

    An address that the config leaves at its default moves to a free port if its own is taken, so that a peer inside a
    service can run beside another. `addresses` tells where it listens.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self._stop = asyncio.Event()
        self._life: asyncio.Task[None] | None = None
        self._running: Service | None = None
        self._thread = threading.get_ident()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def start(self) -> None:
        """Returns once the peer takes points. It does not wait for other peers."""
        if self._life:
            raise PeerdError("a peer starts only once; make a new one")
        self._thread = threading.get_ident()
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._life = asyncio.create_task(self._live(started), name="peerd")
        try:
            await asyncio.wait([started, self._life], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._life.cancel()
            raise
        if self._life.done():
            self._life.result()

    def stop(self) -> None:
        """Asks the peer to stop, and returns at once."""
        self._stop.set()

    async def wait(self) -> None:
        """Returns when the peer has stopped, or raises what ended it."""
        if self._life is None:
            return
        try:
            await asyncio.shield(self._life)
        except ExceptionGroup as group:
            log.exception("stopped by a fault")
            raise PeerdError(f"a fault in peerd stopped the peer: {_first(group)!r:.200}") from group

    async def close(self) -> None:
        self.stop()
        await self.wait()

    @property
    def addresses(self) -> Addresses:
        return self._service.addresses.copy()

    def add(self, points: Any, labels: Any = None) -> Receipt:
        """Takes an (n, d) array, a list of records or a data frame. Bad records are rejected and counted.

        `labels` has a label for each point, or is one for all.
        """
        service, count = self._service, Count()
        count.add(service.take(arrays.read(service.schema, points, labels)))
        return count.receipt(service.schema, self.config.window)

    def status(self) -> Status:
        """What `GET /status` answers."""
        return self._service.status()

    def predict(self, points: Any, model: str = "live") -> Prediction:
        service = self._service
        predictor = drift.predictor(service, drift.is_live(model))
        columns = predictor.predict(check(service.schema, arrays.read(service.schema.for_questions, points)))
        return cast(Prediction, {"version": predictor.version, **columns})

    async def set_baseline(self, baseline: Document | None = None) -> Drift:
        """Puts a baseline in force everywhere: the one given, or else one of the network's present windows."""
        return await drift.set_baseline(self._service, None if baseline is None else Baseline.of(baseline))

    async def draft_baseline(self) -> dict[str, Any]:
        """A baseline of the network's present windows, which is not put in force."""
        return (await drift.draft(self._service)).plain()

    def baseline(self) -> dict[str, Any]:
        return drift.baseline(self._service).plain()

    async def clear_baseline(self) -> None:
        await drift.clear_baseline(self._service)

    async def drift(self) -> Drift:
        """Measures afresh. `status` has the last score, and starts no wave."""
        return await drift.measure(self._service)

    async def sites(self, top: int | None = None) -> SiteList:
        return await drift.sites(self._service, top)

    def own_sites(self, top: int | None = None) -> SiteList:
        """This peer's, as it last judged them against the baseline. It starts no wave."""
        return {"sites": drift.own_sites(self._service, top)}

    async def examples(self, cluster: Cluster = "novel", n: int | None = None, model: str | None = None) -> ExampleList:
        return await drift.examples(self._service, cluster, n, model)

    async def rebuild(self) -> Status:
        """Has the root rebuild now, and returns once the new models are here."""
        return await self._service.rebuild()

    async def tree(self) -> Tree:
        return await self._service.tree()

    async def microclusters(self, horizon: Horizon = None) -> list[Microcluster]:
        """This peer's: all of them, faded, or those of the last `horizon` seconds."""
        service = self._service
        if service.microclusters is None:
            raise PeerdError(MICROCLUSTERS_OFF)
        return list(status.microclusters(await service.microclusters.read(horizon)))

    async def clusters(self, k: int | None = None, horizon: Horizon = None) -> NetworkClusters:
        """The whole network's micro-clusters in k groups. The running model stays as it is."""
        return await self._service.clusters(k, horizon)

    async def history(self, since: Since = None) -> PastAnswer:
        """Past models, scores and events: since a time, or for an age such as "7d"."""
        answer = await self._service.past.since(since)
        return cast(PastAnswer, await in_thread(lambda: msgspec.json.decode(answer)))

    def collector(self) -> "Collector":
        """The metrics of `/metrics`, for a `prometheus_client` registry. Any thread may scrape it."""
        from peerd.runtime.http.metrics import LoopCollector

        return LoopCollector(lambda: self._running)

    async def events(self) -> AsyncIterator[EventData]:
        """What `GET /events` sends. It ends when the peer stops, or when the reader has fallen far behind."""
        with self._service.events.subscribe() as notices:
            async for notice in notices:
                yield notice

    @property
    def _service(self) -> Service:
        if self._running is None:
            raise PeerdError(f"{STOPPED}; use it inside `async with`")
        if threading.get_ident() != self._thread:
            raise PeerdError("a peer is not thread-safe; from another thread, use loop.call_soon_threadsafe or Client")
        return self._running

    async def _live(self, started: asyncio.Future[None]) -> None:
        """Opens the parts, and closes them in reverse, so that the last checkpoint has every accepted point."""
        token = read_token(self.config.token_file) if self.config.token_file else None
        cert_file, key_file = self.config.tls_cert_file, self.config.tls_key_file
        certificate = Certificate(cert_file, key_file) if cert_file and key_file else None
        async with AsyncExitStack() as parts:
            listener = await self._listen("listen", parts)
            service = self._assemble(sockets.bound(listener) if listener else None, parts)
            service.outboxes = [Outbox(number, address) for number, address in enumerate(self.config.notify, 1)]
            await service.past.save()  # From now on, a crash may lose ids that were given out.
            await _restore(service)
            async with AsyncExitStack() as doors:
                ingest = await self._open_doors(service, token, certificate, doors)
                self._running = service
                parts.callback(setattr, self, "_running", None)
                await self._run(service, listener, ingest, doors, started)
            await service.past.save(final=True)
            if service.checkpoints:
                await service.checkpoints.save_last(service.driver.node)
        log.info("stopped", extra={"details": {"type": "stopped"}})

    async def _run(
        self,
        service: Service,
        listener: socket.socket | None,
        ingest: IngestServer | None,
        doors: AsyncExitStack,
        started: asyncio.Future[None],
    ) -> None:
        """Until `stop`. The doors close while the driver still runs, so that it takes what has already arrived."""
        driver = service.driver
        async with asyncio.TaskGroup() as tasks:
            driving = tasks.create_task(driver.run(listener))
            watching = [tasks.create_task(notify(service, each, self.config.notify_after)) for each in service.outboxes]
            watching += [tasks.create_task(part.keep(driver)) for part in (service.history, service.past)]
            if ingest:
                watching.append(tasks.create_task(ingest.watch()))
            if service.checkpoints:
                tasks.create_task(service.checkpoints.keep(driver.node, self.config.checkpoint_interval, self._stop))
            _announce(service)
            started.set_result(None)
            if service.microclusters:
                service.microclusters.start()
            await self._stop.wait()
            await doors.aclose()
            for task in (*watching, driving):
                task.cancel()

    def _assemble(self, bound: Address | None, stack: AsyncExitStack) -> Service:
        config = self.config
        keys = read_keys(config.key_file) if config.key_file else []
        name = f"{socket.gethostname()}:{bound.port}" if bound else f"{socket.gethostname()}/{os.getpid()}"
        settings = config.settings(name, config.reachable_at(bound))
        microclusters = Microclusterer(np.array(settings.divisors), config.half_life) if config.microclusters else None
        if microclusters:
            stack.callback(microclusters.close)
        intake = Intake(config.point_schema(), config.window, config.max_age)
        checkpoints = Checkpoints(config.state_dir, settings, microclusters, intake) if config.state_dir else None
        if checkpoints:
            checkpoints.open()
            stack.callback(checkpoints.close)
        events, history = Events(settings.fields), History()
        stack.callback(events.close)
        past = Past(config.state_dir if config.history else None, config.history or 0, events)
        stack.callback(past.close)

        def publish(event: Event) -> None:
            if notice := events.publish(event):
                past.note(event, notice)
            history.note(event)
            if checkpoints and isinstance(event, BaselineChanged):
                checkpoints.hurry()
            if microclusters and isinstance(event, ModelInstalled):
                microclusters.rescale(divisors_of(node.scale.present, settings.dim))

        source = microclusters.find if microclusters else None
        node = Node(settings, now=clock.now(), wall=time.time(), rng=np.random.default_rng(), microclusters=source)
        driver = Driver(node, keys, config.seeds, publish)
        stack.callback(driver.stop)
        addresses = Addresses(listen=str(bound) if bound else None, ingest=None, http=None)
        return Service(settings, intake, driver, events, history, past, microclusters, checkpoints, addresses)

    async def _open_doors(
        self, service: Service, token: str | None, certificate: Certificate | None, stack: AsyncExitStack
    ) -> IngestServer | None:
        config, ingest = self.config, None

        def take(batch: Batch) -> Batch:
            return service.take(batch, id(asyncio.current_task()))  # Each connection has a task of its own.

        if config.ingest:
            ingest = IngestServer(service.schema, config.window, take, service.unfinished, token, certificate)
            stack.push_async_callback(ingest.close)
            await ingest.start(config.ingest, movable="ingest" not in config.model_fields_set)
            service.addresses["ingest"] = ingest.address
        if config.http and (listener := await self._listen("http", stack)):
            service.addresses["http"] = f"{'https://' if certificate else ''}{sockets.bound(listener)}"
            guard = Guard(token, Address.parse(config.http), config.allow_hosts)
            await stack.enter_async_context(serve_http(service, listener, guard, certificate))
        if exposed := config.doors_with_a_clear_token:
            remedy = "set --tls-cert-file and --tls-key-file, unless a tunnel or a proxy encrypts it"
            log.warning("the token for %s crosses the network in the clear; %s", " and ".join(exposed), remedy)
        if config.mqtt:
            service.mqtt = Mqtt(config.mqtt, service.schema, take, service.intake.seen)
            stack.push_async_callback(service.mqtt.close)
            own = identity(config.state_dir, (config.cluster, service.settings.name, _bare(service.addresses)))
            await service.mqtt.start(own, config.mqtt_password_file, config.mqtt_ca_file)
        return ingest

    async def _listen(self, setting: str, stack: AsyncExitStack) -> socket.socket | None:
        if (address := getattr(self.config, setting)) is None:
            return None
        movable = setting not in self.config.model_fields_set
        return stack.enter_context(await sockets.listen(Address.parse(address), setting, movable=movable))


def _bare(addresses: Addresses) -> dict[str, str | None]:
    """Without their schemes, so that a peer that takes up TLS keeps its session at a broker."""
    return {door: str(address).rpartition("://")[2] if address else None for door, address in addresses.items()}


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _restore(service: Service) -> None:
    checkpoints, window = service.checkpoints, service.driver.node.window
    if checkpoints and (saved := await in_thread(lambda: checkpoints.load(window))):
        log.info("restoring %d points from %s", len(window), checkpoints.path)
        service.driver.give(saved)
        if service.microclusters:
            service.microclusters.rescale(service.scale)


def _announce(service: Service) -> None:
    name, addresses = service.settings.name, service.addresses
    places = "peers on {listen}, points on {ingest}, HTTP on {http}".format_map(
        {door: address or "none" for door, address in addresses.items()}
    )
    log.info("%s is up: %s", name, places, extra={"details": {"type": "started", "name": name, "addresses": addresses}})
