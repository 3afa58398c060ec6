"""Zeros and ones."""

from typing import Any

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_910
from aclnn_emu._kernels.philox import curand_unit, linear_words, thread_words
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    BOOL,
    REALS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Constraint,
    DType,
    Input,
    Launch,
    Layout,
    Output,
    Parameter,
    ScalarInput,
    done_if_empty,
    invalid,
    number,
    op,
    plain_format,
    same_dtype,
    same_shape,
)
from aclnn_emu._ops.random.keys import BY_VALUE, require_aligned, unspecified

_DTYPES = {"*": REALS | BOOL, "950": REALS | BOOL | WIDE_UNSIGNED}


def _one_probability(a: Arguments) -> None:
    a.probability = number(a.prob)
    if not 0 <= a.probability <= 1:
        raise invalid(f"prob is {a.probability}; allowed: 0 to 1")


def _many_probabilities(a: Arguments) -> None:
    plain_format("prob")(a)
    done_if_empty("out", "prob")(a)
    if 1 < a.prob.size < a.out.size:
        unspecified(
            a,
            f"prob is {a.prob}, and is not broadcast: of the {a.out.size} results, only the first "
            f"{a.prob.size} are defined",
        )


def _choose_generator(a: Arguments) -> None:
    a.is_threaded = a.chip.has_simt and a.out.dtype is not DType.DOUBLE
    if a.is_threaded and a.out.size:
        require_aligned(a)


def _units(seed: int, offset: int, size: int, is_threaded: bool) -> Array:
    if is_threaded:  # there is a thread for every four neighbours, however many they are
        return curand_unit(thread_words(seed, offset, -(-size // 4)).ravel()[:size])
    return curand_unit(linear_words(seed, offset, size))


def _skip_self(launch: Launch) -> None:
    """It gives only the shape, so it may be uninitialised."""
    launch.narrow("self", np.empty(0, np.int64))


def _bernoulli(
    *arguments: Any, launch: Launch, out: Layout, probability: float, is_threaded: bool
) -> Array:
    """Ones with one probability, else zeros."""
    *_, seed, offset = arguments
    _skip_self(launch)
    return _units(seed, offset, out.size, is_threaded) <= np.float32(probability)


def _bernoulli_tensor(*arguments: Any, launch: Launch, out: Layout, is_threaded: bool) -> Array:
    """Ones with a probability for each element, else zeros."""
    *_, prob, seed, offset = arguments
    _skip_self(launch)
    chances = prob.ravel()[: out.size].astype(np.float32)
    if not 0 <= chances.min() <= chances.max() <= 1:
        message = f"prob holds values from {chances.min()} to {chances.max()}; allowed: 0 to 1"
        launch.warn(rules.OPERATOR_UNSPECIFIED, message)
    if 1 < chances.size < out.size:
        chances = np.pad(chances, (0, out.size - chances.size))
    ones: Array = _units(seed, offset, out.size, is_threaded) <= chances
    return ones


def _declare(name: str, prob: Parameter, rule: Constraint, body: Any) -> None:
    options: Any = {"products": SINCE_910, "widens": False, "elementwise": True}
    alike = same_dtype("self", "out"), same_shape("self", "out"), plain_format("self")
    op(
        f"aclnn{name}",
        "aclnn_bernoulli.h",
        *(Input("self", _DTYPES), prob, *BY_VALUE, Output("out", _DTYPES)),
        rules=[
            only_on(SINCE_910, "{family} has no Bernoulli kernel for any dtype"),
            *alike,
            rule,
            _choose_generator,
        ],
        **options,
    )(body)
    # Not a twin, which would count as reading selfRef.
    op(
        f"aclnnInplace{name}",
        "aclnn_bernoulli.h",
        *(Output("selfRef", _DTYPES, const=True, alias="out"), prob, *BY_VALUE),
        rules=[
            only_on(SINCE_910, "{family} has no Bernoulli kernel for any dtype"),
            plain_format("out"),
            rule,
            _choose_generator,
        ],
        summary=f"aclnn{name}, in place.",
        **options,
    )(body)


_declare("Bernoulli", ScalarInput("prob", ALL_FLOATS), _one_probability, _bernoulli)
_declare(
    "BernoulliTensor",
    Input("prob", ALL_FLOATS, promotes=False),
    _many_probabilities,
    _bernoulli_tensor,
)
