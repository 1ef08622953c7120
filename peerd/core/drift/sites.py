"""A peer's sites, and how far each stands out. A site is a label with enough points, or else the rest of the window."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Annotated, Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.drift.baseline import RINGS, Baseline
from peerd.core.drift.features import Features
from peerd.model import Count, Length, Model
from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.scales import scaled
from peerd.numerics.sources import REGULAR_RECORDS
from peerd.numerics.window import Window
from peerd.wire.messages import Number, Part, Text

# A site is unusual once this share of its points is novel, and so much more over the root of their number, since a
# healthy site has hours that are far more novel than its days. The bar never goes over the last share.
NOVEL_BAR, SHORT_SPELL, HIGHEST_NOVEL_BAR = 0.6, 3.0, 0.9
MIX_SHARE = 0.02  # This is added to every divisor of a site's score, since a healthy site may fill one small cell.
MIX_HEADROOM, LEAST_MIX_BAR = 3.0, 0.15  # A site is unusual at this many times the baseline's worst, or at this score.
UNKNOWN_MIX_BAR = 2 / MIX_SHARE  # No site reaches it, so its mix of cells only ranks it.
DEVIATIONS = 4.0  # Of sampling noise, which a site's score leaves out.
TRIMMED = 0.02  # Of a site's values at each end, so that a spike is not taken for the field that is off.
MEAN_POINTS = 4000  # These give a mean to a sixtieth of the field's spread.
LEADING_FIELDS = 3

State = Literal["unusual", "rejecting", "silent", "gone", "usual"]
STATES: tuple[State, ...] = "unusual", "rejecting", "silent", "gone", "usual"  # In the order in which they are listed.
Label = Annotated[str, Meta(max_length=limits.MAX_LABEL_CHARS)]


class Look(Part, frozen=True):
    """What a site's points show. A score of 1 is unusual."""

    points: Count = 0
    score: Length = 0.0
    novel_share: Length | None = None
    fields: tuple[tuple[Text, Number], ...] = ()  # Those furthest off, and by how much in the user's units.
    shares: tuple[tuple[Count, Length], ...] = ()  # By cluster id.


class Site(Part, frozen=True):
    peer: Text
    label: Label | None
    state: State
    look: Look
    idle_seconds: Length
    rejected: Count
    rejected_by_field: dict[Text, Count]
    rejected_by_reason: dict[Text, Count] | None = None

    @property
    def score(self) -> float:
        """A site that sends nothing usable scores just enough to be listed after those whose points are unusual."""
        return self.look.score if self.state in ("unusual", "usual") else 1.0


def leading(sites: Iterable[Site], top: int) -> tuple[Site, ...]:
    ranked = sorted(sites, key=lambda site: (-site.score, STATES.index(site.state), site.peer, site.label or ""))
    return tuple(ranked[:top])


class Labelled:
    """A copy of a window, oldest first, for a job to part into sites."""

    def __init__(self, window: Window) -> None:
        spans = window.spans(window.start, window.end)
        self.start = window.start
        self.points: Rows = np.concatenate([window.ring[span] for span in spans])
        self.codes = np.concatenate([window.sources.codes[span] for span in spans])
        self._sources = list(window.sources.by_code)

    def label(self, code: int) -> str | None:
        source = self._sources[code]
        return source.label if source else None

    def sites(self, known: Collection[str | None] = ()) -> Iterator[tuple[str | None, Indices]]:
        """Each site's label and rows. A label that is `known` to be a site stays one as its points dwindle."""
        sizes = np.bincount(self.codes, minlength=1)
        is_site = sizes >= REGULAR_RECORDS
        if known:
            is_site |= [self.label(code) in known for code in range(len(sizes))]
        codes = np.where(is_site[self.codes], self.codes, 0)
        order = codes.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ():
            yield self.label(codes[rows[0]]), rows


class Yardstick(Protocol):
    work: int  # For each point.

    def look(self, points: Rows, labelled: bool) -> Look: ...


