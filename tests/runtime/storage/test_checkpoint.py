import errno
import io
import json
import time
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest

from peerd import PeerdError
from peerd.core.settings import Settings
from peerd.numerics.window import Window
from peerd.runtime.storage import archive, still
from tests.numerics.test_sources import labels_of
from tests.peers import until

POINTS = np.random.default_rng(0).normal(1e9, 1, (50, 2))


@pytest.fixture
def saved(embed, tmp_path):
    """Runs a peer in the directory, and gives its last status."""

    async def run(**settings):
        peer = await embed(state_dir=tmp_path, **settings)
        peer.add(POINTS)
        status = await peer.rebuild()
        await peer.close()
        return status

    return run


async def test_a_restart_keeps_the_window_and_serves_the_models_at_once(embed, saved, tmp_path):
    before = await saved(scale="2,3")
    peer = await embed(state_dir=tmp_path, scale="2,3")
    after = peer.status()
    assert after["kmeans"]["centroids"] == before["kmeans"]["centroids"]
    assert [after["mean"][key] for key in ("version", "center")] == [
        before["mean"][key] for key in ("version", "center")
    ]
    assert np.array_equal(peer._service.driver.node.window.recent(99), POINTS)
    assert (await peer.rebuild())["mean"]["version"] > before["mean"]["version"]


async def test_a_checkpoint_with_another_scale_is_converted(embed, saved, tmp_path):
    before = await saved(scale="2,3")
    peer = await embed(state_dir=tmp_path, scale="4,6")
    assert peer.status()["kmeans"]["centroids"] == before["kmeans"]["centroids"]
    await until(lambda: peer.status()["kmeans"]["reason"] == peer.status()["mean"]["reason"] == "settings")
    after = peer.status()
    assert (after["scale"], after["window"]["points"]) == ([4, 6], len(POINTS))
    for old, new in zip(before["kmeans"]["centroids"], after["kmeans"]["centroids"], strict=True):
        assert (new["id"], new["radius"]) == (old["id"], pytest.approx(old["radius"] / 2, rel=0.05))


async def test_a_measured_scale_outlasts_a_restart(embed, saved, tmp_path):
    before = await saved(standardize=True)
    assert (await embed(state_dir=tmp_path, standardize=True)).status()["scale"] == before["scale"] != [1, 1]


async def test_restored_points_obey_new_bounds_and_the_models_count_follows(embed, saved, tmp_path):
    await saved()
    limit = np.sort(POINTS[:, 0])[39]
    peer = await embed(state_dir=tmp_path, bounds={"x0": (-1e9, limit)})
    assert peer.status()["window"]["points"] == 40
    await until(lambda: peer.status()["mean"]["points"] == peer.status()["kmeans"]["points"] == 40)


async def test_a_smaller_window_keeps_the_latest_points_under_another_k(embed, saved, tmp_path):
    await saved()
    status = await (await embed(state_dir=tmp_path, window=10, k=3)).rebuild()
    assert status["mean"]["center"] == pytest.approx(POINTS[-10:].mean(axis=0), abs=0.05, rel=0)
    assert len(status["kmeans"]["centroids"]) == 3


@pytest.mark.parametrize(("downtime", "points"), [(60, 50), (7200, 0), (-1e9, 50)])
async def test_points_age_while_the_peer_is_down(embed, saved, tmp_path, monkeypatch, downtime, points):
    await saved(max_age="1h")
    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + downtime)
    assert (await embed(state_dir=tmp_path, max_age="1h")).status()["window"]["points"] == points


async def test_a_clock_that_says_1970_can_save(embed, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", time.monotonic)
    await saved()
    assert (await embed(state_dir=tmp_path)).status()["mean"]["built_at"].startswith("197")


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(POINTS[7].tobytes())] ^= 1
    path.write_bytes(data)


def from_the_future(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": 3}))


@pytest.mark.parametrize(
    ("damage", "settings", "said"),
    [
        (flip_a_bit, {}, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:500]), {}, "damaged"),
        (lambda path: path.write_bytes(b""), {}, "damaged"),
        (lambda path: None, {"fields": "a,b"}, "other fields"),
        (lambda path: None, {"normalize": True}, "normalize"),
    ],
)
async def test_an_unusable_checkpoint_is_set_aside(embed, saved, tmp_path, caplog, damage, settings, said):
    await saved()
    damage(tmp_path / "checkpoint.zip")
    data = (tmp_path / "checkpoint.zip").read_bytes()
    (tmp_path / "checkpoint.set-aside-1.zip").write_text("an earlier one")
    peer = await embed(state_dir=tmp_path, **settings)
    assert peer.status()["window"]["points"] == 0
    await peer.close()
    assert said in caplog.text
    assert (tmp_path / "checkpoint.set-aside-1.zip").read_text() == "an earlier one"
    assert (tmp_path / "checkpoint.set-aside-2.zip").read_bytes() == data


