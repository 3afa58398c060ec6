import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle

from aclnn_emu._ops import all_operators

NAME = "aclnnFusedInferAttentionScoreV2"
ALIASES = [each.alias for each in all_operators()[NAME].parameters[:-2]]
NUMBERS = "numKeyValueHeads sparseMode innerPrecise blockSize antiquantMode keyAntiquantMode"
DEFAULTS = dict.fromkeys([*NUMBERS.split(), "valueAntiquantMode"], 0) | {
    "scaleValue": 0.4,
    "preTokens": 2**31 - 1,
    "nextTokens": 2**31 - 1,
    "softmaxLseFlag": False,
}


def case(layout, queries, keys, *, batch=2, cache_dtype=None, **given):
    """4 query heads, 2 key heads, each of size 8."""

    def tensor(tokens, heads, dtype=None):
        shapes = {"BSH": (batch, tokens, heads * 8), "BSND": (batch, tokens, heads, 8)}
        return T(*shapes.get(layout, (batch, heads, tokens, 8)), low=-2, high=2, dtype=dtype)

    cache = [tensor(keys, 2, cache_dtype)]
    values = DEFAULTS | {"query": tensor(queries, 4), "key": cache, "value": cache, "numHeads": 4}
    values |= {"inputLayout": layout, "numKeyValueHeads": 2} | given
    return tuple(values.get(alias) for alias in ALIASES)


def _heads_first(x, layout):
    if x.ndim == 3:
        return x.unflatten(2, (-1, 8)).transpose(1, 2)
    return x.transpose(1, 2) if layout == "BSND" else x


def _cache(a, name, batch):
    """[heads, tokens, 8] for one sequence, with the shared prefix, dequantised."""
    layout, at = a["inputLayout"], name == "value"
    if a["block_table"] is not None:
        blocks = _heads_first(a[name][0], "BNSD")
        x = torch.cat([blocks[block] for block in a["block_table"][batch]], 1)
    else:
        x = [row for member in a[name] for row in _heads_first(member, layout)][batch]
    if a[name + "_prefix"] is not None:
        prefix = _heads_first(a[name + "_prefix"], layout)[0]
        x = torch.cat([prefix[:, : a["prefix_length"][0]], x], 1)
    scale, offset, mode = a[name + "_scale"], a[name + "_offset"], a[name + "AntiquantMode"]
    if a["scale"] is not None:
        scale, offset, mode = a["scale"][int(at)], a["offset"][int(at)], a["antiquantMode"]
    if scale is None:
        return x
    shape = [(1, 2, 1, 8), (2, 1, -1, 1), (1, 2, 1, 1), (2, 2, -1, 1)][mode]
    scale = scale.reshape(shape).expand(2, -1, -1, -1)[batch]
    return (
        x + (0 if offset is None else offset.reshape(shape).expand(2, -1, -1, -1)[batch])
    ) * scale


def _span(lengths, padding, batch, room):
    length = lengths[batch % len(lengths)] if lengths else room
    return (
        (0, length) if padding is None else (room - padding.item() - length, room - padding.item())
    )


def _allowed(a, batch, rows, columns):
    allowed = torch.ones(rows[1] - rows[0], columns[1] - columns[0], dtype=torch.bool)
    mode, excess = a["sparseMode"], allowed.shape[1] - allowed.shape[0]
    if mode in (2, 3):
        return allowed.tril(excess * (mode == 3))
    if mode == 4 or (mode == 0 and a["mask"] is not None and len(allowed) > 1):
        shift = excess * (mode == 4)
        allowed = allowed.tril(shift + a["nextTokens"]).triu(shift - a["preTokens"])
    if mode < 2 and a["mask"] is not None:
        mask = a["mask"].reshape(
            -1, a["query"].shape[a["inputLayout"].index("S")], a["mask"].shape[-1]
        )
        allowed &= ~mask[batch % len(mask), slice(*rows), slice(*columns)].bool()
    return allowed


def _attention(*given):
    a = dict(zip(ALIASES, given, strict=True))
    query = _heads_first(a["query"], a["inputLayout"])
    out, lse = torch.zeros_like(query), torch.full_like(query[..., :1], torch.inf)
    for batch, q in enumerate(query):
        k, v = (
            _cache(a, name, batch).double().repeat_interleave(2, 0) for name in ("key", "value")
        )
        rows = _span(a["query_lengths"], a["query_padding"], batch, q.shape[1])
        columns = _span(a["key_lengths"], a["key_padding"], batch, k.shape[1])
        r, c = slice(*rows), slice(*columns)
        shift = (
            torch.zeros(()) if a["shift"] is None else a["shift"][batch % len(a["shift"]), :, r, c]
        )
        bias = torch.where(_allowed(a, batch, rows, columns), shift.double(), -torch.inf)
        if k[:, c].numel():
            inputs = (q[:, r], k[:, c], v[:, c], bias)
            out[batch, :, r] = F.scaled_dot_product_attention(*inputs, scale=a["scaleValue"])
            scores = q[:, r] @ k[:, c].mT * a["scaleValue"] + bias
            lse[batch, :, r] = scores.logsumexp(-1, True).nan_to_num(neginf=torch.inf)
    if a["out_scale"] is not None:
        scale, offset = (a[name].reshape(4, 1, 8) for name in ("out_scale", "out_offset"))
        out = (out * scale + offset).round().clamp(-128, 127).to(torch.int8)
    out = out if a["inputLayout"] == "BNSD" else out.transpose(1, 2)
    return out.flatten(2) if a["inputLayout"] == "BSH" else out, lse if a[
        "softmaxLseFlag"
    ] else None


