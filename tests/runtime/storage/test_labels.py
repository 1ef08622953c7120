import time

import pytest

from tests.numerics.test_sources import labels_of


async def test_labels_held_values_and_times_outlast_a_restart(embed, tmp_path):
    settings = {"fields": "x,y", "state_dir": tmp_path, "label_field": "id", "time_field": "t", "hold": "1h"}
    first = await embed(**settings, window=4)
    first.add([[0, 0], [1, 1], [99, 1], [2, 2], [3, 3]], labels=["gone", "a", "wild", None, "é\n1"])
    first.add([{"id": "broken", "y": None}, {"id": "half", "x": 5}])
    heard = first._service.driver.node.window.sources.get("broken").last_heard
    await first.close()

    second = await embed(**settings, window=3, bounds="x=0:9")
    window = second._service.driver.node.window
    assert labels_of(window) == ["a", None, "é\n1"]
    broken = window.sources.get("broken")
    assert (broken.rejected_by_field, window.sources.get("gone").accepted) == ({"y": 1}, 1)
    assert broken.last_heard == pytest.approx(heard, abs=0.5)
    receipt = second.add([{"id": "half", "y": 6}, {"id": "old", "x": 1, "y": 1, "t": time.time() - 400}])
    assert (receipt["accepted"], receipt["rejected"], labels_of(window)[-1]) == (1, 1, "half")


async def test_a_window_that_was_saved_without_times_counts_from_its_arrival(embed, tmp_path):
    first = await embed(window=2, state_dir=tmp_path)
    first.add([[0, 0], [1, 1]])
    await first.close()
    second = await embed(window=2, state_dir=tmp_path, time_field="t")
    assert "is late" in second.add({"x0": 1, "x1": 1, "t": "2013-03-01"})["errors"][0]["reason"]
