"""The checkpoint's format: a zip archive, whose checksums show damage, laid out as docs/operating.md says.

It has its own version and fields, so that the protocol between peers can change without it.
"""

import io
import time
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from peerd.clustree.state import Arrays
from peerd.core.inputs import Restore
from peerd.core.settings import Settings
from peerd.errors import PeerdError
from peerd.model import Count, Fit, Length, Model, Positive, Reason, RuleName, Share, Terms, WallTime
from peerd.numerics import Floats

FORMAT = 1
HEADER, WINDOW, TREE = "header.json", "window.f64", "microclusters/"


class Mismatch(PeerdError):
    """The archive is whole, but not for this peer. The message carries on from "the checkpoint"."""


@dataclass(frozen=True)
class Contents:
    """A peer's window and models at the wall time `taken_at`."""

    taken_at: float
    pieces: Sequence[Floats]
    ages: list[tuple[int, float]]
    models: Mapping[Literal["mean", "kmeans"], Model]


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


def write(file: BinaryIO, settings: Settings, contents: Contents, tree: Arrays) -> None:
    models = {name: _saved(model) for name, model in contents.models.items()}
    header = Header(
        FORMAT, contents.taken_at, settings.cluster, settings.fields, settings.divisors, contents.ages, models
    )
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date. Zip cannot hold that of a clock that says 1970.
        archive.writestr(zipfile.ZipInfo(HEADER), msgspec.json.encode(header, enc_hook=float))
        with archive.open(zipfile.ZipInfo(WINDOW), "w", force_zip64=True) as member:
            member.writelines(piece.astype("<f8", copy=False).tobytes() for piece in contents.pieces)
        for name, array in tree.items():
            with archive.open(zipfile.ZipInfo(f"{TREE}{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def read(file: BinaryIO, settings: Settings) -> tuple[Restore, Arrays]:
    """What the node takes, with the time since the save added to its ages, and the micro-cluster tree's arrays."""
    with zipfile.ZipFile(file) as archive:
        header = _header(archive.read(HEADER), settings)
        points = sum(count for count, _ in header.ages)
        rows = np.frombuffer(archive.read(WINDOW), "<f8").reshape(points, settings.dim)
        names = [name for name in archive.namelist() if name.startswith(TREE)]
        tree = {Path(name).stem: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in names}
    downtime = max(time.time() - header.saved_at, 0)
    ages = [(count, age + downtime) for count, age in header.ages]
    models = {name: _restored(model, settings.dim) for name, model in header.models.items()}
    return Restore(rows, ages, models), tree


def _header(text: bytes, settings: Settings) -> Header:
    if (found := msgspec.json.decode(text, type=Versioned).format) != FORMAT:
        raise Mismatch(f"has format {found}, and this version of peerd reads format {FORMAT}")
    header = msgspec.json.decode(text, type=Header)
    for what, saved, present in (
        ("other fields", header.fields, settings.fields),
        ("another scale", header.scale, settings.divisors),
        ("another cluster name", header.cluster, settings.cluster),
    ):
        if saved != present:
            raise Mismatch(f"was made with {what} ({saved!r:.200})")
    return header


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
