import math

import numpy as np

from peerd import limits
from peerd.core.context import Context


def test_a_large_copy_is_made_only_when_its_job_can_begin():
    context, copied = Context(None, 0.0, 0.0, np.random.default_rng(0)), []

    def start(name, lane="search"):
        copied.append(name)
        context.compute(math.inf, list, list, lane)

    start("sums", "sums")
    for name in ("first", "second", "third"):
        context.when_free(limits.INLINE_WORK + 1, lambda name=name: start(name))
    context.when_free(10, lambda: copied.append("small"))
    assert copied == ["sums", "first", "small"]
    context.job_done(context.effects[-1].job, [])
    assert copied[3:] == ["second"]
    context.job_done(context.effects[-1].job, [])
    assert copied[3:] == ["second", "third"]
