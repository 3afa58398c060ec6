"""Attention for training against whole score matrices in PyTorch, and against autograd."""

import functools
import itertools

import numpy as np
import torch
from support.differential import T, differential, oracle

from aclnn_emu._nn.parameters import Output
from aclnn_emu._ops import all_operators

PREFIX = "aclnnFlashAttention"
HEADS, KEY_HEADS = 4, 2
DEFAULTS = dict.fromkeys(["innerPrecise", "sparseMode", "outDtype", "seed", "offset"], 0) | {
    "scaleValue": 0.3,
    "keepProb": 1.0,
    "preTokens": 2**31 - 1,
    "nextTokens": 2**31 - 1,
    "headNum": HEADS,
    "pseType": 1,
    "softmax_layout": "",
}
GRADIENT_OF = {"dqOut": "query", "dkOut": "key", "dvOut": "value", "dsink": "sink"}
GRADIENT_OF |= {"dq_rope": "query_rope", "dk_rope": "key_rope"}
RANDOM = torch.Generator().manual_seed(1)
TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
TRIANGLE_AND_PREFIX = torch.cat([TRIANGLE, (torch.arange(2048) >= 1024).expand(1024, -1)])
OUTSIDE_BAND = TRIANGLE[:5, :5].triu(2) | TRIANGLE[:5, :5].mT.tril(-3)


def numbers(*shape):
    """Exact in every dtype, so that one forward pass serves the gradients of all."""
    return torch.randint(-16, 17, shape, generator=RANDOM).double() / 16


def flags(*shape):
    """Every query keeps the keys near its diagonal."""
    hidden = torch.rand(shape, generator=RANDOM) < 0.4
    return hidden.triu(2) | hidden.tril(-1) & (torch.arange(shape[-1]) > 0)