def mask(*shape):
    return T(*shape, dtype="BOOL")


def whole(*values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def scales(*shape, dtype=None):
    return T(*shape, low=0.2, high=0.6, dtype=dtype)


TRIANGLE = T(values=torch.ones(2048, 2048).triu(1).numpy(), dtype="BOOL")
PAGED = {"block_table": whole([3, 0], [1, 2], dtype="INT32"), "blockSize": 4, "key_lengths": [7, 3]}
LISTED = [T(1, 3, 2, 8), T(1, 5, 2, 8)]
PREFIX = T(1, 2, 3, 8)
LSE = {"softmaxLseFlag": True}

test_attention = differential(
    oracle(
        NAME,
        _attention,
        case("BSND", 3, 5, shift=T(1, 4, 3, 8), mask=mask(2, 1, 3, 5), sparseMode=1, **LSE),
        case("BSH", 1, 5, mask=mask(2, 5), key_lengths=[4, 0], **LSE),
        case("BNSD", 4, 6, query_lengths=[2, 4], key_lengths=[5], shift=T(2, 4, 4, 6)),
        case("BNSD_BSND", 4, 6, mask=mask(4, 6), preTokens=1, nextTokens=2),
        case("BSND", 2, 0),
        case("BSND", 2, 0, key=LISTED, value=LISTED),
        case("BSH", 2, 0, key=[T(4, 4, 16)], value=[T(4, 4, 16)], **PAGED),
        case("BNSD", 1, 0, key=[T(4, 2, 4, 8)], value=[T(4, 2, 4, 8)], **PAGED),
        case(
            "BNSD", 2, 4, key_prefix=PREFIX, value_prefix=PREFIX, prefix_length=[2], mask=mask(2, 6)
        ),
        case(
            *("BSND", 4, 6),
            **{"query_lengths": [2, 3], "query_padding": whole(1), "shift": T(1, 4, 4, 6)},
            **{"key_lengths": [3, 4], "key_padding": whole(2)},
        ),
        dtypes="FLOAT16 BF16",
        outputs=(None, "FLOAT"),
    )
)
test_quantised_attention = differential(
    oracle(
        NAME,
        _attention,
        case("BSND", 2, 5, cache_dtype="INT8", scale=scales(2, 16), offset=T(2, 16)),
        case(
            *("BNSD", 1, 5),
            **{"cache_dtype": "INT8", "antiquantMode": 1},
            **{"scale": scales(2, 2, 5, dtype="FLOAT"), "offset": T(2, 2, 5, dtype="FLOAT")},
        ),
        case(
            *("BSH", 1, 5),
            **{"cache_dtype": "INT8", "keyAntiquantMode": 2, "valueAntiquantMode": 3},
            **{"key_scale": scales(2), "value_scale": scales(2, 2, 5, dtype="FLOAT")},
        ),
        case("BSND", 2, 5, out_scale=T(4, 8, low=20, high=200), out_offset=T(4, 8)),
        dtypes="FLOAT16",
    )
)
test_causal_attention = differential(
    oracle(
        NAME,
        _attention,
        case("BSND", 2, 3),
        case("BSND", 3, 5, mask=TRIANGLE, sparseMode=2),
        case("BNSD", 5, 6, mask=TRIANGLE, sparseMode=3, key_lengths=[3, 6], **LSE),
        case("BSH", 4, 7, mask=TRIANGLE, sparseMode=4, preTokens=2, nextTokens=1),
        *(
            case("BSH", 4, 7, mask=TRIANGLE, sparseMode=4, preTokens=2**31 - 1, nextTokens=after)
            for after in (0, 2**31 - 1)
        ),
        case("BSND", 600, 1000, batch=1, mask=TRIANGLE, sparseMode=3),
        dtypes="FLOAT16",
    )
)
test = differential(
    oracle(
        "aclnnTransformBiasRescaleQkv", torch._transform_bias_rescale_qkv, (T(2, 3, 24), T(24), 2)
    ),
)
