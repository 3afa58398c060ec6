"""Compresses every few tokens into one, by a softmax over them for each channel."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages, packed_spans, require_dense_from
from aclnn_emu._ops.attention.sparse_batch import optional_ints
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.strided_views import warn_if_strided

_HALVES, _FLOAT = kit.dtypes("FLOAT16 BF16"), kit.dtypes("FLOAT")
_PAGED, _RING = 1, 2
_STEP_VALUES = 4096  # of the projections of short sequences, on one core
_NO_TOKEN = np.array([0, -2e38], np.float32)  # its value and its score: compressor_block_vec.h
_Optional = TensorInfo | None


def _batch(
    x: TensorInfo,
    edges: _Optional,
    used: _Optional,
    starts: _Optional,
    table: _Optional,
    cacheMode: int,
) -> int:
    if bool(edges) != (x.rank == 2):
        raise invalid(f"x is {x}; cuSeqlensOptional goes with 2 dimensions, and only so")
    batch = max(edges.size - 1, 0) if edges else x.shape[0]
    kit.require_shape(edges, (batch + 1,))
    for each in (used, starts):
        kit.require_shape(each, (batch,))
    if not table or table.rank != 1 + (cacheMode == _PAGED) or table.shape[0] != batch:
        wanted = f"[{batch}, blocks]" if cacheMode == _PAGED else f"[{batch}]"
        raise invalid(f"with cacheMode {cacheMode}, stateBlockTableOptional must be {wanted}")
    return batch


def _shapes(
    x: TensorInfo,
    wkv: TensorInfo,
    wgate: TensorInfo,
    state: TensorInfo,
    ape: TensorInfo,
    ratio: int,
    coff: int,
    gradEnabled: bool,
    out: TensorInfo,
    weights_out: TensorInfo,
    values_out: TensorInfo,
    batch: int,
) -> None:
    kit.require_not_empty(wkv, state)
    if (width := wkv.shape[0] // coff) not in (128, 512):
        raise invalid(f"wkv is {wkv}; its first size is coff times 128 or 512")
    for each in (wkv, wgate):
        kit.require_shape(each, (coff * width, x.shape[-1]))
    kit.require_shape(state, (*state.shape[:2], 2 * coff * width))
    kit.require_shape(ape, (ratio, coff * width))
    kit.require_same_rank(x, out)
    if not x.size:
        return
    # Packed sequences need as many rows as they complete groups.
    rows: Shape = out.shape[:1] if x.rank == 2 else (batch, -(-x.shape[1] // ratio))
    kit.require_shape(out, (*rows, width))
    for given in (weights_out, values_out) if gradEnabled else ():
        kit.require_shape(given, (*rows, coff * ratio, width))


def _keeps_parts(gradEnabled: bool, chip: kit.Chip, planning: kit.Planning) -> bool:
    if gradEnabled and chip.has_buffer_kernels:  # arch22/compressor_tiling.cpp
        message = f"{chip.family} ignores gradEnabled, and writes no softmaxScoreOut or kvOut"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return gradEnabled and not chip.has_buffer_kernels


def _modes(state: TensorInfo, stride: int, ratio: int, cacheMode: int, chip: kit.Chip) -> None:
    if chip.has_buffer_kernels:
        if cacheMode == _RING or ratio.bit_count() > 1:
            raise invalid(f"{chip.family} needs cacheMode 1, and a power of 2 as cmpRatio")
        require_dense_from(1, state)
    if stride not in (0, state.strides[0]) and state.shape[0] > 1:
        raise kit.left_out("a stateCacheStrideDim0 that is not the first stride of stateCacheRef")


def _warn_of_strides(state: TensorInfo, stride: int, planning: kit.Planning) -> None:
    """The 950's tiling checks neither: compressor_block_vec.h."""
    warn_if_strided(planning, 1, state)
    if not stride and state.shape[0] > 1:
        planning.warn_of_product("stateCacheStrideDim0 is 0; a card puts all blocks in one place")


def _spare_outputs(weights_out: TensorInfo, values_out: TensorInfo, chip: kit.Chip) -> None:
    for each in (weights_out, values_out):
        if chip.has_register_kernels and each.rank not in (3, 4):
            raise invalid(f"{each.name} is {each}; even if unused, it has 3 or 4 dimensions")


