"""Writing and gathering paged caches, and joining partial results of attention."""

import pytest
import torch
from support.differential import T, differential, oracle
from support.low_bits import E5M2, Tensor, call, normal


def ints(*values, dtype="INT32"):
    return T(values=values, dtype=dtype)


def _by_slot(cache, order):
    """A view as [blocks, tokens, ...]."""
    return cache.movedim({"PA_NZ": -2, "NHSD": 2}.get(order, 1), 1)


def _compressed(rows, slots, windows, offsets, lengths):
    heads = rows.shape[2]
    for at, slot in enumerate(slots.flatten().tolist()):
        x, window = rows[at // heads, : lengths[at // heads], at % heads], windows.flatten()[at]
        if offsets is None:
            yield from enumerate(x[len(x) - window :], slot)
        else:
            first, middle, last = x.tensor_split([offsets[at], offsets[at] + window])
            yield from enumerate([*first, middle.double().mean(0).to(x.dtype), *last], slot)


def _scattered(rows, cache, slots, windows, offsets, lengths, order):
    if rows is None:
        return None
    pairs = zip(slots.tolist(), rows, strict=True)
    view = _by_slot(cache, order)
    for slot, row in (
        pairs if rows.ndim == 3 else _compressed(rows, slots, windows, offsets, lengths)
    ):
        if slot >= 0:
            view[divmod(slot, view.shape[1])] = row.reshape(view.shape[2:])
    return cache


def _scatter(key, key_cache, slots, value, value_cache, *rest):
    *compression, cache_mode, scatter_mode, _, _ = rest
    compression[1] = None if scatter_mode == "Alibi" else compression[1]
    order = cache_mode if cache_mode == "PA_NZ" else scatter_mode
    pairs = (key, key_cache), (value, value_cache)
    return [_scattered(rows, cache, slots, *compression, order) for rows, cache in pairs]


def _gather(key_cache, value_cache, table, lengths, starts, mode, is_summed):
    lengths = lengths.diff() if is_summed else lengths
    for cache in (key_cache, value_cache):
        view = _by_slot(cache, mode)
        skipped = 0 * lengths if starts is None else starts // view.shape[1]
        rows = zip(table, skipped, lengths, strict=True)
        whole = torch.cat([view[row[first:]].flatten(0, 1)[:count] for row, first, count in rows])
        yield whole.flatten(1) if mode == "PA_NZ" else whole


def _update(lse, parts, with_lse):
    lse = torch.stack(lse).nan_to_num(posinf=-torch.inf)
    out = (lse.softmax(0)[..., None] * torch.stack(parts)).sum(0)
    return out, lse.logsumexp(0) if with_lse else None


def _ring(first, max1, sum1, second, max2, sum2, edges, layout, softmax_layout=None):
    logarithms = torch.stack([max1 + sum1.log(), max2 + sum2.log()])
    weights = logarithms.softmax(0)[..., 0]
    if layout == "SBH":
        weights = weights.permute(0, 3, 1, 2).repeat_interleave(4, -1)
    elif softmax_layout == "TND":
        weights = weights[..., None]
    else:
        pieces = weights.split(edges.diff().tolist(), 1)
        weights = torch.cat([each.reshape(2, 3, -1).mT for each in pieces], 1)[..., None]
    peak = torch.maximum(max1, max2)
    return first * weights[0] + second * weights[1], peak, (logarithms.logsumexp(0) - peak).exp()


def _ring_case(shape, statistics, *rest):
    return (T(*shape), T(*statistics), T(*statistics, low=1, high=9)) * 2 + rest


MISPLACED = ("operator.unspecified",)
SLOTS = ints(5, -1, 0, 11)
PLAIN = (None,) * 3
HEADS = T(2, 4, 2, 3), T(5, 4, 1, 3), ints([0, 4], [9, 14])
BY_HEADS = T(4, 2, 16), T(3, 2, 4, 16)
NZ_BYTES = T(4, 2, 32, dtype="INT8"), T(3, 2, 4, 32, dtype="INT8")
ROPE = ints([2, 1], [1, 3]), ints(1, 0, 1, 0), ints(4, 3)
ALIBI = ints([2, 1], [3, 1]), None, ints(4, 3)
TABLE = ints([2, 0, 1], [1, 1, 2])
RING_CASES = (
    _ring_case((5, 2, 12), (2, 3, 5, 8), None, "SBH"),
    _ring_case((5, 3, 4), (5, 3, 8), ints(0, 2, 5, dtype="INT64"), "TND"),
)
LOGARITHMS = [T(values=[0.5, torch.inf, -2], dtype="FLOAT"), T(3, dtype="FLOAT")]

test = differential(
    oracle(
        "aclnnScatterPaKvCache",
        _scatter,
        *(
            (T(4, 2, 32), T(*keys), SLOTS, T(4, 2, 16), T(*values), *PLAIN, *modes, None, None)
            for keys, values, modes in (
                ((3, 4, 2, 32), (3, 4, 2, 16), (None, None)),
                ((3, 4, 4, 16), (3, 2, 4, 16), ("PA_NZ", "None")),
            )
        ),
        (*NZ_BYTES, SLOTS, *NZ_BYTES, *PLAIN, "PA_NZ", None, None, None),
        (*HEADS, *HEADS[:2], *ROPE, "Norm", "Alibi", None, None),
        dtypes="FLOAT16 BF16",
    ),
    oracle(
        "aclnnScatterPaKvCache",
        _scatter,
        (*HEADS, *HEADS[:2], *ROPE, "Norm", "Rope", None, None),
        dtypes="FLOAT16 BF16",
        warns=MISPLACED,
    ),
    oracle(
        "aclnnScatterPaKvCache",
        _scatter,
        (*BY_HEADS, SLOTS, *BY_HEADS, *PLAIN, "Norm", "NHSD", None, None),
        (T(4, 2, 8), T(3, 4, 2, 8), SLOTS, *(None,) * 9),
        dtypes="FLOAT16",
        soc="A2",
        warns=MISPLACED,
    ),
    oracle(
        "aclnnScatterPaCache",
        _scattered,
        (T(4, 2, 3), T(3, 4, 2, 3), SLOTS, *PLAIN, "Norm"),
        (*HEADS, *ALIBI, None),
        dtypes="FLOAT INT8",
    ),
    oracle(
        "aclnnScatterPaCache",
        _scattered,
        (*HEADS, *ROPE, "Norm"),
        dtypes="FLOAT INT8",
        warns=MISPLACED,
    ),
    oracle(
        "aclnnGatherPaKvCache",
        lambda *given: list(_gather(*given)),
        (T(3, 4, 2, 3), T(3, 4, 2, 5), TABLE, ints(9, 2), None, "Norm", False),
        (T(3, 2, 4, 16), T(3, 1, 4, 16), TABLE, ints(0, 5, 8), ints(4, 9), "PA_NZ", True),
        dtypes="FLOAT16 BF16",
    ),
    oracle(
        "aclnnAttentionUpdate",
        _update,
        ([T(3, dtype="FLOAT")] * 3, [T(3, 8, dtype="FLOAT16")] * 3, 0),
        (LOGARITHMS, [T(3, 16, dtype="FLOAT16")] * 2, 1),
        outputs=("FLOAT16", "FLOAT"),
    ),
    oracle("aclnnRingAttentionUpdate", _ring, *RING_CASES, dtypes="FLOAT"),
    oracle(
        "aclnnRingAttentionUpdateV2",
        _ring,
        *((*each, "") for each in RING_CASES),
        (*RING_CASES[1], "TND"),
    ),
)


@pytest.mark.parametrize("spare", [0, 1])
def test_a_scatter_with_the_scales_of_keys(spare):
    slots, shapes = [7, -1, 2], {E5M2: (4, 2), "FLOAT": (1,)}
    rows = [Tensor(x, normal(3, 2, width, dtype=E5M2)) for x in shapes for width in shapes[x]]
    caches = [Tensor(each.dtype, torch.ones(2, 2, 5, each.shape[2]).numpy()) for each in rows]
    rows[1] = Tensor(E5M2, normal(3 + spare, 2, 2, dtype=E5M2))
    caches[1] = Tensor(E5M2, torch.ones(2 + spare, 2, 5 + spare, 2).numpy())
    arguments = Tensor("INT64", slots), Tensor("FLOAT", rows[2].values[..., 0]), caches[2], None
    call("aclnnScatterPaKvCacheWithKScale", *rows[:2], *caches[:2], *arguments)
    for cache, each in zip(caches, rows, strict=True):
        wanted = torch.ones(cache.shape).double()
        wanted[[1, 0], :, [2, 2]] = torch.tensor(each.values[::2])
        assert torch.equal(torch.tensor(cache.values), wanted)


@pytest.mark.parametrize(("lengths", "is_summed"), [([2, 2, 1], False), ([0, 2, 4, 5], True)])
def test_the_950_gathers_only_as_many_tokens_as_there_are_rows(lengths, is_summed):
    cache = Tensor("FLOAT", torch.arange(6).reshape(3, 2, 1, 1).numpy())
    outs = [Tensor("FLOAT", shape=(3, 1, 1)) for _ in range(2)]
    indices = Tensor("INT32", [[2], [0], [1]]), Tensor("INT32", lengths)
    call("aclnnGatherPaKvCache", cache, cache, *indices, *outs, None, "Norm", is_summed, soc="950")
    assert [each.values.ravel().tolist() for each in outs] == [[4, 5, 0]] * 2


def test_the_mean_of_a_window_of_hifloat8_is_that_of_its_values():
    rows = Tensor("HIFLOAT8", [[[[0.5]], [[2.5]]]])
    caches = [Tensor("HIFLOAT8", [[[[8]]]]) for _ in range(2)]
    slots, *window = (Tensor("INT32", each) for each in ([[0]], [[2]], [0], [2]))
    call("aclnnScatterPaKvCache", rows, caches[0], slots, rows, caches[1], *window, *[None] * 4)
    assert [each.values.item() for each in caches] == [1.5] * 2
