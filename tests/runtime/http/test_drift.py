import asyncio
import json

import numpy as np
import pytest

from peerd import Client
from tests.peers import until
from tests.runtime.http.web import call


def usual(seed, count=1500):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, 2)) + [30, 0] * rng.integers(2, size=(count, 1))


@pytest.fixture
async def pair(embed):
    root = await embed(name="root")
    leaf = await embed(name="leaf", join=[root.addresses["listen"]])
    await until(lambda: leaf.status()["peers"] == root.status()["peers"] == 2)
    root.add(usual(0))
    leaf.add(usual(1))
    return root, leaf


async def test_a_baseline_of_the_windows_is_made_used_saved_and_removed_at_any_peer(pair):
    root, leaf = pair
    live = (await leaf.rebuild())["kmeans"]["centroids"]
    code, drift = await call(leaf, "/baseline", b"")
    assert (code, drift["drifting"], drift["baseline"]["points"]) == (200, False, 3000)
    shares = {each["id"]: pytest.approx(each["share"], abs=0.03) for each in live}
    assert {each["id"]: each["baseline_share"] for each in drift["clusters"]} == shares
    assert (await call(root, "/baseline"))[1] == leaf.baseline()
    before = (await call(root, "/predict?model=baseline", b"[[0,0],[0,9],[0]]"))[1]
    assert before["p_values"] == [pytest.approx(1, abs=0.05), 0, None]

    leaf.add(usual(2) + np.array([0, 9]), labels="warm")
    await until(lambda: root.status()["drift"]["drifting"])
    await root.rebuild()
    assert root.predict([[0, 0], [0, 9], [0, None]], model="baseline") == before
    client = Client(http=root.addresses["http"])
    assert (await asyncio.to_thread(client.drift))["fields"][0]["name"] == "x1"
    (site,) = (await asyncio.to_thread(client.sites, 1))["sites"]
    assert (site["peer"], site["label"], site["state"]) == ("leaf", "warm", "unusual")
    assert leaf.own_sites()["sites"][0]["label"] == "warm"
    assert {each["label"] for each in (await asyncio.to_thread(client.examples, "novel"))["examples"]} == {"warm"}
    assert (await root.examples(live[0]["id"], 3))["examples"][0]["distance"] < 0.2

    saved = await asyncio.to_thread(client.baseline)
    await asyncio.to_thread(client.clear_baseline)
    await until(lambda: leaf.status()["drift"] is None)
    assert (await call(leaf, "/baseline", json.dumps(saved, indent=2).encode()))[1]["drifting"]


@pytest.mark.parametrize(
    ("path", "body", "code", "complaint"),
    [
        ("/drift", None, 404, "no baseline"),
        ("/baseline", None, 404, "no baseline"),
        ("/predict?model=baseline", b"1,2\n", 404, "no baseline"),
        ("/predict?model=other", b"1,2\n", 400, "`live` or `baseline`"),
        ("/baseline", b"", 503, "at least 200 points"),
        ("/baseline", b"x,y\n1,2\n", 400, "not a file from `peerd baseline`"),
        ("/sites?top=0", None, 400, "top"),
        ("/examples?cluster=77", None, 400, "one of the ids"),
    ],
)
async def test_a_request_that_cannot_be_met_says_why(embed, path, body, code, complaint):
    peer = await embed()
    peer.add(usual(0, 50))
    found, answer = await call(peer, path, body)
    assert found == code
    assert complaint in answer["error"]


async def test_the_threshold_shows_the_means_distance(embed):
    peer = await embed(threshold=1)
    peer.add([[2, 4], [4, 4]])
    await until(lambda: peer.status()["threshold"]["exceeded"])
    assert peer.status()["threshold"]["distance"] == pytest.approx(5)
