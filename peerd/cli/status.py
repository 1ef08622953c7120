"""`peerd status`."""

import json
from typing import Any

import click
import msgspec

from peerd.cli import render
from peerd.client import HTTP, Client
from peerd.errors import PeerdError
from peerd.runtime.status import Status, Tree


@click.command("status")
@click.argument("url", default=HTTP)
@click.option("--tree", is_flag=True, help="Show every peer, with its parent, points and idle time.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as it came.")
@click.option("--token-file", envvar="PEERD_TOKEN_FILE", metavar="FILE", help="The peer's token.")
def command(url: str, tree: bool, as_json: bool, token_file: str | None) -> None:
    """Show the state and centroids of the peer whose HTTP is at URL, by default 127.0.0.1:7402."""
    with Client(http=url.rstrip("/").removesuffix("/status"), token_file=token_file) as client:
        answer: Any = client.tree() if tree else client.status()
    try:
        msgspec.convert(answer, Tree if tree else Status)
    except msgspec.ValidationError as error:
        raise PeerdError(f"{url} answers, but not as a peer does: {error}") from error
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    else:
        click.echo("\n".join(render.tree_lines(answer) if tree else render.status_lines(answer)))
