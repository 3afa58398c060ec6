"""Calls with tensors of any dtype, FP4 too, and MX quantisation as the OCP specification has it.

Formats are tables of values, from ml_dtypes where it has them.
"""

import functools

import ml_dtypes
import numpy as np

from aclnn_emu._base.dtypes import DType
from support.draws import RANDOM
from support.library import Acl, int64s

E2M1, E1M2, E4M3, E5M2 = "FLOAT4_E2M1", "FLOAT4_E1M2", "FLOAT8_E4M3FN", "FLOAT8_E5M2"
E8M0, HIF8 = "FLOAT8_E8M0", "HIFLOAT8"
_TYPES = {
    E2M1: ml_dtypes.float4_e2m1fn,
    E4M3: ml_dtypes.float8_e4m3fn,
    E5M2: ml_dtypes.float8_e5m2,
    E8M0: ml_dtypes.float8_e8m0fnu,
    "BF16": ml_dtypes.bfloat16,
    "INT4": ml_dtypes.int4,
}
UNTOUCHED = 0x7B  # what the bytes of an output start as


def _numpy(dtype):
    return np.dtype(_TYPES.get(dtype, DType[dtype].storage))


def _hifloat8(bits):
    """After the sign, a prefix gives the width of the exponent, whose leading 1 is not stored."""
    sign, rest = (-1) ** int(bits[0]), bits[1:]
    if rest.startswith("0000"):
        return sign * 2.0 ** (int(rest, 2) - 23) if int(rest) else 0 if sign > 0 else np.nan
    widths = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
    prefix = next(each for each in widths if rest.startswith(each))
    field, fraction = rest[len(prefix) :][: widths[prefix]], rest[len(prefix) + widths[prefix] :]
    exponent = (-1) ** int(field[0]) * int("1" + field[1:], 2) if field else 0
    magnitude = int("1" + fraction, 2) * 2.0 ** (exponent - len(fraction))
    return sign * (magnitude if magnitude <= 2**15 else np.inf)


@functools.cache
def values_of(dtype):
    """By code."""
    if dtype == HIF8:
        return np.array([_hifloat8(f"{code:08b}") for code in range(256)])
    if dtype == E1M2:
        return np.outer([1, -1], np.arange(8) / 4).ravel()
    return np.arange(1 << DType[dtype].bits, dtype=np.uint8).view(_TYPES[dtype]).astype(float)


def largest(dtype):
    return np.nanmax(np.where(np.isinf(values_of(dtype)), 0, values_of(dtype)))


def held(values, dtype="BF16"):
    return np.asarray(values).astype(_numpy(dtype)).astype(float)


def normal(*shape, dtype="BF16", spread=0):
    """Values that the dtype holds. With `spread`, they are scaled by as many powers of two."""
    values = RANDOM.normal(size=shape) * 2.0 ** RANDOM.integers(-spread, spread + 1, shape)
    return held(values, dtype)


class Tensor:
    """Has values, or as an output only a shape. `layout` goes to `Acl.describe`."""

    def __init__(self, dtype, values=None, *, shape=None, **layout):
        self.dtype, self.layout = dtype, layout
        self.shape = np.shape(values) if shape is None else shape
        if values is None:
            size = int(np.prod(shape)) * DType[dtype].bits // 8
            self.data = np.full(size, UNTOUCHED, np.uint8)
        elif DType[dtype].bits == 4 or dtype == HIF8:
            codes = (np.ravel(values)[:, None] == values_of(dtype)).argmax(1).astype(np.uint8)
            self.data = codes if dtype == HIF8 else codes[::2] | codes[1::2] << 4
        else:
            self.data = np.ravel(values).astype(_numpy(dtype)).view(np.uint8)

    def place(self, acl):
        self.address = acl.upload(self.data)
        return acl.describe(self.address, self.shape, self.dtype, **self.layout)

    def fetch(self, acl):
        self.data = acl.download(self.address, self.data.shape, np.uint8)

    @property
    def values(self):
        if self.dtype == HIF8:
            return values_of(HIF8)[self.data].reshape(self.shape)
        if DType[self.dtype].bits == 4:
            codes = np.stack([self.data & 15, self.data >> 4], -1)
            return values_of(self.dtype)[codes].reshape(self.shape)
        return self.data.view(_numpy(self.dtype)).astype(float).reshape(self.shape)


