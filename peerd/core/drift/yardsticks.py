"""How far a site stands out: from the baseline, or with none from the other sites."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.core.drift.baseline import RINGS, SITE_PERIODS, Layout, Level
from peerd.core.drift.score import Scorer
from peerd.core.drift.sites import Look
from peerd.core.drift.stacks import Stack, Summary
from peerd.core.drift.zone import Reading
from peerd.model import Model
from peerd.numerics import Floats, Indices
from peerd.numerics.assign import Centroids

# A site is unusual once this share of its points is novel, and so much more over the root of their number, since a
# healthy site has hours that are far more novel than its days. The bar never goes over the last share.
NOVEL_BAR, FEW_POINTS_MARGIN, HIGHEST_NOVEL_BAR = 0.6, 3.6, 0.95
# For the same reason, those points must lie beyond the outer ring by this many widths of the rings over their number.
FEW_POINTS_WIDTHS = 40.0
MIX_SHARE = 0.02  # This is added to every divisor of a site's score, since a healthy site may fill one small cell.
MIX_HEADROOM, LEAST_MIX_BAR = 3.0, 0.15  # A site is unusual at this many times the baseline's worst, or at this score.
UNKNOWN_MIX_BAR = 2 / MIX_SHARE  # No site reaches it, so its mix of cells only ranks it.
MOST_WEIGHT = 0.6  # The flag speaks for a site with more than this share of the network's points.
# A site is unusual once three quarters of a field's values lie beyond its usual range by this many times that range.
RANGE_BAR = 0.6
NORMAL_RANGE = 2.05  # Spreads on each side of the mean, which hold as much of a wide point's field as the inner bins.
DEVIATIONS = 4.0  # Of sampling noise, which a site's score leaves out.
LEADING_FIELDS = 3


class Yardstick(Protocol):
    work: int  # For each point.

    def looks(self, sites: Stack) -> list[Look]: ...


class Ranges:
    """Each field's usual range, which holds all but 2% of the baseline's values at each end."""

    def __init__(self, layout: Layout, approved: Sequence[Level] = ()) -> None:
        means, spreads = np.array([(field.mean, field.spread) for field in layout.fields]).T
        self._low, self._high = means - NORMAL_RANGE * spreads, means + NORMAL_RANGE * spreads
        if layout.binned:
            self._low, self._high = np.array([(field.edges[0], field.edges[-1]) for field in layout.fields]).T
        self._bar, self._approved = RANGE_BAR * np.maximum(self._high - self._low, spreads), approved

    def beyond(self, lower: Floats, upper: Floats) -> Floats:
        """How far, in bars, the values between these two lie from the usual range and from every approved level."""
        gaps: Floats = np.maximum(lower - self._high, self._low - upper)
        for level in self._approved:
            field = level.field
            gaps[:, field] = gaps[:, field].clip(
                max=np.maximum(lower[:, field] - level.high, level.low - upper[:, field])
            )
        gaps /= self._bar
        return gaps.clip(0, math.sqrt(limits.MAX_LENGTH) / 2)

    def levels(self, medians: Floats) -> Iterator[Level]:
        """Those of a baseline's sites, with these medians, that a small change would make unusual."""
        for above, far in ((True, medians > self._high + self._bar / 2), (False, medians < self._low - self._bar / 2)):
            for field in np.flatnonzero(far.any(axis=0)).tolist():
                values = medians[far[:, field], field]
                yield Level(field, above, float(values.min()), float(values.max()))


