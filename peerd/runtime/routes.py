"""The routes that read a peer's state, take points and put questions to the tree."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from weakref import WeakSet

import msgspec
from aiohttp import web
from aiohttp_sse import sse_response

from peerd import limits
from peerd.points import upload
from peerd.points.batch import Batch
from peerd.points.stream import Stream
from peerd.runtime import status
from peerd.runtime.durations import seconds
from peerd.runtime.guard import Refusal
from peerd.runtime.predict import Predictor
from peerd.runtime.service import KMEANS_OFF, MICROCLUSTERS_OFF, SERVICE
from peerd.runtime.threads import in_thread

routes = web.RouteTableDef()
_bodies: WeakSet[Stream] = WeakSet()  # Those being read.


def answer(value: object, code: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value) + b"\n", status=code, content_type="application/json")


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
    service = request.app[SERVICE]
    return answer(status.mean_status((await service.modelled()).mean, service.scale))


@routes.get("/centroids")
async def get_centroids(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    if (view := (await service.modelled()).kmeans) is None:
        raise Refusal(404, KMEANS_OFF)
    return answer(status.kmeans_status(view, service.scale))


@routes.get("/threshold")
async def get_threshold(request: web.Request) -> web.Response:
    if (view := request.app[SERVICE].driver.snapshot().threshold) is None:
        raise Refusal(404, "the threshold monitor is off; set --threshold")
    return answer(status.threshold_status(view))


@routes.get("/metrics")
async def get_metrics(request: web.Request) -> web.Response:
    from peerd.runtime.metrics import exposition  # Its library would add to every peer's start and memory.

    kind = "text/plain; version=0.0.4; charset=utf-8"
    return web.Response(body=exposition(request.app[SERVICE]), headers={"Content-Type": kind})


@routes.get("/tree")
async def get_tree(request: web.Request) -> web.Response:
    return answer(await request.app[SERVICE].tree())


@routes.get("/microclusters")
async def get_microclusters(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    if service.microclusters is None:
        raise Refusal(404, MICROCLUSTERS_OFF)
    found = await service.microclusters.read(_horizon(request))

    def encode() -> list[msgspec.Raw]:
        """One at a time, so that the event loop gets the GIL in between."""
        return [msgspec.Raw(msgspec.json.encode(each)) for each in status.microclusters(found, service.scale)]

    return answer({"microclusters": await in_thread(encode)})


@routes.get("/clusters")
async def get_clusters(request: web.Request) -> web.Response:
    found = await request.app[SERVICE].clusters(whole_number(request, "k"), _horizon(request))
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


@routes.post("/points")
async def post_points(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    stream = Stream(service.schema, service.settings.window, body=True)
    async for batch in _batches(request, stream):
        service.take(batch, id(request.protocol))
    receipt = stream.receipt()
    return answer(receipt, 200 if receipt["accepted"] else 422)


@routes.post("/predict")
async def post_predict(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    snapshot = await service.modelled()
    if snapshot.kmeans is None:
        raise Refusal(404, KMEANS_OFF)
    too_many = Refusal(
        413, f"a request may hold {limits.MAX_BODY_BYTES} bytes and {limits.MAX_PREDICTIONS} records to predict"
    )
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise too_many
    predictor = Predictor(snapshot, service.scale)
    stream = Stream(service.schema, service.settings.window, body=True)
    # Encoded a batch at a time, so that no step is long.
    ids: list[bytes] = []
    distances: list[bytes] = []
    records = 0
    async for batch in _batches(request, stream):
        records += batch.records
        if records > limits.MAX_PREDICTIONS or request.content.total_bytes > limits.MAX_BODY_BYTES:
            raise too_many
        work = partial(predictor.encode, batch)
        found = work() if len(batch.points) <= predictor.inline_points else await in_thread(work)
        ids.append(found[0])
        distances.append(found[1])
    if stream.failure:
        raise Refusal(422, stream.failure)
    body = b'{"version":%d,"ids":[%b],"distances":[%b]}\n' % (predictor.version, b",".join(ids), b",".join(distances))
    return web.Response(body=body, content_type="application/json")


def whole_number(request: web.Request, name: str) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 20):
        raise Refusal(400, f"{name} must be a whole number, not {text!r:.60}")
    return int(text)


def _horizon(request: web.Request) -> float | None:
    if not (text := request.query.get("horizon")):
        return None
    try:
        return float(seconds(text))
    except ValueError as error:
        raise Refusal(400, f"horizon: {error}") from None


async def _batches(request: web.Request, stream: Stream) -> AsyncIterator[Batch]:
    """The body's records as they arrive. The loop runs after every short turn."""
    if request.content_type.startswith("multipart/"):
        raise Refusal(415, "send the records as the body itself, as `curl --data-binary @FILE` does, not as a form")
    content = request.content
    _bodies.add(stream)
    fair = limits.MAX_INGEST_BUFFERED_BYTES // limits.MAX_HTTP_CONNECTIONS
    try:
        ended, turn_ends = False, time.perf_counter() + limits.TURN_SECONDS
        opening = bool(request.content_length)  # A body of no set length may be slow, so its lines wait for no others.
        while not (ended or stream.failure):
            # `readany` joins what has arrived. That copy pays only for a chunked body, whose pieces may be tiny.
            data = (await content.readchunk())[0] if request.content_length else await content.readany()
            ended = not data
            if opening and upload.may_be_a_file(data, stream.schema.fields):
                head = bytearray(data)
                while len(head) < upload.HEAD_BYTES and (data := await content.readany()):
                    head += data
                batches = await in_thread(partial(stream.feed_file, bytes(head), content.at_eof()))
            else:
                batches = stream.end() if ended else stream.feed(data)
            opening = False
            for batch in batches:
                if batch.records:
                    yield batch
                if time.perf_counter() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.perf_counter() + limits.TURN_SECONDS
            if stream.buffered > fair and sum(body.buffered for body in _bodies) > limits.MAX_INGEST_BUFFERED_BYTES:
                yield stream.fail("the peer holds too many unfinished bodies; send smaller ones")
    except web.RequestPayloadError:
        yield stream.fail("the body is cut short, or is not in the encoding that its headers name")
    finally:
        _bodies.discard(stream)
