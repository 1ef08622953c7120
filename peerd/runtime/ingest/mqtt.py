"""Points from MQTT brokers.

A message is acknowledged only once the peer has taken it, and the broker keeps the session while the peer is away, so
it sends again whatever was not taken. paho talks to each broker on a thread, and hands the messages to the event loop.
"""

import asyncio
import hashlib
import re
import secrets
import socket
import ssl
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peerd import limits
from peerd.errors import ConfigError, PeerdError
from peerd.points.batch import Batch, Fault, gather, no_points
from peerd.points.formats import messages
from peerd.points.records import NO_FIELD, RecordReader
from peerd.points.schema import Schema, are_unnamed
from peerd.points.stream import Stream
from peerd.points.values import number
from peerd.runtime.ingest.faults import Faults
from peerd.runtime.ingest.topics import Broker, Match, Subscription
from peerd.runtime.logs import log

if TYPE_CHECKING:
    from paho.mqtt.client import MQTTMessage

_KEEPALIVE_SECONDS = 60
_RETRY_SECONDS = 1, 4  # The first pause before a new attempt, and the longest.
_START_SECONDS = 2.0  # A peer waits this long for its subscriptions, so that it is ready when it says so.
_STOP_SECONDS = 1.0
_VALUE = re.compile(r'\{[^{}]*"value"')  # An object that stands for one value.
_TOO_LONG = Fault(f"an MQTT message is longer than {limits.MAX_LINE_BYTES:,} bytes")


class Mqtt:
    """`seen` has the checksums of the latest messages, oldest first. A checkpoint keeps it with the points."""

    def __init__(
        self, urls: Sequence[str], schema: Schema, take: Callable[[Batch], Batch], seen: dict[str, int]
    ) -> None:
        self.schema, self.take, self.seen = schema, take, seen
        self._subscriptions = [Subscription.parse(url) for url in urls]
        self._sessions: list[Session] = []
        self._faults = Faults()

    @property
    def problems(self) -> list[str]:
        return [session.problem for session in self._sessions if session.problem]

    async def start(self, identity: str, password_file: Path | None, ca_file: Path | None) -> None:
        """A broker that cannot be reached is tried again for as long as the peer runs."""
        try:
            password = password_file.read_bytes().rstrip(b"\r\n") if password_file else None
        except OSError as error:
            raise ConfigError(f"mqtt_password_file: cannot read {password_file}: {error.strerror}") from error
        for broker in dict.fromkeys(each.broker for each in self._subscriptions):
            own = [each for each in self._subscriptions if each.broker == broker]
            self._sessions.append(Session(self, broker, own, identity, password, ca_file))
        await _wait([session.tried for session in self._sessions], _START_SECONDS)

    async def close(self) -> None:
        for session in self._sessions:
            await session.close()

    def read(self, match: Match, topic: str, payload: bytes) -> Iterator[Batch]:
        """A message that meets a fault is rejected. Left with the broker, it would come again and block all others."""
        try:
            yield from self._read(match, topic, payload)
        except PeerdError:
            raise
        except Exception as error:
            yield self.take(no_points(self.schema.dim, Fault(self._faults.note(error))))

    def _read(self, match: Match, topic: str, payload: bytes) -> Iterator[Batch]:
        """A payload is one field's value if its topic names a field, and otherwise is read as a request's body is."""
        schema = self.schema
        name = match.field or topic.removesuffix("/state").rpartition("/")[2]
        if not payload or (match.field and not schema.named([name])):
            return  # An empty message only clears a retained one, and a device may have topics for other things.
        reader, label = RecordReader(schema), match.label
        if schema.hold and not label:
            label = messages.device_of(schema, match.others) or None
        text = payload[: limits.MAX_LINE_BYTES].decode(errors="replace").strip()
        bare = not set(text) & set("{[=\n")
        if len(payload) > limits.MAX_LINE_BYTES:
            yield self.take(gather(schema, [reader.row(_TOO_LONG, label)]))
        elif match.field or (schema.named([name]) and (bare or (_VALUE.match(text) and name not in text))):
            value = messages.parse_json(text) if text.startswith(("{", "[", '"')) else text
            record = messages.one_value(schema, name, value, messages.device_of(schema, match.others))
            yield self.take(gather(schema, [reader.read(record, label)]))
        elif match.open_ended and number(text) is not None and not are_unnamed(schema.fields):
            yield self.take(gather(schema, [reader.row(NO_FIELD, label)]))  # It may be the battery's level.
        else:
            own = reader.row((), label).label
            stream = Stream(schema, 0, lambda batch: self.take(_labelled(batch, own)), body=True)
            yield from stream.feed(payload)
            yield from stream.end()


def _labelled(batch: Batch, label: str | None) -> Batch:
    return replace(batch, labels=[own or label for own in batch.labels or [None] * batch.records]) if label else batch


