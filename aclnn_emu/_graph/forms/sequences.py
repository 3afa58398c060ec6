"""The parts of attention around its product, and the LSTM."""

from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import direct, form, like_first
from aclnn_emu._graph.values import Value, constant
from aclnn_emu._nn.parameters import invalid

# For each gate_order, where the gates lie that aclnnLSTM takes as i, f, j and o.
_GATES = ((0, 2, 1, 3), (0, 1, 2, 3))


def _latent_cache(g: Lowering, kv: Value, gamma: Value, cos: Value, *rest: Any) -> Any:
    v = None if g.chip.has_register_kernels else rest[8]  # the 950 passes over it
    pair = (gamma, v) if v else (cos, gamma)
    outputs = [(kv.shape[:-1] + each.shape[-1:], kv.dtype) for each in pair]
    return g.KvRmsNormRopeCacheV2(kv, gamma, cos, *rest, outputs=outputs)


def _lstm(g: Lowering, x: Value, w: Value, b: Value, *rest: Any) -> list[Value]:
    """w holds the weights of x above those of the state. Every output has all steps."""
    *states, forget_bias, order = rest
    (steps, batch, features), width = x.shape, w.shape[1] // 4
    if w.shape != (features + width, 4 * width) or b.shape != w.shape[1:] or not w.array.size:
        raise invalid(f"x is {x}, w is {w} and b is {b}; w must be [inputs + n, 4n], and b [4n]")
    state, columns = (
        (1, batch, width),
        np.arange(4 * width).reshape(4, -1)[[*_GATES[order]]].ravel(),
    )
    if any(each and each.array.size != batch * width for each in states):
        raise invalid(f"init_h and init_c must be {list(state)}")
    states = [g.cast(each or g.empty(state, b.dtype), DType.FLOAT) for each in states]
    weights, bias = (g.cast(each, DType.FLOAT).array[..., columns].T for each in (w, b))
    extra = np.repeat([0, forget_bias, 0, 0], width)
    arrays = weights[:, :features].copy(), weights[:, features:].copy(), bias, extra
    each = ((steps, batch, width), DType.FLOAT)
    y, _, _, (i,), (j,), (f,), (o,), _, (c,), (tanh_c,) = g.LSTM(
        g.cast(x, DType.FLOAT),
        [constant(array, DType.FLOAT) for array in arrays],
        [value.reshaped(state) for value in states],
        *(None, True, 1, 0.0, True, False, False),
        outputs=[each, *[(state, DType.FLOAT)] * 2, *[[each]] * 7],
    )
    kept = (g.cast(value, b.dtype) for value in (c, i, j, f, o, tanh_c))
    return [g.cast(y, b.dtype), g.cast(y, x.dtype), *kept]


like_first(
    "MaskedSoftmaxWithRelPosBias",
    "x atten_mask? relative_pos_bias >y scale_value=1.0 inner_precision_mode=0",
)
_ROTARY = "rotary_mode=0 partial_slice=[0,0]"
direct("InplacePartialRotaryMul", f"x cos sin >x {_ROTARY}", "InplacePartialRotaryMul")
direct("InplacePartialRotaryMulGrad", f"dy cos sin >dy {_ROTARY}", "InplacePartialRotaryMulGrad")
direct(
    "KvCompressEpilog",
    "cache x slot_mapping >cache quant_group_size=64 quant_mode=1 round_scale=True x_scale=1.0",
    "KvCompressEpilog",
)
direct(
    "ScatterPaKvCacheWithKScale",
    "key value key_cache value_cache slot_mapping key_scale key_scale_cache "
    ">key_cache >value_cache >key_scale_cache cache_layout='BNBD'",
    "ScatterPaKvCacheWithKScale",
)
direct(
    "ScatterPaKvCache",
    "key key_cache slot_mapping value value_cache compress_lens? compress_seq_offset? seq_lens? "
    ">key_cache >value_cache cache_mode='Norm' scatter_mode='None' strides=[1,1] offsets=[0,0]",
    "ScatterPaKvCache",
)
form(
    "KvRmsNormRopeCache",
    "kv gamma cos sin index k_cache ckv_cache k_rope_scale? c_kv_scale? k_rope_offset? "
    "c_kv_offset? v? >k_cache >ckv_cache >k_rope >c_kv epsilon=1e-5 cache_mode='Norm' "
    "is_output_kv=False",
    "KvRmsNormRopeCache KvRmsNormRopeCacheV2",
    _latent_cache,
)
form(
    "AddLora",
    "y x weightB indices weightA? >y_out layer_idx=0 scale=0.001 y_offset=0 y_slice_size=-1",
    "AddLora",
    lambda g, *arguments: g.AddLora(*arguments)[1],
)
form(
    "DynamicRNN",
    "x/3 w/2 b !seq_length? init_h? init_c? !wci? !wcf? !wco? !mask? "
    ">y >output_h >output_c >i >j >f >o >tanhc !cell_type='LSTM' !direction='UNIDIRECTIONAL' "
    "!cell_depth=1 !use_peephole=False !keep_prob=1.0 !cell_clip=-1.0 !num_proj=0 !time_major=True "
    "!activation='tanh' forget_bias=0.0 gate_order='ijfo'(ijfo|ifjo) ~is_training=True",
    "LSTM",
    _lstm,
)
