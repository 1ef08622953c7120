"""A peer judges its own sites, which costs no traffic: are their points unusual, rejected, or no longer coming?"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core.drift.sites import Labelled, Look, Site, State, leading
from peerd.core.drift.stacks import stacked
from peerd.core.drift.view import SiteChanged
from peerd.core.drift.yardsticks import Yardstick
from peerd.core.local import Local
from peerd.core.models.runner import Job, Procedure, Run
from peerd.numerics.sources import REGULAR_RECORDS, Source

RECOVERED = 0.5  # The score under which an unusual site is usual again.
# A label is silent once the others have sent this many times its usual, and its longest, run of points without it...
SILENT_SPACINGS, SILENT_GAPS = 30, 3
SILENT_INTERVALS = 10  # ...and this many of its usual intervals have passed, in case those points were one backlog.
REJECTIONS, REJECTED_SHARE = 10, 0.2  # A site is rejecting at so many of its latest records, and this share of them.
FORGOTTEN_WINDOWS = 30  # A site that is gone is listed until the window has turned over this many times.
LOOKS = 64  # At most, in each turnover of the window.
WORK_PER_SECOND = 2e7  # Arithmetic steps. Looks are spaced so that they take a few hundredths of a core.
SITE_WORK = 1000  # What a site costs apart from its points.
SITES_IN_A_TURN = 1000  # Judging so many holds the event loop for some 10 ms.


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
    pause: float = 0.0  # The shortest step that `heard` has taken, which for a site that sends batches is their period.
    silent_at: float | None = None  # When it had last been heard, as it was found silent.
    state: State = "usual"


class SiteWatch:
    def __init__(self, local: Local, yardstick: Yardstick, announces: bool) -> None:
        """Without `announces` it raises no event, which suits a single look."""
        self._local, self._context, self._window = local, local.context, local.window
        self._yardstick, self._announces = yardstick, announces
        self._tracked: dict[str | None, _Tracked] = {}
        self._sites: dict[str | None, Site] = {}  # At the last look, the most unusual first.
        self._troubled: list[str | None] = []  # Those that were not usual.
        self._judged_at = -math.inf
        self._looked: tuple[int, int] | None = None  # The window's state then.
        self._rested = -math.inf  # The earliest time for the next look. It is infinite during one.
        self._again = math.inf  # When a site will be silent if nothing comes.
        self._served: list[Callable[[], None]] = []  # By the look that is under way.
        self._waiting: list[Callable[[], None]] = []  # For the next.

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
        sites = islice(self._sites.values(), top)
        return tuple(replace(site, idle_seconds=site.idle_seconds + since) for site in sites)

    def of_note(self, labels: Iterable[str | None]) -> list[Site]:
        """As of the last look: the sites that are not usual, and those with these labels."""
        return [self._sites[label] for label in dict.fromkeys([*self._troubled, *labels]) if label in self._sites]

    def judge_by(self, yardstick: Yardstick) -> None:
        """The sites keep their states, so that an event tells of each that is usual under a new baseline."""
        self._yardstick, self._looked = yardstick, None

    def look(self, done: Callable[[], None]) -> None:
        """Calls `done` after a look that begins now or later. All who ask during one look share the next."""
        self._waiting.append(done)
        self._serve()

    def _serve(self) -> None:
        if self._waiting and not self._served:
            self._served, self._waiting, self._rested = self._waiting, [], math.inf
            self._context.when_free(len(self._window) * self._window.dim, self._begin)

    def _begin(self) -> None:
        Run(self._context, None, self._look(), self._answer)

    def _answer(self) -> None:
        served, self._served = self._served, []
        for done in served:
            done()
        self._serve()

    def _look(self) -> Procedure[None]:
        window, yardstick, before = Labelled(self._window), self._yardstick, self._tracked
        end, sources = window.start + len(window.points), len(self._window.sources)
        work = len(window.points) * yardstick.work + SITE_WORK * len(before) + 200 * sources
        self._looked = self._mark()
        seen: dict[str | None, Seen] = yield Job(work, partial(_see, window, yardstick, before))
        del window

        self._again, self._tracked, judged_at, sites = math.inf, {}, self._context.now, []
        for number, (label, source) in enumerate(self._sources(seen, before), 1):
            sites.append(self._judge(label, source, before.get(label), seen.get(label), end))
            if number % SITES_IN_A_TURN == 0:
                yield Job(math.inf, lambda: None, "sums")  # The event loop gets a turn.
        if None in before and before[None].state != "usual" and not (sites and sites[-1].label is None):
            self._announce(Site(self._context.settings.name, None, "usual", Look(), 0.0, 0, {}))
        self._sites, self._troubled = yield Job(SITE_WORK * len(sites), partial(_ranked, sites), "sums")
        self._judged_at = judged_at
        self._rested = self._context.now + max(self._context.settings.patience, work / WORK_PER_SECOND)

    def _mark(self) -> tuple[int, int]:
        return self._window.start + self._window.end, self._window.sources.rejections

    def _judge(self, label: str | None, source: Source, site: _Tracked | None, seen: Seen | None, end: int) -> Site:
        first = source.last_heard, source.accepted + source.rejected
        site = site or _Tracked(first, Seen(Look(), end, math.inf, math.inf))
        site.seen = seen or site.seen._replace(look=Look())
        state, idle = self._state(site, source, end - site.seen.last), max(self._context.now - source.last_heard, 0.0)
        rejected = source.rejected, dict(source.rejected_by_field or {}), dict(source.rejected_by_reason or {})
        judged = Site(self._context.settings.name, label, state, site.seen.look, idle, *rejected)
        if state != site.state:
            site.state = state
            self._announce(judged)
        if state != "gone" or end - site.seen.last <= FORGOTTEN_WINDOWS * self._window.capacity:
            self._tracked[label] = site
        return judged

    def _sources(
        self, seen: dict[str | None, Seen], known: Collection[str | None]
    ) -> Iterator[tuple[str | None, Source]]:
        """Every site: those with points, those that had some, and those that have lately sent only bad records."""
        sources, named = self._window.sources, False
        rejecting = [each for each in sources.by_code if each and each.rejected]
        lately = (each for each in rejecting if each.last_heard >= self._judged_at)
        labels = dict.fromkeys([*known, *seen, *(each.label for each in lately if each.rejected >= REGULAR_RECORDS)])
        for label in filter(None, labels):
            if source := sources.get(label):
                named = True
                yield label, source
        rest = self._rest([each for each in rejecting if each.label not in labels])
        # Beside its labels, a peer is no site for the few points of one that is new.
        enough = None in seen and seen[None].look.points >= REGULAR_RECORDS
        if enough or rest.rejected >= REJECTIONS or (None in labels and not named):
            yield None, rest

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
        bad = is_rejecting(0 if stopped else accepted, rejected)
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


def is_rejecting(accepted: int, rejected: int) -> bool:
    """From a site's latest records."""
    return rejected >= max(REJECTIONS, REJECTED_SHARE * (accepted + rejected))


def _see(window: Labelled, yardstick: Yardstick, known: Collection[str | None]) -> dict[str | None, Seen]:
    seen: dict[str | None, Seen] = {}
    for labels, sites in stacked(window.points, window.sites(known)):
        looks, rows, gaps = yardstick.looks(sites), sites.rows, np.diff(sites.rows)
        spacings = gaps.mean(axis=1) if gaps.size else np.ones(len(rows))
        # A label that has not taken turns with the others may be one of several files that are sent one after another.
        takes_turns = (gaps > 1).sum(axis=1) >= 2
        patience = np.maximum(SILENT_SPACINGS * spacings, SILENT_GAPS * gaps.max(axis=1, initial=0))
        columns = window.start + rows[:, -1] + 1, spacings, np.where(takes_turns, patience, math.inf)
        seen.update(zip(labels, map(Seen, looks, *(each.tolist() for each in columns)), strict=True))
    return seen


def _ranked(sites: list[Site]) -> tuple[dict[str | None, Site], list[str | None]]:
    ranked = leading(sites, len(sites))
    return {site.label: site for site in ranked}, [site.label for site in ranked if site.state != "usual"]
