"""Groups and merges features that no other thread can touch. Every merge keeps weight, mean and moment."""

import numpy as np

from peerd.clustree.kernels.features import absorb, copy, distance
from peerd.clustree.kernels.jit import kernel
from peerd.clustree.layout import MEAN, NONE, WEIGHT, Features, Ints, Reals, Table

LLOYD_STEPS = 1  # More cost time and find no closer micro-clusters.
POLE_CANDIDATES = 64  # Members of a large group among which its two poles are sought. Lloyd's step sees them all.
MAX_DEPTH = 40  # Cuts below this depth are even, or data that sheds one member a cut would take quadratic time.
WARD_GROUP = 32  # Features among which the cheapest merges are sought.
REACH = 2.0  # Under load, points this many typical radii apart are neighbours.


@kernel
def _farthest(features: Features, members: Ints, origin: Reals) -> int:
    found, longest = members[0], -1.0
    for place in range(0, len(members), len(members) // POLE_CANDIDATES + 1):
        member = members[place]
        gap = distance(features[member], origin)
        if gap > longest:
            found, longest = member, gap
    return int(found)


@kernel
def _average(into: Reals, features: Features, members: Ints) -> None:
    for j in range(len(into)):
        into[j] = 0
    for member in members:
        for j in range(len(into)):
            into[j] += features[member, j]
    for j in range(len(into)):
        into[j] /= len(members)


@kernel
def bisect(features: Features, members: Ints, poles: Features) -> int:
    """Order the members into two sides by 2-means, and return where the second starts. Neither is empty.

    A wild member soon gets a side to itself, where it cannot drag the mean by which the others are found.
    """
    copy(poles[0], features[_farthest(features, members, features[members[0]])])
    copy(poles[1], features[_farthest(features, members, poles[0])])
    cut = 0
    for step in range(LLOYD_STEPS + 1):
        cut = 0
        for i in range(len(members)):
            feature = features[members[i]]
            if distance(feature, poles[0]) < distance(feature, poles[1]):
                members[i], members[cut] = members[cut], members[i]
                cut += 1
        if cut == 0 or cut == len(members):
            return len(members) // 2
        if step < LLOYD_STEPS:
            _average(poles[0], features, members[:cut])
            _average(poles[1], features, members[cut:])
    return cut


@kernel
def _partition(
    features: Features, order: Ints, size: int, depth: int, ends: Ints, depths: Ints, poles: Features
) -> None:
    """Cut `order` until no group is over `size`. A group that starts at i ends at `ends[i]`."""
    start = 0
    ends[0], depths[0] = len(order), depth
    while start < len(order):
        end = ends[start]
        if end - start <= size:
            start = end
            continue
        cut = start + bisect(features, order[start:end], poles)
        if depths[start] >= MAX_DEPTH:
            cut = (start + end) // 2
        ends[start], ends[cut] = cut, end
        depths[start] = depths[cut] = depths[start] + 1


def partition(features: Features, size: int) -> tuple[Ints, Ints]:
    """Groups of at most `size` close features, as an order and the groups' bounds in it.

    Their number is at most half that of the features, or one.
    """
    count = len(features)
    for depth in (0, MAX_DEPTH):
        order, ends = np.arange(count), np.zeros(count, np.int64)
        _partition(features, order, size, depth, ends, np.empty_like(ends), np.empty((2, features.shape[1])))
        bounds = np.append(np.flatnonzero(ends), count)
        if len(bounds) - 1 <= count // 2:
            break
    return order, bounds


@kernel
def _ward(features: Features, members: Ints, costs: Features, weights: Reals, pairs: Table, prices: Reals) -> None:
    """List the merges that would make one cluster of the members, cheapest first, with the moment that each adds."""
    count = len(members)
    for a in range(count):
        weights[a] = features[members[a], WEIGHT]
        for b in range(a):
            gap = distance(features[members[a]], features[members[b]])
            costs[a, b] = costs[b, a] = gap * weights[a] * (weights[b] / (weights[a] + weights[b]))
    price = 0.0
    for step in range(count - 1):
        last = count - 1 - step
        kept, gone, least = 0, 1, np.inf
        for a in range(last + 1):
            for b in range(a):
                if costs[a, b] < least:
                    kept, gone, least = b, a, costs[a, b]
        price = max(price, least)  # Only rounding could make it fall.
        pairs[step, 0], pairs[step, 1], prices[step] = members[kept], members[gone], price
        for c in range(last + 1):
            if c != kept and c != gone:
                both = (weights[kept] + weights[c]) * costs[kept, c] + (weights[gone] + weights[c]) * costs[gone, c]
                costs[kept, c] = (both - weights[c] * least) / (weights[kept] + weights[gone] + weights[c])
                costs[c, kept] = costs[kept, c]
        weights[kept] += weights[gone]
        members[gone], weights[gone] = members[last], weights[last]
        for c in range(last):
            costs[gone, c] = costs[c, gone] = costs[last, c]


@kernel
def _plan(features: Features, order: Ints, bounds: Ints, work: Features, pairs: Table, prices: Reals) -> None:
    for group in range(len(bounds) - 1):
        start, end = bounds[group], bounds[group + 1]
        _ward(features, order[start:end], work[1:], work[0], pairs[start - group :], prices[start - group :])


@kernel
def _merge(features: Features, pairs: Table) -> None:
    for i in range(len(pairs)):
        absorb(features[pairs[i, 0]], features[pairs[i, 1]], 1.0)


def reduce(size: int, features: Features, *companions: Features) -> list[Features]:
    """Merge the features down to `size` by Ward's rule, and the same rows of each companion. All are used up.

    A merge costs in proportion to the lighter weight, so faded clusters go first.
    """
    tables = [features, *companions]
    while (count := len(tables[0])) > size:
        order, bounds = partition(tables[0], WARD_GROUP)
        possible = count - (len(bounds) - 1)
        pairs, prices = np.empty((possible, 2), np.int64), np.empty(possible)
        _plan(tables[0], order, bounds, np.empty((WARD_GROUP + 1, WARD_GROUP)), pairs, prices)
        # A group's last merges may be dear only because of where its bounds fell, so they wait for new groups.
        chosen = pairs[np.argsort(prices, kind="stable")[: min(count - size, (2 * possible + 2) // 3)]]
        for table in tables:
            _merge(table, chosen)
        tables = [np.delete(table, chosen[:, 1], axis=0) for table in tables]
    return tables


@kernel
def _merge_cells(features: Features, reach: float, leaders: Ints) -> int:
    kept = 0
    for i in range(len(features)):
        feature = features[i]
        # Four sums of coordinates name the cell. A cell for every dimension would hold one point each.
        cell = 0
        for axis in range(MEAN, min(MEAN + 4, len(feature))):
            along = 0.0
            for j in range(axis, len(feature), 4):
                along += feature[j]
            cell = (cell + int(np.floor(max(-1e18, min(1e18, along / reach))))) * 0x2545F4914F6CDD1D
        slot = (cell >> 32) & (len(leaders) - 1)
        leader = leaders[slot]
        if leader != NONE and distance(feature, features[leader]) <= reach * reach:
            absorb(features[leader], feature, 1.0)
        else:
            copy(features[kept], feature)
            leaders[slot] = kept
            kept += 1
    return kept


def merge_neighbours(features: Features, spread: float) -> Features:
    """Merge, in place and in one pass, features that are about as close as the points of a micro-cluster."""
    leaders = np.full(2 << len(features).bit_length(), NONE)
    return features[: _merge_cells(features, REACH * spread**0.5 or 1e-100, leaders)]
