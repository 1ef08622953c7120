"""Which failures to link are news. Each is told once, however often it is retried."""

import time

from peerd import limits
from peerd.core.events import Refused

INCIDENT_SECONDS = 300.0  # A refusal that comes back after so long is news again.
UNREACHABLE_SECONDS = 5.0  # Peers that are started together begin to listen within this time of each other.
LATEST = 3


class Unreachable(Refused):
    """Nothing answers at an address. That is news only once it has lasted."""


class Refusals:
    def __init__(self) -> None:
        self._seen: dict[Refused, float] = {}  # When each was last seen, the latest last.
        # By address: the latest failure, and when the first was.
        self._unreached: dict[str, tuple[Refused, float]] = {}

    def note(self, event: Refused) -> bool:
        """True if it is news."""
        now = time.monotonic()
        if isinstance(event, Unreachable):
            _, first = self._unreached.get(event.peer, (event, now))
            self._unreached[event.peer] = event, first
            if now - first < UNREACHABLE_SECONDS:
                return False
        while self._seen and now - self._seen[oldest := next(iter(self._seen))] > INCIDENT_SECONDS:
            del self._seen[oldest]
        known = self._seen.pop(event, None) is not None
        if len(self._seen) >= limits.REFUSALS_IN_MIND:
            return False
        self._seen[event] = now
        return not known

    def linked(self) -> None:
        """A neighbour has come, so what was out of reach gets its time afresh."""
        self._unreached.clear()

    def latest(self) -> list[Refused]:
        """A few recent ones, news or not."""
        since = time.monotonic() - INCIDENT_SECONDS
        recent = (event for event, seen in (*self._unreached.values(), *self._seen.items()) if seen > since)
        return list(dict.fromkeys(recent))[-LATEST:]
