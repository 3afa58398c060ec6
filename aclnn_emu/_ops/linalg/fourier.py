"""Fourier transforms."""

from typing import Any, Literal

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import warn_if_stored_otherwise

_SIGNALS = kit.dtypes("FLOAT DOUBLE") | kit.COMPLEX
_LONGEST_RFFT = 1 << 18
_WINDOW_BLOCK = 32  # a card pads a window to a multiple of this
_NORMS: dict[int, Literal["backward", "forward", "ortho"]] = {
    1: "backward",
    2: "forward",
    3: "ortho",
}


def _as_pairs(spectrum: Array) -> Array:
    return np.stack([spectrum.real, spectrum.imag], -1)


def _spread_non_finite(signal: Array, spectrum: Array, axis: int) -> None:
    """rfft1_d.h and the STFT kernels multiply by a matrix, whose zeros hide no NaN or infinity."""
    is_hit = ~np.isfinite(signal).all(axis, keepdims=True)
    for part in (spectrum.real, spectrum.imag) if is_hit.any() else ():
        part[is_hit & np.isfinite(part)] = np.nan


def _require_out_dtype(out: TensorInfo, dtype: DType) -> None:
    if out.dtype is not dtype:
        raise kit.refused(f"out has dtype {out.dtype}; it must be {dtype}")


def _check_rfft(self: TensorInfo, n: int, dim: int, norm: int, out: TensorInfo) -> int:
    if not 1 <= self.rank <= 7:
        raise invalid(f"self is {self}; allowed ranks: 1 to 7")
    if not 0 < n <= _LONGEST_RFFT:  # acl_rfft1d.cpp lets -1 pass, but then takes it for a length
        raise invalid(f"n is {n}; allowed: 1 to {_LONGEST_RFFT}")
    if norm not in _NORMS:
        raise invalid(f"norm is {norm}; allowed: 1 (none), 2 (1/n), 3 (1/sqrt(n))")
    dim = kit.normal_axis("dim", dim, self.rank)
    shape = list(self.shape)
    shape[dim] = n // 2 + 1
    kit.require_result_shape(out, (*shape, 2), invalid)
    _require_out_dtype(out, DType.FLOAT)
    return dim


@op(
    "aclRfft1D",
    "acl_rfft1d.h",
    Input("self", kit.dtypes("FLOAT")),
    kit.Value("n"),
    kit.Value("dim"),
    kit.Value("norm"),
    Output("out"),
    checks=[kit.only_on(kit.SINCE_A2), kit.provide("dim", _check_rfft)],
    skips_if_empty="self",
    skips_on=kit.SINCE_A2,
    products=kit.A2_AND_A3,
)
def rfft(self: Array, n: int, dim: int, norm: int) -> Array:
    """The non-negative frequencies of a real signal, as pairs of real and imaginary parts."""
    signal = self[(slice(None),) * dim + (slice(n),)]
    spectrum = np.fft.rfft(signal, n, dim, _NORMS[norm])
    _spread_non_finite(signal, spectrum, dim)
    return _as_pairs(spectrum)


def _check_frames(
    self: TensorInfo, nFft: int, hopLength: int, winLength: int, onesided: bool
) -> None:
    length = self.shape[-1]
    if not 0 < nFft <= length:
        raise invalid(f"nFft is {nFft}; allowed: 1 to the length of the signal, {length}")
    if hopLength <= 0:
        raise invalid(f"hopLength is {hopLength}; it must be positive")
    if not 0 < winLength <= nFft:
        raise invalid(f"winLength is {winLength}; allowed: 1 to nFft, {nFft}")
    if onesided and self.dtype in kit.COMPLEX:
        raise invalid(f"self has dtype {self.dtype}, so onesided must be false")


def _has_own_kernel(
    nFft: int, hopLength: int, normalized: bool, onesided: bool, returnComplex: bool
) -> bool:
    """For this usual setting, acl_stft.cpp applies a FLOAT window by a product that broadcasts."""
    return (nFft, hopLength) == (400, 160) and onesided and not (normalized or returnComplex)


def _check_window(window: TensorInfo | None, nFft: int, winLength: int, is_tuned: bool) -> None:
    """If winLength is nFft, acl_stft.cpp passes any length. These are the ones that then work."""
    is_free = window and window.dtype is DType.FLOAT and window.rank == 1 and winLength == nFft
    if not (window and is_free and (window.size == 1 if is_tuned else window.size > nFft)):
        kit.require_shape(window, (winLength,))


def _check_spectrogram(
    self: TensorInfo,
    out: TensorInfo,
    nFft: int,
    hopLength: int,
    onesided: bool,
    returnComplex: bool,
) -> None:
    *batch, length = self.shape
    frequencies = nFft // 2 + 1 if onesided else nFft
    frames = (length - nFft) // hopLength + 1
    shape = (*filter(None, batch), frequencies, frames)  # the vendor drops an empty batch
    kit.require_shape(out, shape if returnComplex else (*shape, 2))
    kit.stop_if_empty(self)
    real = DType.DOUBLE if self.dtype in (DType.DOUBLE, DType.COMPLEX128) else DType.FLOAT
    _require_out_dtype(out, kit.promote(real, DType.COMPLEX64) if returnComplex else real)


def _warn_of_view(
    window: TensorInfo | None, nFft: int, winLength: int, is_tuned: bool, planning: kit.Planning
) -> None:
    """acl_stft.cpp makes only self dense, and pads or multiplies the window as it is stored."""
    if window and not window.is_contiguous:
        message = f"{window.name} has strides {list(window.strides)}; a card reads it as dense"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    elif window and window.dtype is DType.FLOAT:
        fails_to_pad = nFft % _WINDOW_BLOCK and len(window.storage_shape) > 1
        if winLength < nFft or is_tuned or fails_to_pad:
            warn_if_stored_otherwise(planning, window)


@op(
    "aclStft",
    "acl_stft.h",
    Input("self", _SIGNALS, ranks=[1, 2], formats="ND"),
    Input("windowOptional", _SIGNALS, optional=True, alias="window"),
    Output("out", _SIGNALS),
    kit.Value("nFft"),
    kit.Value("hopLength"),
    kit.Value("winLength"),
    kit.Bool("normalized"),
    kit.Bool("onesided"),
    kit.Bool("returnComplex"),
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.same_dtype("self", "window"),
        _check_frames,
        kit.provide("is_tuned", _has_own_kernel),
        _check_window,
        _check_spectrogram,
        _warn_of_view,
    ],
    products=kit.SINCE_A2,
)
def stft(
    self: Array,
    window: Array | None,
    nFft: int,
    hopLength: int,
    winLength: int,
    normalized: bool,
    onesided: bool,
    returnComplex: bool,
) -> Array:
    """Short-time Fourier transform of a signal that the caller has already padded."""
    centred, margin = np.zeros(nFft, self.dtype), (nFft - winLength) // 2
    centred[margin : margin + winLength] = 1 if window is None else window[:winLength]
    frames = np.lib.stride_tricks.sliding_window_view(self, nFft, -1)[..., ::hopLength, :] * centred
    transform: Any = np.fft.rfft if onesided else np.fft.fft
    spectrum: Array = transform(frames, norm="ortho" if normalized else "backward")
    if self.dtype == np.float32:  # the other dtypes go to a closed kernel
        _spread_non_finite(frames, spectrum, -1)
    return spectrum.mT if returnComplex else _as_pairs(spectrum.mT)
