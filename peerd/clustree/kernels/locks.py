"""Atomic counters, and a read-write lock in each node's header, from LLVM's portable atomic instructions.

A lock word is the number of readers, or WRITER. A thread that holds a lock waits only for that node's parent, so
waits lead towards the root and cannot form a cycle.
"""

from typing import Any

from llvmlite import ir
from numba import types

from peerd.clustree.kernels.jit import cgutils, intrinsic, kernel
from peerd.clustree.layout import LOCK, NONE, Ints, Table

WRITER = -1
SPINS = 200  # After this many tries the holder has probably lost its core, and needs ours.


def _word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def load(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_word(context, builder, signature, arguments), "acquire", 8)

    return types.int64(words, types.int64), emit


@intrinsic
def add(_: Any, words: Any, index: Any, amount: Any) -> Any:
    """Returns the value before."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _word(context, builder, signature, arguments), arguments[2], "acq_rel")

    return types.int64(words, types.int64, types.int64), emit


@intrinsic
def _replace(_: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = _word(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(word, arguments[2], arguments[3], "acq_rel", "acquire"), 1)

    return types.boolean(words, types.int64, types.int64, types.int64), emit


@intrinsic
def _yield(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), "sched_yield")
        return builder.call(declared, [])

    return types.int32(), emit


@kernel
def claim(counters: Ints, index: int, limit: int) -> int:
    """The counter's next number, or NONE once it has reached the limit."""
    while True:
        number: int = load(counters, index)
        if number >= limit:
            return NONE
        if _replace(counters, index, number, number + 1):
            return number


@kernel
def _acquire(header: Ints, write: bool) -> None:
    tries = 0
    while True:
        word = load(header, LOCK)
        free = word == 0 if write else word != WRITER
        if free and _replace(header, LOCK, word, WRITER if write else word + 1):
            return
        tries += 1
        if tries > SPINS:
            _yield()


@kernel
def read_lock(headers: Table, node: int) -> None:
    _acquire(headers[node], False)


@kernel
def write_lock(headers: Table, node: int) -> None:
    _acquire(headers[node], True)


@kernel
def read_unlock(headers: Table, node: int) -> None:
    add(headers[node], LOCK, -1)


@kernel
def write_unlock(headers: Table, node: int) -> None:
    add(headers[node], LOCK, -WRITER)
