"""Settings from a TOML file and from the environment, still unchecked."""

import os
import tomllib
from pathlib import Path
from typing import Any

from peerd.config import values
from peerd.config.options import Options, refuse_unknown
from peerd.errors import ConfigError
from peerd.runtime import lists
from peerd.runtime.address import UNIX

PREFIX = "PEERD_"


def from_file(path: Path) -> dict[str, Any]:
    """Relative paths in the file start from its own directory."""
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML: {error}") from error
    refuse_unknown(settings, where=f" in {path}")
    return {name: _anchored(name, value, path.parent) for name, value in settings.items()}


def _anchored(name: str, value: Any, directory: Path) -> Any:
    """The value, with any path in it taken from the directory."""
    if name == "notify" and isinstance(value, list):  # Each of its items may be a file.
        return [_anchored(name, each, directory) for each in value]
    metavar = Options.model_fields[name].title or ""
    if metavar in ("FILE", "DIR"):
        prefix = ""
    elif metavar.endswith("..."):
        prefix = "@"
    elif name == "ingest":
        prefix = UNIX
    else:
        return value
    if isinstance(value, str) and value.startswith(prefix) and value.lower() not in (prefix, *values.NONE):
        return f"{prefix}{directory / lists.path(value.removeprefix(prefix))}"
    return value


def from_environment() -> dict[str, str]:
    """An empty variable counts as unset, since that is what Compose makes of one that it passes on."""
    return {name: value for name in Options.model_fields if (value := os.environ.get(PREFIX + name.upper()))}


def unknown_variables() -> list[str]:
    known = {PREFIX + name.upper() for name in (*Options.model_fields, "config", "ca_file")}
    return sorted(name for name in os.environ if name.startswith(PREFIX) and name not in known)
