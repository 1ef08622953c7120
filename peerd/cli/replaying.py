"""What `simulate` and `calibrate` share: whole files as streams, a rate, and a progress bar."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction

import click

from peerd.cli.files import warn
from peerd.config.options import ModelOptions
from peerd.errors import ConfigError
from peerd.numerics import Floats
from peerd.points.files import ReadOptions, open_files
from peerd.sim.baselines.best import Progress

MOST_PEERS = 10_000  # Forming their tree takes minutes.
BAR_STEPS = 1000


def _rate(context: click.Context, parameter: click.Parameter, text: str) -> float:
    try:
        if 1e-6 <= (rate := float(Fraction(text) if "/" in text else text)) <= 1e7:
            return rate
    except (ValueError, ArithmeticError):
        pass
    raise click.BadParameter(f"{text!r} is not rows a second from 1e-6 to 1e7; write it like 200, 0.5 or 1/60")


files_argument = click.Path(exists=True, dir_okay=False, allow_dash=True)
rate_option = click.option(
    "--rate",
    default="1",
    metavar="ROWS",
    callback=_rate,
    help="Rows a second at each peer, as 200 or 1/60. Default: 1.",
)


def read_streams(
    paths: Sequence[str], reading: ReadOptions, options: ModelOptions
) -> tuple[tuple[str, ...], list[Floats]]:
    """The fields, and each file's points."""
    reading = replace(reading, fields=options.fields, missing=options.missing, bounds=options.bounds)
    streams = []
    for file in open_files(paths, reading):
        streams.append(file.read().astype(float, copy=False))
        warn(file)
    if options.dim not in (None, len(file.fields)):
        raise ConfigError(
            f"dim is {options.dim}, but the files have {len(file.fields)} fields. Pick some with --columns."
        )
    return file.fields, streams


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar on a terminal for each label in turn."""
    with ExitStack() as stack:
        bar = None

        def progress(label: str, share: float) -> None:
            nonlocal bar
            if bar is None or bar.label != label:
                if bar:
                    bar.update(BAR_STEPS - bar.pos)
                stack.close()
                hidden = not sys.stderr.isatty()
                bar = stack.enter_context(
                    click.progressbar(length=BAR_STEPS, label=label, file=sys.stderr, hidden=hidden)
                )
            bar.update(round(share * BAR_STEPS) - bar.pos)

        yield progress
        if bar:
            bar.update(BAR_STEPS - bar.pos)
