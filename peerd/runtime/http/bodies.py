"""The routes whose body is points. It is read as it arrives, in turns as short as those of the ingest socket."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import chain

from aiohttp import web

from peerd import limits
from peerd.errors import BusyError, InputError
from peerd.points.batch import Batch
from peerd.points.checks import check
from peerd.points.formats.packed import is_msgpack
from peerd.points.schema import Schema
from peerd.points.stream import Stream, may_be_a_file
from peerd.runtime import drift
from peerd.runtime.budget import SWELLING, Claim
from peerd.runtime.http.answers import Encoded, Refusal, sent
from peerd.runtime.http.connections import Connection
from peerd.runtime.http.turns import TURNS, is_quick
from peerd.runtime.http.uploads import DamagedBodyError, Upload
from peerd.runtime.predict import Predictor
from peerd.runtime.service import KMEANS_OFF, SERVICE, Service

HEAD_BYTES = 1 << 17  # Enough to judge the encoding and the layout.

routes = web.RouteTableDef()


@routes.post("/points")
async def post_points(request: web.Request) -> web.StreamResponse:
    service = request.app[SERVICE]
    take = partial(service.take, stream=id(request.protocol))
    with Claim(service.unfinished) as claim:
        body = Body(request, service, service.schema, take, claim)
        try:
            await body.read()
        except BusyError as error:
            so_far = body.stream.receipt()
            if not (so_far["accepted"] or so_far.get("held")):
                raise  # The whole request may be sent again.
            take(body.stream.fail(str(error)))
        receipt = body.stream.receipt()
        code = 400 if body.damaged else 200 if receipt["accepted"] or receipt.get("held") else 422
        made = Encoded.of(receipt)
        claim.note(made.size)  # It lists the fields. It must not be refused, since the points are in.
        return await sent(request, made, claim, code)


@routes.post("/predict")
async def post_predict(request: web.Request) -> web.StreamResponse:
    service = request.app[SERVICE]
    Connection.of(request).outlives = False  # Nothing is kept, so only the answer matters.
    live = not request.rel_url.raw_query_string or drift.is_live(request.query.get("model") or "live")
    if live and service.kmeans is None and (await service.modelled()).kmeans is None:
        raise Refusal(404, KMEANS_OFF)
    with Claim(service.unfinished) as claim:
        body = Predictions(request, service, drift.predictor(service, live), claim)
        await body.read()
        made = body.answer()
        claim.note(made.size)
        return await sent(request, made, claim)


class Body:
    def __init__(
        self, request: web.Request, service: Service, schema: Schema, admit: Callable[[Batch], Batch], claim: Claim
    ) -> None:
        kind = request.headers.get("Content-Type", "").lower()
        if kind.startswith("multipart/"):
            raise Refusal(415, "send the records as the body itself, as `curl --data-binary @FILE` does, not as a form")
        self._request, self._service, self._admit, self._claim = request, service, admit, claim
        self._text = kind.startswith("text/")
        self._length = request.content_length or 0
        self._quick = is_quick(request)
        self._kept = 0  # Bytes, besides those of the upload and the stream.
        self.stream = Stream(schema, service.settings.window, admit, body=True, text=self._text)
        self.damaged = False

    async def read(self) -> None:
        stream, content, data = self.stream, self._request.content, b""
        # Most requests are a few points that came with their headers, and an upload would double their cost.
        if (
            self._quick
            and content.is_eof()
            and not may_be_a_file(data := content.read_nowait(), stream.schema, self._text)
        ):
            for batch in chain(stream.feed(data), stream.end()):
                await self._use(batch)
            return
        self._upload = Upload(self._request, self._claim)
        self._upload.put_back(data)
        try:
            if self._length:
                await self._open()
            while not (self._upload.ended or stream.failure):
                await self._feed(await self._next())
            await self._run(stream.end())
        except (DamagedBodyError, InputError) as error:
            if not stream.failure:
                self.damaged = isinstance(error, DamagedBodyError)
                self._admit(stream.fail(str(error)))

    async def _use(self, batch: Batch) -> None:
        """Each batch, once it has been admitted."""

    async def _next(self, kept: int = 0) -> bytes:
        if not self._quick:
            await self._request.app[TURNS].take(long=True)
        return await self._upload.read(kept + self._kept + self.stream.buffered)

    def _feed(self, data: bytes) -> Awaitable[None]:
        self._claim.note(self._claim.size + SWELLING * len(data))
        return self._run(self.stream.feed(data))

    async def _run(self, batches: Iterable[Batch]) -> None:
        for number, batch in enumerate(batches):
            await self._use(batch)
            if number:
                await self._request.app[TURNS].take(long=True)

    async def _open(self) -> None:
        """A body of a set length is judged by its first line or a fixed head, so the cuts of TCP change nothing.

        Any other body may be slow, so its lines wait for no others.
        """
        upload, head = self._upload, b""
        try:
            while not upload.ended and len(head) <= HEAD_BYTES:
                before, head = len(head), head + await self._next(len(head))
                if len(head) > before and self._is_plain(head, before):
                    break
            else:
                head = await self._adopt(head, whole=upload.ended and len(head) <= HEAD_BYTES)
        except DamagedBodyError:
            await self._feed(await self._adopt(head, whole=False))
            raise
        if len(head) <= self._claim.budget.portion:
            await self._feed(head)
        else:
            upload.put_back(head)

    def _is_plain(self, head: bytes, searched: int) -> bool:
        """Whether the body is known by now to be no file with a layout of its own."""
        if is_msgpack(head, self._text):
            return True
        line = head[: head.find(b"\n", 0, HEAD_BYTES) + 1]
        return len(line) > searched and not may_be_a_file(line, self.stream.schema, self._text, False)

    async def _adopt(self, data: bytes, whole: bool) -> bytes:
        """Reads the head as a file's, if it is one. Returns what is left to read."""
        head, stream = data[:HEAD_BYTES], self.stream
        if not may_be_a_file(head, stream.schema, self._text):
            return data
        from peerd.points.files.upload import open_table  # Most peers never need it, and it would slow every start.

        await self._claim.hold(self._claim.size + SWELLING * len(head))
        lane = self._service.driver.lanes["layout"]
        if not (table := await lane.run(partial(open_table, head, whole, stream.schema))):
            return data
        await self._run(stream.adopt(table.reader, table.first_rows))
        return data[HEAD_BYTES:]


