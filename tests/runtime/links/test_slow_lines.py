"""Real peers with TLS at the default timings, behind a proxy that delays and limits their bytes."""

import socket
import time

import numpy as np
import pytest

from peerd.runtime.links.tls import write_key
from tests.peers import until
from tests.proxy import slow_line


@pytest.fixture
def start(embed, tmp_path):
    write_key(tmp_path / "key")
    return lambda **settings: embed(key_file=tmp_path / "key", **settings)


def lost(*peers):
    return sum(peer._service.events.counts["left",] for peer in peers)


async def test_a_link_forms_at_a_round_trip_of_four_seconds(start):
    hub = await start()
    async with slow_line(hub.addresses["listen"], round_trip=4) as address:
        gateway = await start(listen="none", join=address)
        await until(lambda: hub.status()["peers"] == gateway.status()["peers"] == 2)
        assert len((await hub.tree())["peers"]) == 2
        assert not lost(hub, gateway)


async def test_a_name_that_takes_five_seconds_to_resolve(start, monkeypatch):
    hub, real = await start(), socket.getaddrinfo

    def getaddrinfo(host, port, **options):
        time.sleep(5.2 if host == "hub.localhost" else 0)
        return real("127.0.0.1", port, **options | {"flags": socket.AI_NUMERICHOST})

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    gateway = await start(listen="none", join=hub.addresses["listen"].replace("127.0.0.1", "hub.localhost"))
    await until(lambda: gateway.status()["peers"] == 2)


@pytest.mark.parametrize("heartbeat", ["auto", "2s"])
async def test_a_record_that_takes_over_three_heartbeats_drops_no_link(start, heartbeat):
    """The hub's model of 384 dimensions takes about 8 s at 20 kbit/s."""
    shape = {"dim": 384, "k": 6, "heartbeat": heartbeat}
    hub = await start(**shape)
    hub.add(np.random.default_rng(0).normal(size=(500, 384)))
    version = (await hub.rebuild())["kmeans"]["version"]
    async with slow_line(hub.addresses["listen"], bandwidth=20_000) as address:
        gateway = await start(**shape, listen="none", join=address)
        await until(lambda: gateway.status()["kmeans"]["version"] >= version)
        assert len((await hub.tree())["peers"]) == 2
        assert not lost(hub, gateway)
