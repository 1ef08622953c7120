import gzip
import json

import aiohttp
import msgpack
import numpy as np
import pytest

from peerd import limits
from tests.peers import until
from tests.runtime.http.web import call

TWO_CLUSTERS = [[0, 0], [0, 2], [100, 0], [100, 2]]


async def test_a_peer_with_no_data_says_so(embed):
    peer = await embed(threshold=5)
    _, status = await call(peer, "/status")
    assert [status["kmeans"][key] for key in ("state", "version", "centroids")] == ["warming", 0, []]
    assert status["threshold"]["exceeded"] is None
    for path, part in (("/mean", "mean"), ("/centroids", "kmeans"), ("/threshold", "threshold")):
        assert await call(peer, path) == (200, status[part])
    assert await call(peer, "/predict", b"1,2") == (503, {"error": "there is no model yet; send some points first"})
    code, answer = await call(peer, "/rebuild", b"")
    assert (code, "no peer holds a point" in answer["error"]) == (503, True)


async def test_what_is_off_or_absent_is_a_404_with_a_reason(embed):
    peer = await embed(k=0)
    for path, body, said in (
        ("/centroids", None, "k is 0"),
        ("/predict", b"1,2", "k is 0"),
        ("/threshold", None, "--threshold"),
        ("/centroid", None, "/centroids"),
    ):
        code, answer = await call(peer, path, body)
        assert (code, said in answer["error"]) == (404, True)
    assert await call(peer, "/points") == (405, {"error": "this route takes POST"})


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"1,2\n3,4", {}),
        (b"y,x\r\n2,1\r\n4,3\r\n", {}),
        (b'[\n [1, 2],\n {"x": 3, "y": 4}\n]', {}),
        (msgpack.packb(msgpack.ExtType(1, np.array([1, 2, 3, 4], "<f4").tobytes())), {}),
        (gzip.compress(b"1,2\n3,4\n", mtime=0), {"Content-Encoding": "gzip"}),
    ],
    ids=["csv", "header", "json", "batch", "gzip"],
)
async def test_points_arrive_in_every_form(embed, body, headers):
    peer = await embed(fields="x,y")
    code, receipt = await call(peer, "/points", body, headers)
    assert (code, receipt["accepted"], receipt["rejected"]) == (200, 2, 0)
    assert (await call(peer, "/rebuild", b""))[1]["mean"]["center"] == pytest.approx([2, 3])


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize(
    ("head", "rows", "encoding"),
    [
        ("t°C;y\r\n", "1,5;2\r\n2,5;4\r\n", "cp1252"),
        ("y,t°C\n", "8,5\n(2),1-\n", "utf-8"),
        ("", "1,5;2\n2,5;4\n", "utf-8-sig"),
        ("Readings\t\t\n\nplace\tY\tt°C\n", "a\t2\t1.5\nb\t4\t2.5\n", "utf-16"),
        ("t°C,y,remark\n", '"1,5",2,"one\nline more"\n"2,5",4,\n', "utf-8"),
    ],
)
async def test_a_body_may_be_a_table_as_a_spreadsheet_saves_it(embed, head, rows, encoding, repeats):
    peer = await embed(fields="t°C,y")
    code, receipt = await call(peer, "/points", (head + rows * repeats).rstrip().encode(encoding))
    assert (code, receipt["accepted"], receipt["rejected"]) == (200, 2 * repeats, 0)
    assert (await peer.rebuild())["mean"]["center"] == pytest.approx([2, 3])


@pytest.mark.parametrize(
    ("body", "accepted", "said"),
    [
        (b"site,x,y\na,1,2\nb,3,4\nTotal,4,6\n", 2, "totals"),
        (b"x;y\n1;2\n-200;2\n", 1, "x is missing"),
        (b"x;y\n955;1\n1.046;2\n", 0, "two ways"),
        (b"x;secret\n1;2\n", 0, "lacks a field"),
        (b"a,b\n1,2\n", 1, "neither a point nor a header"),
        (b"oops\t,1\n1,2\n", 1, "x is not a number"),
    ],
)
async def test_what_a_table_does_not_give_is_in_the_receipt(embed, body, accepted, said):
    _, receipt = await call(await embed(fields="x,y", missing=[-200]), "/points", body)
    assert (receipt["accepted"], receipt["rejected"]) == (accepted, 1)
    assert said in receipt["errors"][0]["reason"]
    assert "secret" not in str(receipt)


