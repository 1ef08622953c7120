"""A new model without a wave.

Under the rootward rule the root's knowledge is every window's sums, less what the peers withhold. That is enough for a
Lloyd step, at one small message a link. The ledgers carry on, so whatever the step missed is still withheld, still
counts against ε, and is reported when it matters.
"""

import math

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core.gauge import units
from peerd.errors import ProtocolError
from peerd.model import Model, epsilon_for, to_outbid
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, DISTANCE, steps
from peerd.wire.arrays import expect, quantize, step_length
from peerd.wire.messages import MAX_MISFIT, ModelMonitor, Nudge

LEAST_SHARE = 1e-3  # A cluster that has emptied would make the grain infinite.


def towards(monitor: ModelMonitor, model: Model, table: Floats, lead: float, misfit: float, wall: float) -> Nudge:
    """The nudge that fits `model` to the table of sums that the root knows, and goes `lead` of a step beyond."""
    counts = table[:, COUNT]
    changes = [
        steps(table) * (1 + lead),
        table[:, DISTANCE] / counts - model.radii,
        counts / counts.sum() - model.shares,
    ]
    values, step = quantize(np.column_stack(changes) / _grain(model))
    return Nudge(monitor, values.ravel(), step, wall, min(round(100 * misfit / model.epsilon), MAX_MISFIT))


def apply(model: Model, message: Nudge) -> Model:
    """Every peer must get the same bits, so this keeps to arithmetic that IEEE 754 fixes."""
    grain = _grain(model)
    changes = expect(message.values, grain.size).reshape(grain.shape) * step_length(message.step) * grain
    centers = model.centers + changes[:, :-2]
    radii, shares = np.maximum(model.radii + changes[:, -2], 0), np.maximum(model.shares + changes[:, -1], 0)
    if not (np.abs(changes).max() <= limits.MAX_LENGTH and shares.any()):
        raise ProtocolError("a nudge leaves no model")
    shares /= math.fsum(shares)
    return replace(
        model,
        version=to_outbid(model.version) + 1,
        built_at=message.built_at,
        reason="drift",
        misfit=message.misfit / 100 * model.epsilon,
        epsilon=epsilon_for(model.terms, centers, radii, shares),
        centers=centers,
        radii=radii,
        shares=shares,
    )


def _grain(model: Model) -> Floats:
    """A change in a centroid, a radius and a share that weigh alike. The view's sums are shares times such changes."""
    grain = 1 / units(model)
    grain[:, :-1] /= np.maximum(model.shares, LEAST_SHARE)[:, None]
    return grain