class AgainstBaseline:
    """A site stands out by its novel points, or by a mix of cells that no site of the baseline had."""

    def __init__(self, features: Features, baseline: Baseline) -> None:
        self._features, self._sites, self.work = features, baseline.sites, 2 * features.work
        self._expected = np.array(baseline.expected[: features.cells])
        self._centers = np.array([cluster.center for cluster in baseline.layout.clusters])
        self._names = [field.name for field in baseline.layout.fields]

    def look(self, points: Rows, labelled: bool) -> Look:
        features, sites, count = self._features, self._sites, len(points)
        cells = features.locate(points)[0]
        shares, is_novel = np.bincount(cells, minlength=features.cells) / count, cells % RINGS == RINGS - 1
        novel, usual = float(is_novel.mean()), float(self._expected[RINGS - 1 :: RINGS].sum())
        novel_bar = min(NOVEL_BAR + SHORT_SPELL / math.sqrt(count), HIGHEST_NOVEL_BAR)
        novelty = max(novel - usual - DEVIATIONS * math.sqrt(usual / count), 0) / max(novel_bar - usual, 0.1)
        # Labels differ more than the peers that pool them, so a baseline without labels says nothing of their mix.
        comparable = sites and (sites.labelled or not labelled)
        mix_bar = max(MIX_HEADROOM * sites.score, LEAST_MIX_BAR) if sites and comparable else UNKNOWN_MIX_BAR
        mixed, noise = mix(shares, self._expected, count)
        offsets = cause = trimmed(points).mean(axis=0) - features.means
        if novelty:  # The cause is then what parts the novel points from their centroids, and not a room's usual light.
            cause = trimmed(points[is_novel] - self._centers[cells[is_novel] // RINGS]).mean(axis=0)
        return Look(
            points=count,
            score=max(novelty**2, mixed / (mix_bar + noise)),
            novel_share=novel,
            fields=_furthest(self._names, offsets, cause / features.spreads),
            shares=_by_id(features.ids, shares.reshape(-1, RINGS).sum(axis=1)),
        )


class Moments(NamedTuple):
    points: int
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, points: Rows) -> "Moments":
        values = trimmed(points)
        return cls(len(points), values.mean(axis=0), values.var(axis=0))

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        points, means, variances = map(np.array, zip(*parts, strict=True))
        mean = means[0] + np.average(means - means[0], axis=0, weights=points)
        return cls(int(points.sum()), mean, np.average(variances + (means - mean) ** 2, axis=0, weights=points))


class AgainstOthers:
    """With no baseline, a site stands out by its means. The live model absorbs a fault, so it gives only shares."""

    def __init__(self, everyone: Moments, names: Sequence[str], model: Model | None) -> None:
        self._everyone, self._names, self._model = everyone, names, model
        self._centroids = Centroids(model.centers) if model else None
        self.work = (len(names) + 4) * (48 + (len(model.ids) if model else 0))

    def look(self, points: Rows, labelled: bool) -> Look:
        own, everyone, model = Moments.of(points), self._everyone, self._model
        others = everyone.points - own.points
        # Points may have come since everyone's moments were taken, so a sliver of others is taken for none.
        ratio = own.points / others if others > own.points / 100 else -1
        offsets = (own.means - everyone.means) * (1 + ratio)
        # The others' variance is everyone's, less this site's own and that which lies between the two.
        own_part = own.variances + (own.means - everyone.means) * offsets
        variances = (1 + ratio) * everyone.variances - ratio * own_part
        deviations = offsets / np.sqrt(
            np.maximum(variances, everyone.variances / 100).clip(1e-60 + (1e-9 * own.means) ** 2)
        )
        score = min(max(deviations @ deviations - len(offsets) / own.points, 0) / DEVIATIONS**2, limits.MAX_LENGTH)
        score, fields = float(score), _furthest(self._names, offsets, deviations)
        if model is None or self._centroids is None:
            return Look(own.points, score, None, fields)
        nearest, distances = self._centroids.nearest(scaled(points, model.scale))
        shares = _by_id(model.ids, np.bincount(nearest, minlength=len(model.ids)) / own.points)
        return Look(own.points, score, float(np.mean(distances > (model.reach or np.inf))), fields, shares)


def mix(shares: Floats, expected: Floats, points: float) -> tuple[float, float]:
    """How far a site's shares of the cells are from the expected, and how much of that chance may yet explain."""
    weights = expected / (expected + MIX_SHARE)
    excess = ((shares - expected) ** 2 / (expected + MIX_SHARE)).sum() - weights.sum() / points
    return max(float(excess), 0.0), 2 * DEVIATIONS * math.sqrt(2 * weights @ weights) / points


def trimmed(points: Rows) -> Floats:
    """Each field's values in order, with the most extreme drawn in. A large site's come from an even sample."""
    if len(points) > MEAN_POINTS:
        points = points[np.linspace(0, len(points) - 1, MEAN_POINTS).astype(int)]
    values, cut = np.sort(points, axis=0).astype(float, copy=False), int(TRIMMED * len(points))
    return values.clip(values[cut], values[-1 - cut])


def _furthest(names: Sequence[str], offsets: Floats, deviations: Floats) -> tuple[tuple[str, float], ...]:
    order = np.argsort(-np.abs(deviations), kind="stable")[:LEADING_FIELDS]
    return tuple((names[field], float(offsets[field])) for field in order if offsets[field])


def _by_id(ids: Sequence[int], shares: Floats) -> tuple[tuple[int, float], ...]:
    return tuple((each, share) for each, share in sorted(zip(ids, shares.tolist(), strict=True)) if share)
