import json
import signal
import subprocess

import numpy as np
import psutil
import pytest
from sklearn.cluster import KMeans

from tests.peers import PEERD, peerd, request, wait_for


def test_real_peers_end_on_one_model_of_their_files(tmp_path):
    random, scale, windows = np.random.default_rng(1), np.array([1, 100]), []
    centers = np.array([[0, 0], [12, 0], [0, 12], [12, 12]]) + np.array([0, 1000])
    for site in range(3):
        # Each site sees its own two clusters, after rows that must have left the window by the end.
        points = centers[random.choice([site, site + 1], 900)] + random.normal(size=(900, 2))
        points[:400] += 50
        rows = [f"{index},{y},{x}" for index, (x, y) in enumerate(points * scale)]
        (tmp_path / f"site-{site}.csv").write_text("\n".join(["No,pressure,heat", *rows, "900,NA,1"]))
        windows.append(points[-300:] * scale)

    options = "--fields heat,pressure --standardize --k 4 --window 300 --tau 200ms --json"
    result = peerd("demo", *sorted(tmp_path.iterdir()), *options.split())
    assert result.returncode == 0, result.stderr
    assert "skipped 1 of 901 rows" in result.stderr
    statuses = json.loads(result.stdout)
    assert [(status["name"], status["peers"]) for status in statuses] == [(f"site-{site}", 3) for site in range(3)]
    mean, kmeans, divisors = (statuses[0][key] for key in ("mean", "kmeans", "scale"))
    assert all(status["kmeans"]["centroids"] == kmeans["centroids"] for status in statuses)
    pooled = np.concatenate(windows) / divisors
    assert np.linalg.norm(np.divide(mean["center"], divisors) - pooled.mean(axis=0)) <= mean["epsilon"]
    found = np.array([centroid["center"] for centroid in kmeans["centroids"]]) / divisors
    cost = np.square(pooled[:, None] - found).sum(axis=2).min(axis=1).sum()
    assert cost <= 1.1 * KMeans(4, n_init=10, random_state=0).fit(pooled).inertia_


def test_it_says_which_fields_it_took_and_can_keep_microclusters(tmp_path):
    (tmp_path / "a.csv").write_text("year,place,heat\n2020,a,1\n2020,a,3\n")
    command = [*PEERD, "demo", tmp_path / "a.csv", "--microclusters"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            assert "the fields are year, heat;" in demo.stderr.readline()
            address = demo.stdout.readline().split("/")[2]
            assert request(address, "/dashboard/state")[1]["microclusters"] in ("loading", "ready")
        finally:
            demo.terminate()


@pytest.mark.parametrize(("number", "exit_status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_the_demo(number, exit_status):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with subprocess.Popen([*PEERD, "demo", "--peers", "2"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert demo.stdout.readline().startswith("Dashboard: http://127.0.0.1:")
            assert any(line.startswith("kmeans: ") for line in demo.stdout)
            members = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(number)
        assert demo.wait(60) == exit_status
    assert len(members) == 2
    wait_for(lambda: not any(map(alive, members)))


def test_peers_that_hold_no_point_are_at_rest():
    result = peerd("demo", "--peers=1", "--bounds=x=1000:", "--tau=100ms", "--json", check=True)
    (status,) = json.loads(result.stdout)
    assert (status["mean"]["state"], status["ingest"]["rejected"]) == ("warming", 6000)


def test_an_endless_stream_is_standardized_from_its_start_and_a_rate_may_be_a_fraction():
    command = [*PEERD, "demo", "--peers=1", "--standardize", f"--rows={10**15}", "--rate=1/60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            assert min(request(demo.stdout.readline().split("/")[2], "/status")[1]["scale"]) > 1
        finally:
            demo.terminate()


def test_a_rate_that_is_no_number_is_refused():
    result = peerd("demo", "--peers=1", "--rate=nan")
    assert (result.returncode, "rows a second" in result.stderr) == (2, True)


def test_it_shows_a_baseline_the_flag_and_the_site_that_drifts():
    with subprocess.Popen([*PEERD, "demo", "--peers", "3"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            for start in ("drift: steady", "baseline: 6,000 points", "drift: DRIFTING", "  peer  "):
                assert any(line.startswith(start) for line in demo.stdout)
            first = demo.stdout.readline().split()
            assert (first[0], first[-2]) == ("peer-3", "y")
        finally:
            demo.terminate()
