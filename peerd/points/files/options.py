"""What the user says about a file."""

from dataclasses import dataclass

from peerd import limits
from peerd.errors import ConfigError
from peerd.points.schema import Schema

_MAX_COLUMN = limits.MAX_LINE_BYTES // 2


@dataclass(frozen=True)
class ReadOptions(Schema):
    """With neither `fields` nor `columns`, every column of numbers is a field."""

    columns: tuple[int, ...] = ()  # From 0. With these, `fields` only names them.
    separator: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.fields and self.columns and len(self.fields) != len(self.columns):
            raise ConfigError(f"--columns picks {len(self.columns)} columns for {len(self.fields)} fields")
        if len(set(self.fields)) < len(self.fields):
            raise ConfigError("--fields has a name twice")
        if self.columns and self.vector_field:
            raise ConfigError("--columns and --vector-field exclude each other")


def parse_columns(text: str) -> tuple[int, ...]:
    """Positions from 1 into positions from 0.

    >>> parse_columns("1-3,12")
    (0, 1, 2, 11)
    """
    columns: list[int] = []
    for part in text.split(","):
        first, dash, last = (piece.strip() for piece in part.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= _MAX_COLUMN):
            raise ConfigError(f"--columns takes positions from 1, like 1-10,12, and {part!r} is none")
        columns += range(int(first) - 1, int(last))
        if len(columns) > limits.MAX_DIM:
            raise ConfigError(f"--columns picks more than the {limits.MAX_DIM} that a point may have")
    if len(set(columns)) < len(columns):
        raise ConfigError("--columns picks a column twice")
    return tuple(columns)
