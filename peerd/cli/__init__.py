"""The `peerd` command. Each subcommand is the `command` of the module with its name, imported only when it runs."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from peerd.errors import ConfigError, PeerdError

SUMMARIES = {
    "run": "Run one peer until SIGTERM or SIGINT.",
    "demo": "Start several peers on this machine and feed them.",
    "feed": "Send files or standard input to a peer.",
    "status": "Show a peer's state and centroids.",
    "baseline": "Freeze a picture of the data, to measure drift against.",
    "simulate": "Replay data on a virtual clock; report traffic and error.",
    "calibrate": "Suggest settings for your data, and say what they cost.",
    "keygen": "Write a new cluster key.",
}


class Misuse(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            nearest = get_close_matches(cmd_name, SUMMARIES, 1)
            ctx.fail(f"No such command {cmd_name!r}." + "".join(f" Did you mean {name!r}?" for name in nearest))
        command: click.Command = import_module(f"peerd.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and not ctx.resilient_parsing:  # What click does here depends on its version.
            click.echo(ctx.get_help(), err=True)
            ctx.exit(Misuse.exit_code)
        with _short_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _short_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _short_errors(ctx: click.Context) -> Iterator[None]:
    """Every error leaves as one or two lines, with the exit status of its kind."""
    try:
        yield
    except click.UsageError as error:
        path = (error.ctx or ctx).command_path
        raise Misuse(f"{error.format_message()}\nSee `{path} --help`.") from error
    except ConfigError as error:
        raise Misuse(str(error)) from error
    except PeerdError as error:
        raise click.ClickException(str(error)) from error
    except MemoryError as error:
        raise click.ClickException(f"out of memory{f': {error}' if str(error) else ''}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would try again as it exits.
        raise click.ClickException(f"cannot write the output: {error.strerror}") from error


@click.group("peerd", cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="peerd")
def group() -> None:
    """One live mean and k-means model of data streams at many sites, with next to no traffic."""


def main() -> None:
    # The matrices are small, so a pool of BLAS threads only costs memory and spins. NumPy reads this when it loads.
    for variable in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if sys.argv[1:2] == ["run"]:
        # A peer that is told to stop while its libraries load has stopped cleanly too.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os._exit(0))
    group(prog_name="peerd")
