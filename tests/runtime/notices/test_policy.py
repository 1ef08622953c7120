from peerd.core.news.messages import Posting, Subject
from peerd.runtime.notices.policy import Policy, key

DRIFT = Subject("drift")


def notices(states, seconds, after=60):
    """`states(now)` gives the postings. Returns (time, state, subjects, key) for each notice."""
    policy, told, sent = Policy(after), {}, []
    for now in range(seconds):
        policy.watch(states(now), now)
        for changes in policy.take_due(told.get, now, now):
            told |= {change.posting.subject: change.told(1, now) for change in changes}
            sent.append((now, changes[0].posting.state, len(changes), key("c", changes)))
    return sent


def flapping(period, until=10**9):
    return lambda now: [Posting(DRIFT, "drifting" if now < until and now // period % 2 else "usual", 0)]


def test_a_state_and_its_end_are_told_once_they_have_lasted():
    sent = notices(flapping(100, until=400), 1000)
    assert [each[:2] for each in sent] == [(160, "drifting"), (260, "usual"), (360, "drifting"), (460, "usual")]
    assert len({each[3] for each in sent}) == 4
    assert notices(flapping(50), 1000) == []


def test_a_flapping_state_is_told_ever_more_seldom_and_its_last_word_is_right():
    sent = notices(flapping(2, until=3600), 7500, after=0)
    assert len(sent) <= 10 and sent[-1][1] == "usual"


def test_an_unknown_state_is_not_an_end():
    assert len(notices(lambda now: [Posting(DRIFT, "drifting", 0)] if now < 100 or now > 300 else [], 600)) == 1


def test_sites_that_fail_one_after_another_share_notices_and_none_is_left_out():
    def failing(now):
        return [Posting(Subject("site", "p", str(room)), "silent", 0) for room in range(min(now, 100))]

    sent = notices(failing, 400)
    assert len(sent) <= 8 and sum(each[2] for each in sent) == 100
