"""Cluster features under another scale.

Weights and centres convert exactly. A moment is a sum over all fields, so each field's part of it must be estimated.
"""

import numpy as np

from peerd.clustree.checks import MAX_COORDINATE
from peerd.clustree.layout import MEAN, MOMENT, WEIGHT, Features, spread
from peerd.numerics import Floats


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
    Such a field had no say in the clustering, so its variance shows in the mean square between the centres.
    """
    weights, means = features[:, WEIGHT], features[:, MEAN:]
    dim = means.shape[1]
    if len(features) < 2:
        return np.full(dim, 1 / dim)
    offsets = means - means[weights.argmax()]
    offsets -= weights @ offsets / weights.sum()
    variances = weights @ offsets**2 / (len(features) - 1)
    ascending = np.sort(variances)
    narrower = np.concatenate([[0], ascending[:-1].cumsum()])
    width = ((spread(features) - narrower) / np.arange(dim, 0, -1)).max()
    parts: Floats = np.minimum(variances, width)
    return parts / parts.sum() if parts.any() else np.full(dim, 1 / dim)
