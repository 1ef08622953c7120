"""Logs on standard error, a record a line, as text or JSON. Names that users chose cannot forge a line in either."""

import json
import logging
from typing import Literal

from peerd.core.snapshot import timestamp

log = logging.getLogger("peerd")


def printable(text: str) -> str:
    r"""The text with line ends and terminal codes spelt out.

    >>> print(printable("Zürich\n\x1b[2J"))
    Zürich\n\x1b[2J
    """
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{timestamp(record.created, 'milliseconds')} {record.levelname:<7} {printable(record.getMessage())}"
        trace = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        return "\n    ".join([line, *map(printable, trace)])


class JsonFormatter(logging.Formatter):
    """The keys of a record's `details` stand beside its message."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created, "milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "details", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(style: Literal["text", "json"], level: str) -> None:
    """For a process of peerd's own. An embedded peer leaves logging to its host."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
