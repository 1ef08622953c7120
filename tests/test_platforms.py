"""peerd with what Windows lacks taken away."""

import json
import subprocess
import sys

from tests.peers import wait_for

BARE = """
import functools, select, signal, socket, sys
sys.modules.update(dict.fromkeys(["uvloop", "resource", "fcntl", "termios", "pwd", "grp"]))
import asyncio  # It chooses its parts by the system's name.
socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)
del select.poll, signal.SIGHUP, socket.AF_UNIX, asyncio.SelectorEventLoop.add_signal_handler
"""
PEERD = [sys.executable, "-c", BARE + "from peerd.cli import main; main()"]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_peers_and_clients_run_on_plain_asyncio(launch, tmp_path):
    root = launch(command=PEERD, dim=2, k=1, tau="50ms")
    child = launch(command=PEERD, dim=2, k=1, tau="50ms", join=root.listen)
    program = f"import peerd; client = peerd.Client({child.ingest!r}); client.send([[1, 2]]); client.send([[3, 4]])"
    assert run(sys.executable, "-c", BARE + program).stderr == ""
    fed = run(*PEERD, "feed", "--to", root.ingest, input="5,6\n")
    assert json.loads(fed.stdout)["accepted"] == 1
    wait_for(lambda: root.status()["peers"] == 2)
    assert root.post("/rebuild")["mean"]["center"] == [3, 4]
    assert "has no unix: sockets" in run(*PEERD, "feed", "--to", f"unix:{tmp_path}/s", input="").stderr
    assert [(peer.stop(), len(peer.log("stopped"))) for peer in (child, root)] == [(0, 1), (0, 1)]