class AgainstBaseline:
    """A site stands out by novel points, by a mix of cells or by a field's level that no site of the baseline had."""

    def __init__(self, scorer: Scorer, reading: Reading | None = None) -> None:
        """`reading` is the last of the whole network."""
        features, layout, sites = scorer.features, scorer.baseline.layout, scorer.baseline.sites
        self._features, self._sites, self._reading, self.work = features, sites, reading, 2 * features.work
        self._expected = scorer.expected[: features.cells]
        self._centers = np.array([cluster.center for cluster in layout.clusters])
        self._names = [field.name for field in layout.fields]
        inner, _, outer = np.array([cluster.rings for cluster in layout.clusters]).T
        self._outer, self._width = outer * (sites.stretch if sites else 1), outer - inner
        self._ranges = Ranges(layout, sites.levels if sites else ())

    def looks(self, sites: Stack) -> list[Look]:
        features, count, summary = self._features, sites.size, sites.summary()
        cells, distances = sites.located(features.locate)
        novel_beyond = self._outer + FEW_POINTS_WIDTHS / count * self._width
        shares, is_novel = shares_of(cells, features.cells), distances > novel_beyond[cells // RINGS]
        novelty, beyond = self._novelty(is_novel.mean(axis=1), count), self._ranges.beyond(summary.lower, summary.upper)
        level = beyond.max(axis=1)
        scores = np.maximum(np.maximum(novelty, level) ** 2, self._mix_scores(shares, count, sites.labelled))

        causes = offsets = summary.means - features.means
        if novelty.any():
            # The cause is then what parts the novel points from their centroids, and not a room's usual light.
            causes = np.where(novelty[:, None] > 0, self._residuals(sites, summary, cells, is_novel), offsets)
        causes = np.where(level[:, None] >= 1, beyond, causes / features.spreads)
        rings = shares.reshape(len(shares), -1, RINGS)
        fields, by_id = _furthest(self._names, offsets, causes), _by_id(features.ids, rings.sum(axis=2))
        columns = scores.tolist(), rings[:, :, -1].sum(axis=1).tolist(), fields, by_id
        return [Look(count, *each) for each in zip(*columns, strict=True)]

    def _residuals(self, sites: Stack, summary: Summary, cells: Indices, chosen: NDArray[np.bool_]) -> Floats:
        """For each site, the sum of the chosen points' offsets from their centroids."""
        sums, clusters = np.empty_like(summary.means), cells[:, sites.sample] // RINGS
        for fields, values in sites.by_fields():
            trimmed = values.clip(summary.least[:, None, fields], summary.most[:, None, fields])
            sums[:, fields] = np.einsum(
                "sp,spf->sf", chosen[:, sites.sample], trimmed - self._centers[clusters, fields]
            )
        return sums

    def _novelty(self, novel: Floats, count: int) -> Floats:
        """It is 0 for a share of novel points that chance explains, and 1 at the bar."""
        usual = float(self._expected[RINGS - 1 :: RINGS].sum())
        by_chance = usual + DEVIATIONS * math.sqrt(usual * max(1 - usual, 0) / count)
        bar = min(NOVEL_BAR + FEW_POINTS_MARGIN / math.sqrt(count), HIGHEST_NOVEL_BAR)
        novelty: Floats = (novel - by_chance).clip(min=0) / max(bar - by_chance, 0.1)
        return novelty

    def _mix_scores(self, shares: Floats, count: int, labelled: bool) -> Floats:
        sites, reading, (mixed, noise) = self._sites, self._reading, mix(shares, self._expected, count)
        # Labels differ more than the peers that pool them, so a baseline without labels says nothing of their mix.
        if sites and (sites.labelled or not labelled):
            worst = float(np.interp(count, SITE_PERIODS, sites.scores))
            return mixed / (max(MIX_HEADROOM * worst, LEAST_MIX_BAR) + noise)
        scores = mixed / (UNKNOWN_MIX_BAR + noise)
        if reading is None or reading.score is None or count > MOST_WEIGHT * reading.points:
            return scores
        # However sites differ, none can have more points in a cell than the whole network should.
        return scores.clip(min=reading.scorer.surplus(shares * count / reading.points) / reading.limit)


class Moments(NamedTuple):
    points: int
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, sites: Stack) -> "Moments":
        """Of all these sites together."""
        summary = sites.summary()
        return cls.pooled(np.full(len(sites.rows), sites.size), summary.means, summary.variances)

    @classmethod
    def pooled(cls, points: Indices, means: Floats, variances: Floats) -> "Moments":
        mean = means[0] + np.average(means - means[0], axis=0, weights=points)
        return cls(int(points.sum()), mean, np.average(variances + (means - mean) ** 2, axis=0, weights=points))