class Predictions(Body):
    """The body of `/predict`. Its answer is encoded a batch at a time, so that no step is long."""

    def __init__(self, request: web.Request, service: Service, predictor: Predictor, claim: Claim) -> None:
        schema = service.schema
        super().__init__(request, service, schema.for_questions, partial(check, schema), claim)
        self._predictor = predictor
        self._columns = [bytearray(b',"%b":[' % name.encode()) for name in predictor.columns]
        self._records = 0
        self._check_size(self._length)

    def answer(self) -> Encoded:
        if self.stream.failure:
            raise Refusal(400 if self.damaged else 422, self.stream.failure)
        for column in self._columns:
            column += b"]"
        return Encoded([b'{"version":%d' % self._predictor.version, *self._columns, b"}\n"])

    def _feed(self, data: bytes) -> Awaitable[None]:
        self._check_size(self._upload.size)
        return super()._feed(data)

    async def _use(self, batch: Batch) -> None:
        if not (records := batch.records):
            return
        comma = b"," if self._records else b""
        self._records += records
        self._check_size(0)
        if len(batch.points) <= self._predictor.inline_points:
            found = self._predictor.encode(batch)
        else:
            found = await self._service.driver.lanes["predict"].run(partial(self._predictor.encode, batch))
        for column, items in zip(self._columns, found, strict=True):
            column += comma
            column += items
        self._kept += (added := sum(map(len, found)))
        await self._claim.hold(self._claim.size + added)

    def _check_size(self, size: int) -> None:
        if size > limits.MAX_BODY_BYTES or self._records > limits.MAX_PREDICTIONS:
            most = f"{limits.MAX_BODY_BYTES} bytes and {limits.MAX_PREDICTIONS} records"
            raise Refusal(413, f"a request may hold {most} to predict")
