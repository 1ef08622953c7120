"""Arithmetic on points that stays right far from the origin and beside wild values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.floating[Any]]  # Points, (n, d), in float32 or float64, and perhaps a read-only view.
Indices = NDArray[np.intp]
