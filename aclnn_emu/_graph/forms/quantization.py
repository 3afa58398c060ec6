"""Operators whose results, or inputs, are narrow codes with scales."""

from typing import Any

from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import direct, form
from aclnn_emu._graph.values import Value
from aclnn_emu._ops.microscaling.scales import scale_shape

_IN_BLOCKS, _IN_MX, _STATIC = range(3)  # the modes of SwigluGroupQuant; the rest are dynamic
_BLOCK = 128


def _gelu(g: Lowering, x: Value, *rest: Any) -> Any:
    *factors_and_modes, code, rounding = rest
    is_static = factors_and_modes[-1] == "static"
    outputs = [(x.shape, dtype_of(code)), None if is_static else (x.shape[:-1], DType.FLOAT)]
    return g.GeluQuant(x, *factors_and_modes, rounding, code, outputs=outputs)


def _swiglu(g: Lowering, x: Value, weight: Value | None, groups: Value | None, *rest: Any) -> Any:
    code, mode = rest[1:3]
    shape = (*x.shape[:-1], x.shape[-1] // 2)
    scales = {
        _IN_BLOCKS: (*shape[:-1], -(-shape[-1] // _BLOCK)),
        _IN_MX: scale_shape(shape),
        _STATIC: (0,),
    }.get(mode, groups.shape if groups else (1,))
    outputs = [
        (shape, dtype_of(code) if mode < _STATIC else DType.HIFLOAT8),
        (scales, DType.FLOAT8_E8M0 if mode == _IN_MX else DType.FLOAT),
        (shape, x.dtype),
    ]
    return g.SwigluGroupQuant(x, weight, groups, *rest, outputs=outputs)


def _layer_norm(g: Lowering, x1: Value, x2: Value, gamma: Value, *rest: Any) -> Any:
    """An output that is not in use has one element."""
    scales2, mode = rest[3], rest[6]
    rows = x1.shape[: x1.rank - gamma.rank] if mode == "dynamic" else (1,)
    y2, rows2 = (x1.shape, rows) if scales2 else ((1,), (1,))
    outputs = [(x1.shape, DType.INT8), (y2, DType.INT8), x1]
    outputs += [(rows, DType.FLOAT), (rows2, DType.FLOAT)]
    return g.AddLayerNormQuant(x1, x2, gamma, *rest, outputs=outputs)


def _packed_scales(g: Lowering, scale: Value, offset: Value | None, rounding: int) -> Any:
    width = max(scale.shape[-1], offset.array.size if offset else 0)
    shape = (*scale.shape[:-1], width)
    words = g.TransQuantParamV3(scale, offset, rounding, shape=shape, dtype=DType.UINT64)
    return words.reshaped((1, width)) if offset and offset.rank > scale.rank else words


def _restored(g: Lowering, x: Value, scale: float, offset: float, code: int, twice: bool) -> Value:
    y = g.Muls(g.Adds(g.cast(x, DType.FLOAT), offset, 1), scale)
    return g.cast(g.Muls(y, scale) if twice else y, dtype_of(code))


def _packed_signs(g: Lowering, x: Value, rows: int) -> Any:
    return g.SignBitsPack(x, rows, shape=(rows, -(-x.shape[0] // 8) // max(rows, 1)))


def _unpacked_signs(g: Lowering, x: Value, rows: int, dtype: DType) -> Any:
    shape = (rows, 8 * x.shape[0] // max(rows, 1))
    return g.SignBitsUnpack(x, rows, dtype, shape=shape, dtype=dtype)


form(
    "GeluQuant",
    "x input_scale? input_offset? >y >out_scale "
    "approximate='none' quant_mode='dynamic' dst_type:Int=DT_INT8 round_mode='rint'",
    "GeluQuant",
    _gelu,
)
form(
    "SwigluGroupQuant",
    "x/1-8 weight? group_index? scale? >y >y_scale >y_origin dst_type:Int=DT_FLOAT8_E4M3FN "
    "quant_mode=0 block_size=0 round_scale=False clamp_limit=-1.0 dst_type_max=15.0 "
    "output_origin=False",
    "SwigluGroupQuant",
    _swiglu,
)
form(
    "AddLayerNormQuant",
    "x1 x2 gamma beta bias? scales1? scales2? zero_points1? zero_points2? >y1 >y2 >x >out_scales1 "
    ">out_scales2 quant_mode='dynamic' epsilon=1e-5 additional_output=False div_mode=True",
    "AddLayerNormQuant",
    _layer_norm,
)
direct(
    "RmsNormDynamicQuant",
    "x gamma smooth_scales? beta? >y >scale epsilon=1e-6 !dst_type:Int=DT_INT8",
    "RmsNormDynamicQuant",
    DType.INT8,
)
form(
    "GroupNormSiluQuant",
    "x gamma? beta? quantScale >yOut >meanOut >rstdOut num_groups:Int eps=1e-5 activate_silu=True",
    "GroupNormSiluQuant",
    lambda g, x, *rest: g.GroupNormSiluQuant(x, *rest, dtype=x.dtype),
)
form(
    "TransQuantParamV2",
    "scale/1-2 offset? >y round_mode=0",
    "TransQuantParamV2 TransQuantParamV3",
    _packed_scales,
)
form(
    "AscendAntiQuant",
    "x >y scale:Float offset:Float dtype:Int=DT_FLOAT sqrt_mode=False",
    "AscendAntiQuant",
    _restored,
)
form("SignBitsPack", "x/1 >y size:Int", "SignBitsPack", _packed_signs)
form("SignBitsUnpack", "x/1 >y size:Int dtype:Type", "SignBitsUnpack", _unpacked_signs)
