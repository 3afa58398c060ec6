"""Joins the results of attention over separate parts of the keys."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.paging import packed_spans
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op

_FLOAT = kit.dtypes("FLOAT")
_WIDEST = 512
_AT_ONCE = 16  # parts; A2 takes more in turns
_COPIES = 8  # of each maximum and sum


def _parts_fit(
    lse: tuple[TensorInfo, ...],
    localOut: tuple[TensorInfo, ...],
    updateType: int,
    out: TensorInfo,
    lseOut: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    if bool(lseOut) != bool(updateType):
        raise invalid(f"updateType is {updateType}; lseOut goes with 1, and only so")
    most = _AT_ONCE if chip.has_register_kernels else 128
    if not 0 < len(lse) == len(localOut) <= most:
        given = f"lse has {len(lse)} tensors and localOut {len(localOut)}"
        raise invalid(f"{given}; each needs as many, from 1 to {most}")
    kit.require_same_dtype(localOut, out)
    kit.require_same_shape(localOut, out)
    for each in (*lse, lseOut):
        kit.require_shape(each, out.shape[:1])
    if out.shape[1] not in range(8, _WIDEST + 1, 8):
        raise invalid(f"out is {out}; its last size must be a multiple of 8, up to {_WIDEST}")


@op(
    "aclnnAttentionUpdate",
    "",
    kit.InputList("lse", _FLOAT, promotes=False),
    kit.InputList("localOut", kit.FLOATS, ranks=[2]),
    kit.Value("updateType", choices=(0, 1)),
    Output("out", kit.FLOATS, ranks=[2]),
    Output("lseOut", _FLOAT, optional=True),
    checks=[_parts_fit],
    masks="localOut",
    products=kit.SINCE_A2,
)
def attention_update(lse: list[Array], localOut: list[Array]) -> tuple[Array, Array]:
    """Joins partial results of attention, each weighed by its log-sum-exp."""
    logarithms = np.stack(lse)
    logarithms[logarithms == np.inf] = -np.inf  # fused attention's mark for a row without keys
    peak = logarithms.max(0)  # as in decode_update.h, a row without any key becomes NaN
    total = peak + np.log(np.exp(logarithms - peak).sum(0))
    if len(lse) > _AT_ONCE:  # decode_update.h then starts from a part of zeros with this logarithm
        total[peak == -np.inf] = -1e38
    weights = np.exp(logarithms - total)[..., None]
    return np.sum([each * weight for each, weight in zip(localOut, weights, strict=True)], 0), total


def _ring_shapes(
    previous: TensorInfo,
    previous_max: TensorInfo,
    edges: TensorInfo | None,
    layout: str | None,
    softmax_layout: str | None,
    chip: kit.Chip,
) -> None:
    if layout not in ("SBH", "TND"):
        raise invalid(f"inputLayoutOptional is {layout!r}; allowed: SBH, TND")
    is_read = layout == "TND" or chip.has_register_kernels
    if is_read and softmax_layout not in (None, "", "SBH", "TND"):
        raise kit.tiling_error(
            f"inputSoftmaxLayoutOptional is {softmax_layout!r}; allowed: SBH, TND"
        )
    first, second, width = previous.shape
    if layout == "SBH":
        heads = previous_max.shape[1] if previous_max.rank == 4 else 1
        kit.require_shape(previous_max, (second, heads, first, _COPIES))
        if width % heads:
            raise invalid(f"{previous.name} is {previous}, which is not SBH with {heads} heads")
        return
    if not (chip.has_buffer_kernels and previous_max.shape == (second, first, _COPIES)):
        kit.require_shape(previous_max, (first, second, _COPIES))
    if not edges:
        raise kit.missing("actualSeqQlenOptional")
    if chip.has_register_kernels and edges.shape[:1] < (2,):
        raise kit.tiling_error(
            f"{edges.name} is {edges}; it needs the start and the end of a sequence"
        )
    step = 64 if chip.has_buffer_kernels else 1
    if second > 256 or width > 768 or width % step:
        limits = f"at most 256 heads, of a multiple of {step} up to 768"
        raise invalid(f"{previous.name} is {previous}; TND on {chip.family} has {limits}")


def _sequences(edges: Array, tokens: int, heads: int, launch: kit.Launch) -> list[range]:
    edges = edges.ravel()
    if (ends := np.flatnonzero(edges == tokens)).size:  # a card reads no further
        edges = edges[: ends[0] + 1]
    spans = packed_spans("actualSeqQlenOptional", edges, tokens)
    if heads > 1 and sum(map(len, spans)) < tokens:
        given = f"actualSeqQlenOptional is {np.array2string(edges, threshold=20)}"
        message = f"{given}; it must run from 0 to {tokens}, or a card misreads the maxima and sums"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return spans


def _by_token(weights: Array, spans: list[range]) -> Array:
    """Attention for training orders each sequence's maxima and sums by head first."""
    ordered = weights.copy()
    for span in filter(None, spans):
        ordered[span] = weights[span].reshape(-1, len(span)).T
    return ordered


