"""A chunk of lines as an array of bytes, so that a question is put to all of them in one step.

A mask has a flag for each byte, and costs next to nothing. A list of places is dear, so it is made only where needed.
"""

import numpy as np
from numpy.typing import NDArray

from peerd.numerics import Indices

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]

NEWLINE, TAB, SPACE, COMMA, POINT, PLUS, MINUS, QUOTE = b'\n\t ,.+-"'
LOWER = 0x20  # With this bit set, E is e and [ is {.

# glibc returns free memory to the system once it has twice as much as the largest block that was ever freed. Without
# this block, which is never touched, each chunk's arrays would be paged in afresh, and reading would take 70% longer.
np.empty(1 << 22, np.uint8)


class Chunk:
    """Every line of `text` ends in a line feed, and there is at least one."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.data = np.frombuffer(text, np.uint8)
        self.newlines = self.data == NEWLINE
        self.ends = self.newlines.nonzero()[0]
        self.starts = np.concatenate(([0], self.ends[:-1] + 1))
        self.longest = int((self.ends - self.starts).max()) + 1

    def count(self, mask: Mask) -> NDArray[np.unsignedinteger]:
        """How many of the marked bytes each line has. The narrower the sums, the quicker."""
        return np.add.reduceat(mask.view(np.uint8), self.starts, dtype=np.min_scalar_type(self.longest))

    def brackets(self) -> NDArray[np.unsignedinteger]:
        """How many brackets and braces each line opens."""
        return self.count(self.data | LOWER == ord("{"))

    def within(self, edges: Indices) -> Mask:
        """The bytes from the first edge up to the second, from the third up to the fourth, and so on."""
        bounds = np.concatenate(([0], edges.ravel(), [len(self.data)]))
        inside = np.zeros(len(bounds) - 1, dtype=bool)
        inside[1::2] = True
        return inside.repeat(bounds[1:] - bounds[:-1])

    def slices(self, starts: Indices, stops: Indices) -> list[bytes]:
        return [self.text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def put(data: Bytes, where: Mask, byte: int) -> None:
    """`data[where] = byte` without a branch for each byte, which is ten times as fast."""
    data ^= (data ^ byte) * where.view(np.uint8)
