"""Messages to frames and back.

A frame is a length and that many bytes of msgpack. A length under 255 is one byte; a larger one is the byte 255 and
four big-endian bytes. The length is checked before the body is kept.
"""

from functools import cache
from typing import Any

import msgspec

from peerd import limits
from peerd.errors import ProtocolError
from peerd.wire.arrays import from_extension, to_extension
from peerd.wire.messages import Message, message_type

LONG = 255

_encoder = msgspec.msgpack.Encoder(enc_hook=to_extension)


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Message]:
    return msgspec.msgpack.Decoder(kind, dec_hook=from_extension)


def encode(message: Message) -> bytes:
    body = _encoder.encode(message)
    return (bytes([len(body)]) if len(body) < LONG else bytes([LONG]) + len(body).to_bytes(4)) + body


class FrameReader:
    """Turns a link's bytes, however they are cut, into messages.

    >>> from peerd.wire.messages import Heartbeat
    >>> frame, reader = encode(Heartbeat()), FrameReader()
    >>> reader.feed(frame[:1]), reader.feed(frame[1:])
    ([], [Heartbeat()])
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._decoder = _decoder(message_type())

    @property
    def in_frame(self) -> bool:
        """Whether part of a frame is waiting for the rest."""
        return bool(self._buffer)

    def feed(self, data: bytes) -> list[Message]:
        buffer = self._buffer
        buffer += data
        messages = []
        while buffer:
            header, length = 1, buffer[0]
            if length == LONG:
                if len(buffer) < 5:
                    break
                header, length = 5, int.from_bytes(buffer[1:5])
                if length > limits.MAX_FRAME_BYTES:
                    raise ProtocolError(f"a frame of {length} bytes is over the limit of {limits.MAX_FRAME_BYTES}")
            if len(buffer) < header + length:
                break
            try:
                messages.append(self._decoder.decode(buffer[header : header + length]))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise ProtocolError(f"a frame cannot be read: {error}") from error
            del buffer[: header + length]
        return messages
