"""The README's commands and snippet run as written, on free ports, and the manual's links lead somewhere."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import peerd
from tests.peers import wait_for

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
QUICK_START, START, ASK = re.findall(r"^```sh\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
[SNIPPET] = re.findall(r"^```python\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(tmp_path):
    """Starts a script in a process group of its own, with this environment's `peerd` on the path."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with ExitStack() as stack:

        def start(script, **variables):
            options = {"cwd": tmp_path, "env": environment | variables, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(["bash", "-ec", script], start_new_session=True, **options))
            stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGTERM))
            return process

        yield start


def test_the_quick_start_prints_a_dashboard_and_a_model(shell):
    demo, tests = QUICK_START.splitlines()
    assert tests in (ROOT / ".ci/run").read_text().splitlines()
    output = shell(demo.removeprefix("uv run ")).stdout
    assert output.readline().startswith("Dashboard: http://127.0.0.1:")
    assert any("version 1" in line for line in output)


def test_two_peers_from_the_shell_and_from_python(shell):
    with ExitStack() as stack:
        ports = {
            str(usual): str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
            for usual in (7400, 7401, 7402, 7410, 7411, 7412)
        }

    def moved(text):
        return re.sub(r"\b74[01][012]\b", lambda match: ports[match[0]], text)

    def connected():
        try:
            return peerd.Client(http=ports["7412"]).status()["peers"] == 2
        except peerd.PeerdError:
            return False

    shell(moved(START) + "wait", PEERD_LISTEN=ports["7400"], PEERD_INGEST=ports["7401"], PEERD_HTTP=ports["7402"])
    wait_for(connected)
    asking = shell(moved(ASK))
    output = asking.communicate(timeout=120)[0]
    assert asking.returncode == 0
    [model] = (json.loads(line) for line in output.splitlines() if line.startswith('{"state"'))
    cool, warm = sorted(model["centroids"], key=lambda centroid: centroid["center"])
    np.testing.assert_allclose([cool["center"], warm["center"]], [[18.5, 41], [30, 70]])
    assert subprocess.check_output([sys.executable, "-c", moved(SNIPPET)], text=True) == f"[{warm['id']}]\n"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
