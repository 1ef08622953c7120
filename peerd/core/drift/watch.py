"""A peer judges its own sites, which costs no traffic: are their points unusual, rejected, or no longer coming?"""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core.drift.sites import Labelled, Look, Site, State, Yardstick, leading
from peerd.core.drift.view import SiteChanged
from peerd.core.local import Local
from peerd.numerics import Indices
from peerd.numerics.sources import REGULAR_RECORDS, Source

RECOVERED = 0.5  # The score under which an unusual site is usual again.
# A label is silent once the others have sent this many times its usual, and its longest, run of points without it...
SILENT_SPACINGS, SILENT_GAPS = 30, 3
SILENT_INTERVALS = 10  # ...and this many of its usual intervals have passed, in case those points were one backlog.
REJECTIONS, REJECTED_SHARE = 10, 0.2  # A site is rejecting at so many of its latest records, and this share of them.
FORGOTTEN_WINDOWS = 30  # A site that is gone is listed until the window has turned over this many times.
LOOKS = 64  # At most, in each turnover of the window.
WORK_PER_SECOND = 2e7  # Arithmetic steps. Looks are spaced so that they take a few hundredths of a core.


class Seen(NamedTuple):
    look: Look
    last: int  # The position after its latest point.
    spacing: float  # Positions from one of its points to the next, on average.
    patience: float  # Positions without a point of it that make it silent.


@dataclass(slots=True)
class _Tracked:
    first: tuple[float, int]  # When it had been heard, and its records, as tracking began.
    seen: Seen
    accepted: int = 0  # These two are the counts at the last verdict on its rejections.
    rejected: int = 0
    rejecting: bool = False
    heard: float | None = None  # When it had last been heard, at the last look.
    pause: float = 0.0  # The least time by which that has moved on, which is its period if it sends in batches.
    silent_at: float | None = None  # When it had last been heard, as it was found silent.
    state: State = "usual"


