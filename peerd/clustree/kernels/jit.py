"""Compiles a function for the types in its annotations, to run without the GIL.

Kernels allocate nothing and count no references: threads that counted references to the same arrays would fight over
those counters at every call.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import numba.extending

from peerd.clustree import layout

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's own annotations leave out these options, and describe intrinsics as they are written, not as called.
_numba: Any = numba
intrinsic: Callable[[Any], Callable[..., Any]] = numba.extending.intrinsic
cgutils: Any = _numba.core.cgutils

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean, None: numba.void}
_SOURCES = [Path(layout.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_DIGEST = sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


def kernel(function: Function, **options: Any) -> Function:
    # Numba checks a cached kernel against its own file alone, though it holds code from the others.
    function.__qualname__ += f"_{_DIGEST}"
    *arguments, result = map(_numba_type, function.__annotations__.values())
    compiled = _numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)(function)
    # This fails where neither the package's folder nor the user's cache can be written. Each process then compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()
    with suppress(OSError):  # A full disk: the kernel is compiled before it is saved.
        compiled.compile(result(*arguments))
    compiled.disable_compile()
    return cast(Function, compiled)


def vector_kernel(function: Function) -> Function:
    """A small kernel that is inlined, and whose sums may be taken in any order."""
    return kernel(function, fastmath={"reassoc", "contract"}, forceinline=True)


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        fields = [_numba_type(field) for field in annotation.__annotations__.values()]
        return _numba.types.NamedTuple(fields, annotation)
    _, dtype, axes = get_args(annotation)
    return _numba.types.Array(_numba.from_dtype(dtype), axes, "C")
