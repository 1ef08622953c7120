"""The window, the models and the micro-clusters, kept in a directory over a restart.

A checkpoint is a zip archive, whose checksums show damage, of `header.json`, `window.f64` and the micro-cluster tree's
arrays. It replaces the last one in a single step, after it has reached the disk. One that cannot be used is renamed,
never overwritten. The format has its own version and fields, so that the protocol between peers can change without it.
"""

import asyncio
import io
import itertools
import os
import time
import zipfile
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from peerd.clustree.state import Arrays
from peerd.core.inputs import Restore
from peerd.core.node import Node
from peerd.core.settings import Settings
from peerd.errors import PeerdError
from peerd.model import Count, Fit, Length, Model, Positive, Reason, RuleName, Share, Terms, WallTime
from peerd.numerics import Floats
from peerd.numerics.window import Window
from peerd.runtime.logs import log
from peerd.runtime.microclusters import Microclusterer
from peerd.runtime.threads import in_thread

FORMAT = 1
HEADER, WINDOW, TREE = "header.json", "window.f64", "microclusters/"
TREE_SECONDS = 1.0  # Enough for the tree to take in a full queue.
PIECE_VALUES = 1 << 18  # Copied at a time: 2 MiB, about a millisecond of the event loop.


class SavedCluster(Struct):
    id: Count
    center: list[float]
    radius: Length
    share: float


class SavedModel(Struct):
    version: Count
    builder: Count
    built_at: WallTime
    reason: Reason
    misfit: Length
    peers: Count
    points: Count
    epsilon: Positive
    next_id: Count
    clusters: Annotated[list[SavedCluster], Meta(min_length=1)]
    k: Count
    tolerance: Positive
    fixed_epsilon: Positive | None
    rule: RuleName
    alpha: Share
    fit: Fit


class Versioned(Struct):
    format: int


class Header(Versioned):
    saved_at: float
    cluster: str
    fields: tuple[str, ...]
    scale: tuple[float, ...]
    ages: list[tuple[Count, float]]
    models: dict[Literal["mean", "kmeans"], SavedModel]


class Checkpoints:
    """Holds the directory's lock from `open` to `close`."""

    def __init__(self, directory: Path, settings: Settings, microclusters: Microclusterer | None = None) -> None:
        from filelock import FileLock  # A peer that keeps no state starts sooner without it.

        self.path = directory / "checkpoint.zip"
        self.saved_at: float | None = None  # When the file was last known to be up to date.
        self.failures = 0
        self._settings = settings
        self._lock = FileLock(directory / "lock", blocking=False, thread_local=False)
        self._saved: object = None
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

    def load(self) -> Restore | None:
        try:
            with self.path.open("rb") as file:
                try:
                    with zipfile.ZipFile(file) as archive:
                        return self._read(archive)
                except Exception as error:  # Damage to an archive surfaces as almost any type.
                    problem = str(error) if type(error) is PeerdError else f"is damaged ({error})"
            names = (self.path.with_name(f"checkpoint.set-aside-{number}.zip") for number in itertools.count(1))
            aside = self.path.rename(next(name for name in names if not name.exists()))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise PeerdError(f"cannot use the checkpoint {self.path}: {error.strerror}") from error
        log.warning("the checkpoint %s; it is set aside as %s, and this peer starts empty", problem, aside)
        return None

    async def keep(self, node: Node, interval: float, stop: asyncio.Event) -> None:
        """Saves at intervals until `stop`. A full disk does not end the peer: the last checkpoint still stands."""
        failing = False
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), interval)
                return
            try:
                await self.save(node)
                failing = False
            except PeerdError as error:
                if not failing:
                    log.error("%s", error)
                failing = True

    async def save(self, node: Node) -> None:
        """It does not wait for the compiler. Points that do are saved beside the tree."""
        tree = self._microclusters
        settled = tree is None or await tree.flush(TREE_SECONDS if tree.ready else 0)
        if _mark(node) != self._saved:
            pieces = await copy_window(node.window)
            mark, ages, models = _mark(node), node.window.ages(time.monotonic()), dict(node.models)
            try:
                await in_thread(partial(self._write, time.time(), pieces, ages, models))
            except OSError as error:
                self.failures += 1
                raise PeerdError(f"cannot write the checkpoint {self.path}: {error.strerror}") from error
            self._saved = mark if settled else None
        self.saved_at = time.time()

    def _write(
        self,
        wall: float,
        pieces: Sequence[Floats],
        ages: list[tuple[int, float]],
        models: dict[Literal["mean", "kmeans"], Model],
    ) -> None:
        settings, saved = self._settings, {name: _saved(model) for name, model in models.items()}
        header = Header(FORMAT, wall, settings.cluster, settings.fields, settings.divisors, ages, saved)
        tree = self._microclusters.to_arrays() if self._microclusters else self._unused_tree
        draft = self.path.with_suffix(".draft")
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    # A bare ZipInfo has a fixed date. Zip cannot hold that of a clock that says 1970.
                    archive.writestr(zipfile.ZipInfo(HEADER), msgspec.json.encode(header, enc_hook=float))
                    with archive.open(zipfile.ZipInfo(WINDOW), "w", force_zip64=True) as member:
                        member.writelines(piece.astype("<f8", copy=False).tobytes() for piece in pieces)
                    for name, array in tree.items():
                        with archive.open(zipfile.ZipInfo(f"{TREE}{name}.npy"), "w") as member:
                            np.save(member, array, allow_pickle=False)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        directory = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)

    def _read(self, archive: zipfile.ZipFile) -> Restore:
        settings, text = self._settings, archive.read(HEADER)
        if (found := msgspec.json.decode(text, type=Versioned).format) != FORMAT:
            raise PeerdError(f"has format {found}, and this version of peerd reads format {FORMAT}")
        header = msgspec.json.decode(text, type=Header)
        for what, saved, present in (
            ("other fields", header.fields, settings.fields),
            ("another scale", header.scale, settings.divisors),
            ("another cluster name", header.cluster, settings.cluster),
        ):
            if saved != present:
                raise PeerdError(f"was made with {what} ({saved!r:.200})")
        points = sum(count for count, _ in header.ages)
        rows = np.frombuffer(archive.read(WINDOW), "<f8").reshape(points, settings.dim)
        downtime = max(time.time() - header.saved_at, 0)
        ages = [(count, age + downtime) for count, age in header.ages]
        models = {name: _restored(model, settings.dim) for name, model in header.models.items()}
        names = [name for name in archive.namelist() if name.startswith(TREE)]
        tree = {Path(name).stem: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in names}
        if self._microclusters is None:
            self._unused_tree = tree
        elif tree:
            self._microclusters.restore(tree)
        return Restore(rows, ages, models)


