"""What users see of drift and of sites: answers as plain data, metrics and events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from peerd.core.drift.baseline import RINGS, Baseline
from peerd.core.drift.sites import Site, State
from peerd.core.drift.zone import Reading
from peerd.core.events import Event
from peerd.core.snapshot import Measure, timestamp

LEADING = 3  # Fields, clusters and sites in an event.
APART = 4.0  # A field stands apart with this many times the score of the first that is not among those.


class BaselineStatus(TypedDict):
    made_at: str
    points: int


class DriftStatus(TypedDict):
    drifting: bool | None
    since: str
    score: float | None
    limit: float | None
    novel_share: float | None
    points: int | None
    age_seconds: float | None  # Of the score.
    baseline: BaselineStatus


class ClusterShare(TypedDict):
    id: int
    share: float | None
    baseline_share: float


class FieldScore(TypedDict):
    name: str
    score: float


class Drift(DriftStatus):
    clusters: list[ClusterShare]
    fields: list[FieldScore]


class FieldOffset(TypedDict):
    name: str
    by: float


class SiteStatus(TypedDict):
    peer: str
    label: str | None
    state: State
    score: float
    novel_share: float | None
    points: int
    idle_seconds: float
    fields: list[FieldOffset]
    shares: dict[str, float]
    rejected: int
    rejected_by_field: dict[str, int]
    rejected_by_reason: dict[str, int]


@dataclass(frozen=True, slots=True)
class DriftView:
    baseline: Baseline
    drifting: bool | None
    since: float  # Wall time.
    reading: Reading | None  # The last measurement.
    age: float

    def status(self) -> DriftStatus:
        reading, cells = self.reading, self._cells()
        return DriftStatus(
            drifting=self.drifting,
            since=timestamp(self.since),
            score=reading.score if reading else None,
            limit=reading.limit if reading else None,
            novel_share=None if cells is None else _share(cells[:, -1].sum()),
            points=reading.points if reading else None,
            age_seconds=round(self.age, 3) if reading else None,
            baseline=baseline_status(self.baseline),
        )

    def details(self) -> Drift:
        """With the clusters whose shares have changed most, and the fields with the highest scores, first."""
        layout, reading, cells = self.baseline.layout, self.reading, self._cells()
        then = np.reshape(self.baseline.expected[: RINGS * len(layout.clusters)], (-1, RINGS)).sum(axis=1)
        now = then if cells is None else cells.sum(axis=1)
        clusters = [
            ClusterShare(
                id=layout.clusters[row].id,
                share=None if cells is None else _share(now[row]),
                baseline_share=_share(then[row]),
            )
            for row in np.argsort(-np.abs(now - then), kind="stable")
        ]
        scores = reading.scores[1:].tolist() if reading and reading.score is not None else []
        fields = [FieldScore(name=field.name, score=score) for field, score in zip(layout.fields, scores, strict=False)]
        return Drift(**self.status(), clusters=clusters, fields=sorted(fields, key=lambda field: -field["score"]))

    def measures(self) -> Iterator[Measure]:
        status = self.status()
        yield Measure("drift_known", "0 while drift cannot be judged.", self.drifting is not None)
        yield Measure("drifting", "1 while the data has drifted from the baseline.", self.drifting)
        yield Measure("drift_score", "The drift score at the last measurement.", status["score"])
        yield Measure("drift_limit", "The score above which the data counts as drifting.", status["limit"])
        yield Measure("drift_novel_share", "The share of points far from the baseline's.", status["novel_share"])
        yield Measure("drift_age_seconds", "Time since the score was measured.", status["age_seconds"])

    def _cells(self) -> Any:
        """The present share of each cluster's rings, if there are points."""
        if (reading := self.reading) is None or not reading.points:
            return None
        return reading.scorer.shares(reading.deviation)[: reading.scorer.features.cells].reshape(-1, RINGS)


@dataclass(frozen=True, slots=True)
class BaselineChanged(Event):
    baseline: Baseline | None

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        status = self.baseline and baseline_status(self.baseline)
        message = "the baseline was removed"
        if status:
            message = f"the baseline of {status['made_at']}, from {status['points']:,} points, is in force"
        return {"type": "baseline", "message": message, "baseline": status}


@dataclass(frozen=True, slots=True)
class DriftChanged(Event):
    view: DriftView
    sites: tuple[Site, ...]

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        drift = self.view.details()
        lists = {"fields": drift["fields"][:LEADING], "clusters": drift["clusters"][:LEADING]}
        message = "drift cannot be judged"
        if drift["drifting"] is not None:
            verb = "is" if drift["drifting"] else "is not"
            message = f"the data {verb} drifting: its score is {drift['score']:.3g}, and the limit {drift['limit']:.3g}"
        if drift["drifting"]:
            message += self._cause(drift)
        if self.sites:
            message += f"; {site_name(self.sites[0].peer, self.sites[0].label)} stands out most"
        return {"type": "drift", "message": message, **drift, **lists, "sites": list(map(site_status, self.sites))}

    def _cause(self, drift: Drift) -> str:
        """Among a vector's many fields one always leads, so it is named only if it stands apart from the others."""
        baseline, fields = self.view.baseline, drift["fields"]
        apart = baseline.layout.binned or fields[0]["score"] > APART * fields[LEADING]["score"]
        if apart and fields[0]["score"] > (drift["limit"] or 0):
            return f"; field {fields[0]['name']!r} has changed most"
        usual = sum(baseline.expected[RINGS - 1 : RINGS * len(baseline.layout.clusters) : RINGS])
        return f"; {drift['novel_share']:.1%} of the points are novel, against {usual:.1%} in the baseline"

    @property
    def alarming(self) -> bool:
        return bool(self.view.drifting)


@dataclass(frozen=True, slots=True)
class SiteChanged(Event):
    site: Site

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        """`field` is the one that is furthest off, or most often rejected."""
        site, field, by = self.site, None, None
        name = site_name(site.peer, site.label)
        message = f"{name} is {site.state}"
        if site.state == "unusual" and site.look.fields:
            field, by = site.look.fields[0]
            message += f": field {field!r} is off by {by:+.3g}"
        elif site.state == "rejecting":
            message = f"{name} has its records rejected"
            if field := max(site.rejected_by_field, key=site.rejected_by_field.__getitem__, default=None):
                message += f", most for field {field!r}"
        return {"type": "site", "message": message, **site_status(site), "field": field, "by": by}

    @property
    def alarming(self) -> bool:
        return self.site.state != "usual"


def baseline_status(baseline: Baseline) -> BaselineStatus:
    return BaselineStatus(made_at=timestamp(baseline.made_at), points=baseline.points)


def site_status(site: Site) -> SiteStatus:
    look = site.look
    return SiteStatus(
        peer=site.peer,
        label=site.label,
        state=site.state,
        score=site.score,
        novel_share=None if look.novel_share is None else _share(look.novel_share),
        points=look.points,
        idle_seconds=round(site.idle_seconds, 3),
        fields=[FieldOffset(name=name, by=by) for name, by in look.fields],
        shares={str(cluster): _share(share) for cluster, share in look.shares},
        rejected=site.rejected,
        rejected_by_field=site.rejected_by_field,
        rejected_by_reason=site.rejected_by_reason or {},
    )


def site_name(peer: str, label: str | None) -> str:
    return f"peer {peer!r}" if label is None else f"site {label!r} at peer {peer!r}"


def _share(share: float) -> float:
    return round(min(max(float(share), 0.0), 1.0), 6)
