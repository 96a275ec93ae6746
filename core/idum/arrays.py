"""Names for the kinds of array that every part passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Matrix = NDArray[np.float32]
"""Users as the model's input: [users, features]."""
