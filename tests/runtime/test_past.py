import json
import time
import urllib.request

import peerd
from tests.peers import PATIENCE, request, wait_for


def first_event(peer, after):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{peer.http}/events?after={after}", None, PATIENCE) as stream:
        return next(json.loads(line[5:]) for line in stream if line.startswith(b"data:"))


def test_the_history_and_the_ids_outlast_a_stop_and_a_crash(launch, tmp_path):
    settings = {"dim": 2, "k": 1, "tau": "50ms", "window": 2, "state_dir": tmp_path / "state"}
    peer = launch(**settings)
    peer.send([[1, 2], [3, 4]])
    peer.post("/rebuild")
    wait_for(lambda: any(score["shares"] for score in peer.get("/history")["scores"]))
    peer.stop()
    last, between = len(peer.log()) - 2, time.time()  # All but its start and its stop.

    peer = launch(**settings)
    peer.send([[9, 9], [9, 9]])
    peer.post("/rebuild")
    client = peerd.Client(http=peer.http)
    past, lately = client.history("7d"), client.history(between)
    centers = [model["centroids"][0]["center"] for model in past["models"] if model["monitor"] == "kmeans"]
    assert (centers[0], centers[-1]) == ([2, 3], [9, 9])
    assert [event["id"] for event in past["events"]] == list(range(1, len(past["events"]) + 1))
    assert lately["events"][0] == first_event(peer, last) == past["events"][last]
    assert client.history("2999-01-01") == {"models": [], "scores": [], "events": []}
    assert request(peer.http, "/history?since=soon")[0] == 400
    peer.kill()

    peer, last = launch(**settings), past["events"][-1]["id"]
    gap = first_event(peer, last + 50)
    assert (gap["type"], gap["after"]) == ("gap", last + 50) and gap["id"] > last + 50
    assert peer.get("/history")["events"][:last] == past["events"]


async def test_with_no_state_dir_it_is_kept_in_memory_and_none_keeps_nothing(embed, tmp_path):
    for peer, monitors in (
        (await embed(), {"mean", "kmeans"}),
        (await embed(history="none", state_dir=tmp_path), set()),
    ):
        peer.add([[1, 2]])
        await peer.rebuild()
        assert {model["monitor"] for model in (await peer.history())["models"]} == monitors
    assert not list(tmp_path.glob("history*"))


async def test_a_history_that_cannot_be_opened_does_not_stop_the_peer(embed, tmp_path):
    (tmp_path / "history.sqlite").mkdir()
    peer = await embed(state_dir=tmp_path)
    peer.add([[1, 2]])
    assert "only in memory" in (await peer.rebuild())["hints"][0]
    assert (await peer.history())["models"]
