"""Making a baseline, in steps that suit files and a network alike.

A sample of the points shapes the layout. All the others are then counted, so that the baseline's shares are those that
new points will have. They are counted in blocks of time, which show how far the data varies by itself.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from peerd.core.drift import baseline
from peerd.core.drift.baseline import Baseline, Cluster, Field, Layout, Level, SiteVariation, Variation
from peerd.core.drift.features import CLIP, Features
from peerd.core.drift.score import LEAST_POINTS, Deviations
from peerd.core.drift.stacks import Name, Stack, stacked
from peerd.core.drift.yardsticks import Ranges, mix, shares_of
from peerd.errors import InputError
from peerd.limits import MAX_COUNT, MIN_SCALE
from peerd.model import Count, Model, Parameters, inherit_ids
from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.kmeans import Problem
from peerd.numerics.sampling import Cells
from peerd.numerics.scales import as_scale, divisors_of, scaled, spreads, standardize
from peerd.points.schema import are_unnamed
from peerd.wire.arrays import Array
from peerd.wire.messages import Part

SAMPLE_ROWS, SAMPLE_VALUES, SAMPLE_SHARE = 8192, 1 << 20, 0.25  # The sample is the least that these allow.
CLUSTER_ROWS = 25  # Of the sample, for each cluster.
RING_QUANTILES = 0.5, 0.9, 0.98
BIN_QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98
BLOCKS = 128
SITE_POINTS = 15  # Fewer do not show what a site is like. The sample leaves about 22 of the smallest site's.
MOST_PERIODS = 2048  # Of one stack of sites, whose medians are taken.
WILD_BARS = 4.0  # A short period this far beyond a field's usual range is a fault, and approves no level.
MOST_STRETCH = 2.0  # A site of the baseline that lies further out than this is wild, and sets no standard for others.
# Wide, unnamed points whose halves differ by this score are stored by class, as a training set is, and not by time.
# Embeddings sorted by topic score 1.4 or more, and one cycle in which each topic's share goes from 0 to double 0.35.
SORTED = 0.7
PERIODS = 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64  # In blocks.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Counts(Part, frozen=True):
    """What is measured on the points outside the sample."""

    blocks: Array  # The sums of the features in each block of time.
    beyond: Array  # The points at or beyond each of the layout's distances.
    sites: Count
    variation: SiteVariation | None  # None without sites.

    @classmethod
    def joined(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(
            np.sum([part.blocks for part in parts], axis=0, dtype=float),
            np.sum([part.beyond for part in parts], axis=0, dtype=float),
            min(sum(part.sites for part in parts), MAX_COUNT),
            _widest([part.variation for part in parts if part.variation]),
        )


def check_enough(points: int) -> None:
    if points < LEAST_POINTS:
        raise InputError(f"a baseline needs at least {LEAST_POINTS} points, and there are {points}")


def sample_share(points: int, dim: int) -> float:
    return min(SAMPLE_SHARE, min(SAMPLE_ROWS, SAMPLE_VALUES // dim) / points)


def sampled(first: int, count: int, share: float) -> NDArray[np.bool_]:
    """Which of a stream's points, from position `first` on, are in the sample. No fixed stride favours one device."""
    return np.arange(first, first + count) * _GOLDEN % 1 < share


