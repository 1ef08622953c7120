import json
import time
import zipfile

import numpy as np

from tests.peers import until

MODEL = {
    "version": 7,
    "builder": 1,
    "built_at": 1.8e9,
    "reason": "drift",
    "misfit": 0.5,
    "peers": 1,
    "points": 2,
    "epsilon": 0.25,
    "next_id": 4,
    "clusters": [{"id": 3, "center": [1.0, 2.0], "radius": 1.0, "share": 1.0}],
    "k": 1,
    "tolerance": 0.25,
    "fixed_epsilon": None,
    "rule": "rootward",
    "alpha": 0.5,
    "fit": "overall",
}


async def test_format_1_is_read_and_written_as_the_manual_gives_it(embed, tmp_path):
    path, window = tmp_path / "checkpoint.zip", np.array([[0, 2], [2, 2]], "<f8").tobytes()
    fixed = {
        "format": 1,
        "cluster": "peerd",
        "fields": ["x", "y"],
        "scale": [1, 10],
        "models": {"mean": MODEL, "kmeans": MODEL},
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps({**fixed, "saved_at": time.time(), "ages": [[2, 5.0]]}))
        archive.writestr("window.f64", window)
    made = path.read_bytes()

    peer = await embed(fields="x,y", scale="1,10", k=1, refresh=0, state_dir=tmp_path, checkpoint_interval="10ms")
    assert peer.status()["kmeans"]["centroids"] == [{"id": 3, "center": [1, 20], "share": 1, "radius": 1}]
    await until(lambda: path.read_bytes() != made)
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("header.json"))
        assert archive.read("window.f64") == window
    assert header.keys() == {*fixed, "saved_at", "ages"}
    assert {key: header[key] for key in fixed} == fixed
