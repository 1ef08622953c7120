"""What the commands that read files share: their options, and telling what was read."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import click

from peerd.errors import ConfigError
from peerd.numerics import Rows
from peerd.points.files import PointFile, ReadOptions, open_files
from peerd.points.files.options import parse_columns
from peerd.points.formats.table import SPACES

if TYPE_CHECKING:  # `feed` starts sooner without pydantic.
    from peerd.config.options import ModelOptions

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": SPACES, "spaces": SPACES, "pipe": "|"}


def file_options(callback: Callable[..., None]) -> Callable[..., None]:
    """Adds --columns, --separator and --decimal, and passes them as one argument, `reading`.

    --fields and --missing are settings, which each command declares with its others.
    """

    @click.option("--columns", metavar="1-10,12", help="Pick columns by position, from 1.")
    @click.option("--separator", metavar="CHAR", help="What parts the columns: a character, `tab` or `space`.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. Default: as the file shows.")
    @functools.wraps(callback)
    def gather(columns: str | None, separator: str | None, decimal: str | None, **arguments: Any) -> None:
        if separator is not None:
            separator = _NAMES.get(separator.lower(), separator)
            if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '".+-\r\n':
                raise ConfigError(
                    f"--separator takes one character such as ; or |, `tab` or `space`, not {separator!r}"
                )
        positions = () if columns is None else parse_columns(columns)
        callback(reading=ReadOptions(columns=positions, separator=separator, decimal=decimal), **arguments)

    return gather


def read_rate(most: float, context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError, ArithmeticError):
        if 1e-6 <= (rate := float(Fraction(text) if "/" in text else text)) <= most:
            return rate
    raise click.BadParameter(f"{text!r} is not rows a second from 1e-06 to {most:g}; write it like 200, 0.5 or 1/60")


def read_files(paths: Sequence[str], reading: ReadOptions, options: "ModelOptions") -> Iterator[tuple[PointFile, Rows]]:
    """Each file with all its points."""
    for file in open_files(paths, replace(reading, **options.point_settings())):
        if options.dim not in (None, len(file.fields)):
            raise ConfigError(
                f"dim is {options.dim}, but the files have {len(file.fields)} fields. Pick some with --columns."
            )
        points = file.read()
        warn(file)
        yield file, points


def warn(file: PointFile) -> None:
    """Say on standard error what was skipped, once the file has been read."""
    for line in file.report():
        click.echo(line, err=True)
