"""A request's body that is a table as a spreadsheet saves it, whose layout is found as a file's is.

Whatever is not found to be such a table is left to the socket's rules, record by record.
"""

from dataclasses import fields

from peerd.errors import InputError
from peerd.points.files.guess import Guess, guess
from peerd.points.files.options import ReadOptions
from peerd.points.files.source import decoder_for
from peerd.points.formats.lines import Lines
from peerd.points.schema import Schema

_OWN_SEPARATORS = ";\t|"  # Unlike spaces, these show a table even with no header.


def open_table(head: bytes, whole: bool, schema: Schema) -> Guess | None:
    """None if the body is no table that the socket's rules would miss. `head` is its start, or the `whole` of it."""
    options = ReadOptions(**{field.name: getattr(schema, field.name) for field in fields(Schema)})
    text = ""
    try:
        lines = Lines(decoder=decoder_for(head))
        text = ("".join(lines.feed(head)) + (lines.end() if whole else "")).lstrip("\n")
        found = guess(text, lines, options)
    except InputError as error:
        first = text.partition("\n")[0]
        if not any(mark in first for mark in _OWN_SEPARATORS) or len(first.split(",")) == schema.dim > 1:
            return None
        # The error's own words may quote the body, which a receipt never does.
        raise InputError(
            "this table lacks a field, or can be read in two ways; `peerd feed` says which, and can settle it"
        ) from error
    layout = found.layout
    return found if layout and (layout.named is not None or layout.separator in _OWN_SEPARATORS) else None
