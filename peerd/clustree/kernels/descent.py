"""Takes a batch of points down the tree and into their micro-clusters, beside other threads that do the same.

The batch moves a level at a time, so a node is locked once for all the points that visit it. A descent holds one
lock at a time. A node may therefore split after its entry was read; its sequence number then differs from the
entry's, and the search follows right links as far as the node that has the expected one.
"""

from typing import NamedTuple

import numpy as np

from peerd.clustree.kernels.features import absorb, distance
from peerd.clustree.kernels.growth import make_room, update_parent
from peerd.clustree.kernels.jit import kernel
from peerd.clustree.kernels.lanes import at_most, lowest_bit, measure
from peerd.clustree.kernels.locks import add, claim, read_lock, read_unlock, write_lock, write_unlock
from peerd.clustree.layout import (
    CLUSTERS,
    ENTRY_LSN,
    FIRST_LEAF,
    LANE_BITS,
    LEVEL,
    LSN,
    MAX_FANOUT,
    MEAN,
    MISSED_SPLITS,
    NONE,
    RIGHT,
    ROOT,
    SIZE,
    WEIGHT,
    Effort,
    Features,
    Ints,
    Nodes,
    Reals,
)

BEAM = 3  # Entries that a point follows from each level, at normal effort.
SLACK = 1.5  # An entry is passed over if its squared distance is this many times that of a closer one.
MIN_ROUND, MAX_ROUND = 16, 4096  # Points that descend together.
GOLDEN = 0.6180339887498949  # Its multiples, modulo 1, are as even as any random numbers.


class Work(NamedTuple):
    """One thread's scratch space. A slot is one of a point's candidates: its place in the round × BEAM + its rank."""

    found: Ints  # For each slot, a node; at the end, a leaf × MAX_FANOUT + a place in that leaf.
    gaps: Reals  # For each slot, the squared distance to what was found.
    links: Ints  # For each slot, the next one that waits at the same node.
    visits: Ints  # The nodes where slots wait.
    heads: Ints  # For each node, the first slot that waits there.
    lsns: Ints  # For each node, the sequence number that we expect of it.
    sizes: Ints  # For each leaf, its size when it was searched.
    stale: Ints  # For each node, whether it is in the queue.
    queue: Ints  # A ring of nodes whose entries we have yet to renew.
    columns: Features  # The means of the node last read, one in each column.
    names: Ints  # What goes in `found` for each column.
    factors: Reals  # What each column's squared distance is multiplied by.
    lanes: Reals  # The outcome, for one point.
    poles: Features  # For splits.


def make_work(tree: Nodes, points: int) -> Work:
    slots, nodes, width = min(points, MAX_ROUND) * BEAM, len(tree.headers), tree.sums.shape[1]
    found, links, visits = np.empty((3, slots), np.int64)
    heads, lsns, sizes, stale, queue = np.empty((5, nodes), np.int64)
    heads[:], stale[:] = NONE, False
    columns, names = np.zeros((width - MEAN, MAX_FANOUT)), np.empty(MAX_FANOUT, np.int64)
    gaps, factors, lanes, poles = np.empty(slots), np.empty(MAX_FANOUT), np.empty(MAX_FANOUT), np.empty((2, width))
    return Work(found, gaps, links, visits, heads, lsns, sizes, stale, queue, columns, names, factors, lanes, poles)


@kernel
def _stiffness(cluster: Reals, scale: float) -> float:
    """The share of a point's squared distance that the cluster's moment would gain, since the mean moves to meet it.

    Closeness is measured by that gain. By distance alone, a new micro-cluster in many dimensions never wins a point.
    """
    weight: float = max(cluster[WEIGHT], scale)
    return weight / (weight + scale)


@kernel
def _line_up(work: Work, slots: int, step: int, shift: int) -> int:
    """List every `step`th slot at the node that it has found, and return how many nodes that is."""
    count = 0
    for slot in range(slots - step, -1, -step):
        if work.found[slot] != NONE:
            node = work.found[slot] >> shift
            if work.heads[node] == NONE:
                work.visits[count] = node
                count += 1
            work.links[slot], work.heads[node] = work.heads[node], slot
    return count


@kernel
def _read(tree: Nodes, node: int, scale: float, work: Work) -> None:
    """Copy what a search needs of a node, so that its lock is held for no longer than that takes."""
    header = tree.headers[node]
    for lane in range(MAX_FANOUT):
        work.factors[lane] = 1
        if lane >= header[SIZE]:
            work.columns[0, lane] = np.inf
            continue
        entry = tree.entries[node, lane]
        if header[LEVEL]:
            mean, work.names[lane] = tree.sums[entry, MEAN:], entry
            work.lsns[entry] = tree.headers[entry, ENTRY_LSN]
        else:
            mean, work.names[lane] = tree.clusters[entry, MEAN:], (node << LANE_BITS) + lane
            work.factors[lane] = _stiffness(tree.clusters[entry], scale)
        for j in range(len(mean)):
            work.columns[j, lane] = mean[j]
    work.lsns[node], work.sizes[node] = header[LSN], header[SIZE]


