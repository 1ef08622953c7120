"""Imports point down the list of layers, and the core stays free of I/O."""

import ast
from pathlib import Path

import pytest

import peerd

PACKAGE = Path(peerd.__file__).parent
LAYERS = [
    {"cli"},
    {"peer", "daemon", "client", "demo", "config", "calibrate"},
    {"runtime"},
    {"sim"},
    {"core"},
    {"wire"},
    {"points"},
    {"clustree"},
    {"model"},
    {"numerics"},
    {"clock", "errors", "limits"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
IMPURE = {
    "asyncio",
    "socket",
    "ssl",
    "threading",
    "time",
    "random",
    "pydantic",
    "numba",
    "peerd.clustree",
    "peerd.clock",
}
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def imports(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(module):
    return Path(module.parts[0]).stem


def test_imports_point_down():
    upward = [
        (str(module), name)
        for module in MODULES
        for name in imports(module)
        if layer(module) in DEPTH and name.startswith("peerd.") and DEPTH[name.split(".")[1]] < DEPTH[layer(module)]
    ]
    assert upward == []
    assert {layer(module) for module in MODULES} - set(DEPTH) <= {"__init__", "__main__"}


@pytest.mark.parametrize("pure", ["core", "wire", "model", "numerics"])
def test_the_core_has_no_sockets_clock_or_threads(pure):
    used = {name for module in MODULES if layer(module) == pure for name in imports(module)}
    assert {name for name in used if any(f"{name}.".startswith(f"{banned}.") for banned in IMPURE)} == set()
