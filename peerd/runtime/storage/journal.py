"""Past models, scores and events in SQLite, laid out as docs/operating.md says. With no directory it is in memory.

Each kind of record has a fixed share of the space. One that outgrows it is thinned, the more the older, so that a busy
hour cannot push out last week. Every call blocks, and any thread may make it.
"""

import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from peerd import limits
from peerd.errors import PeerdError
from peerd.runtime.logs import log
from peerd.runtime.storage import set_aside

FORMAT = 1
Kind = Literal["mean", "kmeans", "score", "routine", "event"]  # Routine events are those of new models.
SHARES: dict[Kind, float] = {"kmeans": 0.5, "mean": 0.125, "score": 0.125, "routine": 0.125, "event": 0.125}
ROW_BYTES = 40  # What SQLite needs beside a record's text.
ROOM = 0.75  # Of its share, that a kind is cut down to.
UNSAVED_IDS = 100_000  # More events than a peer can have published and not yet saved when it crashed.
SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS records (kind TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS by_time ON records (kind, time);
    CREATE TABLE IF NOT EXISTS ids (last INTEGER NOT NULL, exact INTEGER NOT NULL);
    INSERT INTO ids SELECT 0, 1 WHERE NOT EXISTS (SELECT * FROM ids);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# The last is for a table or a column that is not there. Every other code tells of the machine, and not of the file.
DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR


class Uncreated(PeerdError):
    """There is no history to lose, and none can be begun."""


class Record(NamedTuple):
    kind: Kind
    time: float
    body: str  # JSON.


class Journal:
    def __init__(self, directory: Path | None, seconds: float) -> None:
        """`last_id` is at least that of any event of an earlier process."""
        self._seconds, self._lock = seconds, threading.Lock()
        self._path = directory / "history.sqlite" if directory else None
        self._budget = limits.MAX_HISTORY_BYTES if directory else limits.MAX_HISTORY_BYTES_IN_MEMORY
        self._sizes: Counter[Kind] = Counter()
        self.last_id = 0
        stored = self._path is not None and self._path.is_file() and self._path.stat().st_size > 0
        with self._turn(PeerdError if stored else Uncreated):
            try:
                self._open()
            except (sqlite3.DatabaseError, msgspec.DecodeError, ValueError, TypeError) as error:
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in DAMAGE:
                    raise
                assert self._path
                log.warning("the history is damaged (%s); it is set aside as %s", error, set_aside(self._path))
                self._open()

    def write(self, records: Iterable[Record], last_id: int, final: bool = False) -> None:
        """Only after a `final` write can the next process carry on from `last_id` itself."""
        with self._turn(), self._database as database:
            for record in records:
                database.execute("INSERT INTO records VALUES (?, ?, ?)", record)
                self._sizes[record.kind] += len(record.body) + ROW_BYTES
            database.execute("UPDATE ids SET last = ?, exact = ?", (last_id, final))
            for kind, share in SHARES.items():
                database.execute("DELETE FROM records WHERE kind = ? AND time < ?", (kind, time.time() - self._seconds))
                if self._sizes[kind] > share * self._budget:
                    self._thin(kind, ROOM * share * self._budget)

    def read(self, kinds: tuple[Kind, ...], since: float = 0.0, last: int = -1) -> list[str]:
        """In the order of writing. With `last`, only so many."""
        query = f"SELECT body FROM records WHERE kind IN ({','.join('?' * len(kinds))}) AND time >= ?"
        with self._turn():
            given = *kinds, max(since, time.time() - self._seconds), last
            return [body for (body,) in self._database.execute(f"{query} ORDER BY rowid DESC LIMIT ?", given)][::-1]

    def sample(self, kind: Kind, since: float, steps: int) -> list[str]:
        """The record that held at `since`, and the last in each of so many steps of the time that has records."""
        with self._turn():
            query = "SELECT min(time) FROM records WHERE kind = ? AND time >= ?"
            first = self._database.execute(query, (kind, since)).fetchone()[0] or since
            step = max(time.time() - first, 1) / steps
            query = """SELECT body FROM records WHERE rowid IN (
                SELECT max(rowid) FROM records WHERE kind = ? GROUP BY iif(time < ?, -1, CAST(time / ? AS INTEGER))
            ) ORDER BY time"""
            return [body for (body,) in self._database.execute(query, (kind, since, step))]

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _turn(self, failure: type[PeerdError] = PeerdError) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, MemoryError) as error:
            reason = "there is not enough memory" if isinstance(error, MemoryError) else error
            raise failure(f"cannot use the history in {self._path or 'memory'}: {reason}") from error

    def _open(self) -> None:
        if self._path:
            os.close(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600))
        with ExitStack() as unless_sound:
            self._database = database = sqlite3.connect(self._path or ":memory:", check_same_thread=False)
            unless_sound.callback(database.close)
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) not in (0, FORMAT):
                raise PeerdError(
                    f"cannot use the history in {self._path}: it has format {found}, and this version of peerd reads "
                    f"{FORMAT}. It is left as it is; to start without it, move it away."
                )
            if not found:
                database.executescript(SCHEMA)
            last, exact = database.execute("SELECT last, exact FROM ids").fetchone()
            self.last_id = last if exact else last + UNSAVED_IDS
            # SQLite has no checksums, and a peer reads its events back as it starts.
            for (body,) in database.execute(
                "SELECT CAST(body AS BLOB) FROM records WHERE kind IN ('routine', 'event')"
            ):
                msgspec.json.decode(body)
            query = f"SELECT kind, sum(length(body) + {ROW_BYTES}) FROM records GROUP BY 1"
            self._sizes.update(dict(database.execute(query)))
            unless_sound.pop_all()

    def _thin(self, kind: Kind, room: float) -> None:
        """Keeps the last record of each stretch of time. Stretches widen with age, and all of them until it fits."""
        query = f"SELECT rowid, time, length(body) + {ROW_BYTES} FROM records WHERE kind = ? ORDER BY rowid DESC"
        rows, times, sizes = np.array(self._database.execute(query, (kind,)).fetchall()).reshape(-1, 3).T
        kept = np.arange(len(rows))
        if kind == "event":  # Each tells of something else, so none can stand for its neighbours.
            kept = kept[np.cumsum(sizes) <= room]
        places, width = np.log1p(np.maximum(time.time() - times, 0) / 3600), 1e-7
        while sizes[kept].sum() > room and len(kept) > 1:
            kept, width = np.unique(places // width, return_index=True)[1], 1.3 * width
        doomed = np.delete(rows, kept).astype(int).tolist()
        self._database.executemany("DELETE FROM records WHERE rowid = ?", zip(doomed))
        self._sizes[kind] = int(sizes[kept].sum())
