"""The core operators in plain NumPy, slow and literal."""

import ml_dtypes
import numpy as np

NUMPY_TYPES = {
    "FLOAT": np.float32,
    "FLOAT16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "DOUBLE": np.float64,
    "INT8": np.int8,
    "UINT8": np.uint8,
    "INT16": np.int16,
    "INT32": np.int32,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "INT64": np.int64,
    "UINT64": np.uint64,
    "BOOL": np.bool_,
    "FLOAT8_E4M3FN": np.uint8,
    "FLOAT8_E5M2": np.uint8,
    "HIFLOAT8": np.uint8,
}
GRID = 159744
LOW_WORD = 0xFFFFFFFF


def philox(low, high, seed):
    """The four words of each block; `low` and `high` are arrays of the counter's halves."""
    x = [low & LOW_WORD, low >> 32, high & LOW_WORD, high >> 32]
    key = [seed & LOW_WORD, seed >> 32]
    for _ in range(10):
        a, b = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
        x = [b >> 32 ^ x[1] ^ key[0], b & LOW_WORD, a >> 32 ^ x[3] ^ key[1], a & LOW_WORD]
        key = [(key[0] + 0x9E3779B9) & LOW_WORD, (key[1] + 0xBB67AE85) & LOW_WORD]
    return np.array(x)


def random_words(i, recipe, seed, offset, tensor_offset=0):
    i = np.asarray(i, np.uint64)
    offset = (offset + tensor_offset) % 2**64
    if recipe == "pytorch":
        low, high, word = (offset + 3) % 2**64 // 4 + i // (4 * GRID), i % GRID, i // GRID % 4
    else:
        low = i // 4 + (0 if recipe == "dsa" else tensor_offset)
        high, word = (low < i // 4).astype(np.uint64) + offset, i % 4
    return philox(low, high, seed)[word, np.arange(i.size)]


def fused_multiply_add(a, b, c):
    """In float32. The float64 sum is rounded to odd, which makes a second rounding harmless."""
    product, c = a.astype(np.float64) * float(b), float(c)
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    nudge = (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total).astype("f4")


def uniform(words, dtype, recipe, low, high):
    generated = dtype if dtype in ("FLOAT16", "BF16") else "FLOAT"
    f = np.float32

    def g(x):
        return f(x).astype(NUMPY_TYPES[generated]).astype(f)

    if recipe == "pytorch":
        unit = words.astype(f) * f(2**-32) + f(2**-33)
        y = g(fused_multiply_add(unit, g(g(high) - g(low)), g(low)))
        y = np.where(y == g(high), g(low), y)
    else:
        steps = 2 ** {"FLOAT": 23, "FLOAT16": 10, "BF16": 7}[generated]
        unit = (words % steps / steps).astype(f)
        span = {"compat": g(f(high) - f(low)), "chain": f(high - low), "dsa": g(g(high) - g(low))}
        y = g(g(unit * span[recipe]) + g(low))
        if recipe == "compat" and generated == "BF16":
            y = g(unit * (f(high) - f(low)) + f(low))
    if "INT" in dtype:
        limits = np.iinfo(NUMPY_TYPES[dtype])
        return np.array([min(max(int(x), limits.min), limits.max) for x in y], limits.dtype)
    return y.astype(NUMPY_TYPES[dtype])


def _hifloat8_magnitudes():
    values = [0.0, *(2.0**e for e in range(-22, -15))]
    for steps, exponents in (
        (8, [0, 1, -1, 2, 3, -2, -3]),
        (4, [*range(4, 8), *range(-4, -8, -1)]),
        (2, [*range(8, 16), *range(-8, -16, -1)]),
    ):
        values += [(1 + m / steps) * 2.0**e for e in exponents for m in range(steps)]
    return np.array(values)


def _to_hifloat8(y):
    magnitudes = _hifloat8_magnitudes()
    codes = np.argsort(magnitudes)[:-1]  # the last stands for infinity
    halfway = (magnitudes[codes][1:] + magnitudes[codes][:-1]) / 2
    code = codes[np.searchsorted(halfway, np.abs(y), side="right")]
    return np.where((y < 0) & (code > 0), code | 0x80, code).astype(np.uint8)


def quantize(updates, scales, zero_points, dtype):
    with np.errstate(all="ignore"):
        y = updates.astype("f4") / scales.astype("f4").ravel()
        if zero_points is not None:
            y = y + zero_points.astype("f4").ravel()
    y = np.where(np.isnan(y), np.float32(0), y)
    if dtype == "INT8":
        return np.rint(y).clip(-128, 127).astype(np.int8)
    if dtype == "HIFLOAT8":
        return _to_hifloat8(y)
    kind = getattr(ml_dtypes, dtype.lower())
    largest = float(ml_dtypes.finfo(kind).max)
    return y.clip(-largest, largest).astype(kind).view(np.uint8)


def quant_scatter(target, indices, codes, axis):
    for i, index in enumerate(indices):
        batch, start = index if indices.ndim == 2 else (i, index)
        window = [batch] + [slice(None)] * (target.ndim - 1)
        window[axis] = slice(start, start + codes.shape[axis])
        target[tuple(window)] = codes[i]


def index_put(target, subscripts, values, order):
    """Updates the target. Returns whether some element was given different values."""
    places = np.arange(target.size).reshape(target.shape)[subscripts]
    values = np.broadcast_to(values, places.shape).ravel()
    places, flat = places.ravel(), target.flatten()
    if order in ("first", "last"):
        step = 1 if order == "first" else -1
        written, winners = np.unique(places[::step], return_index=True)
        flat[written] = values[::step][winners]
        target[...] = flat.reshape(target.shape)
        return flat[places].tobytes() != values.tobytes()
    is_narrow = target.dtype in (np.float16, ml_dtypes.bfloat16)
    start = flat.astype("f4" if is_narrow else target.dtype)
    adds_last = order == "total" and start.dtype.kind == "f"
    sums = np.full_like(start, -0.0) if adds_last else start
    with np.errstate(all="ignore"):
        np.add.at(sums, places, values.astype(sums.dtype))
        flat[places] = (sums + start if adds_last else sums)[places].astype(target.dtype)
    target[...] = flat.reshape(target.shape)
    return False
