"""Against a real mosquitto, which listens on a free loopback port."""

import asyncio
import datetime
import getpass
import ipaddress
import json
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paho.mqtt import publish

import peerd
from peerd.errors import ConfigError
from tests.peers import PATIENCE, free_address, until, wait_for

needs_mosquitto = pytest.mark.skipif(not shutil.which("mosquitto"), reason="needs mosquitto")


class Broker:
    def __init__(self, folder):
        self.folder, self.address, self.process = folder, free_address(), None
        self.host, port = self.address.split(":")
        self.port = int(port)
        self.lines = [f"listener {port} {self.host}", "allow_anonymous true"]

    def start(self):
        lasting = ["persistence true", f"persistence_location {self.folder}/", "max_queued_messages 0"]
        (config := self.folder / "mosquitto.conf").write_text(
            "\n".join([f"user {getpass.getuser()}", *lasting, *self.lines, ""])
        )
        self.process = subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL)
        wait_for(self._listening)
        return self

    def _listening(self):
        assert self.process.poll() is None
        with suppress(OSError), socket.create_connection((self.host, self.port)):
            return True
        return False

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(PATIENCE)

    def publish(self, *messages, retain=False, **options):
        texts = [(topic, each if isinstance(each, str) else json.dumps(each), 1, retain) for topic, each in messages]
        publish.multiple(texts, self.host, self.port, **options)


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


def counts(peer):
    return peer.status()["ingest"]


def readings(first, last):
    return [("s/a", {"x": number, "y": 1}) for number in range(first, last)]


@needs_mosquitto
async def test_a_fault_costs_one_message(broker, embed, monkeypatch, caplog):
    monkeypatch.setattr("peerd.runtime.ingest.mqtt.messages.one_value", None)
    peer = await embed(fields="x,y", mqtt=f"mqtt://{broker.start().address}/s/#")
    broker.publish(("s/x", "1"), ("s/x", "2"), *readings(0, 3))
    await until(lambda: counts(peer) == {"accepted": 3, "rejected": 2, "rejected_by_field": {}})
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [TypeError]


@needs_mosquitto
async def test_payloads_of_every_kind_become_points(broker, embed):
    peer = await embed(fields="x,y", k=0, mqtt=f"mqtt://{broker.start().address}/tele/{{label}}/#")
    broker.publish(
        ("tele/a/SENSOR", json.dumps({"Time": "10:00", "BME": {"X": 1, "Y": 10}}, indent=1)),
        ("tele/a/LWT", "Online"),
        ("other/a", {"x": 9, "y": 9}),
        ("tele/b", "2,20"),
        ("tele/b/influx", "m,host=b x=3,y=30\nm,host=b x=4,y=40"),
        ("tele/b/x", "7"),
        ("tele/c/SENSOR", {"x": 5, "y": None}),
    )
    await until(lambda: counts(peer) == {"accepted": 4, "rejected": 3, "rejected_by_field": {"y": 1}})
    assert (await peer.rebuild())["mean"]["center"] == pytest.approx([2.5, 25])


@needs_mosquitto
@pytest.mark.parametrize("topic", ["home/{label}/{field}", "home/+/{field}"])
async def test_a_topic_for_each_field_keeps_the_devices_apart(broker, embed, topic):
    peer = await embed(fields="x,y", mqtt=f"mqtt://{broker.start().address}/{topic}")
    values = [("a/x", 1), ("b/X", 100), ("a/battery", 90), ("b/y", {"value": 200}), ("a/y", 2), ("a/x", "unknown")]
    broker.publish(*[(f"home/{name}", value) for name, value in values])
    await until(lambda: counts(peer) == {"accepted": 2, "held": 2, "rejected": 1, "rejected_by_field": {"x": 1}})
    centroids = (await peer.rebuild())["kmeans"]["centroids"]
    assert sorted(centroid["center"] for centroid in centroids) == [[1, 2], [100, 200]]


@needs_mosquitto
async def test_partial_json_under_a_wildcard_keeps_the_devices_apart(broker, embed):
    peer = await embed(fields="x,y", hold=60, mqtt=f"mqtt://{broker.start().address}/home/#")
    values = [("a/t:0", {"x": 1}), ("b", {"y": 200}), ("b/x", {"value": 100}), ("a/rh:0", {"y": 2})]
    broker.publish(*[(f"home/{name}", value) for name, value in values])
    await until(lambda: counts(peer)["accepted"] == 2)
    centroids = (await peer.rebuild())["kmeans"]["centroids"]
    assert sorted(centroid["center"] for centroid in centroids) == [[1, 2], [100, 200]]


@needs_mosquitto
async def test_the_other_readings_of_a_device_are_not_taken_for_a_lone_field(broker, embed):
    peer = await embed(fields="x", k=0, mqtt=f"mqtt://{broker.start().address}/home/#")
    broker.publish(("home/a/battery", 90), ("home/a/x", 1))
    await until(lambda: counts(peer) == {"accepted": 1, "rejected": 1, "rejected_by_field": {}})