async def test_two_peers_cannot_share_a_directory(embed, tmp_path):
    await embed(state_dir=tmp_path)
    with pytest.raises(PeerdError, match="another peer is using"):
        await embed(state_dir=tmp_path)


async def test_a_failing_disk_spares_the_peer_and_the_last_checkpoint(embed, saved, tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(28, "No space left on device")

    await saved()
    data = (tmp_path / "checkpoint.zip").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        peer = await embed(state_dir=tmp_path, checkpoint_interval="10ms")
        peer.add(POINTS)
        await until(lambda: peer._service.checkpoints.failures >= 3)
        assert caplog.text.count("No space left") == 1
        assert "No space left" in str(peer.status()["hints"])
        assert (tmp_path / "checkpoint.zip").read_bytes() == data
    await until(lambda: (tmp_path / "checkpoint.zip").read_bytes() != data)
    await until(lambda: "No space left" not in str(peer.status()["hints"]))


def with_a_tree_from_the_future(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("microclusters/format.npy", "w") as member:
        np.save(member, np.array(3))


@pytest.mark.parametrize("change", [from_the_future, with_a_tree_from_the_future])
async def test_a_later_format_stops_the_start(embed, saved, tmp_path, change):
    await saved()
    change(path := tmp_path / "checkpoint.zip")
    data = path.read_bytes()
    with pytest.raises(PeerdError, match="format 3"):
        await embed(state_dir=tmp_path)
    assert path.read_bytes() == data


@pytest.mark.parametrize("where", [(zipfile.ZipExtFile, "read"), (Window, "add")])
@pytest.mark.parametrize(
    ("failure", "said"), [(MemoryError(), "not enough memory"), (OSError(errno.EIO, "I/O error"), "I/O error")]
)
async def test_a_fault_of_the_machine_stops_the_start(embed, saved, tmp_path, monkeypatch, where, failure, said):
    await saved()
    with monkeypatch.context() as patch:
        patch.setattr(*where, Mock(side_effect=failure))
        with pytest.raises(PeerdError, match=said):
            await embed(state_dir=tmp_path)
    assert (await embed(state_dir=tmp_path)).status()["window"]["points"] == len(POINTS)


def everything(file):
    reader = archive.Reader(file, Settings(fields=("x0", "x1")))
    pieces = [(rows.tolist(), labels) for rows, labels, _ in reader.pieces()]
    return pieces, reader.monitors().keys(), reader.intake(), reader.tree()


@pytest.fixture
async def small(embed, tmp_path):
    peer = await embed(state_dir=tmp_path)
    peer.add([[1, 2], [3, 4]], labels=["a", "b"])
    await peer.close()
    return (tmp_path / "checkpoint.zip").read_bytes()


def test_any_damaged_byte_is_found_or_is_harmless(small):
    sound, found = everything(io.BytesIO(small)), 0
    for place in range(len(small)):
        for bit in (1, 8, 128):
            data = bytearray(small)
            data[place] ^= bit
            try:
                assert everything(io.BytesIO(data)) == sound
            except archive.Unfit:
                found += 1
    assert found > len(small)


def test_no_failed_read_passes_for_damage(small):
    class Disk(io.BytesIO):
        reads, failing = 0, None

        def read(self, *size):
            self.reads += 1
            if self.reads == self.failing:
                raise OSError(errno.EIO, "I/O error")
            return super().read(*size)

    everything(sound := Disk(small))
    for Disk.failing in range(1, sound.reads + 1):
        with pytest.raises(OSError, match="I/O error"):
            everything(Disk(small))


async def test_a_window_of_many_pieces_comes_back_with_its_labels(embed, tmp_path, monkeypatch):
    monkeypatch.setattr(still, "PIECE_VALUES", 14)
    labels = [f"site {number % 3}" for number in range(len(POINTS))]
    first = await embed(state_dir=tmp_path, window=40)
    first.add(POINTS, labels=labels)
    await first.close()
    window = (await embed(state_dir=tmp_path, window=40))._service.driver.node.window
    assert np.array_equal(window.recent(99), POINTS[10:])
    assert labels_of(window) == labels[10:]
