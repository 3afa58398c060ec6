"""Integer operands, their packed forms, and comparisons that allow for float32's own rounding."""

import struct

import numpy as np

from support.differential import TOLERANCES, DType
from support.draws import RANDOM
from support.low_bits import Tensor, held, largest, values_of

F16, F32, INT8, INT4, WORDS = "FLOAT16", "FLOAT", "INT8", "INT4", "INT32"
FRACTAL_NZ = 29


def whole(*shape, dtype=INT8):
    most = 128 if dtype == INT8 else 8
    return RANDOM.integers(-most, most, shape)


def positive(*shape, dtype=F32, about=1):
    return held(RANDOM.uniform(0.5, 1.5, shape) * about, dtype)


def grid_of(dtype):
    if dtype in (INT8, INT4, WORDS):
        return np.arange(-128, 128) if dtype == INT8 else np.arange(-8, 8)
    values = np.unique(values_of(dtype))
    return values[abs(values) <= largest(dtype)]


def as_words(tensor, dtype=WORDS):
    """The bytes of a 4-bit tensor, described as 32-bit elements."""
    tensor.dtype, tensor.shape = dtype, (*tensor.shape[:-1], tensor.shape[-1] // 8)
    if storage := tensor.layout.get("storage"):
        tensor.layout["storage"] = (*storage[:-1], storage[-1] // 8)
    return tensor


def tiled(dtype, values, width):
    """In FRACTAL_NZ."""
    *batch, rows, columns = values.shape
    padded = np.pad(values, [*[(0, 0)] * len(batch), (0, -rows % 16), (0, -columns % width)])
    strips = np.stack(np.split(padded, padded.shape[-1] // width, -1), -3)
    storage = (*strips.shape[:-2], strips.shape[-2] // 16, 16, width)
    return Tensor(dtype, strips, shape=values.shape, storage=storage, form=FRACTAL_NZ)


def transposed(tensor):
    """A view of a matrix."""
    rows, columns = tensor.shape
    tensor.layout = {"storage": tensor.shape} | tensor.layout | {"strides": (1, columns)}
    tensor.shape = columns, rows
    return tensor


def word(scale, offset=0):
    return struct.unpack("I", struct.pack("f", scale))[0] | int(offset) % 512 << 37 | 1 << 46


def packed(scales, offsets=0):
    return Tensor("UINT64", np.vectorize(word, [np.uint64])(scales, offsets))


def output(dtype, *shape):
    """For values of that shape."""
    return as_words(Tensor(INT4, shape=shape)) if dtype == WORDS else Tensor(dtype, shape=shape)


def read(tensor):
    if tensor.dtype != WORDS:
        return tensor.values
    nibbles = Tensor(INT4, shape=(*tensor.shape[:-1], tensor.shape[-1] * 8))
    nibbles.data = tensor.data
    return nibbles.values


def assert_nearest(tensor, ideal, rows=slice(None)):
    """Each element is the nearest that its dtype has. Only near a tie may it be either."""
    actual, grid = read(tensor)[rows], grid_of(tensor.dtype)
    least = abs(ideal[..., None] - grid).min(-1)
    assert actual.shape == ideal.shape
    np.testing.assert_array_less(abs(actual - ideal), least + 1e-4 + 1e-5 * abs(ideal).max())


def assert_dynamic(tensor, scale, values, axis=-1, most=0, rows=slice(None)):
    scales = abs(values).max(axis, keepdims=True) / (most or grid_of(tensor.dtype)[-1])
    np.testing.assert_allclose(scale.values[rows].ravel(), scales.ravel(), 1e-5)
    assert_nearest(tensor, values / scales, rows)


def assert_close(tensor, expected):
    tolerance = TOLERANCES[DType[tensor.dtype]]
    assert tensor.shape == expected.shape
    np.testing.assert_allclose(tensor.values, expected, tolerance, 1e-5 * abs(expected).max())


def is_untouched(tensor, rows=slice(None)):
    return np.array_equal(
        tensor.values[rows], Tensor(tensor.dtype, shape=tensor.shape).values[rows]
    )
