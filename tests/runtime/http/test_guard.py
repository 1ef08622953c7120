import asyncio
import logging
import ssl
from base64 import b64encode

import aiohttp
import pytest

from peerd import limits
from peerd.runtime.address import Address
from tests.runtime.http.web import call
from tests.runtime.tls.issuer import Issuer


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    return tmp_path / "token"


def connect(peer, door="http"):
    return asyncio.open_connection(*Address.parse(peer.addresses[door]))


async def test_a_token_guards_all_but_the_health_routes(embed, token_file):
    peer = await embed(token_file=token_file)
    for path in ("/healthz", "/readyz"):
        assert (await call(peer, path))[0] == 200
    for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic é"}, {"Authorization": "s3cret"}):
        for path, body in (("/status", None), ("/metrics", None), ("/events", None), ("/", None), ("/points", b"1,2")):
            assert (await call(peer, path, body, wrong))[0] == 401
    assert peer.status()["window"]["points"] == 0
    for right in ("Bearer s3cret", "Basic " + b64encode(b"anyone:s3cret").decode()):
        assert (await call(peer, "/points", b"1,2", {"Authorization": right}))[0] == 200


async def test_the_token_guards_ingest_too(embed, token_file):
    peer = await embed(token_file=token_file)
    for data in (b"1,2\n3,4\n", b"s3cret\n1,2\n"):
        reader, writer = await connect(peer, "ingest")
        writer.write(data)
        writer.write_eof()
        await reader.read()
        writer.close()
    assert peer.status()["window"]["points"] == 1


async def test_a_malformed_request_does_not_put_its_token_in_the_log(embed, token_file, caplog):
    caplog.set_level(logging.DEBUG)
    reader, writer = await connect(await embed(token_file=token_file))
    writer.write(b"GET /status HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer s3cret\x00\r\n\r\n")
    assert b" 400 " in await reader.read()
    writer.close()
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://pages.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Host": "pages.example:7402", "Origin": "http://pages.example:7402"},
        {"Host": "localhost.pages.example"},
        {"Host": "seed"},
    ],
)
async def test_a_page_from_elsewhere_can_neither_feed_nor_read(embed, headers):
    peer = await embed()
    assert (await call(peer, "/points", b"1,2", headers))[0] == 403
    assert (await call(peer, "/status", None, headers))[0] == 403
    assert peer.status()["window"]["points"] == 0


async def test_the_peers_own_page_and_allowed_names_pass(embed):
    peer = await embed(allow_hosts="Peers.Example,proxy.example:8443")
    for host in ("localhost:9000", "[::1]:7402", "peers.example", "proxy.example:8443"):
        headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert (await call(peer, "/points", b"1,2", headers))[0] == 200


async def test_off_loopback_private_names_pass_and_public_names_do_not(embed, monkeypatch):
    monkeypatch.setattr(Address, "loopback", False)
    peer = await embed(listen=None, no_auth=True)
    hosts = ("seed:7402", "peerd.default.svc.cluster.local", "pages.example")
    assert [(await call(peer, "/status", None, {"Host": host}))[0] for host in hosts] == [200, 200, 403]


async def test_silent_connections_are_bounded_and_give_up_their_places(embed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HTTP_CONNECTIONS", 2)
    monkeypatch.setattr(limits, "TOKEN_SECONDS", 1.0)
    peer = await embed()
    connections = [await connect(peer) for _ in range(3)]
    answers = [await reader.read() for reader, _ in connections]
    assert [answer[:12] for answer in answers] == [b"", b"", b"HTTP/1.1 503"]
    for _, writer in connections:
        writer.close()
    assert (await call(peer, "/status"))[0] == 200


async def test_a_page_without_tls_is_foreign_to_a_peer_with_it(embed, tmp_path):
    issuer = Issuer(tmp_path)
    peer = await embed(**issuer.issue())
    trusting = ssl.create_default_context(cafile=issuer.ca_file)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trusting)) as session:
        own = peer.addresses["http"]
        for origin, code in ((own, 200), (own.replace("https", "http"), 403)):
            async with session.get(f"{own}/status", headers={"Origin": origin}) as response:
                assert response.status == code
