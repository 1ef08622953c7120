import sqlite3
import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from peerd import PeerdError, limits
from peerd.runtime.storage.journal import Journal, Record, Uncreated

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


@pytest.fixture
def stored(tmp_path):
    with closing(Journal(tmp_path, DAY)) as journal:
        journal.write([Record("event", time.time(), '{"said": "hello"}')], 1)
    return tmp_path / "history.sqlite"


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [(b"SQLite", b"Broken"), (b'"hello"', b'"hello '), (b"hello", b"he\xfflo"), (b"exact", b"exalt")],
)
def test_a_damaged_file_is_set_aside(tmp_path, stored, sound, damaged):
    stored.write_bytes(before := stored.read_bytes().replace(sound, damaged))
    with closing(Journal(tmp_path, DAY)) as journal:
        assert journal.read(("event",)) == []
    assert (tmp_path / "history.set-aside-1.sqlite").read_bytes() == before


def test_a_later_format_is_left_as_it_is(tmp_path, stored):
    with closing(sqlite3.connect(stored)) as database:
        database.execute("PRAGMA user_version = 2")
    before = stored.read_bytes()
    with pytest.raises(PeerdError, match="format 2"):
        Journal(tmp_path, DAY)
    assert stored.read_bytes() == before


@pytest.mark.parametrize("failure", [MemoryError(), PermissionError(13, "Permission denied")])
def test_a_file_that_the_machine_cannot_read_is_left_as_it_is(tmp_path, stored, monkeypatch, failure):
    before = stored.read_bytes()
    monkeypatch.setattr(sqlite3, "connect", Mock(side_effect=failure))
    with pytest.raises(PeerdError, match=r"not enough memory|Permission denied") as raised:
        Journal(tmp_path, DAY)
    assert not isinstance(raised.value, Uncreated)
    assert stored.read_bytes() == before
    stored.unlink()
    with pytest.raises(Uncreated):
        Journal(tmp_path, DAY)
