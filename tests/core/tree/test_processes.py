from tests.fleet import Fleet
from tests.peers import wait_for


def test_real_peers_with_a_key_outlive_a_killed_root_and_a_frozen_one(tmp_path):
    with Fleet(tmp_path, 4, k=0, fanout=2, heartbeat="500ms", tau="100ms") as fleet:
        for index in range(4):
            fleet.start(index, tier=index)
        for index, peer in fleet.peers.items():
            peer.send([[100.0 if index == 0 else 1.0, 0.0]] * 10)
        assert fleet.root() == 0

        fleet.stop(0)
        assert fleet.root() == 1
        wait_for(lambda: all(peer.status()["mean"]["center"] == [1.0, 0.0] for peer in fleet.peers.values()))
        with fleet.frozen(1):
            assert fleet.root() == 2
        assert fleet.root() == 1
