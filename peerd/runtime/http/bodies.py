"""The routes whose body is points. It is read as it arrives, in turns as short as those of the ingest socket."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from weakref import WeakSet

from aiohttp import web

from peerd import limits
from peerd.points import upload
from peerd.points.batch import Batch
from peerd.points.stream import Stream
from peerd.runtime.http.answers import Refusal, answer
from peerd.runtime.service import KMEANS_OFF, SERVICE
from peerd.runtime.threads import in_thread

routes = web.RouteTableDef()
_bodies: WeakSet[Stream] = WeakSet()  # Those being read.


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
    if "kmeans" not in service.driver.node.models and (await service.modelled()).kmeans is None:
        raise Refusal(404, KMEANS_OFF)
    too_many = Refusal(
        413, f"a request may hold {limits.MAX_BODY_BYTES} bytes and {limits.MAX_PREDICTIONS} records to predict"
    )
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise too_many
    predictor = service.predictor()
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
    parts = predictor.model.version, b",".join(ids), b",".join(distances)
    body = b'{"version":%d,"ids":[%b],"distances":[%b]}\n' % parts
    return web.Response(body=body, content_type="application/json")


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
            data = await content.readany()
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
