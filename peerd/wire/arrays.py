"""Arrays on the wire: as few bytes as the sender's tolerance allows, and checked on arrival.

An array is a msgpack extension. Its type is the index of its element type in `DTYPES`, plus `MATRIX` if it has two
axes, in which case the data opens with the number of columns as two little-endian bytes.
"""

import math
from typing import Any

import numpy as np
from msgspec.msgpack import Ext
from numpy.typing import NDArray

from peerd.errors import ProtocolError
from peerd.model import MAX_MAGNITUDE
from peerd.numerics import Floats

Array = NDArray[Any]

DTYPES = tuple(np.dtype(code) for code in ("<f8", "<f4", "<f2", "i1"))
MATRIX = 8
LEVELS = 127  # Of a signed byte, on each side of zero.


def to_extension(array: Array) -> Ext:
    code = DTYPES.index(array.dtype)
    if array.ndim == 1:
        return Ext(code, array.tobytes())
    return Ext(code + MATRIX, array.shape[1].to_bytes(2, "little") + array.tobytes())


def from_extension(_: type, extension: object) -> Array:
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
    return array


def expect(array: Array, *shape: int) -> Floats:
    """The array as float64, if it has this shape. −1 allows any length."""
    if array.ndim != len(shape) or any(want not in (-1, have) for want, have in zip(shape, array.shape, strict=True)):
        raise ProtocolError(f"expected an array of shape {shape}, got {array.shape}")
    return array.astype(float)


def narrow(array: Floats, tolerance: float | Floats) -> Array:
    """The array in the narrowest type that changes no value by more than `tolerance`."""
    with np.errstate(over="ignore"):
        for dtype in (np.float16, np.float32):
            rounded: Array = array.astype(dtype)
            if (np.abs(rounded - array) <= tolerance).all():
                return rounded
    return array


def quantize(array: Floats) -> tuple[Array, int]:
    """The array as one-byte multiples of a step, and that step's code."""
    largest = float(np.abs(array).max())
    step = math.ceil(4 * math.log2(max(largest / LEVELS, 1e-300)))
    return np.rint(array / step_length(step)).astype(np.int8), step


def step_length(step: int) -> float:
    """About 2^(step/4), by exact arithmetic, so that every machine gets the same bits."""
    return math.ldexp((1.0, 1.1953125, 1.421875, 1.6875)[step % 4], step // 4)
