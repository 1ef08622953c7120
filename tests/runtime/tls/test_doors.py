"""Ingest and HTTP over TLS."""

import asyncio
import json
import os
import socket
from contextlib import suppress

import numpy as np
import pytest

from peerd import Client, PeerdError, limits
from peerd.client import asker
from peerd.runtime.address import Address
from peerd.runtime.tls.session import Session
from peerd.runtime.tls.trust import Trust
from tests.peers import PeerProcess, peerd, wait_for
from tests.runtime.tls.issuer import Issuer

ROWS = 100_000
BODY = b"1,2\n" * (ROWS - 1) + b"3,4"
REQUESTS = {
    "ingest": b"s3cret\n" + BODY,
    "http": b"POST /points HTTP/1.1\r\nHost: peer\r\nAuthorization: Bearer s3cret\r\nContent-Length: %d\r\n\r\n%s"
    % (len(BODY), BODY),
}


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    return Issuer(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def peer(issuer):
    (token := issuer.ca_file.with_name("token")).write_text("s3cret\n")
    process = PeerProcess(token.with_name("log"), fields="x,y", k=1, tau="50ms", token_file=token, **issuer.issue())
    yield process
    assert process.stop() == 0
    assert [record for record in process.log() if record["level"] != "info"] == []


@pytest.fixture
def client(peer, issuer):
    with Client(peer.ingest, peer.http, token="s3cret", ca_file=issuer.ca_file) as client:
        yield client


def bare(address):
    return address.partition("://")[2]


def accepted(client):
    return client.status()["ingest"]["accepted"]


def shake_hands(address, issuer):
    sock, session = socket.create_connection(Address.parse(bare(address)), 60), session_for(issuer)
    session.decrypt(b"")
    while not session.established:
        sock.sendall(session.replies())
        session.decrypt(sock.recv(1 << 16))
    sock.sendall(session.replies())
    return sock, session


def session_for(issuer):
    context = Trust(issuer.ca_file).context
    context.check_hostname = False
    return Session(context)


def last_receipt(sock, session):
    with sock.makefile("rb") as file:
        answer = session.decrypt(file.read())
    return json.loads(answer.rpartition(b"\r\n")[2])


def test_a_client_sends_and_asks(peer, client):
    assert (peer.ingest[:6], peer.http[:8]) == ("tls://", "https://")
    assert [client.send(np.ones((count, 2)))["accepted"] for count in (ROWS, 1)] == [ROWS, 1]
    wait_for(lambda: client.centroids()["version"])
    assert len(client.predict(np.ones((ROWS, 2)))["ids"]) == ROWS


def test_requests_share_a_connection_until_the_peer_closes_it(launch, tmp_path, monkeypatch):
    issuer, dialled, dial = Issuer(tmp_path), [], socket.create_connection
    settings = {"dim": 2, **issuer.issue()}
    monkeypatch.setattr(asker, "REUSE_SECONDS", 600)
    monkeypatch.setattr(socket, "create_connection", lambda *where: dialled.append(where) or dial(*where))
    first = launch(**settings)
    with Client(http=first.http, ca_file=issuer.ca_file) as client:
        assert (client.send([[1, 2]])["accepted"], accepted(client), len(dialled)) == (1, 1, 1)
        first.stop()
        assert launch(**settings, http=bare(first.http)).http == first.http
        assert (accepted(client), len(dialled)) == (0, 2)
        monkeypatch.setattr(os, "getpid", lambda: 0)  # As after a fork.
        assert (accepted(client), len(dialled)) == (0, 3)


def test_the_commands_take_a_ca_file_or_trust_the_system(peer, issuer):
    env = os.environ | {"PEERD_TOKEN_FILE": str(issuer.ca_file.with_name("token"))}
    fed = peerd("feed", "--to", bare(peer.ingest), "--ca-file", issuer.ca_file, input="1,2\n", env=env)
    assert json.loads(fed.stdout)["accepted"] == 1
    assert (
        "removed"
        in peerd("baseline", "--clear", "--http", bare(peer.http), "--ca-file", issuer.ca_file, env=env).stdout
    )
    assert "kmeans" in peerd("status", peer.http, env=env | {"SSL_CERT_FILE": str(issuer.ca_file)}).stdout
    assert "--ca-file" in peerd("feed", "--to", peer.ingest, "--wait", 600, input="1,2\n", env=env).stderr


@pytest.mark.parametrize("door", ["ingest", "http"])
@pytest.mark.parametrize("farewell", [False, True])
@pytest.mark.parametrize("then", ["waits", "shuts", "closes"])
def test_however_a_sender_ends_all_its_points_are_taken(peer, issuer, client, door, farewell, then):
    before, (sock, session) = accepted(client), shake_hands(getattr(peer, door), issuer)
    with sock:
        sock.sendall(session.encrypt(REQUESTS[door]) + (session.farewell() if farewell else b""))
        if then == "shuts":
            sock.shutdown(socket.SHUT_WR)
        if then == "shuts" or (then == "waits" and farewell):
            assert last_receipt(sock, session)["accepted"] == ROWS
    wait_for(lambda: accepted(client) == before + ROWS)


def test_a_record_that_is_cut_short_does_not_end_a_line(peer, issuer):
    sock, session = shake_hands(peer.ingest, issuer)
    with sock:
        sock.sendall(session.encrypt(b"s3cret\n1,2\n3,4") + session.encrypt(b"00\n")[:-1])
        sock.shutdown(socket.SHUT_WR)
        receipt = last_receipt(sock, session)
    assert (receipt["accepted"], receipt["error"]) == (1, "the connection ended in the middle of a TLS record")


def test_errors_name_their_cause(peer, issuer, launch, tmp_path):
    misnamed, expired = Issuer(tmp_path / "misnamed"), Issuer(tmp_path / "expired")
    plain, others = (
        launch(dim=2),
        [launch(dim=2, **misnamed.issue("127.0.0.2")), launch(dim=2, **expired.issue(days=-1))],
    )
    for addresses, ca_file, words in [
        ((bare(peer.ingest), bare(peer.http)), None, "speaks TLS; write its address as"),
        ((plain.ingest, plain.http), issuer.ca_file, "does not speak TLS"),
        ((peer.ingest, peer.http), None, "issuer as --ca-file"),
        ((peer.ingest, peer.http), expired.ca_file, "issuer as --ca-file"),
        ((others[0].ingest, others[0].http), misnamed.ca_file, "not valid for '127.0.0.1'"),
        ((others[1].ingest, others[1].http), expired.ca_file, "has expired"),
    ]:
        client = Client(*addresses, token="s3cret", ca_file=ca_file)
        with pytest.raises(PeerdError, match=words):
            client.send([[1, 2]])
        with pytest.raises(PeerdError, match=words):
            client.status()
    assert plain.status()["ingest"]["accepted"] == 0
    with pytest.raises(PeerdError, match="asks for TLS"):
        Client(http=f"http://{plain.http}", ca_file=issuer.ca_file).status()
    with pytest.raises(PeerdError, match="holds no certificate"):
        Client(ca_file=issuer.key_file)


@pytest.mark.parametrize("door", ["ingest", "http"])
async def test_handshakes_count_as_connections_and_have_a_deadline(embed, tmp_path, monkeypatch, caplog, door):
    monkeypatch.setattr(limits, f"MAX_{door.upper()}_CONNECTIONS", 2)
    monkeypatch.setattr(limits, "TOKEN_SECONDS", 1.0)
    issuer = Issuer(tmp_path)
    address = (await embed(**issuer.issue())).addresses[door]
    session = session_for(issuer)
    session.decrypt(b"")
    hello, streams = session.replies(), []
    for _ in range(3):
        streams.append(await asyncio.open_connection(*Address.parse(bare(address))))
        streams[-1][1].write(hello)
        await asyncio.sleep(0.01)
    answered = []
    for reader, writer in streams:
        with suppress(ConnectionError):
            answered += (await reader.read())[:1]
        writer.close()
    assert len(answered) == 2
    with Client(**{door: address}, ca_file=issuer.ca_file) as client:
        assert (await asyncio.to_thread(client.send, [[1, 2]]))["accepted"] == 1
    assert caplog.text == ""


async def test_a_unix_socket_stays_plain(embed, tmp_path_factory):
    issuer = Issuer(tmp_path_factory.mktemp("u"))
    peer = await embed(ingest=f"unix:{issuer.ca_file.with_name('s')}", **issuer.issue())
    with Client(peer.addresses["ingest"], ca_file=issuer.ca_file) as client:
        assert (await asyncio.to_thread(client.send, [[1, 2]]))["accepted"] == 1
