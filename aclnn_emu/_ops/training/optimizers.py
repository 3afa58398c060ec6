"""Optimiser steps, on one parameter or on lists of them."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import LOST_UPDATE, warn_of_strides
from aclnn_emu._ops.tensor_lists import Tensors, one_dtype, same_length, same_shapes, single_element
from aclnn_emu._ops.training.moments import blended, decays_in_float, moved_towards

Arrays = list[Array]

_NEGLIGIBLE = float(np.float32(1e-6))  # a momentum or dampening below this counts as none
_SCALES = kit.REALS | kit.WIDE_UNSIGNED | kit.BOOL
_BUFFERS = "momentumBufferListOptionalRef"


def _has_parameters(params: Tensors, chip: kit.Chip) -> None:
    if not params:
        raise invalid("paramsRef has no tensors")
    kit.require_dtype(params[0].name, params[0].dtype, kit.FLOATS, chip.family)


def _parallel(*names: str) -> list[kit.Function]:
    return [_has_parameters, same_length("params", *names), kit.same_dtype("params", *names)]


def _not_negative(*names: str) -> kit.Step:
    def check(*values: float) -> None:
        for name, value in zip(names, values, strict=True):
            if value < 0:
                raise invalid(f"{name} is {value}; it cannot be negative")

    return kit.given(check, *names)


def _absent_if_empty(*names: str) -> kit.Step:
    def present(*values: TensorInfo | Tensors | None) -> list[TensorInfo | Tensors | None]:
        return [each if getattr(each, "size", each) else None for each in values]

    return kit.provide(names, kit.given(present, *names))


def _not_all_empty(params: Tensors) -> None:
    """Phase 1 drops the empty ones, and the tiling wants at least one."""
    if not any(each.size for each in params):
        raise kit.refused("every tensor of paramsRef is empty")


def _copies_flat_tensors(params: Tensors, planning: kit.Planning, *states: Tensors | None) -> None:
    """The last copies start from flat views, so others fail unnoticed: aclnn_fused_sgd.cpp."""
    kit.note_copy_onto_itself(planning, [x for x in params if x.rank == 1 or x.size == 1])
    updated = (x for each in (params, *states) for x in each or ())
    warn_of_strides(planning, LOST_UPDATE, *(x for x in updated if x.rank > 1))


def _stores_gradients(grads: Tensors, scale: TensorInfo | None) -> Tensors | None:
    return grads if scale else None  # fused_sgd_f32.h


def _unscaled(gradients: Arrays, scale: Array | None) -> Arrays:
    if scale is None:
        return gradients
    inverse = 1 / np.float32(scale.flat[0])
    return [each * inverse for each in gradients]


def _momentum_agrees(
    nesterov: bool, momentum: float, dampening: float, buffers: Tensors | None
) -> None:
    if nesterov and (momentum <= 0 or abs(dampening) >= _NEGLIGIBLE):
        given = f"momentum is {momentum} and dampening is {dampening}"
        raise invalid(f"{given}; nesterov needs momentum, and no dampening")
    if (buffers is None) == (momentum >= _NEGLIGIBLE):
        wanted = "must be given" if buffers is None else "must be null or empty"
        raise invalid(f"momentum is {momentum}, so {_BUFFERS} {wanted}")


@op(
    "aclnnFusedSgd",
    "aclnn_fused_sgd.h",
    kit.InOutList("paramsRef", kit.FLOATS, const=True, alias="params"),
    kit.InOutList("gradsRef", kit.FLOATS, const=True, alias="grads"),
    kit.InOutList(_BUFFERS, kit.FLOATS, const=True, optional=True, alias="buffers"),
    Input("gradScaleOptional", _SCALES, optional=True, promotes=False, alias="scale"),
    kit.Real("weightDecay", "float"),
    kit.Real("momentum", "float"),
    kit.Real("lr", "float"),
    kit.Real("dampening", "float"),
    kit.Bool("nesterov"),
    kit.Bool("maximize"),
    kit.Bool("isFirstStep"),
    checks=[
        _absent_if_empty("buffers", "scale"),
        _not_negative("weightDecay", "momentum", "lr"),
        _momentum_agrees,
        *_parallel("grads", "buffers"),
        same_shapes("params", "grads", "buffers"),
        _not_all_empty,
        kit.provide("stored_grads", _stores_gradients),
        kit.given(_copies_flat_tensors, "params", "planning", "buffers", "stored_grads"),
    ],
    products=kit.SINCE_A2,
)
def sgd(
    params: Arrays,
    grads: Arrays,
    buffers: Arrays | None,
    scale: Array | None,
    weightDecay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    isFirstStep: bool,
    buffers_info: Tensors | None,
    launch: kit.Launch,
) -> tuple[Arrays, Arrays, Arrays]:
    """One step of gradient descent with momentum; the gradients are left unscaled."""
    grads = _unscaled(grads, scale)
    new_parameters, new_velocities = [], []
    for at, (parameter, gradient) in enumerate(zip(params, grads, strict=True)):
        step = -gradient if maximize else gradient
        if weightDecay:
            step = step + weightDecay * parameter
        if buffers:
            velocity = step if isFirstStep else momentum * buffers[at] + (1 - dampening) * step
            step = step + momentum * velocity if nesterov else velocity
            new_velocities.append(velocity)
        new_parameters.append(parameter - lr * step)
    # The first step only writes the buffers, so they need not be initialised.
    for each in buffers_info if buffers_info and isFirstStep else ():
        window = np.zeros(1, np.int64), each.shape, each.byte_strides
        launch.narrow(each.name, *window, itemsize=each.dtype.itemsize)
    return new_parameters, grads, new_velocities


def _maxima_if_amsgrad(amsgrad: bool, maxima: Tensors | None, params: Tensors) -> Tensors | None:
    """Their shapes are free, since aclnn_fused_adamw.cpp flattens them for the tiling."""
    if amsgrad and maxima is None:
        raise invalid("amsgrad is true, so maxExpAvgSqsRef must be given")
    for each, wanted in zip(maxima if maxima and amsgrad else (), params, strict=False):
        if each.size != wanted.size:
            raise kit.refused(f"{each.name} is {each}; it must have the size of {wanted}")
    return maxima if amsgrad else None


def _one_count_each(stateSteps: Tensors, planning: kit.Planning) -> None:
    for each in stateSteps:
        message = f"{each.name} is {each}; it must have one element"
        if not each.size:
            raise invalid(message)
        if each.size > 1:
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message + ", and only its first is read")


def _warn_of_shifted_counts(params: Arrays, counts: Arrays, launch: kit.Launch) -> None:
    """aclnn_fused_adamw.cpp drops the empty parameters, but not their counts."""
    for taken, at in enumerate(at for at, each in enumerate(params) if each.size):
        if taken != at and counts[taken].flat[0] != counts[at].flat[0]:
            given = f"paramsRef[{at}] follows an empty tensor"
            launch.warn_of_product(f"{given}, so a card takes its count from stateSteps[{taken}]")
            return


def _stepped(
    parameter: Array,
    mean: Array,
    square: Array,
    count: Array,
    lr: float,
    beta1: float,
    beta2: float,
    weightDecay: float,
    eps: float,
) -> Array:
    """The parameter after a step of AdamW, given the new moments and the old count."""
    bias1, bias2 = (1 - np.power([beta1, beta2], float(count.flat[0]) + 1)).astype(np.float32)
    step = lr / bias1 * mean / (np.sqrt(square) / np.sqrt(bias2) + eps)
    return np.asarray(parameter * (1 - lr * weightDecay) - step)


@op(
    "aclnnFusedAdamw",
    "aclnn_fused_adamw.h",
    kit.InOutList("paramsRef", kit.FLOATS, const=True, alias="params"),
    kit.InputList("grads", kit.FLOATS),
    kit.InOutList("expAvgsRef", kit.FLOATS, const=True, alias="means"),
    kit.InOutList("expAvgSqsRef", kit.FLOATS, const=True, alias="squares"),
    kit.InOutList(
        "maxExpAvgSqsRef", kit.FLOATS, const=True, optional=True, any_shape=True, alias="maxima"
    ),
    kit.InputList("stateSteps", kit.dtypes("FLOAT INT64"), promotes=False),
    Input("gradScaleOptional", _SCALES, optional=True, promotes=False, alias="scale"),
    Input("foundInfOptional", kit.dtypes("FLOAT"), optional=True, promotes=False, alias="foundInf"),
    kit.Real("lr"),
    kit.Real("beta1"),
    kit.Real("beta2"),
    kit.Real("weightDecay"),
    kit.Real("eps"),
    kit.Bool("amsgrad"),
    kit.Bool("maximize"),
    checks=[
        _absent_if_empty("scale", "foundInf"),
        _not_negative("lr", "beta1", "beta2", "weightDecay"),
        *_parallel("grads", "means", "squares", "maxima"),
        same_length("params", "stateSteps"),
        one_dtype("stateSteps"),
        same_shapes("params", "grads", "means", "squares"),
        kit.provide("used_maxima", _maxima_if_amsgrad),
        _one_count_each,
        _not_all_empty,
        kit.given(_copies_flat_tensors, "params", "planning", "means", "squares", "used_maxima"),
        decays_in_float("beta1", "beta2"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def adamw(
    params: Arrays,
    grads: Arrays,
    means: Arrays,
    squares: Arrays,
    maxima: Arrays | None,
    stateSteps: Arrays,
    scale: Array | None,
    foundInf: Array | None,
    lr: float,
    beta1: float,
    beta2: float,
    weightDecay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    launch: kit.Launch,
) -> tuple[Arrays, Arrays, Arrays, Arrays | None]:
    """One step of AdamW. Unlike PyTorch's, stateSteps counts the steps before this one."""
    maxima = list(maxima) if maxima and amsgrad else None
    if foundInf is not None and foundInf.flat[0] == 1:
        return params, means, squares, maxima
    _warn_of_shifted_counts(params, stateSteps, launch)
    params, means, squares = list(params), list(means), list(squares)
    settings = lr, beta1, beta2, weightDecay, eps
    for at, gradient in enumerate(_unscaled(grads, scale)):
        means[at] = blended(means[at], -gradient if maximize else gradient, beta1)
        square = squares[at] = blended(squares[at], gradient * gradient, beta2)
        if maxima:
            square = maxima[at] = np.maximum(maxima[at].reshape(square.shape), square)
        params[at] = _stepped(params[at], means[at], square, stateSteps[at], *settings)
    return params, means, squares, maxima


