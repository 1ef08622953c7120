"""The best of a rival's runs. Messages and bytes are judged apart, so a rival never trades one for the other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from peerd.sim.figures import ModelFigures
from peerd.sim.meter import Account

Progress = Callable[[str, float], None]  # What is under way, and the share of it that is done.


def silent(label: str, share: float) -> None:
    pass


class Outdone(Exception):
    """A run has already sent more messages and more bytes than the best."""


@dataclass(frozen=True)
class Entry:
    settings: dict[str, Any]
    figures: ModelFigures
    wire_bytes: int = 0  # Of a timer, over all links, without what keeps them open.

    def summary(self, monitor: str) -> dict[str, Any]:
        return {"settings": self.settings, **self.figures.summary(monitor)}


@dataclass
class Best:
    monitor: str
    entries: list[Entry] = field(default_factory=list)
    qualified: bool = True  # False if no run kept to the conditions on error, and the entry is one that failed.

    @property
    def fewest_messages(self) -> Entry:
        return min(self.entries, key=lambda entry: entry.figures.traffic.messages)

    @property
    def fewest_bytes(self) -> Entry:
        return min(self.entries, key=lambda entry: entry.figures.traffic.bytes)

    def outdoes(self, account: Account) -> bool:
        return bool(self.entries) and (
            account.messages.total() >= self.fewest_messages.figures.traffic.messages
            and account.bytes.total() >= self.fewest_bytes.figures.traffic.bytes
        )

    def summary(self) -> dict[str, Any]:
        """The run with the fewest messages, but the bytes of the run with the fewest bytes; then both in full."""
        quietest, lightest = self.fewest_messages.summary(self.monitor), self.fewest_bytes.summary(self.monitor)
        return {
            **{key: value for key, value in quietest.items() if key not in ("settings", "kinds")},
            **{key: lightest[key] for key in ("bytes", "bytes_with_heartbeats")},
            "qualified": self.qualified,
            "fewest_messages": quietest,
            "fewest_bytes": lightest,
        }
