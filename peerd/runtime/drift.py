"""What a running peer can be asked about its baseline, about drift and about sites, over HTTP or from Python."""

import time
from typing import Literal

import numpy as np

from peerd import limits
from peerd.clustree.checks import check_count
from peerd.core.drift import making
from peerd.core.drift.baseline import Baseline
from peerd.core.drift.gathering import CountQuestion, DrawQuestion
from peerd.core.drift.monitor import DriftMonitor
from peerd.core.drift.questions import (
    DRIFT,
    ExamplesQuestion,
    MomentsQuestion,
    OrderQuestion,
    RefreshQuestion,
    SitesQuestion,
)
from peerd.core.drift.score import Scorer
from peerd.core.drift.view import Drift, DriftView, SiteStatus, site_status
from peerd.core.questions.roster import TreeQuestion
from peerd.errors import AbsentError, BusyError, ConfigError
from peerd.runtime.predict import Predictor
from peerd.runtime.service import KMEANS_OFF, Service
from peerd.runtime.status import ExampleList, SiteList

LISTED = 10  # Sites or examples, unless more are asked for.
NO_BASELINE = "there is no baseline; make one with `peerd baseline`"

Cluster = int | Literal["novel"]


def baseline(service: Service) -> Baseline:
    return _scorer(service).baseline


async def measure(service: Service) -> Drift:
    """A measurement is void if another baseline has followed it."""
    _scorer(service)
    deadline = time.monotonic() + limits.ASK_SECONDS
    while True:
        await service.ask(RefreshQuestion())
        view: DriftView | None = service.driver.snapshot().drift
        if view is None:
            raise AbsentError(NO_BASELINE)
        if view.reading:
            return view.details()
        if time.monotonic() > deadline:
            raise BusyError("the baseline keeps being replaced; try again")


async def set_baseline(service: Service, given: Baseline | None) -> Drift:
    """With None, it is made of the network's present windows."""
    baseline = given or await draft(service)
    baseline.check(service.settings.fields, service.settings.normalize)
    await service.ask(OrderQuestion(baseline))
    return await measure(service)


async def clear_baseline(service: Service) -> None:
    await service.ask(OrderQuestion(None))


async def sites(service: Service, top: int | None) -> SiteList:
    count = _listed("top", top)
    everyone = None if _monitor(service).scorer else await service.ask(MomentsQuestion())
    return {"sites": list(map(site_status, (await service.ask(SitesQuestion(DRIFT, count, everyone))).sites))}


def own_sites(service: Service, top: int | None) -> list[SiteStatus]:
    """As this peer last judged them, which it does only under a baseline. It starts no wave and sums nothing."""
    watch = _monitor(service).watch
    return list(map(site_status, watch.latest(_listed("top", top)))) if watch else []


async def examples(service: Service, cluster: Cluster, n: int | None, model: str | None) -> ExampleList:
    count = _listed("n", n)
    live = is_live(model or ("baseline" if _monitor(service).scorer else "live"))
    if live and (await service.modelled()).kmeans is None:
        raise AbsentError(f"{KMEANS_OFF}, and examples need it or a baseline")
    ids = predictor(service, live).ids.tolist()
    if cluster != "novel" and cluster not in ids:
        raise ConfigError(f"cluster must be `novel` or one of the ids {sorted(ids)!r:.200}, not {cluster!r:.60}")
    if cluster == "novel" and not live:
        await measure(service)
    found = await service.ask(ExamplesQuestion(None if cluster == "novel" else int(cluster), count, live))
    listed = sorted(found.examples, key=lambda each: each.distance, reverse=cluster == "novel")
    return {"examples": [{"peer": each.peer, "label": each.label, "distance": each.distance} for each in listed]}


def is_live(model: str) -> bool:
    if model not in ("live", "baseline"):
        raise ConfigError(f"model must be `live` or `baseline`, not {model!r:.60}")
    return model == "live"


def predictor(service: Service, live: bool) -> Predictor:
    return service.predictor() if live else Predictor(_scorer(service))


def _monitor(service: Service) -> DriftMonitor:
    service.driver.check_running()
    monitor = service.driver.node.monitors[DRIFT]
    assert isinstance(monitor, DriftMonitor)
    return monitor


def _scorer(service: Service) -> Scorer:
    if (scorer := _monitor(service).scorer) is None:
        raise AbsentError(NO_BASELINE)
    return scorer


def _listed(name: str, count: int | None) -> int:
    check_count(name, count := LISTED if count is None else count, 1, limits.MAX_LISTED)
    return int(count)


async def draft(service: Service) -> Baseline:
    """A baseline of the network's present windows."""
    return await service.sharing.run("draft", None, lambda: _draft(service))


async def _draft(service: Service) -> Baseline:
    settings, node = service.settings, service.driver.node
    lane = service.driver.lanes["search"]  # Beside a rebuild's search, this one would double the peak of memory.
    points = sum(entry.points for entry in (await service.ask(TreeQuestion())).entries)
    making.check_enough(points)
    share = making.sample_share(points, settings.dim)
    sample = (await service.ask(DrawQuestion(share))).values.reshape(-1, settings.dim)
    making.check_enough(round(2 * len(sample) / share))  # The windows may have emptied meanwhile.
    start = node.tree.position.parameters, node.scale.present, node.models.get("kmeans")

    def lay_out() -> CountQuestion:
        layout = making.lay_out(sample, settings.fields, *start, np.random.default_rng())
        return CountQuestion(layout, making.sample_cells(layout, sample), share)

    question = await lane.run(lay_out)
    counts = (await service.ask(question)).counts
    return await lane.run(lambda: making.finish(question.layout, counts, points, settings.normalize, time.time()))
