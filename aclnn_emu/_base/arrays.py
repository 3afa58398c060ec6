"""The types of arrays. Importing numpy.typing for them would slow each start."""

from typing import Any

import numpy as np

Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Bytes = np.ndarray[tuple[Any, ...], np.dtype[np.uint8]]
Offsets = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]
