"""The examples and the Python page run as written, and what they print is true."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def run(*arguments, cwd):
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_sensor_fleet_is_quiet_until_the_ventilation_fails(tmp_path):
    output = run(ROOT / "examples/sensor_fleet.py", cwd=tmp_path)
    assert output.count("from 6000 readings in 3 buildings") == 2
    before, after = np.array(re.findall(r"at (\S+) C, (\d+)% humidity, (\d+) ppm", output), float).reshape(2, 3, 3)
    np.testing.assert_allclose(before, [(18, 35, 450), (22, 45, 800), (25, 58, 1200)], rtol=0.03)
    np.testing.assert_allclose(after[-1], (27, 66, 1900), rtol=0.03)
    readings, sent = map(int, re.search(r"(\d+) readings cost (\d+) bytes", output).groups())
    assert sent < readings * 3 * 4 / 50
    assert "rejected: co2 is missing" in output


def test_a_new_topic_at_one_server_gets_a_centroid_at_another(tmp_path):
    output = run(ROOT / "examples/embedding_drift.py", cwd=tmp_path)
    (old, _, mixed), (new, own, strays) = (map(int, each) for each in re.findall(r"(\d+) gets (\d+)%.* (\d+)%", output))
    assert new != old and mixed > 5 and own > 90 and strays < 2
    assert re.search(rf"new clusters: [\d, ]*\b{new}\b", output)
    assert "(drift)" in output


def snippet(heading):
    page = (ROOT / "docs/python.md").read_text()
    return re.search(rf"^## {heading}\n.*?^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


def test_the_client_snippet(launch, tmp_path):
    peer = launch(fields="x,y", k=2, tau="50ms")
    code = snippet("Client").replace("127.0.0.1:7401", peer.ingest).replace("127.0.0.1:7402", peer.http)
    assert run("-c", code, cwd=tmp_path).splitlines() == re.findall(r"print.*  # (.*)", code)


def test_the_peer_snippet(tmp_path):
    code = snippet("Peer")
    assert run("-c", code, cwd=tmp_path).splitlines() == re.findall(r"print.*  # (.*)", code)


def test_the_microcluster_snippets(tmp_path):
    page = (ROOT / "docs/microclusters.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    assert run("-c", code + "print(round(tree.microclusters(3600).weights.sum()))", cwd=tmp_path) == "101000\n"
