"""What `simulate` and `calibrate` share: whole files as streams, a rate, and a progress bar."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import click

from peerd.cli.files import read_files
from peerd.config.options import ModelOptions
from peerd.numerics import Floats
from peerd.points.files import ReadOptions
from peerd.sim.baselines.best import Progress

BAR_STEPS = 1000


def _rate(context: click.Context, parameter: click.Parameter, text: str) -> float:
    try:
        if 1e-6 <= (rate := float(Fraction(text) if "/" in text else text)) <= 1e7:
            return rate
    except (ValueError, ArithmeticError):
        pass
    raise click.BadParameter(f"{text!r} is not rows a second from 1e-6 to 1e7; write it like 200, 0.5 or 1/60")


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
    files = list(read_files(paths, reading, options))
    return files[0][0].fields, [points.astype(float, copy=False) for _, points in files]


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
