"""Compares a point with all of a node's entries at once, one in each lane of LLVM's portable vectors.

Numba would vectorise along a point's dimensions, which gains nothing when there are few.
"""

from typing import Any

from llvmlite import ir
from numba import types

from peerd.clustree.kernels.jit import cgutils, intrinsic
from peerd.clustree.layout import MAX_FANOUT

_VECTOR = ir.VectorType(ir.DoubleType(), MAX_FANOUT)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(signature.args, arguments, strict=True)
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs if isinstance(kind, types.Array)]


def _vectors(builder: Any, array: Any) -> Any:
    return builder.bitcast(array.data, _VECTOR.as_pointer())


def _in_every_lane(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), MAX_FANOUT)(None))


@intrinsic
def measure(_: Any, point: Any, columns: Any, factors: Any, gaps: Any) -> Any:
    """Write the squared distance from the point to each column, times its factor, and return the least."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        point, columns, factors, gaps = _arrays(context, builder, signature, arguments)
        sums = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, point.nitems) as loop:
            value = _in_every_lane(builder, builder.load(builder.gep(point.data, [loop.index])))
            step = builder.fsub(builder.load(builder.gep(_vectors(builder, columns), [loop.index]), align=8), value)
            builder.store(builder.fadd(builder.load(sums), builder.fmul(step, step)), sums)
        builder.store(builder.fmul(builder.load(sums), builder.load(_vectors(builder, factors), align=8)), sums)
        builder.store(builder.load(sums), _vectors(builder, gaps), align=8)
        kind = ir.FunctionType(ir.DoubleType(), [_VECTOR])
        least = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmin.v{MAX_FANOUT}f64")
        return builder.call(least, [builder.load(sums)], fastmath=["nnan", "nsz"])

    return types.float64(point, columns, factors, gaps), emit


@intrinsic
def at_most(_: Any, gaps: Any, bar: Any) -> Any:
    """A bit for each gap that is at most `bar`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (gaps,) = _arrays(context, builder, signature, arguments)
        values = builder.load(_vectors(builder, gaps), align=8)
        lanes = builder.fcmp_ordered("<=", values, _in_every_lane(builder, arguments[1]))
        return builder.zext(builder.bitcast(lanes, ir.IntType(MAX_FANOUT)), ir.IntType(64))

    return types.int64(gaps, types.float64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit
