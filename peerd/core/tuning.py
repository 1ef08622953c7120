"""The heuristics that save traffic. None of them bears on the guarantee.

Each earns its place by the traffic that `python -m benchmarks.heuristics` measures without it, and
`tests/core/test_budget.py` fails if it is switched off. docs/traffic.md has the figures.
"""

RESERVE = 0.3
RELAY = 0.0
NUDGES = 32
MODEL_LEAD = 0.8
DEBT = 1.0
RIDE = 0.4
REVIEW_CALM = 0.5
LEVELS = 7
OFF = {
    "RELAY": 0.08,
    "NUDGES": 0,
    "MODEL_LEAD": 0.0,
    "DEBT": 0.0,
    "RIDE": float("inf"),
    "LEVELS": 127,
    "REVIEW_CALM": 0.0,
}
