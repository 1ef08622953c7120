"""Clients that do not read, do not finish or do not wait. `benchmarks.overload` has the memory and the times."""

import asyncio
import gc
import gzip
import json
import socket
import tracemalloc
from contextlib import ExitStack

import numpy as np
import pytest

from peerd import limits
from peerd.core.questions.roster import TreeQuestion
from peerd.runtime.address import Address
from peerd.runtime.http.connections import Connections
from tests.peers import until
from tests.runtime.http.web import call

ROWS = 200_000  # Their answer is more than the kernel takes for a client that does not read.
MANY = gzip.compress(b"[1,2]\n" * ROWS)
GZIP = {"Content-Encoding": "gzip"}


def get(path):
    return b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % path


def post(path, body, headers=b"", missing=0):
    return (
        b"POST %b HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n" % (path, headers, len(body) + missing)
        + body
    )


PREDICT_MANY = post(b"/predict", MANY, b"Content-Encoding: gzip\r\n")


@pytest.fixture
async def peer(embed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNFINISHED_BYTES", 1 << 18)
    monkeypatch.setattr(limits, "MAX_UNREAD_BYTES", 1 << 15)
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.1)
    peer = await embed()
    peer.add([[0.1, 0.3], [5, 5]])
    await peer.rebuild()
    return peer


@pytest.fixture
def connections(monkeypatch):
    """The server's connections."""
    found, admit = set(), Connections.admit

    def noting(self, connection):
        found.add(self)
        return admit(self, connection)

    monkeypatch.setattr(Connections, "admit", noting)
    return lambda which: [each for server in found for each in getattr(server, which)]


@pytest.fixture
def hog():
    """`await hog(peer, data)` sends the bytes, and leaves the socket open and unread."""
    with ExitStack() as stack:

        async def start(peer, data):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 12)
            client.connect(Address.parse(peer.addresses["http"]))
            client.setblocking(False)
            await asyncio.get_running_loop().sock_sendall(client, data)
            return client

        yield start


async def rest(client):
    """What the peer sends until it closes."""
    data = bytearray()
    while True:
        try:
            if not (more := await asyncio.get_running_loop().sock_recv(client, 1 << 20)):
                return bytes(data)
        except ConnectionResetError:
            return bytes(data)
        data += more


async def test_a_request_larger_than_the_budget_succeeds_while_others_hold_their_answers(peer, connections, hog):
    for _ in range(2):
        await hog(peer, PREDICT_MANY)
    await until(lambda: connections("unread"))
    assert (await call(peer, "/predict", b"5,5"))[1]["distances"] == [0]
    code, answer = await call(peer, "/predict", MANY, GZIP)
    assert (code, len(answer["ids"])) == (200, ROWS)
    await until(lambda: not connections("open"))
    assert peer._service.unfinished.free == limits.MAX_UNFINISHED_BYTES


async def test_a_slow_reader_is_cut_off_only_at_its_deadline_if_nobody_waits(peer, connections, hog, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0)
    client = await hog(peer, PREDICT_MANY.replace(b"Host", b"Connection: close\r\nHost"))
    await until(lambda: connections("unread"))
    await call(peer, "/status")
    assert len(json.loads((await rest(client)).partition(b"\r\n\r\n")[2])["ids"]) == ROWS
    monkeypatch.setattr(limits, "UNREAD_SECONDS", 0.05)
    await hog(peer, PREDICT_MANY)
    await until(lambda: connections("unread"))
    await until(lambda: not connections("open"))


async def test_a_body_that_finds_no_room_gets_503_and_may_be_sent_again(peer, hog, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 60)
    monkeypatch.setattr(limits, "ROOM_SECONDS", 0.01)
    await hog(peer, post(b"/points", b"[" + b" " * 900_000, missing=1))
    await until(lambda: peer._service.unfinished._exempt)
    client = await hog(peer, post(b"/points", MANY, b"Content-Encoding: gzip\r\nConnection: close\r\n"))
    head = (await rest(client)).partition(b"\r\n\r\n")[0]
    assert (b" 503 " in head, b"Retry-After: 1" in head, peer.status()["ingest"]["accepted"]) == (True, True, 2)


