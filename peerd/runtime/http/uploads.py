"""A request's body as the bytes that its sender meant: unzipped, and read to its end even if the sender has left."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import cast

from aiohttp import web

from peerd import limits
from peerd.runtime.http.answers import Refusal

_STEP_BYTES = 1 << 18  # Of unzipped data at a time, since a few bytes can stand for gigabytes.
_ZIPPED = ("gzip", "x-gzip", "deflate")
_CUT_SHORT = "the body is cut short"
_START_PASSES = 8  # Of the event loop. aiohttp takes three from a request's first bytes to its handler.
_reading: dict[asyncio.BaseProtocol, tuple[web.Request, asyncio.Event]] = {}


class DamagedBodyError(Exception):
    """The bytes so far are sound, but they are not all."""


class Upload:
    """Zipped data of a known length is held back until its checksum has passed, as far as a limit allows."""

    def __init__(self, request: web.Request) -> None:
        self.size = 0  # Unzipped, so far.
        self._request = request
        self._encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
        self._unchecked = bytearray()
        if self._encoding not in ("identity", *_ZIPPED):
            raise Refusal(415, "the Content-Encoding must be gzip or deflate, or be left out")

    @property
    def buffered(self) -> int:
        return len(self._unchecked)

    async def chunks(self) -> AsyncIterator[bytes]:
        """Some may be empty, which gives the caller a chance to pause."""
        try:
            content = self._received()
            async for chunk in self._unzipped(content) if self._encoding in _ZIPPED else content:
                self.size += len(chunk)
                yield chunk
        except web.RequestPayloadError:
            raise DamagedBodyError(_CUT_SHORT) from None
        except zlib.error:
            raise DamagedBodyError(f"the body is damaged, or is not {self._encoding} as its headers say") from None

    async def _received(self) -> AsyncIterator[bytes]:
        """As they came. `iter_any` would copy them into larger ones."""
        while not self._request.content.at_eof():
            yield (await self._request.content.readchunk())[0]

    async def _unzipped(self, content: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        member = None
        patience = limits.MAX_UNCHECKED_BYTES if self._request.content_length else 0
        async for data in content:
            while data := data if member else data.lstrip(b"\0"):  # Zeros may pad a gzip file.
                member = member or zlib.decompressobj(self._window_bits(data[0]))
                while len(part := member.decompress(data, _STEP_BYTES)) == _STEP_BYTES and not member.eof:
                    data = member.unconsumed_tail
                    yield self._release(part, patience)
                yield self._release(part, 0 if member.eof else patience)
                data, member = member.unused_data, None if member.eof else member
        if member:
            yield self._release(b"", 0)
            raise DamagedBodyError(_CUT_SHORT)

    def _window_bits(self, first: int) -> int:
        """`deflate` means zlib's format, but some senders leave its header out."""
        return 16 + zlib.MAX_WBITS if "gzip" in self._encoding else zlib.MAX_WBITS * (1 if first & 15 == 8 else -1)

    def _release(self, part: bytes, patience: int) -> bytes:
        self._unchecked += part
        if self.size + len(self._unchecked) <= patience:
            return b""
        released, self._unchecked = bytes(self._unchecked), bytearray()
        return released


@contextmanager
def to_the_end(request: web.Request) -> Iterator[None]:
    """Within this, a request whose body has arrived whole outlives its connection."""
    _, done = _reading[request.protocol] = request, asyncio.Event()
    try:
        yield
    finally:
        del _reading[request.protocol]
        done.set()


class Patient(asyncio.Protocol):
    """Stands before aiohttp, which drops a request at once when its sender closes. This tells it a little later."""

    def __init__(self, handler: asyncio.BaseProtocol) -> None:
        self._handler = cast(asyncio.Protocol, handler)
        self._ending: list[asyncio.Task[None]] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._handler.data_received(data)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def eof_received(self) -> bool:
        """The connection stays open meanwhile, since a sender that has only shut its side may await the answer."""
        self._after_reading().add_done_callback(lambda _: self._transport.close())
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is None:  # This side has closed it.
            self._handler.connection_lost(None)
        else:
            self._after_reading().add_done_callback(lambda _: self._handler.connection_lost(exc))

    def _after_reading(self) -> asyncio.Task[None]:
        async def wait() -> None:
            while True:
                for _ in range(_START_PASSES):
                    await asyncio.sleep(0)
                request, done = _reading.get(self._handler, (None, None))
                if not (request and done and request.content.is_eof()):
                    return
                await done.wait()

        self._ending.append(asyncio.create_task(wait()))
        return self._ending[-1]
