"""The lemmas and claims of Wolff, Bhaduri and Kargupta, "Local L2 Thresholding Based Data Mining", a test each."""

import numpy as np
import pytest

from peerd.wire.messages import Direction, Report
from tests.core.harness import Cluster, blobs, distances, grid, mean_error

THRESHOLD = 2
TREES = {
    "random": lambda rng, peers: [rng.integers(index + 1) for index in range(peers - 1)],
    "line": lambda rng, peers: list(range(peers - 1)),
    "star": lambda rng, peers: [0] * (peers - 1),
}


def average(vector):
    return vector[:-1] / vector[-1]


def thresholding(seed, peers, dim, distance, tree="random", spread=3.0, **options):
    """A silent network whose true mean is `distance` from the reference, with a threshold of 1."""
    rng = np.random.default_rng(seed)
    options = {"k": 0, "dim": dim, "threshold": 1.0, "window": 30, "epsilon": 1e6, "refresh": 0, **options}
    net = Cluster(peers, seed, lambda: rng.uniform(0.1, 0.4), TREES[tree](rng, peers), **options)
    place(net, rng, distance, spread)
    return net, rng


def place(net, rng, distance, spread=3.0, empty=()):
    dim = net.hosts[0].node.window.dim
    data = rng.normal(0, spread / np.sqrt(dim), (len(net.hosts), 1, dim)) + rng.normal(0, 1, (len(net.hosts), 30, dim))
    fed = [index for index in range(len(net.hosts)) if index not in empty]
    heading = rng.normal(size=dim)
    data += distance * heading / np.linalg.norm(heading) - data[fed].mean(axis=(0, 1))
    for index in fed:
        net.at(net.now + rng.random(), net.feed, net.hosts[index], data[index])
    net.settle(quiet=10, limit=3000)


def rules(net):
    return [host.node.monitors[THRESHOLD].rule for host in net.hosts]


def flags(net):
    return {view.threshold.exceeded for view in net.views()}


def quiet_state(net):
    """The average of every agreement and every withheld vector that has weight, and of each peer's own window."""
    vectors = [
        vector[0]
        for rule in rules(net)
        for ledger in rule.ledgers.values()
        for vector in (ledger.sent + ledger.received, rule.knowledge - ledger.sent - ledger.received)
    ]
    sites = [host.node.window.unordered().mean(axis=0) for host in net.hosts]
    return np.array([average(vector) for vector in vectors if vector[-1] > 1e-6]), np.array(sites)


@pytest.mark.parametrize("seed", range(10))
def test_lemma_2_1_agreements_and_withheld_vectors_in_the_ball_put_the_average_there(seed):
    net, _ = thresholding(seed, 10, 3, 0.7)
    averages, sites = quiet_state(net)
    assert np.linalg.norm(sites, axis=1).max() > 1
    assert np.linalg.norm(averages, axis=1).max() <= 1 + 1e-9
    assert flags(net) == {False}


@pytest.mark.parametrize("seed", range(10))
def test_lemma_2_2_the_same_holds_on_the_far_side_of_a_plane(seed):
    net, _ = thresholding(seed, 10, 1, 1.3)
    averages, sites = quiet_state(net)
    side = np.sign(sites.mean())
    assert (side * sites).min() < 1
    assert (side * averages).min() >= 1 - 1e-9
    assert flags(net) == {True}


@pytest.mark.parametrize("seed", range(5))
def test_lemma_2_3_and_corollary_2_1_all_settle_in_one_half_space_which_holds_the_average(seed):
    net, _ = thresholding(seed, 10, 2, 2.0, tau=1e6)
    chosen = set()
    for rule in rules(net):
        agreements = [average((ledger.sent + ledger.received)[0]) for ledger in rule.ledgers.values()]
        chosen.add(int(((rule._directions[0] @ np.transpose(agreements)).max(axis=1) > 1).argmax()))
    [first] = chosen
    assert rules(net)[0]._directions[0, first] @ net.points().mean(axis=0) > 1


@pytest.mark.parametrize("seed", [*range(60), 136, 285, 488, 504])
def test_algorithm_3_1_falls_silent_with_every_flag_right(seed):
    rng = np.random.default_rng(seed)
    peers, dim, tree = int(rng.integers(2, 14)), int(rng.choice([1, 2, 3, 8, 64])), rng.choice(list(TREES))
    net, rng = thresholding(seed, peers, dim, 0.0, tree, alpha=float(rng.choice([0.1, 0.5, 0.9, 1.0])))
    assert flags(net) == {False}
    for distance in rng.choice([0.3, 0.9, 0.999, 1.001, 1.1, 5.0], 3):
        place(net, rng, distance)
        assert flags(net) == {distance > 1}


@pytest.mark.parametrize("seed", range(8))
def test_peers_without_data_carry_the_answer_between_those_with(seed):
    rng = np.random.default_rng(seed)
    net = Cluster(6, seed, 0.2, TREES["line"](rng, 6), k=0, threshold=1.0, window=30, epsilon=1e6)
    net.settle()
    assert flags(net) == {None}
    for distance in (0.8, 1.2, 0.5):
        place(net, rng, distance, empty=range(1, 5))
        assert flags(net) == {distance > 1}


def test_reports_that_always_cross_still_end():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        net = Cluster(2, seed, 0.5, [0], k=0, threshold=1.0, window=1, epsilon=1e6)
        for _ in range(4):
            net.fill(lambda _, count, rng=rng: rng.normal(0, 1.5, (count, 2)))
            net.settle(quiet=10, limit=1000)
            assert flags(net) == {np.linalg.norm(net.points().mean(axis=0)) > 1}


