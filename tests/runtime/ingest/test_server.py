import asyncio
import json
import socket
import struct
from contextlib import AsyncExitStack

import msgpack
import pytest

from peerd import Config, Peer, limits
from peerd.errors import PeerdError
from peerd.points.checks import check
from peerd.points.schema import Schema
from peerd.runtime.budget import Budget
from peerd.runtime.ingest.server import IngestServer
from tests.peers import FREE_PORTS, until


class Ingest:
    """A server, the points that it has passed on, and the test's connections to it."""

    def __init__(self, stack, token):
        self.points = []
        self.fault = None
        self.server = IngestServer(Schema(("x", "y")), 50, self.take, Budget(limits.MAX_UNFINISHED_BYTES), token)
        self._stack = stack
        stack.push_async_callback(self.server.close)

    def take(self, batch):
        if self.fault and [6, 6] in batch.points.tolist():
            raise self.fault
        batch = check(Schema(("x", "y")), batch)
        self.points += batch.points.tolist()
        return batch

    async def open(self, data=b""):
        address = self.server.address
        if address.startswith("unix:"):
            reader, writer = await asyncio.open_unix_connection(address[5:])
        else:
            reader, writer = await asyncio.open_connection(*address.split(":"))
        self._stack.callback(lambda: writer.transport.abort())  # A writer that is let go closes itself.
        writer.write(data)
        return reader, writer

    async def send(self, data):
        reader, writer = await self.open(data)
        writer.write_eof()
        return await reader.read()


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def start(address="127.0.0.1:0", token=None):
            ingest = Ingest(stack, token)
            await ingest.server.start(address)
            return ingest

        yield start


async def test_receipts_come_in_the_senders_format_and_after_the_points(serve):
    ingest = await serve()
    assert json.loads(await ingest.send(b"1,2\nbad\n3,4"))["rejected"] == 1
    reader, _ = await ingest.open(msgpack.packb([5, 6]) + b"\xc0")
    assert msgpack.unpackb(await reader.read(999))["accepted"] == 1
    assert ingest.points == [[1, 2], [3, 4], [5, 6]]


async def test_a_unix_socket_replaces_a_stale_one_but_not_a_live_one(serve, tmp_path_factory):
    path = tmp_path_factory.mktemp("u") / "s"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    ingest = await serve(f"unix:{path}")
    with pytest.raises(PeerdError, match="in use"):
        await serve(f"unix:{path}")
    assert json.loads(await ingest.send(b"1,2\n"))["accepted"] == 1
    await ingest.server.close()
    assert not path.exists()


async def test_a_reset_loses_only_the_unfinished_line(serve):
    ingest = await serve()
    _, writer = await ingest.open(b"1,2\n3,4")
    await until(lambda: ingest.points)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()
    await until(lambda: ingest.server.connections == 0)
    assert ingest.points == [[1, 2]]


async def test_a_refusal_reaches_a_sender_that_is_still_writing(serve):
    ingest = await serve()
    reader, _ = await ingest.open(b"1,2\n" + b"9" * (3 * limits.MAX_LINE_BYTES))
    receipt = json.loads(await reader.readline())
    assert (receipt["accepted"], receipt["error"][:16]) == (1, "a line is longer")


@pytest.mark.parametrize("fault", [KeyError("secret"), MemoryError(), OSError("secret")])
async def test_a_fault_ends_one_connection_with_a_true_receipt_and_is_logged_once(serve, caplog, fault):
    ingest = await serve()
    ingest.fault = fault
    for done in (1, 2):
        reader, writer = await ingest.open(b"1,2\n")
        await until(lambda: len(ingest.points) == done)  # noqa: B023
        writer.write(b"6,6\n" * 100_000)
        receipt = json.loads(await reader.readline())
        assert (receipt["accepted"], "a fault in peerd" in receipt["error"]) == (1, True)
        assert "secret" not in str(receipt)
    assert json.loads(await ingest.send(b"3,4\n"))["accepted"] == 1
    assert [record.exc_info[1] for record in caplog.records] == [fault]


async def test_a_token_is_needed_and_not_waited_for_long(serve, monkeypatch):
    ingest = await serve(token="s3cret")
    assert json.loads(await ingest.send(b"s3cret\n1,2\n"))["accepted"] == 1
    assert "token" in json.loads(await ingest.send(b"3,4\n5,6\n"))["error"]
    monkeypatch.setattr(limits, "TOKEN_SECONDS", 0.05)
    reader, _ = await ingest.open()
    assert "no token came" in json.loads(await reader.read())["error"]
    assert ingest.points == [[1, 2]]


async def test_connections_are_bounded(serve, monkeypatch):
    monkeypatch.setattr(limits, "MAX_INGEST_CONNECTIONS", 2)
    ingest = await serve()
    writers = [(await ingest.open())[1] for _ in range(2)]
    await until(lambda: ingest.server.connections == 2)
    assert "takes no more" in msgpack.unpackb(await ingest.send(b"\xc0"))["error"]
    writers[0].close()
    await until(lambda: ingest.server.connections == 1)
    assert json.loads(await ingest.send(b"1,2\n"))["accepted"] == 1


async def test_unfinished_lines_are_bounded_over_all_connections(serve, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNFINISHED_BYTES", 100_000)
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.05)
    ingest = await serve()
    readers = [(await ingest.open(b" " * 60_000))[0] for _ in range(2)]
    reads = [asyncio.create_task(reader.readline()) for reader in readers]
    (refused,), (kept,) = await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
    kept.cancel()
    assert "unfinished" in json.loads(refused.result())["error"]
    assert json.loads(await ingest.send(b"1,2\n"))["accepted"] == 1


async def test_neither_a_flood_nor_a_sender_that_never_reads_starves_another(serve):
    ingest = await serve()
    await ingest.open(b"\xc0" * 5_000_000)
    await ingest.open(b"0,0\n" * 5_000_000)
    await until(lambda: ingest.points)
    assert json.loads(await ingest.send(b"1,2\n"))["accepted"] == 1
    assert ingest.points.index([1, 2]) < 1_000_000


async def test_many_connections_add_up(serve):
    ingest = await serve()
    receipts = await asyncio.gather(*(ingest.send(b"%d,1\n" % index * 50) for index in range(200)))
    assert [json.loads(receipt)["accepted"] for receipt in receipts] == [50] * 200
    assert sorted(ingest.points) == [[index, 1] for index in range(200) for _ in range(50)]


async def test_closing_takes_what_has_arrived_and_waits_for_no_one(serve):
    ingest = await serve()
    reader, writer = await ingest.open(b"1,2\n")
    await until(lambda: ingest.points)
    writer.write(b"3,4\n5,")
    await ingest.server.close()
    assert (ingest.points, await reader.read(), ingest.server.connections) == ([[1, 2], [3, 4]], b"", 0)


async def test_a_peer_whose_door_has_failed_stops(monkeypatch):
    monkeypatch.setattr(IngestServer, "_readable", None)
    with pytest.raises(PeerdError, match="a fault in peerd stopped the peer"):
        async with Peer(Config(dim=1, **FREE_PORTS)) as peer:
            await peer.wait()
