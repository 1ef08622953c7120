"""Cluster features under another scale.

Weights and centres convert exactly. A moment is a sum over all fields, so each field's part of it must be estimated.
"""

import numpy as np

from peerd.clustree.checks import MAX_COORDINATE
from peerd.clustree.layout import MEAN, MOMENT, WEIGHT, Features, spread
from peerd.numerics import Floats

NOISE = 1.5  # In a field of pure noise, heavy centres add at most this many times as much to the squares as light ones.
RELATED = 0.3  # Nor do its centres correlate more than this with those of the widest field.
HIDDEN = 3  # Any other field is taken to vary this many times as much as its centres do. Real sensors fit that best.


def converted(features: Features, old: Floats, new: Floats) -> Features:
    """Features in units of `old`, in units of `new`. They are copied only if the two differ."""
    if old is new or np.array_equal(old, new):
        return features
    factors, result = old / new, features.copy()
    result[:, MEAN:] = np.clip(features[:, MEAN:] * factors, -MAX_COORDINATE, MAX_COORDINATE)
    result[:, MOMENT] *= _parts(features[features[:, WEIGHT] > 0]) @ factors**2
    return result


def _parts(features: Features) -> Floats:
    """Each field's share of the moments.

    Micro-clusters are about equally wide in every field, except in those that vary less than that in the whole data.
    """
    weights, means = features[:, WEIGHT], features[:, MEAN:]
    dim = means.shape[1]
    if len(features) < 2:
        return np.full(dim, 1 / dim)
    variances = _variances(weights, means)
    ascending = np.sort(variances)
    narrower = np.concatenate([[0], ascending[:-1].cumsum()])
    width = ((spread(features) - narrower) / np.arange(dim, 0, -1)).max()
    parts: Floats = np.minimum(variances, width)
    return parts / parts.sum() if parts.any() else np.full(dim, 1 / dim)


def _variances(weights: Floats, means: Floats) -> Floats:
    """Each field's variance over the points, from the centres alone.

    In a field that had no say in the clustering, a centre is a mean of noise. Its weight times its squared offset is
    then the variance, for heavy and light centres alike, and the offset is unrelated to that in the widest field.
    """
    offsets = means - means[weights.argmax()]
    offsets -= weights @ offsets / weights.sum()
    offsets = (np.sqrt(weights)[:, None] * offsets)[weights.argsort()]
    squares = offsets**2
    sums = squares.sum(axis=0)
    light, heavy = (half.mean(axis=0) for half in np.array_split(squares, 2))
    related = np.abs(offsets[:, sums.argmax()] @ offsets) > RELATED * np.sqrt(sums.max()) * np.sqrt(sums)
    most = sums / (len(weights) - 1)
    noise = (heavy <= NOISE * light) & ~related
    variances: Floats = np.where(noise, most, np.minimum(most, HIDDEN * sums / weights.sum()))
    return variances
