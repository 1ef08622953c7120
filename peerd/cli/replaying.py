"""What `demo`, `simulate` and `calibrate` share: a rate, whole files as streams, and a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import click

from peerd.cli.files import read_files, read_rate
from peerd.config.options import ModelOptions
from peerd.numerics import Floats
from peerd.points.files import ReadOptions

BAR_STEPS = 1000


rate_option = click.option(
    "--rate",
    default="1",
    metavar="ROWS",
    callback=partial(read_rate, 1e7),
    help="Rows a second at each peer, as 200 or 1/60. Default: 1.",
)


def read_streams(
    paths: Sequence[str], reading: ReadOptions, options: ModelOptions
) -> tuple[tuple[str, ...], list[Floats]]:
    """The fields, and each file's points."""
    files = list(read_files(paths, reading, options))
    return files[0][0].fields, [points.astype(float, copy=False) for _, points in files]


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal for each label in turn, told the share that is done."""
    with ExitStack() as stack:
        bar = None

        def progress(label: str, share: float) -> None:
            nonlocal bar
            if not sys.stderr.isatty():
                return
            if bar is None or bar.label != label:
                if bar:
                    bar.update(BAR_STEPS - bar.pos)
                stack.close()
                bar = stack.enter_context(click.progressbar(length=BAR_STEPS, label=label, file=sys.stderr))
            bar.update(round(share * BAR_STEPS) - bar.pos)

        yield progress
        if bar:
            bar.update(BAR_STEPS - bar.pos)
