"""Linear attention by the gated delta rule: a state of [values, keys] for each head.

For each token, S = S * decay; S += beta * (v - S @ k) k^T; and the result is S @ q * scale.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import Pages, packed_spans, pieces, require_dense_from
from aclnn_emu._ops.kit import Array, Indices, Input, Output, TensorInfo, invalid, op

_BF16, _FLOAT, _INT32 = map(kit.dtypes, ("BF16", "FLOAT", "INT32"))
_CHUNK = 64
_LONGEST_STEP = 8
_STEP_VALUES = 4096  # of a head, in each buffer of recurrent_gated_delta_rule_arch35.h
_TOKENS = [Input(name, _BF16) for name in ("query", "key", "value", "beta")]
_LENGTHS = Indices("actualSeqLengths", _INT32, ranks=[1], alias="lengths")
_OPERANDS = "query", "key", "value", "state", "lengths", "g"
_SCALE = kit.Real("scaleValue", "float")


def _shapes(
    query: TensorInfo,
    key: TensorInfo,
    value: TensorInfo,
    beta: TensorInfo,
    g: TensorInfo | None,
    state: TensorInfo,
    out: TensorInfo,
) -> None:
    kit.require_not_empty(query, value, state)
    if (query.rank, value.rank) != (3, 3) or value.shape[1] % query.shape[1]:
        wanted = "both are [tokens, heads, width], and value has a multiple of the heads"
        raise invalid(f"query is {query} and value is {value}; {wanted}")
    kit.require_same_shape(query, key)
    kit.require_same_shape(value, out)
    kit.require_shape(value, (query.shape[0], *value.shape[1:]))
    for each in (beta, g):
        kit.require_shape(each, value.shape[:2])
    kit.require_shape(state, (*state.shape[:1], *value.shape[1:], query.shape[2]))


def _require_sizes(query: TensorInfo, value: TensorInfo, heads: int, width: int) -> None:
    if value.shape[1] > heads or max(query.shape[2], value.shape[2]) > width:
        wanted = f"a card takes at most {heads} heads of {width} values"
        raise invalid(f"query is {query} and value is {value}; {wanted}")


def _is_not_tiled(*tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        if each.format == kit.FRACTAL_NZ:
            raise invalid(f"{each.name} has the format FRACTAL_NZ; it must be ND")


def _spans(lengths: Array, tokens: int) -> list[range]:
    return packed_spans("actualSeqLengths", np.r_[0, lengths.cumsum()], tokens)


def _heads_first(tokens: Array, heads: int) -> Array:
    return kit.widened(tokens).swapaxes(0, 1).repeat(heads // tokens.shape[1], 0)


def _advance(state: Array, q: Array, k: Array, v: Array, beta: Array, g: Array) -> Array:
    """Takes a chunk of [heads, tokens, ...] into the state, and returns its results."""
    decay = g.cumsum(1)
    is_seen = np.tri(g.shape[1], dtype=bool)
    between = np.exp((decay - decay.mT) * is_seen) * is_seen  # as in the kernels' stage3
    changes = beta * (v - np.exp(decay) * (k @ state.mT))
    coupling = beta * between * (k @ k.mT)
    for at in range(1, g.shape[1]):  # each change sees the earlier ones
        changes[:, at] -= (coupling[:, at, None, :at] @ changes[:, :at])[:, 0]
    results: Array = np.exp(decay) * (q @ state.mT) + (between * (q @ k.mT)) @ changes
    state *= np.exp(decay[:, -1:])
    state += (changes * between[:, -1, :, None]).mT @ k
    return results


def _chunk_shapes(
    query: TensorInfo, value: TensorInfo, state: TensorInfo, lengths: TensorInfo, final: TensorInfo
) -> None:
    _require_sizes(query, value, 64, 128)
    kit.require_shape(lengths, state.shape[:1])
    kit.require_same_shape(state, final)


_CHUNK_STATES = {"*": _BF16, "950": _BF16 | _FLOAT}


@op(
    "aclnnChunkGatedDeltaRule",
    "",
    *_TOKENS,
    Input("initialState", _CHUNK_STATES, promotes=False, alias="state"),
    _LENGTHS,
    Input("gOptional", _FLOAT, optional=True, promotes=False, alias="g"),
    _SCALE,
    Output("out", _BF16, const=True),
    Output("finalState", _CHUNK_STATES, const=True, alias="final"),
    checks=[
        kit.done_if_all_empty("out", "final"),
        kit.same_dtype("state", "final"),
        *kit.in_kernel(_shapes, _chunk_shapes, kit.given(_is_not_tiled, *_OPERANDS, "beta")),
    ],
    may_alias="state",
    if_null=kit.Status.PARAM_INVALID,
    widens=False,
    products=kit.SINCE_A2,
)
def chunk_gated_delta_rule(
    query: Array,
    key: Array,
    value: Array,
    beta: Array,
    state: Array,
    lengths: Array,
    g: Array | None,
    scaleValue: float,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """The gated delta rule over whole sequences, and their final states."""
    if not lengths.all():  # chunk_gated_delta_rule_arch22.h, and that of the 950
        given = f"actualSeqLengths[{(lengths == 0).argmax()}] is 0"
        launch.warn_of_product(f"{given}; a card leaves that sequence's finalState undefined")
    out, state = np.zeros(value.shape, np.float32), state.astype(np.float32)
    g = np.zeros(beta.shape, np.float32) if g is None else g
    inputs = query, key, value, beta[..., None], g[..., None]
    for own, span in zip(state, _spans(lengths, len(value)), strict=True):
        for chunk in pieces(span, _CHUNK):
            rows = slice(chunk.start, chunk.stop)
            results = _advance(own, *(_heads_first(each[rows], len(own)) for each in inputs))
            out[rows] = results.swapaxes(0, 1) * np.float32(scaleValue)
    return out, state


def _step_shapes(
    query: TensorInfo,
    value: TensorInfo,
    beta: TensorInfo,
    state: TensorInfo,
    places: TensorInfo,
    gk: TensorInfo | None,
    lengths: TensorInfo,
    accepted: TensorInfo | None,
) -> None:
    kit.require_not_empty(lengths)
    kit.require_shape(places, query.shape[:1])
    kit.require_shape(gk, (*beta.shape, query.shape[2]))
    kit.require_same_shape(lengths, accepted)
    _require_sizes(query, value, 256, 512)
    if state.shape[0] < query.shape[0]:
        raise invalid(f"{state.name} is {state}; {query.shape[0]} tokens need as many states")
    require_dense_from(2, state)


@op(
    "aclnnRecurrentGatedDeltaRule",
    "",
    *_TOKENS,
    kit.InOut("stateRef", _BF16 | _FLOAT, promotes=False, alias="state"),
    _LENGTHS,
    Indices("ssmStateIndices", _INT32, alias="places"),
    *(Input(name, _FLOAT, optional=True, promotes=False) for name in ("g", "gk")),
    Indices("numAcceptedTokens", _INT32, optional=True, alias="accepted"),
    _SCALE,
    Output("out", _BF16),
    checks=kit.in_kernel(
        _shapes, _step_shapes, kit.given(_is_not_tiled, *_OPERANDS, "places", "gk", "accepted")
    ),
    if_null=kit.Status.PARAM_INVALID,
    widens=False,
    products=kit.SINCE_A2,
)
def recurrent_gated_delta_rule(
    query: Array,
    key: Array,
    value: Array,
    beta: Array,
    state: Array,
    lengths: Array,
    places: Array,
    g: Array | None,
    gk: Array | None,
    accepted: Array | None,
    scaleValue: float,
    state_info: TensorInfo,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """The gated delta rule over a few tokens a sequence, with a state stored for each token."""
    width = -(-max(state.shape[2:]) // 16) * 16
    longest = _STEP_VALUES // width if chip.has_register_kernels else _LONGEST_STEP
    spans = _spans(kit.checked("actualSeqLengths", lengths, longest + 1), len(value))
    places = kit.checked("ssmStateIndices", places[: spans[-1].stop], len(state))
    out, states = np.zeros(value.shape, np.float32), Pages(state_info, state[None], launch)
    g = np.zeros(beta.shape, np.float32) if g is None else g
    decays = np.exp(g[..., None] if gk is None else g[..., None] + gk)
    inputs = [_heads_first(x, value.shape[1]) for x in (query, key, value, beta[..., None], decays)]
    for number, span in enumerate(spans):
        if not span:
            continue
        count = 1 if accepted is None else accepted[number]
        if not 1 <= count <= len(span):
            given = f"numAcceptedTokens[{number}] is {count}"
            raise kit.device_error(f"{given}; allowed: 1 to the sequence's {len(span)} tokens")
        own = states.read(places[span[count - 1], None])[0].astype(np.float32)
        for at in span:
            q, k, v, share, decay = (each[:, at, None] for each in inputs)
            own *= decay
            own += (share * (v - k @ own.mT)).mT * k
            out[at] = (q @ own.mT)[:, 0]
            states.write(places[at, None], own)
    states.report()
    return state, out * np.float32(scaleValue)
