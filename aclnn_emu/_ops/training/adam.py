"""Adam steps in TensorFlow's form, whose settings are tensors, and one that keeps an average."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, InOut, Input, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import LOST_UPDATE, warn_of_strides
from aclnn_emu._ops.tensor_lists import single_element
from aclnn_emu._ops.training.moments import blended, decays_in_float, moved_towards

_ADAM_SETTINGS = ("beta1Power", "beta2Power", "lr", "beta1", "beta2", "epsilon")
_ADAMW_SETTINGS = ("beta1Power", "beta2Power", "lr", "weightDecay", "beta1", "beta2", "eps")
_VAR = InOut("varRef", kit.FLOATS, alias="var")


def _state(name: str) -> InOut:
    return InOut(f"{name}Ref", kit.FLOATS, shape="var", alias=name)


def _scalars(*settings: Array) -> list[float]:
    return [each.flat[0] for each in settings]  # as float32, which divides by 0 without an error


def _shaped_alike(var: TensorInfo, *others: TensorInfo) -> None:
    for each in others:  # to elewise_tiling.cpp, all shapes of one element are alike
        kit.require_result_shape(each, var.shape, kit.tiling_error)


def _apply_adam(
    var: Array,
    m: Array,
    v: Array,
    grad: Array,
    useNesterov: bool,
    *settings: Array,
    m_info: TensorInfo,
    v_info: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, Array, Array]:
    """One step of Adam. The powers are those of this step."""
    warn_of_strides(launch, LOST_UPDATE, m_info, v_info)  # no outputs in apply_adam_def.cpp
    power1, power2, lr, beta1, beta2, epsilon = _scalars(*settings)
    m, v = moved_towards(m, grad, beta1), moved_towards(v, grad * grad, beta2)  # apply_adam_dag.h
    direction = blended(m, grad, beta1) if useNesterov else m
    return var - lr * np.sqrt(1 - power2) / (1 - power1) * direction / (np.sqrt(v) + epsilon), m, v


op(
    "aclnnApplyAdam",
    "",
    _VAR,
    *(InOut(name, kit.FLOATS, const=True) for name in "mv"),
    *(Input(name, {DType.FLOAT}, promotes=False) for name in _ADAM_SETTINGS),
    Input("grad", kit.FLOATS),
    kit.Bool("useLocking"),  # changes nothing, since a stream runs one task at a time
    kit.Bool("useNesterov"),
    checks=[
        kit.same_dtype("var", "m", "v", "grad"),
        kit.done_if_empty("var"),
        kit.given(_shaped_alike, "var", "m", "v", "grad"),
        single_element(*_ADAM_SETTINGS),
    ],
    max_rank=kit.ANY_RANK,
    products="950",
)(kit.given(_apply_adam, "var", "m", "v", "grad", "useNesterov", *_ADAM_SETTINGS))


def _maximum_if_amsgrad(amsgrad: bool, maximum: TensorInfo | None) -> None:
    if amsgrad and not maximum:
        raise kit.missing("maxGradNormOptional")


def _stored_alone(*settings: TensorInfo, var: TensorInfo) -> None:
    """They reach apply_adam_w_tiling.cpp as they are, and it looks at their storage."""
    for each in settings if var.size else ():
        if math.prod(each.storage_shape) != 1:
            given = f"{each.name} has storage shape {list(each.storage_shape)}"
            raise kit.refused(f"{given}; a card takes no view of a larger tensor")


def _apply_adam_w(
    var: Array,
    m: Array,
    v: Array,
    grad: Array,
    maximum: Array,
    amsgrad: bool,
    maximize: bool,
    *settings: Array,
) -> tuple[Array, Array, Array]:
    """One step of AdamW. The powers are those of the step before, and the maximum is only read."""
    power1, power2, lr, decay, beta1, beta2, eps = _scalars(*settings)
    m, v = blended(m, -grad if maximize else grad, beta1), blended(v, grad * grad, beta2)
    # The page has the maximum stored in vRef; the vendor's kernel, in op_kernel/arch35, has not.
    # The signs are those of apply_adam_w_dag.h. They show once a beta has been rounded to 1.
    deviation = np.sqrt((np.maximum(maximum, v) if amsgrad else v) / -(power2 * beta2 - 1))
    return var * (1 - lr * decay) + lr / (power1 * beta1 - 1) * m / (deviation + eps), m, v


op(
    "aclnnApplyAdamW",
    "",
    _VAR,
    *map(_state, "mv"),
    *(Input(name, kit.FLOATS) for name in _ADAMW_SETTINGS),
    Input("grad", kit.FLOATS, shape="var"),
    Input("maxGradNormOptional", kit.FLOATS, shape="var", alias="maximum", optional=True),
    kit.Bool("amsgrad"),
    kit.Bool("maximize"),
    checks=[
        _maximum_if_amsgrad,
        kit.same_dtype("var", "m", "v", "grad", "maximum", *_ADAMW_SETTINGS),
        single_element(*_ADAMW_SETTINGS, refusal=invalid),
        kit.given(_stored_alone, *_ADAMW_SETTINGS),
    ],
    max_rank=kit.ANY_RANK,
    products="950",
    masks="maximum",
)(
    kit.given(
        _apply_adam_w, "var", "m", "v", "grad", "maximum", "amsgrad", "maximize", *_ADAMW_SETTINGS
    )
)


@op(
    "aclnnApplyFusedEmaAdam",
    "",
    Input("grad", kit.FLOATS),
    _VAR,
    *(InOut(f"{name}Ref", kit.FLOATS, alias=name) for name in "mvs"),
    kit.Indices("step", {DType.INT64}),
    *map(kit.Real, ("lr", "emaDecay", "beta1", "beta2", "eps")),
    kit.Value("mode", choices=(0, 1)),
    kit.Bool("biasCorrection"),
    kit.Real("weightDecay"),
    checks=[
        kit.same_dtype("grad", "var", "m", "v", "s"),
        kit.done_if_all_empty("var", "m", "v", "s"),
        *kit.in_tiling(kit.same_shape("var", "grad", "m", "v", "s"), kit.not_empty("step")),
        decays_in_float("emaDecay", "beta1", "beta2"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="step",
)
def apply_fused_ema_adam(
    grad: Array,
    var: Array,
    m: Array,
    v: Array,
    s: Array,
    step: Array,
    lr: float,
    emaDecay: float,
    beta1: float,
    beta2: float,
    eps: float,
    mode: int,
    biasCorrection: bool,
    weightDecay: float,
) -> tuple[Array, Array, Array, Array]:
    """One step of Adam, or in mode 1 of AdamW; sRef keeps a moving average of varRef."""
    decay = weightDecay * var
    grad = grad if mode else grad + decay
    m, v = blended(m, grad, beta1), blended(v, grad * grad, beta2)
    powers = np.power([beta1, beta2], step.flat[0]) if biasCorrection else np.zeros(2)
    bias1, bias2 = (1 - powers).astype(np.float32)
    var = var - lr * (m / bias1 / (np.sqrt(v / bias2) + eps) + (decay if mode else 0))
    return var, m, v, blended(s, var, emaDecay)
