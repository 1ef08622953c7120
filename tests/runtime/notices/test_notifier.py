"""Real peers, a real webhook and a real broker, all on loopback."""

import json
import logging
import os
import ssl

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import peerd
from peerd import limits
from peerd.runtime.notices import notifier, outbox, policy
from tests.peers import until
from tests.runtime.http.web import call
from tests.runtime.ingest.test_mqtt import Broker, needs_mosquitto
from tests.runtime.tls.issuer import Issuer

SECRET = "T0-s3cret"


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(notifier, "STEP_SECONDS", 0.02)
    monkeypatch.setattr(notifier, "TENURE_SECONDS", 0.3)
    monkeypatch.setattr(policy, "GATHER_SECONDS", 0.2)
    monkeypatch.setattr(outbox, "FIRST_RETRY_SECONDS", 0.02)


class Hook(list):
    """The notices that it has taken. `answers` has what it does first: a status, or a coroutine to wait for."""

    async def take(self, request):
        answer = self.answers.pop(0) if self.answers else 200
        if answer == 200:
            self.append(await request.json())
        return web.Response(status=answer if isinstance(answer, int) else await answer())


@pytest.fixture
async def hook():
    hook, app = Hook(), web.Application()
    app.router.add_post(f"/{SECRET}", hook.take)
    async with TestServer(app) as server:
        hook.url, hook.answers = str(server.make_url(f"/{SECRET}")), []
        yield hook


async def network(embed, **settings):
    peers = [await embed(name="p0", notify_after="100ms", **settings)]
    for name in ("p1", "p2"):
        peers.append(await embed(name=name, join=peers[0].addresses["listen"], notify_after="100ms", **settings))
    await until(lambda: all(peer.status()["peers"] == 3 for peer in peers))
    return peers


async def test_the_network_tells_once_of_drift_and_of_its_site_and_the_next_root_tells_the_end(embed, hook):
    rng, label = np.random.default_rng(0), "<!channel> @here"
    peers = await network(embed, notify=hook.url, cluster="plant", fields="heat,damp", window=600)
    for peer in peers:
        peer.add(rng.normal(size=(600, 2)), label)
    await peers[0].set_baseline()
    peers[2].add(rng.normal([8, 0], size=(600, 2)), label)
    await until(lambda: len(hook) == 2)
    assert sorted(notice["type"] for notice in hook) == ["drift", "site"]
    for notice in hook:
        assert notice["cluster"] == "plant" and notice["sites"][0]["label"] == label
        assert all(part in notice["text"] for part in ("'plant'", "'p2'", "'heat' off by +"))
        assert "<" not in notice["text"] and "@here" not in notice["text"]

    await until(lambda: len(peers[1]._service.driver.node.board.channels.told) == 2)
    await peers[0].close()
    peers[2].add(rng.normal(size=(600, 2)), label)
    await until(lambda: len(hook) == 5)
    ends = {(each["type"], each.get("peer"), each.get("state", each.get("drifting"))) for each in hook[2:]}
    assert ends == {("drift", None, False), ("site", "p2", "usual"), ("site", "p0", "gone")}
    assert len({notice["key"] for notice in hook}) == 5


async def test_a_receiver_that_refuses_or_hangs_is_tried_again_and_never_named(embed, hook, monkeypatch, caplog):
    monkeypatch.setattr(limits, "NOTICE_SECONDS", 0.5)
    caplog.set_level(logging.DEBUG, "peerd")

    async def hang():
        await until(lambda: hook)
        return 500

    hook.answers = [503, hang]
    peer = await embed(notify=hook.url, notify_after=0, threshold=5)
    peer.add([[0, 9]])
    await until(lambda: "it answered 503" in "".join(peer.status()["hints"]))
    shown = [(await call(peer, path))[1] for path in ("/status", "/metrics", "/dashboard/state")]
    await until(lambda: hook and not peer.status()["hints"])
    assert [(each["exceeded"], each["field"], each["by"]) for each in hook] == [(True, "x1", 9)]
    assert "did not answer" in caplog.text and SECRET not in f"{caplog.text} {shown} {peer.config!r}"


async def test_an_isolated_peer_tells_of_its_own_sites_in_one_notice(embed, hook):
    stranger = await embed(cluster="another")
    peer = await embed(notify=hook.url, notify_after=0, threshold=5, join=stranger.addresses["listen"])
    peer.add([[0, 9]])
    peer.add([[0, None]] * 4000, [f"room {at % 100}" for at in range(4000)])
    await until(lambda: hook)
    assert [(each["state"], each["count"], each["field"]) for each in hook] == [("rejecting", 100, "x1")]


def test_the_queue_is_bounded():
    box = outbox.Outbox(1, "http://127.0.0.1/")
    for number in range(3 * limits.MAX_QUEUED_NOTICES):
        box.put(outbox.Letter({"number": number}, ()))
    assert (len(box.letters), box.dropped) == (limits.MAX_QUEUED_NOTICES, 2 * limits.MAX_QUEUED_NOTICES)


