"""One open connection, which carries one of the node's links: frames to bytes and back, through TLS if there is a key.

Frames wait until `flush`, so that those of one turn of the node share a TLS record and a packet. The send queue is
bounded.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, cast

from peerd import limits
from peerd.core.effects import Send
from peerd.core.events import Refused
from peerd.core.inputs import Closed, Congested, Input, Opened, Received, Receiving
from peerd.errors import ProtocolError
from peerd.runtime.sockets import cause
from peerd.runtime.tls.session import Session
from peerd.wire.framing import FrameReader, encode
from peerd.wire.overhead import ANSWERED, HANDSHAKE, wire_bytes

DELAYED_ACK_SECONDS = 0.25  # Linux has sent a delayed acknowledgement by then.


@dataclass
class Traffic:
    messages_sent: int = 0
    heartbeats_sent: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    wire_bytes: int = 0  # Both ways, with TLS and TCP.


class Give(Protocol):
    def __call__(self, *items: Input) -> None:
        """Hand inputs to the node, as one turn."""


class Owner(Protocol):
    open: dict[int, "Connection"]
    give: Give
    refuse: Callable[[Refused], None]


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, owner: Owner, opened: Opened, session: Session | None, traffic: Traffic) -> None:
        self._traffic = traffic
        self._owner = owner
        self._opened = opened
        self._number = opened.link
        self._session = session
        self._reader = FrameReader()
        self._queued = bytearray()
        self._wants_answer = False
        self._uncounted = 0  # Bytes received since the last that ended a frame.
        self._reason: str | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._ack_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._owner.open[self._number] = self
        self._traffic.wire_bytes += HANDSHAKE
        self._owner.give(self._opened)
        if self._session and self._session.in_record:
            self.data_received(b"")  # The first frames came together with the end of the handshake.

    def data_received(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        try:
            plain = self._session.decrypt(data) if self._session else data
            messages = self._reader.feed(plain)
        except ssl.SSLError as error:
            self.abort(f"TLS failed ({error.reason})")
            return
        except ProtocolError as error:
            self._owner.refuse(Refused(self._opened.dialled or self._opened.host, str(error)))
            self.abort(str(error))
            return
        inputs: list[Input] = [Received(self._number, message) for message in messages]
        self._traffic.bytes_received += len(plain)
        self._uncounted += len(plain)
        if self._reader.in_frame or (self._session and self._session.in_record):
            inputs.append(Receiving(self._number))
        else:
            answered = any(isinstance(message, ANSWERED) for message in messages)
            self._traffic.wire_bytes += wire_bytes(self._uncounted, answered)
            self._uncounted = 0
        self._owner.give(*inputs)
        if self._ack_timer:
            self._ack_timer.cancel()
        self._ack_timer = asyncio.get_running_loop().call_later(DELAYED_ACK_SECONDS, self._delay_next_ack)

    def pause_writing(self) -> None:
        self._owner.give(Congested(self._number, True))

    def resume_writing(self) -> None:
        self._owner.give(Congested(self._number, False))

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._linger, self._ack_timer):
            if timer:
                timer.cancel()
        if self._owner.open.pop(self._number, None):
            reason = self._reason or (cause(exc) if isinstance(exc, OSError) else None)
            self._owner.give(Closed(self._number, reason, broken=True) if reason else Closed(self._number))

    def queue(self, send: Send) -> None:
        if self._transport.is_closing():
            return
        frame, traffic = encode(send.message), self._traffic
        if self._transport.get_write_buffer_size() + len(self._queued) + len(frame) > limits.MAX_SEND_QUEUE_BYTES:
            self.abort(f"it is not reading, and over {limits.MAX_SEND_QUEUE_BYTES} bytes wait for it")
            return
        self._queued += frame
        self._wants_answer |= isinstance(send.message, ANSWERED)
        traffic.bytes_sent += len(frame)
        traffic.heartbeats_sent += send.upkeep
        traffic.messages_sent += not send.upkeep

    def flush(self) -> None:
        frames, answered = self._queued, self._wants_answer
        self._queued, self._wants_answer = bytearray(), False
        if frames and not self._transport.is_closing():
            self._traffic.wire_bytes += wire_bytes(len(frames), answered)
            self._transport.write(self._session.encrypt(frames) if self._session else frames)

    def close(self) -> None:
        """Sends what is queued, unless the other end does not take it in time."""
        self.flush()
        if not self._transport.is_closing():
            self._transport.close()
            self._linger = asyncio.get_running_loop().call_later(limits.CLOSE_SECONDS, self._transport.abort)

    def abort(self, reason: str) -> None:
        self._reason = reason
        self._transport.abort()

    def _delay_next_ack(self) -> None:
        """After a pause Linux acknowledges at once, in a packet of its own. This lets the answer carry it instead."""
        if hasattr(socket, "TCP_QUICKACK") and not self._transport.is_closing():
            self._transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, False)
