"""Fourier transforms."""

from typing import Any, Literal

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_SIGNALS = kit.dtypes("FLOAT DOUBLE") | kit.COMPLEX
_LONGEST_RFFT = 1 << 18
_NORMS: dict[int, Literal["backward", "forward", "ortho"]] = {
    1: "backward",
    2: "forward",
    3: "ortho",
}


def _as_pairs(spectrum: Array) -> Array:
    return np.stack([spectrum.real, spectrum.imag], -1)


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
    checks=[
        kit.only_on(kit.SINCE_A2),
        kit.done_if_empty("self"),
        kit.provide("dim", _check_rfft),
    ],
    products=kit.A2_AND_A3,
)
def rfft(self: Array, n: int, dim: int, norm: int) -> Array:
    """The non-negative frequencies of a real signal, as pairs of real and imaginary parts."""
    return _as_pairs(np.fft.rfft(self, n, dim, _NORMS[norm]))


def _check_frames(
    self: TensorInfo,
    window: TensorInfo | None,
    nFft: int,
    hopLength: int,
    winLength: int,
    onesided: bool,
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


def _warn_of_strides(window: TensorInfo | None, planning: kit.Planning) -> None:
    if window and not window.is_contiguous:  # only self is made dense: acl_stft.cpp
        message = f"{window.name} has strides {list(window.strides)}; a card reads it as dense"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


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
        _check_spectrogram,
        _warn_of_strides,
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
    centred[margin : margin + winLength] = 1 if window is None else window
    frames = np.lib.stride_tricks.sliding_window_view(self, nFft, -1)[..., ::hopLength, :]
    transform: Any = np.fft.rfft if onesided else np.fft.fft
    spectrum: Array = transform(frames * centred, norm="ortho" if normalized else "backward").mT
    return spectrum if returnComplex else _as_pairs(spectrum)
