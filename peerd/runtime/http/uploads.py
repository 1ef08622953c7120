"""A request's body as the bytes that its sender meant: unzipped, in portions, and within the peer's budget."""

import zlib
from collections import deque

from aiohttp import web

from peerd import limits
from peerd.runtime.budget import Claim, Progress
from peerd.runtime.http.answers import Refusal
from peerd.runtime.http.connections import Connection

_ZIPPED = ("gzip", "x-gzip", "deflate")
_ZIPPED_BYTES = 1 << 16  # At a time. The end of each member of a gzip file copies what is left of them.
_INFLATER_BYTES = 40_000
_CUT_SHORT = "the body is cut short"


class DamagedBodyError(Exception):
    """The bytes so far are sound, but they are not all."""


class Upload:
    """Zipped data of a known length is held back until its checksum has passed, as far as a limit allows."""

    def __init__(self, request: web.Request, claim: Claim) -> None:
        self.size = 0  # Unzipped, so far.
        self._request, self._connection = request, Connection.of(request)
        self._claim, self._progress = claim, Progress(claim)
        self._encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
        self._ready: deque[memoryview] = deque()
        self._unchecked: list[memoryview] = []
        self._held = 0  # In those two.
        self._input = b""
        self._member: zlib._Decompress | None = None
        self._drained = True  # The member has given all that it can without more input.
        if self._encoding not in ("identity", *_ZIPPED):
            raise Refusal(415, "the Content-Encoding must be gzip or deflate, or be left out")

    @property
    def ended(self) -> bool:
        return self._request.content.at_eof() and not (self._held or self._input or self._member)

    async def read(self, kept: int) -> bytes:
        """The next portion, until it has `ended`. It may be empty, which gives the caller a chance to pause.

        `kept` is how many bytes the caller holds for this body. Raises BusyError if there is no room for more.
        """
        await self._claim.hold(kept + self._held + len(self._input) + _INFLATER_BYTES * bool(self._member))
        portion = self._claim.budget.portion
        if self._ready:
            return self._take(portion)
        if self._encoding in _ZIPPED:
            await self._unzip(portion)
            return b""
        self.size += len(data := await self._receive(portion))
        return data

    def put_back(self, data: bytes) -> None:
        """It is read again next, in portions."""
        if data:
            self._ready.appendleft(memoryview(data))
            self._held += len(data)

    def _take(self, portion: int) -> bytes:
        part = self._ready.popleft()
        if len(part) > portion:
            self._ready.appendleft(part[portion:])
        self._held -= len(data := bytes(part[:portion]))
        return data

    async def _receive(self, portion: int) -> bytes:
        content = self._request.content
        try:
            if not (data := content.read_nowait(portion)) and not content.is_eof():
                if not self._connection.read_on():
                    raise DamagedBodyError(_CUT_SHORT)
                data = await self._progress.wait(content.read(portion))
        except web.RequestPayloadError:
            raise DamagedBodyError(_CUT_SHORT) from None
        self._progress.moved(len(data))
        return data

    async def _unzip(self, portion: int) -> None:
        """One step. A few bytes can stand for gigabytes."""
        if not self._input and self._drained:
            if self._request.content.at_eof():
                if not self._unchecked:
                    raise DamagedBodyError(_CUT_SHORT)
                self._release()
                return
            self._input = await self._receive(min(portion, _ZIPPED_BYTES))
        data = self._input = self._input if self._member else self._input.lstrip(b"\0")  # Zeros may pad a gzip file.
        if not data and self._drained:
            return
        member = self._member or zlib.decompressobj(self._window_bits(data[0]))
        try:
            part = member.decompress(data, portion)
        except zlib.error:
            raise DamagedBodyError(f"the body is damaged, or is not {self._encoding} as its headers say") from None
        self._input = member.unused_data if member.eof else member.unconsumed_tail
        self._member, self._drained = None if member.eof else member, member.eof or len(part) < portion
        self._unchecked += [memoryview(part)] if part else []
        self._held += len(part)
        self.size += len(part)
        if member.eof or self.size > limits.MAX_UNCHECKED_BYTES or not self._request.content_length:
            self._release()

    def _release(self) -> None:
        self._ready += self._unchecked
        self._unchecked.clear()

    def _window_bits(self, first: int) -> int:
        """`deflate` means zlib's format, but some senders leave its header out."""
        return 16 + zlib.MAX_WBITS if "gzip" in self._encoding else zlib.MAX_WBITS * (1 if first & 15 == 8 else -1)
