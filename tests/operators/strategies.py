"""Random views and machines for the property tests."""

import numpy as np
from hypothesis import strategies as st
from operators.calls import View
from operators.references import NUMPY_TYPES

generators = st.integers(0, 2**32).map(np.random.default_rng)
machines = st.fixed_dictionaries(
    {"threads": st.integers(1, 5), "instruction_set": st.integers(0, 2)}
)


def scattered(rng, dtype, values):
    """The values in a view that may be transposed, and have gaps and an offset."""
    values = np.asarray(values).astype(NUMPY_TYPES[dtype])
    is_dense = rng.random() < 0.4
    strides, size = [0] * values.ndim, 1
    order = rng.permutation(values.ndim) if rng.random() < 0.3 else range(values.ndim)[::-1]
    for axis in order:
        strides[axis] = size if is_dense else size + int(rng.integers(2))
        size = strides[axis] * values.shape[axis]
    offset = int(rng.integers(3))
    buffer = rng.integers(2, size=offset + size).astype(values.dtype)
    view = View(dtype, buffer, values.shape, strides, offset)
    view.array[...] = values
    return view