def bits(count):
    return torch.randint(256, (count // 8 + 1,), generator=RANDOM, dtype=torch.uint8)


def case(layout, queries, keys, *, batch=2, width=8, value_width=0, rope=0, **given):
    """For TND, `queries` and `keys` list the lengths."""
    if layout == "TND":
        ends = [list(itertools.accumulate(each)) for each in (queries, keys)]
        given = {"query_ends": ends[0], "key_ends": ends[1]} | given
        queries, keys = sum(queries), sum(keys)

    def tensor(tokens, heads, size):
        sizes = {"B": batch, "S": tokens, "T": tokens, "N": heads, "D": size, "H": heads * size}
        return numbers(*map(sizes.get, layout)) if size else None

    made = {
        "query": tensor(queries, HEADS, width),
        "key": tensor(keys, KEY_HEADS, width),
        "value": tensor(keys, KEY_HEADS, value_width or width),
        "dy": tensor(queries, HEADS, value_width or width),
        "query_rope": tensor(queries, HEADS, rope),
        "key_rope": tensor(keys, KEY_HEADS, rope),
    }
    return made | {"inputLayout": layout} | given


def _sequences(a, name):
    """Views as [heads, tokens, width]."""
    x, layout = a[name], a["inputLayout"]
    is_key = name in ("key", "key_rope", "value")
    if layout == "TND":
        ends = [end for end in a["key_ends" if is_key else "query_ends"] if end]
        return [x[start:end].transpose(0, 1) for start, end in itertools.pairwise([0, *ends])]
    if "H" in layout:
        x, layout = x.unflatten(2, (KEY_HEADS if is_key else HEADS, -1)), layout[:2] + "ND"
    x = torch.einsum(f"{layout}->BNSD", x)
    return [x[number] for number in range(len(x))]  # views that may be written to


def _seen(a, number, count, rows, columns):
    seen, mode = torch.ones(rows, columns, dtype=torch.bool), a["sparseMode"]
    if a.get("mask") is None:
        return seen
    if mode in (7, 8):
        mode = 4 if number == (count - 1 if mode == 7 else 0) else {7: 3, 8: 2}[mode]
    diagonal = columns - rows if mode in (3, 4, 6) else 0
    if mode in (0, 4):
        seen = seen.tril(diagonal + a["nextTokens"]).triu(diagonal - a["preTokens"])
    if mode in (2, 3, 6):
        seen = seen.tril(diagonal)
    if mode == 6:
        seen[:, : a["prefix"][number]] = True
    if mode in (0, 1, 5):
        mask = a["mask"] if a["mask"].ndim == 2 else a["mask"].expand(count, -1, -1, -1)[number]
        seen = seen & ~mask[..., :rows, :columns].bool()
    return seen


def _shift(a, number, count, shape, before):
    shift, (heads, rows, columns) = a.get("shift"), shape
    if shift is None:
        return 0
    if a["pseType"] > 1:
        lead = (a.get("query_start") or [0])[0] - (a.get("key_start") or [0])[0]
        distance = (torch.arange(rows)[:, None] + lead - torch.arange(columns)).abs().double()
        slopes = shift.expand(count, heads)[number, :, None, None]
        return -slopes * (distance.sqrt() if a["pseType"] == 3 else distance)
    if shift.ndim == 1:
        shift = shift[before : before + shape.numel()].reshape(shape)
    elif shift.shape[2] == 1024:  # ALiBi: the corner that ends on the diagonal, one slope a head
        slopes = (shift[..., -1, -1] - shift[..., -1, -2]).expand(count, heads)[number]
        shift = slopes[:, None, None] * (torch.arange(columns) - torch.arange(rows)[:, None])
    else:
        shift = shift.expand(count, -1, -1, -1)[number]
    return shift * (a["scaleValue"] if a["pseType"] else 1)


def _attention(a):
    """The maxima, the sums and the result."""
    a = DEFAULTS | a
    for name in ("query", "key"):
        if a.get(name + "_rope") is not None:
            parts = zip(_sequences(a, name), _sequences(a, name + "_rope"), strict=True)
            a[name + "_parts"] = [torch.cat(each, -1) for each in parts]
        else:
            a[name + "_parts"] = _sequences(a, name)
    values = _sequences(a, "value")
    width = values[0].shape[-1] * (HEADS if "H" in a["inputLayout"] else 1)
    a["out"] = torch.zeros(*a["query"].shape[:-1], width, dtype=torch.double)
    statistics, before, count = [], 0, len(values)
    for number, (q, k, v) in enumerate(zip(a["query_parts"], a["key_parts"], values, strict=True)):
        if not q.numel():
            continue
        k, v = (each.repeat_interleave(HEADS // KEY_HEADS, 0) for each in (k, v))
        scores = q @ k.mT * a["scaleValue"]
        shape = scores.shape
        scores = scores + _shift(a, number, count, shape, before)
        scores = scores.masked_fill(~_seen(a, number, count, *shape[1:]), -torch.inf)
        if a.get("sink") is not None:
            scores = torch.cat([scores, a["sink"][:, None, None].expand(-1, shape[1], 1)], -1)
        weights = scores.softmax(-1)[..., : shape[2]]
        if a["keepProb"] < 1:
            kept = (a["drop_mask"][:, None] >> torch.arange(8) & 1).flatten()
            weights = weights * kept[before:][: shape.numel()].reshape(shape) / a["keepProb"]
        before += shape.numel()
        with torch.no_grad():
            peak = scores.amax(-1)
            statistics.append(torch.stack([peak, (scores - peak[..., None]).exp().sum(-1)]))
        _sequences(a, "out")[number].copy_(weights @ v)
    if a["inputLayout"] != "TND":
        both = torch.stack(statistics, 1)
    elif a["softmax_layout"]:
        both = torch.cat(statistics, 2).mT
    else:
        both = torch.cat([each.flatten(1) for each in statistics], 1).unflatten(1, (-1, HEADS))
    return *both[..., None].expand(*both.shape, 8), a["out"]


def _results(inputs, outputs, *given):
    a = dict(zip(inputs, given, strict=True))
    if "dy" not in a:
        peaks, sums, out = _attention(a)
        return peaks, sums, None, out
    sources = {name: a.get(GRADIENT_OF.get(name)) for name in outputs}
    for each in sources.values():
        if each is not None:
            each.requires_grad_()
    _attention(a)[2].backward(a["dy"])
    return [None if each is None else each.grad for each in sources.values()]


def _operand(value):
    if not isinstance(value, torch.Tensor):
        return value
    return T(*value.shape, values=np.asarray(value))


def version(name, *cases, **options):
    parameters = all_operators()[PREFIX + name].parameters
    outputs = [each.alias for each in parameters if isinstance(each, Output)]
    inputs = [each.alias for each in parameters if each.alias not in outputs]

    def arguments(given):
        assert {key for key, value in given.items() if value is not None} <= {*inputs, "dy"}
        saved = zip(("peaks", "sums", "result"), _attention(given), strict=True)
        values = DEFAULTS | given | dict(saved)
        made = {alias: _operand(values.get(alias)) for alias in inputs}
        if values["pseType"] > 1:
            made["shift"].dtype = "FLOAT"
        return tuple(made.values())

    function = functools.partial(_results, inputs, outputs)
    dtypes = tuple("FLOAT" if each == "dsink" else None for each in outputs)
    return oracle(PREFIX + name, function, *map(arguments, cases), outputs=dtypes, **options)


def both_ways(forward, gradient, *cases, has_sink=False, **options):
    """The gradient starts from a result that was rounded to its dtype."""
    own = {"slack": 2, "skip": "FLOAT" if has_sink else ""}  # which the vendor refuses
    return version(forward, *cases, **options), version(gradient, *cases, **own, **options)


def alibi(keys):
    distance = torch.arange(keys) - torch.arange(keys - 1024, keys)[:, None]
    return distance * torch.tensor([1 / 2, 1 / 4, 1 / 8, 1 / 16]).double()[None, :, None, None]


def sparse(mode, before=2**31 - 1, after=2**31 - 1):
    mask = TRIANGLE_AND_PREFIX if mode == 6 else TRIANGLE
    return {"mask": mask, "sparseMode": mode, "preTokens": before, "nextTokens": after}


test_layouts_and_overlays = differential(
    *both_ways(
        "Score",
        "ScoreGrad",
        case("BNSD", 3, 5, mask=flags(3, 5), shift=numbers(2, 4, 3, 5)),
        *(case(layout, 5, 3, value_width=4) for layout in ("BSH", "SBH", "BSND", "BNSD")),
        case("BSH", 3, 5, mask=flags(2, 4, 3, 5), sparseMode=1, nextTokens=0),
        case("SBH", 5, 5, mask=flags(2, 1, 5, 5) | OUTSIDE_BAND, preTokens=2, nextTokens=1),
        case("BSND", 3, 5, mask=flags(2, 1, 3, 5), sparseMode=5, prefix=[2, 4]),
        case("BSND", 3, 5, mask=flags(1, 1, 3, 5), sparseMode=1),
        case("BSND", 3, 5, shift=numbers(2, 4, 1, 5), keepProb=0.75, drop_mask=bits(120)),
        soc="A2",
    ),
    *both_ways(
        "ScoreV2",
        "ScoreGradV2",
        case("BNSD", 4, 4, shift=numbers(4), pseType=2, query_start=[3], key_start=[1]),
        case("BSH", 4, 4, shift=numbers(2, 4), pseType=3),
        case("BSND", 3, 5, shift=numbers(1, 4, 3, 5), pseType=0),
    ),
    *both_ways(
        "ScoreV3",
        "ScoreGradV3",
        case("BNSD", 3, 5, sink=numbers(4) * 3, mask=flags(3, 5)),
        case("SBH", 3, 5, sink=numbers(4), keepProb=0.5, drop_mask=bits(120)),
        has_sink=True,
        soc="A2",
    ),
    *both_ways(
        "ScoreV4",
        "ScoreGradV4",
        case("TND", [2, 3], [4, 3], sink=numbers(4), softmax_layout="same_as_input"),
        case("BSH", 3, 5, width=128, rope=64, scaleValue=0.1),
        case("BNSD", 3, 5, keepProb=0.5, drop_mask=bits(120)),
        has_sink=True,
    ),
    *both_ways(
        "VarLenScore",
        "UnpaddingScoreGrad",
        case("TND", [2, 3], [4, 3], mask=flags(3, 4), keepProb=0.5, drop_mask=bits(68)),
        case("TND", [2, 0, 3], [4, 0, 1], value_width=4),
        soc="A2",
    ),
    *both_ways(
        "VarLenScoreV2",
        "UnpaddingScoreGradV2",
        case("TND", [2, 3], [2, 3], shift=numbers(2, 4), pseType=2),
        case("TND", [2, 3], [4, 3], shift=numbers(68), pseType=0),
    ),
    *both_ways(
        "VarLenScoreV3",
        "UnpaddingScoreGradV3",
        case("TND", [2, 3], [4, 3], width=128, rope=64, mask=flags(3, 4), scaleValue=0.1),
        dtypes="BF16",
        soc="A2",
    ),
    *both_ways(
        "VarLenScoreV4",
        "UnpaddingScoreGradV4",
        case("TND", [2, 3], [4, 3], softmax_layout="same_as_input"),
        case("TND", [2, 3], [4, 3]),
        soc="A2",
    ),
    *both_ways(
        "VarLenScoreV5",
        "UnpaddingScoreGradV5",
        case("TND", [2, 3], [4, 3], sink=numbers(4)),
        case("TND", [2, 3], [4, 3], sink=numbers(4), softmax_layout="same_as_input"),
        has_sink=True,
        soc="A2",
    ),
)
test_sparse_modes = differential(
    *both_ways(
        "Score",
        "ScoreGrad",
        case("BSND", 1, 2),
        case("BNSD", 5, 3, **sparse(2)),
        case("BSH", 3, 5, **sparse(3)),
        case("SBH", 4, 7, **sparse(4, 2, -1)),
        case("BSND", 4, 6, **sparse(6), prefix=[5, 2]),
        case("BNSD", 300, 2100, batch=1, **sparse(4, 500, 20)),  # several tiles each way
        case("BNSD", 301, 333, batch=1, **sparse(3), keepProb=0.5, drop_mask=bits(4 * 301 * 333)),
        dtypes="FLOAT",
    ),
    *both_ways(
        "VarLenScore",
        "UnpaddingScoreGrad",
        case("TND", [1], [2]),
        *(case("TND", [2, 4], [5, 4], **sparse(mode, 1, 1)) for mode in (2, 3, 4)),
        case("TND", [2, 4], [5, 4], **sparse(6), prefix=[5, 2]),
        case("TND", [2, 3], [4, 6], **sparse(7, 6, -1)),
        case("TND", [3, 2], [5, 4], **sparse(8, 5, -1)),
        case("TND", [3, 6], [3, 6], **sparse(3), shift=alibi(6)),
        dtypes="FLOAT",
        soc="A2",
    ),
)
