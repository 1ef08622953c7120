import platform
import subprocess
import sys

import pytest

BATCHES = """
import resource
from peerd.runtime import allocator

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        held = [bytearray(1 << 20) for _ in range(4)]
        del held
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

usual = faults()
allocator.fix_thresholds()
print(usual, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the thresholds are glibc's")
def test_the_memory_of_one_batch_serves_the_next():
    usual, fixed = map(int, subprocess.check_output([sys.executable, "-c", BATCHES]).split())
    assert fixed < usual / 5