class Session:
    """The methods whose names start with `_on` run on paho's thread."""

    def __init__(
        self,
        owner: Mqtt,
        broker: Broker,
        subscriptions: list[Subscription],
        identity: str,
        password: bytes | None,
        ca_file: Path | None,
    ) -> None:
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError as error:
            raise ConfigError("mqtt needs the `mqtt` extra: pip install 'peerd[mqtt]'") from error
        self.problem: str | None = None
        self.tried = asyncio.Event()  # Set once the first attempt has succeeded or failed.
        self._owner, self._broker, self._subscriptions = owner, broker, subscriptions
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[tuple[int, MQTTMessage] | None] = asyncio.Queue()
        self._room = threading.Semaphore(limits.MAX_MQTT_WAITING)
        self._gone = asyncio.Event()
        self._connection = 0  # Counts them, since a message's number means nothing on another.
        self._subscribed = self._closing = False
        # Every broker must take an id of 23 letters and digits.
        self._id = "peerd" + hashlib.sha256(f"{identity} {broker.user}".encode()).hexdigest()[:18]
        client = self._client = Client(CallbackAPIVersion.VERSION2, self._id, clean_session=False, manual_ack=True)
        if broker.user:
            client.username_pw_set(broker.user, password)  # type: ignore[arg-type]  # paho takes bytes too.
        if broker.secure:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=ca_file))
            except OSError as error:
                raise ConfigError(f"mqtt_ca_file: cannot read {ca_file}: {error.strerror}") from error
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_subscribe, client.on_disconnect = self._on_subscribe, self._on_disconnect
        client.on_message = self._on_message
        client.reconnect_delay_set(*_RETRY_SECONDS)
        client.connect_async(*broker.address, _KEEPALIVE_SECONDS)
        self._taking = asyncio.create_task(self._take_messages())
        client.loop_start()

    async def close(self) -> None:
        """What has been handed over is taken and acknowledged first. The broker keeps the rest."""
        self._closing = True
        self._inbox.put_nowait(None)
        try:
            await self._taking
        finally:
            self._room.release()
            connected = self._client.is_connected()
            self._client.disconnect()
        await _wait([self._gone] if connected else [], _STOP_SECONDS)

    async def _take_messages(self) -> None:
        try:
            while item := await self._inbox.get():
                connection, message = item
                for _ in self._batches(message):
                    await asyncio.sleep(0)
                if connection == self._connection:
                    self._client.ack(message.mid, message.qos)
                self._room.release()
        except PeerdError:
            pass  # The peer has stopped.
        except Exception:
            log.exception("a fault in peerd stopped it from taking MQTT messages")
            self._report("is no longer read, because of a fault in peerd; restart the peer")

    def _batches(self, message: "MQTTMessage") -> Iterator[Batch]:
        """A retained message comes again with each subscription, and any other if its acknowledgement was lost."""
        seen, topic = self._owner.seen, message._topic.decode(errors="replace")
        checksum = zlib.crc32(message.payload, zlib.crc32(message._topic))
        by_topic = f"{self._broker.address}/{hashlib.sha256(message._topic).hexdigest()[:16]}"
        by_number = f"{self._broker.address}#{message.mid % limits.MAX_MQTT_WAITING}"
        if (message.retain and seen.get(by_topic) == checksum) or (
            message.dup and seen.get(by_number) == checksum + (message.mid << 32)
        ):
            return
        if match := next(filter(None, (each.match(topic) for each in self._subscriptions)), None):
            yield from self._owner.read(match, topic, bytes(message.payload))
        for key, value in ((by_topic, checksum), (by_number, checksum + (message.mid << 32))):
            seen.pop(key, None)
            seen[key] = value
            if len(seen) > limits.MAX_MQTT_TOPICS:
                del seen[next(iter(seen))]

    def _on_message(self, client: object, data: object, message: "MQTTMessage") -> None:
        if not self._closing and self._room.acquire():
            self._call(self._inbox.put_nowait, (self._connection, message))

    def _on_connect(self, client: object, data: object, flags: Any, reason: Any, properties: object) -> None:
        if reason.is_failure:
            self._call(self._report, f"refuses this peer: {str(reason).lower()}")
        elif self._subscribed and flags.session_present:
            self._call(self._report, None)
        else:
            self._subscribed = False
            self._client.subscribe([(each.filter, 1) for each in self._subscriptions])

    def _on_subscribe(self, client: object, data: object, mid: int, reasons: list[Any], properties: object) -> None:
        refused = [each.filter for each, code in zip(self._subscriptions, reasons, strict=False) if code.is_failure]
        self._subscribed = not refused
        self._call(self._report, f"refuses the topic {refused[0]}" if refused else None)

    def _on_connect_fail(self, client: object, data: object) -> None:
        error = sys.exception()  # paho calls this while it handles the error.
        cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
        self._call(self._report, f"cannot be reached: {str(cause).lower().rstrip('.')}")

    def _on_disconnect(self, client: object, data: object, flags: object, reason: object, properties: object) -> None:
        self._connection += 1
        self._call(self._lost)

    def _call(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, *arguments)

    def _lost(self) -> None:
        if self._closing:
            self._gone.set()
        elif not self.problem:
            self._report("has closed the connection")

    def _report(self, what: str | None) -> None:
        """Each change is logged once, however many attempts it lasts."""
        problem = what and f"The MQTT broker at {self._broker.address} {what}"
        details = {"details": {"type": "mqtt", "broker": str(self._broker.address), "connected": not what}}
        if problem and problem != self.problem and not self._closing:
            log.warning("%s", problem, extra=details)
        elif not problem:
            log.info("subscribed at the MQTT broker at %s as %s", self._broker.address, self._id, extra=details)
        self.problem = problem
        self.tried.set()


async def _wait(events: list[asyncio.Event], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()


def identity(state_dir: Path | None, particulars: object) -> str:
    """What a peer's id at a broker is made from: the same at each start, and unlike any other peer's.

    A state directory keeps it wherever the peer runs next. Otherwise it follows from the machine and the `particulars`.
    """
    if state_dir is None:
        return f"{socket.gethostname()} {uuid.getnode()} {particulars}"
    path = state_dir / "mqtt-id"
    try:
        if not (path.exists() and path.stat().st_size):
            path.write_text(secrets.token_hex(16) + "\n")
        return path.read_text(errors="replace").strip()
    except OSError as error:
        raise PeerdError(f"cannot keep the MQTT id in {path}: {error.strerror}") from error
