"""The window, the models and the micro-clusters, kept in a directory over a restart.

A checkpoint replaces the last one in a single step, after it has reached the disk. One that is damaged, or is of other
points, is renamed and never overwritten. If anything else keeps one from being read, the peer does not start.
"""

import asyncio
import itertools
import os
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from peerd import clock, limits
from peerd.clustree.state import Arrays
from peerd.core.inputs import Restore
from peerd.core.node import Node
from peerd.core.settings import Settings
from peerd.errors import PeerdError
from peerd.numerics.window import Window
from peerd.points.intake import Intake
from peerd.runtime.logs import log
from peerd.runtime.microclusters.clusterer import Microclusterer
from peerd.runtime.storage import archive, set_aside
from peerd.runtime.storage.still import Still
from peerd.runtime.threads import in_thread

TREE_SECONDS = 1.0  # Enough for the tree to take in a full queue.


class Checkpoints:
    """Holds the directory's lock from `open` to `close`."""

    def __init__(
        self,
        directory: Path,
        settings: Settings,
        microclusters: Microclusterer | None,
        intake: Intake,
    ) -> None:
        from filelock import FileLock  # A peer that keeps no state starts sooner without it.

        self.path = directory / "checkpoint.zip"
        self.saved_at: float | None = None  # When the file was last known to be up to date.
        self.failures = 0
        self.failure: str | None = None  # Why the latest attempt failed, if it did.
        self._settings = settings
        self._intake = intake
        # Bounds apply to points as they came, and not to unit vectors.
        self._bounds = {} if settings.normalize else intake.schema.bounds
        self._lock = FileLock(directory / "lock", blocking=False, thread_local=False)
        self._saved: object = None
        self._due = asyncio.Event()
        self._microclusters = microclusters
        self._unused_tree: Arrays = {}  # Passed on as it is while micro-clusters are off.

    def open(self) -> None:
        directory = self.path.parent
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except TimeoutError as error:
            raise PeerdError(f"another peer is using {directory}. Give each peer a --state-dir of its own.") from error
        except FileExistsError as error:
            raise PeerdError(f"cannot use {directory} as --state-dir: it is a file, not a directory") from error
        except OSError as error:
            raise PeerdError(f"cannot use {directory} as --state-dir: {error.strerror}") from error

    def close(self) -> None:
        self._lock.release()

    def load(self, window: Window) -> Restore | None:
        """Fills a window that nothing else uses yet, and returns the rest of what its node needs."""
        try:
            try:
                with self.path.open("rb") as file:
                    return self._read(archive.Reader(file, self._settings), window)
            except FileNotFoundError:
                if self.path.is_symlink():  # Its target may be on a disk that is not mounted yet.
                    raise
            except archive.Unfit as problem:
                aside = set_aside(self.path)
                log.warning("the checkpoint %s; it is set aside as %s, and this peer starts empty", problem, aside)
        except Exception as error:
            raise PeerdError(
                f"cannot restore the checkpoint {self.path}: {_reason(error)}. It is left as it is; to start empty, "
                "move it away."
            ) from error
        return None

    async def keep(self, node: Node, interval: float, stop: asyncio.Event) -> None:
        """Saves at intervals until `stop`. A full disk does not end the peer: the last checkpoint still stands."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(stop.wait()).add_done_callback(lambda _: self.hurry())
            while await self._rest(interval, stop):
                try:
                    await self.save(node)
                    self.failure = None
                except PeerdError as error:
                    if self.failure is None:
                        log.error("%s", error)
                    self.failure = f"This peer {error}"

    async def _rest(self, interval: float, stop: asyncio.Event) -> bool:
        """Waits until a save is due. Returns whether to go on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(interval):
                await self._due.wait()
        self._due.clear()
        return not stop.is_set()

    def hurry(self) -> None:
        """Has `keep` save now, since something has changed that a crash must not undo."""
        self._due.set()

    async def save(self, node: Node) -> None:
        """It does not wait for the compiler. Points that do are saved beside the tree."""
        tree = self._microclusters
        settled = tree is None or await tree.flush(TREE_SECONDS if tree.ready else 0)
        now, intake = clock.now(), self._intake.encode()
        if (mark := (_mark(node), intake)) != self._saved:
            try:
                extras = archive.label_members(node.window, now) | {archive.INTAKE: intake}
                with Still(node.window) as pieces:
                    contents = archive.Contents(time.time(), pieces, node.window.ages(now), node.save(), extras)
                    await in_thread(partial(self._write, contents))
            except (OSError, MemoryError) as error:
                self.failures += 1
                raise PeerdError(f"cannot write the checkpoint {self.path}: {_reason(error)}") from error
            self._saved = mark if settled else None
        self.saved_at = time.time()

    async def save_last(self, node: Node) -> None:
        """Saves at once, in case the peer is killed, and again if the tree was behind and then catches up."""
        await self.save(node)
        if self._microclusters and self._microclusters.ready:
            await self._microclusters.flush(limits.MICROCLUSTERS_SECONDS)
            await self.save(node)

    def _write(self, contents: archive.Contents) -> None:
        tree = self._microclusters.to_arrays() if self._microclusters else self._unused_tree
        draft = self.path.with_suffix(".draft")
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                archive.write(file, self._settings, contents, tree)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        if sys.platform != "win32":  # There a directory cannot be opened.
            directory = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def _read(self, saved: archive.Reader, window: Window) -> Restore:
        with archive.checking_contents():  # It comes first, so that the peer can still start empty.
            monitors, intake, tree = saved.monitors(), saved.intake(), saved.tree()
            if self._microclusters is None:
                self._unused_tree = tree
            elif tree:
                self._microclusters.rescale(tree["scale"])  # The scale in force is known only with the models.
                self._microclusters.restore(tree)
        now, arrivals, dropped = clock.now(), [], 0
        for piece in saved.pieces():
            rows, labels, age = self._within_bounds(piece)
            dropped += len(piece.rows) - len(rows)
            if len(rows):
                window.add(rows, now - age, labels)
                arrivals.append((len(rows), time.time() - age))
        if dropped:
            log.warning("%d points of the checkpoint are outside the bounds, and are left out", dropped)
        self._intake.restore(intake, arrivals)
        return Restore(monitors, dropped, saved.sources())

    def _within_bounds(self, piece: archive.Piece) -> archive.Piece:
        """Without the points that today's bounds would have rejected."""
        valid = np.ones(len(piece.rows), bool)
        for field, (low, high) in self._bounds.items():
            values = piece.rows[:, self._settings.fields.index(field)]
            margin = np.spacing(np.abs(values))  # A value on a bound may have been rounded by format 1's scale.
            valid &= (values + margin >= low) & (values - margin <= high)
        if valid.all():
            return piece
        return archive.Piece(piece.rows[valid], list(itertools.compress(piece.labels, valid)), piece.age)


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return (isinstance(error, OSError) and error.strerror) or f"{str(error) or type(error).__name__:.300}"


def _mark(node: Node) -> object:
    return node.window.start, node.window.end, node.window.sources.changes, node.save()
