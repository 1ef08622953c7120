import asyncio
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from peerd import clock, limits
from peerd.clustree import ClusTree, Feeder
from peerd.runtime.microclusters.clusterer import Microclusterer
from tests.peers import FREE_PORTS, flags, until
from tests.runtime.http.web import call

OLD = np.array([[0.0, 0.0], [30.0, 0.0], [0.0, 30.0]])
NEW = OLD + 100


@pytest.fixture(scope="module", autouse=True)
def kernels():
    ClusTree.compile()


@pytest.fixture
def compiler(monkeypatch):
    """It is busy until the event is set."""
    done = threading.Event()
    monkeypatch.setattr(ClusTree, "compile", staticmethod(done.wait))
    yield done
    done.set()


@pytest.fixture
def skip(monkeypatch):
    """Moves the clocks of the trees and their feeders on by some seconds."""
    skipped = []
    later = SimpleNamespace(
        time=lambda: time.time() + sum(skipped),
        monotonic=lambda: time.monotonic() + sum(skipped),
        now=lambda: clock.now() + sum(skipped),
    )
    for name in ("tree.clock", "tree.wall", "feeder.time"):
        monkeypatch.setattr(f"peerd.clustree.{name}", later)
    return skipped.append


def around(centers, count, seed=0):
    return np.tile(centers, (count, 1)) + np.random.default_rng(seed).normal(size=(count * len(centers), 2))


def column(answer, key):
    return np.array([centroid[key] for centroid in answer["centroids"]])


def gaps(centers, answer):
    return np.linalg.norm(centers[:, None] - column(answer, "center"), axis=2)


async def network(embed, count, **settings):
    root = await embed(microclusters=True, tier=0, fanout=2, **settings)
    join = root.addresses["listen"]
    peers = [root, *[await embed(microclusters=True, join=join, fanout=2, **settings) for _ in range(count - 1)]]
    await until(lambda: all(peer.status()["peers"] == count for peer in peers))
    return peers


async def test_microclusters_are_in_the_users_units(embed):
    peer = await embed(microclusters=True, scale=[10, 1000])
    assert await call(peer, "/microclusters") == (200, {"microclusters": []})
    await call(peer, "/points", b"10,5000\n10,5000\n-30,0\n")
    assert (await call(peer, "/microclusters?horizon=1h"))[1]["microclusters"] == [
        {"center": [10, 5000], "weight": 2, "radius": 0},
        {"center": [-30, 0], "weight": 1, "radius": 0},
    ]


async def test_clusters_cost_what_central_kmeans_does_and_leave_the_model_alone(embed):
    from sklearn.cluster import KMeans

    scale, random = np.array([1, 10, 100, 1, 1, 1.0]), np.random.default_rng(0)
    peers = await network(embed, 4, fields=list("abcdef"), scale=scale, epsilon=1000)
    sites = [random.gamma(2, size=(2000, 6)) + random.normal(size=6) for _ in peers]
    for peer, site in zip(peers, sites, strict=True):
        peer.add(site * scale)
    await peers[0].rebuild()
    points, version = np.concatenate(sites), peers[0].status()["kmeans"]["version"]
    for k in (3, 12):
        _, answer = await call(peers[-1], f"/clusters?k={k}&horizon=1h")
        assert (answer["peers"], answer["weight"], len(answer["centroids"])) == (4, pytest.approx(8000), k)
        distances = np.linalg.norm(points[:, None] - column(answer, "center") / scale, axis=2)
        labels, nearest = distances.argmin(axis=1), distances.min(axis=1)
        assert np.square(nearest).sum() < 1.1 * KMeans(k, n_init=3, random_state=0).fit(points).inertia_
        radii = column(answer, "radius")
        assert radii @ column(answer, "share") == pytest.approx(nearest.mean(), rel=0.06)
        assert radii == pytest.approx(np.bincount(labels, nearest) / np.bincount(labels), rel=0.15)
    assert peers[0].status()["kmeans"]["version"] == version


