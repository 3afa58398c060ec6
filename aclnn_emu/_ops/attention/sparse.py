"""Attention of each query to the keys that an indexer chose for it."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.softmax import softmax_product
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
)
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import warn_if_strided

_HALVES, _FLOAT = kit.dtypes("FLOAT16 BF16"), kit.dtypes("FLOAT")
_WIDTH, _ROPE_WIDTH = 512, 64
_LARGEST_MERGED_BLOCK = 4  # up to it, the kernels gather only the keys and use them twice
# Before the 950, in sparse_flash_attention_service_vector_mla.h:
_HIDDEN_SCORE = -2e38  # of the places in a list that name no key
_LARGEST_TOTAL = 1e10  # a weighted sum of values beyond it, or NaN, is cleared before the division
POWERS_OF_TWO = [2**power for power in range(8)]


def _shapes(
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo | None,
    sparseIndices: TensorInfo,
    query_rope: TensorInfo | None,
    key_rope: TensorInfo | None,
    sinks: TensorInfo | None,
    attentionOut: TensorInfo,
) -> None:
    kit.require_same_shape(key, value)
    kit.require_same_shape(query, attentionOut)
    kit.require_shape(sparseIndices, (*query.shape[:-2], 1, *sparseIndices.shape[-1:]))
    kit.require_shape(sinks, query.shape[-2:-1])
    if query.shape[-1] != _WIDTH:  # sparse_flash_attention_tiling.cpp
        raise invalid(f"query is {query}; a card requires heads of {_WIDTH} values")
    if not (query_rope and key_rope):
        raise invalid("a card requires both queryRopeOptional and keyRopeOptional")
    for rope, tensor in ((query_rope, query), (key_rope, key)):
        kit.require_shape(rope, (*tensor.shape[:-1], _ROPE_WIDTH))


def _both_statistics(
    peaks: TensorInfo | None,
    sums: TensorInfo | None,
    returnSoftmaxLse: bool,
    is_v2: bool,
    planning: kit.Planning,
) -> None:
    if peaks and sums:
        return
    if returnSoftmaxLse:
        message = "returnSoftmaxLse is true, which needs softmaxMax and softmaxSum"
        raise kit.Failure(kit.Status.GRAPH_FAILED, message)
    if peaks or sums:
        raise kit.missing("softmaxSum" if peaks else "softmaxMax")
    given = "softmaxMax and softmaxSum are null, and not empty tensors"
    if is_v2:
        raise kit.Failure(kit.Status.GRAPH_FAILED, f"{given}; a card needs them even if unused")
    # aclnn_sparse_flash_attention.cpp
    planning.warn_of_product(f"{given}; a card makes stand-ins, and frees them before their use")


def _sinks_only_on_950(sinks: TensorInfo | None, chip: kit.Chip) -> None:
    if sinks and not chip.has_register_kernels:
        raise kit.Failure(kit.Status.RUNTIME_ERROR, f"{chip.family} takes no sinksOptional")


def _modes(block_size: int, attentionMode: int, chip: kit.Chip) -> None:
    allowed = [1] if chip.has_register_kernels else POWERS_OF_TWO
    if block_size not in allowed:
        raise invalid(
            f"sparseBlockSizeOptional is {block_size}; allowed on {chip.family}: {allowed}"
        )
    if attentionMode != 2:
        raise invalid(f"attentionMode is {attentionMode}; allowed: 2")


def _require_whole_blocks(key: TensorInfo, block_table: TensorInfo | None, size: int) -> None:
    if block_table and key.shape[1] % size:
        raise invalid(f"key is {key}; the tokens of a block are a multiple of sparseBlockSize")


def _kernel_takes(
    query: TensorInfo,
    key: TensorInfo,
    block_table: TensorInfo | None,
    block_size: int,
    returnSoftmaxLse: bool,
    chip: kit.Chip,
) -> None:
    require_heads(query, range(1, 129) if chip.has_register_kernels else POWERS_OF_TWO, chip)
    _require_whole_blocks(key, block_table, block_size)
    require_unpaged("returnSoftmaxLse", returnSoftmaxLse, block_table)


def _statistics_shape(
    query: TensorInfo, returnSoftmaxLse: bool, peaks: TensorInfo | None, sums: TensorInfo | None
) -> Shape:
    shape = (*query.shape[:-3], 1, *query.shape[-3:-1])
    for each in (peaks, sums) if returnSoftmaxLse else ():
        kit.require_shape(each, shape)
    return shape


def _warn_of_rope_strides(
    key: TensorInfo, key_rope: TensorInfo, block_table: TensorInfo | None, planning: kit.Planning
) -> None:
    """The 950 gets it without a copy: sparse_flash_attention_service_vector_mla_arch35.h."""
    if not planning.chip.has_register_kernels:
        return
    warn_if_strided(planning, int(bool(block_table)), key_rope)
    taken = key.strides[0] // _WIDTH * _ROPE_WIDTH
    if block_table and key.shape[0] > 1 and key_rope.strides[0] != taken:
        given = f"the blocks of {key_rope.name} lie {key_rope.strides[0]} elements apart"
        planning.warn_of_product(f"{given}; the 950 goes by the stride of key, and takes {taken}")


class KeyLists:
    """A list ends at a -1. Keys that its query does not see are passed over."""

    def __init__(self, indices: Array, block_size: int, chip: kit.Chip, launch: kit.Launch) -> None:
        self._lists = indices.reshape(math.prod(indices.shape[:-1]), indices.shape[-1])
        self._size, self._launch = block_size, launch
        self._watches_gaps = chip.has_register_kernels

    def chosen(self, row: int, seen: int) -> Array:
        entries = self._lists[row, : -(-seen // self._size)]
        blocks = entries[np.logical_and.accumulate(entries != -1)]
        blocks = kit.checked(f"row {row} of sparseIndices", blocks, 1 << 31)
        positions = (blocks[:, None] * self._size + np.arange(self._size)).ravel()
        visible: Array = positions[positions < seen]
        # sparse_flash_attention_service_vector_mla_arch35.h masks no score.
        if self._watches_gaps and len(visible) < len(entries):
            self._watches_gaps = False
            self._launch.warn_of_product(
                f"the first {len(entries)} entries of row {row} of sparseIndices name only "
                f"{len(visible)} keys that its query sees; the 950 takes them all for keys"
            )
        return visible


def with_sinks(scores: Array, values: Array, sinks: Array | None) -> tuple[Array, Array]:
    """A sink is a key without a value."""
    if sinks is None:
        return scores, values
    return np.concatenate([scores, sinks[:, None, None]], -1), np.pad(values, ((0, 1), (0, 0)))


@op(
    "aclnnSparseFlashAttentionV2",
    "",
    *(Input(name, _HALVES) for name in ("query", "key")),
    Input("value", _HALVES, optional=True),  # null stands for key
    kit.Indices("sparseIndices", kit.dtypes("INT32")),
    optional_ints("blockTable", "block_table"),
    optional_ints("actualSeqLengthsQuery", "query_lengths"),
    optional_ints("actualSeqLengthsKv", "key_lengths"),
    *(
        Input(f"{x}RopeOptional", _HALVES, optional=True, alias=f"{x}_rope")
        for x in ("query", "key")
    ),
    Input("sinksOptional", _FLOAT, optional=True, promotes=False, alias="sinks"),
    kit.Real("scaleValue"),
    kit.Value("sparseBlockSizeOptional", alias="block_size"),
    *layout_names("Kv"),
    *MODES,
    kit.Value("attentionMode"),
    kit.Bool("returnSoftmaxLse"),
    Output("attentionOut", _HALVES, const=True),
    Output("softmaxMax", _FLOAT, const=True, optional=True, alias="peaks"),
    Output("softmaxSum", _FLOAT, const=True, optional=True, alias="sums"),
    checks=[
        _sinks_only_on_950,
        kit.same_dtype("query", "key", "value", "query_rope", "key_rope", "attentionOut"),
        kit.given(require_like_nd, "query", "key", "value", "query_rope", "key_rope", "sinks"),
        kit.given(require_like_nd, "sparseIndices", "block_table", "query_lengths", "key_lengths"),
        kit.given(require_like_nd, "attentionOut", "peaks", "sums"),
        _both_statistics,
        kit.done_if_all_empty("attentionOut", "peaks", "sums"),
        *kit.in_tiling(
            kit.provide("batch", plan_batch),
            kit.not_empty("block_table"),
            keys_on_950,
            _modes,
            _shapes,
            _kernel_takes,
            kit.provide("statistics", _statistics_shape),
        ),
        _warn_of_rope_strides,
    ],
    fixed={"is_v2": True},
    masks="query query_rope sparseIndices block_table",
    widens=False,
    max_rank=ANY_RANK,
    products=kit.SINCE_A2,
)
def sparse_flash_attention(
    query: Array,
    key: Array,
    value: Array | None,
    sparseIndices: Array,
    block_table: Array | None,
    query_lengths: Array | None,
    key_lengths: Array | None,
    query_rope: Array,
    key_rope: Array,
    sinks: Array | None,
    scaleValue: float,
    block_size: int,
    returnSoftmaxLse: bool,
    key_info: TensorInfo,
    value_info: TensorInfo,
    key_rope_info: TensorInfo,
    batch: Batch,
    statistics: Shape,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array | None, Array | None]:
    """Attention of each query to its own list of keys, or of blocks of keys."""
    heads, width = query.shape[-2:]
    queries = np.concatenate([kit.widened(x) for x in (query, query_rope)], -1)
    queries = queries.reshape(-1, heads, 1, queries.shape[-1]) * np.float32(scaleValue)
    lists = KeyLists(sparseIndices, block_size, chip, launch)
    given = (value_info, value), (key_info, key), (key_rope_info, key_rope)
    sources = [batch.pages(info, array, launch) for info, array in given if array is not None]
    out = np.zeros((len(queries), heads, 1, width), np.float32)
    peaks, sums = np.zeros((2, len(queries), heads, 1, 1), np.float32)
    watches_value = value is not None and block_size <= _LARGEST_MERGED_BLOCK
    counts_gaps = block_size <= _LARGEST_MERGED_BLOCK and not chip.has_register_kernels
    for rows, slots, seen in batch.sequences(query_lengths, key_lengths, block_table, sources[0]):
        for row, limit in zip(rows, seen, strict=True):
            chosen = slots[lists.chosen(row, limit)]
            if not chosen.size:
                if counts_gaps and (gaps := min(limit, sparseIndices.shape[-1] * block_size)):
                    peaks[row], sums[row] = _HIDDEN_SCORE, gaps
                continue
            parts = [kit.widened(each.read(chosen)[:, 0]) for each in sources]
            if watches_value and (parts[0].view(np.uint32) != parts[1].view(np.uint32)).any():
                watches_value = False
                launch.warn_of_product(
                    f"value differs from key; with a sparseBlockSize of {block_size}, "
                    f"{chip.family} takes the keys as values"
                )
            scores = (queries[row, :, 0] @ np.concatenate(parts[-2:], -1).T)[:, None]
            scores, values = with_sinks(scores, parts[0], sinks)
            peaks[row] = scores.max(-1, keepdims=True)
            out[row], logarithm = softmax_product(scores, values[None])
            sums[row] = np.exp(logarithm - peaks[row])
    for each in sources:
        each.report()
    if not chip.has_register_kernels:
        out[np.isfinite(sums) & ~(abs(out) * sums <= _LARGEST_TOTAL)] = 0
    if not returnSoftmaxLse:
        return out.reshape(query.shape), None, None
    return out.reshape(query.shape), peaks.reshape(statistics), sums.reshape(statistics)


sparse_flash_attention.variant(
    "aclnnSparseFlashAttention",
    header="aclnn_sparse_flash_attention.h",
    fixed={"sinks": None, "is_v2": False},
)