class AgainstOthers:
    """With no baseline, a site stands out by its means. The live model absorbs a fault, so it gives only shares."""

    def __init__(self, everyone: Moments, names: Sequence[str], model: Model | None) -> None:
        self._everyone, self._names, self._model = everyone, names, model
        self._centroids = Centroids(model.centers, scale=model.scale) if model else None
        self.work = (len(names) + 4) * (48 + (len(model.ids) if model else 0))

    def looks(self, sites: Stack) -> list[Look]:
        summary, count, everyone, model = sites.summary(), sites.size, self._everyone, self._model
        means, others, dim = summary.means, everyone.points - count, len(self._names)
        # Points may have come since everyone's moments were taken, so a sliver of others is taken for none.
        ratio = count / others if others > count / 100 else -1
        offsets = (means - everyone.means) * (1 + ratio)
        # The others' variance is everyone's, less this site's own and that which lies between the two.
        own_part = summary.variances + (means - everyone.means) * offsets
        variances = (1 + ratio) * everyone.variances - ratio * own_part
        deviations = offsets / np.sqrt(
            np.maximum(variances, everyone.variances / 100).clip(1e-60 + (1e-9 * means) ** 2)
        )
        scores = (((deviations**2).sum(axis=1) - dim / count) / DEVIATIONS**2).clip(0, limits.MAX_LENGTH).tolist()
        fields = _furthest(self._names, offsets, deviations)
        if model is None or self._centroids is None:
            return [Look(count, score, None, furthest) for score, furthest in zip(scores, fields, strict=True)]
        nearest, distances = sites.located(self._centroids.nearest)
        novel = (distances > (model.reach or np.inf)).mean(axis=1).tolist()
        shares = _by_id(model.ids, shares_of(nearest, len(model.ids)))
        return [Look(count, *each) for each in zip(scores, novel, fields, shares, strict=True)]


def shares_of(cells: Indices, kinds: int) -> Floats:
    """For each row, the share of its entries that are 0, 1, and so on."""
    counts = np.bincount((cells + kinds * np.arange(len(cells))[:, None]).ravel(), minlength=kinds * len(cells))
    shares: Floats = counts.reshape(-1, kinds) / cells.shape[1]
    return shares


def mix(shares: Floats, expected: Floats, points: float) -> tuple[Floats, float]:
    """How far each site's shares of the cells are from the expected, and how much of that chance may yet explain."""
    weights = expected / (expected + MIX_SHARE)
    excess = ((shares - expected) ** 2 / (expected + MIX_SHARE)).sum(axis=1) - weights.sum() / points
    return excess.clip(min=0), 2 * DEVIATIONS * math.sqrt(2 * weights @ weights) / points


def _furthest(names: Sequence[str], offsets: Floats, deviations: Floats) -> list[tuple[tuple[str, float], ...]]:
    order = np.argsort(-np.abs(deviations), axis=1, kind="stable")[:, :LEADING_FIELDS]
    rows = zip(order.tolist(), np.take_along_axis(offsets, order, axis=1).tolist(), strict=True)
    return [tuple([(names[field], by) for field, by in zip(*row, strict=True) if by]) for row in rows]


def _by_id(ids: Sequence[int], shares: Floats) -> list[tuple[tuple[int, float], ...]]:
    ordered, rows = sorted(ids), shares[:, np.argsort(ids)].tolist()
    return [tuple([pair for pair in zip(ordered, row, strict=True) if pair[1]]) for row in rows]