async def test_a_stalled_sender_loses_its_room_and_learns_what_was_taken(peer, hog):
    client = await hog(peer, post(b"/points", b"1,2\n" + b"1" * 900_000, missing=1))
    await until(lambda: peer._service.unfinished._exempt)
    assert (await call(peer, "/points", MANY, GZIP))[1]["accepted"] == ROWS
    client.shutdown(socket.SHUT_WR)
    receipt = json.loads((await rest(client)).partition(b"\r\n\r\n")[2])
    assert (receipt["accepted"], "too many unfinished" in receipt["error"]) == (1, True)


async def test_large_answers_are_shared_and_unread_ones_make_way(embed, connections, hog, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNREAD_BYTES", 1 << 15)
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.1)
    peer = await embed(dim=4096, k=8)
    peer.add(np.random.default_rng(0).normal(size=(8, 4096)))
    await peer.rebuild()
    made, status = [], peer._service.status
    monkeypatch.setattr(peer._service, "status", lambda: made.append(1) or status())
    for _ in range(30):
        await hog(peer, get(b"/status") * 3)
    await until(lambda: 0 < len(connections("unread")) == len(connections("open")))
    assert len((await call(peer, "/status"))[1]["kmeans"]["centroids"]) == 8
    assert len(made) < 10
    await until(lambda: not connections("open"))


@pytest.mark.parametrize(("requests", "state"), [(200, "unread"), (0, "idle")])
async def test_a_client_that_does_nothing_gives_up_its_place(peer, connections, hog, monkeypatch, requests, state):
    monkeypatch.setattr(limits, "MAX_HTTP_CONNECTIONS", 1)
    monkeypatch.setattr(limits, "STALL_SECONDS", 0)
    await hog(peer, get(b"/") * requests)
    await until(lambda: connections(state))
    assert (await call(peer, "/healthz"))[0] == 200


async def test_pipelined_requests_are_all_answered_in_order(peer, hog):
    pair = post(b"/points", b"1,2\n" * 100) + get(b"/healthz")
    client = await hog(peer, b"")
    reading = asyncio.create_task(rest(client))
    await asyncio.get_running_loop().sock_sendall(client, pair * 300)
    client.shutdown(socket.SHUT_WR)
    bodies = [json.loads(line) for line in (await reading).splitlines() if line.startswith(b"{")]
    assert [body.get("accepted") for body in bodies] == [100, None] * 300


@pytest.mark.parametrize("path", ["/points", "/predict", "/baseline"])
@pytest.mark.parametrize("cut", [0, 4])
async def test_a_refused_body_is_freed_without_the_garbage_collector(peer, path, cut):
    body = gzip.compress(b"\x91" + b"\xc1" * 2_000_000)
    gc.disable()
    tracemalloc.start()
    try:
        assert (await call(peer, path, body[: len(body) - cut], GZIP))[0] in (400, 422)
        await until(lambda: tracemalloc.get_traced_memory()[0] < 1_500_000, 5)
    finally:
        tracemalloc.stop()
        gc.enable()


async def test_endless_headers_are_refused(peer, hog):
    client = await hog(peer, get(b"/status")[:-2] + (b"X: " + b"x" * 8000 + b"\r\n") * 9)
    assert (await rest(client)).startswith(b"HTTP/1.1 431")


async def test_blank_lines_count_against_the_limit_of_predict(peer, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 100_000)
    assert (await call(peer, "/predict", gzip.compress(b"\n" * 200_000), GZIP))[0] == 413


async def test_a_body_that_its_sender_cuts_short_gets_a_receipt(peer, hog, caplog):
    client = await hog(peer, post(b"/points", b"1,2\n3,4", missing=1))
    await until(lambda: peer.status()["ingest"]["accepted"] == 3)
    client.shutdown(socket.SHUT_WR)
    receipt = json.loads((await rest(client)).partition(b"\r\n\r\n")[2])
    assert (receipt["accepted"], receipt["error"], caplog.text) == (1, "the body is cut short", "")


async def test_the_wave_of_a_client_that_has_left_is_called_off(peer, hog, monkeypatch):
    monkeypatch.setattr(TreeQuestion, "answer", lambda *_: None)
    waves = peer._service.driver.node.waves
    client = await hog(peer, get(b"/tree"))
    await until(lambda: waves._open)
    client.close()
    await until(lambda: not waves._open, 30)
