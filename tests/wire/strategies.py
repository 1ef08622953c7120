"""Hypothesis strategies for every value that the codec lets through, derived from the message types themselves."""

from functools import cache
from typing import get_origin

import msgspec
import numpy as np
from hypothesis import strategies as st
from msgspec import inspect

import peerd.core.node  # noqa: F401 (it defines the monitors' messages and the questions)
from peerd.model import MAX_MAGNITUDE
from peerd.wire.arrays import DTYPES
from peerd.wire.messages import message_type

ADDRESSES = st.sampled_from(["p0:1", "p1:1", "p2:1", "rogue:1", ":1", "[::1]:99999", "nowhere:0"])


@st.composite
def arrays(draw, shape=None):
    dtype = draw(st.sampled_from(DTYPES))
    if shape is None:
        shape = draw(st.tuples(st.integers(0, 9)) | st.tuples(st.integers(0, 3), st.integers(1, 4)))
    largest = min(float(np.finfo(dtype).max), MAX_MAGNITUDE) if dtype.kind == "f" else 127
    values = draw(st.lists(st.sampled_from([0, 1, -1, 0.5, 1e-300, largest, -largest]), min_size=1, max_size=3))
    return np.resize(values, shape).astype(dtype)


def _numbers(kind):
    lowest = kind.ge if kind.gt is None else 5e-324
    highest = kind.le if kind.lt is None else kind.lt - 1
    cast = int if isinstance(kind, inspect.IntType) else float
    return st.sampled_from([cast(n) for n in (lowest, 1, 2, 3, highest) if lowest <= n <= highest])


def values(kind):
    """Numbers are small or at their bounds, where the faults are."""
    match kind:
        case inspect.StructType():
            return st.builds(kind.cls, *(values(field.type) for field in kind.fields))
        case inspect.UnionType():
            return st.one_of([values(each) for each in kind.types])
        case inspect.VarTupleType():
            return st.lists(values(kind.item_type), min_size=kind.min_length or 0, max_size=3).map(tuple)
        case inspect.TupleType():
            return st.tuples(*map(values, kind.item_types))
        case inspect.IntType() | inspect.FloatType():
            return _numbers(kind)
        case inspect.StrType():
            return ADDRESSES if kind.pattern else st.sampled_from(["", "p0", "\n<é>", "x" * kind.max_length])
        case inspect.BytesType():
            return st.binary(max_size=8)
        case inspect.DictType():
            return st.dictionaries(values(kind.key_type), values(kind.value_type), max_size=2)
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.BoolType():
            return st.booleans()
        case inspect.NoneType():
            return st.none()
    return arrays()


@cache
def field_values(cls):
    kinds = {kind.cls: kind for kind in inspect.type_info(message_type()).types}
    kind = next((kinds[each] for each in kinds if (get_origin(each) or each) is cls), None) or inspect.type_info(cls)
    return {field.name: values(field.type) for field in kind.fields}


MESSAGES = values(inspect.type_info(message_type()))


@st.composite
def altered(draw, part):
    """A real message with one field, at any depth, replaced: it gets past the checks that stop a made-up one."""
    fields = field_values(type(part))
    if not fields:
        return part
    name = draw(st.sampled_from(list(fields)))
    old, choices = getattr(part, name), fields[name]
    if isinstance(old, msgspec.Struct):
        choices = st.one_of(altered(old), altered(old), choices)
    elif isinstance(old, np.ndarray):
        choices = st.one_of(arrays(old.shape), arrays(old.shape), choices)
    return msgspec.structs.replace(part, **{name: draw(choices)})
