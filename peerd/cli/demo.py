"""`peerd demo`."""

import json
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from peerd import limits
from peerd.cli import render
from peerd.cli.files import FILE, file_options, read_files, read_rate
from peerd.cli.options import setting_options
from peerd.cli.replaying import progress_bars
from peerd.config import Config
from peerd.config.options import DemoOptions
from peerd.demo import FREE_PORT, STEP_SECONDS, Demo, Site
from peerd.errors import ConfigError, PeerdError
from peerd.numerics.scales import standardize
from peerd.points.batch import Batch
from peerd.points.checks import check
from peerd.points.files import ReadOptions
from peerd.runtime.address import Address
from peerd.runtime.logs import printable
from peerd.runtime.microclusters import compiler

PEERS = 5
RATE = 200.0
SITES = 3  # That are shown as the drift flag rises.


@click.command("demo")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option(
    "--peers", type=click.IntRange(1, limits.MAX_DEMO_PEERS), metavar="N", help=f"With no files. Default: {PEERS}."
)
@click.option(
    "--rate",
    metavar="ROWS",
    callback=partial(read_rate, 1e9),
    help=f"Rows a second to each peer. Default: {RATE:g}, or with --json all at once.",
)
@click.option("--rows", type=click.IntRange(1), metavar="N", help="Feed each peer no more than this.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For generated clusters.")
@click.option("--http", default=FREE_PORT, metavar="ADDRESS", help="The dashboard's. Default: a free loopback port.")
@click.option("--json", "as_json", is_flag=True, help="Feed to the end, wait for quiet, print every status, and exit.")
@file_options
@setting_options(DemoOptions)
def command(
    paths: tuple[str, ...],
    peers: int | None,
    rate: float | None,
    rows: int | None,
    seed: int,
    http: str,
    as_json: bool,
    reading: ReadOptions,
    options: DemoOptions,
) -> None:
    """Start real peers on this machine and feed them: one for each FILE, or with generated clusters.

    Generated data gets a baseline, and one site then drifts from it and returns, once a minute. Prints the dashboard's
    address, each new model and each change of the drift flag, until Ctrl-C.
    """
    if paths and (peers not in (None, len(paths)) or len(paths) > limits.MAX_DEMO_PEERS):
        raise ConfigError(f"each file gets one peer, up to {limits.MAX_DEMO_PEERS}; leave out --peers")
    if not Address.parse(http).loopback:
        raise ConfigError("--http: the demo stays on loopback. To serve other machines, use `peerd run`.")
    count = len(paths) or peers or PEERS
    for number in (signal.SIGTERM, signal.SIGINT):  # A script's background jobs begin with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    try:
        with Demo(count, None if as_json else _lost) as demo:
            if paths:
                config, sites = _recorded(paths, reading, options, rows)
            else:
                config = Config(**{"k": 4} | ({} if options.dim else {"fields": "x,y"}) | options.given())
                length = rows or (3 * config.window if as_json else None)
                sites = [Site.generated(n, config, rate or RATE, seed, length, n == count) for n in range(1, count + 1)]
            if config.standardize:  # The demo has all its data at hand, so its scale never needs to change.
                samples = (site.rows(0, site.length if paths and site.length else config.window) for site in sites)
                points = (check(config.point_schema(), Batch(rows)).points for rows in samples)
                scale = standardize(points if config.normalize else samples)
                config = Config(**config.given() | {"scale": scale, "standardize": False})
            _start(demo, config, sites, http, to_stderr=as_json)
            if not paths:
                demo.fill(sites, config)
            start = 0 if paths else config.window
            if as_json:
                _feed_all(demo.feed(sites, rate, start), max(site.length or 0 for site in sites))
                click.echo(json.dumps(demo.settle(config), indent=2))
            else:
                _feed_and_follow(demo, demo.feed(sites, rate or RATE, start))
    except KeyboardInterrupt:
        if as_json:
            raise


def _lost(name: str) -> None:
    click.echo(f"\n{printable(name)} is gone. The others carry on.")


def _start(demo: Demo, config: Config, sites: Sequence[Site], http: str, *, to_stderr: bool) -> None:
    if config.microclusters:
        click.echo("Loading the micro-cluster kernels. The first time, that takes some 10 s.", err=True)
        compiler.fill_cache()  # Or each peer would compile them for itself.
    demo.start(config, [site.name for site in sites], http)
    first = demo.members[0].addresses
    click.echo(f"Dashboard: http://{first['http']}/", err=to_stderr)
    click.echo(f"Peers: {len(sites)}. The first takes points on {first['ingest']}.", err=to_stderr)


def _feed_all(rounds: Iterator[int], longest: int) -> None:
    with progress_bars() as progress:
        for sent in rounds:
            progress("Feeding", min(sent / longest, 1))


def _feed_and_follow(demo: Demo, rounds: Iterator[int]) -> None:
    shown: dict[str, object] = {}
    for _ in rounds:
        _show_news(demo, shown)
    click.echo("\nEvery row has been fed. The peers stay up until Ctrl-C.")
    while True:
        _show_news(demo, shown)
        time.sleep(STEP_SECONDS)


def _recorded(
    paths: Sequence[str], reading: ReadOptions, options: DemoOptions, rows: int | None
) -> tuple[Config, list[Site]]:
    sites: list[Site] = []
    # The peers normalize, since their bounds hold for the values as they stand in the file.
    for file, points in read_files(paths, reading, options.model_copy(update={"normalize": False})):
        if not sites:
            config = Config(**options.given() | {"fields": file.fields})
        name = Path(Path(file.name).name.removesuffix(".gz")).stem[: limits.MAX_NAME_CHARS]
        sites.append(Site.recorded(name, points[:rows]))
    return config, sites


def _show_news(demo: Demo, shown: dict[str, object]) -> None:
    """Prints the models and the flags, where they differ from those `shown`."""
    status = next(demo.statuses())
    mean, kmeans, limit = status["mean"], status["kmeans"], status["threshold"]
    for monitor, model, parts in (("mean", mean, (mean, None)), ("kmeans", kmeans, (None, kmeans))):
        if model and model["version"] != shown.get(monitor, 0):
            shown[monitor] = model["version"]
            click.echo("\n  ".join([f"\n{render.headline(monitor, model)}", *render.centers(status, *parts)]))
    if limit and limit["exceeded"] != shown.get("threshold"):
        shown["threshold"] = limit["exceeded"]
        click.echo(f"\n{render.verdict(limit)}")
    if (drift := status.get("drift")) and drift["drifting"] != shown.get("drift"):
        shown["drift"] = drift["drifting"]
        click.echo("\n".join(["", *render.drift_lines(drift)]))
        with suppress(PeerdError):  # If the peer has just gone, the next round will say so.
            if drift["drifting"]:
                click.echo("\n".join(f"  {line}" for line in render.site_lines(demo.client.sites(SITES))))
