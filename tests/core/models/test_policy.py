"""The root's decisions and a child's handovers, as tables."""

import math
from types import SimpleNamespace

import pytest

from peerd.core.models.handover import Move, handover
from peerd.core.models.messages import Install
from peerd.core.models.policy import Situation, decide, opinion
from peerd.core.settings import Settings

NEVER = math.inf


@pytest.mark.parametrize(
    ("situation", "decision"),
    [
        ({}, ("wait", None, 600)),
        ({"based_at": -500}, ("rebuild", "refresh", NEVER)),
        ({"points": 0, "drifted": True}, ("wait", None, NEVER)),
        ({"has_model": False}, ("wait", "first", 101)),
        ({"has_model": False, "pending_since": 99, "acted_at": 99}, ("rebuild", "first", NEVER)),
        ({"drifted": True}, ("rebuild", "drift", NEVER)),
        ({"drifted": True, "nudgeable": True}, ("nudge", "drift", NEVER)),
        ({"drifted": True, "nudgeable": True, "acted_at": 98}, ("wait", "drift", 103)),
        ({"drifted": True, "acted_at": 90, "futile": 2}, ("wait", "drift", 110)),
        ({"drifted": True, "root_since": 99.5}, ("wait", "drift", 100.5)),
        ({"drifted": True, "outdated": True, "resized": True}, ("rebuild", "drift", NEVER)),
        ({"outdated": True, "resized": True}, ("wait", "settings", 101)),
        ({"resized": True, "pending_since": 90}, ("rebuild", "size", NEVER)),
        ({"asked": {"review"}, "pending_since": 90}, ("rebuild", "review", NEVER)),
        ({"asked": {"review"}, "drifted": True, "nudgeable": True}, ("nudge", "drift", NEVER)),
        ({"asked": {"merge", "refresh"}, "points": 0}, ("rebuild", "merge", NEVER)),
        ({"asked": {"merge"}, "acted_at": 99}, ("wait", "merge", 104)),
        ({"asked": {"request", "merge"}, "acted_at": 100, "frozen": True}, ("rebuild", "request", NEVER)),
        ({"drifted": True, "resized": True, "frozen": True}, ("wait", None, NEVER)),
    ],
)
def test_what_the_root_does_at_100_seconds_with_a_tau_of_5(situation, decision):
    assert decide(Situation(now=100, **situation), Settings(fields=("x",), tau=5, refresh=600)) == decision


@pytest.mark.parametrize(
    ("cause", "points", "alert_lasted", "off", "told"),
    [
        (None, 9, None, False, "fitting"),
        (None, 0, None, False, "stale"),
        ("review", 9, None, False, "fitting"),
        ("size", 9, None, False, "alerting"),
        (None, 9, 0.5, False, "fitting"),
        (None, 9, 0.0, True, "alerting"),
        ("drift", 9, 3.0, False, "alerting"),
    ],
)
def test_what_the_root_tells_the_others(cause, points, alert_lasted, off, told):
    assert opinion(cause, points, alert_lasted, off) == told


def model(version, builder="a", peers=5):
    return SimpleNamespace(version=version, builder=builder, key=(version, builder), peers=peers)


@pytest.mark.parametrize(
    ("offer", "held", "move"),
    [
        ({"base": None}, None, Move.IDLE),
        ({"base": model(1)}, None, Move.ADOPT),
        ({"base": None}, model(4), Move.INSIST),
        ({"base": model(5)}, model(4), Move.ADOPT),
        ({"base": model(4)}, model(4), Move.RESUME),
        ({"base": model(2), "nudged": model(4)}, model(4), Move.REBASE),
        ({"base": model(3)}, model(4), Move.YIELD),
        ({"base": model(4, "b"), "holders": 9}, model(4), Move.YIELD),
        ({"base": model(9, "b"), "holders": 9}, model(4), Move.ADOPT),
        ({"base": model(9, "b"), "holders": 1}, model(4), Move.INSIST),
        ({"base": model(9, "a"), "holders": 1}, model(4), Move.ADOPT),
        ({"base": model(9, "b", peers=3), "holders": 3}, model(4), Move.INSIST),
        ({"base": model(9, "b")}, model(4), Move.ADOPT),
    ],
)
def test_what_a_subtree_of_three_does_with_an_offer(offer, held, move):
    assert handover(Install(1, **offer), held, held, 3) is move
