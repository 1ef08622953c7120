"""The checkpoint's format: a zip archive, whose checksums show damage, laid out as docs/operating.md says.

It has its own version and fields, so that the protocol between peers can change without it.
"""

import io
import time
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from msgspec import Struct

from peerd.clustree.state import Arrays
from peerd.core.inputs import Restore
from peerd.core.monitors.registry import MONITORS
from peerd.core.settings import Settings
from peerd.errors import PeerdError
from peerd.model import Count, Positive
from peerd.numerics import Floats
from peerd.numerics.sources import Source
from peerd.numerics.window import Window
from peerd.points.intake import IntakeState

FORMAT = 2
HEADER, WINDOW, TREE = "header.json", "window.f64", "microclusters/"
CODES, SOURCES, INTAKE = "labels.i32", "labels.json", "intake.msgpack"


class Mismatch(PeerdError):
    """The archive is whole, but not for this peer. The message carries on from "the checkpoint"."""


@dataclass(frozen=True)
class Contents:
    """A peer's window, and what its monitors save, at the wall time `taken_at`."""

    taken_at: float
    pieces: Sequence[Floats]
    ages: list[tuple[int, float]]
    monitors: dict[str, Any]
    extras: Mapping[str, bytes] = field(default_factory=dict)  # Further members, by name.


class Versioned(Struct):
    format: int


class Header(Versioned):
    saved_at: float
    cluster: str
    fields: tuple[str, ...]
    normalize: bool
    ages: list[tuple[Count, float]]
    monitors: dict[str, Any]  # What each saved, by its name.


class FirstHeader(Versioned):
    """Format 1 has one scale for all that it holds, and its window is divided by that."""

    saved_at: float
    cluster: str
    fields: tuple[str, ...]
    scale: list[Positive]
    ages: list[tuple[Count, float]]
    models: dict[str, dict[str, Any]]

    def upgraded(self) -> Header:
        models = {name: model | {"scale": self.scale} for name, model in self.models.items()}
        return Header(FORMAT, self.saved_at, self.cluster, self.fields, False, self.ages, models)


def write(file: BinaryIO, settings: Settings, contents: Contents, tree: Arrays) -> None:
    header = Header(
        FORMAT,
        contents.taken_at,
        settings.cluster,
        settings.fields,
        settings.normalize,
        contents.ages,
        contents.monitors,
    )
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date. Zip cannot hold that of a clock that says 1970.
        archive.writestr(zipfile.ZipInfo(HEADER), msgspec.json.encode(header, enc_hook=float))
        with archive.open(zipfile.ZipInfo(WINDOW), "w", force_zip64=True) as member:
            member.writelines(piece.astype("<f8", copy=False).tobytes() for piece in contents.pieces)
        for name, data in contents.extras.items():
            archive.writestr(zipfile.ZipInfo(name), data)
        for name, array in tree.items():
            with archive.open(zipfile.ZipInfo(f"{TREE}{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def read(file: BinaryIO, settings: Settings) -> tuple[Restore, Arrays, IntakeState]:
    """What the node takes, with the time since the save added to its ages, the tree's arrays, and the intake."""
    with zipfile.ZipFile(file) as archive:
        header, scale = _header(archive.read(HEADER), settings)
        points = sum(count for count, _ in header.ages)
        rows = np.frombuffer(archive.read(WINDOW), "<f8").reshape(points, settings.dim)
        names = [name for name in archive.namelist() if name.startswith(TREE)]
        tree = {Path(name).stem: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in names}
        extras = {name: archive.read(name) for name in (CODES, SOURCES, INTAKE) if name in archive.namelist()}
    if scale is not None:
        rows, tree = rows * scale, tree and {"scale": scale, **tree}
    downtime = max(time.time() - header.saved_at, 0)
    ages = [(count, age + downtime) for count, age in header.ages]
    monitors = {}
    for kind in MONITORS:
        if kind.name in header.monitors:
            monitors[kind.name] = msgspec.convert(header.monitors[kind.name], kind.saves)
            kind.check_saved(monitors[kind.name], settings.dim)
    labels, sources = _read_labels(extras, points, downtime) if SOURCES in extras else ([], [])
    intake = msgspec.msgpack.decode(extras[INTAKE], type=IntakeState) if INTAKE in extras else IntakeState()
    return Restore(rows, ages, monitors, labels=labels, sources=sources), tree, intake


class Labels(Struct):
    clock: float  # The time of the save, on the clock that each `last_heard` is on.
    sources: list[Source | None]  # By code.


def label_members(window: Window, now: float) -> dict[str, bytes]:
    if not window.sources:
        return {}
    codes = np.concatenate([window.sources.codes[span] for span in window.spans(window.start, window.end)])
    return {CODES: codes.astype("<i4").tobytes(), SOURCES: msgspec.json.encode(Labels(now, window.sources.by_code))}


def _read_labels(members: dict[str, bytes], points: int, downtime: float) -> tuple[list[str | None], list[Source]]:
    saved = msgspec.json.decode(members[SOURCES], type=Labels)
    texts = [source.label if source else None for source in saved.sources]
    sources = list(filter(None, saved.sources))
    for source in sources:
        source.last_heard -= saved.clock + downtime
    return [texts[code] for code in np.frombuffer(members[CODES], "<i4").reshape(points).tolist()], sources


def _header(text: bytes, settings: Settings) -> tuple[Header, Floats | None]:
    """The header in today's format, and the scale that the window was divided by, if it was."""
    scale: Floats | None
    match msgspec.json.decode(text, type=Versioned).format:
        case 1:
            first = msgspec.json.decode(text, type=FirstHeader)
            header, scale = first.upgraded(), np.array(first.scale)
        case 2:
            header, scale = msgspec.json.decode(text, type=Header), None
        case found:
            raise Mismatch(f"has format {found}, and this version of peerd reads formats 1 to {FORMAT}")
    for what, saved, present in (
        ("other fields", header.fields, settings.fields),
        ("another value of normalize", header.normalize, settings.normalize),
        ("another cluster name", header.cluster, settings.cluster),
    ):
        if saved != present:
            raise Mismatch(f"was made with {what} ({saved!r:.200})")
    return header, scale
