"""The README and the guides run as written, on free ports, and every link to the manual leads somewhere."""

import ast
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

import peerd
from tests.peers import PATIENCE, wait_for
from tests.runtime.ingest.test_mqtt import Broker, needs_mosquitto

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
_, SENSORS, EMBEDDINGS = re.split(r"^## ", (ROOT / "docs/guides.md").read_text(), flags=re.MULTILINE)


class Reader:
    """Follows a page in a folder of its own, with a free port in place of each one that the page names."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        with ExitStack() as held:
            self.ports = {
                usual: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for usual in (7400, 7401, 7402, 7410, 7411, 7412)
            }

    def blocks(self, page, language):
        moved = re.sub(rf"\b({'|'.join(map(str, self.ports))})\b", lambda port: str(self.ports[int(port[0])]), page)
        return re.findall(rf"^```{language}\n(.*?)^```", moved, re.DOTALL | re.MULTILINE)

    def start(self, script):
        """In a process group that ends with the test, and with this environment's `peerd` and `python`."""
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PEERD_LISTEN": str(self.ports[7400]),
            "PEERD_INGEST": str(self.ports[7401]),
            "PEERD_HTTP": str(self.ports[7402]),
        }
        options = {"cwd": self.folder, "env": os.environ | variables, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(["bash", "-ec", script], start_new_session=True, **options)
        self._stack.enter_context(process)
        self._stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGTERM))
        return process

    def run(self, script):
        process = self.start(script)
        output = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == 0
        return output

    def run_python(self, code):
        (self.folder / "main.py").write_text(code)
        return self.run("python main.py")

    def wait_until(self, condition, port=7402):
        def holds():
            with suppress(peerd.PeerdError), peerd.Client(http=str(self.ports[port])) as client:
                return condition(client.status())

        wait_for(holds)


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as stack:
        yield Reader(tmp_path, stack)


@pytest.fixture
def notices(reader):
    """What the guides' webhook has received."""
    received = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        reader.ports[8080] = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield received
        server.shutdown()


@pytest.fixture
def broker(reader):
    broker = Broker(reader.folder)
    reader.ports[1883] = broker.port
    yield broker.start()
    broker.stop()


def test_the_quick_start_prints_a_dashboard_and_a_model(reader):
    demo, tests = reader.blocks(README, "sh")[0].splitlines()
    assert tests in (ROOT / ".ci/run").read_text().splitlines()
    output = reader.start(demo.removeprefix("uv run ")).stdout
    assert output.readline().startswith("Dashboard: http://127.0.0.1:")
    assert any("version 1" in line for line in output)


def test_two_peers_from_the_shell_and_from_python(reader):
    (_, start, ask), [snippet] = reader.blocks(README, "sh"), reader.blocks(README, "python")
    reader.start(start + "wait")
    reader.wait_until(lambda status: status["peers"] == 2, port=7412)
    [model] = (json.loads(line) for line in reader.run(ask).splitlines() if line.startswith('{"state"'))
    cool, warm = sorted(model["centroids"], key=lambda centroid: centroid["center"])
    np.testing.assert_allclose([cool["center"], warm["center"]], [[18.5, 41], [30, 70]])
    assert reader.run_python(snippet) == f"[{warm['id']}]\n"


@needs_mosquitto
def test_the_guide_from_mqtt_to_a_notice(reader, broker, notices):
    start, overheat = reader.blocks(SENSORS, "sh")
    [settings], [rooms], [example] = (reader.blocks(SENSORS, language) for language in ("toml", "python", "text"))
    (reader.folder / "rooms.toml").write_text(settings)
    (reader.folder / "rooms.py").write_text(rooms)
    log = reader.start("exec 2>&1\n" + start).stdout
    assert any("subscribed" in line for line in log)
    reader.run(overheat)

    def of_sites():
        return [notice for notice in notices if notice["type"] == "site"]

    [notice] = wait_for(of_sites)
    assert notice["label"] == "room-7" and 4 < notice["by"] < 9  # It may be told before the window has filled.
    assert re.sub(r"[\d.]+", "", notice["text"].replace(notice["peer"], "hub:")) == re.sub(r"[\d.\n]+", "", example)
    reader.run(overheat.splitlines()[0])
    wait_for(lambda: [(each["label"], each["state"]) for each in of_sites()[1:]] == [("room-7", "usual")])


def test_the_guide_from_a_training_set_to_a_drift_alert(reader, notices):
    (freeze, start), (model, service) = reader.blocks(EMBEDDINGS, "sh"), reader.blocks(EMBEDDINGS, "python")
    (reader.folder / "model.py").write_text(model)
    reader.run(freeze)
    reader.start(start)
    reader.wait_until(lambda status: status["drift"])
    *flags, labels = reader.run_python(service).splitlines()
    assert flags == ["False", "True"]
    assert [label.split("/")[0] for label in ast.literal_eval(labels)] == ["topic-5"] * 3
    wait_for(lambda: any(notice["type"] == "drift" and notice["drifting"] for notice in notices))


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return ["", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)]


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_pages_that_code_and_manifests_name_exist():
    patterns = "peerd/**/*.py", "benchmarks/*.py", "examples/*.py", "deploy/**/*.*", "docker-compose.yml"
    text = "".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    named = set(re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", text))
    assert named and [(page, anchor) for page, anchor in named if anchor not in anchors(ROOT / page)] == []
