"""vLLM's bookkeeping between two decoding steps: the next tokens, positions and cache slots."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo, invalid, op

_INT64 = {DType.INT64}
_MOST_SEQUENCES = 199_999_999
_STATE = "inputTokens", "inputPositions", "seqLens", "slotMapping"
_INPUTS = "sampledTokenIds", "blockTables", "specToken", "acceptedNum"


def _check_sizes(blockTables: TensorInfo, numSeqs: int, numQueries: int, blockSize: int) -> None:
    if min(numSeqs, numQueries, blockSize) < 1:
        raise invalid("numSeqs, numQueries and blockSize must be positive")
    if blockTables.shape[:1] != (numSeqs,) or not blockTables.size:
        raise invalid(f"blockTables is {blockTables}; it must have {numSeqs} rows of blocks")


def _has_drafts(specToken: TensorInfo | None, acceptedNum: TensorInfo | None, numSeqs: int) -> bool:
    """If either is null or empty, the step is a plain one: advance_step_tiling.cpp."""
    drafts, counts = kit.unless_empty(specToken, acceptedNum)
    if drafts and (drafts.rank != 2 or drafts.shape[0] != numSeqs):
        raise invalid(f"specToken is {drafts}; it must be a matrix of {numSeqs} rows")
    kit.require_shape(counts, (numSeqs,))
    return bool(drafts and counts)


def _check_shapes(
    *state: TensorInfo,
    sampledTokenIds: TensorInfo,
    blockTables: TensorInfo,
    specToken: TensorInfo | None,
    has_drafts: bool,
    numSeqs: int,
    numQueries: int,
) -> None:
    if specToken and has_drafts:
        kit.require_shape(sampledTokenIds, (numSeqs, specToken.shape[1] + 1))
        kit.require_shape(blockTables, (numSeqs, blockTables.size // numSeqs))
        for each in state:
            kit.require_shape(each, (sampledTokenIds.size,))
        return
    if not numQueries < numSeqs <= _MOST_SEQUENCES:
        allowed = f"it must exceed numQueries, {numQueries}, and be at most {_MOST_SEQUENCES}"
        raise invalid(f"numSeqs is {numSeqs}; {allowed}")
    kit.require_not_empty(sampledTokenIds, *state)
    kit.require_shape(sampledTokenIds, (numQueries, 1, *sampledTokenIds.shape[2:]))
    for each in state:  # of a larger one, the kernel uses the first elements
        kit.require_shape(each, (numSeqs, *each.shape[1:]))


def _block_numbers(tables: Array, positions: Array, size: int) -> Array:
    """For a row of positions in each table."""
    columns = kit.checked("the block of position", positions // size, tables.shape[1])
    return np.take_along_axis(tables, columns, 1)


def _step(
    state: list[Array], sampled: Array, tables: Array, block_size: int, launch: kit.Launch
) -> list[Array]:
    tokens, positions, lengths, slots = state
    queries, cores = len(sampled), launch.machine.product.vector_cores or 1
    if queries > cores:
        message = f"numQueries is {queries}; a card advances one for each of {cores} vector cores"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    live, padded = slice(queries), slice(queries, len(tables), cores)
    tokens[live], positions[live] = sampled.ravel()[live], lengths[live]
    lengths[live] += 1
    # Unlike vLLM, advance_step.h pads few of the other rows, and reads only the first table.
    tokens[padded], positions[padded], slots[padded] = 0, 0, -1
    blocks = _block_numbers(tables.reshape(1, -1), positions[None, live], block_size)[0]
    blocks += tables[0].size * np.arange(queries)
    slots[live] = blocks * block_size + positions[live] % block_size
    return state


def _updated(name: str) -> kit.InOut:
    return kit.InOut(name, _INT64, const=True, any_shape=True)


@op(
    "aclnnAdvanceStepV2",
    "",
    _updated("inputTokens"),
    kit.Input("sampledTokenIds", _INT64),
    *map(_updated, _STATE[1:]),
    kit.Input("blockTables", _INT64),
    *(kit.Input(name, _INT64, optional=True) for name in ("specToken", "acceptedNum")),
    *(kit.Value(name) for name in ("numSeqs", "numQueries", "blockSize")),
    checks=[
        *kit.in_tiling(
            _check_sizes, kit.provide("has_drafts", _has_drafts), kit.given(_check_shapes, *_STATE)
        ),
        kit.read_as_dense(*_STATE, *_INPUTS),
    ],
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
    specToken: Array,
    acceptedNum: Array,
    has_drafts: bool,
    blockSize: int,
    launch: kit.Launch,
) -> list[Array]:
    """Moves each sequence past its accepted tokens; the last of those and the drafts come next."""
    if not has_drafts:
        state = [each.flatten() for each in (inputTokens, inputPositions, seqLens, slotMapping)]
        return _step(state, sampledTokenIds, blockTables, blockSize, launch)
    positions = inputPositions.reshape(sampledTokenIds.shape) + acceptedNum[:, None] + 1
    ended = np.pad(sampledTokenIds, ((0, 0), (0, 1)), constant_values=-1)  # -1 is rejected
    counts = ended.argmin(1)
    if not counts.all():  # advance_step_spec.h
        read = "a card takes the sequence's next token from before that row"
        launch.warn_of_product(f"a row of sampledTokenIds starts with -1; {read}")
    last = sampledTokenIds[np.arange(len(ended)), counts - 1]
    blocks = _block_numbers(blockTables, positions, blockSize)
    slots = blocks * blockSize + positions % blockSize
    return [np.column_stack([last, specToken]), positions, positions + 1, slots]


advance_step.variant(
    "aclnnAdvanceStep",
    header="aclnn_advance_step.h",
    fixed={"specToken": None, "acceptedNum": None},
    summary="Appends a sampled token to each of the first sequences.",
)
