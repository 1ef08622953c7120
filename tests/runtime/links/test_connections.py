import asyncio
import socket
import ssl
from contextlib import suppress

import numpy as np
import pytest

from peerd import limits
from peerd.core.effects import Send
from peerd.core.inputs import Closed, Congested, Opened
from peerd.runtime.address import Address
from peerd.runtime.links.connections import Connections
from peerd.runtime.links.preamble import Preamble
from peerd.runtime.links.tls import read_keys, write_key
from peerd.runtime.tls.session import Session
from peerd.wire.framing import FrameReader
from peerd.wire.messages import PROTOCOL_VERSION, Direction
from peerd.wire.overhead import HANDSHAKE, wire_bytes
from tests.peers import free_address, until

PLAIN = Preamble(PROTOCOL_VERSION, ()).encode()


@pytest.fixture
def key_file(tmp_path):
    """`key_file("old", "new")` is a file with those keys."""

    def combine(*names):
        for name in names:
            if not (tmp_path / name).exists():
                write_key(tmp_path / name)
        path = tmp_path / f"{'+'.join(names)}.key"
        path.write_text("".join((tmp_path / name).read_text() for name in names))
        return path

    return combine


@pytest.fixture
def dns(monkeypatch):
    """Names resolve as this dictionary says, and no query leaves the process."""
    records, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, *arguments, **options):
        options["flags"] = socket.AI_NUMERICHOST
        return [found for ip in records.get(host, [host]) for found in real(ip, port, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return records


def together(*peers):
    return until(lambda: all(peer.status()["peers"] == len(peers) for peer in peers))


def refusals(caplog):
    return [record.getMessage() for record in caplog.records if "no link with" in record.getMessage()]


def attempts(peer):
    return peer._service.events.counts["refused",]


def can_bind(host):
    with suppress(OSError), socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET):
        return True
    return False


async def exchange(peer, data):
    """All that a peer says to these bytes before it hangs up."""
    reader, writer = await asyncio.open_connection(*Address.parse(peer.addresses["listen"]))
    writer.write(data)
    heard = b""
    with suppress(ConnectionError):
        while piece := await asyncio.wait_for(reader.read(4096), 30):
            heard += piece
    writer.close()
    return heard


@pytest.mark.parametrize("setting", ["join", "parent"])
async def test_a_peer_may_start_before_the_one_it_dials(embed, setting):
    address = free_address()
    early = await embed(**{setting: address})
    await until(lambda: "connection refused" in str(early.status()["hints"]))
    assert early.status()["mean"]["state"] == "isolated"
    await together(early, await embed(listen=address))


async def test_a_name_that_resolves_late(embed, dns):
    seed = await embed()
    late = await embed(join=seed.addresses["listen"].replace("127.0.0.1", "seed.localhost"))
    await until(lambda: "does not resolve" in str(late.status()["hints"]))
    dns["seed.localhost"] = ["127.0.0.1"]
    await together(seed, late)


@pytest.mark.skipif(not can_bind("127.0.0.2"), reason="this system has one loopback address")
async def test_a_name_with_several_records_one_of_them_the_peer_itself(embed, dns):
    port = Address.parse(free_address()).port
    hosts = dns["all.localhost"] = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
    others = [await embed(listen=f"{host}:{port}") for host in hosts[1:]]
    await together(*others, await embed(listen=f"{hosts[0]}:{port}", join=f"all.localhost:{port}"))


@pytest.mark.skipif(not can_bind("::1"), reason="this system has no IPv6")
async def test_ipv6(embed, key_file):
    doors = dict.fromkeys(("listen", "ingest", "http"), "[::1]:0") | {"key_file": key_file("a")}
    first = await embed(**doors)
    await together(first, await embed(**doors, join=first.addresses["listen"]))


@pytest.mark.skipif(not can_bind("127.0.0.2"), reason="this system has one loopback address")
async def test_without_a_key_no_record_off_loopback_is_dialled(embed, dns, monkeypatch):
    monkeypatch.setattr(Address, "loopback", property(lambda address: address.host != "127.0.0.2"))
    dns["seed.localhost"] = ["127.0.0.2"]
    with socket.create_server(("127.0.0.2", 0)) as outside:
        peer = await embed(join=f"seed.localhost:{outside.getsockname()[1]}")
        await until(lambda: "not on loopback" in str(peer.status()["hints"]))
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


async def test_a_key_is_replaced_one_peer_at_a_time(embed, key_file):
    both = await embed(key_file=key_file("old", "new"))
    files = [key_file("old"), key_file("new"), key_file("new", "old")]
    await together(both, *[await embed(key_file=file, join=both.addresses["listen"]) for file in files])


@pytest.mark.parametrize(
    ("theirs", "said"),
    [
        (lambda key_file: {"key_file": key_file("b")}, "--key-file"),
        (lambda key_file: {"key_file": None}, "no key"),
        (lambda key_file: {"fields": "x0,pressure"}, "pressure"),
        (lambda key_file: {"cluster": "staging"}, "staging"),
    ],
)
async def test_both_ends_say_once_why_they_cannot_link(embed, key_file, caplog, theirs, said):
    listener = await embed(key_file=key_file("a"))
    caller = await embed(**{"key_file": key_file("a")} | theirs(key_file), join=listener.addresses["listen"])
    await until(lambda: min(attempts(listener), attempts(caller)) >= 3)
    assert [said in refusal for refusal in refusals(caplog)] == [True, True]
    assert listener.status()["peers"] == caller.status()["peers"] == 1


async def test_both_ends_name_the_protocol_versions(embed, caplog, monkeypatch):
    listener = await embed()
    monkeypatch.setattr("peerd.runtime.links.connections.PROTOCOL_VERSION", 99)
    caller = await embed(join=listener.addresses["listen"])
    await until(lambda: min(attempts(listener), attempts(caller)) >= 3)
    assert sorted(refusal.partition(": ")[2] for refusal in refusals(caplog)) == [
        f"it speaks protocol version {PROTOCOL_VERSION}, and this peer version 99",
        f"it speaks protocol version 99, and this peer version {PROTOCOL_VERSION}",
    ]


@pytest.mark.parametrize("certificate", [None, "other"])
async def test_knowing_the_fingerprint_is_not_having_the_key(embed, key_file, certificate):
    peer = await embed(key_file=key_file("a"))
    claim = Preamble(PROTOCOL_VERSION, (read_keys(key_file("a"))[0].fingerprint,)).encode()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(key_file(certificate))
    reader, writer = await asyncio.open_connection(*Address.parse(peer.addresses["listen"]))
    writer.write(claim)
    assert await reader.readexactly(len(claim)) == claim
    with suppress(OSError):
        await writer.start_tls(context)
        assert await reader.read() == b""
    writer.close()
    await until(lambda: attempts(peer))
    assert peer.status()["traffic"]["bytes_sent"] == len(claim)


@pytest.mark.parametrize("data", [b"GET / HTTP/1.1\r\n\r\n", PLAIN + b"\x03abc", PLAIN + b"\xff" * 5])
async def test_nonsense_closes_that_link_alone(embed, caplog, data):
    root = await embed()
    child = await embed(join=root.addresses["listen"])
    await together(root, child)
    await exchange(root, data)
    assert len(refusals(caplog)) == 1
    assert len((await child.tree())["peers"]) == 2


async def test_links_are_bounded_in_number_and_in_time_to_open(embed, monkeypatch, caplog):
    monkeypatch.setattr(limits, "MAX_LINKS", 2)
    monkeypatch.setattr(limits, "GREETING_SECONDS", 0.5)
    peer = await embed()
    assert await asyncio.gather(*(exchange(peer, b"") for _ in range(3))) == [b""] * 3
    assert refusals(caplog) == ["no link with 127.0.0.1: this peer already has 2 links"]
    assert (await exchange(peer, PLAIN)).startswith(PLAIN)


async def test_a_neighbour_that_never_reads_is_dropped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SEND_QUEUE_BYTES", 4 * limits.MIB)
    told = []
    links = Connections([], [], lambda *items: told.extend(items), told.append)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as deaf:
        listener.setblocking(False)
        accepting = asyncio.create_task(links.accept(listener))
        deaf.sendall(PLAIN)
        await until(lambda: told)
        for _ in range(100):
            links.send(Send(0, Direction(0, 0, np.zeros(limits.MIB // 8))))
            links.flush()
        await until(lambda: not links.open)
        accepting.cancel()
    assert [type(item) for item in told] == [Opened, Congested, Closed]
    assert "not reading" in told[-1].reason
    assert links.traffic.messages_sent < 50


async def test_both_ends_count_the_same_bytes_on_the_wire_and_a_dial_to_itself_counts_none(embed, key_file):
    address = free_address()
    hub = await embed(key_file=key_file("a"), listen=address, join=address)
    await until(lambda: hub.status()["mean"]["state"] == "warming")
    assert hub.status()["traffic"]["wire_bytes"] == 0
    leaf = await embed(key_file=key_file("a"), listen="none", join=address)
    await together(hub, leaf)
    await hub.tree()
    ours, theirs = (peer.status()["traffic"] for peer in (hub, leaf))
    assert ours["wire_bytes"] == pytest.approx(theirs["wire_bytes"], rel=0.1)
    assert ours["wire_bytes"] > HANDSHAKE + theirs["bytes_sent"] + theirs["bytes_received"] + 4 * wire_bytes(1)


async def test_the_frames_of_one_turn_share_a_record(embed, key_file, monkeypatch):
    hub = await embed(key_file=key_file("a"))
    records, encrypt = [], Session.encrypt
    monkeypatch.setattr(Session, "encrypt", lambda self, plain: records.append(bytes(plain)) or encrypt(self, plain))
    await together(hub, await embed(key_file=key_file("a"), join=hub.addresses["listen"]))
    kinds = [[type(message).__name__ for message in FrameReader().feed(record)] for record in records]
    assert ["Hello", "Seek"] in kinds and any(each.count("Install") == 2 for each in kinds)
