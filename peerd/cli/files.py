"""The options of every command that reads files.

@click.command()
@setting_options(ModelOptions)
@file_options
def command(options: ModelOptions, reading: ReadOptions) -> None:
    for file in open_files(paths, replace(reading, fields=..., missing=..., bounds=...)):
        points = file.read()
        warn(file)
"""

import functools
from collections.abc import Callable
from typing import Any

import click

from peerd.errors import ConfigError
from peerd.points.cells import SPACES
from peerd.points.columns import parse_columns
from peerd.points.files import PointFile, ReadOptions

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


def warn(file: PointFile) -> None:
    """Say on standard error what was skipped, once the file has been read."""
    for line in file.report():
        click.echo(line, err=True)
