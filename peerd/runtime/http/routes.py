"""The routes that read a peer's state and put questions to the tree."""

import gzip
from contextlib import suppress
from functools import partial

import msgspec
from aiohttp import web
from aiohttp_sse import sse_response

from peerd import limits
from peerd.runtime import status
from peerd.runtime.http.answers import Encoded, Refusal, answer, shared, whole_number
from peerd.runtime.service import KMEANS_OFF, MICROCLUSTERS_OFF, SERVICE

routes = web.RouteTableDef()


@routes.get("/healthz")
async def healthz(request: web.Request) -> web.Response:
    return answer({"alive": True})


@routes.get("/readyz")
async def readyz(request: web.Request) -> web.Response:
    """HTTP opens after ingest and closes before it, so a peer that answers takes points."""
    request.app[SERVICE].driver.check_running()
    return answer({"ready": True})


@routes.get("/status")
async def get_status(request: web.Request) -> web.StreamResponse:
    return await shared(request, request.app[SERVICE].status)


@routes.get("/mean")
async def get_mean(request: web.Request) -> web.StreamResponse:
    await (service := request.app[SERVICE]).modelled()
    return await shared(request, lambda: service.driver.snapshot().mean.status())


@routes.get("/centroids")
async def get_centroids(request: web.Request) -> web.StreamResponse:
    def centroids() -> object:
        if (view := service.driver.snapshot().kmeans) is None:
            raise Refusal(404, KMEANS_OFF)
        return view.status()

    await (service := request.app[SERVICE]).modelled()
    return await shared(request, centroids)


@routes.get("/threshold")
async def get_threshold(request: web.Request) -> web.StreamResponse:
    def threshold() -> object:
        if (view := request.app[SERVICE].driver.snapshot().threshold) is None:
            raise Refusal(404, "the threshold monitor is off; set --threshold")
        return view.status()

    return await shared(request, threshold)


@routes.get("/metrics")
async def get_metrics(request: web.Request) -> web.StreamResponse:
    from prometheus_client.exposition import gzip_accepted  # It would add to every peer's start and memory.

    from peerd.runtime.http.metrics import exposition

    def scrape(zipped: bool) -> Encoded:
        text = exposition(request.app[SERVICE])
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8", "Vary": "Accept-Encoding"}
        if zipped:
            return Encoded([gzip.compress(text, 6)], headers | {"Content-Encoding": "gzip"})
        return Encoded([text], headers)

    return await shared(request, scrape, gzip_accepted(request.headers.get("Accept-Encoding", "")))


@routes.get("/history")
async def get_history(request: web.Request) -> web.StreamResponse:
    async def history(since: str | None) -> Encoded:
        return Encoded([await request.app[SERVICE].past.since(since)])

    return await shared(request, history, request.query.get("since"))


@routes.get("/tree")
async def get_tree(request: web.Request) -> web.StreamResponse:
    return await shared(request, request.app[SERVICE].tree)


@routes.get("/microclusters")
async def get_microclusters(request: web.Request) -> web.StreamResponse:
    service = request.app[SERVICE]

    async def microclusters(horizon: str | None) -> dict[str, list[msgspec.Raw]]:
        if service.microclusters is None:
            raise Refusal(404, MICROCLUSTERS_OFF)
        found = await service.microclusters.read(horizon)
        # They are encoded one at a time, so that the event loop gets the GIL in between.
        encoded = (msgspec.Raw(msgspec.json.encode(each)) for each in status.microclusters(found))
        return {"microclusters": await service.driver.lanes["encode"].run(partial(list, encoded))}

    return await shared(request, microclusters, request.query.get("horizon") or None)


@routes.get("/clusters")
async def get_clusters(request: web.Request) -> web.StreamResponse:
    async def clusters(k: int | None, horizon: str | None) -> status.NetworkClusters:
        if not (found := await request.app[SERVICE].clusters(k, horizon))["peers"]:
            raise Refusal(404, "no peer keeps micro-clusters; start some with --microclusters")
        return found

    return await shared(request, clusters, whole_number(request, "k"), request.query.get("horizon") or None)


@routes.post("/rebuild")
async def post_rebuild(request: web.Request) -> web.StreamResponse:
    return await shared(request, request.app[SERVICE].rebuild)


@routes.get("/events", allow_head=False)
async def get_events(request: web.Request) -> web.StreamResponse:
    events = request.app[SERVICE].events
    after = request.headers.get("Last-Event-ID") or request.query.get("after")
    if after is not None and not (after.isdecimal() and len(after) < 20):
        raise Refusal(400, "`after` must be the id of an event, or 0 for all recent ones")
    if events.subscribers >= limits.MAX_EVENT_STREAMS:
        raise Refusal(503, f"this peer already has {limits.MAX_EVENT_STREAMS} event streams")
    with events.subscribe(None if after is None else int(after)) as notices:
        async with sse_response(request) as response:
            with suppress(ConnectionError):
                async for notice in notices:
                    await response.send(msgspec.json.encode(notice).decode(), id=str(notice["id"]))
    return response
