"""Fourier transforms."""

from typing import Any, Literal

import numpy as np

from aclnn_emu._base.products import A2_AND_A3, SINCE_A2
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    COMPLEX,
    Arguments,
    Array,
    Bool,
    DType,
    Input,
    Output,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    normal_axis,
    op,
    promote,
    refused,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.reduction.conditions import require_fit

_SIGNALS = dtypes("FLOAT DOUBLE") | COMPLEX
_LONGEST_RFFT = 1 << 18
_WHOLE_SIGNAL = -1  # as n
_NORMS: dict[int, Literal["backward", "forward", "ortho"]] = {
    1: "backward",
    2: "forward",
    3: "ortho",
}


def _as_pairs(spectrum: Array) -> Array:
    return np.stack([spectrum.real, spectrum.imag], -1)


def _require_out_dtype(a: Arguments, dtype: DType) -> None:
    if a.out.dtype is not dtype:
        raise refused(f"out has dtype {a.out.dtype}; it must be {dtype}")


def _check_rfft(a: Arguments) -> None:
    if not 1 <= a.self.rank <= 7:
        raise invalid(f"self is {a.self}; allowed ranks: 1 to 7")
    if a.n != _WHOLE_SIGNAL and not 0 < a.n <= _LONGEST_RFFT:
        raise invalid(f"n is {a.n}; allowed: 1 to {_LONGEST_RFFT}, or {_WHOLE_SIGNAL}")
    if a.norm not in _NORMS:
        raise invalid(f"norm is {a.norm}; allowed: 1 (none), 2 (1/n), 3 (1/sqrt(n))")
    a.dim = normal_axis("dim", a.dim, a.self.rank)
    shape = list(a.self.shape)
    a.n = shape[a.dim] if a.n == _WHOLE_SIGNAL else a.n
    shape[a.dim] = a.n // 2 + 1
    require_fit(a, "out", (*shape, 2))
    _require_out_dtype(a, DType.FLOAT)


@op(
    "aclRfft1D",
    "acl_rfft1d.h",
    Input("self", dtypes("FLOAT")),
    Value("n"),
    Value("dim"),
    Value("norm"),
    Output("out"),
    rules=[only_on(SINCE_A2), done_if_empty("self"), _check_rfft],
    products=A2_AND_A3,
)
def rfft(self: Array, n: int, dim: int, norm: int) -> Array:
    """The non-negative frequencies of a real signal, as pairs of real and imaginary parts."""
    return _as_pairs(np.fft.rfft(self, n, dim, _NORMS[norm]))


def _check_frames(a: Arguments) -> None:
    length = a.self.shape[-1]
    if not 0 < a.nFft <= length:
        raise invalid(f"nFft is {a.nFft}; allowed: 1 to the length of the signal, {length}")
    if a.hopLength <= 0:
        raise invalid(f"hopLength is {a.hopLength}; it must be positive")
    if not 0 < a.winLength <= a.nFft:
        raise invalid(f"winLength is {a.winLength}; allowed: 1 to nFft, {a.nFft}")
    if a.onesided and a.self.dtype in COMPLEX:
        raise invalid(f"self has dtype {a.self.dtype}, so onesided must be false")
    if a.window is not None:
        require_shape("windowOptional", a.window, (a.winLength,))


def _check_spectrogram(a: Arguments) -> None:
    *batch, length = a.self.shape
    frequencies = a.nFft // 2 + 1 if a.onesided else a.nFft
    frames = (length - a.nFft) // a.hopLength + 1
    shape = (*filter(None, batch), frequencies, frames)  # the vendor drops an empty batch
    require_shape("out", a.out, shape if a.returnComplex else (*shape, 2))
    done_if_empty("self")(a)
    real = DType.DOUBLE if a.self.dtype in (DType.DOUBLE, DType.COMPLEX128) else DType.FLOAT
    _require_out_dtype(a, promote(real, DType.COMPLEX64) if a.returnComplex else real)


@op(
    "aclStft",
    "acl_stft.h",
    Input("self", _SIGNALS, ranks=[1, 2], formats="ND"),
    Input("windowOptional", _SIGNALS, optional=True, alias="window"),
    Output("out", _SIGNALS),
    Value("nFft"),
    Value("hopLength"),
    Value("winLength"),
    Bool("normalized"),
    Bool("onesided"),
    Bool("returnComplex"),
    rules=[only_on(SINCE_A2), same_dtype("self", "window"), _check_frames, _check_spectrogram],
    products=SINCE_A2,
)
def stft(
    self: Array,
    window: Array | None,
    length: int,
    hop: int,
    window_length: int,
    normalized: bool,
    onesided: bool,
    returns_complex: bool,
) -> Array:
    """Short-time Fourier transform of a signal that the caller has already padded."""
    centred, margin = np.zeros(length, self.dtype), (length - window_length) // 2
    centred[margin : margin + window_length] = 1 if window is None else window
    frames = np.lib.stride_tricks.sliding_window_view(self, length, -1)[..., ::hop, :]
    transform: Any = np.fft.rfft if onesided else np.fft.fft
    spectrum: Array = transform(frames * centred, norm="ortho" if normalized else "backward").mT
    return spectrum if returns_complex else _as_pairs(spectrum)
