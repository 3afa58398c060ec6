"""Chooses for each query the keys that sparse attention is to look at."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import pieces
from aclnn_emu._ops.attention.sparse_batch import (
    ANY_RANK,
    MODES,
    Batch,
    keys_on_950,
    layout_names,
    optional_ints,
    plan_batch,
    require_heads,
    require_like_nd,
    require_unpaged,
    require_usual_strides,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_HALVES, _INT32 = kit.dtypes("FLOAT16 BF16"), kit.dtypes("INT32")
_QUANTISED = {"*": kit.dtypes("INT8"), "950": kit.dtypes("INT8 FLOAT8_E4M3FN HIFLOAT8")}
_IN_HALVES, _IN_FLOAT = (DType.FLOAT16, DType.FLOAT16), (DType.BF16, DType.FLOAT)
_WEIGHTS_AND_SCALES = {
    DType.INT8: [_IN_HALVES],
    DType.HIFLOAT8: [_IN_FLOAT],
    DType.FLOAT8_E4M3FN: [_IN_HALVES, _IN_FLOAT],
}
_WIDTH = 128
_SCORE_ELEMENTS = 1 << 21
_SEQUENCES = (
    optional_ints("actualSeqLengthsQuery", "query_lengths"),
    optional_ints("actualSeqLengthsKey", "key_lengths"),
    optional_ints("blockTable", "block_table"),
)
_CHOICE = (*layout_names("Key"), kit.Value("sparseCount"), *MODES)


def _shapes(
    query: TensorInfo,
    key: TensorInfo,
    weights: TensorInfo,
    query_scale: TensorInfo | None,
    key_scale: TensorInfo | None,
    sparseCount: int,
    returnValues: bool,
    indices: TensorInfo,
    values: TensorInfo | None,
) -> None:
    if sparseCount not in (*range(1, 2049), *(() if key_scale else range(3072, 8193, 1024))):
        more = "" if key_scale else ", and multiples of 1024 up to 8192"
        raise invalid(f"sparseCount is {sparseCount}; allowed: 1 to 2048{more}")
    for each, tensor in ((weights, query), (query_scale, query), (key_scale, key)):
        kit.require_shape(each, tensor.shape[:-1])
    if returnValues and not values:
        raise invalid("returnValues is true, but sparseValuesOut is null")
    for each in (indices, values if returnValues else None):
        kit.require_shape(each, (*query.shape[:-2], 1, sparseCount))


def _dtypes(
    query: TensorInfo,
    weights: TensorInfo,
    key_scale: TensorInfo | None,
    values: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    kit.require_same_dtype(query, values)
    if key_scale:
        allowed = _WEIGHTS_AND_SCALES[query.dtype]
        if (weights.dtype, key_scale.dtype) not in allowed:
            given = f"weights have dtype {weights.dtype} and the scales {key_scale.dtype}"
            pairs = ", or ".join(f"{first} and {second}" for first, second in allowed)
            raise invalid(f"{given}; allowed with {query.dtype}: {pairs}")
    elif weights.dtype is not DType.FLOAT or chip.has_register_kernels:
        kit.require_same_dtype(query, weights)


def _kernel_takes(
    query: TensorInfo,
    block_table: TensorInfo | None,
    sparseCount: int,
    returnValues: bool,
    chip: kit.Chip,
) -> None:
    """As in lightning_indexer_tiling.cpp and quant_lightning_indexer_tiling.cpp."""
    require_heads(query, (8, 16, 24, 32, 64) if chip.has_register_kernels else range(1, 65), chip)
    if query.shape[-1] != _WIDTH:
        raise invalid(f"query is {query}; a card requires heads of {_WIDTH} values")
    if query.dtype is DType.HIFLOAT8 and sparseCount != 2048:
        raise invalid(f"sparseCount is {sparseCount}; with HIFLOAT8 it must be 2048")
    require_unpaged("returnValues", returnValues, block_table)


def _quantised_keys_are_dense(
    key: TensorInfo, key_scale: TensorInfo | None, block_table: TensorInfo | None, chip: kit.Chip
) -> None:
    """aclnn_quant_lightning_indexer.cpp looks at strided ones, and the 950's tiling at all."""
    for each in (key, key_scale) if key_scale else ():
        if chip.has_register_kernels or not each.is_contiguous:
            require_usual_strides(each, slice(int(bool(block_table)), None))


def _scores(query: Array, keys: Array, weights: Array, scale: Array | None, dtype: DType) -> Array:
    """The roundings of quant_lightning_indexer_vector1.h decide between keys that are close."""
    products = np.maximum(query @ keys.T, 0)
    if dtype is DType.INT8:
        weights, products = (kit.rounded(x, DType.FLOAT16) for x in (weights, products / 1024))
    scores: Array = (weights @ products)[:, 0]
    if scale is None:
        return scores
    return scores * scale if dtype is DType.INT8 else kit.rounded(scores * scale, DType.BF16)


