import sqlite3
import time
from contextlib import closing

import pytest

from peerd import limits
from peerd.runtime.storage.journal import Journal, Record

DAY = 86400


def test_a_busy_day_is_thinned_and_pushes_out_neither_last_week_nor_the_events(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HISTORY_BYTES", 200_000)
    now = time.time()
    with closing(Journal(tmp_path, 30 * DAY)) as journal:
        journal.write([Record("kmeans", now - days * DAY, f'"{days} days"') for days in (31, 14, 7)], 0)
        journal.write([Record("event", now - 7 * DAY, '"drift"')], 1)
        for hour in range(24, 0, -2):
            journal.write([Record("kmeans", now - 3600 * hour + 18 * at, "1" * 500) for at in range(400)], 1)
        assert journal.read(("kmeans", "event"))[:3] == ['"14 days"', '"7 days"', '"drift"']
        assert len(journal.read(("kmeans",), now - 3600)) > 10
    assert (tmp_path / "history.sqlite").stat().st_size < 200_000


@pytest.mark.parametrize("damaged", [True, False])
def test_a_file_that_cannot_be_read_is_set_aside(tmp_path, damaged):
    with closing(sqlite3.connect(path := tmp_path / "history.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    before = b"junk" * 500 if damaged else path.read_bytes()
    path.write_bytes(before)
    with closing(Journal(tmp_path, DAY)) as journal:
        assert journal.read(("event",)) == []
    assert (tmp_path / "history.set-aside-1.sqlite").read_bytes() == before