async def copy_window(window: Window) -> list[Floats]:
    """The window as it is on return, oldest first, copied in pieces between which the loop runs and points arrive."""
    pieces: deque[Floats] = deque()
    first = copied = window.start  # The positions that the pieces span.
    end = window.end
    while True:
        while pieces and first < window.start:
            rest = pieces.popleft()[window.start - first :]
            first = copied - len(rest) - sum(map(len, pieces))
            if len(rest):
                pieces.appendleft(rest)
        if not pieces:
            first = copied = window.start
        # Taking the new arrivals' worth on top of a piece makes sure that the copy catches up.
        size = min(max(PIECE_VALUES // window.dim, 1) + window.end - end, window.end - copied)
        if size:
            pieces.append(window.read(copied, copied + size))
        copied, end = copied + size, window.end
        if copied == end:
            return list(pieces)
        await asyncio.sleep(0)


def _mark(node: Node) -> object:
    return node.window.start, node.window.end, [model.key for model in node.models.values()]


def _saved(model: Model) -> SavedModel:
    rows = zip(model.ids, model.centers.tolist(), model.radii.tolist(), model.shares.tolist(), strict=True)
    return SavedModel(
        version=model.version,
        builder=model.builder,
        built_at=model.built_at,
        reason=model.reason,
        misfit=model.misfit,
        peers=model.peers,
        points=model.points,
        epsilon=model.epsilon,
        next_id=model.next_id,
        clusters=[SavedCluster(*row) for row in rows],
        k=model.terms.k,
        tolerance=model.terms.tolerance,
        fixed_epsilon=model.terms.epsilon,
        rule=model.terms.rule,
        alpha=model.terms.alpha,
        fit=model.terms.fit,
    )


def _restored(saved: SavedModel, dim: int) -> Model:
    clusters = saved.clusters
    return Model(
        version=saved.version,
        builder=saved.builder,
        built_at=saved.built_at,
        reason=saved.reason,
        misfit=saved.misfit,
        peers=saved.peers,
        points=saved.points,
        terms=Terms(saved.k, saved.tolerance, saved.fixed_epsilon, saved.rule, saved.alpha, saved.fit),
        epsilon=saved.epsilon,
        ids=tuple(cluster.id for cluster in clusters),
        next_id=saved.next_id,
        centers=np.array([cluster.center for cluster in clusters]).reshape(len(clusters), dim),
        radii=np.array([cluster.radius for cluster in clusters]),
        shares=np.array([cluster.share for cluster in clusters]),
    )
