import math

import numpy as np

from peerd import limits
from peerd.core.context import Context
from peerd.core.passes import Passes
from peerd.numerics.statistics import Update


def test_long_updates_share_a_job_and_later_ones_wait_for_the_next():
    context, found = Context(None, 0.0, 0.0, np.random.default_rng(0)), []
    passes = Passes(context)

    def ask(owner, total, work=limits.INLINE_WORK + 1):
        passes.run(owner, Update(work, (), lambda: total), found.append)

    def finish():
        (job,), context.effects = context.effects, []
        context.job_done(job.job, job.work())

    ask("mean", 1), ask("kmeans", 2), ask("threshold", 0, work=1)
    assert (found, passes.due) == ([0], 0)
    passes.poll()
    ask("drift", "of an old baseline"), ask("threshold", 4), ask("drift", 3)
    assert passes.due == math.inf
    finish()
    assert (found, passes.due) == ([0, 1, 2], 0)
    passes.poll()
    finish()
    assert (found, passes.due) == ([0, 1, 2, 3, 4], math.inf)
