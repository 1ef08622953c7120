"""Settings as a command's options.

@click.command()
@setting_options(ModelOptions)
def command(options: ModelOptions) -> None:
    settings = Config(**{"dim": 2} | options.given()).settings()
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from peerd.config import sources
from peerd.config.options import ModelOptions
from peerd.runtime.lists import items

Callback = Callable[..., None]


def setting_options(model: type[ModelOptions], without: str | None = None) -> Callable[[Callback], Callback]:
    """Adds `--config` and a flag for each of the model's settings, and passes them all as one argument, `options`.

    A flag overrides its variable, which overrides the file. The file may hold any of a peer's settings, so that one
    file serves every command. The setting `without` is left out.
    """
    names = [name for name in model.model_fields if name != without]

    def decorate(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def gather(config: Path | None, **arguments: Any) -> None:
            flags = {name: value for name in names if (value := arguments.pop(name)) is not None}
            given = (sources.from_file(config) if config else {}) | sources.from_environment() | flags
            callback(options=model(**{name: given[name] for name in names if name in given}), **arguments)

        for name in reversed(names):
            _option(model, name)(gather)
        return click.option(
            "--config",
            type=click.Path(path_type=Path),
            envvar=sources.PREFIX + "CONFIG",
            metavar="FILE",
            help="A TOML file of settings. Flags override PEERD_ variables, which override it.",
        )(gather)

    return decorate


def _option(model: type[ModelOptions], name: str) -> Callable[[Callback], Callback]:
    field, flag = model.model_fields[name], "--" + name.replace("_", "-")
    if field.annotation is bool:
        return click.option(flag, name, is_flag=True, default=None, help=field.description)
    meaning = f"{field.description} Default: {field.default}." if field.default else field.description
    if str(field.title).endswith("..."):
        return click.option(flag, name, metavar=field.title, help=meaning, multiple=True, callback=_joined)
    return click.option(flag, name, metavar=field.title, help=meaning)


def _joined(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """A list's flag may be repeated, and then none of its values is dropped."""
    if parameter.name == "notify":  # Its addresses may hold commas, so the setting parts them by itself.
        return list(values) or None
    try:
        return [item for value in values for item in items(value)] if values else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
