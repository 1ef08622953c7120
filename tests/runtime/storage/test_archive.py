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
NEW_IN_FORMAT_2 = {
    "scale": [1, 10],
    "most_outliers": 0,
    "standardize": False,
    "scale_points": 0,
    "reach": None,
    "outliers": 0,
    "deviation": 0,
    "searched": True,
}


async def test_format_1_is_read_and_format_2_written_as_the_manual_gives_them(embed, tmp_path):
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
        assert archive.read("window.f64") == np.array([[0, 20], [2, 20]], "<f8").tobytes()
    assert header.keys() == {"format", "saved_at", "cluster", "fields", "normalize", "ages", "monitors"}
    assert (header["format"], header["monitors"].keys()) == (2, {"mean", "kmeans"})
    assert header["monitors"]["mean"] == MODEL | NEW_IN_FORMAT_2
