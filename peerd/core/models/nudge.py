"""A new model without a wave.

Under the rootward rule the root's knowledge is every window's sums, less what the peers withhold. That is enough for a
Lloyd step, at one small message a link. The ledgers carry on, so whatever the step missed is still withheld, still
counts against ε, and is reported when it matters.
"""

import math

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core import tuning
from peerd.core.models.messages import MAX_MISFIT, Nudge
from peerd.core.models.zones import units
from peerd.errors import ProtocolError
from peerd.model import Model, epsilon_for, to_supersede
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, DISTANCE, steps
from peerd.wire.arrays import expect, quantize, step_length

LEAST_STEP_SHARE = 1e-3  # A cluster that has emptied would otherwise get steps of infinite length.


def towards(monitor: int, model: Model, sums: Floats, lead: float, misfit: float, wall: float) -> Nudge:
    """The nudge that fits `model` to the sums that the root knows, and goes `lead` of a step beyond."""
    clusters, left_out = sums[: len(model.ids)], sums[len(model.ids) :, COUNT].sum() / sums[:, COUNT].sum()
    counts = clusters[:, COUNT]
    changes = [
        steps(clusters) * (1 + lead),
        clusters[:, DISTANCE] / counts - model.radii,
        counts / counts.sum() - model.shares,
    ]
    values, step = quantize(np.column_stack(changes) / _step_sizes(model), tuning.LEVELS)
    outliers = round(100 * min(left_out / model.parameters.outliers, 1)) if left_out > 0 else 0
    return Nudge(monitor, values.ravel(), step, wall, min(round(100 * misfit / model.epsilon), MAX_MISFIT), outliers)


def apply(model: Model, message: Nudge) -> Model:
    """Every peer must get the same bits, so this keeps to arithmetic that IEEE 754 fixes."""
    sizes = _step_sizes(model)
    changes = expect(message.values, sizes.size).reshape(sizes.shape) * step_length(message.step) * sizes
    centers = model.centers + changes[:, :-2]
    radii, shares = np.maximum(model.radii + changes[:, -2], 0), np.maximum(model.shares + changes[:, -1], 0)
    if not (np.abs(changes).max() <= limits.MAX_LENGTH and shares.any()):
        raise ProtocolError("a nudge leaves no model")
    shares /= math.fsum(shares)
    return replace(
        model,
        version=to_supersede(model.version) + 1,
        built_at=message.built_at,
        reason="drift",
        misfit=message.misfit / 100 * model.epsilon,
        epsilon=epsilon_for(model.parameters, centers, radii, shares),
        centers=centers,
        radii=radii,
        shares=shares,
        outliers=message.outliers / 100 * model.parameters.outliers,
        searched=False,
    )


def _step_sizes(model: Model) -> Floats:
    """How much one step changes each centre, radius and share, such that all steps matter alike to the fit.

    A centre and a radius count once for each of their cluster's points, so a small cluster takes larger steps.
    """
    sizes = 1 / units(model)
    sizes[:, :-1] /= np.maximum(model.shares, LEAST_STEP_SHARE)[:, None]
    return sizes
