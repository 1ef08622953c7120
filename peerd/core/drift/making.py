"""Making a baseline, in steps that suit files and a network alike.

A sample of the points shapes the layout. All the others are then counted, so that the baseline's shares are those that
new points will have. They are counted in blocks of time, which show how far the data varies by itself.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from peerd.core.drift import baseline
from peerd.core.drift.baseline import Baseline, Cluster, Field, Layout, SiteVariation, Variation
from peerd.core.drift.features import CLIP, Features
from peerd.core.drift.score import LEAST_POINTS, Deviations
from peerd.core.drift.sites import mix
from peerd.errors import InputError
from peerd.limits import MAX_COUNT, MIN_SCALE
from peerd.model import Count, Model, Parameters, inherit_ids
from peerd.numerics import Floats, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.kmeans import Problem
from peerd.numerics.sampling import Cells
from peerd.numerics.scales import as_scale, divisors_of, scaled, spreads, standardize
from peerd.wire.arrays import Array
from peerd.wire.messages import Part

SAMPLE_ROWS, SAMPLE_VALUES, SAMPLE_SHARE = 8192, 1 << 20, 0.25  # The sample is the least that these allow.
CLUSTER_ROWS = 25  # Of the sample, for each cluster.
RING_QUANTILES = 0.5, 0.9, 0.98
BIN_QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98
BLOCKS, BLOCK_POINTS = 128, 8
PERIODS = 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64  # In blocks.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Counts(Part, frozen=True):
    """What is measured on the points outside the sample."""

    blocks: Array  # The sums of the features in each block of time.
    beyond: Array  # The points at or beyond each of the layout's distances.
    sites: Count
    labelled: bool
    worst_site: baseline.Size

    @classmethod
    def joined(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(
            np.sum([part.blocks for part in parts], axis=0, dtype=float),
            np.sum([part.beyond for part in parts], axis=0, dtype=float),
            min(sum(part.sites for part in parts), MAX_COUNT),
            any(part.labelled for part in parts),
            max(part.worst_site for part in parts),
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


def count(layout: Layout, cells: Sequence[float], sites: Iterable[tuple[bool, Rows]]) -> Counts:
    """Each site comes with whether it is a label. Its points are in the order of time, over the same period as all.

    `cells` has the cells' shares in the sample.
    """
    features, ladder = Features(layout), np.array(layout.distances)
    total = Counts(np.zeros((BLOCKS, layout.features + 1)), np.zeros(len(ladder)), 0, False, 0.0)
    for labelled, points in sites:
        if not len(points):
            continue
        blocks = np.zeros_like(total.blocks)
        parts = min(max(len(points) // BLOCK_POINTS, 1), BLOCKS)
        # A small site is summed in fewer parts, which are then spread over the blocks.
        for part, rows in zip(np.array_split(points, parts), np.array_split(blocks, parts), strict=True):
            rows += features.total(part) / len(rows)
        beyond = len(points) - np.sort(features.locate(points)[1]).searchsorted(ladder)
        mixed, noise = mix(blocks[:, : features.cells].sum(axis=0) / len(points), np.array(cells), len(points))
        total = Counts.joined([total, Counts(blocks, beyond.astype(float), 1, labelled, max(mixed - noise, 0.0))])
    return total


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
        sites=SiteVariation(counts.labelled, counts.worst_site) if counts.sites > 1 else None,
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
    chosen = np.split(sampled(0, total, share), np.cumsum(sizes)[:-1])
    sample = np.concatenate([points[each] for (_, points), each in zip(sites, chosen, strict=True)], dtype=float)
    layout = lay_out(sample, fields, parameters, scale, None, np.random.default_rng(0))
    left = ((labelled, points[~each]) for (labelled, points), each in zip(sites, chosen, strict=True))
    return finish(layout, count(layout, sample_cells(layout, sample), left), total, normalize, made_at)


def _variation(deviations: Deviations, blocks: Floats, points: int) -> tuple[Variation, ...]:
    running = np.vstack([np.zeros(blocks.shape[1]), deviations.of(blocks).cumsum(axis=0)])
    found, worst = [], np.zeros(len(deviations.freedom))
    for period in reversed(PERIODS):
        sums, part = running[period:] - running[:-period], period / BLOCKS
        squares = deviations.squares(sums[:, :-1] / np.maximum(sums[:, -1:], 1)).max(axis=0)
        # A new period is not part of the baseline, so each is held against the rest. Fewer points never vary less.
        worst = np.maximum(worst, (squares - deviations.noise(part * running[-1, -1])) / (1 - part) ** 2)
        found.append(Variation(math.ceil(part * points), _rounded(worst)))
    return tuple(reversed(found))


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