@needs_mosquitto
async def test_a_restart_of_the_broker_loses_nothing_and_repeats_no_retained_message(broker, embed):
    broker.start().publish(("s/kept", {"x": 0, "y": 1}), retain=True)
    peer = await embed(fields="x,y", k=0, mqtt=f"mqtt://{broker.address}/s/+")
    await until(lambda: counts(peer)["accepted"] == 1)
    await asyncio.to_thread(broker.publish, *readings(1, 300))
    broker.stop()
    await until(lambda: any("MQTT broker" in hint for hint in peer.status()["hints"]))
    broker.start().publish(*readings(300, 401))
    await until(lambda: counts(peer)["accepted"] >= 401)
    assert (await peer.rebuild())["mean"]["center"] == pytest.approx([200, 1])
    assert not any("MQTT broker" in hint for hint in peer.status()["hints"])


@needs_mosquitto
def test_a_clean_restart_in_mid_stream_counts_each_reading_once(broker, launch, tmp_path):
    broker.start().publish(("s/kept", {"x": 0, "y": 1}), retain=True)
    settings = {"fields": "x,y", "k": 0, "window": 9000, "state_dir": tmp_path / "state", "hold": "1h"}
    peer = launch(**settings, mqtt=f"mqtt://{broker.address}/s/{{label}}")
    wait_for(lambda: counts(peer)["accepted"])
    broker.publish(("s/half", {"x": 4000}))
    sender = threading.Thread(target=broker.publish, args=readings(1, 4000))
    sender.start()
    wait_for(lambda: counts(peer)["accepted"] > 100)
    assert peer.stop() == 0
    sender.join()
    broker.publish(("s/half", {"y": 1}))
    peer = launch(**settings, mqtt=f"mqtt://{broker.address}/s/{{label}}")
    wait_for(lambda: peer.status()["window"]["points"] >= 4001)
    assert peer.post("/rebuild")["mean"]["center"] == pytest.approx([2000, 1])
    assert peer.status()["window"]["points"] == 4001


@needs_mosquitto
async def test_peers_with_one_name_have_sessions_of_their_own(broker, embed):
    broker.start()
    peers = [await embed(fields="x,y", name="same", mqtt=f"mqtt://{broker.address}/s/+") for _ in range(2)]
    broker.publish(*readings(0, 10))
    await until(lambda: [counts(peer)["accepted"] for peer in peers] == [10, 10])


def certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=broker"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False
    )
    pem = serialization.Encoding.PEM
    (folder / "cert").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert", folder / "key"


@needs_mosquitto
async def test_a_password_and_tls(broker, embed, tmp_path, caplog):
    cert, key = certificate(tmp_path)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", "s3cret é"], check=True)
    broker.lines[1:] = [f"password_file {tmp_path / 'users'}", f"certfile {cert}", f"keyfile {key}"]
    (tmp_path / "right").write_text("s3cret é\n")
    (tmp_path / "wrong").write_text("s3cret\n")
    url = f"mqtts://me@{broker.start().address}/s/+"
    for settings, words in [
        ({"mqtt_password_file": tmp_path / "right"}, "self-signed certificate"),
        ({"mqtt_password_file": tmp_path / "wrong", "mqtt_ca_file": cert}, "refuses this peer: not authorized"),
    ]:
        refused = await embed(mqtt=url, **settings)
        await until(lambda: words in " ".join(refused.status()["hints"]))  # noqa: B023
    peer = await embed(fields="x,y", mqtt=url, mqtt_password_file=tmp_path / "right", mqtt_ca_file=cert)
    broker.publish(*readings(0, 3), auth={"username": "me", "password": "s3cret é"}, tls={"ca_certs": str(cert)})
    await until(lambda: counts(peer)["accepted"] == 3)
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"mqtt": "mqtt://me:s3cret@hub/a"}, "mqtt_password_file"),
        ({"mqtt": "mqtt://me:s3cret/x@hub/a"}, "mqtt_password_file"),
        ({"mqtt": "hub/a"}, "write it as"),
        ({"mqtt": "mqtt://hub"}, "write it as"),
        ({"mqtt": "mqtt://hub/a/#/b"}, "whole level"),
        ({"mqtt": "mqtt://hub/room-{label}"}, "whole level"),
        ({"mqtt": "mqtt://hub/a", "mqtt_password_file": "file"}, "needs a user"),
        ({"mqtt": "mqtt://hub/a", "mqtt_ca_file": "file"}, "without TLS"),
    ],
)
def test_wrong_settings(settings, words):
    with pytest.raises(ConfigError, match=words) as error:
        peerd.Config(dim=1, **settings)
    assert "s3cret" not in str(error.value)
