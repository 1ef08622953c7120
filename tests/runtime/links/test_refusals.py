from types import SimpleNamespace

from peerd import limits
from peerd.runtime.links import refusals


def test_an_outage_is_news_once_and_stays_a_hint_between_the_slowest_tries(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(refusals, "time", clock)
    log, failure, news = refusals.Refusals(), refusals.Unreachable("hub:7400", "no answer in time"), 0
    for _ in range(100):
        news += log.note(failure)
        clock.now += limits.LONGEST_REDIAL + limits.RESOLVE_SECONDS + limits.GREETING_SECONDS
        assert log.latest() == [failure]
    assert news == 1
