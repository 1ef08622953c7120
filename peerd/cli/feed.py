"""`peerd feed`: files, standard input or generated clusters into a peer's ingest socket."""

import gc
import itertools
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import click

from peerd.cli.access import ca_option, token_option
from peerd.cli.feeder import PATIENCE_SECONDS, Backlog, Feeder
from peerd.cli.files import FILE, file_options, read_rate
from peerd.client import INGEST
from peerd.client.failures import TlsError, UnreachableError
from peerd.client.sender import Sender
from peerd.errors import ConfigError
from peerd.points.batch import Batch
from peerd.points.files import ReadOptions
from peerd.points.files.source import STDIN
from peerd.points.generate import Clusters
from peerd.points.schema import TWICE, Names, Schema, listing
from peerd.runtime.lists import items, markers
from peerd.runtime.tls.trust import Trust
from peerd.runtime.tokens import read_token

GENERATED_RATE = 200.0
_TICK_SECONDS = 0.02  # Rows that are due within this time go out together.


@click.command("feed")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--to", default=INGEST, show_default=True, metavar="HOST:PORT", help="Also tls://HOST:PORT or unix:PATH.")
@click.option("--rate", callback=partial(read_rate, 1e12), metavar="ROWS", help="Rows a second. Default: all at once.")
@click.option("--fields", multiple=True, metavar="NAME,...", help="Pick columns by name. Default: the peer's fields.")
@click.option("--missing", multiple=True, metavar="X,...", help='Further values that mean "no reading".')
@click.option("--label-field", metavar="NAME", help="The column or key with the device. Default: the peer's.")
@click.option("--time-field", metavar="NAME", help="The column or key with the time. Default: the peer's.")
@click.option("--vector-field", metavar="NAME", help="The column or key with the whole point. Default: the peer's.")
@token_option
@ca_option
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
    label_field: str | None,
    time_field: str | None,
    vector_field: str | None,
    token_file: str | None,
    ca_file: str | None,
    wait: float,
    generate: bool,
    count: int | None,
    clusters: int,
    period: float,
    seed: int,
    reading: ReadOptions,
) -> None:
    """Send files or standard input to a peer, and print its receipt.

    It reads tables, JSON, InfluxDB line protocol, msgpack, .npy, Parquet and .xlsx, gzipped or not. Columns are matched
    to the peer's fields by name. Bad rows are skipped and counted. A pipe outlives a restart of the peer.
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
    reading = replace(reading, label_field=label_field, time_field=time_field, vector_field=vector_field)

    gc.freeze()  # Searching the libraries for garbage at exit would add a tenth to a short run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    connect = partial(Sender, to, read_token(token_file) if token_file else None, trust=Trust(ca_file))
    backlog = Backlog(_connect(connect, wait), connect, max(wait, PATIENCE_SECONDS))
    try:
        feeder, schema = Feeder(backlog), backlog.sender.schema
        if generate:
            rate = rate or (None if count else GENERATED_RATE)
            batches = _generated(Clusters(schema.dim, clusters, seed=seed, period=period), count, rate)
        else:
            batches = feeder.read(paths or (STDIN,), _match(reading, schema))
        feeder.run(_paced(batches, rate) if rate else batches)
    finally:
        backlog.sender.close()


def _listed(option: str, read: Callable[[str], Iterable[Any]], values: tuple[str, ...]) -> tuple[Any, ...]:
    try:
        return tuple(item for value in values for item in read(value))
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from error


def _connect(connect: Callable[[], Sender], wait: float) -> Sender:
    deadline = time.monotonic() + wait
    while time.monotonic() < deadline:
        try:
            return connect()
        except TlsError:
            raise
        except UnreachableError:
            time.sleep(0.1)
    return connect()


def _match(reading: ReadOptions, peer: Schema) -> ReadOptions:
    """Columns that are picked stand for the peer's fields in order, unless they have those fields' own names."""
    if reading.time_field and not peer.time_field:
        raise ConfigError("--time-field has no effect, since the peer has no `time_field`")
    fields = peer.fields
    reading = replace(
        reading,
        label_field=reading.label_field or peer.label_field,
        time_field=reading.time_field or peer.time_field,
        vector_field=reading.vector_field or (None if reading.fields or reading.columns else peer.vector_field),
        hold=peer.hold,
    )
    picked = len(reading.fields or reading.columns or fields)
    if picked != len(fields):
        option = "--fields" if reading.fields else "--columns"
        raise ConfigError(f"{option} picks {picked}, and the peer has {len(fields)} fields: {listing(fields)}")
    places = [place for _, place in sorted(Names(fields).find(reading.fields).items()) if place != TWICE]
    if len(places) < len(fields):
        return replace(reading, fields=reading.fields or fields)
    columns = tuple(reading.columns[place] for place in places) if reading.columns else ()
    return replace(reading, fields=tuple(reading.fields[place] for place in places), columns=columns)


def _generated(clusters: Clusters, count: int | None, rate: float | None) -> Iterator[Batch]:
    size = (1 << 16) // clusters.dim
    size = min(size, max(1, int(rate * _TICK_SECONDS))) if rate else size
    for done in range(0, count, size) if count else itertools.count(0, size):
        yield Batch(clusters.points(min(size, count - done) if count else size))


def _paced(batches: Iterable[Batch], rate: float) -> Iterator[Batch]:
    step = max(1, int(rate * _TICK_SECONDS))
    due = time.monotonic()
    for batch in batches:
        for part in batch.parts(step) if batch.records else [batch]:
            now = time.monotonic()
            due = max(due, now - 10 * _TICK_SECONDS)  # A long pause in the input earns no burst.
            time.sleep(max(0.0, due - now) if len(part.points) else 0)
            yield part
            due += len(part.points) / rate
