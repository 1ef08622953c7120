import asyncio
import socket
import time
from contextlib import ExitStack, suppress
from datetime import datetime

import numpy as np
import pytest

from peerd import Client, Config, Peer, PeerdError
from peerd.core.node import Node
from peerd.errors import ConfigError
from peerd.runtime.address import Address
from peerd.runtime.links.preamble import Preamble
from tests.peers import FREE_PORTS, until


def blob(center, count=100):
    return np.random.default_rng(0).normal(center, 0.1, (count, len(center)))


async def test_peers_hold_one_model_in_the_users_units(embed):
    root = await embed(fields="x,y", scale="1,100", name="root")
    leaf = await embed(fields="x,y", scale="1,100", name="leaf", join=root.addresses["listen"], listen=None, http=None)
    root.add(blob([0, 1000], 300))
    leaf.add(blob([8, 2000], 100))
    await until(lambda: leaf.status()["peers"] == 2)

    status = await leaf.rebuild()
    assert status["mean"]["center"] == pytest.approx([2, 1250], abs=0.1)
    small, large = sorted(status["kmeans"]["centroids"], key=lambda centroid: centroid["share"])
    assert (small["center"], small["share"]) == (pytest.approx([8, 2000], abs=0.1), pytest.approx(0.25))
    assert status["kmeans"]["centroids"] == root.status()["kmeans"]["centroids"]
    assert leaf.predict([[8, 2000], [np.nan, 0], [0, 1000]])["ids"] == [small["id"], None, large["id"]]
    listed = [(peer["name"], peer["parent"], peer["points"]) for peer in (await leaf.tree())["peers"]]
    assert listed == [("leaf", "root", 100), ("root", None, 300)]


async def test_bad_points_are_counted_by_field(embed):
    peer = await embed(fields="x,y", missing="-200", bounds="x=0:10")
    receipt = peer.add([[1, 1], [11, 1], [1, -200], [2, np.inf]])
    assert (receipt["accepted"], receipt["rejected"]) == (1, 3)
    assert peer.status()["ingest"] == {"accepted": 1, "rejected": 3, "rejected_by_field": {"x": 1, "y": 2}}


async def test_a_default_port_moves_when_it_is_taken():
    with ExitStack() as stack:
        for port in (7400, 7401, 7402):
            with suppress(OSError):  # Then something else holds it, which serves as well.
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
        async with Peer(Config(dim=1)) as peer:
            assert not {Address.parse(address).port for address in peer.addresses.values()} & {0, 7400, 7401, 7402}


@pytest.mark.parametrize("door", FREE_PORTS)
async def test_a_failed_start_leaves_nothing_open(embed, door, tmp_path):
    taken = (await embed()).addresses[door]
    tasks = asyncio.all_tasks()
    with pytest.raises(PeerdError, match=f"in use.*--{door}"):
        await embed(**{door: taken}, state_dir=tmp_path)
    assert asyncio.all_tasks() <= tasks
    await embed(state_dir=tmp_path)


async def test_a_closed_peer_frees_its_ports_and_refuses_points(embed):
    tasks = asyncio.all_tasks()
    peer = await embed()
    addresses = peer.addresses
    await peer.close()
    assert asyncio.all_tasks() == tasks
    with pytest.raises(PeerdError, match="not running"):
        peer.add([[1, 2]])
    assert (await embed(**addresses)).addresses == addresses


async def test_another_thread_is_refused(embed):
    peer = await embed()
    with pytest.raises(PeerdError, match="thread"):
        await asyncio.to_thread(peer.add, [[1, 2]])


async def test_a_fault_in_the_core_ends_the_peer_and_gives_no_receipt(monkeypatch):
    peer = Peer(Config(dim=1, **FREE_PORTS))
    await peer.start()
    monkeypatch.setattr(Node, "handle", lambda *_: 1 / 0)
    with pytest.raises(PeerdError):
        peer.add([[1]])
    with pytest.raises(PeerdError, match="ZeroDivisionError"):
        await peer.wait()


@pytest.mark.parametrize("jump", [3600, -3600])
async def test_a_jump_of_the_wall_clock_only_changes_dates(embed, monkeypatch, jump):
    root = await embed(max_age="10m")
    child = await embed(join=root.addresses["listen"])
    root.add(blob([0, 0]))
    await until(lambda: child.status()["mean"]["version"])
    version, wall = (await child.rebuild())["mean"]["version"], time.time
    monkeypatch.setattr(time, "time", lambda: wall() + jump)

    mean = (await child.rebuild())["mean"]
    assert (mean["version"] > version, mean["points"], mean["peers"]) == (True, 100, 2)
    assert datetime.fromisoformat(mean["built_at"]).timestamp() == pytest.approx(time.time(), abs=120)


async def test_a_large_window_is_rebuilt_on_the_worker_thread(embed):
    peer = await embed(dim=16, k=4, window=100_000)
    points = np.concatenate([blob(np.full(16, 5.0 * index), 25_000) for index in range(4)])
    peer.add(points)
    centers = [centroid["center"][0] for centroid in (await peer.rebuild())["kmeans"]["centroids"]]
    assert sorted(centers) == pytest.approx([0, 5, 10, 15], abs=0.05)


async def test_asking_straight_after_the_first_points_gives_their_model(embed):
    peer = await embed(tau="1h")
    client = Client(http=peer.addresses["http"])
    assert (await asyncio.to_thread(client.centroids))["state"] == "warming"
    peer.add([[0, 0], [9, 9]])
    model = await asyncio.to_thread(client.centroids)
    assert sorted(centroid["center"] for centroid in model["centroids"]) == [[0, 0], [9, 9]]


async def test_a_client_clusters_the_recent_past(embed):
    peer = await embed(microclusters=True)
    peer.add([[0, 0], [9, 9], [20, 0]])
    found = await asyncio.to_thread(Client(http=peer.addresses["http"]).clusters, 3, 60)
    assert (found["horizon"], len(found["centroids"])) == (60, 3)


async def test_clusters_take_numpys_numbers_and_the_times_that_http_takes(embed):
    root = await embed(microclusters=True)
    child = await embed(join=root.addresses["listen"])
    root.add(blob([0, 0]))
    await until(lambda: child.status()["peers"] == 2)
    found = await child.clusters(np.int64(20), "10m")
    assert (found["horizon"], len(found["centroids"])) == (600, 20)
    for k, horizon in ((2.5, None), ("2", None), (2, "soon")):
        with pytest.raises(ConfigError, match=r"^(k|horizon)\b"):
            await child.clusters(k, horizon)


async def test_a_fault_in_a_link_is_named(monkeypatch):
    peer = Peer(Config(dim=1, **FREE_PORTS))
    await peer.start()
    monkeypatch.setattr(Preamble, "read", lambda _: 1 / 0)
    with socket.create_connection(Address.parse(peer.addresses["listen"])), pytest.raises(PeerdError) as caught:
        await peer.wait()
    assert "stopped the peer: ZeroDivisionError" in str(caught.value)