class SiteWatch:
    def __init__(self, local: Local, yardstick: Yardstick, announces: bool) -> None:
        """Without `announces` it raises no event, which suits a single look."""
        self._local, self._context, self._window = local, local.context, local.window
        self._yardstick, self._announces = yardstick, announces
        self._tracked: dict[str | None, _Tracked] = {}
        self._sites: tuple[Site, ...] = ()  # At the last look, the most unusual first.
        self._judged_at = -math.inf
        self._looked: tuple[int, int] | None = None  # The window's state then.
        self._rested = -math.inf
        self._again = math.inf  # When a site will be silent if nothing comes.

    @property
    def due(self) -> float:
        """A look waits for a rejection, for enough new points, or for a pause after a few."""
        mark, looked, due = self._mark(), self._looked, self._again
        if looked is None or mark[1] != looked[1] or LOOKS * (mark[0] - looked[0]) >= 2 * len(self._window):
            return self._rested
        if mark != looked:
            due = min(due, self._local.pulse.paused_at(self._context.settings.patience))
        return max(self._rested, due)

    def latest(self, top: int) -> tuple[Site, ...]:
        since = self._context.now - self._judged_at
        return tuple(replace(site, idle_seconds=site.idle_seconds + since) for site in self._sites[:top])

    def judge_by(self, yardstick: Yardstick) -> None:
        """The sites keep their states, so that an event tells of each that is usual under a new baseline."""
        self._yardstick, self._looked = yardstick, None

    def look(self, done: Callable[[], None]) -> None:
        window, known, yardstick = Labelled(self._window), set(self._tracked), self._yardstick
        work = len(window.points) * yardstick.work + 1000 * len(known) + 200 * len(self._window.sources)
        self._looked, self._rested = self._mark(), math.inf

        def run() -> dict[str | None, Seen]:
            return {
                label: _seen(yardstick.look(window.points[rows], label is not None), rows, window.start)
                for label, rows in window.sites(known)
            }

        def judge(seen: dict[str | None, Seen]) -> None:
            self._judge(seen, window.start + len(window.points))
            self._rested = self._context.now + max(self._context.settings.patience, work / WORK_PER_SECOND)
            done()

        self._context.compute(work, run, judge, "search")

    def _mark(self) -> tuple[int, int]:
        return self._window.start + self._window.end, self._window.sources.rejections

    def _judge(self, seen: dict[str | None, Seen], end: int) -> None:
        now, name, before = self._context.now, self._context.settings.name, self._tracked
        self._again, self._tracked, sites = math.inf, {}, []
        for label, source in self._sources(seen, before):
            first, unseen = (
                (source.last_heard, source.accepted + source.rejected),
                Seen(Look(), end, math.inf, math.inf),
            )
            site = before.pop(label, None) or _Tracked(first, unseen)
            site.seen = seen.get(label) or site.seen._replace(look=Look())
            state = self._state(site, source, end - site.seen.last)
            idle, by_field = max(now - source.last_heard, 0.0), dict(source.rejected_by_field or {})
            by_reason = dict(source.rejected_by_reason or {})
            sites.append(Site(name, label, state, site.seen.look, idle, source.rejected, by_field, by_reason))
            if state != site.state:
                site.state = state
                self._announce(sites[-1])
            if state != "gone" or end - site.seen.last <= FORGOTTEN_WINDOWS * self._window.capacity:
                self._tracked[label] = site
        if None in before and before[None].state != "usual":
            self._announce(Site(name, None, "usual", Look(), 0.0, 0, {}))
        self._sites, self._judged_at = leading(sites, len(sites)), now

    def _sources(self, seen: dict[str | None, Seen], known: Collection[str | None]) -> list[tuple[str | None, Source]]:
        """Every site: those with points, those that had some, and those that have lately sent only bad records."""
        sources = self._window.sources
        rejecting = [each for each in sources.by_code if each and each.rejected]
        lately = (each for each in rejecting if each.last_heard >= self._judged_at)
        labels = {*known, *seen, *(each.label for each in lately if each.rejected >= REGULAR_RECORDS)}
        named = [(label, source) for label in sorted(filter(None, labels)) if (source := sources.get(label))]
        rest = self._rest([each for each in rejecting if each.label not in labels])
        # Beside its labels, a peer is no site for the few points of one that is new.
        enough = None in seen and seen[None].look.points >= REGULAR_RECORDS
        is_site = enough or rest.rejected >= REJECTIONS or (None in labels and not named)
        return [*named, *[(None, rest)] * is_site]

    def _announce(self, site: Site) -> None:
        if self._announces:
            self._context.effects.append(SiteChanged(site))

    def _rest(self, rare: list[Source]) -> Source:
        """The peer as a source: its records with no label or a rare one."""
        parts = [self._window.sources.unlabelled, *rare]
        by_field: Counter[str] = Counter()
        by_reason: Counter[str] = Counter()
        for part in parts:
            by_field.update(part.rejected_by_field)
            by_reason.update(part.rejected_by_reason)
        reasons = dict(by_reason.most_common(limits.MAX_REASONS))
        heard = max(self._local.pulse.last, *(part.last_heard for part in parts))
        return Source("", heard, self._window.end, sum(part.rejected for part in parts), by_field, reasons)

    def _state(self, site: _Tracked, source: Source, missed: int) -> State:
        """`missed` is the number of points that have come since the site's last."""
        accepted, rejected, look = source.accepted - site.accepted, source.rejected - site.rejected, site.seen.look
        # A long run of good records may have ended in the bad ones.
        stopped = bool(source.label) and missed > REJECTIONS / 2 * site.seen.spacing
        bad = rejected >= REJECTIONS and (stopped or rejected >= REJECTED_SHARE * (accepted + rejected))
        if bad or accepted >= REGULAR_RECORDS:
            site.accepted, site.rejected, site.rejecting = source.accepted, source.rejected, bad
        if site.silent_at == source.last_heard or self._has_fallen_silent(site, source, missed):
            site.silent_at = source.last_heard
            left = not look.points and (missed >= 2 * len(self._window) or site.state == "gone")
            return "gone" if left and site.state in ("silent", "gone") else "silent"
        if site.rejecting:
            return "rejecting"
        bar = RECOVERED if site.state == "unusual" else 1
        return "unusual" if look.score >= bar and look.points >= REGULAR_RECORDS else "usual"

    def _has_fallen_silent(self, site: _Tracked, source: Source, missed: int) -> bool:
        pulse, (began, records) = self._local.pulse, site.first
        if site.heard is not None and (pause := source.last_heard - site.heard):
            site.pause = min(site.pause or pause, pause)
        site.heard = source.last_heard
        due = pulse.idle_at + max(source.last_heard - pulse.last, 0)
        if not site.rejecting and source.label and (missed > site.seen.patience or not site.seen.look.points):
            interval = (source.last_heard - began) / max(source.accepted + source.rejected - records, 1)
            wait = max(SILENT_INTERVALS * interval, 2 * site.pause, self._context.settings.tau)
            due = min(due, source.last_heard + wait)
        elif site.rejecting and pulse.last - source.last_heard > pulse.idle_at - pulse.last:
            due = pulse.last
        if self._context.now < due:
            self._again = min(self._again, due)
        return self._context.now >= due


def _seen(look: Look, rows: Indices, start: int) -> Seen:
    gaps = np.diff(rows)
    spacing = float(gaps.mean()) if len(gaps) else 1.0
    # A label that has not taken turns with the others may be one of several files that are sent one after another.
    takes_turns = (gaps > 1).sum() >= 2
    patience = max(SILENT_SPACINGS * spacing, SILENT_GAPS * gaps.max()) if takes_turns else math.inf
    return Seen(look, start + int(rows[-1]) + 1, spacing, patience)
