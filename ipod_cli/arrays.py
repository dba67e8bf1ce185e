"""Names for the array types."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]
