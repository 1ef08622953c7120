"""The routes whose body is points. It is read as it arrives, in turns as short as those of the ingest socket."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from functools import partial
from itertools import chain
from weakref import WeakSet

from aiohttp import web

from peerd import limits
from peerd.errors import InputError
from peerd.points.batch import Batch
from peerd.points.checks import check
from peerd.points.schema import Schema
from peerd.points.stream import Stream, may_be_a_file
from peerd.runtime import drift
from peerd.runtime.http.answers import Refusal, answer
from peerd.runtime.http.uploads import DamagedBodyError, Upload, to_the_end
from peerd.runtime.service import KMEANS_OFF, SERVICE
from peerd.runtime.threads import in_thread

HEAD_BYTES = 1 << 17  # Enough to judge the encoding and the layout.

routes = web.RouteTableDef()
_bodies: "WeakSet[Body]" = WeakSet()  # Those being read.


@routes.post("/points")
async def post_points(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    body = Body(request, service.schema, partial(service.take, stream=id(request.protocol)))
    async for _ in body.batches():
        pass
    receipt = body.stream.receipt()
    return answer(receipt, 400 if body.damaged else 200 if receipt["accepted"] or receipt.get("held") else 422)


@routes.post("/predict")
async def post_predict(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    live = drift.is_live(request.query.get("model") or "live")
    if live and "kmeans" not in service.driver.node.models and (await service.modelled()).kmeans is None:
        raise Refusal(404, KMEANS_OFF)
    too_many = Refusal(
        413, f"a request may hold {limits.MAX_BODY_BYTES} bytes and {limits.MAX_PREDICTIONS} records to predict"
    )
    if (request.content_length or 0) > limits.MAX_BODY_BYTES:
        raise too_many
    predictor = drift.predictor(service, live)
    body = Body(request, service.schema.for_questions, partial(check, service.schema))
    # Encoded a batch at a time, so that no step is long.
    columns: dict[str, list[bytes]] = {name: [] for name in predictor.columns}
    records = 0
    async with aclosing(body.batches()) as batches:
        async for batch in batches:
            records += batch.records
            if records > limits.MAX_PREDICTIONS or body.upload.size > limits.MAX_BODY_BYTES:
                raise too_many
            work = partial(predictor.encode, batch)
            found = work() if len(batch.points) <= predictor.inline_points else await in_thread(work)
            for column, items in zip(columns.values(), found, strict=True):
                column.append(items)
    if body.stream.failure:
        raise Refusal(400 if body.damaged else 422, body.stream.failure)
    arrays = b"".join(b',"%b":[%b]' % (name.encode(), b",".join(column)) for name, column in columns.items())
    return web.Response(body=b'{"version":%d%b}\n' % (predictor.version, arrays), content_type="application/json")


class Body:
    def __init__(self, request: web.Request, schema: Schema, admit: Callable[[Batch], Batch]) -> None:
        if request.content_type.startswith("multipart/"):
            raise Refusal(415, "send the records as the body itself, as `curl --data-binary @FILE` does, not as a form")
        self._request = request
        self._admit = admit
        self._text = request.content_type.startswith("text/")
        self.stream = Stream(schema, request.app[SERVICE].settings.window, admit, body=True, text=self._text)
        self.upload = Upload(request)
        self.damaged = False

    async def batches(self) -> AsyncGenerator[Batch, None]:
        """The records as they arrive. The loop runs after every short turn."""
        turn_ends = time.perf_counter() + limits.TURN_SECONDS
        _bodies.add(self)
        try:
            with to_the_end(self._request):
                async for step in self._steps():
                    for batch in chain(step, [None]):
                        if batch and batch.records:
                            yield batch
                        if time.perf_counter() > turn_ends:
                            await asyncio.sleep(0)
                            turn_ends = time.perf_counter() + limits.TURN_SECONDS
                    if self.stream.failure:
                        return
                    self._check_memory()
        except (DamagedBodyError, InputError) as error:
            self.damaged = isinstance(error, DamagedBodyError)
            yield self._admit(self.stream.fail(str(error)))
        finally:
            _bodies.discard(self)

    async def _steps(self) -> AsyncIterator[Iterable[Batch]]:
        """A body of a set length is judged by its first line or a fixed head, so the cuts of TCP change nothing.

        Any other body may be slow, so its lines wait for no others.
        """
        head = bytearray() if self._request.content_length else None
        try:
            async for chunk in self.upload.chunks():
                if head is None:
                    yield self.stream.feed(chunk)
                    continue
                before, head = len(head), head + chunk
                line = head[: head.find(b"\n", 0, HEAD_BYTES) + 1]
                if len(line) > before and not may_be_a_file(bytes(line), self.stream.schema, self._text, False):
                    data, head = bytes(head), None
                    yield self.stream.feed(data)
                elif len(head) > HEAD_BYTES:
                    data, head = bytes(head), None
                    yield await self._open(data, whole=False)
                else:
                    yield ()
        except DamagedBodyError:
            yield await self._open(bytes(head or b""), whole=False)
            raise
        yield await self._open(bytes(head or b""), whole=True)
        yield self.stream.end()

    async def _open(self, data: bytes, whole: bool) -> Iterable[Batch]:
        head, stream = data[:HEAD_BYTES], self.stream
        if may_be_a_file(head, stream.schema, self._text):
            from peerd.points.files.upload import open_table  # Most peers never need it, and it would slow every start.

            if table := await in_thread(partial(open_table, head, whole, stream.schema)):
                return chain(stream.adopt(table.reader, table.first_rows), stream.feed(data[HEAD_BYTES:]))
        return stream.feed(data)

    @property
    def buffered(self) -> int:
        return self.stream.buffered + self.upload.buffered

    def _check_memory(self) -> None:
        most = limits.MAX_INGEST_BUFFERED_BYTES
        if self.buffered > most // limits.MAX_HTTP_CONNECTIONS and sum(body.buffered for body in _bodies) > most:
            raise InputError("the peer holds too many unfinished bodies; send smaller ones")