@kernel
def _offer(points: Features, batch: Ints, slot: int, keep: int, work: Work) -> None:
    """Offer the entries just read to the points that wait for them. Each keeps the closest that it has seen."""
    found, gaps = work.found, work.gaps
    while slot != NONE:
        first = slot // BEAM * BEAM
        least = measure(points[batch[slot // BEAM], MEAN:], work.columns, work.factors, work.lanes)
        if keep == 1:
            name = work.names[lowest_bit(at_most(work.lanes, least))]
            found[first], gaps[first] = name if least < gaps[first] else found[first], min(least, gaps[first])
        else:
            lanes = at_most(work.lanes, SLACK * min(least, gaps[first]))
            while lanes:
                lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                gap, name = work.lanes[lane], work.names[lane]
                for rank in range(first, first + BEAM):
                    closer, held, holder = gap < gaps[rank], gaps[rank], found[rank]
                    gaps[rank], found[rank] = min(gap, held), name if closer else holder
                    gap, name = max(gap, held), holder if closer else name
        slot = work.links[slot]


@kernel
def search_leaf(
    tree: Nodes, points: Features, batch: Ints, scale: float, start: int, lsn: int, wide: bool, work: Work
) -> None:
    """The paper's searchLeaf: leave in each point's first slot the closest micro-cluster found beneath `start`.

    `lsn` is what the entry that led to `start` held. With NONE, all the nodes to its right are searched too.
    """
    headers, slots = tree.headers, len(batch) * BEAM
    for slot in range(slots):
        work.found[slot] = NONE if slot % BEAM else start
    work.lsns[start] = lsn
    level = 1
    while level > 0:
        visits = _line_up(work, slots, 1 if wide else BEAM, 0)
        for slot in range(slots):
            work.found[slot], work.gaps[slot] = NONE, np.inf
        for node in work.visits[:visits]:
            head, expected = work.heads[node], work.lsns[node]
            work.heads[node] = NONE
            while node != NONE:
                read_lock(headers, node)
                _read(tree, node, scale, work)
                level, right = headers[node, LEVEL], headers[node, RIGHT]
                read_unlock(headers, node)
                _offer(points, batch, head, BEAM if wide and level else 1, work)
                node = NONE if work.lsns[node] == expected else right
                if node != NONE and expected != NONE:
                    add(tree.counters, MISSED_SPLITS, 1)


@kernel
def _place(tree: Nodes, leaf: int, best: int, searched: int, point: Reals, scale: float, bar: float) -> bool:
    """Add a point to the closest micro-cluster or, at a cost over `bar`, a new one. False if there is no room."""
    entries, size = tree.entries[leaf], tree.headers[leaf, SIZE]
    cluster = entries[best]
    least = distance(point, tree.clusters[cluster]) * _stiffness(tree.clusters[cluster], scale)
    for newer in entries[searched:size]:
        gap = distance(point, tree.clusters[newer]) * _stiffness(tree.clusters[newer], scale)
        if gap < least:
            cluster, least = newer, gap
    if least * point[WEIGHT] > bar:
        cluster = claim(tree.counters, CLUSTERS, len(tree.clusters)) if size < len(entries) else NONE
        if cluster == NONE:
            return False
        tree.clusters[cluster, WEIGHT] = tree.recent[cluster, WEIGHT] = 0
        entries[size], tree.headers[leaf, SIZE] = cluster, size + 1
    absorb(tree.clusters[cluster], point, scale)
    absorb(tree.recent[cluster], point, 1.0)
    return True


@kernel
def _update_parents(tree: Nodes, work: Work, count: int) -> None:
    """Renew the entries of the first `count` nodes visited and of all above them, each about once."""
    for i in range(count):
        work.queue[i] = work.visits[i]
    front = 0
    while front < count:
        node = work.queue[front % len(work.queue)]
        work.stale[node] = False
        front += 1
        parent = update_parent(tree, node)
        if parent != ROOT and not work.stale[parent]:
            work.stale[parent], work.queue[count % len(work.queue)] = True, parent
            count += 1


@kernel
def _insert(
    tree: Nodes, points: Features, todo: Ints, scale: float, price: float, phase: float, effort: int, work: Work
) -> int:
    headers, fanout = tree.headers, tree.entries.shape[1]
    start, lsn = (FIRST_LEAF, NONE) if effort == Effort.EXACT else (ROOT, 0)
    done, length, room = 0, min(MAX_ROUND, tree.counters[CLUSTERS] * 4), True
    while room and done < len(todo):
        batch = todo[done : done + length]
        search_leaf(tree, points, batch, scale, start, lsn, effort == Effort.NORMAL, work)
        visits = _line_up(work, len(batch) * BEAM, BEAM, LANE_BITS)
        for leaf in work.visits[:visits]:
            slot, crowded = work.heads[leaf], False
            work.heads[leaf] = NONE
            write_lock(headers, leaf)
            # If the leaf has split since it was searched, its points descend again.
            while slot != NONE and headers[leaf, LSN] == work.lsns[leaf]:
                index = batch[slot // BEAM]
                luck = phase + index * GOLDEN
                best, bar = work.found[slot] - (leaf << LANE_BITS), price * (luck - np.floor(luck))
                if _place(tree, leaf, best, work.sizes[leaf], points[index], scale, bar):
                    batch[slot // BEAM] = NONE
                elif headers[leaf, SIZE] == fanout:
                    crowded = True
                else:
                    room = False
                slot = work.links[slot]
            write_unlock(headers, leaf)
            if crowded and not make_room(tree, leaf, work.poles):
                room = False
        _update_parents(tree, work, visits)

        placed = len(batch)
        for place in range(len(batch) - 1, -1, -1):
            if batch[place] != NONE:
                placed -= 1
                batch[placed] = batch[place]
        done += placed
        # Points that all want one full leaf would descend again and again, so rounds are as long as they are useful.
        length = max(MIN_ROUND, min(MAX_ROUND, 2 * placed))
    return done


def insert(tree: Nodes, points: Features, scale: float, price: float, phase: float, effort: Effort) -> Features:
    """Add points with their weights scaled, and return those left over when the tree has no more room.

    A point starts a new micro-cluster with probability weight × squared distance / `price`. `phase` seeds that choice.
    """
    todo = np.arange(len(points))
    done = _insert(tree, points, todo, scale, price, phase, int(effort), make_work(tree, len(points)))
    return points[todo[done:]]
