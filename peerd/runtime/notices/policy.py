"""Which changes are worth a notice now. It compares the states that hold with those that an address was last told.

Nothing here reads a clock or sends anything.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from peerd.core.news.messages import Posting, Subject, Told

FREE_STREAK = 4  # Notices of one subject that need no pause: two incidents, each with its end.
LEAST_PAUSE, LONGEST_PAUSE, PAUSE_GROWTH = 15.0, 3600.0, 4  # Between further ones, in seconds.
CALM_SECONDS = 3 * LONGEST_PAUSE  # With no notice for this long, a subject has stopped flapping.
SITE_BURST = 6  # Notices of sites that need no pause. After those, one a pause tells of all that are due.
GATHER_SECONDS = 1.0  # Sites that fail together are seen to within about this long.


class Change(NamedTuple):
    posting: Posting
    last: Told | None

    def told(self, channel: int, wall: float) -> Told:
        last = self.last
        streak = last.streak + 1 if last and wall - last.at < CALM_SECONDS else 1
        return Told(
            channel, self.posting.subject, self.posting.state, max(wall, last.at + 1e-3) if last else wall, streak
        )


def key(cluster: str, changes: Iterable[Change]) -> str:
    """Made only of what all peers know alike, so that two senders give one notice the same key.

    The notice before it sets an incident apart from earlier ones. If none is remembered, the day that it began does.
    """
    parts = sorted(repr((now.subject, now.state, last.at if last else now.since // 86400)) for now, last in changes)
    return hashlib.sha256(repr((cluster, parts)).encode()).hexdigest()[:20]


class Policy:
    def __init__(self, after: float) -> None:
        self._after, self._pause = after, max(after, LEAST_PAUSE)
        self._seen: dict[Subject, tuple[Posting, float]] = {}  # With when each began, by this peer's clock.
        self._spent = -float("inf")  # When the notices of sites so far would have ended, at one a pause.

    def watch(self, postings: Iterable[Posting], now: float) -> None:
        """The states that hold. A subject that is left out is unknown, which is neither trouble nor its end."""
        before, self._seen = self._seen, {}
        for posting in postings:
            old, began = before.get(posting.subject, (None, now))
            same = old and (old.state, old.since) == (posting.state, posting.since)
            # A site that goes from one trouble to another has been in trouble all along.
            shifted = old and old.state != posting.state and "usual" not in (old.state, posting.state)
            self._seen[posting.subject] = posting, began if same or shifted else now

    def take_due(self, told: Callable[[Subject], Told | None], now: float, wall: float) -> list[list[Change]]:
        """The changes for each notice. Sites in the same state share one."""
        notices, waited = [], 0.0
        sites: dict[tuple[str, str], list[Change]] = {}
        for subject, (posting, began) in self._seen.items():
            last = told(subject)
            if posting.state == (last.state if last else "usual") or now - began < self._after:
                continue
            if last and 0 <= wall - last.at < self._rest(last.streak):
                continue
            if subject.kind in ("drift", "threshold"):
                notices.append([Change(posting, last)])
            else:
                sites.setdefault((subject.kind, posting.state), []).append(Change(posting, last))
                waited = max(waited, now - began - self._after)
        if waited >= GATHER_SECONDS and self._spent <= now + (SITE_BURST - 1) * self._pause:
            self._spent = max(self._spent, now) + len(sites) * self._pause
            notices += sites.values()
        return notices

    def _rest(self, streak: int) -> float:
        if streak < FREE_STREAK:
            return 0.0
        return float(min(self._pause * PAUSE_GROWTH ** min(streak - FREE_STREAK, 8), LONGEST_PAUSE))
