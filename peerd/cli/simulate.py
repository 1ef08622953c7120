"""`peerd simulate`."""

import json
import math
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import click

from peerd import limits
from peerd.cli import render
from peerd.cli.files import FILE, file_options
from peerd.cli.options import setting_options
from peerd.cli.replaying import progress_bars, rate_option, read_streams
from peerd.config import Config
from peerd.config.options import ModelOptions
from peerd.errors import ConfigError, PeerdError
from peerd.numerics.scales import standardize
from peerd.points.files import ReadOptions
from peerd.runtime.durations import seconds
from peerd.sim import rivals, wire, workloads
from peerd.sim.figures import DriftFigures, ModelFigures, Run, ThresholdFigures
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario, Shape, changed
from peerd.sim.workloads import Workload

PICTURES = ".png", ".svg", ".pdf"
RIVALS = {"paper": "the paper's", "periodic": "periodic", "central": "every point"}


def _delay(context: click.Context, parameter: click.Parameter, text: str) -> float:
    try:
        if (delay := float(seconds(text))) < 0:
            raise ValueError("it cannot be negative")
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return delay


@click.command("simulate")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--workload", type=click.Choice(list(workloads.GENERATED)), help="With no files. Default: steps.")
@click.option(
    "--peers", type=click.IntRange(1, limits.MAX_SIMULATED_PEERS), metavar="N", help="Of a workload. Default: its own."
)
@click.option("--rows", type=click.IntRange(1), metavar="N", help="Rows a peer, after those that fill its window.")
@rate_option
@click.option(
    "--delay", callback=_delay, default="250ms", metavar="TIME", help="Of each link, one way. Default: 250ms."
)
@click.option(
    "--bandwidth",
    type=click.FloatRange(1),
    metavar="KBIT",
    help="Of each link, each way, in kbit/s. Default: no limit.",
)
@click.option("--tree", type=click.Choice(get_args(Shape)), default="formed", help="Default: formed, by the peers.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Fixes the run. Default: 0.")
@click.option("--compare", is_flag=True, help="Add the paper's algorithm, periodic recomputation and every point.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw error and messages over time.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@file_options
@setting_options(ModelOptions)
def command(
    paths: tuple[str, ...],
    workload: str | None,
    peers: int | None,
    rows: int | None,
    rate: float,
    delay: float,
    bandwidth: float | None,
    tree: Shape,
    seed: int,
    compare: bool,
    plot: Path | None,
    as_json: bool,
    reading: ReadOptions,
    options: ModelOptions,
) -> None:
    """Replay one FILE a peer, or a generated workload, on a virtual clock. Report traffic and error.

    The peers run the daemon's own protocol and codec. Error is computed from their windows, not by the protocol.
    """
    if paths and (workload or peers not in (None, len(paths))):
        raise ConfigError("each file gets one peer; leave out --peers and --workload")
    if options.normalize and not paths:
        raise ConfigError("--normalize goes with files, since a generated workload is made for plain distances")
    if plot:
        _check_plot(plot)
    if paths:
        fields, streams = read_streams(paths, reading, options)
        if len(streams) == 1:
            click.echo("One file makes one peer, which has nobody to send to. Give a file for each site.", err=True)
        data = Workload([stream[: rows and options.window + rows] for stream in streams], settings={"fields": fields})
    else:
        data = _generated(workload or "steps", peers, rows, seed, options)
    given = {"dim": data.dim, **data.settings, **options.given()}
    if "tolerance" in given and "epsilon" not in options.given():
        given.pop("epsilon", None)
    settings = Config(**given).settings()
    if options.standardize:  # The peers measure their own scale. Rivals cannot, so they are given that of all the data.
        settings = changed(settings, scale=standardize(data.streams))
    scenario = Scenario(data, settings, rate, delay, tree, seed, 1000 * (bandwidth or math.inf))

    with progress_bars() as progress:
        progress("peerd", 0)
        run = replay(scenario, watch=lambda share, meter: progress("peerd", share))
        comparison = rivals.compare(scenario, run, progress) if compare else {}
        costs = wire.compare(scenario, run, progress, comparison.get("periodic"))
    if as_json:
        click.echo(json.dumps(_summary(run, comparison) | {"wire": wire.summary(costs, run)}, indent=2))
    else:
        click.echo("\n".join([*_lines(run, comparison), "", *_wire_lines(costs)]))
    if plot:
        from peerd.sim.plot import save  # matplotlib is an extra.

        try:
            save(plot, run, comparison)
        except OSError as error:
            raise PeerdError(f"cannot write {plot}: {error.strerror}") from error


def _check_plot(path: Path) -> None:
    """Before the run, which may be long."""
    if find_spec("matplotlib") is None:
        raise ConfigError("--plot needs matplotlib. Install peerd with its `plot` extra.")
    if path.suffix.lower() not in PICTURES:
        raise ConfigError(f"--plot: the name must end in one of {', '.join(PICTURES)}")
    if not os.access(path.parent, os.W_OK):
        raise ConfigError(f"--plot: there is no folder {path.parent} that can be written to")


def _generated(name: str, peers: int | None, rows: int | None, seed: int, options: ModelOptions) -> Workload:
    given = {"peers": peers, "rows": rows, "window": options.given().get("window")}
    size = workloads.size_of(name, **given, dim=options.dim or len(options.fields) or None)
    if name == "paper" and size.dim != 2:
        raise ConfigError("the paper's workload has two dimensions. For more, use --workload steps.")
    if size.peers * (size.rows + size.window) * size.dim > limits.MAX_GENERATED_VALUES:
        raise ConfigError(f"peers × rows × dimensions must be at most {limits.MAX_GENERATED_VALUES:,}. Lower --rows.")
    return workloads.generate(name, seed, **vars(size))


def _summary(run: Run, comparison: rivals.Comparison) -> dict[str, Any]:
    others = {name: {best.monitor: best.summary() for best in bests.values()} for name, bests in comparison.items()}
    return run.summary() | ({"compare": others} if others else {})


def _lines(run: Run, comparison: rivals.Comparison) -> list[str]:
    rows = [
        ["", "messages", "per 1,000 points", "bytes", "with heartbeats", "rebuilds", "out of tolerance", "cost ratio"]
    ]
    notes = []
    for monitor, own in run.models.items():
        rows.append([monitor, *_cells(own, run)])
        for name, bests in comparison.items():
            best = bests[monitor]
            entries = [best.fewest_messages] + [best.fewest_bytes] * (best.fewest_bytes is not best.fewest_messages)
            for entry, label in zip(entries, (RIVALS[name], "  or, for bytes"), strict=False):
                rows.append([f"  {label}", *_cells(entry.figures, run)])
            if chosen := "; for bytes, ".join(_settings(entry.settings) for entry in entries):
                failed = "" if best.qualified else ". No period was accurate enough"
                notes.append(f"{monitor}, {RIVALS[name]}: {chosen}{failed}.")
    return [
        f"peers {run.peers:,}, tree depth {run.depth}, points {run.points:,}, virtual seconds {run.seconds:,.0f}",
        "",
        *render.table(rows),
        "",
        *(_threshold_lines(run.threshold) if run.threshold else []),
        *(_drift_lines(run.drift) if run.drift else []),
        *notes,
        f"Heartbeats, probes and their answers: {run.heartbeats:,}. "
        f"Other upkeep of the tree: {run.tree.messages:,} messages ({run.tree.bytes:,} bytes).",
    ]


def _wire_lines(costs: dict[str, wire.Cost]) -> list[str]:
    rows = [
        [f"  {wire.LABELS[name]}", f"{cost.month / 1e6:,.2f}", f"{cost.delay:,.1f} s"] for name, cost in costs.items()
    ]
    return render.table([["on the wire, with TLS and TCP", "MB a link-month", "sees a jump within"], *rows])


def _settings(settings: dict[str, Any]) -> str:
    """
    >>> _settings({"period": 24.0, "refine": 0, "search_every": None, "watchful": True})
    'period 24s, refine 0, watchful'
    """
    used = {
        name.replace("_", " "): value for name, value in settings.items() if value is not None and value is not False
    }
    return ", ".join(
        name if value is True else f"{name} {value:g}{'s' * (name == 'period')}" for name, value in used.items()
    )


def _cells(figures: ModelFigures, run: Run) -> list[str]:
    traffic, ratio = figures.traffic.summary(), figures.cost_ratio
    return [
        f"{traffic['messages']:,}",
        f"{1000 * traffic['messages'] / run.points:,.1f}",
        f"{traffic['bytes']:,}",
        f"{traffic['bytes_with_heartbeats']:,}",
        f"{figures.rebuilds:,}",
        f"{figures.out_of_tolerance:.2%}",
        "-" if ratio is None else f"{ratio:.3f}" if ratio < 1000 else f"{ratio:.2g}",
    ]


def _drift_lines(drift: DriftFigures) -> list[str]:
    summary = drift.summary()
    rose, fell = (", ".join(f"{tick:d}" for tick in ticks) or "none" for ticks in (drift.rose, drift.fell))
    return [
        f"drift: rows at which the flag rose: {rose}; fell: {fell}",
        f"  in all, {summary['messages']:,} messages and {summary['bytes']:,} bytes",
        "",
    ]


def _threshold_lines(threshold: ThresholdFigures) -> list[str]:
    summary = threshold.summary()
    formats = {"false_positives": ".2%", "false_negatives": ".2%", "messages_per_bucket": ".4f"}
    rows = [["threshold", "false positives", "false negatives", "messages a peer and bucket"]]
    for label, measures in (("  overall", summary), ("  steady", summary["steady"])):
        rows.append(
            [label, *("-" if measures[key] is None else f"{measures[key]:{form}}" for key, form in formats.items())]
        )
    return [*render.table(rows), f"  in all, {summary['messages']:,} messages and {summary['bytes']:,} bytes", ""]
