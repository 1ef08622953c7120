import signal

import numpy as np

from peerd import limits
from peerd.cli.feeder import Backlog
from peerd.client.sender import Sender
from peerd.points.batch import Batch
from tests.peers import wait_for


def rows(value, count=1000):
    return Batch(np.full((count, 1), float(value)))


def test_a_full_buffer_drops_its_oldest_rows_and_counts_them(launch, monkeypatch, capsys):
    monkeypatch.setattr(limits, "MAX_FEED_BUFFER_BYTES", 30_000)
    peer = launch(dim=1, k=0)
    backlog = Backlog(Sender(peer.ingest), lambda: Sender(peer.ingest), patience=0)
    peer.stop()
    for value in range(10):
        backlog.put(rows(value))
    again = launch(dim=1, k=0, window=9000, ingest=peer.ingest)
    assert again.ingest == peer.ingest
    wait_for(lambda: backlog.put(rows(0, 0)) or backlog.connected)
    backlog.sender.close()
    assert (backlog.lost, backlog.sent_twice, backlog.receipt()["accepted"]) == (7000, 0, 3000)
    assert again.post("/rebuild")["mean"]["center"] == [8]
    assert "oldest rows are being dropped" in capsys.readouterr().err


def test_rows_that_were_never_confirmed_are_sent_again_and_counted(launch):
    peer = launch(dim=1)
    backlog = Backlog(Sender(peer.ingest), lambda: Sender(peer.ingest), patience=0)
    backlog.put(rows(1))
    peer.process.send_signal(signal.SIGSTOP)
    backlog.sender._socket.settimeout(0.1)
    backlog.put(rows(2, 5))
    peer.process.send_signal(signal.SIGCONT)
    wait_for(lambda: backlog.put(rows(0, 0)) or backlog.connected)
    backlog.sender.close()
    assert (backlog.lost, backlog.sent_twice, backlog.receipt()["accepted"]) == (0, 5, 1005)
