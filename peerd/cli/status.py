"""`peerd status`."""

import json
from typing import Any

import click
import msgspec

from peerd.cli import render
from peerd.cli.access import ca_option, token_option
from peerd.client import HTTP, Client
from peerd.errors import ConfigError, PeerdError
from peerd.runtime.status import SiteList, Status, Tree


@click.command("status")
@click.argument("url", default=HTTP)
@click.option("--tree", is_flag=True, help="Show every peer, with its parent, points and idle time.")
@click.option("--sites", is_flag=True, help="Show the sites that stand out most.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as it came.")
@token_option
@ca_option
def command(url: str, tree: bool, sites: bool, as_json: bool, token_file: str | None, ca_file: str | None) -> None:
    """Show the state and centroids of the peer whose HTTP is at URL, by default 127.0.0.1:7402."""
    if tree and sites:
        raise ConfigError("--tree and --sites are two tables; ask for one")
    with Client(http=url.rstrip("/").removesuffix("/status"), token_file=token_file, ca_file=ca_file) as client:
        answer: Any = client.tree() if tree else client.sites() if sites else client.status()
    try:
        msgspec.convert(answer, Tree if tree else SiteList if sites else Status)
    except msgspec.ValidationError as error:
        raise PeerdError(f"{url} answers, but not as a peer does: {error}") from error
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    else:
        lines = render.tree_lines if tree else render.site_lines if sites else render.status_lines
        click.echo("\n".join(lines(answer)))
