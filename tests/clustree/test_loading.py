import subprocess
import sys
from pathlib import Path

from peerd.clustree import ClusTree
from tests.clustree.support import LIMIT


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=LIMIT,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_numba_the_error_names_the_extra():
    script = """
import sys
sys.modules["numba"] = None
import peerd
try:
    peerd.clustree.ClusTree(dim=2)
except peerd.PeerdError as error:
    print(error)
"""
    assert "peerd[microclusters]" in run(script)


def test_numba_is_imported_by_the_first_insert_and_kernels_come_from_the_cache():
    ClusTree.compile()
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from peerd.clustree import ClusTree
tree = ClusTree.from_arrays(ClusTree(dim=1).to_arrays())
tree.microclusters()
print("numba" in sys.modules)
list(ThreadPoolExecutor(4).map(lambda value: tree.insert([value], time=0), range(4)))
from peerd.clustree.kernels.descent import _insert
print(tree.microclusters().weights.sum(), len(_insert.stats.cache_hits))
"""
    assert run(script).split() == ["False", "4.0", "1"]


def test_a_kernel_compiles_where_no_cache_can_be_written(tmp_path):
    """Files stand where the cache folders would go, since permissions do not stop root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "sample.py").write_text(
        "from peerd.clustree.kernels.jit import kernel\n@kernel\ndef double(x: int) -> int:\n    return 2 * x\n"
    )
    ClusTree.compile()
    script = f"""
import os, sys
import peerd.clustree.kernels, numba
numba.config.CACHE_DIR = ""
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = {str(tmp_path / "__pycache__")!r}
sys.path.append({str(tmp_path)!r})
from sample import double
print(double(21), double.stats.cache_path)
"""
    assert run(script).split() == ["42", "None"]
