"""`peerd baseline`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from peerd.cli import render
from peerd.cli.access import ca_option, token_option
from peerd.cli.files import FILE, file_options, warn
from peerd.cli.options import setting_options
from peerd.client import HTTP, Client
from peerd.config import Config
from peerd.config.options import ModelOptions
from peerd.core.drift import making
from peerd.core.drift.baseline import Baseline
from peerd.core.drift.monitor import SHORT_BASELINE
from peerd.core.drift.sites import Labelled
from peerd.errors import ConfigError, PeerdError
from peerd.numerics import Rows
from peerd.numerics.scales import as_scale
from peerd.numerics.window import Window
from peerd.points.files import PointFile, ReadOptions, open_files


@click.command("baseline")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Save it there.")
@click.option("--clear", is_flag=True, help="Remove the baseline from every peer.")
@click.option("--http", default=HTTP, show_default=True, metavar="ADDRESS", help="A peer's HTTP address.")
@token_option
@ca_option
@file_options
@setting_options(ModelOptions, without="baseline")
def command(
    paths: tuple[str, ...],
    output: Path | None,
    clear: bool,
    http: str,
    token_file: str | None,
    ca_file: str | None,
    reading: ReadOptions,
    options: ModelOptions,
) -> None:
    """Make a baseline of one FILE a site, or with none of the network's present windows.

    The peer at --http puts it in force everywhere, unless --output saves it. Give files as they were recorded, in the
    order of time. Without --output they are read with the peer's fields and scale.
    """
    if clear and (paths or output):
        raise ConfigError("--clear removes the baseline; give it no files and no --output")
    with Client(http=http, token_file=token_file, ca_file=ca_file) as client:
        if clear:
            client.clear_baseline()
            click.echo("The baseline is removed.")
        elif output:
            _save(_of_files(paths, reading, options) if paths else Baseline.of(client.draft_baseline()), output)
        else:
            document = _of_files(paths, reading, _as_the_peer(client, options)).document() if paths else None
            click.echo("\n".join(render.drift_lines(client.set_baseline(document))))
            if SHORT_BASELINE in client.status()["hints"]:
                click.echo(f"hint: {SHORT_BASELINE}")


def _as_the_peer(client: Client, options: ModelOptions) -> ModelOptions:
    """The peer's settings, for those that were not given."""
    status, schema, given = client.status(), client.schema(), options.given()
    peers = {name: value for name in options.point_settings() if (value := getattr(schema, name))}
    peers["normalize"] = status.get("normalize", False)
    if not (options.scale or options.standardize):
        peers |= {"standardize": True} if status.get("standardize") else {"scale": status["scale"]}
    if status["kmeans"] and status["kmeans"]["centroids"]:
        peers["k"] = len(status["kmeans"]["centroids"])
    return ModelOptions(**peers | given)


def _of_files(paths: Sequence[str], reading: ReadOptions, options: ModelOptions) -> Baseline:
    sites, fields = [], options.fields
    for file in open_files(paths, replace(reading, **options.point_settings())):
        sites += _sites(file)
        fields = file.fields
        warn(file)
    settings = Config(**options.given() | {"fields": fields}).settings()
    scale = as_scale(settings.scale)
    return making.of_sites(sites, settings.fields, settings.parameters, scale, settings.normalize, time.time())


def _sites(file: PointFile) -> list[tuple[bool, Rows]]:
    """A file's points, parted by their labels as a peer would part them."""
    batches = list(file.batches())
    points = np.concatenate([batch.points for batch in batches])
    if not any(batch.labels for batch in batches):
        return [(False, points)]
    window = Window(len(points), len(file.fields))
    window.add(points, 0, [label for batch in batches for label in batch.point_labels() or [None] * len(batch.points)])
    return [(label is not None, points[rows]) for label, rows in Labelled(window).sites()]


def _save(baseline: Baseline, path: Path) -> None:
    try:
        path.write_bytes(baseline.document())
    except OSError as error:
        raise PeerdError(f"cannot write {path}: {error.strerror}") from error
    click.echo(f"Saved a baseline of {baseline.points:,} points as {path}.")
