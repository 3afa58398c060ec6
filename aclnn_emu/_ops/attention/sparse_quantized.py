"""Sparse attention to a cache of quantised tiles, such as aclnnMlaPrologV3WeightNz fills."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.softmax import softmax_product
from aclnn_emu._ops.attention.sparse import POWERS_OF_TWO, KeyLists, with_sinks
from aclnn_emu._ops.attention.sparse_batch import (
    ANY_RANK,
    MODES,
    Batch,
    layout_names,
    optional_ints,
    plan_packed_batch,
    require_heads,
)
from aclnn_emu._ops.attention.tile_rows import LATENT, ROPE, ROW_BYTES, TILE, unpacked
from aclnn_emu._ops.experts.limits import FLOAT, INT32, TILING, optional
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op

_BYTES = {"*": kit.dtypes("INT8"), "950": kit.dtypes("INT8 FLOAT8_E4M3FN HIFLOAT8")}
_UNREAD = "value", "keyDequantScaleOptional", "valueDequantScaleOptional"
_ONLY_VALUES = {
    "keyQuantMode": 2,
    "valueQuantMode": 2,
    "attentionMode": 2,
    "quantScaleRepoMode": 1,
    "tileSize": TILE,
    "ropeHeadDim": ROPE,
}


def _only_value(name: str) -> kit.Step:
    only = _ONLY_VALUES[name]
    return kit.given(lambda value: TILING.within(name, value, only, only), name)


def _shapes(
    query: TensorInfo,
    key: TensorInfo,
    sparseIndices: TensorInfo,
    sinks: TensorInfo | None,
    sparseBlockSize: int,
    attentionOut: TensorInfo,
    chip: kit.Chip,
) -> None:
    TILING.shape(query, (*query.shape[:-1], LATENT + ROPE))
    TILING.shape(key, (*key.shape[:-1], ROW_BYTES))
    TILING.shape(attentionOut, (*query.shape[:-1], LATENT))
    TILING.shape(sparseIndices, (*query.shape[:-2], 1, *sparseIndices.shape[-1:]))
    TILING.require(chip.has_register_kernels or not sinks, f"{chip.family} takes no sinksOptional")
    TILING.shape(sinks, query.shape[-2:-1])
    TILING.divides("sparseBlockSize", sparseBlockSize, 1 if chip.has_register_kernels else 16)


def _kernel_takes(
    query: TensorInfo, key: TensorInfo, sparseIndices: TensorInfo, chip: kit.Chip
) -> None:
    require_heads(query, sorted(POWERS_OF_TWO + [48] * chip.has_register_kernels), chip)
    if key.dtype is DType.HIFLOAT8:
        TILING.shape(sparseIndices, (*sparseIndices.shape[:-1], 2048))


@op(
    "aclnnKvQuantSparseFlashAttentionV2",
    "",
    Input("query", kit.HALVES),
    *(Input(name, _BYTES, promotes=False) for name in ("key", "value")),
    kit.Indices("sparseIndices", INT32),
    *(optional(name, FLOAT, "", promotes=False) for name in _UNREAD[1:]),
    optional_ints("blockTable", "block_table"),
    optional_ints("actualSeqLengthsQuery", "query_lengths"),
    optional_ints("actualSeqLengthsKv", "key_lengths"),
    optional("sinksOptional", FLOAT, "sinks", promotes=False),
    kit.Real("scaleValue"),
    *map(kit.Value, ("keyQuantMode", "valueQuantMode", "sparseBlockSize")),
    *layout_names("Kv"),
    *MODES,
    *map(kit.Value, ("attentionMode", "quantScaleRepoMode", "tileSize", "ropeHeadDim")),
    Output("attentionOut", kit.HALVES, const=True),
    checks=[
        kit.same_dtype("query", "attentionOut"),
        kit.same_dtype("key", "value"),
        kit.done_if_empty("attentionOut"),
        *map(_only_value, _ONLY_VALUES),
        *kit.in_tiling(kit.provide("batch", plan_packed_batch), kit.not_empty("block_table")),
        _shapes,
        *kit.in_tiling(_kernel_takes),
        kit.provide("dtypes", lambda key, query: (key.dtype, query.dtype)),
        kit.provide(("key", "value"), lambda key, value: (key.as_bits(), value.as_bits())),
    ],
    masks="query sparseIndices block_table",
    max_rank=ANY_RANK,
    products=kit.SINCE_A2,
)
def quantized_sparse_attention(
    query: Array,
    key: Array,
    sparseIndices: Array,
    block_table: Array | None,
    query_lengths: Array | None,
    key_lengths: Array | None,
    sinks: Array | None,
    scaleValue: float,
    sparseBlockSize: int,
    key_info: TensorInfo,
    dtypes: tuple[DType, DType],
    batch: Batch,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """Attention of each query to its own list of quantised latent keys, which are also values."""
    launch.unused(*_UNREAD)
    queries = query.reshape(-1, *query.shape[-2:]) * np.float32(scaleValue)
    lists = KeyLists(sparseIndices, sparseBlockSize, chip, launch)
    pages = batch.pages(key_info, key, launch)
    out = np.zeros((*queries.shape[:2], 1, LATENT), np.float32)
    for rows, slots, seen in batch.sequences(query_lengths, key_lengths, block_table, pages):
        for row, limit in zip(rows, seen, strict=True):
            chosen = slots[lists.chosen(row, limit)]
            if chosen.size:
                keys = unpacked(pages.read(chosen)[:, 0], *dtypes)
                scores, values = with_sinks(
                    (queries[row] @ keys.T)[:, None], keys[:, :LATENT], sinks
                )
                out[row] = softmax_product(scores, values[None]).values
    pages.report()
    return out.reshape(*query.shape[:-1], LATENT)


quantized_sparse_attention.variant(
    "aclnnKvQuantSparseFlashAttention",
    header="aclnn_kv_quant_sparse_flash_attention.h",
    fixed={"sinks": None},
)
