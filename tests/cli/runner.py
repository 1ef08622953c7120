"""Commands run in the test's own process."""

import inspect

from click.testing import CliRunner

# Before click 8.2, standard error is kept apart only on request.
_APART = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}


def invoke(command, arguments, **options):
    return CliRunner(**_APART).invoke(command, arguments, **options)
