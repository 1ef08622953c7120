"""The routes that read a peer's state and put questions to the tree."""

from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp_sse import sse_response

from peerd import limits
from peerd.runtime import status
from peerd.runtime.http.answers import Refusal, answer, whole_number
from peerd.runtime.service import KMEANS_OFF, MICROCLUSTERS_OFF, SERVICE
from peerd.runtime.threads import in_thread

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
async def get_status(request: web.Request) -> web.Response:
    return answer(request.app[SERVICE].status())


@routes.get("/mean")
async def get_mean(request: web.Request) -> web.Response:
    return answer((await request.app[SERVICE].modelled()).mean.status())


@routes.get("/centroids")
async def get_centroids(request: web.Request) -> web.Response:
    if (view := (await request.app[SERVICE].modelled()).kmeans) is None:
        raise Refusal(404, KMEANS_OFF)
    return answer(view.status())


@routes.get("/threshold")
async def get_threshold(request: web.Request) -> web.Response:
    if (view := request.app[SERVICE].driver.snapshot().threshold) is None:
        raise Refusal(404, "the threshold monitor is off; set --threshold")
    return answer(view.status())


@routes.get("/metrics")
async def get_metrics(request: web.Request) -> web.Response:
    from prometheus_client.exposition import gzip_accepted  # It would add to every peer's start and memory.

    from peerd.runtime.http.metrics import exposition

    kind = "text/plain; version=0.0.4; charset=utf-8"
    headers = {"Content-Type": kind, "Vary": "Accept-Encoding"}
    response = web.Response(body=exposition(request.app[SERVICE]), headers=headers)
    if gzip_accepted(request.headers.get("Accept-Encoding", "")):
        response.enable_compression(web.ContentCoding.gzip)
    return response


@routes.get("/history")
async def get_history(request: web.Request) -> web.Response:
    since = request.query.get("since")
    return web.Response(body=await request.app[SERVICE].past.since(since), content_type="application/json")


@routes.get("/tree")
async def get_tree(request: web.Request) -> web.Response:
    return answer(await request.app[SERVICE].tree())


@routes.get("/microclusters")
async def get_microclusters(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    if service.microclusters is None:
        raise Refusal(404, MICROCLUSTERS_OFF)
    found = await service.microclusters.read(request.query.get("horizon") or None)

    def encode() -> list[msgspec.Raw]:
        """One at a time, so that the event loop gets the GIL in between."""
        return [msgspec.Raw(msgspec.json.encode(each)) for each in status.microclusters(found)]

    return answer({"microclusters": await in_thread(encode)})


@routes.get("/clusters")
async def get_clusters(request: web.Request) -> web.Response:
    found = await request.app[SERVICE].clusters(whole_number(request, "k"), request.query.get("horizon") or None)
    if not found["peers"]:
        raise Refusal(404, "no peer has micro-clusters ready; they need --microclusters, and a moment to compile")
    return answer(found)


@routes.post("/rebuild")
async def post_rebuild(request: web.Request) -> web.Response:
    return answer(await request.app[SERVICE].rebuild())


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
