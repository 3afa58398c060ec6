"""vLLM's bookkeeping between two decoding steps: the next tokens, positions and cache slots."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo, op, tiling_error

_INT64 = {DType.INT64}
_CORES = 40  # the fewest vector cores of a product that has it
_STATE = (
    kit.InOut("inputTokens", _INT64, const=True, any_shape=True),
    kit.Input("sampledTokenIds", _INT64),
    *(
        kit.InOut(name, _INT64, const=True, any_shape=True)
        for name in ("inputPositions", "seqLens", "slotMapping")
    ),
    kit.Input("blockTables", _INT64),
)
_SIZES = [kit.Value(name) for name in ("numSeqs", "numQueries", "blockSize")]
_STATE_NAMES = "inputTokens", "inputPositions", "seqLens", "slotMapping"


def _check_sizes(blockTables: TensorInfo, numSeqs: int, numQueries: int, blockSize: int) -> None:
    if min(numSeqs, numQueries, blockSize) < 1:
        raise tiling_error("numSeqs, numQueries and blockSize must be positive")
    if blockTables.shape[:1] != (numSeqs,) or not blockTables.size:
        raise tiling_error(f"blockTables is {blockTables}; it must have {numSeqs} rows of blocks")


def _check_plain(
    sampledTokenIds: TensorInfo, numSeqs: int, numQueries: int, planning: kit.Planning
) -> int:
    if numSeqs <= numQueries:
        raise tiling_error(f"numSeqs is {numSeqs}; it must exceed numQueries, {numQueries}")
    kit.require_result_shape(sampledTokenIds, (numQueries, 1), tiling_error)
    if numQueries > _CORES:
        message = f"numQueries is {numQueries}; the kernel advances only one for each vector core"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return numSeqs


def _check_state(count: int, *tensors: TensorInfo) -> None:
    for each in tensors:
        if each.shape[:1] != (count,) or each.size != count:
            raise tiling_error(f"{each.name} is {each}; it must be [{count}]")


def _block_numbers(tables: Array, positions: Array, size: int) -> Array:
    """For a row of positions in each table."""
    columns = kit.checked("the block of position", positions // size, tables.shape[1])
    return np.take_along_axis(tables, columns, 1)


_CHECK_STATE = kit.given(_check_state, "count", *_STATE_NAMES)


@op(
    "aclnnAdvanceStep",
    "",
    *_STATE,
    *_SIZES,
    checks=[_check_sizes, kit.provide("count", _check_plain), _CHECK_STATE],
    products=kit.SINCE_A2,
    masks="inputTokens inputPositions seqLens slotMapping blockTables",
)
def advance_step(
    inputTokens: Array,
    sampledTokenIds: Array,
    inputPositions: Array,
    seqLens: Array,
    slotMapping: Array,
    blockTables: Array,
    numQueries: int,
    blockSize: int,
) -> tuple[Array, ...]:
    """Appends a sampled token to each of the first sequences."""
    tokens, positions, lengths, slots = (
        each.flatten() for each in (inputTokens, inputPositions, seqLens, slotMapping)
    )
    live, padded = slice(numQueries), slice(numQueries, None, _CORES)
    tokens[live], positions[live] = sampledTokenIds.ravel(), lengths[live]
    lengths[live] += 1
    # Unlike vLLM, advance_step.h pads few of the other rows, and reads only the first table.
    tokens[padded], positions[padded], slots[padded] = 0, 0, -1
    blocks = _block_numbers(blockTables.reshape(1, -1), positions[None, live], blockSize)[0]
    blocks += blockTables[0].size * np.arange(numQueries)
    slots[live] = blocks * blockSize + positions[live] % blockSize
    return tokens, positions, lengths, slots


def _check_speculative(
    sampledTokenIds: TensorInfo, specToken: TensorInfo, acceptedNum: TensorInfo, numSeqs: int
) -> int:
    if specToken.rank != 2 or specToken.shape[0] != numSeqs:
        raise tiling_error(f"specToken is {specToken}; it must be a matrix of {numSeqs} rows")
    kit.require_result_shape(acceptedNum, (numSeqs,), tiling_error)
    kit.require_result_shape(sampledTokenIds, (numSeqs, specToken.shape[1] + 1), tiling_error)
    return sampledTokenIds.size


@op(
    "aclnnAdvanceStepV2",
    "",
    *_STATE,
    kit.Input("specToken", _INT64),
    kit.Input("acceptedNum", _INT64),
    *_SIZES,
    checks=[_check_sizes, kit.provide("count", _check_speculative), _CHECK_STATE],
    products=kit.SINCE_A2,
    masks="inputTokens seqLens slotMapping blockTables",
)
def advance_speculative_step(
    sampledTokenIds: Array,
    inputPositions: Array,
    blockTables: Array,
    specToken: Array,
    acceptedNum: Array,
    numSeqs: int,
    blockSize: int,
) -> tuple[Array, ...]:
    """Moves each sequence past its accepted tokens; the last of those and the drafts come next."""
    positions = inputPositions.reshape(numSeqs, -1) + acceptedNum.reshape(-1, 1) + 1
    sampled = sampledTokenIds.reshape(numSeqs, -1)
    last = np.pad(sampled, ((0, 0), (0, 1)), constant_values=-1).argmin(1) - 1  # -1 is rejected
    tokens = np.column_stack([sampled[np.arange(numSeqs), last], specToken])
    blocks = _block_numbers(blockTables.reshape(numSeqs, -1), positions, blockSize)
    return tokens, positions, positions + 1, blocks * blockSize + positions % blockSize
