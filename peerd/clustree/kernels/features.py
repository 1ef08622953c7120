"""Arithmetic on cluster features. Nothing is ever subtracted from one, so no rounding error outlives its cause."""

from peerd.clustree.kernels.jit import kernel, vector_kernel
from peerd.clustree.layout import MEAN, MOMENT, WEIGHT, Features, Ints, Reals


@vector_kernel
def distance(a: Reals, b: Reals) -> float:
    """The squared distance between two means."""
    a, b, total = a[MEAN:], b[MEAN:], 0.0  # Only a loop from zero is compiled to plain vector loads.
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total


@kernel
def copy(into: Reals, feature: Reals) -> None:
    for j in range(len(into)):
        into[j] = feature[j]


@kernel
def absorb(into: Reals, feature: Reals, scale: float) -> None:
    """Add a feature, with its weight scaled."""
    held, added = into[WEIGHT], feature[WEIGHT] * scale
    if added == 0:
        return
    if held == 0:
        copy(into, feature)
        into[WEIGHT], into[MOMENT] = added, feature[MOMENT] * scale
        return
    share = min(held, added) / (held + added)
    into[MOMENT] += feature[MOMENT] * scale + distance(into, feature) * max(held, added) * share
    into[WEIGHT] = held + added
    # Stepping from the heavier mean keeps its digits when the lighter one is wild.
    mean, other = into[MEAN:], feature[MEAN:]
    if held >= added:
        for j in range(len(mean)):
            mean[j] += (other[j] - mean[j]) * share
    else:
        for j in range(len(mean)):
            mean[j] = other[j] + (mean[j] - other[j]) * share


@kernel
def total(into: Reals, features: Features, members: Ints) -> None:
    into[WEIGHT] = into[MOMENT] = 0
    for member in members:
        absorb(into, features[member], 1.0)