def _warn_of_short_outputs(
    out: TensorInfo,
    weights_out: TensorInfo,
    values_out: TensorInfo,
    ratio: int,
    coff: int,
    planning: kit.Planning,
) -> None:
    """arch35/compressor_tiling.cpp tests the address of gradEnabled, not its value."""
    size = out.size * coff * ratio
    short = min(weights_out, values_out, key=lambda each: each.size)
    if planning.chip.has_register_kernels and short.size < size:
        written = f"the 950 writes up to {size} values there even without gradEnabled"
        planning.warn_of_product(f"{short.name} is {short}; {written}")


def _sizes(
    x: TensorInfo,
    state: TensorInfo,
    stride: int,
    cacheMode: int,
    batch: int,
    chip: kit.Chip,
) -> None:
    """As in the two compressor_tiling.cpp."""
    if x.shape[-1] not in range(1024, 10241, 512):
        raise invalid(f"x is {x}; its last size is a multiple of 512, from 1024 to 10240")
    blocks, tokens, width = state.shape
    if tokens > 1024 or (cacheMode == _RING and blocks < batch):
        wanted = "a block has at most 1024 tokens, and in cacheMode 2 each sequence has a block"
        raise invalid(f"{state.name} is {state}; {wanted}")
    if chip.has_buffer_kernels and stride < tokens * width:
        raise invalid(f"stateCacheStrideDim0 is {stride}; a block has {tokens * width} values")


def _warn_of_skipped_sequences(
    x: Array, starts: Array, ratio: int, columns: int, launch: kit.Launch
) -> None:
    """In compressor_block_vec_full_load.h, a core repeats a step that completes no group."""
    product, (batch, tokens, _) = launch.machine.product, x.shape
    is_short = tokens <= 4 and batch * tokens <= (256 if product.chip.has_register_kernels else 128)
    if is_short and batch > product.vector_cores and ratio * columns <= 2 * _STEP_VALUES:
        step = _STEP_VALUES // (tokens * columns)
        by_core = np.array_split(starts % ratio + tokens >= ratio, product.vector_cores)
        if any(len(completes) > step and not completes[:step].any() for completes in by_core):
            given = f"x has {batch} sequences for {product.vector_cores} vector cores"
            launch.warn_of_product(f"{given}; a card skips some after one that completes no group")


class _States:
    """Each token's [values, scores], by its position in a sequence."""

    def __init__(self, pages: Pages, table: Array) -> None:
        self._pages, self._table = pages, table
        self._read: dict[int, Array] = {}
        self.overwrites_input = False

    def _slots(self, number: int, positions: Array) -> Array:
        blocks = np.atleast_1d(self._table[number])
        if self._table.ndim == 1:
            positions = positions % self._pages.block_size
        return self._pages.slots(f"stateBlockTableOptional[{number}]", blocks, positions)

    def read(self, number: int, start: int, stop: int) -> Array:
        self._read[number] = self._slots(number, np.arange(start, stop))
        return self._pages.read(self._read[number])

    def write(self, number: int, start: int, rows: Array) -> None:
        """In a paged cache, block 0 stands for none."""
        slots = self._slots(number, start + np.arange(len(rows)))
        is_kept = (slots >= self._pages.block_size) | (self._table.ndim == 1)
        self._pages.write(slots[is_kept], rows[is_kept])
        if number in self._read and np.isin(slots[is_kept], self._read[number]).any():
            self.overwrites_input = True


def _windows(rows: Array, count: int, ratio: int, coff: int) -> Array:
    """[values or scores, count, window, width]. With a `coff` of 2 a window has, token by token,
    the first half of the group before and the second half of its own.
    """
    groups = rows[: (count + coff - 1) * ratio].reshape(
        -1, ratio, 2, coff, rows.shape[1] // (2 * coff)
    )
    windows = np.stack([groups[at : at + count, :, :, at] for at in range(coff)], 2)
    return np.moveaxis(windows, 3, 0).reshape(2, count, ratio * coff, -1)


