"""`peerd keygen`."""

from pathlib import Path

import click

from peerd.runtime.links.tls import write_key


@click.command("keygen")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Write a new cluster key to FILE, readable by its owner alone. An existing file is never overwritten."""
    click.echo(f"Wrote key {write_key(file).hex()} to {file}. Copy it to every peer, and name it with --key-file.")