def like(dtype, expected):
    return Tensor(dtype, shape=np.shape(expected))


def call(name, *arguments, soc="950", rules=()):
    """Runs it, and leaves each tensor with what the device then holds."""
    acl = Acl(soc=soc)

    def passed(value):
        if isinstance(value, Tensor):
            return value.place(acl)
        if isinstance(value, tuple):
            return acl.aclCreateIntArray(int64s(value), len(value))
        return value.encode() if isinstance(value, str) else value

    assert acl.run(name, *map(passed, arguments)) == 0, acl.aclGetRecentErrMsg()
    for each in arguments:
        if isinstance(each, Tensor):
            each.fetch(acl)
    assert acl.rules == list(rules)


def expect(name, inputs, *outputs, soc="950"):
    """Each output is a dtype and the exact values that it must get."""
    tensors = [like(*each) for each in outputs]
    call(name, *inputs, *tensors, soc=soc)
    for position, (tensor, (_, expected)) in enumerate(zip(tensors, outputs, strict=True)):
        np.testing.assert_array_equal(tensor.values, expected, f"output {position}")


def decoded(elements, pairs):
    """From the outputs of `mx` along the last axis."""
    scales = pairs[1].reshape(*pairs[1].shape[:-2], -1).repeat(32, -1)
    return elements[1] * scales[..., : elements[1].shape[-1]]


def nearest(values, dtype, rounding="rint"):
    """Saturates, and gives zero for NaN."""
    values = np.nan_to_num(np.clip(values, -largest(dtype), largest(dtype)))
    if dtype in _TYPES and rounding == "rint":
        return values.astype(_TYPES[dtype]).astype(float)
    grid = np.unique(values_of(dtype)[np.isfinite(values_of(dtype))])
    at = grid.searchsorted(values, "right") - 1
    below, above = grid[at], grid[np.minimum(at + 1, grid.size - 1)]
    tie_goes_up = values > 0 if rounding == "round" else at % 2 == 0  # zero has an odd index
    goes_up = np.where(values - below == above - values, tie_goes_up, values > (below + above) / 2)
    return np.where(goes_up & (rounding != "floor"), above, below)


def mx_scale(peak, dtype, limit=0):
    """With a limit, the least power of two that brings the peak within it."""
    with np.errstate(all="ignore"):
        usual = np.floor(np.log2(peak)) - np.floor(np.log2(largest(dtype)))
        exponent = np.ceil(np.log2(peak / limit)) if limit else usual
    return np.where(np.isfinite(peak), 2.0 ** np.maximum(exponent, -127), np.nan)


def in_pairs(scales, axis):
    """From a list with each block's scales, which lack the axis."""
    scales = scales + [np.full_like(scales[0], 2.0**-127)] * (len(scales) % 2)
    return np.stack([np.stack(scales[0::2], axis), np.stack(scales[1::2], axis)], -1)


def mx(x, dtype, axis=-1, rounding="rint", limit=0, block=32, low_bound=0, peaks_in=None):
    """The elements and the scales, as outputs for `expect`."""
    blocks = np.split(x, range(block, x.shape[axis], block), axis)
    peaks = [abs(each).max(axis) for each in blocks]
    peaks = [held(each, peaks_in) for each in peaks] if peaks_in else peaks
    scales = [mx_scale(np.maximum(each, low_bound * (each > 0)), dtype, limit) for each in peaks]
    scaled = [each / np.expand_dims(s, axis) for each, s in zip(blocks, scales, strict=True)]
    elements = nearest(np.concatenate(scaled, axis), dtype, rounding)
    return (dtype, elements), (E8M0, in_pairs(scales, axis))


def mx_in_groups(x, ends, dtype, starts=None, **options):
    """Down the columns of a matrix. `starts` says where each group's pairs of scales go."""
    elements, pairs = [], np.full((len(x) // 64 + len(ends), x.shape[1], 2), 2.0**-127)
    for number, (first, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if first < end:
            (_, own), (_, scales) = mx(x[first:end], dtype, 0, **options)
            elements.append(own)
            pairs[starts[number] if starts else first // 64 + number :][: len(scales)] = scales
    return (dtype, np.concatenate(elements)), (E8M0, pairs)
