"""The options of every command that dials a peer."""

import click

token_option = click.option("--token-file", envvar="PEERD_TOKEN_FILE", metavar="FILE", help="The peer's token.")
ca_option = click.option(
    "--ca-file",
    envvar="PEERD_CA_FILE",
    metavar="FILE",
    help="Use TLS, and trust these certificates. An address with tls:// or https:// trusts the system's.",
)
