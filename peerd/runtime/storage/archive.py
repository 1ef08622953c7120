"""The checkpoint's format: a zip archive, whose checksums show damage, laid out as docs/operating.md says.

It has its own version and fields, so that the protocol between peers can change without it.
"""

import errno
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from peerd.clustree import state
from peerd.clustree.state import Arrays
from peerd.core.monitors.registry import MONITORS
from peerd.core.news.board import Board
from peerd.core.news.messages import Told
from peerd.core.settings import Settings
from peerd.errors import InputError, PeerdError
from peerd.model import Count, Positive
from peerd.numerics import Floats, Rows
from peerd.numerics.sources import Source
from peerd.numerics.window import Window
from peerd.points.intake import IntakeState
from peerd.runtime.storage.still import piece_rows

FORMAT = 2
HEADER, WINDOW, TREE = "header.json", "window.f64", "microclusters/"
CODES, SOURCES, INTAKE = "labels.i32", "labels.json", "intake.msgpack"


class Unfit(PeerdError):
    """The archive is damaged, or has the points of other settings. The message carries on from "the checkpoint"."""


@dataclass(frozen=True)
class Contents:
    """A peer's window, and what its monitors save, at the wall time `taken_at`."""

    taken_at: float
    pieces: Iterable[Rows]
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


class Labels(Struct):
    clock: float  # The time of the save, on the clock that each `last_heard` is on.
    sources: list[Source | None]  # By code.


def label_members(window: Window, now: float) -> dict[str, bytes]:
    if not window.sources:
        return {}
    spans = window.spans(window.start, window.end)
    codes = b"".join(window.sources.codes[span].astype("<i4", copy=False).data for span in spans)
    return {CODES: codes, SOURCES: msgspec.json.encode(Labels(now, window.sources.by_code))}


class Piece(NamedTuple):
    rows: Floats  # In the user's units.
    labels: list[str | None]  # One for each row, or none at all.
    age: float


class Reader:
    """An archive whose checksums are all right. The time since the save is added to every age."""

    def __init__(self, file: BinaryIO, settings: Settings) -> None:
        with _watching_for_damage():
            self._archive = archive = zipfile.ZipFile(file)
            text = archive.read(HEADER)
        with checking_contents():
            self._header, self._scale = _header(text, settings)
        with _watching_for_damage():
            archive.getinfo(WINDOW)
            # No member is written with a comment. A damaged length makes one out of the members that follow.
            if name := next((each.filename for each in archive.infolist() if each.comment), None) or archive.testzip():
                raise zipfile.BadZipFile(f"{name} is not as it was written")
        self._dim = settings.dim
        self._downtime = max(time.time() - self._header.saved_at, 0)
        self._labels = Labels(0, [])
        if SOURCES in archive.namelist():
            self._labels = msgspec.json.decode(archive.read(SOURCES), type=Labels)

    def pieces(self) -> Iterator[Piece]:
        """The window, oldest first. It is never in memory as a whole."""
        texts, most = [source and source.label for source in self._labels.sources], piece_rows(self._dim)
        with ExitStack() as members:
            values = members.enter_context(self._archive.open(WINDOW))
            codes = members.enter_context(self._archive.open(CODES)) if texts else None
            for count, age in self._header.ages:
                for first in range(0, count, most):
                    size = min(most, count - first)
                    rows = np.frombuffer(values.read(8 * size * self._dim), "<f8").reshape(size, self._dim)
                    coded = np.frombuffer(codes.read(4 * size), "<i4").reshape(size).tolist() if codes else []
                    rows = rows if self._scale is None else rows * self._scale
                    yield Piece(rows, [texts[code] for code in coded], age + self._downtime)

    def sources(self) -> list[Source]:
        """Each `last_heard` counts from now."""
        now = self._labels.clock + self._downtime
        return [replace(source, last_heard=source.last_heard - now) for source in self._labels.sources if source]

    def monitors(self) -> dict[str, Any]:
        monitors = {}
        for kind in MONITORS:
            if kind.name in self._header.monitors:
                monitors[kind.name] = msgspec.convert(self._header.monitors[kind.name], kind.saves)
                kind.check_saved(monitors[kind.name], self._dim)
        if Board.name in self._header.monitors:
            monitors[Board.name] = msgspec.convert(self._header.monitors[Board.name], tuple[Told, ...])
        return monitors

    def tree(self) -> Arrays:
        tree = {}
        for name in self._archive.namelist():
            if name.startswith(TREE):
                with self._archive.open(name) as member:
                    tree[Path(name).stem] = np.load(member, allow_pickle=False)
        if (found := int(tree.get("format", 0))) > state.FORMAT:
            raise PeerdError(f"its micro-clusters have format {found}, and this version of peerd reads {state.FORMAT}")
        return tree and {"scale": np.ones(self._dim) if self._scale is None else self._scale, **tree}

    def intake(self) -> IntakeState:
        if INTAKE not in self._archive.namelist():
            return IntakeState()
        return msgspec.msgpack.decode(self._archive.read(INTAKE), type=IntakeState)


@contextmanager
def checking_contents() -> Iterator[None]:
    """Contents that fail peerd's own checks are damaged too, though their checksums are right."""
    try:
        yield
    except (InputError, msgspec.DecodeError) as error:
        raise Unfit(f"is damaged ({error!s:.200})") from error


@contextmanager
def _watching_for_damage() -> Iterator[None]:
    """Damage surfaces as almost any type, so all that is not the machine's fault counts as damage."""
    try:
        yield
    except Exception as error:
        for each in (error, error.__context__):  # `zipfile` reports a failed read as a bad archive.
            # A damaged offset makes a seek invalid.
            if isinstance(each, MemoryError) or (isinstance(each, OSError) and each.errno not in (None, errno.EINVAL)):
                raise each from None
        raise Unfit(f"is damaged ({str(error) or type(error).__name__:.200})") from error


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
            raise PeerdError(f"it has format {found}, and this version of peerd reads formats 1 to {FORMAT}")
    for what, saved, present in (
        ("other fields", header.fields, settings.fields),
        ("another value of normalize", header.normalize, settings.normalize),
        ("another cluster name", header.cluster, settings.cluster),
    ):
        if saved != present:
            raise Unfit(f"was made with {what} ({saved!r:.200})")
    return header, scale