_CHECKS: list[kit.Function] = [
    kit.same_dtype("query", "key"),
    kit.same_dtype("query_scale", "key_scale"),
    _dtypes,
    _quantised_keys_are_dense,
    kit.given(require_like_nd, "query", "key", "weights", "indices", "values"),
    kit.given(
        require_like_nd, "block_table", "query_lengths", "key_lengths", "query_scale", "key_scale"
    ),
    kit.done_if_all_empty("indices", "values"),
    *kit.in_tiling(kit.provide("batch", plan_batch), keys_on_950, _shapes, _kernel_takes),
]


@op(
    "aclnnLightningIndexer",
    "",
    *(Input(name, _HALVES, promotes=False) for name in ("query", "key")),
    Input("weights", kit.FLOATS, promotes=False),
    *_SEQUENCES,
    *_CHOICE,
    kit.Bool("returnValues"),
    Output("sparseIndicesOut", _INT32, const=True, alias="indices"),
    Output("sparseValuesOut", _HALVES, const=True, optional=True, alias="values"),
    checks=_CHECKS,
    fixed={"query_scale": None, "key_scale": None},
    masks="query weights block_table",
    widens=False,
    max_rank=ANY_RANK,
    products=kit.SINCE_A2,
)
def lightning_indexer(
    query: Array,
    key: Array,
    weights: Array,
    query_scale: Array | None,
    key_scale: Array | None,
    query_lengths: Array | None,
    key_lengths: Array | None,
    block_table: Array | None,
    sparseCount: int,
    returnValues: bool,
    query_info: TensorInfo,
    key_info: TensorInfo,
    key_scale_info: TensorInfo,
    batch: Batch,
    launch: kit.Launch,
) -> tuple[Array, Array | None]:
    """The keys with the greatest sum over heads of weights * relu(query @ key), best first."""
    *leading, heads, width = query.shape
    # Scales apply after the ReLU, as in quant_lightning_indexer_service_vector_arch22.h.
    weights = kit.widened(weights) * (1 if query_scale is None else query_scale)
    query = query.astype(np.float32).reshape(-1, heads, width)
    weights = weights.reshape(-1, 1, heads)
    sources = [batch.pages(key_info, key, launch)]
    if key_scale is not None:
        sources.append(batch.pages(key_scale_info, key_scale[..., None], launch))
    indices = np.full((len(query), sparseCount), -1, np.int32)
    values = np.full(indices.shape, -np.inf, np.float32)
    for rows, slots, seen in batch.sequences(query_lengths, key_lengths, block_table, sources[0]):
        keys, *scales = (each.read(slots)[:, 0].astype(np.float32) for each in sources)
        for part in pieces(range(len(rows)), max(_SCORE_ELEMENTS // max(heads * len(keys), 1), 1)):
            at, limits = np.add(part, rows.start), seen[part, None]
            scale = scales[0][: limits.max(), 0] if scales else None
            scores = _scores(query[at], keys[: limits.max()], weights[at], scale, query_info.dtype)
            # NaN sorts last and by position, so even a score of NaN precedes the hidden keys.
            scores[np.arange(scores.shape[1]) >= limits] = np.nan
            best = np.argsort(-scores, stable=True)[:, :sparseCount]
            indices[at, : best.shape[1]] = np.where(best < limits, best, -1)
            values[at, : best.shape[1]] = np.take_along_axis(scores, best, 1)
    values[indices < 0] = -np.inf
    for each in sources:
        each.report()
    shape = (*leading, 1, sparseCount)
    return indices.reshape(shape), values.reshape(shape) if returnValues else None


lightning_indexer.variant(
    "aclnnQuantLightningIndexer",
    header="aclnn_quant_lightning_indexer.h",
    parameters=(
        *(Input(name, _QUANTISED, promotes=False, coded=True) for name in ("query", "key")),
        Input("weights", _HALVES, promotes=False),
        *(
            Input(
                f"{each}DequantScale",
                kit.dtypes("FLOAT FLOAT16"),
                promotes=False,
                alias=f"{each}_scale",
            )
            for each in ("query", "key")
        ),
        *_SEQUENCES,
        *(kit.Value(f"{each}QuantMode", choices=[0]) for each in ("query", "key")),
        *_CHOICE,
        Output("out", _INT32, const=True, alias="indices"),
        Output("values", optional=True),
    ),
    fixed={"returnValues": False, "values": None},
    masks="query weights query_scale block_table",
    summary="aclnnLightningIndexer in 8 bits, with a scale for each head of a token.",
)