async def test_a_body_with_no_point_is_refused(embed):
    peer = await embed()
    for body in (b"", b"1,nan\n1,2,3\n"):
        assert (await call(peer, "/points", body))[0] == 422
    assert (await call(peer, "/points", b"1,2", {"Content-Type": "multipart/form-data; boundary=x"}))[0] == 415
    assert (await call(peer, "/points", b"1,2", {"Content-Encoding": "gzip"}))[0] in (400, 422)
    assert peer.status()["window"]["points"] == 0


async def test_predict_keeps_the_order_and_changes_nothing(embed, monkeypatch):
    peer = await embed(scale="2,1")
    peer.add(TWO_CLUSTERS)
    model = (await peer.rebuild())["kmeans"]
    left, right = (centroid["id"] for centroid in sorted(model["centroids"], key=lambda centroid: centroid["center"]))
    for inline_work in (limits.INLINE_WORK, 1):
        monkeypatch.setattr(limits, "INLINE_WORK", inline_work)
        _, answer = await call(peer, "/predict", b"100,1\n1,oops\n6,5\n" * 5000)
        assert (answer["version"], answer["ids"]) == (model["version"], [right, None, left] * 5000)
        assert answer["distances"][-3:] == pytest.approx([0, None, 5])
    assert peer.status()["ingest"] == {"accepted": 4, "rejected": 0, "rejected_by_field": {}}
    assert (await call(peer, "/predict", b""))[1]["ids"] == []


async def test_predict_refuses_a_body_past_the_limit_even_when_compressed(embed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 1000)
    peer = await embed()
    peer.add(TWO_CLUSTERS)
    await peer.rebuild()
    body = b"1,2\n" * 1000
    assert (await call(peer, "/predict", body))[0] == 413
    assert (await call(peer, "/predict", gzip.compress(body), {"Content-Encoding": "gzip"}))[0] == 413


async def test_events_tell_of_neighbours_thresholds_and_what_moved(embed):
    peer = await embed(fields="x,y", scale="1,10", k=0, window=4, threshold=100)
    peer.add(TWO_CLUSTERS)
    await peer.rebuild()
    seen = {}
    async with aiohttp.ClientSession() as session, session.get(f"http://{peer.addresses['http']}/events") as response:
        child = await embed(fields="x,y", scale="1,10", name="a\nb", join=peer.addresses["listen"])
        await until(lambda: child.status()["mean"]["version"])
        await child.close()
        peer.add(np.add(TWO_CLUSTERS, [0, 5000]))
        async for line in response.content:
            event = json.loads(line[5:]) if line.startswith(b"data:") else {}
            if event.get("type") in ("joined", "left") or event.get("exceeded") or event.get("reason") == "drift":
                seen[event["type"]] = event
            if len(seen) == 4:
                break
    assert (seen["joined"]["name"], seen["left"]["role"]) == ("a\nb", "child")
    assert seen["model"]["fields"][0] == {
        "name": "y",
        "moved": pytest.approx(500, 0.02),
        "by": pytest.approx(5000, 0.02),
    }
    assert seen["model"]["misfit"] > seen["model"]["previous_epsilon"]


async def test_event_streams_are_bounded_and_freed(embed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENT_STREAMS", 1)
    peer = await embed()
    peer.add(TWO_CLUSTERS)
    await peer.rebuild()
    url = f"http://{peer.addresses['http']}/events?after=0"
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        assert await response.content.readline() == b"id: 1\r\n"
        assert (await call(peer, "/events"))[0] == 503
    await until(lambda: not peer._service.events.subscribers)
