"""Softmax and gates in one pass over dense float32. The output may be an input."""

from aclnn_emu._base.arrays import Array
from aclnn_emu._kernels._core import ffi, lib
from aclnn_emu._kernels.views import start_of

_LEAST_ELEMENTS, _SHORTEST_ROW = 1024, 16  # below these, NumPy is as fast


def _suit(x: Array, *others: Array) -> bool:
    return (
        x.size >= _LEAST_ELEMENTS
        and all(each.dtype.char == "f" and each.flags.c_contiguous for each in (x, *others))
        and all(each.shape == x.shape for each in others)
        and lib.has_fast_products()
    )


def try_gate(x: Array, exponent: Array, out: Array) -> bool:
    """x / (1 + e^exponent). Returns false for arrays that it does not take."""
    if is_fit := _suit(x, exponent, out):
        lib.gate_floats(start_of(x), start_of(exponent), x.size, start_of(out))
    return is_fit


def try_silu(x: Array, out: Array) -> bool:
    if is_fit := _suit(x, out):
        lib.gate_floats(start_of(x), ffi.NULL, x.size, start_of(out))
    return is_fit


def try_softmax(x: Array, axis: int, out: Array) -> bool:
    if is_fit := axis == x.ndim - 1 and x.shape[-1] >= _SHORTEST_ROW and _suit(x, out):
        lib.softmax_rows(start_of(x), x.size // x.shape[-1], x.shape[-1], start_of(out))
    return is_fit