async def test_a_short_horizon_shows_the_new_clusters_and_a_long_one_both(embed, skip):
    peers = await network(embed, 3)
    for peer in peers:
        peer.add(around(OLD, 300))
        await peer.microclusters()
    skip(600)
    for peer in peers:
        peer.add(around(NEW, 300))
    both = await peers[1].clusters(6, 3600)
    assert gaps(np.vstack([OLD, NEW]), both).min(axis=1).max() < 0.5
    recent = await peers[2].clusters(3, 300)
    assert gaps(NEW, recent).min(axis=1).max() < 0.5
    assert (recent["weight"], both["weight"]) == pytest.approx((2700, 5400))


async def test_a_peer_without_them_asks_and_relays_but_is_not_counted(embed):
    root = await embed()
    assert (await call(root, "/microclusters"))[0] == (await call(root, "/clusters"))[0] == 404
    leaves = [await embed(microclusters=True, parent=root.addresses["listen"]) for _ in range(2)]
    await until(lambda: all(peer.status()["peers"] == 3 for peer in (root, *leaves)))
    assert await root.clusters() == {"peers": 2, "weight": 0, "horizon": None, "centroids": []}
    for peer, point in zip((root, *leaves), ([0, 0], [1, 1], [5, 5]), strict=True):
        peer.add([point])
    for peer in (root, leaves[0]):
        answer = await peer.clusters(5)
        assert (answer["peers"], sorted(column(answer, "center").tolist())) == (2, [[1, 1], [5, 5]])


@pytest.mark.parametrize("query", ["k=0", "k=-1", "k=2.5", "k=1025", "horizon=soon", "horizon=-1", "horizon=1e999"])
async def test_a_wrong_parameter_is_named(embed, query):
    code, answer = await call(await embed(microclusters=True), f"/clusters?{query}")
    assert (code, answer["error"].startswith(query.partition("=")[0])) == (400, True)


async def test_each_connection_is_a_stream(embed, monkeypatch):
    streams = []
    monkeypatch.setattr(Feeder, "put", lambda self, points, stream: streams.append(stream))
    peer = await embed(microclusters=True)
    writers = [(await asyncio.open_connection(*peer.addresses["ingest"].split(":")))[1] for _ in range(2)]
    for sent, writer in enumerate(writers * 2):
        writer.write(b"1,2\n")
        await until(lambda sent=sent: len(streams) > sent)
    assert streams[0] == streams[2] != streams[1] == streams[3]
    for writer in writers:
        writer.close()


async def test_a_question_waits_for_the_compiler_and_rebuilds_do_not(embed, compiler):
    peer = await embed(microclusters=True, window=100_000)
    peer.add(around(OLD, 30_000))  # So many that a rebuild needs the worker thread.
    asking = asyncio.create_task(peer.clusters(3, 3600))
    for _ in range(2):
        assert (await asyncio.wait_for(peer.rebuild(), 30))["kmeans"]["points"] == 90_000
    assert not asking.done()
    compiler.set()
    assert (await asking)["weight"] == pytest.approx(90_000)


async def test_a_peer_that_is_still_compiling_is_not_left_out(embed, compiler, monkeypatch):
    monkeypatch.setattr(limits, "MICROCLUSTERS_SECONDS", 0.01)
    monkeypatch.setattr(limits, "ASK_SECONDS", 0)
    root = await embed(microclusters=True, k=3)
    child = await embed(join=root.addresses["listen"], k=2)
    root.add(around(OLD, 10))
    await until(lambda: child.status()["peers"] == 2)
    assert [(await call(root, "/microclusters"))[0], (await call(child, "/clusters"))[0]] == [503, 503]
    monkeypatch.setattr(limits, "ASK_SECONDS", 60)
    compiler.set()
    assert len((await child.clusters())["centroids"]) == 3  # The root's k.