def test_a_report_gives_agreement_and_withheld_vector_the_average_of_the_knowledge():
    net = Cluster(2, parents=[0], k=0, threshold=1.0, window=30, alpha=0.3)
    net.feed(net.hosts[0], np.full((30, 2), [-0.9, 0.0]))
    net.settle()
    net.feed(net.hosts[1], np.full((30, 2), [1.2, 0.3]))
    rule = rules(net)[1]
    [ledger] = rule.ledgers.values()
    knowledge, agreement = rule.knowledge[0], (ledger.sent + ledger.received)[0]
    assert (ledger.sent[0, -1], knowledge[-1]) == (9, 39)
    assert average(agreement) == pytest.approx(average(knowledge))
    assert average(knowledge - agreement) == pytest.approx(average(knowledge))


def test_between_ball_and_half_spaces_peers_flood_and_learn_the_exact_average():
    net, _ = thresholding(0, 8, 3, 1.5, tau=1e6)
    for rule in rules(net):
        assert average(rule.knowledge[0]) == pytest.approx(net.points().mean(axis=0), abs=1e-12)


def count_reports(net, rng, heading, rounds=40):
    sent = []
    net.on_send = lambda host, send, size: sent.append(send.message)
    for _ in range(rounds):
        for host in net.hosts:
            net.feed(host, heading + rng.normal(0, 0.3, (1, len(heading))))
        net.run(0.5)
    return sum(isinstance(message, Report) and message.monitor == THRESHOLD for message in sent), sent


def test_a_learned_direction_ends_flooding_in_many_dimensions():
    costs = []
    for tau in (1.0, 1e6):
        rng, heading = np.random.default_rng(0), np.full(16, 1.0)
        net = Cluster(8, k=0, dim=16, threshold=1.0, window=30, epsilon=1e6, tau=tau, fanout=2)
        net.fill(lambda _, count, rng=rng, heading=heading: heading + rng.normal(0, 0.3, (count, 16)))
        _, sent = count_reports(net, rng, heading, 10)
        assert any(isinstance(message, Direction) for message in sent) == (tau == 1)
        costs.append(count_reports(net, rng, heading)[0])
    assert costs[0] == 0
    assert costs[1] > 400


def test_the_algorithm_is_local_so_a_peers_cost_does_not_grow_with_the_network():
    costs = []
    for peers in (20, 160):
        net, _ = thresholding(0, peers, 2, 0.0, spread=0.7)
        costs.append(net.sent["Report"] / peers)
    assert costs[1] < 1.5 * costs[0]


def test_the_leaky_bucket_spaces_reports_on_each_link():
    net, rng = thresholding(0, 5, 3, 1.5, "star", tau=1e6, bucket=2.0)
    times = {}
    net.on_send = lambda host, send, size: (
        isinstance(send.message, Report) and times.setdefault(send.link, []).append(net.now)
    )
    for _ in range(100):
        net.fill(lambda _, count: rng.normal(5, 1, (1, 3)))
        net.run(0.3)
    assert len(times) == 8
    assert min(np.diff(each).min() for each in times.values()) == pytest.approx(2.0, abs=1e-4)


def test_a_peer_that_fails_takes_its_data_out_of_the_answer():
    net = Cluster(4, parents=[0, 1, 1], k=0, threshold=1.0, window=30)
    net.fill(lambda index, count: np.full((count, 2), 9.0 if index == 3 else 0.1))
    net.settle()
    assert flags(net) == {True}
    net.kill(net.hosts[3])
    net.settle()
    assert flags(net) == {False}


def test_the_flag_changes_only_once_the_alert_has_held_for_tau():
    net = Cluster(3, k=0, threshold=1.0, reference=(10.0, 10.0), scale=(2.0, 2.0), window=30, tau=5.0)
    for value, seconds, expected in [(11, 2, False), (13, 4.5, False), (11, 6, False), (13, 5.5, True)]:
        net.fill(lambda _, count, value=value: np.full((count, 2), float(value)))
        net.run(seconds)
        assert flags(net) == {expected}


def test_the_flag_is_exact_on_float32_points_too():
    net = Cluster(1, k=0, threshold=0.999995, reference=(1000.00001, 0.0), window=100_000)
    net.fill(lambda _, count: np.full((count, 2), [1001, 0], np.float32))
    net.settle()
    assert flags(net) == {False}


PAPER = {"rule": "symmetric", "fit": "each", "refine": 0, "epsilon": 1.0, "window": 200}


def test_algorithm_4_1_keeps_the_mean_within_epsilon_at_two_rebuilds_an_epoch_or_fewer():
    rng = np.random.default_rng(0)
    net = Cluster(10, delay=0.05, k=0, fanout=3, **PAPER)
    for epoch in range(5):
        net.fill(lambda _, count, epoch=epoch: rng.normal(3 * epoch, 2, (count, 2)))
        net.settle()
        assert mean_error(net.points(), net.model("mean")) <= 1
    assert 5 <= net.model("mean").version <= 10


@pytest.mark.parametrize("sample", [12, 1000])
def test_algorithm_5_1_resamples_until_every_centroid_is_within_epsilon_of_its_points(sample):
    rng = np.random.default_rng(0)
    net = Cluster(10, delay=0.05, k=2, fanout=3, sample=sample, **PAPER)
    for moved in (0, 4, 8, 12):
        net.fill(lambda _, count, moved=moved: blobs(rng, grid(2) + np.array([[0, 0], [0, moved]]), count, 2.0))
        net.settle(limit=1000)
        points, centers = net.points(), net.model().centers
        labels = distances(points, centers).argmin(axis=1)
        assert all(np.linalg.norm(points[labels == j].mean(axis=0) - centers[j]) <= 1 for j in range(2))
    assert (net.model().version > 4) == (sample == 12)
