"""Changes to the tree's shape, and to the sums above the leaves.

A node that splits takes a new sequence number, and its new right sibling takes the old one. Entries only ever move
to that sibling or, from the root, down. Once all threads are done, each node's sum is the total of its entries.
"""

import numpy as np

from peerd.clustree.kernels.features import total
from peerd.clustree.kernels.grouping import bisect, partition
from peerd.clustree.kernels.jit import kernel
from peerd.clustree.kernels.locks import add, claim, load, read_lock, read_unlock, write_lock, write_unlock
from peerd.clustree.layout import (
    CLUSTERS,
    ENTRY_LSN,
    FIRST_LEAF,
    LAST_LSN,
    LEVEL,
    LSN,
    NODES,
    NONE,
    PARENT,
    RIGHT,
    ROOT,
    SIZE,
    Features,
    Ints,
    Nodes,
)


@kernel
def _lock_parent(tree: Nodes, node: int) -> int:
    """Write-lock the node that holds this one's entry, which may move while we wait."""
    while True:
        parent: int = load(tree.headers[node], PARENT)
        write_lock(tree.headers, parent)
        if tree.headers[node, PARENT] == parent:
            return parent
        write_unlock(tree.headers, parent)


@kernel
def _add_up(tree: Nodes, node: int) -> None:
    features = tree.sums if tree.headers[node, LEVEL] else tree.clusters
    total(tree.sums[node], features, tree.entries[node][: tree.headers[node, SIZE]])


@kernel
def update_parent(tree: Nodes, node: int) -> int:
    """The paper's updateParent, for one level: renew the node's entry, and return the parent that holds it."""
    read_lock(tree.headers, node)
    parent = _lock_parent(tree, node)
    _add_up(tree, node)
    write_unlock(tree.headers, parent)
    read_unlock(tree.headers, node)
    return parent


@kernel
def _hand_over(tree: Nodes, node: int, cut: int, new: int) -> None:
    """Move the entries from `cut` on into a new node on the same level."""
    headers = tree.headers
    headers[new, LEVEL], headers[new, SIZE] = headers[node, LEVEL], headers[node, SIZE] - cut
    headers[new, LSN], headers[new, RIGHT] = headers[node, LSN], headers[node, RIGHT]
    headers[node, SIZE] = cut
    for i in range(headers[new, SIZE]):
        entry = tree.entries[new, i] = tree.entries[node, cut + i]
        if headers[node, LEVEL]:
            add(headers[entry], PARENT, new - node)


@kernel
def _expand_parent(tree: Nodes, parent: int, node: int) -> None:
    """The paper's expandParent, for one level: give a new node an entry in a parent that has room."""
    tree.entries[parent, tree.headers[parent, SIZE]] = node
    tree.headers[parent, SIZE] += 1
    tree.headers[node, PARENT], tree.headers[node, ENTRY_LSN] = parent, tree.headers[node, LSN]
    _add_up(tree, node)


@kernel
def _split(tree: Nodes, node: int, parent: int, poles: Features) -> bool:
    """Split a full node, locked with its parent. The root, which has none, gains a level. False if out of nodes."""
    headers = tree.headers
    new = claim(tree.counters, NODES, len(headers))
    if new == NONE:
        return False
    write_lock(headers, new)  # Its children can find it before it is finished.
    if node == ROOT:
        _hand_over(tree, ROOT, 0, new)
        headers[ROOT, LEVEL] += 1
        _expand_parent(tree, ROOT, new)
    else:
        features = tree.sums if headers[node, LEVEL] else tree.clusters
        _hand_over(tree, node, bisect(features, tree.entries[node], poles), new)
        headers[node, RIGHT] = new
        headers[node, LSN] = headers[node, ENTRY_LSN] = add(tree.counters, LAST_LSN, 1) + 1
        _add_up(tree, node)
        _expand_parent(tree, parent, new)
    write_unlock(headers, new)
    return True


@kernel
def make_room(tree: Nodes, leaf: int, poles: Features) -> bool:
    """Split a leaf if it is still full, and first any full nodes above it. False if out of nodes."""
    headers, fanout = tree.headers, tree.entries.shape[1]
    node = leaf
    while True:
        write_lock(headers, node)
        parent = NONE if node == ROOT else _lock_parent(tree, node)
        full = headers[node, SIZE] == fanout
        blocked = full and parent != NONE and headers[parent, SIZE] == fanout
        failed = full and not blocked and not _split(tree, node, parent, poles)
        if parent != NONE:
            write_unlock(headers, parent)
        write_unlock(headers, node)
        if failed or (node == leaf and not blocked):
            return not failed
        node = parent if blocked else leaf


@kernel
def _fill(tree: Nodes, first: int, level: int, members: Ints, bounds: Ints) -> None:
    """Make a level of nodes, numbered from `first`, of each group of members."""
    last = first + len(bounds) - 2
    for node in range(first, last + 1):
        start, end = bounds[node - first], bounds[node - first + 1]
        header = tree.headers[node]
        header[LEVEL], header[SIZE], header[RIGHT] = level, end - start, node + 1 if node < last else NONE
        header[LSN] = header[ENTRY_LSN] = 0
        for i in range(end - start):
            tree.entries[node, i] = members[start + i]
            if level:
                tree.headers[members[start + i], PARENT] = node
        _add_up(tree, node)


def build(tree: Nodes, count: int) -> None:
    """Index the first `count` micro-clusters afresh, in at most `count + 2` nodes. No other thread may be inside."""
    fanout = tree.entries.shape[1]
    level, below, first, features = 0, 0, FIRST_LEAF, tree.clusters[:count]
    while level == 0 or len(features) > fanout:
        order, bounds = partition(features, fanout)
        _fill(tree, first, level, order + below, bounds)
        level, below, first = level + 1, first, first + len(bounds) - 1
        features = tree.sums[below:first]
    _fill(tree, ROOT, level, np.arange(below, first), np.array([0, first - below]))
    tree.counters[CLUSTERS], tree.counters[NODES] = count, first
