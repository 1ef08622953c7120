"""Lists of fields, markers and ranges, from the text of a flag or the native value of TOML or Python.

Each function raises ValueError. Nothing here needs pydantic, which would add half to the start of `peerd feed`.
"""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from peerd.points.values import number

_NUMBER_AMONG_OTHERS = re.compile(r"[\s=:;,][-−+.]*\d")  # As in "co2=-200" or "-200;-9999".


def items(value: Any) -> Iterable[Any]:
    """Commas or line ends part the items, and `@FILE` stands for that file's text.

    >>> items('a, b,"c,d"')
    ['a', 'b', 'c,d']
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, Mapping) or not isinstance(value, Iterable):
        raise ValueError(f"takes a list, not {value!r:.60}")
    if not isinstance(value, str):
        return value
    try:
        text = path(value[1:]).read_text("utf-8-sig") if value.startswith("@") else value
        rows = [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if any(map(str.strip, row))]
    except OSError as error:
        raise ValueError(f"cannot read {value[1:]}: {error.strerror}") from error
    except csv.Error as error:
        raise ValueError(str(error)) from error
    return [item.strip() for row in rows for item in (row if row[-1].strip() else row[:-1])]


def ranges(value: Any) -> dict[str, Any]:
    """An end that is left out is open.

    >>> ranges("temperature=-40:60,rain=0:")
    {'temperature': ('-40', '60'), 'rain': ('0', 'inf')}
    """
    pairs = value.items() if isinstance(value, Mapping) else (str(item).rpartition("=")[::2] for item in items(value))
    found = {}
    for key, given in pairs:
        name, ends = str(key).strip(), given.split(":") if isinstance(given, str) else list(items(given))
        if len(ends) != 2:
            raise ValueError(f"{given!r:.60} is not a range; write it like temperature=-40:60")
        if name in found:
            raise ValueError(f"{name!r} has two ranges; write both ends in one, like temperature=-40:60")
        found[name] = "-inf" if ends[0] == "" else ends[0], "inf" if ends[1] == "" else ends[1]
    return found


def markers(value: Any) -> list[Any]:
    """A word is never a reading, so only the markers that are numbers need to be kept."""
    kept = []
    for item in items(value):
        if (marker := number(item) if isinstance(item, str) else item) is not None:
            kept.append(marker)
        elif _NUMBER_AMONG_OTHERS.search(str(item)):
            raise ValueError(f"{item!r:.60} is not one number; write them like -200,-9999.9. They hold for all fields.")
    return kept


def path(value: Any) -> Path:
    """An empty one, as a shell makes of a variable that is not set, would mean the working directory."""
    if value == "":
        raise ValueError("the path is empty")
    return Path(os.path.expanduser(str(value)))  # noqa: PTH111  Path's own raises if there is no such user.
