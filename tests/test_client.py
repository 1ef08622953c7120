import asyncio

import numpy as np
import pandas as pd
import pytest

import peerd
from tests.peers import PeerProcess, free_address, wait_for


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    (folder / "token").write_text("s3cret\n")
    process = PeerProcess(folder / "log", fields="x,y", k=2, window=100, tau="50ms", token_file=folder / "token")
    yield process
    process.kill()


@pytest.mark.parametrize("way", ["ingest", "http"])
def test_each_receipt_is_for_its_own_points(peer, way):
    with peerd.Client(**{way: getattr(peer, way)}, token="s3cret") as client:
        assert client.send(np.ones((100_000, 2), dtype="f4"))["accepted"] == 100_000
        for _ in range(12):
            receipt = client.send([[1, 2], [3, np.nan]])
            assert (receipt["accepted"], receipt["errors"]) == (1, [{"record": 2, "reason": "y is missing"}])
        assert client.send([[np.inf, 0]])["rejected"] == 1
        assert client.send([])["accepted"] == 0
        with pytest.raises(peerd.PeerdError, match=r"shape \(n, 2\)"):
            client.send(np.ones((4, 3)))


def test_a_data_frame_becomes_a_model(peer):
    frame = pd.DataFrame({"site": "a", "Y": [10.0, 30.0] * 50, "x": [1.0, 3.0] * 50})
    with peerd.Client(peer.ingest, f"http://{peer.http}/", token="s3cret") as client:
        client.send(frame)
        wait_for(lambda: client.centroids()["version"])
        assert client.rebuild()["window"]["points"] == 100
        assert client.mean()["center"] == pytest.approx([2, 20])
        ids = {round(centroid["center"][0]): centroid["id"] for centroid in client.centroids()["centroids"]}
        prediction = client.predict([[3, 34], [np.nan, 0], [1, 10]])
        assert prediction["ids"] == [ids[3], None, ids[1]]
        assert prediction["distances"][0] == pytest.approx(4)


def test_errors_name_their_cause(peer):
    for client, words in [
        (peerd.Client(peer.ingest, peer.http, token="wrong"), "token"),
        (peerd.Client(peer.ingest, peer.http), "token"),
        (peerd.Client(peer.http, peer.ingest), "a peer's"),
        (peerd.Client(free_address(), free_address()), "Is a peer running"),
    ]:
        with pytest.raises(peerd.PeerdError, match=words):
            client.send([[1, 2]])
        with pytest.raises(peerd.PeerdError, match=words):
            client.status()
    with pytest.raises(peerd.PeerdError, match="only an ingest address"):
        peerd.Client(peer.ingest).status()


def test_a_client_outlives_a_restart(launch):
    first = launch(dim=1)
    with peerd.Client(first.ingest) as client:
        client.send([1, 2])
        first.stop()
        assert launch(dim=2, ingest=first.ingest).ingest == first.ingest
        assert client.send([1, 2])["accepted"] == 1


@pytest.mark.parametrize("way", ["ingest", "http"])
async def test_send_gives_the_receipt_that_add_does(embed, way):
    settings = {"fields": "x,y", "hold": "1m", "label_field": "id", "time_field": "t", "max_age": "1h"}
    local, remote = await embed(**settings), await embed(**settings)
    with peerd.Client(**{way: remote.addresses[way]}) as client:
        for points, labels, counts in [
            ([{"id": "a", "x": 1}, {"id": "b", "deep": {"y": 2}}], None, (0, 2, 0)),
            ([{"y": 2}, {"x": "oops"}, {"x": 1, "y": 2, "t": "2013-03-01"}], ["a", "b", "c"], (1, 0, 2)),
            (pd.DataFrame({"id": ["d", "d"], "x": [1, None], "y": [None, 2]}), None, (1, 1, 0)),
            (np.ones((10_000, 2)), range(10_000), (10_000, 0, 0)),
        ]:
            receipt = await asyncio.to_thread(client.send, points, labels)
            assert receipt == local.add(points, labels=labels)
            assert (receipt["accepted"], receipt["held"], receipt["rejected"]) == counts
    assert remote.status()["ingest"] == local.status()["ingest"]