def test_addresses_come_from_a_file_and_no_error_quotes_one(tmp_path):
    (tmp_path / "hooks").write_text("# Chat\nhttps://127.0.0.1/a?to=b,c\n\nmqtt://127.0.0.1/t\n")
    assert peerd.Config(dim=1, notify=f"@{tmp_path}/hooks").notify == (
        "https://127.0.0.1/a?to=b,c",
        "mqtt://127.0.0.1/t",
    )
    for wrong in (f"host/{SECRET}", f"https:///{SECRET}", f"http://host:{SECRET}", {SECRET: 1}):
        with pytest.raises(peerd.PeerdError, match="notify") as caught:
            peerd.Config(dim=1, notify=wrong)
        assert SECRET not in str(caught.value)
    with pytest.raises(peerd.PeerdError, match=r"address 1 \(nonesuch\) is not one"):
        outbox.Outbox(1, f"nonesuch://{SECRET}")


@needs_mosquitto
async def test_a_topic_gets_the_notice_through_apprise(embed, tmp_path):
    from paho.mqtt.client import CallbackAPIVersion, Client

    broker, reader, got = Broker(tmp_path).start(), Client(CallbackAPIVersion.VERSION2), []
    try:
        reader.on_subscribe = lambda *_: got.append(None)
        reader.on_message = lambda _, __, message: got.append(json.loads(message.payload))
        reader.connect(broker.host, broker.port)
        reader.subscribe("alerts")
        reader.loop_start()
        await until(lambda: got)
        peer = await embed(notify=f"mqtt://{broker.address}/alerts", notify_after=0, threshold=5)
        peer.add([[0, 9]])
        await until(lambda: len(got) == 2)
        assert got[1]["type"] == "threshold" and "'x1' is off by +9" in got[1]["text"]
    finally:
        reader.disconnect()
        reader.loop_stop()
        broker.stop()


async def test_a_notice_whose_sender_dies_before_the_answer_comes_again_with_its_key(embed, hook):
    async def hang():
        await until(lambda: hook)
        return 500

    hook.answers = [hang]
    peers = await network(embed, notify=hook.url, threshold=5)
    peers[2].add([[0, 9]])
    await until(lambda: not hook.answers)
    first = peers[0]._service.outboxes[0].letters[0].notice
    await peers[0].close()
    await until(lambda: hook)
    assert hook[0]["key"] == first["key"] and hook[0]["sender"] != first["sender"]


async def test_a_restart_neither_repeats_a_trouble_nor_forgets_to_tell_its_end(embed, hook, tmp_path):
    settings = {
        "notify": hook.url,
        "notify_after": 0,
        "threshold": 5,
        "window": 1,
        "tau": "50ms",
        "state_dir": tmp_path,
    }
    first = await embed(**settings)
    first.add([[0, 9]])
    await until(lambda: first._service.outboxes[0].sent)
    await first.close()
    second = await embed(**settings)
    await until(lambda: second.status()["threshold"]["exceeded"])
    second.add([[0, None]] * 40, "boiler")
    await until(lambda: len(hook) >= 2)
    await second.close()
    (await embed(**settings)).add([[0, 0]])
    await until(lambda: hook[-1].get("exceeded") is False)
    assert [each["exceeded"] for each in hook if each["type"] == "threshold"] == [True, False]


@pytest.mark.parametrize(("answers", "dropped"), [([503] * 5 + [400], 0), ([400] * 6, 1)])
async def test_only_refusals_of_the_notice_itself_drop_it(embed, hook, monkeypatch, answers, dropped):
    monkeypatch.setattr(outbox, "LONGEST_RETRY_SECONDS", 0.02)
    hook.answers = list(answers)
    peer = await embed(notify=hook.url, notify_after=0, threshold=5, tau="50ms")
    peer.add([[0, 9]])
    box = peer._service.outboxes[0]
    await until(lambda: box.sent or box.dropped)
    assert (len(hook), box.dropped) == (1 - dropped, dropped)


async def test_an_https_webhook_gets_a_notice_only_with_a_trusted_certificate(embed, launch, tmp_path):
    hook, app, issuer = Hook(), web.Application(), Issuer(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*issuer.issue().values())
    app.router.add_post("/", hook.take)
    hook.answers, server = [], TestServer(app)
    await server.start_server(ssl=context)
    try:
        settings = {"notify": str(server.make_url("/")), "notify_after": 0, "threshold": 5, "tau": "50ms"}
        wary = await embed(**settings)
        wary.add([[0, 9]])
        await until(lambda: "its certificate" in str(wary.status()["hints"]))
        assert not hook
        launch(dim=2, env=os.environ | {"SSL_CERT_FILE": str(issuer.ca_file)}, **settings).send([[0, 9]])
        await until(lambda: hook)
    finally:
        await server.close()
