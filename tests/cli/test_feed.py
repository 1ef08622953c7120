import json
import subprocess

import pytest

from tests.peers import PEERD, PeerProcess, free_address, peerd, wait_for


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    process = PeerProcess(tmp_path_factory.mktemp("feed") / "log", fields="x,y", k=0, window=2, bounds="x=-999:999")
    yield process
    process.kill()


def accepted(peer):
    return peer.status()["ingest"]["accepted"]


def start_feed(peer, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PEERD, "feed", "--to", peer.ingest, *arguments], text=True, bufsize=1, **pipes)


@pytest.mark.parametrize(
    ("header", "arguments", "mean"),
    [
        ("Y;n;X", [], [2, 20.5]),
        ("Y;n;X", ["--fields", "y,x"], [2, 20.5]),
        ("a;n;b", ["--fields", "a,b"], [20.5, 2]),
        ("Title", ["--columns", "3,1"], [2, 20.5]),
    ],
)
def test_columns_reach_the_right_fields(peer, tmp_path, header, arguments, mean):
    (tmp_path / "data").write_text(f"{header}\n10,5;7;1\n-200;7;2\n30,5;7;3\n")
    result = peerd("feed", tmp_path / "data", "--to", peer.ingest, "--missing=-200,n/a", *arguments)
    receipt = json.loads(result.stdout)
    assert (result.returncode, receipt["accepted"], receipt["skipped"]) == (0, 2, 1)
    assert "skipped 1 of 3 rows" in result.stderr
    wait_for(lambda: peer.get("/mean")["version"])
    assert peer.post("/rebuild")["mean"]["center"] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("text", "arguments", "status", "words"),
    [
        ("a,b\n1,2\n", [], 1, "no column is named x, y"),
        ("x,y\n1000,2\n", [], 1, "x is out of bounds"),
        ("", ["--separator", "ab"], 2, "--separator takes one character"),
        ("x,y\n-200,2\n", ["--missing", "x=-200"], 2, "--missing: 'x=-200' is not one number"),
        ("", ["--fields", "a"], 2, "the peer has 2 fields"),
        ("", ["--to", free_address(), "--wait", "0"], 1, "Is a peer running"),
    ],
)
def test_failures_name_their_cause(peer, text, arguments, status, words):
    result = peerd("feed", "--to", peer.ingest, *arguments, input=text)
    assert (result.returncode, len(result.stderr.splitlines())) == (status, 1)
    assert words in result.stderr


def test_a_pipe_outlives_a_restart_and_its_bad_rows_are_counted(launch):
    peer = launch(fields="x,y")
    with start_feed(peer, "--fields", "a,b") as feed:
        for count, line in enumerate(["b,a\n1,2\n", "3,4\n"], 1):
            feed.stdin.write(line)
            wait_for(lambda count=count: accepted(peer) == count)
        feed.stdin.write("7,oops\n")
        assert "a is not a number" in feed.stderr.readline()
        assert peer.status()["ingest"] == {"accepted": 2, "rejected": 1, "rejected_by_field": {"x": 1}}
        peer.stop()
        assert "lost the peer" in feed.stderr.readline()
        feed.stdin.write("5,6\n" * 100)
        again = launch(fields="x,y", ingest=peer.ingest)
        wait_for(lambda: accepted(again) == 100)
        output, errors = feed.communicate("5,6\n")
    counts = [json.loads(output)[key] for key in ("accepted", "rejected", "skipped", "sent_twice", "lost")]
    assert (feed.returncode, counts) == (0, [103, 0, 1, 0, 0])
    assert "the peer is back" in errors


def test_labels_times_and_partial_rows_reach_the_peer(launch):
    peer = launch(fields="x,y", k=0, hold="1m", label_field="id", time_field="t", max_age="1h")
    text = "room,t,x,y\na,,1,\nb,,8,\na,2013-03-01,,9\nb,,-200,\na,,,2\nb,,,9\n"
    result = peerd("feed", "--to", peer.ingest, "--label-field", "room", "--missing=-200", "--rate", 99, input=text)
    assert [json.loads(result.stdout)[key] for key in ("accepted", "held", "rejected", "skipped")] == [1, 3, 1, 1]
    assert peer.status()["ingest"]["rejected_by_field"] == {"t": 1, "x": 1}
    assert peer.post("/rebuild")["mean"]["center"] == [1, 2]


def test_generating_ends_at_a_count_or_a_signal(peer):
    assert json.loads(peerd("feed", "--to", peer.ingest, "--generate", "--count", 70_001).stdout)["accepted"] == 70_001
    before = accepted(peer)
    with start_feed(peer, "--generate") as feed:
        wait_for(lambda: accepted(peer) > before)
        feed.terminate()
        receipt = json.loads(feed.communicate()[0])
    assert (feed.returncode, receipt["accepted"]) == (0, accepted(peer) - before)
