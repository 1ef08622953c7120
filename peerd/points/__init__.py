"""Records and files into arrays of points. Nothing is filled in: a record is a whole point, or it is rejected."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.floating[Any]]  # (n, d), float32 or float64, and perhaps a read-only view.
