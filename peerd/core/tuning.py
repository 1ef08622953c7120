"""The heuristics that save traffic. None of them bears on the guarantee.

Each saves at least 5% of the bytes on the wire on some real input, and `tests/core/test_budget.py` fails without it.
Its comment ends with the factor by which the bytes grow without it in `python -m benchmarks.heuristics`: the geometric
mean over all inputs, and the most on any one. They were measured with `RIDE` at 0.4 and a search after 1.5 radii.
"""

import math

# The share of its points' weight that a peer passes up. It is the root's room to drift, and the rest is the peer's own.
# A larger share means more reports and fewer nudges.
RESERVE = 0.3

# The most nudges in a row, after which waves measure afresh what nudges only estimate. 1.52; 2.10.
NUDGES = 32

# How far a nudge may run ahead of a steady trend, as a share of the root's room. 1.02; 1.07.
MODEL_LEAD = 0.8

# A violation beyond 1 adds to a debt each bucket interval. It is reported when the debt reaches this, or after τ.
# 1.06; 1.51.
DEBT = 1.0

# When a packet leaves anyway, another monitor's report or nudge goes with it if its violation is over this. 1.12; 1.26.
RIDE = 0.7

# The levels on each side of zero to which reports and nudges are rounded. Up to 7 take half a byte a value. 1.02; 1.08.
LEVELS = 7

# A review waits until no model has come for this share of the window's turnover. Until then the data is still moving.
# 1.07; 1.22.
REVIEW_CALM = 0.5

# The value that switches each off.
OFF = {"NUDGES": 0, "MODEL_LEAD": 0.0, "DEBT": 0.0, "RIDE": math.inf, "LEVELS": 127, "REVIEW_CALM": 0.0}
