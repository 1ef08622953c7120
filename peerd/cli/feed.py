"""`peerd feed`: files, standard input or generated clusters into a peer's ingest socket."""

import gc
import itertools
import json
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import click

from peerd.cli.files import FILE, file_options, read_rate, warn
from peerd.client import INGEST, Sender, UnreachableError
from peerd.errors import ConfigError, PeerdError
from peerd.numerics import Rows
from peerd.points.files import PointFile, ReadOptions
from peerd.points.generate import Clusters
from peerd.points.lists import items, markers
from peerd.points.schema import listing, locate_surely
from peerd.points.source import STDIN
from peerd.points.tokens import read_token

GENERATED_RATE = 200.0
_TICK_SECONDS = 0.02  # Rows that are due within this time go out together.
_CONFIRM_SECONDS = 0.2  # If the peer goes away, the fate of this much of the stream is unknown.


@click.command("feed")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--to", default=INGEST, show_default=True, metavar="HOST:PORT", help="The ingest socket, or unix:PATH.")
@click.option("--rate", callback=partial(read_rate, 1e12), metavar="ROWS", help="Rows a second. Default: all at once.")
@click.option("--fields", multiple=True, metavar="NAME,...", help="Pick columns by name. Default: the peer's fields.")
@click.option("--missing", multiple=True, metavar="X,...", help='Further values that mean "no reading".')
@click.option("--token-file", envvar="PEERD_TOKEN_FILE", metavar="FILE", help="The peer's token.")
@click.option("--wait", default=2.0, show_default=True, metavar="SECONDS", help="How long the peer may take to start.")
@click.option("--generate", is_flag=True, help=f"Send shifting clusters, {GENERATED_RATE:g} rows a second by default.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Generate this many rows and stop.")
@click.option(
    "--clusters", type=click.IntRange(1, 1024), default=4, show_default=True, metavar="N", help="To generate."
)
@click.option("--period", default=20.0, metavar="SECONDS", help="Between shifts. Default: 20.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Feeders with one seed share clusters.")
@file_options
def command(
    paths: tuple[str, ...],
    to: str,
    rate: float | None,
    fields: tuple[str, ...],
    missing: tuple[str, ...],
    token_file: str | None,
    wait: float,
    generate: bool,
    count: int | None,
    clusters: int,
    period: float,
    seed: int,
    reading: ReadOptions,
) -> None:
    """Send files or standard input to a peer, and print its receipt.

    Tables with any usual separator and decimal mark, JSON Lines and JSON arrays are read, gzipped or not. Columns are
    matched to the peer's fields by name. Rows that are no whole point are skipped and counted.
    """
    if period != 0 and not period >= 1e-3:
        raise click.UsageError("--period takes a number of seconds, or 0 for no shifts.")
    if generate and paths:
        raise click.UsageError("Give files or --generate, not both.")
    if count and not generate:
        raise click.UsageError("--count goes with --generate.")
    if not generate and not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give a file, pipe rows in, or use --generate.")
    reading = replace(
        reading, fields=_listed("--fields", items, fields), missing=_listed("--missing", markers, missing)
    )

    gc.freeze()  # Searching the libraries for garbage at exit would add a tenth to a short run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(_connect(to, read_token(token_file) if token_file else None, wait)) as sender:
        feeder = Feeder(sender)
        if generate:
            rate = rate or (None if count else GENERATED_RATE)
            chunks = _generated(Clusters(len(sender.fields), clusters, seed=seed, period=period), count, rate)
        else:
            chunks = feeder.read(paths or (STDIN,), _match(reading, sender.fields))
        feeder.run(_paced(chunks, rate) if rate else chunks)


