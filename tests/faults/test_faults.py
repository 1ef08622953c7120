"""The seeded fault runs, and proof that their checks notice a broken protocol."""

import pytest

from peerd.core.questions import waves
from peerd.core.thresholding.rule import Rule
from peerd.core.tree.admission import Admission
from peerd.core.tree.search import Search
from tests.faults import runs
from tests.faults.checks import Violation


@pytest.mark.parametrize("seed", [*range(200), 293, 631, 4050])
def test_faults_heal(seed):
    """`python -m benchmarks.faults --replay SEED` shows a failure by itself."""
    assert runs.run(seed, print).steps > 0


def test_a_seed_replays_exactly():
    assert runs.run(5) == runs.run(5)


def ignore_rank(patch):
    patch.setattr(Admission, "_answer", lambda self, link, seek: self._position.offer())
    patch.setattr(Search, "_suits", lambda self, *_: self._position.parent is None)


def ignore_versions(patch):
    patch.setattr("peerd.core.models.handover.to_supersede", lambda version: 0)


def ignore_restarts(patch):
    patch.setattr(waves.Waves, "_age", waves.OLDEST)


def ignore_reports(patch):
    patch.setattr(Rule, "receive", lambda *_: None)


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (ignore_rank, "a cycle"),
        (ignore_versions, "version at"),
        (ignore_restarts, "counted"),
        (ignore_reports, "ε off"),
    ],
)
def test_the_checks_catch_a_broken_protocol(monkeypatch, sabotage, complaint):
    def complains(seed):
        try:
            runs.run(seed)
        except Violation as violation:
            return complaint in str(violation)

    sabotage(monkeypatch)
    assert any(map(complains, range(400)))