@op(
    "aclnnCompressor",
    "",
    Input("x", _HALVES, ranks=(2, 3)),
    *(Input(name, _HALVES, ranks=[2]) for name in ("wkv", "wgate")),
    kit.InOut("stateCacheRef", _FLOAT, ranks=[3], promotes=False, alias="state"),
    Input("ape", _FLOAT, promotes=False),
    optional_ints("stateBlockTable", "table"),
    optional_ints("cuSeqlens", "edges"),
    optional_ints("seqused", "used"),
    optional_ints("startPos", "starts"),
    kit.Value("cmpRatio", choices=range(2, 129), alias="ratio"),
    kit.Value("coff", choices=(1, 2)),
    kit.Value("cacheMode", choices=(_PAGED, _RING)),
    kit.Value("stateCacheStrideDim0", alias="stride"),
    kit.Bool("gradEnabled"),
    Output("cmpKvOut", _HALVES, const=True, alias="out"),
    Output("softmaxScoreOut", _FLOAT, const=True, alias="weights_out"),
    Output("kvOut", _FLOAT, const=True, alias="values_out"),
    checks=[
        kit.same_dtype("x", "wkv", "wgate", "out"),
        kit.done_if_all_empty("state", "out", "weights_out", "values_out"),
        kit.provide("gradEnabled", _keeps_parts),
        *kit.in_tiling(kit.provide("batch", _batch), _shapes, _modes, _sizes, _spare_outputs),
        kit.done_if_empty("x"),
        *kit.in_tiling(kit.not_empty("table")),
        _warn_of_strides,
        _warn_of_short_outputs,
    ],
    masks="x table",
    products="A3 950",
    gaps="a stateCacheStrideDim0 that is not the cache's own",
)
def compressor(
    x: Array,
    wkv: Array,
    wgate: Array,
    state: Array,
    ape: Array,
    table: Array,
    edges: Array | None,
    used: Array | None,
    starts: Array | None,
    ratio: int,
    coff: int,
    cacheMode: int,
    gradEnabled: bool,
    out: TensorInfo,
    state_info: TensorInfo,
    batch: int,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None, Array | None]:
    """Pools each cmpRatio projected tokens into one, and keeps the rest for the next call."""
    tokens = x.reshape(-1, x.shape[-1])
    given = np.arange(batch + 1) * x.shape[1] if edges is None else edges
    starts = kit.checked("startPosOptional", np.zeros(batch) if starts is None else starts, 1 << 31)
    if edges is None:
        _warn_of_skipped_sequences(x, starts, ratio, len(wkv), launch)
    pages = Pages(state_info, state, launch)
    states, row = _States(pages, table), 0
    values, weights = np.zeros(
        (2, out.size // out.shape[-1], coff * ratio, out.shape[-1]), np.float32
    )
    for number, span in enumerate(packed_spans("cuSeqlensOptional", given, len(tokens))):
        if used is not None:
            span = span[: kit.checked(f"sequsedOptional[{number}]", used[number], len(span) + 1)]
        start, end, own = starts[number], starts[number] + len(span), tokens[span.start : span.stop]
        fresh = np.hstack([own @ wkv.T, own @ wgate.T + ape[np.arange(start, end) % ratio]])
        row = row if edges is not None else number * out.shape[1]
        if count := end // ratio - start // ratio:
            if row + count > len(values):
                raise kit.device_error(f"{out.name} is {out}; row {row + count - 1} is needed")
            first = (start // ratio - coff + 1) * ratio
            nothing = np.tile(_NO_TOKEN.repeat(len(wkv)), (max(-first, 0), 1))
            rows = np.vstack([nothing, states.read(number, max(first, 0), start), fresh])
            values[row : row + count], scores = _windows(rows, count, ratio, coff)
            shares = np.exp(scores - scores.max(1, keepdims=True))
            weights[row : row + count] = shares / shares.sum(1, keepdims=True)
            row += count
        kept = max(start, (end // ratio - coff + 1) * ratio) if cacheMode == _RING else start
        states.write(number, kept, fresh[kept - start :])
    pages.report()
    if states.overwrites_input:  # compressor_block_vec.h
        launch.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            "new tokens take places in stateCacheRef that this call still reads, and a card writes "
            "them first; a ring needs room for coff * cmpRatio - 1 tokens and the new ones",
        )
    result, shape = (
        (values * weights).sum(1).reshape(out.shape),
        (*out.shape[:-1], *values.shape[1:]),
    )
    if not gradEnabled:
        return state, result, None, None
    return state, result, weights.reshape(shape), values.reshape(shape)
