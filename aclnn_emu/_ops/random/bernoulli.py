"""Zeros and ones."""

import numpy as np

from aclnn_emu._kernels.philox import curand_unit, linear_words, thread_words
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.random.keys import BY_VALUE, require_aligned
from aclnn_emu._ops.random.masks import is_certain

_DTYPES = {"*": kit.REALS | kit.BOOL, "950": kit.REALS | kit.BOOL | kit.WIDE_UNSIGNED}


def _one_probability(prob: kit.ScalarInfo) -> float:
    probability: float = kit.number(prob)
    if not 0 <= probability <= 1:
        raise invalid(f"prob is {probability}; allowed: 0 to 1")
    return probability


def _many_probabilities(prob: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
    kit.require_plain_format(prob)
    kit.stop_if_empty(out, prob)
    if 1 < prob.size < out.size:
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"prob is {prob}, and is not broadcast: of the {out.size} results, only the first "
            f"{prob.size} are defined",
        )


def _keeps_format(self: TensorInfo, out: TensorInfo, prob: object, chip: kit.Chip) -> None:
    """Only the DSA unit gives ND, and it takes one uncertain probability: aclnn_bernoulli.cpp."""
    if not (chip.has_dsa and isinstance(prob, kit.ScalarInfo)) or is_certain(kit.number(prob)):
        kit.require_result_format(self, out)


def _is_threaded(out: TensorInfo, offset: int, chip: kit.Chip) -> bool:
    is_threaded = chip.has_simt and out.dtype is not DType.DOUBLE
    if is_threaded and out.size:
        require_aligned(offset)
    return is_threaded


def _units(seed: int, offset: int, size: int, is_threaded: bool) -> Array:
    if is_threaded:  # there is a thread for every four neighbours, however many they are
        return curand_unit(thread_words(seed, offset, -(-size // 4)).ravel()[:size])
    return curand_unit(linear_words(seed, offset, size))


def _bernoulli(
    seed: int,
    offset: int,
    launch: kit.Launch,
    out: TensorInfo,
    probability: float,
    is_threaded: bool,
) -> Array:
    """Ones with one probability, else zeros."""
    launch.unused("self")  # it gives only the shape
    return _units(seed, offset, out.size, is_threaded).reshape(out.shape) <= np.float32(probability)


def _bernoulli_tensor(
    prob: Array, seed: int, offset: int, launch: kit.Launch, out: TensorInfo, is_threaded: bool
) -> Array:
    """Ones with a probability for each element, else zeros."""
    launch.unused("self")
    chances = prob.ravel()[: out.size].astype(np.float32)
    if not 0 <= chances.min() <= chances.max() <= 1:
        message = f"prob holds values from {chances.min()} to {chances.max()}; allowed: 0 to 1"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    if 1 < chances.size < out.size:
        chances = np.pad(chances, (0, out.size - chances.size))
    ones: Array = _units(seed, offset, out.size, is_threaded) <= chances
    return ones.reshape(out.shape)


def _declare(name: str, prob: kit.Parameter, check: kit.Function, body: kit.Function) -> None:
    exists = kit.only_on(kit.SINCE_910, "{family} has no Bernoulli kernel for any dtype")
    alike = kit.same_dtype("self", "out"), kit.same_shape("self", "out"), kit.plain_format("self")
    last = check, kit.provide("is_threaded", _is_threaded)
    bernoulli = op(
        f"aclnn{name}",
        "aclnn_bernoulli.h",
        *(Input("self", _DTYPES), prob, *BY_VALUE, Output("out", _DTYPES)),
        checks=[exists, *alike, *last, _keeps_format],
        products=kit.SINCE_910,
        widens=False,
        may_alias=True,
    )(body)
    # Not a twin, which would count as reading selfRef.
    bernoulli.variant(
        f"aclnnInplace{name}",
        parameters=(Output("selfRef", _DTYPES, const=True, alias="out"), prob, *BY_VALUE),
        checks=[exists, kit.plain_format("out"), *last],
        summary=f"aclnn{name}, in place.",
    )


_declare(
    "Bernoulli",
    kit.ScalarInput("prob", kit.ALL_FLOATS),
    kit.provide("probability", _one_probability),
    _bernoulli,
)
_declare(
    "BernoulliTensor",
    Input("prob", kit.ALL_FLOATS, promotes=False),
    _many_probabilities,
    _bernoulli_tensor,
)
