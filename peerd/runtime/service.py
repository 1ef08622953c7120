"""What a running peer can be asked, whether over HTTP or from Python. Routes find it as `request.app[SERVICE]`."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from typing import cast

from aiohttp import web

from peerd import limits
from peerd.clustree.checks import check_count
from peerd.core.inputs import Ask, AskClusters, AskRebuild, AskTree, Points
from peerd.core.settings import Settings
from peerd.core.snapshot import Clusters, Snapshot
from peerd.errors import PeerdError
from peerd.model import Terms
from peerd.numerics import Floats
from peerd.points.batch import Batch
from peerd.points.intake import Intake
from peerd.points.schema import Schema
from peerd.runtime import status
from peerd.runtime.driver import Driver
from peerd.runtime.events import Events
from peerd.runtime.history import History
from peerd.runtime.ingest.mqtt import Mqtt
from peerd.runtime.microclusters.clusterer import Horizon, Microclusterer, check_horizon
from peerd.runtime.notices import no_link
from peerd.runtime.predict import Predictor
from peerd.runtime.status import Addresses, IngestStatus, NetworkClusters, Status, TrafficStatus, Tree
from peerd.runtime.storage.checkpoint import Checkpoints
from peerd.wire.messages import Entry

ASK_ATTEMPTS = 5  # With the pause below, more than a tree takes to heal.
ASK_PAUSE_SECONDS = 0.5
FIRST_MODEL_SECONDS = 3.0  # The root waits a second at most before it builds one.
KMEANS_OFF = "the k-means monitor is off, since k is 0"
MICROCLUSTERS_OFF = "this peer keeps no micro-clusters; start it with --microclusters"


@dataclass
class Service:
    settings: Settings
    intake: Intake
    scale: Floats
    driver: Driver
    events: Events
    history: History
    microclusters: Microclusterer | None
    checkpoints: Checkpoints | None
    addresses: Addresses
    accepted: int = 0
    rejected: int = 0
    held: int = 0
    rejected_by_field: Counter[str] = field(default_factory=Counter)
    mqtt: Mqtt | None = None
    _predictor: Predictor | None = None

    @property
    def schema(self) -> Schema:
        return self.intake.schema

    def take(self, batch: Batch, stream: Hashable = None) -> Batch:
        """Every record enters here. Returns what became of them; the points are in the window by then."""
        self.driver.check_running()
        batch = self.intake.admit(batch, time.time())
        if len(batch.points):
            self.driver.give(Points(batch.points))
            if self.microclusters:
                self.microclusters.put(batch.points, stream)
        self.driver.check_running()
        self.accepted += len(batch.points)
        self.held += len(batch.held)
        if batch.rejects:
            self.rejected += batch.rejected
            self.rejected_by_field.update(batch.rejected_by_field())
        return batch

    def status(self) -> Status:
        snapshot = self.driver.snapshot()
        return {
            "name": snapshot.name,
            "peers": snapshot.peers,
            "root": snapshot.root,
            "parent": snapshot.parent,
            "children": list(snapshot.children),
            "depth": snapshot.depth,
            "fields": list(self.settings.fields),
            "scale": list(self.settings.divisors),
            "addresses": self.addresses.copy(),
            "window": {
                "points": snapshot.points,
                "capacity": self.settings.window,
                "idle_seconds": round(snapshot.idle_seconds, 3),
            },
            "ingest": self.ingest_status(),
            "hints": self.hints(snapshot),
            "traffic": cast(TrafficStatus, asdict(self.driver.connections.traffic)),
            "mean": status.mean_status(snapshot.mean, self.scale),
            "kmeans": status.kmeans_status(snapshot.kmeans, self.scale) if snapshot.kmeans else None,
            "threshold": status.threshold_status(snapshot.threshold) if snapshot.threshold else None,
        }

    def ingest_status(self) -> IngestStatus:
        counts = IngestStatus(
            accepted=self.accepted, rejected=self.rejected, rejected_by_field=dict(self.rejected_by_field)
        )
        return {**counts, "held": self.held} if self.schema.hold else counts

    def hints(self, snapshot: Snapshot) -> list[str]:
        why_alone = self.events.refusals.latest() if snapshot.mean.state == "isolated" else []
        broken = [f"{part.failure}." for part in (self.microclusters, self.checkpoints) if part and part.failure]
        broken += [f"{problem}." for problem in self.mqtt.problems] if self.mqtt else []
        return [*snapshot.hints, *(f"There is {no_link(refusal)}." for refusal in why_alone), *broken]

    async def modelled(self) -> Snapshot:
        """The state, once the first models are here if they are on their way: people send points and ask at once."""
        deadline = time.monotonic() + FIRST_MODEL_SECONDS
        while True:
            snapshot = self.driver.snapshot()
            built = snapshot.mean.model and (snapshot.kmeans is None or snapshot.kmeans.model)
            if built or not snapshot.points or time.monotonic() >= deadline:
                return snapshot
            await asyncio.sleep(FIRST_MODEL_SECONDS / 100)

    def predictor(self) -> Predictor:
        """For the present model. A snapshot, or a new predictor, would take longer than predicting a few points."""
        self.driver.check_running()
        if (model := self.driver.node.models.get("kmeans")) is None:
            off = self.driver.snapshot().kmeans is None
            raise PeerdError(KMEANS_OFF if off else "there is no model yet; send some points first")
        if self._predictor is None or self._predictor.model is not model:
            self._predictor = Predictor(model, self.scale)
        return self._predictor

    async def rebuild(self) -> Status:
        if not await self.ask(AskRebuild):
            raise PeerdError("there is nothing to build a model from: no peer holds a point")
        return self.status()

    async def tree(self) -> Tree:
        entries = cast(tuple[Entry, ...], await self.ask(AskTree))
        return {"peers": [status.tree_peer(entry) for entry in sorted(entries, key=lambda entry: entry.name)]}

    async def clusters(self, k: int | None, horizon: Horizon) -> NetworkClusters:
        most = min(limits.MAX_K, limits.MAX_MODEL_VALUES // self.settings.dim)
        count = (self.settings.terms.k or min(Terms().k, most)) if k is None else k
        check_count("k", count, 1, most)
        period = check_horizon(horizon)
        found = await self.ask(lambda request: AskClusters(request, int(count), period))  # NumPy's would not encode.
        return status.network_clusters(cast(Clusters, found), period, self.scale)

    async def ask(self, question: Callable[[int], Ask]) -> object:
        """The whole tree's answer. A question that a change of the tree cut short is asked again."""
        for _ in range(ASK_ATTEMPTS):
            if (answer := await self.driver.ask(question)) is not None:
                return answer
            await asyncio.sleep(ASK_PAUSE_SECONDS)
        raise PeerdError("the tree kept changing under the question; try again")


SERVICE = web.AppKey("service", Service)
