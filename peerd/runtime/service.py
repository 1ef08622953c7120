"""What a running peer can be asked, whether over HTTP or from Python. Routes find it as `request.app[SERVICE]`."""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import cast

import numpy as np
from aiohttp import web

from peerd import limits
from peerd.clustree.checks import check_count
from peerd.core.inputs import Points
from peerd.core.models.messages import KMEANS
from peerd.core.models.monitor import ModelMonitor
from peerd.core.models.questions import REBUILDS
from peerd.core.questions.microclusters import Clusters, MicroclustersQuestion, group
from peerd.core.questions.question import Question, R
from peerd.core.questions.roster import TreeQuestion
from peerd.core.settings import Settings
from peerd.core.snapshot import Snapshot
from peerd.errors import BusyError, PeerdError
from peerd.model import Model, Parameters
from peerd.numerics import Floats
from peerd.numerics.scales import as_scale, divisors_of
from peerd.points.batch import Batch
from peerd.points.intake import Intake
from peerd.points.schema import Schema
from peerd.runtime import status
from peerd.runtime.budget import Budget
from peerd.runtime.driver import Driver
from peerd.runtime.events import Events
from peerd.runtime.history import History
from peerd.runtime.ingest.mqtt import Mqtt
from peerd.runtime.microclusters.clusterer import Horizon, Microclusterer, check_horizon
from peerd.runtime.notices.outbox import Outbox
from peerd.runtime.past import Past
from peerd.runtime.predict import Predictor
from peerd.runtime.sharing import Sharing
from peerd.runtime.status import Addresses, IngestStatus, NetworkClusters, Status, TrafficStatus, Tree
from peerd.runtime.storage.checkpoint import Checkpoints

FIRST_MODEL_SECONDS = 3.0  # The root waits a second at most before it builds one.
KMEANS_OFF = "the k-means monitor is off, since k is 0"
NO_WHOLE_ANSWER = "not every peer answered: some are busy or still starting, or the tree is changing; try again"
MICROCLUSTERS_OFF = "this peer keeps no micro-clusters; start it with --microclusters"


@dataclass
class Service:
    settings: Settings
    intake: Intake
    driver: Driver
    events: Events
    history: History
    past: Past
    microclusters: Microclusterer | None
    checkpoints: Checkpoints | None
    addresses: Addresses
    accepted: int = 0
    rejected: int = 0
    held: int = 0
    rejected_by_field: Counter[str] = field(default_factory=Counter)
    mqtt: Mqtt | None = None
    outboxes: list[Outbox] = field(default_factory=list)
    unfinished: Budget = field(default_factory=lambda: Budget(limits.MAX_UNFINISHED_BYTES))  # For every door.
    sharing: Sharing = field(default_factory=Sharing)
    _predictor: Predictor | None = None

    @property
    def schema(self) -> Schema:
        return self.intake.schema

    @property
    def scale(self) -> Floats:
        """The divisors in force."""
        return divisors_of(self.driver.node.scale.present, self.settings.dim)

    @property
    def kmeans(self) -> Model | None:
        return cast(ModelMonitor, self.driver.node.monitors[KMEANS]).model

    def take(self, batch: Batch, stream: Hashable = None) -> Batch:
        """Every record enters here. Returns what became of them; the points are in the window by then."""
        self.driver.check_running()
        batch = self.intake.admit(batch, time.time())
        if len(batch.points) or batch.labels or batch.rejects:
            self.driver.give(Points(batch.points, batch.point_labels(), batch.reports()))
        if len(batch.points) and self.microclusters:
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
        answer = {
            "name": snapshot.name,
            "peers": snapshot.peers,
            "root": snapshot.root,
            "parent": snapshot.parent,
            "children": list(snapshot.children),
            "depth": snapshot.depth,
            "fields": list(self.settings.fields),
            "scale": self.scale.tolist(),
            "standardize": self.driver.node.tree.position.parameters.standardize,
            "normalize": self.settings.normalize,
            "addresses": self.addresses.copy(),
            "window": {
                "points": snapshot.points,
                "capacity": self.settings.window,
                "idle_seconds": round(snapshot.idle_seconds, 3),
            },
            "ingest": self.ingest_status(),
            "hints": self.hints(snapshot),
            "traffic": cast(TrafficStatus, asdict(self.driver.connections.traffic)),
            **{name: view and view.status() for name, view in snapshot.monitors.items()},
        }
        return cast(Status, answer)

    def ingest_status(self) -> IngestStatus:
        counts = IngestStatus(
            accepted=self.accepted, rejected=self.rejected, rejected_by_field=dict(self.rejected_by_field)
        )
        return {**counts, "held": self.held} if self.schema.hold else counts

    def hints(self, snapshot: Snapshot) -> list[str]:
        why_alone = self.events.refusals.latest() if snapshot.mean.state == "isolated" else []
        parts = self.microclusters, self.checkpoints, self.past, *self.outboxes
        broken = [f"{part.failure}." for part in parts if part and part.failure]
        broken += [f"{problem}." for problem in self.mqtt.problems] if self.mqtt else []
        return [*snapshot.hints, *(f"There is {refusal}." for refusal in why_alone), *broken]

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
        if (model := self.kmeans) is None:
            off = self.driver.snapshot().kmeans is None
            raise PeerdError(KMEANS_OFF if off else "there is no model yet; send some points first")
        if self._predictor is None or self._predictor.model is not model:
            self._predictor = Predictor(model)
        return self._predictor

    async def rebuild(self) -> Status:
        for question in REBUILDS:
            if not (await self.ask(question)).built:
                raise PeerdError("there is nothing to build a model from: no peer holds a point")
        return self.status()

    async def tree(self) -> Tree:
        entries = (await self.ask(TreeQuestion())).entries
        return {"peers": [status.tree_peer(entry) for entry in sorted(entries, key=lambda entry: entry.name)]}

    async def clusters(self, k: int | None, horizon: Horizon) -> NetworkClusters:
        dim, period = self.settings.dim, check_horizon(horizon)
        most = min(limits.MAX_K, limits.MAX_MODEL_VALUES // dim)
        count = (self.driver.node.tree.position.parameters.k or min(Parameters().k, most)) if k is None else k
        check_count("k", count, 1, most)

        async def gather() -> tuple[Clusters, Floats]:
            size, scale = min(max(64 * int(count), 1024), limits.MAX_SAMPLE_VALUES // dim), self.scale
            sample = await self.ask(MicroclustersQuestion(size, period, as_scale(scale)))
            grouping = partial(group, sample, int(count), dim, np.random.default_rng())
            return await self.driver.lanes["clusters"].run(grouping), scale

        found, scale = await self.sharing.run("clusters", (count, period), gather)
        return status.network_clusters(found, period, scale)

    async def ask(self, question: Question[R]) -> R:
        """The whole tree's answer, from a wave that sets out after this call."""
        asking = partial(self.driver.ask, question)
        if (answer := await self.sharing.run(type(question), question.key(), asking)) is None:
            raise BusyError(NO_WHOLE_ANSWER)
        return answer


SERVICE = web.AppKey("service", Service)
