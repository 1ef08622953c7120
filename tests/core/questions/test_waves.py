import pytest

from peerd import limits
from peerd.core import inputs
from peerd.core.models.messages import KMEANS
from peerd.core.models.questions import REBUILDS
from peerd.core.questions.question import GivenUp
from peerd.core.questions.roster import TreeQuestion
from peerd.wire.messages import Probe, Reply, Request
from tests.core.tree.harness import Site


@pytest.fixture
def site():
    """p0 is over p1 and p2; p1 over p3 and p5; p2 over p4 and p6."""
    site = Site(7, fanout=2)
    site.fill()
    site.await_model()
    site.run(5)
    return site


def names(entries):
    return sorted(entry.name for entry in entries)


def test_any_peer_can_list_the_tree_at_two_messages_a_link(site):
    for host in site.hosts:
        site.sent.clear()
        entries = site.roster(host)
        assert {entry.name: entry.parent for entry in entries} == site.parents()
        assert {entry.points for entry in entries} == {20}
        assert sum(isinstance(send.message, Request | Reply) for _, send in site.sent) == 12


def test_waves_overlap(site):
    version = site[0].node.models["kmeans"].version
    for host in site.hosts:
        site.tell(host, inputs.Ask(1, TreeQuestion()))
        site.tell(host, inputs.Ask(2, REBUILDS[KMEANS]))
    site.run(2)
    for host in site.hosts:
        assert (len(host.answers[1].entries), host.answers[2].built) == (7, True)
        assert host.node.models["kmeans"].version > version


def test_a_crowd_of_questions_does_not_spoil_a_rebuild(site):
    crowd = range(2 * limits.MAX_WAVES)
    for request in crowd:
        site.tell(site[1], inputs.Ask(-1 - request, TreeQuestion()))
        site.tell(site[0], inputs.Ask(request, REBUILDS[KMEANS]))
    site.run(3)
    assert len(site[0].answers) == len(site[1].answers) == len(crowd)
    assert all(answer.built for answer in site[0].answers.values())
    assert {len(answer.entries) for answer in site[1].answers.values()} == {7}
    assert [(model.reason, model.peers) for model in site[6].node.models.values()][KMEANS] == ("request", 7)


def test_a_wave_ends_without_a_peer_that_froze(site):
    site.freeze(site[3], 100)
    assert names(site.roster(site[0], seconds=7)) == ["p0", "p1", "p2", "p4", "p5", "p6"]


def test_a_listing_without_a_live_neighbour_is_no_answer(site):
    site[3].node.waves.receive = lambda link, message: None
    assert site.roster(site[1], seconds=4 * (limits.WAVE_SECONDS + 6)) is None


def test_a_listing_that_lost_the_root_is_made_again(site):
    site.kill(site[0])
    assert names(site.roster(site[3])) == ["p1", "p2", "p3", "p4", "p5", "p6"]


def test_the_peers_below_one_that_dies_in_mid_wave_are_listed(site):
    site.kill(site[1])
    assert names(site.roster(site[2])) == ["p0", "p2", "p3", "p4", "p5", "p6"]


def test_peers_that_crowd_each_other_out_all_get_whole_answers(site, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAVES", 2)
    site.sent.clear()
    for host in site.hosts:
        site.tell(host, inputs.Ask(1, TreeQuestion()))
        site.tell(host, inputs.Ask(2, REBUILDS[KMEANS]))
    site.run(limits.ASK_SECONDS)
    assert any(isinstance(getattr(send.message, "result", None), GivenUp) for _, send in site.sent)
    assert [(len(host.answers[1].entries), host.answers[2].built) for host in site.hosts] == [(7, True)] * 7
    assert site[0].node.models["kmeans"].peers == 7


@pytest.fixture
def slow(site, monkeypatch):
    """The answers that p4 has begun, which it finishes only when they are called."""
    begun, answer = [], TreeQuestion.answer

    def delayed(question, local, done):
        if local.context.settings.name == "p4":
            answer(
                question, local, lambda roster: begun.append(lambda: (done(roster), site.tell(site[4], inputs.Tick())))
            )
        else:
            answer(question, local, done)

    monkeypatch.setattr(TreeQuestion, "answer", delayed)
    return begun


def test_like_questions_share_an_answer_that_is_begun_after_they_came(site, slow):
    site.tell(site[0], inputs.Ask(1, TreeQuestion()))
    site.run(1)
    site.feed(site[4], site.rng.normal(size=(1, 2)))
    for host in site.hosts[1:]:
        site.tell(host, inputs.Ask(1, TreeQuestion()))
    for turn in range(2):
        site.run(1)
        slow[turn]()
    site.run(1)
    assert len(slow) == 2
    idle = [entry.idle_seconds for host in site.hosts for entry in host.answers[1].entries if entry.name == "p4"]
    assert [seconds < 2 for seconds in idle] == [False] + [True] * 6


def test_an_abandoned_question_is_called_off_everywhere(site, slow):
    for host in site[0], site[3]:
        site.tell(host, inputs.Ask(1, TreeQuestion()))
        site.run(1)
    site.tell(site[3], inputs.Abandon(1))
    site.run(1)
    slow[0]()
    site.run(1)
    assert (len(slow), len(site[0].answers[1].entries), site[3].answers) == (1, 7, {})
    assert not any(host.node.waves._open for host in site.hosts)


def test_a_wave_that_was_called_off_leaves_no_link_in_doubt(site, slow):
    site.tell(site[3], inputs.Ask(1, TreeQuestion()))
    site.run(1)
    site.tell(site[3], inputs.Abandon(1))
    site.run(600)
    assert site.count(Probe, 60) < 6


def test_a_peer_that_moves_in_mid_wave_is_counted_once(site):
    site.stall(site.uplink(site[2]), 3)
    site.tell(site[0], inputs.Ask(1, TreeQuestion()))
    site.run(0.5)
    site[3].node.tree.search.release("p2:1")
    site.run(2)
    assert site.ancestors(site[3])[-2] is site[2]
    site.within(3, lambda: 1 in site[0].answers)
    assert names(site[0].answers[1].entries) == sorted(site.parents())


@pytest.mark.parametrize("restarts", [1, 60])
def test_a_peer_that_restarts_in_mid_wave_is_counted_at_most_once(site, restarts):
    """It answers under p1, and comes back under p2, which the wave is slow to reach."""
    site.lag["p0"] = 0.5
    site.stall(site.uplink(site[2]), 3)
    site.tell(site[0], inputs.Ask(1, TreeQuestion()))

    def restart():
        site.restart(site[3], join=(), parent="p2:1")

    for turn in range(restarts):
        site.at(site.now + 1.1 + turn * 0.3, restart)
    site.within(15, lambda: 1 in site[0].answers)
    others = ["p0", "p1", "p2", "p4", "p5", "p6"]
    assert names(site[0].answers[1].entries) == (sorted([*others, "p3"]) if restarts == 1 else others)
