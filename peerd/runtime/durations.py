"""Times as people write them, in settings and in queries."""

import re
from datetime import timedelta
from typing import Any

UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(-?[0-9]*\.?[0-9]+(?:e-?[0-9]+)?)\s?(ms|s|min|m|h|d)?")


def seconds(value: Any) -> Any:
    """
    >>> [seconds(text) for text in ("250ms", "10m", "1 min", "1.5")]
    [0.25, 600.0, 60.0, 1.5]
    """
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return value
    if not (match := _DURATION.fullmatch(value.strip())):
        raise ValueError(f"{value!r} is not a duration; write it like 250ms, 2s, 10m or 1h")
    return float(match[1]) * UNITS[match[2] or "s"]
