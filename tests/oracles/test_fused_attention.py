"""Every version of attention for inference, against scaled_dot_product_attention."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle

from aclnn_emu._nn.parameters import Output, Value
from aclnn_emu._ops import all_operators

FUSED = "aclnnFusedInferAttentionScore"
HEADS, KEY_HEADS = 4, 2
DEFAULTS = {"scaleValue": 0.4, "preTokens": 2**31 - 1, "nextTokens": 2**31 - 1}
dense_caches = keeping_dense(
    {FUSED + "V5": ("key", "value"), "aclnnIncreFlashAttention": ("query", "key", "value", "mask")}
)


def case(layout, queries, keys, *, batch=2, width=16, cache_dtype=None, **given):

    def tensor(tokens, heads, dtype=None):
        sizes = {"B": batch, "N": heads, "S": tokens, "T": tokens, "D": width, "H": width * heads}
        return T(*map(sizes.get, layout.split("_")[0]), low=-2, high=2, dtype=dtype)

    cache = [tensor(keys, given.get("numKeyValueHeads", KEY_HEADS), cache_dtype)]
    values = DEFAULTS | {"query": tensor(queries, HEADS), "key": cache, "value": cache}
    return (
        values | {"inputLayout": layout, "numHeads": HEADS, "numKeyValueHeads": KEY_HEADS} | given
    )


def version(name, *cases, dtypes="FLOAT16", soc="A2", out=None):
    parameters = all_operators()[name].parameters
    inputs = [each for each in parameters if not isinstance(each, Output)]

    def argument(given, parameter):
        value = given.get(parameter.alias, 0 if isinstance(parameter, Value) else None)
        return value[0] if parameter.alias in ("key", "value") and not parameter.is_list else value

    def expected(*values):
        named = {each.alias: value for each, value in zip(inputs, values, strict=True)}
        results = _attention(defaultdict(lambda: None, named, soc=soc))
        return results if len(parameters) - len(inputs) == 2 else results[0]

    listed = [tuple(argument(given, each) for each in inputs) for given in cases]
    outputs = (out, "FLOAT")[: len(parameters) - len(inputs)]
    return oracle(name, expected, *listed, dtypes=dtypes, soc=soc, outputs=outputs)


def _heads_first(x, layout, heads):
    """[batch, heads, tokens, width]"""
    if x.dtype == torch.int32:
        nibbles = torch.stack([x >> 4 * at & 15 for at in range(8)], -1).flatten(-2)
        x = torch.where(nibbles > 7, nibbles - 16, nibbles)
    if x.ndim == 5:
        return x.transpose(2, 3).flatten(3)
    if layout == "BSH":
        return x.unflatten(2, (heads, -1)).transpose(1, 2)
    x = x if x.ndim == 4 else x[None]
    return x.transpose(1, 2) if layout in ("BSND", "TND") else x


def _laid_out(x, layout):
    orders = {"BSH": (0, 2, 1, 3), "BSND": (0, 2, 1, 3), "TND": (0, 2, 1, 3), "NBSD": (1, 0, 2, 3)}
    x = x.permute(orders.get(layout, (0, 1, 2, 3)))
    return x.flatten(2) if layout == "BSH" else x if "B" in layout else x[0]


def _stored(a, given, layout, batch):
    """[heads, tokens, width] for one sequence."""
    members = given if isinstance(given, list) else [given]
    heads = a["numKeyValueHeads"]
    if a["block_table"] is not None:
        blocks = _heads_first(members[0], "BSH" if members[0].ndim == 3 else "BNSD", heads)
        return torch.cat([blocks[block] for block in a["block_table"][batch]], 1)
    rows = [row for member in members for row in _heads_first(member, layout, heads)]
    if "T" in layout:
        return rows[0].tensor_split(a["key_lengths"], 1)[batch]
    return rows[batch]


def _cache(a, name, layout, batch):
    """With the shared prefix and the rotary part, dequantised."""
    x, at = _stored(a, a[name], layout, batch).double(), int(name == "value")
    if a[name + "_prefix"] is not None:
        prefix = _heads_first(a[name + "_prefix"], layout, KEY_HEADS)[0]
        x = torch.cat([prefix[:, : a["prefix_length"][0]], x], 1)
    if a[name + "_rope"] is not None:
        x = torch.cat([x, _stored(a, a[name + "_rope"], layout, batch)], -1)
    scale, offset, mode = a[name + "_scale"], a[name + "_offset"], a[name + "AntiquantMode"]
    if a["scale"] is not None:
        scale, offset, mode = a["scale"][at], a["offset"][at], a["antiquantMode"] or 0

    def factors(given):
        if given.numel() == 1:
            return given
        if mode in (4, 5):
            return torch.cat(list(given[a["block_table"][batch]]), -1)[..., None]
        shape = [(1, 2, 1, -1), (2, 1, -1, 1), (1, 2, 1, 1), (2, 2, -1, 1)][mode]
        return given.reshape(shape).expand(2, -1, -1, -1)[batch]

    x = x if offset is None else x + factors(offset)
    return x if scale is None else x * factors(scale)


def _span(lengths, padding, batch, room):
    length = lengths[batch % len(lengths)] if lengths else room
    end = length if padding is None else room - padding.item()
    return slice(end - length, end)


def _allowed(a, batch, rows, columns):
    count, total = rows.stop - rows.start, columns.stop - columns.start
    allowed, mode, mask = torch.ones(count, total, dtype=torch.bool), a["sparseMode"], a["mask"]
    if mode in (2, 3):
        return allowed.tril((total - count) * (mode == 3))
    if mode == 9:
        if mask.ndim == 1:
            counts = torch.tensor(a["query_lengths"]).diff(prepend=torch.zeros(1, dtype=int))
            mask = mask.split((counts**2).tolist())
        return ~F.pad(mask[batch].reshape(count, count), (total - count, 0))
    if mode == 4 or (not mode and mask is not None and count > 1):
        shift = (total - count) * (mode == 4)
        allowed = allowed.tril(shift + a["nextTokens"]).triu(shift - a["preTokens"])
    if mode != 4 and mask is not None:
        mask = mask[:, None] if mask.ndim == 2 and count == 1 else mask
        mask = mask.reshape(-1, *mask.shape[-2:])
        allowed &= ~mask[batch % len(mask), rows, columns].bool()
    return allowed


def _one_sequence(a, q, layout, batch):
    """The result and the log-sum-exp of [heads, tokens, width]."""
    group = HEADS // a["numKeyValueHeads"]
    k, v = (_cache(a, name, layout, batch).repeat_interleave(group, 0) for name in ("key", "value"))
    is_cut = "T" in layout and a["block_table"] is None
    rows = _span(
        None if "T" in layout else a["query_lengths"], a["query_padding"], batch, q.shape[1]
    )
    columns = _span(None if is_cut else a["key_lengths"], a["key_padding"], batch, k.shape[1])
    k, v, shift = k[:, columns], v[:, columns], a["shift"]
    shift = (
        torch.zeros(HEADS, 1, 1) if shift is None else shift[batch % len(shift), :, rows, columns]
    )
    bias = torch.where(_allowed(a, batch, rows, columns), shift.double(), -torch.inf)
    if a["sink"] is not None:
        k, v = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1))
        bias = torch.cat([bias, a["sink"][:, None, None].expand(*bias.shape[:2], 1)], -1)
    out, lse = q.new_zeros(*q.shape[:2], v.shape[-1]), torch.full_like(q[..., :1], torch.inf)
    if k.numel():
        out[:, rows] = F.scaled_dot_product_attention(q[:, rows], k, v, bias, scale=a["scaleValue"])
        if a["mask"] is not None and a["sparseMode"] in (None, 0, 1):
            band = _allowed(
                a | {"mask": torch.zeros_like(a["mask"])}, batch, rows, columns
            ).double()
            mean = (band @ v / band.sum(-1, True)).nan_to_num()
            out[:, rows] = torch.where(bias.isinf().all(-1, True), mean, out[:, rows])
        scores = q[:, rows] @ k.mT * a["scaleValue"] + bias
        is_hidden = a["mask"] is not None and a["sparseMode"] in (None, 0, 1) and a["soc"] == "A2"
        lse[:, rows] = scores.logsumexp(-1, True).nan_to_num(
            neginf=-1e12 if is_hidden else torch.inf
        )
    elif q.shape[1] == 1:  # a step without keys, as on A2
        lse.fill_(-3.4e38)
    return out, lse


def _attention(a):
    layout, *_, out_layout = a["inputLayout"].split("_") * 2
    parts = [a[name] for name in ("query", "query_rope") if a[name] is not None]
    query = torch.cat([_heads_first(each.double(), layout, HEADS) for each in parts], -1)
    if a["query_scale"] is not None:
        query *= _heads_first(a["query_scale"][..., None], layout, HEADS)
    is_packed = "T" in layout
    queries = query[0].tensor_split(a["query_lengths"][:-1], 1) if is_packed else query
    results = [_one_sequence(a, q, layout, batch) for batch, q in enumerate(queries)]
    out, lse = (
        torch.cat(each, 1)[None] if is_packed else torch.stack(each)
        for each in zip(*results, strict=True)
    )
    if a["out_scale"] is not None:
        scale, offset = (a[name].reshape(4, 1, -1) for name in ("out_scale", "out_offset"))
        out = (out * scale + offset).round().clamp(-128, 127).to(torch.int8)
    lse = _laid_out(lse, "TND") if is_packed else lse
    return _laid_out(out, out_layout), lse if a["softmaxLseFlag"] else None


def mask(*shape):
    return T(*shape, dtype="BOOL")


def banded(*shape, before=99, after=99):
    """A mask that shows no key outside the band."""
    shown = torch.rand(shape, generator=torch.Generator().manual_seed(0)) < 0.5
    return T(values=~shown.tril(after).triu(-before).numpy(), dtype="BOOL")


def whole(*values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def scales(*shape, dtype=None):
    return T(*shape, low=0.2, high=0.6, dtype=dtype)


TRIANGLE = T(values=torch.ones(2048, 2048).triu(1).numpy(), dtype="BOOL")
PAGED = {"block_table": whole([3, 0], [1, 2], dtype="INT32")}
LISTED = [T(1, 3, 2, 16), T(1, 5, 2, 16)]
PREFIX = T(1, 2, 3, 16)
LSE = {"softmaxLseFlag": True}
REQUANTISED = {"out_scale": T(4, 32, low=20, high=200), "out_offset": T(4, 32), "width": 32}


def paged(*shape, dtype=None, **given):
    """Four blocks."""
    cache = [T(*shape, dtype=dtype)]
    size = shape[1 if len(shape) == 3 else -2]
    lengths = {"blockSize": size, "key_lengths": [size + 7, 3]}
    return PAGED | lengths | {"key": cache, "value": cache} | given


test_attention = differential(
    version(
        FUSED + "V2",
        case("BSND", 3, 5, shift=T(1, 4, 3, 8), mask=mask(2, 1, 3, 5), sparseMode=1, **LSE),
        case("BSH", 1, 5, mask=mask(2, 5), key_lengths=[4, 0], **LSE),
        case("BNSD", 4, 6, query_lengths=[2, 4], key_lengths=[5], shift=T(2, 4, 4, 6)),
        case("BNSD_BSND", 4, 6, mask=banded(4, 6, before=1, after=2), preTokens=1, nextTokens=2),
        case("BSND", 2, 0),
        case("BSND", 2, 0, key=LISTED, value=LISTED),
        case("BSH", 2, 0, **paged(4, 128, 32)),
        case("BNSD", 1, 0, **paged(4, 2, 16, 16)),
        case(
            "BNSD", 2, 4, key_prefix=PREFIX, value_prefix=PREFIX, prefix_length=[2], mask=mask(2, 6)
        ),
        case(
            *("BSND", 4, 6),
            **{"query_lengths": [2, 3], "query_padding": whole(1), "shift": T(1, 4, 4, 6)},
            **{"key_lengths": [3, 4], "key_padding": whole(2)},
        ),
        dtypes="FLOAT16 BF16",
    )
)
test_quantised_attention = differential(
    version(
        FUSED + "V2",
        case("BSH", 2, 5, width=32, cache_dtype="INT8", scale=scales(2, 64), offset=T(2, 64)),
        case(
            *("BNSD", 1, 5),
            **{"cache_dtype": "INT8", "antiquantMode": 1},
            **{"scale": scales(2, 2, 5, dtype="FLOAT"), "offset": T(2, 2, 5, dtype="FLOAT")},
        ),
        case(
            *("BSH", 1, 5),
            **{"cache_dtype": "INT8", "keyAntiquantMode": 0, "valueAntiquantMode": 1},
            **{"key_scale": scales(1, 32), "value_scale": scales(2, 5, dtype="FLOAT")},
        ),
        case("BSND", 2, 5, **REQUANTISED),
        dtypes="FLOAT16",
    )
)
test_causal_attention = differential(
    version(
        FUSED + "V2",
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


def both(scale, mode):
    modes = dict.fromkeys(("keyAntiquantMode", "valueAntiquantMode"), mode)
    return {"key_scale": scale, "value_scale": scale} | modes


def factors(*shape):
    return scales(*shape, dtype="FLOAT")


def rotary(query, key):
    return {"width": 128, "query_rope": T(*query), "key_rope": T(*key)}


PACKED = {"query_lengths": [2, 2, 5], "key_lengths": [4, 5, 11]}
TWO = {"query_lengths": [3, 5]}
CAUSAL = {"mask": TRIANGLE, "sparseMode": 3}
WINDOW = {"mask": TRIANGLE, "sparseMode": 4, "preTokens": 1, "nextTokens": 0}
WORDS = [T(2, 5, 2, 8, dtype="INT32", low=-(2**31), high=2**31)]
PLAIN = case("BSH", 3, 5, mask=banded(1, 3, 5, before=1), preTokens=1, query_lengths=[3, 2])
STEP = case("BNSD", 1, 5, mask=mask(2, 5), key_lengths=[4, 2])
LATENT = {"width": 512, "numKeyValueHeads": 1, "scaleValue": 0.05}
TREE = {"sparseMode": 9}

test_versions = differential(
    version(
        FUSED + "V3",
        case("TND", 5, 11, **PACKED, **LSE),
        case("NTD_TND", 5, 11, width=64, **PACKED, **CAUSAL),
        case(
            *("TND_NTD", 5, 0),
            **paged(4, 1, 32, 16, 16) | rotary((5, 4, 64), (4, 1, 4, 16, 16)) | LATENT | TWO | LSE,
        ),
        case("TND", 5, 0, **paged(4, 16, 32), **TWO, **WINDOW),
        case("NTD", 5, 11, width=64, **PACKED, mask=mask(3, 3, 6), sparseMode=1),
        case("TND", 5, 11, **PACKED, **TREE, **rotary((5, 4, 64), (11, 2, 64)), mask=mask(13)),
        case(
            *("BSND_BNSD", 3, 5),
            **TREE | rotary((2, 3, 4, 64), (2, 5, 2, 64)),
            **{"mask": mask(2, 3, 3), "key_lengths": [5, 3]},
        ),
        case("BSH_NBSD", 2, 3, **rotary((2, 2, 256), (2, 3, 64)) | LATENT | LSE),
        case("BSND", 2, 3, width=192, value=[T(2, 3, 2, 128)]),
        case("NSD", 2, 3),
        case("BSH", 1, 5, cache_dtype="INT8", **both(scales(2), 2)),
        case("BSH", 1, 5, cache_dtype="INT8", **both(factors(2, 2, 5), 3)),
        case("BSH", 1, 0, **paged(4, 32, 32, dtype="INT8"), **both(factors(4, 32), 4)),
        case("BSH", 1, 0, **paged(4, 32, 32, dtype="INT8"), **both(factors(4, 2, 32), 5)),
        case("BSH", 1, 0, **paged(4, 32, 32, dtype="INT8"), **both(factors(2, 64), 1)),
        case("BSND", 1, 0, width=64, key=WORDS, value=WORDS, **both(scales(1, 2, 64), 0)),
    ),
    version(
        FUSED + "V4",
        case("TND", 5, 11, **PACKED, sink=T(4), **LSE),
        case(
            *("TND", 5, 0),
            **paged(4, 2, 4, 128, 32, dtype="INT8", width=128, innerPrecise=1),
            **TWO | CAUSAL | both(scales(2, 128), 0),
        ),
        case(
            *("TND", 5, 0),
            **paged(4, 1, 16, 128, 32, dtype="INT8", query=T(5, 4, 512, dtype="INT8")),
            **{"query_scale": factors(5, 4), "queryQuantMode": 3},
            **TWO | rotary((5, 4, 64), (4, 1, 4, 128, 16)) | LATENT | both(factors(1), 0),
        ),
        dtypes="BF16",
        out="BF16",
    ),
    version(
        FUSED + "V5",
        PLAIN,
        case("TND", 5, 11, width=64, **PACKED, sink=T(4)),
        case("BNSD", 1, 5, **WINDOW),
        case("BSH", 2, 3, value=[T(2, 3, 8)]),
        soc="950",
    ),
    version(FUSED, PLAIN, case("BSH", 1, 0, **paged(4, 16, 32), **LSE)),
    version("aclnnIncreFlashAttention", STEP, soc="310P"),
    version("aclnnIncreFlashAttentionV2", case("BNSD", 1, 5, mask=mask(2, 5), **REQUANTISED)),
    version(
        "aclnnIncreFlashAttentionV3",
        case("BSH", 1, 0, **paged(4, 32, 32, dtype="INT8"), scale=scales(2, 32), offset=T(2, 32)),
    ),
    version("aclnnIncreFlashAttentionV4", STEP | {"key_padding": whole(1), "shift": T(2, 4, 1, 5)}),
    version(
        "aclnnPromptFlashAttention",
        case("BSH", 16, 16, mask=banded(16, 16, after=0), nextTokens=0, query_lengths=[16, 2]),
        soc="310P",
    ),
    version(
        "aclnnPromptFlashAttentionV2",
        case(
            "BSH", 3, 5, mask=banded(3, 5, before=1), preTokens=1, key_lengths=[4, 5], **REQUANTISED
        ),
    ),
    version(
        "aclnnPromptFlashAttentionV3",
        case("BNSD_BSND", 3, 5, width=8, shift=T(2, 4, 3, 5)),
        case("TND", 5, 11, width=64, **PACKED, **CAUSAL),
        dtypes="BF16",
    ),
)