async def test_a_failed_tree_does_not_stop_ingest(embed, monkeypatch):
    def exhausted(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(ClusTree, "insert", exhausted)
    peer = await embed(microclusters=True)
    peer.add([[1, 2]])
    code, answer = await call(peer, "/microclusters")
    assert (code, "MemoryError" in answer["error"]) == (503, True)
    assert peer.add([[3, 4]])["accepted"] == 1
    assert "Micro-clustering has stopped" in peer.status()["hints"][0]


async def test_the_checkpoint_keeps_the_tree_even_through_a_run_without_it(embed, tmp_path):
    peer = await embed(microclusters=True, state_dir=tmp_path, window=10)
    peer.add(around(OLD, 100))
    await peer.microclusters()
    await peer.close()

    without = await embed(state_dir=tmp_path)
    without.add([[1, 2]])
    await without.close()

    answer = await (await embed(microclusters=True, state_dir=tmp_path)).clusters(3, 3600)
    assert answer["weight"] == pytest.approx(300)
    assert gaps(OLD, answer).min(axis=1).max() < 0.5


async def test_a_stop_does_not_wait_for_the_compiler_and_loses_no_point(embed, compiler, skip, tmp_path):
    for centers in (OLD, NEW):
        peer = await embed(microclusters=True, state_dir=tmp_path, window=10)
        peer.add(around(centers, 100))
        await peer.close()
        skip(600 if centers is OLD else 0)
    compiler.set()
    for _ in range(2):  # The second finds them in the tree, and no longer beside it.
        peer = await embed(microclusters=True, state_dir=tmp_path)
        assert (await peer.clusters(6, 3600))["weight"] == pytest.approx(600)
        assert {each["center"][0] > 50 for each in await peer.microclusters(300)} == {True}
        await peer.close()


async def test_a_backlog_and_a_tree_are_restored_under_another_scale(compiler):
    points, arrays = np.array([[10.0, 5000], [-30, 0]]), None
    for run, scale in enumerate(np.array([[10, 1000], [2, 0.5], [7, 7.0]])):
        clusterer = Microclusterer(np.array([3.0, 4.0]), math.inf)
        if arrays:
            clusterer.restore(arrays)
        clusterer.put(points, None)
        clusterer.rescale(scale)
        if run:  # The first run stops with all its points queued.
            compiler.set()
            for horizon in (None, 3600):
                centers, weights, _ = await clusterer.read(horizon)
                assert weights.sum() == 2 * (run + 1)
                assert np.unique(centers.round(6), axis=0).tolist() == [[-30, 0], [10, 5000]]
        arrays = dict(clusterer.to_arrays())
        assert arrays["scale"].tolist() == clusterer.scale.tolist() == scale.tolist()
        clusterer.close()


async def test_a_checkpoint_with_a_broken_tree_is_set_aside(embed, tmp_path):
    await (await embed(state_dir=tmp_path)).close()
    with (
        zipfile.ZipFile(tmp_path / "checkpoint.zip", "a") as archive,
        archive.open("microclusters/format.npy", "w") as file,
    ):
        np.save(file, np.array(1))
    assert await (await embed(microclusters=True, state_dir=tmp_path)).microclusters() == []
    assert (tmp_path / "checkpoint.set-aside-1.zip").exists()


def test_a_peer_serves_and_stops_while_it_compiles(launch, tmp_path):
    peer = launch(dim=2, microclusters=True, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")})
    peer.send(OLD)
    assert peer.post("/rebuild")["mean"]["points"] == 3
    assert peer.get("/dashboard/state?microclusters")["microclusters"] == "loading"
    assert peer.stop(signal.SIGTERM) == 0


def test_numba_is_not_imported_when_they_are_off(tmp_path):
    script = f"""
import asyncio, sys, peerd
async def main():
    async with peerd.Peer(peerd.Config(dim=1, state_dir=sys.argv[1], **{json.dumps(FREE_PORTS)})) as peer:
        peer.add([[1.0]])
        await peer.rebuild(), await peer.clusters()
asyncio.run(main())
sys.exit("numba" in sys.modules or "llvmlite" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_without_the_extra_the_error_names_it():
    script = "import sys; sys.modules['numba'] = None; from peerd.cli import main; main()"
    arguments = flags({**FREE_PORTS, "dim": 2, "microclusters": True})
    result = subprocess.run([sys.executable, "-c", script, "run", *arguments], capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "peerd[microclusters]" in result.stderr