def _maximum_if_amsgrad(amsgrad: bool, maximum: TensorInfo | None) -> None:
    if amsgrad and maximum is None:
        raise kit.missing("maxGradNormOptionalRef")


def _copies_uncast_tensors(
    grad: TensorInfo, planning: kit.Planning, *states: TensorInfo | None
) -> None:
    """Mixed dtypes are cast to FLOAT and back: aclnn_apply_adam_w_v2.cpp."""
    given = [each for each in states if each]
    kept = grad.dtype if all(each.dtype is grad.dtype for each in given) else kit.DType.FLOAT
    kit.note_copy_onto_itself(planning, [each for each in given if each.dtype is kept])


@op(
    "aclnnApplyAdamWV2",
    "aclnn_apply_adam_w_v2.h",
    kit.InOut("varRef", kit.FLOATS),
    kit.InOut("mRef", kit.FLOATS, shape="varRef"),
    kit.InOut("vRef", kit.FLOATS, shape="varRef"),
    kit.InOut("maxGradNormOptionalRef", kit.FLOATS, optional=True, shape="varRef", alias="maximum"),
    Input("grad", kit.FLOATS, shape="varRef"),
    Input("step", kit.dtypes("FLOAT INT64"), promotes=False),
    *(kit.Real(each, "float") for each in ("lr", "beta1", "beta2", "weightDecay", "eps")),
    kit.Bool("amsgrad"),
    kit.Bool("maximize"),
    promotion=kit.in_float,
    checks=[
        _maximum_if_amsgrad,
        single_element("step", refusal=invalid),
        kit.given(_copies_uncast_tensors, "grad", "planning", "varRef", "mRef", "vRef", "maximum"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def _adamw_of_one(
    varRef: Array,
    mRef: Array,
    vRef: Array,
    maximum: Array | None,
    grad: Array,
    step: Array,
    lr: float,
    beta1: float,
    beta2: float,
    weightDecay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    chip: kit.Chip,
) -> tuple[Array, Array, Array, Array | None]:
    """One step of AdamW on one tensor. Unlike PyTorch's, step counts the steps before this one."""
    average = moved_towards if chip.has_buffer_kernels else blended  # apply_adam_w_v2_fp.h
    m, v = average(mRef, -grad if maximize else grad, beta1), blended(vRef, grad * grad, beta2)
    square = np.maximum(maximum, v) if amsgrad and maximum is not None else v
    var = _stepped(varRef, m, square, step, lr, beta1, beta2, weightDecay, eps)
    return var, m, v, square if amsgrad else None
