"""`peerd calibrate`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from peerd import limits
from peerd.calibrate.cost import LEAST_TAUS, Cost, monthly
from peerd.calibrate.suggest import Suggestion, add_threshold, suggest, within_bounds
from peerd.cli.files import FILE, file_options
from peerd.cli.options import setting_options
from peerd.cli.replaying import progress_bars, rate_option, read_streams
from peerd.config.options import ModelOptions
from peerd.errors import ConfigError
from peerd.points.files import ReadOptions
from peerd.runtime.durations import UNITS
from peerd.sim.wire import LABELS

MOST_SIMULATED = 64  # Traffic on a link hardly depends on the number of peers.


@click.command("calibrate")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=FILE)
@rate_option
@click.option(
    "--peers",
    type=click.IntRange(2, limits.MAX_SIMULATED_PEERS),
    metavar="N",
    help="Default: one a file, and at least 2.",
)
@click.option(
    "--standardize/--no-standardize", "scaled", default=True, help="Compute scale from the data. Default: yes."
)
@click.option("--with-threshold", is_flag=True, help="Add a reference, and a threshold that the samples do not cross.")
@file_options
@setting_options(ModelOptions, without="standardize")
def command(
    paths: tuple[str, ...],
    rate: float,
    peers: int | None,
    scaled: bool,
    with_threshold: bool,
    reading: ReadOptions,
    options: ModelOptions,
) -> None:
    """Print a config file that suits the samples, one FILE a site, and their --rate; and what it costs a month.

    Settings that you give are kept, and the others are chosen to fit them. Save the output for `peerd run --config`.
    """
    peers = peers or max(len(paths), 2)
    if peers < len(paths):
        raise ConfigError(f"--peers is {peers}, but there are {len(paths)} files, and each is one peer's")
    fields, streams = read_streams(paths, reading, options)
    # A reference is no setting by itself, so it waits for its threshold.
    given = options.model_copy(update={"reference": ()}) if with_threshold else options
    suggestion = suggest(fields, streams, rate, given, scaled=scaled)
    streams = [stream for stream in within_bounds(suggestion.config, streams) if len(stream)]
    if with_threshold:
        add_threshold(suggestion, streams, rate, options.reference)
    with progress_bars() as progress:
        simulated = max(min(peers, MOST_SIMULATED), len(streams))
        cost = monthly(streams, simulated, suggestion.config.settings(), rate, progress)

    remarks = [*_cost_lines(cost, peers, len(streams)), *(f"Warning: {warning}" for warning in suggestion.warnings)]
    heading = f"From peerd calibrate, for {peers:,} peers that each read a row every {_duration(1 / rate)}."
    click.echo("\n".join([*_comment(heading), "", *_setting_lines(suggestion), "", *_comment(*remarks)]))
    if not sys.stdout.isatty():
        click.echo("\n".join(remarks), err=True)


def _setting_lines(suggestion: Suggestion) -> list[str]:
    lines, config = [], suggestion.config
    for name, setting in ModelOptions.model_fields.items():
        if name in suggestion.settings and (value := getattr(config, name)) not in (None, (), {}):
            lines += _comment(suggestion.reasons.get(name, ""))
            if isinstance(value, dict):
                lines += [f"{name}.{_toml(key)} = {_toml(each)}" for key, each in value.items()]
            else:
                lines.append(f"{name} = {_toml(_duration(value) if setting.title == 'TIME' else value)}")
    return lines


def _cost_lines(cost: Cost, peers: int, files: int) -> list[str]:
    def row(label: str, size: float, delay: float | None = None) -> str:
        line = f"  {label:<37}{size / 1e6:>10,.2f} MB a link {size * (peers - 1) / 1e6:>12,.2f} MB in all"
        return line if delay is None else f"{line} {delay:>10,.1f} s"

    rivals = dict(cost.wire)
    own, every_point = rivals.pop("month"), rivals["every_point"].month
    lines = ["A month (30 days) on the wire, both ways, with TLS and TCP/IP, and the delay in seeing a jump:"]
    if cost.run:
        lines += [row("peerd", *own), row("  of which heartbeats", cost.heartbeats)]
    else:
        lines.append(row("peerd's heartbeats alone", *own))
    lines += [row(LABELS[name], *rival) for name, rival in rivals.items()]
    if every_point <= own.month:
        lines.append("Sending every point to one place would be cheaper than peerd with these settings.")
    elif cost.run:
        lines.append(f"Sending every point would cost {every_point / own.month:,.1f} times as much.")
        if rivals["batched"].month <= own.month:
            lines.append("Compressed batches cost no more than peerd, if you can wait 15 minutes for them.")
    if cost.run is None:
        return [
            *lines,
            f"The samples are too short to measure the rest: that takes 1.5 windows and {LEAST_TAUS} τ.",
        ]
    error = max(figures.out_of_tolerance for figures in cost.run.models.values())
    lines.append(f"In a replay of {cost.run.points:,} rows, a model was out of tolerance {error:.2%} of the time.")
    if cost.peers > files:
        lines.append("There were fewer files than peers, so the others read the same files from other starting rows.")
    return lines


def _comment(*lines: str) -> list[str]:
    return [f"# {part}" for line in lines for part in textwrap.wrap(line, 118)]


def _duration(seconds: float) -> str:
    """
    >>> [_duration(seconds) for seconds in (0.1, 90, 7200, 0)]
    ['100ms', '90s', '2h', '0s']
    """
    whole = (unit for unit in ("d", "h", "m") if seconds and round(seconds, 6) % UNITS[unit] == 0)
    unit = next(whole, "ms" if 0.001 <= seconds < 1 else "s")
    return f"{seconds / UNITS[unit]:.12g}{unit}"


def _toml(value: Any) -> str:
    value = str(value) if isinstance(value, Path) else value
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    # TOML's strings are JSON's, except that DEL must be escaped.
    return (
        json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
        if isinstance(value, str | bool)
        else repr(value)
    )
