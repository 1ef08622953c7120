import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from peerd.runtime.address import Address
from tests.peers import FREE_PORTS, PEERD, flags, free_address, peerd, wait_for


def test_help_loads_no_heavy_library():
    script = "import sys; from peerd.cli import group; group(['--help'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"run", "demo", "feed", "status", "simulate", "calibrate", "keygen"} <= set(words)
    assert not {"numpy", "pydantic", "aiohttp"} & set(words)


def test_two_processes_share_a_model_over_tls_and_one_restarts_with_its_window(launch, tmp_path):
    key, seed = tmp_path / "key", free_address()
    assert peerd("keygen", key).returncode == 0
    common = {"fields": "x,y", "k": 2, "tau": "100ms", "key_file": key, "join": seed}
    early = launch(**common, state_dir=tmp_path / "state", env={**os.environ, "PEERD_SERVICE_PORT": "secret"})
    early.send(np.full((30, 2), 10))
    late = launch(**common, listen=seed)
    late.send(np.full((10, 2), 50))
    wait_for(lambda: all(peer.get("/mean")["center"] == [20, 20] for peer in (early, late)))
    wait_for(lambda: len(early.get("/centroids")["centroids"]) == 2)
    late.kill()
    wait_for(lambda: early.status()["peers"] == 1)
    model = early.post("/rebuild")["kmeans"]["centroids"]
    assert early.stop() == 0
    assert "PEERD_SERVICE_PORT" in str(early.log())
    assert "secret" not in str(early.log())

    status = launch(**common | {"tau": "1h"}, state_dir=tmp_path / "state").status()
    assert (status["window"]["points"], status["kmeans"]["centroids"]) == (30, model)


def test_a_signal_ends_a_peer_cleanly_with_clients_connected(launch):
    peers = {number: launch(dim=2) for number in (signal.SIGTERM, signal.SIGINT)}
    for number, peer in peers.items():
        with ExitStack() as clients:
            for address, opening in (
                (peer.listen, b"pee"),
                (peer.ingest, b"1,2\n3,"),
                (peer.http, b""),
                (peer.http, b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n"),
                (peer.http, b"POST /points HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n1,2\n"),
            ):
                clients.enter_context(socket.create_connection(Address.parse(address))).sendall(opening)
            wait_for(lambda peer=peer: peer.status()["ingest"]["accepted"] == 2)
            assert peer.stop(number) == 0
        assert {record["level"] for record in peer.log()} == {"info"}


def test_an_unknown_flag_before_the_command_is_two_lines_and_no_command_is_the_help():
    result = peerd("--verbose", "run")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2)
    assert peerd().stderr.startswith("Usage: peerd")


def test_a_full_disk_under_the_output_is_one_line(tmp_path):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*PEERD, "keygen", tmp_path / "key"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "Error: cannot write the output: No space left on device\n")


def test_a_port_in_use_is_named_with_its_setting():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = peerd("run", "--dim=2", *flags(FREE_PORTS | {"http": address}))
    assert result.returncode == 1
    assert result.stderr == f"Error: {address} is already in use. Stop what holds it, or set --http to another.\n"


def test_a_hangup_loses_no_point_and_one_that_is_ignored_stops_nothing(launch, tmp_path):
    def start(disposition):
        before = signal.signal(signal.SIGHUP, disposition)  # A child inherits it, as under `nohup`.
        peer = launch(dim=1, tau="50ms", state_dir=tmp_path / "state")
        signal.signal(signal.SIGHUP, before)
        peer.send([[1]])
        return peer

    assert start(signal.SIG_DFL).stop(signal.SIGHUP) == 0
    peer = start(signal.SIG_IGN)
    peer.process.send_signal(signal.SIGHUP)
    assert peer.post("/rebuild")["mean"]["points"] == 2