def lay_out(
    sample: Floats,
    fields: Sequence[str],
    parameters: Parameters,
    scale: Floats | None,
    live: Model | None,
    rng: np.random.Generator,
) -> Layout:
    """The clusters start from those of the `live` model, and keep their ids."""
    if parameters.standardize:
        scale = as_scale(standardize(sample))
    points, divisors = np.asarray(scaled(sample, scale), float), divisors_of(scale, len(fields))
    k = max(min(parameters.k or Parameters().k, baseline.MOST_CLUSTERS, len(points) // CLUSTER_ROWS), 1)
    problem = Problem(Cells.of(points), k, rng, math.floor(parameters.outliers * len(points)))
    live = live and live.rescaled(scale)
    centers = problem.descend(live.centers) if live and len(live.ids) == k else problem.search()
    ids, _ = inherit_ids(live, centers, live.next_id if live else 0)

    nearest, distances = Centroids(centers).nearest(points)
    sizes = np.bincount(nearest, minlength=len(centers))
    # A point has pulled its own centroid towards itself. This is how far it would lie had it not.
    distances *= (sizes / np.maximum(sizes - 1, 1))[nearest]
    # Points that are all alike get rings just wide enough for rounding.
    least = 1e-6 * float(np.median(distances) or np.abs(centers).max())
    clusters = []
    for row, center in enumerate(centers * divisors):
        inner, middle, outer = np.quantile(distances[nearest == row] if sizes[row] else 0, RING_QUANTILES) + least
        clusters.append(Cluster(ids[row], tuple(center.tolist()), (float(inner), float(middle), float(outer))))

    binned = len(fields) <= baseline.MOST_BINNED_FIELDS
    columns = zip(fields, divisors.tolist(), spreads(sample).tolist(), sample.T, strict=True)
    return Layout(tuple(clusters), tuple(_field(*each, binned) for each in columns), _ladder(distances + least))


def sample_cells(layout: Layout, sample: Floats) -> tuple[float, ...]:
    """Each cell's share of the sample."""
    return tuple((Features(layout).total(sample)[0, : baseline.RINGS * len(layout.clusters)] / len(sample)).tolist())


def count(layout: Layout, cells: Sequence[float], points: Rows, sites: Iterable[tuple[Name | None, Indices]]) -> Counts:
    """Each site has its label, if any, and its rows of `points`. Those are in the order of time, over one period.

    `cells` has the cells' shares in the sample.
    """
    features, ranges, rings = Features(layout), Ranges(layout), np.array([each.rings[-1] for each in layout.clusters])
    located, distances = features.locate(points)
    blocks, variations, counted = np.full(len(points), BLOCKS, np.uint8), [], 0
    for _, stack in stacked(points, sites):
        rows, size = stack.rows, stack.size
        # Small sites take turns in the blocks that each must skip.
        turns = np.arange(counted, counted + len(rows))[:, None] * _GOLDEN % 1
        blocks[rows] = np.minimum((np.arange(size) + turns) * BLOCKS / size, BLOCKS - 1)
        counted += len(rows)
        if size >= SITE_POINTS:
            own = located[rows]
            stretch = np.median(distances[rows] / np.maximum(rings[own // baseline.RINGS], MIN_SCALE), axis=1).max()
            variations.append(
                SiteVariation(
                    labelled=stack.labelled,
                    scores=_worst_mixes(own, np.array(cells)),
                    stretch=float(np.clip(stretch, 1, MOST_STRETCH)),
                    levels=tuple(ranges.levels(_medians(stack, layout, ranges))),
                )
            )
    sums = np.array([features.total(points[blocks == block])[0] for block in range(BLOCKS)])
    distances = np.sort(distances[blocks < BLOCKS])
    beyond = len(distances) - distances.searchsorted(layout.distances)
    return Counts(sums, beyond.astype(float), counted, _widest(variations))


def finish(layout: Layout, counts: Counts, points: int, normalize: bool, made_at: float) -> Baseline:
    total = counts.blocks.sum(axis=0)
    counted = round(total[-1])
    check_enough(2 * counted)  # The windows may have emptied since the sample was drawn.
    expected = total[:-1] / total[-1]
    return Baseline(
        format=baseline.FORMAT,
        made_at=made_at,
        points=points,
        normalize=normalize,
        layout=layout,
        counted=counted,
        expected=_rounded(expected),
        p_values=_rounded(np.minimum(counts.beyond / counted, 1)),
        variation=_variation(Deviations(Features(layout), expected, counted), counts.blocks, points),
        sites=counts.variation if counts.sites > 1 else None,
    )


def of_sites(
    sites: Sequence[tuple[bool, Rows]],
    fields: Sequence[str],
    parameters: Parameters,
    scale: Floats | None,
    normalize: bool,
    made_at: float,
) -> Baseline:
    """From points that are all at hand. The same points give the same layout."""
    sizes = [len(points) for _, points in sites]
    check_enough(total := sum(sizes))
    share = sample_share(total, len(fields))
    points, chosen = np.concatenate([points for _, points in sites]), sampled(0, total, share)
    sample, rng = points[chosen].astype(float), np.random.default_rng(0)
    layout = lay_out(sample, fields, parameters, scale, None, rng)
    rows, cells = np.split(np.arange(total), np.cumsum(sizes)[:-1]), sample_cells(layout, sample)
    left = [(labelled or None, own[~chosen[own]]) for (labelled, _), own in zip(sites, rows, strict=True)]
    made = finish(layout, count(layout, cells, points, left), total, normalize, made_at)
    if layout.binned or not are_unnamed(fields) or made.variation[-1].scores[0] < SORTED:
        return made
    shuffled = [(name, rng.permutation(own)) for name, own in left]
    return finish(layout, count(layout, cells, points, shuffled), total, normalize, made_at)


def _medians(sites: Stack, layout: Layout, ranges: Ranges) -> Floats:
    """Each site's, and for named fields also those of its shortest periods, such as a room's while it is full."""
    medians, period = sites.summary().medians, baseline.SITE_PERIODS[0]
    if not layout.binned or sites.size < 2 * period:
        return medians
    periods = sites.rows[:, : sites.size - sites.size % period].reshape(-1, period)
    periods = periods[:: -(-len(periods) // MOST_PERIODS)]
    passing = sites._replace(rows=periods).summary().medians
    return np.vstack([medians, np.where(ranges.beyond(passing, passing) < WILD_BARS, passing, np.nan)])


def _worst_mixes(cells: Indices, expected: Floats) -> tuple[float, ...]:
    """For each of the sites' periods, the highest score of any site's mix of cells in one of about that length."""
    count = cells.shape[1]
    parts, worst = [max(round(count / period), 1) for period in baseline.SITE_PERIODS], [0.0]
    for each in (ladder := sorted(set(parts))):
        periods = cells[:, : count - count % each].reshape(-1, count // each)
        mixed, noise = mix(shares_of(periods, len(expected)), expected, periods.shape[1])
        worst.append(max(worst[-1], float(mixed.max()) - noise))  # Fewer points never vary less.
    return _rounded(np.array([worst[1 + ladder.index(each)] for each in parts]))


def _widest(variations: Sequence[SiteVariation]) -> SiteVariation | None:
    if not variations:
        return None
    levels: dict[tuple[int, bool], Level] = {}
    for level in (level for each in variations for level in each.levels):
        known = levels.get(key := (level.field, level.above), level)
        levels[key] = Level(*key, min(known.low, level.low), max(known.high, level.high))
    return SiteVariation(
        labelled=any(each.labelled for each in variations),
        scores=tuple(np.max([each.scores for each in variations], axis=0).tolist()),
        stretch=max(each.stretch for each in variations),
        levels=tuple(levels.values()),
    )


def _variation(deviations: Deviations, blocks: Floats, points: int) -> tuple[Variation, ...]:
    running = np.vstack([np.zeros(blocks.shape[1]), deviations.of(blocks).cumsum(axis=0)])
    parts, sums = np.array(PERIODS) / BLOCKS, (running[period:] - running[:-period] for period in PERIODS)
    squares = np.array([deviations.squares(each[:, :-1] / np.maximum(each[:, -1:], 1)).max(axis=0) for each in sums])
    counted = parts * running[-1, -1]
    # Once a group has varied beyond chance in some period, what it shows in the others is not put down to luck.
    varies = (squares > np.array([deviations.noise(each) for each in counted])).any(axis=0)
    # A new period is not part of the baseline, so each is held against the rest.
    scores = varies * (squares - deviations.freedom / counted[:, None]).clip(min=0) / (1 - parts[:, None]) ** 2
    scores = np.maximum.accumulate(scores[::-1])[::-1]  # Fewer points never vary less.
    return tuple(Variation(math.ceil(part * points), _rounded(row)) for part, row in zip(parts, scores, strict=True))


def _field(name: str, scale: float, spread: float, values: Floats, binned: bool) -> Field:
    median = float(np.median(values))
    spread = max(spread or float(values.std()) or scale, MIN_SCALE)
    mean = median + float((values - median).clip(-CLIP * spread, CLIP * spread).mean())
    return Field(name, scale, mean, spread, _edges(values) if binned else ())


def _edges(values: Floats) -> tuple[float, ...]:
    """Each lies between two values, on the outer side of its quantile, so that a value that repeats has one bin."""
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else max(1e-5 * abs(distinct[0]), MIN_SCALE)
    between = np.concatenate([distinct[:1] - step / 2, (distinct[1:] + distinct[:-1]) / 2, distinct[-1:] + step / 2])
    places = distinct.searchsorted(np.quantile(values, BIN_QUANTILES, method="inverted_cdf"))
    return tuple(between[places + (np.array(BIN_QUANTILES) >= 0.5)].tolist())


def _ladder(distances: Floats) -> tuple[float, ...]:
    """Every percentile, finer steps in the tail, and a few beyond the furthest point."""
    steps = np.quantile(distances, np.concatenate([np.arange(99) / 100, 1 - 0.01 / 1.5 ** np.arange(12), [1]]))
    further = steps[-1] + (steps[-1] - steps[50]) * 2.0 ** np.arange(-4, 4)
    return tuple(np.unique([0, *steps, *further]).tolist())


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)
