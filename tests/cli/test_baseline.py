import json

import numpy as np
import pytest

from tests.peers import peerd, wait_for


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    for site in range(2):
        rows = [f"{site}{row % 3},{heat},{1000 * load}" for row, (heat, load) in enumerate(rng.normal(size=(1500, 2)))]
        (tmp_path / f"{site}.csv").write_text("\n".join(["room,heat,load", *rows]))
    return sorted(tmp_path.glob("*.csv"))


def test_files_are_read_as_the_peer_reads_and_the_baseline_outlives_a_crash(launch, files, tmp_path):
    settings = {"fields": "load,heat", "label_field": "room", "standardize": True, "k": 0, "state_dir": tmp_path / "s"}
    peer = launch(**settings)
    assert "baseline: 3,000 points" in peerd("baseline", *files, "--http", peer.http, check=True).stdout
    made = peer.get("/baseline")
    assert [field["scale"] for field in made["layout"]["fields"]] == pytest.approx([1000, 1], rel=0.1)
    wait_for((tmp_path / "s/checkpoint.zip").exists, 10)
    peer.kill()

    peer = launch(**settings)
    assert peer.get("/baseline") == made
    peer.post("/points", b"room,heat,load\n" + b"attic,9,0\n" * 300)
    wait_for(lambda: "drift: DRIFTING" in peerd("status", peer.http).stdout)
    assert peerd("status", peer.http, "--sites").stdout.splitlines()[1].split()[1:3] == ["attic", "unusual"]
    peerd("baseline", "--http", peer.http, "--output", tmp_path / "now.json", check=True)
    assert (json.loads((tmp_path / "now.json").read_text())["points"], peer.get("/baseline")) == (300, made)
    peerd("baseline", "--clear", "--http", peer.http, check=True)
    assert peer.status()["drift"] is None


def test_a_saved_baseline_serves_a_simulation_and_must_fit_the_fields(files, tmp_path):
    saved, options = tmp_path / "baseline.json", ["--fields=heat,load", "--standardize"]
    peerd("baseline", *files, *options, "--output", saved, check=True)
    lines = files[0].read_text().splitlines()
    files[0].write_text("\n".join([*lines[:700], *["00,9,0"] * 100, *lines[800:]]))
    run = peerd("simulate", *files, *options, "--baseline", saved, "--window=300", "--k=0", "--json", check=True)
    drift = json.loads(run.stdout)["drift"]
    ((rose,), (fell,)) = drift["rose"], drift["fell"]
    assert 700 < rose < 800 < 1000 < fell < 1200
    refused = peerd("run", "--fields=a,b", "--baseline", saved, "--listen=none", "--ingest=none", "--http=none")
    assert (refused.returncode, "is of the fields ['heat', 'load']" in refused.stderr) == (2, True)


def test_rows_that_the_peer_would_reject_stay_out_of_the_baseline(launch, files):
    files[0].write_text(files[0].read_text() + "\n00,-200,0" * 100 + "\n00,0,1e9" * 100)
    peer = launch(fields="heat,load", missing=-200, bounds="load=-1e6:1e6", k=0)
    assert "baseline: 3,000 points" in peerd("baseline", *files, "--http", peer.http, check=True).stdout
