"""`peerd run`."""

import click

from peerd.cli.options import setting_options
from peerd.config import Config
from peerd.config.sources import unknown_variables
from peerd.runtime import logs


@click.command("run")
@setting_options(Config)
def command(options: Config) -> None:
    """Run one peer until SIGTERM or SIGINT.

    Each setting is also a variable (PEERD_KEY_FILE) and a key in the --config file (key_file). Lists are
    comma-separated, or @FILE. Times read 250ms, 2s, 10m, 1h or bare seconds.
    """
    from peerd.daemon import serve  # Help and a mistyped setting need not wait for the HTTP server to load.

    logs.configure(options.log_format, options.log_level)
    if unknown := unknown_variables():
        logs.log.warning("ignoring variables that name no setting: %s", ", ".join(unknown))
    serve(options)
