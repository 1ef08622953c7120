import numpy as np
import pytest

from peerd.core import inputs
from peerd.core.news.board import PeerChanged
from peerd.core.news.messages import Subject, Told
from peerd.numerics.sources import Report
from tests.core.harness import Cluster, settings

DRIFT = Subject("drift")


def heard(host):
    return [(event.name, event.gone) for _, event in host.events if isinstance(event, PeerChanged)]


def posted(host):
    return {(each.subject.peer, each.subject.label, each.state) for each in host.node.board.postings.values()}


@pytest.mark.parametrize("dead", [[0], [1], [9]])
def test_every_peer_hears_once_who_left_and_who_is_back(dead):
    net = Cluster(10, fanout=2)
    net.settle()
    living = [host for index, host in enumerate(net.hosts) if index not in dead]
    net.kill(net.hosts[dead[0]])
    net.run(30)
    assert [heard(host) for host in living] == [[(f"p{dead[0]}", True)]] * 9
    net.add(settings(dead[0], join=("p5:1",)))
    net.run(30)
    assert [heard(host)[1:] for host in living] == [[(f"p{dead[0]}", False)]] * 9


def test_a_whole_branch_that_dies_is_named():
    net = Cluster(5, parents=[0, 1, 2, 0])
    net.settle()
    bystander = net.hosts[4]
    for host in net.hosts[1:4]:
        net.kill(host)
    net.run(10)
    assert heard(bystander) == [("p1", True), ("p2", True), ("p3", True)]


def test_a_broken_sensor_is_known_everywhere_with_no_baseline_and_then_costs_nothing():
    net = Cluster(6, fanout=2)
    net.tell(net.hosts[5], inputs.Points(np.zeros((0, 2)), None, [Report("boiler", True, "x1")] * 40))
    net.settle()
    newcomer = net.add(settings(6, join=("p0:1",)))
    net.settle()
    assert [posted(host) for host in net.hosts] == [{("p5", "boiler", "rejecting")}] * 7
    before = net.talk()
    net.run(600)
    assert net.talk() == before
    net.tell(net.hosts[5], inputs.Points(np.zeros((40, 2)), ["boiler"] * 40, []))
    net.settle()
    assert posted(newcomer) == set()


def test_each_address_has_one_sender_and_its_heir_knows_what_was_told():
    net = Cluster(1)
    for index, channels in enumerate([(1,), (1, 2), (2,), ()], 1):
        net.run(0.1)
        net.add(settings(index, join=("p0:1",), channels=channels))
    net.settle()

    def senders(channel):
        having = [host for host in net.hosts if channel in host.node.settings.channels]
        return [host.node.settings.name for host in having if host.node.board.channels.sends(channel)]

    assert (senders(1), senders(2)) == (["p1"], ["p2"])
    told, heir = Told(1, DRIFT, "drifting", 5.0, 1), net.hosts[2]
    net.tell(net.hosts[1], inputs.Notified([told]))
    net.run(1)
    net.kill(net.hosts[1])
    newcomer = net.add(settings(5, join=("p0:1",), channels=(1,)))
    net.run(5)
    assert heir.node.board.channels.sends(1) and not newcomer.node.board.channels.sends(1)
    assert heir.node.board.channels.told == newcomer.node.board.channels.told == {(1, DRIFT): told}
