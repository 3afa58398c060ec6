"""Optimiser steps on lists of parameters."""

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.foreach.lists import one_dtype, same_length, same_shapes
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    Bool,
    Constraint,
    InOutList,
    Input,
    InputList,
    Launch,
    Layout,
    Real,
    dtypes,
    invalid,
    op,
    refused,
    same_dtype,
)

Arrays = list[Array]

_NEGLIGIBLE = float(np.float32(1e-6))  # a momentum or dampening below this counts as none
_BUFFERS = "momentumBufferListOptionalRef"


def _parallel(*names: str) -> list[Constraint]:
    def has_parameters(a: Arguments) -> None:
        if not a.paramsRef:
            raise invalid("paramsRef has no tensors")
        require_dtype("paramsRef[0]", a.paramsRef[0].dtype, FLOATS, a.family)

    return [has_parameters, same_length("paramsRef", *names), same_dtype("paramsRef", *names)]


def _not_negative(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in names:
            if a[name] < 0:
                raise invalid(f"{name} is {a[name]}; it cannot be negative")

    return rule


def _absent_if_empty(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name in names:
            if a[name] == () or (isinstance(a[name], Layout) and not a[name].size):
                setattr(a, name, None)

    return rule


def _unscaled(gradients: Arrays, scale: Array | None) -> Arrays:
    if scale is None:
        return gradients
    inverse = 1 / np.float32(scale.flat[0])
    return [each * inverse for each in gradients]


def _momentum_agrees(a: Arguments) -> None:
    if a.nesterov and (a.momentum <= 0 or abs(a.dampening) >= _NEGLIGIBLE):
        given = f"momentum is {a.momentum} and dampening is {a.dampening}"
        raise invalid(f"{given}; nesterov needs momentum, and no dampening")
    if (a.buffers is None) == (a.momentum >= _NEGLIGIBLE):
        wanted = "must be given" if a.buffers is None else "must be null or empty"
        raise invalid(f"momentum is {a.momentum}, so {_BUFFERS} {wanted}")


@op(
    "aclnnFusedSgd",
    "aclnn_fused_sgd.h",
    InOutList("paramsRef", FLOATS, const=True),
    InOutList("gradsRef", FLOATS, const=True),
    InOutList(_BUFFERS, FLOATS, const=True, optional=True, alias="buffers"),
    Input("gradScaleOptional", REALS | BOOL, optional=True, promotes=False),
    Real("weightDecay", "float"),
    Real("momentum", "float"),
    Real("lr", "float"),
    Real("dampening", "float"),
    Bool("nesterov"),
    Bool("maximize"),
    Bool("isFirstStep"),
    rules=[
        _absent_if_empty("buffers", "gradScaleOptional"),
        _not_negative("weightDecay", "momentum", "lr"),
        _momentum_agrees,
        *_parallel("gradsRef", "buffers"),
        same_shapes("paramsRef", "gradsRef", "buffers"),
    ],
    products=SINCE_A2,
)
def sgd(
    parameters: Arrays,
    gradients: Arrays,
    velocities: Arrays | None,
    scale: Array | None,
    decay: float,
    momentum: float,
    rate: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first: bool,
    *,
    buffers: tuple[Layout, ...] | None,
    launch: Launch,
) -> tuple[Arrays, Arrays, Arrays]:
    """One step of gradient descent with momentum; the gradients are left unscaled."""
    gradients = _unscaled(gradients, scale)
    new_parameters, new_velocities = [], []
    for at, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
        step = -gradient if maximize else gradient
        if decay:
            step = step + decay * parameter
        if velocities:
            velocity = step if is_first else momentum * velocities[at] + (1 - dampening) * step
            step = step + momentum * velocity if nesterov else velocity
            new_velocities.append(velocity)
        new_parameters.append(parameter - rate * step)
    # The first step only writes the buffers, so they need not be initialised.
    for at, layout in enumerate(buffers if buffers and is_first else ()):
        window = np.zeros(1, np.int64), layout.shape, layout.byte_strides
        launch.narrow(f"{_BUFFERS}[{at}]", *window, itemsize=layout.dtype.itemsize)
    return new_parameters, gradients, new_velocities


def _maxima_if_amsgrad(a: Arguments) -> None:
    if a.amsgrad and a.maxExpAvgSqsRef is None:
        raise invalid("amsgrad is true, so maxExpAvgSqsRef must be given")
    if a.amsgrad:
        same_shapes("paramsRef", "maxExpAvgSqsRef", refusal=refused)(a)


def _one_count_each(a: Arguments) -> None:
    for at, layout in enumerate(a.stateSteps):
        message = f"stateSteps[{at}] is {layout}; it must have one element"
        if not layout.size:
            raise invalid(message)
        if layout.size > 1:
            a.planning.warn(rules.OPERATOR_UNSPECIFIED, message + ", and only its first is read")


@op(
    "aclnnFusedAdamw",
    "aclnn_fused_adamw.h",
    InOutList("paramsRef", FLOATS, const=True),
    InputList("grads", FLOATS),
    InOutList("expAvgsRef", FLOATS, const=True),
    InOutList("expAvgSqsRef", FLOATS, const=True),
    InOutList("maxExpAvgSqsRef", FLOATS, const=True, optional=True),
    InputList("stateSteps", dtypes("FLOAT INT64"), promotes=False),
    Input("gradScaleOptional", REALS | BOOL, optional=True, promotes=False),
    Input("foundInfOptional", dtypes("FLOAT"), optional=True, promotes=False),
    Real("lr"),
    Real("beta1"),
    Real("beta2"),
    Real("weightDecay"),
    Real("eps"),
    Bool("amsgrad"),
    Bool("maximize"),
    rules=[
        _absent_if_empty("gradScaleOptional", "foundInfOptional"),
        _not_negative("lr", "beta1", "beta2", "weightDecay"),
        *_parallel("grads", "expAvgsRef", "expAvgSqsRef", "maxExpAvgSqsRef"),
        same_length("paramsRef", "stateSteps"),
        one_dtype("stateSteps"),
        same_shapes("paramsRef", "grads", "expAvgsRef", "expAvgSqsRef"),
        _maxima_if_amsgrad,
        _one_count_each,
    ],
    products=SINCE_A2,
)
def adamw(
    parameters: Arrays,
    gradients: Arrays,
    means: Arrays,
    squares: Arrays,
    maxima: Arrays | None,
    steps_done: Arrays,
    scale: Array | None,
    found_inf: Array | None,
    rate: float,
    beta1: float,
    beta2: float,
    decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> tuple[Arrays, Arrays, Arrays, Arrays | None]:
    """One step of AdamW. Unlike PyTorch's, stateSteps counts the steps before this one."""
    maxima = list(maxima) if maxima and amsgrad else None
    if found_inf is not None and found_inf.flat[0] == 1:
        return parameters, means, squares, maxima
    parameters, means, squares = list(parameters), list(means), list(squares)
    for at, gradient in enumerate(_unscaled(gradients, scale)):
        powers = np.power([beta1, beta2], float(steps_done[at].flat[0]) + 1)
        bias1, bias2 = (1 - powers).astype(np.float32)
        means[at] = beta1 * means[at] + (1 - beta1) * (-gradient if maximize else gradient)
        square = squares[at] = beta2 * squares[at] + (1 - beta2) * gradient * gradient
        if maxima:
            square = maxima[at] = np.maximum(maxima[at], square)
        step = rate / bias1 * means[at] / (np.sqrt(square) / np.sqrt(bias2) + eps)
        parameters[at] = parameters[at] * (1 - rate * decay) - step
    return parameters, means, squares, maxima
