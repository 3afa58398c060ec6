"""AdamW whose moments are bytes: places in a table of 256 values, with a scale for each block."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, InOut, Input, TensorInfo, op
from aclnn_emu._ops.microscaling.blocks import maxima, spread
from aclnn_emu._ops.training.moments import decays_in_float

_BLOCK = _LEVELS = 256
_FLOAT, _BYTE = {DType.FLOAT}, {DType.UINT8}


def _decoded(codes: Array, table: Array, scales: Array) -> Array:
    return np.asarray(table[codes.ravel()] * spread(scales.ravel(), 0, _BLOCK, codes.size))


def _encoded(moment: Array, table: Array, *, keeps_sign: bool) -> tuple[Array, Array]:
    """The nearest entries, and the scales."""
    scales = maxima(np.abs(moment), 0, _BLOCK)
    values = moment / spread(scales, 0, _BLOCK, moment.size)
    codes = ((table[:-1] + table[1:]) / 2).searchsorted(values)
    codes[np.isnan(values)] = 0  # as for a block of zeros, in apply_adam_w_quant_fp32.h
    if keeps_sign:
        codes += np.where(values * table[codes] < 0, np.where(values > 0, 1, -1), 0)
    return codes.clip(0, _LEVELS - 1), scales


def _check_tables(qmapM: TensorInfo, qmapV: TensorInfo, blockSize: int) -> None:
    if blockSize != _BLOCK:
        raise kit.invalid(f"blockSize is {blockSize}; allowed: {_BLOCK}")
    if qmapM.size != _LEVELS:
        raise kit.invalid(f"qmapM is {qmapM}; it must have {_LEVELS} elements")
    kit.require_same_shape(qmapM, qmapV)


def _check_sizes(
    varRef: TensorInfo,
    grad: TensorInfo,
    mRef: TensorInfo,
    vRef: TensorInfo,
    absmaxMRef: TensorInfo,
    absmaxVRef: TensorInfo,
    step: TensorInfo,
    chip: kit.Chip,
) -> None:
    if not any(each.size for each in (varRef, mRef, vRef, absmaxMRef, absmaxVRef)):
        raise kit.NothingToDo
    kit.require_not_empty(varRef)
    kit.require_same_shape(varRef, grad, mRef, vRef)
    kit.require_shape(step, (1,))
    blocks = -(-varRef.size // _BLOCK)
    for each in (absmaxMRef, absmaxVRef):
        if each.size < blocks or (each.size > blocks and chip.has_register_kernels):
            raise kit.invalid(f"{each.name} is {each}; it must have {blocks} elements")


@op(
    "aclnnApplyAdamWQuant",
    "aclnn_apply_adam_w_quant.h",
    InOut("varRef", kit.FLOATS, any_shape=True),
    Input("grad", kit.FLOATS),
    *(InOut(name, _BYTE, promotes=False, any_shape=True) for name in ("mRef", "vRef")),
    *(Input(name, _FLOAT) for name in ("qmapM", "qmapV")),
    *(InOut(name, _FLOAT, spare=True) for name in ("absmaxMRef", "absmaxVRef")),
    kit.Indices("step", {DType.INT64}),
    *map(kit.Real, ("lr", "beta1", "beta2", "weightDecay", "eps", "gnormScale")),
    kit.Text("quantModeOptional", "char *"),  # reserved by the vendor
    kit.Value("blockSize"),
    checks=[
        kit.same_dtype("varRef", "grad"),
        *kit.in_tiling(_check_sizes, _check_tables),
        decays_in_float("beta1", "beta2"),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def quantized_adam_w(
    varRef: Array,
    grad: Array,
    mRef: Array,
    vRef: Array,
    qmapM: Array,
    qmapV: Array,
    absmaxMRef: Array,
    absmaxVRef: Array,
    step: Array,
    lr: float,
    beta1: float,
    beta2: float,
    weightDecay: float,
    eps: float,
    gnormScale: float,
) -> tuple[Array, ...]:
    """One step of AdamW with 8-bit moments. `step` counts those done, and the decay comes last."""
    qmapM, qmapV = qmapM.ravel(), qmapV.ravel()
    grad, count = grad.ravel() * gnormScale, np.float32(step.flat[0]) + 1
    m = beta1 * _decoded(mRef, qmapM, absmaxMRef) + (1 - beta1) * grad
    v = beta2 * _decoded(vRef, qmapV, absmaxVRef) + (1 - beta2) * grad * grad
    change = m / (1 - beta1**count) / (np.sqrt(v / (1 - beta2**count)) + eps)
    weights = (varRef.ravel() - lr * change) * (1 - lr * max(weightDecay, 0))
    m_codes, m_scales = _encoded(m, qmapM, keeps_sign=True)
    v_codes, v_scales = _encoded(v, qmapV, keeps_sign=False)
    return weights, m_codes, v_codes, m_scales, v_scales