class Feeder:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._file: PointFile | None = None
        self._skipped: Counter[str] = Counter()
        self._told = 0

    def read(self, paths: Iterable[str], reading: ReadOptions) -> Iterator[Rows]:
        for path in paths:
            self._file = file = PointFile(path, reading)
            for rows in file.chunks():
                if len(rows):
                    yield rows
                if file.source.paused:
                    self._warn_early(file)
            self._leave_file()

    def run(self, chunks: Iterable[Rows]) -> None:
        """Send them all. However that ends, say how far it got."""
        sender = self._sender
        try:
            self._send(chunks)
        except KeyboardInterrupt:
            sender.finish()
            if self._file and self._file.source.size is not None:  # A pipe or a generator has no other end.
                raise PeerdError(f"interrupted. {self._reached()}") from None
        except PeerdError as error:
            with suppress(PeerdError):
                sender.confirm()
            if not sender.sent:
                self._file = None  # The error has the reasons.
                raise
            raise PeerdError(f"{error}\n{self._reached()}") from error
        finally:
            self._leave_file()
            skipped = {"skipped": self._skipped.total(), "skipped_by_reason": dict(self._skipped.most_common(10))}
            click.echo(json.dumps({**sender.receipt, **skipped}))
        if not sender.receipt["accepted"]:
            reasons = [error["reason"] for error in sender.receipt["errors"]] or ["nothing was sent"]
            raise PeerdError(f"the peer accepted no row: {listing(reasons[:1], chars=200)}")

    def _send(self, chunks: Iterable[Rows]) -> None:
        confirmed = 0.0
        for rows in chunks:
            self._sender.write(rows)
            if time.monotonic() > confirmed + _CONFIRM_SECONDS:
                accepted = self._sender.confirm()["accepted"]
                confirmed = time.monotonic()
                source = self._file.source if self._file else None
                share = f", {source.position / source.size:.0%} of this file" if source and source.size else ""
                _progress(f"{accepted:,} rows accepted{share}")
        self._sender.confirm()

    def _warn_early(self, file: PointFile) -> None:
        """A pipe may never end, so each new reason to skip rows is told while it runs."""
        if (found := len(file.notes) + len(file.skipped)) > self._told:
            self._told = found
            _progress("")
            warn(file)

    def _reached(self) -> str:
        receipt = self._sender.receipt
        confirmed = receipt["accepted"] + receipt["rejected"]
        place = f" The last were from {self._file.name}." if self._file and self._file.rows else ""
        return f"The peer confirmed {confirmed:,} of the {self._sender.sent:,} rows sent.{place}"

    def _leave_file(self) -> None:
        _progress("")
        if self._file:
            warn(self._file)
            self._skipped += self._file.skipped
            self._file = None


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{text}", err=True, nl=False)


def _listed(option: str, read: Callable[[str], Iterable[Any]], values: tuple[str, ...]) -> tuple[Any, ...]:
    try:
        return tuple(item for value in values for item in read(value))
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from error


def _connect(address: str, token: str | None, wait: float) -> Sender:
    deadline = time.monotonic() + wait
    while time.monotonic() < deadline:
        with suppress(UnreachableError):
            return Sender(address, token)
        time.sleep(0.1)
    return Sender(address, token)


def _match(reading: ReadOptions, fields: tuple[str, ...]) -> ReadOptions:
    """Columns that are picked stand for the peer's fields in order, unless they have those fields' own names."""
    picked = len(reading.fields or reading.columns or fields)
    if picked != len(fields):
        option = "--fields" if reading.fields else "--columns"
        raise ConfigError(f"{option} picks {picked}, and the peer has {len(fields)} fields: {listing(fields)}")
    places = [place for place in locate_surely(fields, reading.fields) if place is not None]
    if len(places) < len(fields):
        return replace(reading, fields=reading.fields or fields)
    columns = tuple(reading.columns[place] for place in places) if reading.columns else ()
    return replace(reading, fields=tuple(reading.fields[place] for place in places), columns=columns)


def _generated(clusters: Clusters, count: int | None, rate: float | None) -> Iterator[Rows]:
    size = (1 << 16) // clusters.dim
    size = min(size, max(1, int(rate * _TICK_SECONDS))) if rate else size
    for done in range(0, count, size) if count else itertools.count(0, size):
        yield clusters.points(min(size, count - done) if count else size)


def _paced(chunks: Iterable[Rows], rate: float) -> Iterator[Rows]:
    step = max(1, int(rate * _TICK_SECONDS))
    due = time.monotonic()
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            now = time.monotonic()
            due = max(due, now - 10 * _TICK_SECONDS)  # A long pause in the input earns no burst.
            time.sleep(max(0.0, due - now))
            yield (rows := chunk[start : start + step])
            due += len(rows) / rate
