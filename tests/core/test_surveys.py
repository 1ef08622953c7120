import numpy as np
import pytest

from peerd.core.context import Context
from peerd.core.settings import Settings
from peerd.core.surveys import MicroclustersWave, group
from peerd.errors import ProtocolError
from peerd.wire.messages import MicroclustersQuestion, Sample


def wave_over(found, dim, size):
    context = Context(Settings(fields=tuple(map(str, range(dim)))), 0, 0, np.random.default_rng(0))
    return context, MicroclustersWave(context, MicroclustersQuestion(size, None), lambda horizon: found)


@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("size", [1, 8, 5000])
@pytest.mark.parametrize("dim", [1, 2, 64])
def test_a_radius_is_the_mean_distance_however_far_the_points_were_merged(dim, size, origin):
    points = np.random.default_rng(1).normal(size=(4000, dim))
    context, wave = wave_over((points + origin, np.ones(4000), np.zeros(4000)), dim, size)
    answers = []
    wave.answer(answers.append)
    (job,) = context.effects
    context.job_done(job.job, job.work())
    wave.check(answers[0])
    found = group(answers[0], 1, dim, context.rng)
    assert found.weight == 4000
    assert found.radii[0] == pytest.approx(np.linalg.norm(points, axis=1).mean(), rel=0.07 if dim == 1 else 0.03)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [([[0, 0]], [1]), ([[0, 0, -1]], [1]), ([[0, 0, 1]], [0]), ([[0, 0, 1]] * 3, [1] * 3), ([[1e90, 0, 1]], [1])],
)
def test_impossible_microclusters_are_refused(rows, weights):
    with pytest.raises(ProtocolError):
        wave_over(None, 2, 2)[1].check(Sample(1, 0, np.array(rows, float), np.array(weights, float)))
