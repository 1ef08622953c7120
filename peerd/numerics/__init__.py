"""Arithmetic on points, in float64, that stays right far from the origin and beside wild values."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
