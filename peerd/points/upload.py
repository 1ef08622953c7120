"""A request's body that is a table as a spreadsheet saves it, read by the reader of files.

Whatever that reader cannot tell to be such a table is left to the socket's rules, record by record.
"""

import codecs
import re
from typing import TYPE_CHECKING

from peerd.errors import InputError
from peerd.points import cells
from peerd.points.lines import Lines
from peerd.points.packed import is_msgpack
from peerd.points.schema import Schema, locate

if TYPE_CHECKING:
    from peerd.points.reader import Reader

HEAD_BYTES = 1 << 17  # Enough to judge the encoding and the layout.

_OWN_SEPARATORS = ";\t|"  # Unlike spaces, these show a table even with no header.
_FORMATTED = (b'"', b"(", b"'", b" ", b"-,", b"-\r", b"-\n", b"\xa0", b"\xe2")  # As in 1'000, (5), 5- or −5.
_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)")


def may_be_a_file(head: bytes, fields: tuple[str, ...]) -> bool:
    """A quick test, which spares the bodies that programs send the search for a layout.

    >>> [may_be_a_file(head, ("x", "y")) for head in (b"1,2", b"[1,2]", b"y,x\\n1,2", b"x;y", b"Title", b"time,x,y")]
    [False, False, False, True, True, True]
    """
    if not head or is_msgpack(head[0]) or not (match := _FIRST_LINE.match(head.removeprefix(codecs.BOM_UTF8))):
        return False
    if match[1].startswith((b"[", b"{", b"\x1f\x8b")):
        return False
    row = match[1].decode(errors="replace").split(",")
    if len(row) != len(fields):
        return True
    if len(row) > 1 and None not in locate(fields, row):  # Only the numbers under such a header could be unusual.
        rows = match.string[match.end() :]
        return any(mark in rows for mark in _FORMATTED)
    return any(cells.number(cell) is None for cell in row)


def open_table(head: bytes, whole: bool, schema: Schema) -> "tuple[codecs.IncrementalDecoder, Lines, Reader] | None":
    """What has read `head`, and reads on. None if it is no table that the socket's rules would miss."""
    # Most peers never need these, and they would add to every start.
    from peerd.points.reader import Reader, ReadOptions
    from peerd.points.source import decoder_for

    lines, text = Lines(), ""
    try:
        decoder = decoder_for(head)
        text = decoder.decode(head).removeprefix("\ufeff").lstrip("\r\n") + "\n" * whole
        options = ReadOptions(schema.fields, missing=schema.missing, bounds=schema.bounds, normalize=schema.normalize)
        reader = Reader(lines.feed(text.encode()), options)
    except InputError as error:
        first = text.partition("\n")[0]
        if not any(mark in first for mark in _OWN_SEPARATORS) or len(first.split(",")) == schema.dim > 1:
            return None
        # The reader's own words may quote the body, which a receipt never does.
        raise InputError(
            "this table lacks a field, or can be read in two ways; `peerd feed` says which, and can settle it"
        ) from error
    layout = reader.layout
    is_table = layout and (layout.named is not None or layout.separator in _OWN_SEPARATORS)
    return (decoder, lines, reader) if is_table else None
