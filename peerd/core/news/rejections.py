"""Which of this peer's sites have their records rejected. It needs no baseline, and looks at no point."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from peerd import limits
from peerd.core.drift.sites import Look, Site, State
from peerd.core.drift.view import SiteChanged
from peerd.core.drift.watch import is_rejecting
from peerd.core.local import Local
from peerd.numerics.sources import REGULAR_RECORDS, Report


@dataclass(slots=True)
class _Counts:
    """Since the last verdict on a site."""

    accepted_before: int
    rejected: Counter[str | None] = field(default_factory=Counter)  # By field.


class Rejections:
    def __init__(self, local: Local) -> None:
        self._context, self._window = local.context, local.window
        self.sites: dict[str | None, Site] = {}  # Those that are rejecting.
        self.counts: dict[str | None, _Counts] = {}  # A site has one from a rejection until it is found usual.

    def note(self, reports: Iterable[Report]) -> None:
        """Call it before the points that came with these records enter the window."""
        for report, count in Counter(each for each in reports if each.rejected).items():
            source = self._window.sources.get(report.label)
            if source and source.accepted + source.rejected < REGULAR_RECORDS and source.rejected > count:
                continue  # It is on its way to being a site, and must not be held against its peer.
            label = source.label if source and source.accepted + source.rejected >= REGULAR_RECORDS else None
            if label in self.counts or len(self.counts) < limits.MAX_POSTINGS:
                self.counts.setdefault(label, _Counts(self._accepted(label))).rejected[report.field] += count

    def forget(self) -> None:
        self.sites, self.counts = {}, {}

    def judge(self) -> None:
        for label, counts in list(self.counts.items()):
            accepted, rejected = self._accepted(label) - counts.accepted_before, counts.rejected.total()
            if is_rejecting(accepted, rejected):
                self.counts[label] = _Counts(self._accepted(label))
                if label not in self.sites:
                    self.sites[label] = self._announce(label, "rejecting", counts)
            elif accepted >= REGULAR_RECORDS:
                del self.counts[label]
                if self.sites.pop(label, None):
                    self._announce(label, "usual", counts)

    def _accepted(self, label: str | None) -> int:
        source = self._window.sources.get(label) if label else None
        return source.accepted if source else self._window.end

    def _announce(self, label: str | None, state: State, counts: _Counts) -> Site:
        by_field = {name: count for name, count in counts.rejected.items() if name}
        site = Site(self._context.settings.name, label, state, Look(), 0.0, counts.rejected.total(), by_field)
        self._context.effects.append(SiteChanged(site))
        return site
