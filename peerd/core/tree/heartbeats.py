"""When each end of a link in the tree must speak, and when it gives the other end up.

With a fixed heartbeat each end speaks once an interval, and three missed intervals close the link.

With `auto`, a dead neighbour is found when there is something to tell it: news travels with a `Probe`, which must be
answered at once. Heartbeats are then needed only to keep the connection open and to find a death that nothing else
shows, so they can be rare. The child sets their pace from its window. Most are the parent's, and go unanswered.
"""

import math

from peerd import limits
from peerd.wire.messages import Pace

FRESH_SHARE = 0.1  # The parent speaks once in the time in which this share of the child's window turns over.
CHILD_BEATS = 4  # A silent child harms only itself, so it may stay silent for this many of its parent's intervals.
PACE_STEP = 1.4  # A smaller change in the pace of the data is not worth a message.
LEAD_SECONDS = 0.5  # The child speaks this much early, so that its parent's answer takes the place of a heartbeat.
# A neighbour that owes a wave its reply is probed again after this much silence. Each `Busy` from a slow link must come
# sooner, or probes would pile up behind the frame that it is receiving.
RECHECK_SECONDS = 3.0
ROUND_TRIPS = 3  # An answer may take this many round trips, besides the fixed wait.
YOUNG = Pace(limits.SHORTEST_HEARTBEAT, limits.SHORTEST_HEARTBEAT)


def steady_pace(window: int, rate: float) -> Pace:
    """The pace that a link settles at when its child gets `rate` points a second.

    >>> steady_pace(2000, 10), steady_pace(2000, 0)
    (Pace(parent=20, child=80), Pace(parent=240, child=960))
    """
    fresh = min(FRESH_SHARE * window / rate if rate else math.inf, limits.LONGEST_HEARTBEAT)
    parent = max(round(fresh), limits.SHORTEST_HEARTBEAT)
    return Pace(parent, CHILD_BEATS * parent)


def next_pace(pace: Pace, steady: Pace) -> Pace:
    """One step from `pace` towards `steady`. The intervals at most double, as in Trickle (RFC 6206).

    >>> next_pace(Pace(16, 16), Pace(20, 80)), next_pace(Pace(20, 80), Pace(23, 92)), next_pace(Pace(20, 80), YOUNG)
    (Pace(parent=20, child=32), Pace(parent=20, child=80), Pace(parent=2, child=2))
    """
    settled = pace.child == CHILD_BEATS * pace.parent
    if settled and steady.parent < limits.LONGEST_HEARTBEAT and 1 / PACE_STEP < steady.parent / pace.parent < PACE_STEP:
        return pace
    child = min(2 * pace.child, steady.child)
    return Pace(min(child, steady.parent), child)


class FixedHeartbeat:
    def __init__(self, interval: float, heard: float, spoke: float) -> None:
        self.interval = interval
        self.heard = heard
        self.spoke = spoke

    @property
    def timeout(self) -> float:
        """How long it takes to notice that the other end has died."""
        return limits.MISSED_HEARTBEATS * self.interval

    @property
    def speak_at(self) -> float:
        return self.spoke + self.interval

    @property
    def give_up_at(self) -> float:
        return self.heard + self.timeout

    def overdue(self, now: float) -> bool:
        """Whether the other end has probably died, though it is too early to close the link."""
        return now >= self.heard + self.timeout / 2

    def hear(self, now: float) -> None:
        self.heard = now


class AutoHeartbeat:
    def __init__(self, is_child: bool, round_trip: float, now: float) -> None:
        self.is_child = is_child
        self.pace = YOUNG
        self.heard = self.spoke = now
        self.probed = -math.inf  # When this end last sent a probe.
        self.replies_owed = 0  # By the other end.
        self.suspected = False  # Another peer has lost the other end, and this end awaits its answer.
        self._round_trip = round_trip
        self._answer_by = math.inf
        self._timed_from: float | None = None  # When a probe left whose answer will show the round trip.

    @property
    def timeout(self) -> float:
        """How long an answer may take."""
        return limits.ANSWER_SECONDS + ROUND_TRIPS * self._round_trip

    @property
    def interval(self) -> float:
        """The longest that this end stays silent."""
        return self.pace.child - LEAD_SECONDS if self.is_child else self.pace.parent

    @property
    def speak_at(self) -> float:
        return self.spoke + self.interval

    @property
    def give_up_at(self) -> float:
        theirs = self.pace.parent if self.is_child else self.pace.child
        return min(self.heard + theirs + self.timeout, self._answer_by)

    @property
    def waiting(self) -> bool:
        return self._answer_by < math.inf

    @property
    def recheck_at(self) -> float:
        """The other end may die after it has answered the probe that came with a request, and before it replies."""
        return self.heard + RECHECK_SECONDS + self._round_trip if self.replies_owed and not self.waiting else math.inf

    def overdue(self, now: float) -> bool:
        return self.suspected or now >= self.give_up_at - self.timeout / 2

    def hear(self, now: float) -> None:
        if self._timed_from is not None:
            # The first estimate is the time that the link took to make, which a busy machine inflates. It falls only
            # by steps, because a message that crosses a probe looks like a very quick answer.
            self._round_trip = min(max(now - self._timed_from, self._round_trip / 4), self._round_trip)
        self.heard, self.suspected, self._answer_by, self._timed_from = now, False, math.inf, None

    def probe(self, now: float, suspected: bool) -> None:
        if not self.waiting and now > max(self.heard, self.probed) + 2 * self._round_trip:
            self._timed_from = now
        wait = limits.SUSPECT_SECONDS if suspected else limits.ANSWER_SECONDS
        self._answer_by = min(self._answer_by, now + wait + ROUND_TRIPS * self._round_trip)
        self.probed, self.suspected = now, self.suspected or suspected
