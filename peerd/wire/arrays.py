"""Arrays on the wire: as few bytes as the sender's tolerance allows, and checked on arrival.

An array is a msgpack extension. Its type is the index of its element type in `DTYPES`, plus `MATRIX` if it has two
axes, in which case the data opens with the number of columns as two little-endian bytes. A float64 array travels in
the narrowest type that holds it exactly, and every array of floats arrives as float64. A list of small whole numbers
travels as two to a byte, with the type `NIBBLES`.
"""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.msgpack import Ext
from numpy.typing import NDArray

from peerd.errors import ProtocolError
from peerd.model import MAX_MAGNITUDE
from peerd.numerics import Floats
from peerd.numerics.distances import middle, squared_norms

Array = NDArray[Any]
Step = Annotated[int, Meta(ge=-4000, le=1300)]  # A length, in quarters of a power of two.

DTYPES = tuple(np.dtype(code) for code in ("<f8", "<f4", "<f2", "i1"))
MATRIX = 8
NIBBLES = 4
FINE, COARSE = 127, 7  # The levels on each side of zero in a byte, and in half a byte.
NO_NIBBLE = 15  # It fills the last byte of a list of odd length.


def to_extension(array: Array) -> Ext:
    if array.dtype == np.int8 and array.ndim == 1 and -COARSE <= array.min(initial=0) <= array.max(initial=0) <= COARSE:
        nibbles = np.append(array + COARSE, [NO_NIBBLE] * (len(array) % 2)).astype(np.uint8)
        return Ext(NIBBLES, (nibbles[::2] | nibbles[1::2] << 4).tobytes())
    array = _narrowest(array, 0) if array.dtype == float else array
    code = DTYPES.index(array.dtype)
    if array.ndim == 1:
        return Ext(code, array.tobytes())
    return Ext(code + MATRIX, array.shape[1].to_bytes(2, "little") + array.tobytes())


def from_extension(_: type, extension: object) -> Array:
    if isinstance(extension, Ext) and extension.code == NIBBLES:
        pairs = np.frombuffer(bytes(extension.data), np.uint8)
        nibbles = np.column_stack([pairs & 15, pairs >> 4]).ravel()
        return np.asarray(nibbles[nibbles != NO_NIBBLE].astype(np.int8) - COARSE)
    if not isinstance(extension, Ext) or not 0 <= extension.code < 2 * MATRIX or extension.code % MATRIX >= len(DTYPES):
        raise ValueError("expected an array")
    dtype, data = DTYPES[extension.code % MATRIX], bytes(extension.data)
    array: Array
    if extension.code < MATRIX:
        array = np.frombuffer(data, dtype)
    else:
        array = np.frombuffer(data[2:], dtype).reshape(-1, int.from_bytes(data[:2], "little"))
    if dtype.kind == "f" and not float(np.abs(array).max(initial=0)) <= MAX_MAGNITUDE:
        raise ValueError("an array holds a value that is not a finite number")
    return array.astype(float) if dtype.kind == "f" else array


def expect(array: Array, *shape: int) -> Floats:
    """The array as float64, if it has this shape. −1 allows any length."""
    if array.ndim != len(shape) or any(want not in (-1, have) for want, have in zip(shape, array.shape, strict=True)):
        raise ProtocolError(f"expected an array of shape {shape}, got {array.shape}")
    return array.astype(float)


def narrow(array: Floats, tolerance: float | Floats) -> Floats:
    """The array rounded to the narrowest type that changes no value by more than `tolerance`."""
    return _narrowest(array, tolerance).astype(float)


def _narrowest(array: Floats, tolerance: float | Floats) -> Array:
    with np.errstate(over="ignore"):
        for dtype in (np.float16, np.float32):
            rounded: Array = array.astype(dtype)
            if (np.abs(rounded - array) <= tolerance).all():
                return rounded
    return array


def quantize(array: Floats, levels: int = FINE) -> tuple[Array, int]:
    """The array as multiples of a step, at most `levels` of them, and that step's code."""
    largest = float(np.abs(array).max())
    step = math.ceil(4 * math.log2(max(largest / levels, 1e-300)))
    return np.rint(array / step_length(step)).astype(np.int8), step


def step_length(step: int) -> float:
    """About 2^(step/4), by exact arithmetic, so that every machine gets the same bits."""
    return math.ldexp((1.0, 1.1953125, 1.421875, 1.6875)[step % 4], step // 4)


class Packed(Struct, frozen=True, array_like=True):
    """Points as offsets from an origin, which need fewer digits. With a `step`, the offsets count whole steps."""

    origin: Array | None
    offsets: Array
    step: Step | None = None

    @classmethod
    def of(cls, points: Floats, tolerance: float) -> "Packed":
        """The fewest bytes that leave every point within the distance `tolerance` of where it is."""
        if tolerance and len(points) > 2:
            origin = narrow(middle(points), 100 * tolerance)
            offsets = points - origin
            with np.errstate(over="ignore", invalid="ignore"):
                forms = quantize(offsets), (offsets.astype(np.float16), None), (offsets.astype(np.float32), None)
                for values, step in forms:
                    if (packed := cls(origin, values, step)).error(points) <= tolerance:
                        return packed
        return cls(None, narrow(points, tolerance / math.sqrt(points.shape[1])))

    def points(self, dim: int) -> Floats:
        offsets = expect(self.offsets, -1, dim) * (1 if self.step is None else step_length(self.step))
        return offsets if self.origin is None else offsets + expect(self.origin, dim)

    def error(self, points: Floats) -> float:
        """How far the worst of the points that it stands for has been moved."""
        return math.sqrt(squared_norms(self.points(points.shape[1]) - points).max(initial=0))