def _statistics(prefix: str, alias: str) -> tuple[Input, ...]:
    return (
        Input(f"{prefix}AttnOut", kit.FLOATS, ranks=[3], alias=alias),
        Input(f"{prefix}SoftmaxMax", _FLOAT, promotes=False, alias=f"{alias}_max"),
        Input(f"{prefix}SoftmaxSum", _FLOAT, promotes=False, alias=f"{alias}_sum"),
    )


@op(
    "aclnnRingAttentionUpdateV2",
    "aclnn_ring_attention_update.h",
    *_statistics("prev", "previous"),
    *_statistics("cur", "current"),
    kit.Indices("actualSeqQlenOptional", kit.dtypes("INT64"), optional=True, alias="edges"),
    kit.Text("inputLayoutOptional", "char *", alias="layout"),
    kit.Text("inputSoftmaxLayoutOptional", "char *", alias="softmax_layout"),
    Output("attnOutOut", kit.FLOATS, const=True, shape="previous"),
    Output("softmaxMaxOut", _FLOAT, const=True, shape="previous_max"),
    Output("softmaxSumOut", _FLOAT, const=True, shape="previous_max"),
    checks=[
        kit.same_dtype("previous", "current", "attnOutOut"),
        kit.not_empty("previous", "previous_max"),
        kit.same_shape("previous", "current"),
        kit.same_shape("previous_max", "previous_sum", "current_max", "current_sum"),
        _ring_shapes,
        kit.plain_format(*(x + y for x in ("previous", "current") for y in ("", "_max", "_sum"))),
        kit.plain_format("edges", "attnOutOut", "softmaxMaxOut", "softmaxSumOut"),
    ],
    may_alias=True,
    products=kit.SINCE_A2,
)
def ring_attention_update(
    previous: Array,
    previous_max: Array,
    previous_sum: Array,
    current: Array,
    current_max: Array,
    current_sum: Array,
    edges: Array,
    layout: str,
    softmax_layout: str | None,
    launch: kit.Launch,
) -> tuple[Array, Array, Array]:
    """Joins two results of attention for training, by their rows' maxima and sums."""
    peak = np.maximum(previous_max, current_max)
    shares = previous_sum * np.exp(previous_max - peak), current_sum * np.exp(current_max - peak)
    total = shares[0] + shares[1]
    tokens, heads = previous.shape[:2]
    spans = []
    if layout == "TND" and softmax_layout != "TND":
        spans = _sequences(edges, tokens, heads, launch)
    else:
        launch.unused("actualSeqQlenOptional")
    terms = []
    for values, share in zip((previous, current), shares, strict=True):
        weights = (share / total)[..., 0]
        if layout == "SBH":
            weights = weights.transpose(2, 0, 1)
        else:
            weights = _by_token(weights.reshape(tokens, heads), spans)
        terms.append(values.reshape(*weights.shape, -1) * weights[..., None])
    return (terms[0] + terms[1]).reshape(previous.shape), peak, total


ring_attention_update.variant("aclnnRingAttentionUpdate", fixed={"softmax_layout": None})
