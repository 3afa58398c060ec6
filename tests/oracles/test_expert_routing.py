"""Sorting slots by expert, against a queue for each expert."""

import itertools

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.experts import ints, leading, untouched
from support.low_bits import E2M1, E4M3, E5M2, E8M0, Tensor, call, like, mx, nearest, normal

IDS = ints([3, 0], [1, 3], [3, 4], [0, 1])  # expert 2 has no slot, and expert 3 has three
WITH_STRANGERS = ints([3, -1], [1, 3], [5, 4], [0, 1])
BY_COLUMN = ints([0, 4], [1, 5], [2, 6], [3, 7])
X, SMOOTH = T(4, 6), T(5, 6, low=0.5)


def queues(ids, experts):
    return [[slot for slot, each in enumerate(ids.flatten()) if each == e] for e in experts]


def rows_of(order, slots):
    return torch.tensor([order.index(slot) if slot in order else -1 for slot in range(slots)])


def to_int8(values):
    return values.round().clamp(-128, 127).to(torch.int8)


def in_half(x, scale, offset):
    x, scale, offset = (torch.as_tensor(each).half() for each in (x, scale, offset))
    return to_int8(x * scale + offset)


def route_by_rows(x, numbers, ids, active, *factors):
    experts, order = ids.flatten().sort(stable=True)
    numbers = numbers.flatten()[order]
    rows = x[numbers % len(x)][: active * ids.shape[1]]
    return in_half(rows, *factors) if factors else rows, numbers.argsort(), experts


def route(x, ids, scale, offset, active, capacity, experts, mode):
    """The rows, their slots, the length of each queue, and the scales."""
    waiting = queues(ids, experts)
    served = [(each + [None] * capacity)[:capacity] for each in waiting] if capacity else waiting
    order, rows, scales = list(itertools.chain(*served)), [], []
    for number, slot in ((number, slot) for number, each in enumerate(served) for slot in each):
        token = (slot or 0) // ids[0].numel()
        row, step = x[token], 1 if scale is None or mode >= 0 else scale[token]
        if mode == 0:
            row = to_int8(row * scale + offset)
        elif mode == 1:
            row = row if scale is None else row * scale[number % len(scale)]
            step = row.abs().max() / 127
            row = to_int8(row / step)
        rows.append(row * (slot is not None))
        scales.append(float(step) * (slot is not None))
    count = len(order) if capacity else active if active > 0 else ids.numel()
    rows, scales = (
        leading(each[:count], count) for each in (torch.stack(rows), torch.tensor(scales))
    )
    rows = rows.unflatten(0, (-1, capacity)) if capacity else rows
    return rows, order, torch.tensor([len(each) for each in waiting]), scales


def route_v2(x, ids, scale, offset, active, capacity, count, padded, flag, before, mode):
    experts = range(count or 5)
    if mode == 0:
        x, scale, offset = in_half(x, scale, offset).double(), 1, 0
    rows, order, sizes, scales = route(x, ids, scale, offset, active, capacity, experts, mode)
    counts = [untouched(5), sizes.cumsum(0), sizes][flag * (not padded)]
    before = sizes if before and padded else untouched(5)
    return rows, rows_of(order, ids.numel()), counts, before, scales if mode == 1 else None


def route_v3(
    x, ids, scale, offset, active, capacity, count, padded, kind, flag, mode, span, scatter
):
    experts = range(*span or [count])
    rows, order, sizes, scales = route(x, ids, scale, offset, active, capacity, experts, mode)
    pairs = [[expert, size] for expert, size in zip(experts, sizes, strict=True) if size]
    counts = [sizes.cumsum(0), sizes, torch.tensor((pairs + [[0, 0]] * count)[:count])][kind]
    indices = leading(torch.tensor(order), ids.numel()) if scatter else rows_of(order, ids.numel())
    return rows, indices, counts if flag else untouched(1), scales


def route_v4(x, ids, scale, offset, active, weights, *rest):
    results = route_v3(x, ids, scale, offset, -1, *rest)
    by_slot = route_v3(weights.reshape(-1, 1), ids.flatten(), None, None, -1, *rest)[0]
    return *results, by_slot.reshape(-1, 1)


def permute(x, ids, probs, span, limit, padded):
    order = ids.flatten().argsort(stable=True)
    held = order[slice(*span or [limit or None])]
    moved = untouched(1) if probs is None else probs.flatten()[held]
    return x.repeat_interleave(ids[0].numel(), 0)[held], order.argsort(), moved


def reroute(x, sizes, scale, kind, scatter):
    pieces = torch.arange(len(x)).split(sizes.flatten().tolist())
    experts = sizes.shape[1]
    order = torch.cat([piece for e in range(experts) for piece in pieces[e::experts]])
    scales = untouched(1) if scale is None else scale[order]
    return x[order], scales, order.argsort() if scatter else order, sizes.sum(0).int()


STATIC = T(1, low=20, high=60), T(1)
SIZES = ints([1, 0, 2], [2, 1, 1])

test_routing = differential(
    oracle("aclnnMoeInitRouting", route_by_rows, (X, BY_COLUMN, IDS, 9), (X, BY_COLUMN, IDS, 3)),
    oracle(
        "aclnnMoeInitRoutingQuant",
        route_by_rows,
        (X, BY_COLUMN, IDS, 3, 50.0, 1.25),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnMoeInitRoutingV2",
        lambda x, ids, *rest: route_v2(x, ids, None, None, *rest, -1)[:4],
        (X, IDS, 0, 0, 5, 0, 1, False),
        (X, IDS, 5, 0, 5, 0, 2, True),
        (X, IDS, 0, 2, 5, 1, 0, True),
        (X, ints(3, 0, 3, 1), 0, 0, 0, 0, 0, False),
        dtypes="BF16",
    ),
    oracle(
        "aclnnMoeInitRoutingQuantV2",
        route_v2,
        (X, IDS, SMOOTH, None, 0, 2, 5, 1, 0, True, 1),
        (X, IDS, None, None, 5, 0, 5, 0, 1, False, 1),
        (X, IDS, *STATIC, 0, 2, 5, 1, 0, False, 0),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnMoeInitRoutingV3",
        route_v3,
        (X, IDS, T(3, 6), None, -1, 0, 5, 0, 0, True, 1, [1, 4], 0),
        (X, WITH_STRANGERS, T(4), None, 0, 0, 5, 0, 2, True, -1, [1, 5], 1),
        (X, IDS, *STATIC, 3, 0, 5, 0, 1, False, 0, None, 0),
        (X, IDS, T(1, 6), None, 0, 1, 5, 1, 1, True, 1, [], 0),
        dtypes="BF16 FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnMoeInitRoutingV4",
        route_v4,
        (X, IDS, None, None, ints(8, dtype="INT64"), T(4, 2), 0, 5, 0, 1, True, -1, [1, 4], 0),
        (X, IDS, T(4), None, None, T(4, 2), 2, 5, 1, 1, True, -1, [0, 5], 0),
        dtypes="FLOAT16 INT8",
    ),
    oracle(
        "aclnnMoeTokenPermute",
        lambda x, ids, *rest: permute(x, ids, None, None, *rest)[:2],
        (X, IDS, 0, False),
        (X, IDS, -3, False),
    ),
    oracle(
        "aclnnMoeTokenPermute",
        lambda x, ids, *rest: permute(x, ids, None, None, *rest)[:2],
        (T(4, 2, 3), ints(2, 0, 2, 1, dtype="INT64"), 3, False),
        soc="A2",
        warns=("operator.unspecified",),  # of its strided outputs
    ),
    oracle(
        "aclnnMoeTokenPermuteV2",
        lambda x, ids, limit, padded, mode: permute(x, ids, None, None, limit, padded),
        (X, IDS, 5, False, -1),
        dtypes="BF16",
        outputs=(None, None, "FLOAT"),
    ),
    oracle(
        "aclnnMoeTokenPermuteWithEp",
        permute,
        (X, IDS, T(4, 2), [2, 7], 0, False),
        (X, IDS, T(4, 2), None, 0, False),
        dtypes="BF16",
        soc="A2",
    ),
    oracle(
        "aclnnMoeReRouting",
        reroute,
        (T(7, 4), SIZES, T(7), 1, 0),
        (T(7, 4), SIZES, None, 1, 1),
        dtypes="BF16 INT8",
    ),
)

# Two tokens with a slot each, which change places. One block is tiny, and one is all zeros.
ROWS = normal(2, 300, spread=3) * np.repeat([[1, 2.0**-24, 1], [1, 1, 0]], [128, 128, 44], 1)
SWAP = Tensor("INT32", [[1], [0]])


def routed(x, mode, dtype, scales, scale=None, offset=None):
    out, indices, counts = like(dtype, ROWS), like("INT32", [0, 0]), like("INT64", [0, 0])
    values = -1, 0, 2, 0, 1, True, mode, (0, 2), 0
    call("aclnnMoeInitRoutingV3", x, SWAP, scale, offset, *values, out, indices, counts, scales)
    return out


def in_wide_blocks(dtype, largest, low_bound=0, powers=True):
    blocks = np.split(ROWS, [128, 256], 1)
    steps = np.stack([np.maximum(abs(each).max(1), low_bound) / largest for each in blocks], 1)
    with np.errstate(all="ignore"):
        steps = 2 ** np.maximum(np.ceil(np.log2(steps)), -126) if powers else steps.astype("f4")
        elements = nearest(ROWS.astype("f4") / steps.repeat(128, 1)[:, :300], dtype)
    padded = np.pad(steps, [(0, 0), (0, 1)]).reshape(2, 2, 2)
    return (dtype, elements), ("FLOAT", steps if powers else padded)


def flat_mx(dtype, largest, low_bound=0):
    """Here the bound also holds for a block of zeros."""
    elements, (_, pairs) = mx(ROWS, dtype, limit=largest, low_bound=low_bound)
    least = 2 ** np.ceil(np.log2(low_bound / largest)) if low_bound else 0
    return elements, (E8M0, np.maximum(pairs.reshape(2, -1), least))


ENCODED = {
    2: flat_mx(E5M2, 57344),
    3: flat_mx(E4M3, 448),
    4: in_wide_blocks(E5M2, 57344),
    9: mx(ROWS, E2M1),
    12: in_wide_blocks(E4M3, 448, powers=False),
    15: in_wide_blocks(E4M3, 448, 1e-4),
    17: flat_mx(E4M3, 448, low_bound=1e-4),
}


@pytest.mark.parametrize("mode", ENCODED)
def test_rows_are_quantized_in_blocks(mode):
    (dtype, elements), (scale_dtype, steps) = ENCODED[mode]
    x, scales = Tensor("BF16", ROWS[::-1]), like(scale_dtype, steps)
    np.testing.assert_array_equal(routed(x, mode, dtype, scales).values, elements)
    np.testing.assert_array_equal(scales.values, steps)
    if mode in (2, 3, 9):
        out, scales = like(dtype, elements), like(E8M0, steps)
        call("aclnnMoeTokenPermuteV2", x, SWAP, 0, False, mode, out, like("INT32", [0, 0]), scales)
        np.testing.assert_array_equal(out.values, elements)
        np.testing.assert_array_equal(scales.values, steps)


def test_rows_of_int4():
    scales, steps = like("FLOAT", [0, 0]), abs(ROWS).max(1) / 7
    out = routed(Tensor("BF16", ROWS[::-1]), 13, "INT4", scales)
    nibbles = np.stack([out.data << 4, out.data], -1).view(np.int8).reshape(2, -1) >> 4
    np.testing.assert_allclose(scales.values, steps, 1e-6)
    assert abs(nibbles - ROWS / steps[:, None]).max() < 0.5001


@pytest.mark.parametrize(
    ("mode", "codes"), [(6, (0x08, 0x90)), (7, (0x10, 0xA0)), (8, (0x6C, 0xEE))]
)
def test_rows_of_hifloat8(mode, codes):
    """The published codes of 1, -2; of 2, -4; and of 2^14, -2^15."""
    x, scale = Tensor("BF16", np.resize([1, -2], ROWS.shape)), Tensor("FLOAT", [2])
    out = routed(x, mode, "HIFLOAT8", like("FLOAT", [0, 0]), scale if mode == 7 else None)
    np.testing.assert_array_equal(out.data, np.resize(codes, ROWS.size))


def test_hifloat8_takes_one_scale_and_no_offset():
    factors = Tensor("FLOAT", [2, 8]), Tensor("FLOAT", [2])
    out = routed(Tensor("BF16", np.ones(ROWS.shape)), 7, "HIFLOAT8", like("FLOAT", [0]), *factors)
    assert set(out.data.tolist()) == {0x10}


def test_a_tiny_mx_block_gets_a_normal_scale():
    scales = like(E8M0, np.zeros((2, 10)))
    out = routed(Tensor("BF16", np.full(ROWS.shape, 2.0**-124)), 3, E4M3, scales)
    assert (scales.values == 2.0**-126).all()
    assert (out.values == 4).all()


@pytest.mark.parametrize(("mode", "shape"), [(5, (2, 3)), (12, (2, 2, 2))])
def test_nan_in_a_wide_block_becomes_zero(mode, shape):
    x = Tensor("BF16", np.full(ROWS.shape, np.nan))
    assert not routed(x, mode, E4M3, like("FLOAT", np.zeros(shape))).values.any()


@pytest.mark.parametrize(
    ("soc", "places", "sizes"), [("950", [0, 0], [0, 0]), ("A2", [1, 0], [1, 1])]
)
def test_the_950_does_not_route_rows_of_no_width(soc, places, sizes):
    x, rows = like("FLOAT", np.zeros((2, 0))), like("FLOAT", np.zeros((2, 0)))
    outputs = rows, like("INT32", places), like("INT64", sizes), like("FLOAT", [0, 0])
    options = -1, 0, 2, 0, 1, True, -1, (0, 2), 0
    call("aclnnMoeInitRoutingV3", x, SWAP, None, None, *options, *outputs, soc=soc)
    assert (outputs[1].values.tolist(), outputs[2].values.tolist()) == (places, sizes)


def test_mx_scales_move_with_their_rows():
    (_, elements), (_, pairs) = ENCODED[9]
    scales = like(E8M0, pairs)
    out = routed(Tensor(E2M1, elements[::-1]), -1, E2M1, scales, Tensor(E8M0, pairs[::-1]))
    np.testing.assert_array_equal(out.values, elements)
    np.testing.assert_array_equal(scales.values, pairs)


@pytest.mark.parametrize(
    ("soc", "places", "rows"), [("950", [-1, 1, 0, -1], [2, 1]), ("A2", [0, 2, 1, 3], [1, 2, 1, 2])]
)
@pytest.mark.parametrize("version", ["", "V2"])
def test_the_950_permutes_only_the_slots_of_its_experts(version, soc, places, rows):
    given = Tensor("INT8", [[1], [2]]), Tensor("INT32", [[-1, 10239], [0, 10240]]), 0, False
    outputs = like("INT8", [[0]] * 4), like("INT32", places)
    rest = (-1, *outputs, like("FLOAT", places)) if version else outputs
    rules = ["operator.unspecified"] * (soc == "950")  # for so few, a card does not drop them
    call(f"aclnnMoeTokenPermute{version}", *given, *rest, soc=soc, rules=rules)
    assert outputs[0].values[: len(rows), 0].tolist() == rows
    assert outputs[1].values.tolist() == places


def test_the_first_versions_quantize_in_float16():
    """It rounds 100.52 to 100.5, which is a tie."""
    x, zero = Tensor("FLOAT", [[100.52]]), Tensor("INT32", [[0]])
    first, second, places = like("INT8", [[0]]), like("INT8", [[0]]), like("INT32", [0])
    outputs = first, places, like("INT32", [0])
    call("aclnnMoeInitRoutingQuant", x, zero, zero, 1, 1.0, 0.0, *outputs, soc="A2")
    given = x, zero, Tensor("FLOAT", [1]), Tensor("FLOAT", [0]), 0, 0, 0, 0, 0, False, 0
    call("aclnnMoeInitRoutingQuantV2", *given, second, places, None, None, None)
    assert first.values.item() == second.values.item() == 100


@pytest.mark.parametrize(("soc", "expected"), [("950", 100), ("A2", 101)])
def test_the_third_version_quantizes_in_float16_on_the_950(soc, expected):
    given = Tensor("FLOAT", [[100.52]]), Tensor("INT32", [[0]])
    factors, options = (Tensor("FLOAT", [1]), Tensor("FLOAT", [0])), (-1, 0, 1, 0, 1, True, 0)
    outputs = like("INT8", [[0]]), like("INT32", [0]), like("INT64", [0]), like("FLOAT", [0])
    call("aclnnMoeInitRoutingV3", *given, *factors, *options, (0, 1), 0, *outputs, soc=soc)
    assert outputs[0].values.item() == expected


def test_the_fourth_version_fills_every_row():
    given = Tensor("FLOAT", [[1], [2]]), SWAP, None, None, Tensor("INT64", [1]), None
    out, options = like("FLOAT", [[0], [0]]), (0, 2, 0, 1, True, -1, (0, 2), 0)
    rest = like("INT32", [0, 0]), like("INT64", [0, 0]), like("FLOAT", [0, 0]), None
    call("aclnnMoeInitRoutingV4", *given, *options, out, *rest, rules=["operator.unspecified"])
    assert out.values.tolist() == [[2], [1]]


WARNED = ["operator.unspecified"]


@pytest.mark.parametrize(
    ("soc", "mark", "count", "scatter", "rules"),
    [
        ("A2", -1, 2, 0, WARNED),
        ("A2", -1, 2, 1, WARNED),
        ("A2", 2, 2, 0, WARNED),
        ("A2", 2, 2, 1, []),
        ("A2", -1, 3, 0, []),
        ("950", -1, 2, 0, WARNED),
        ("950", -1, 2, 1, []),
        ("950", -1, 3, 0, []),
    ],
)
def test_a_card_needs_a_range_to_drop_a_marked_slot(soc, mark, count, scatter, rules):
    given = Tensor("FLOAT", [[1], [2]]), Tensor("INT32", [[mark], [1]]), None, None
    options = -1, 0, count, 0, 1, True, -1, (0, 2), scatter
    rows, counts = like("FLOAT", [[0], [0]]), like("INT64", [0, 0])
    outputs = rows, like("INT32", [0, 0]), counts, like("FLOAT", [0, 0])
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, soc=soc, rules=rules)
    assert (rows.values[0, 0], counts.values.tolist()) == (2, [0, 1])


@pytest.mark.parametrize(("soc", "rules"), [("A2", WARNED), ("950", [])])
def test_a_marked_slot_takes_no_capacity(soc, rules):
    given = Tensor("FLOAT", [[1], [2], [3]]), Tensor("INT32", [[-1], [1], [2]]), None, None
    rows, places = like("FLOAT", [[[9]], [[9]]]), like("INT32", [0] * 3)
    outputs = rows, places, like("INT64", [0, 0]), like("FLOAT", [0, 0])
    options = -1, 1, 2, 1, 1, True, -1, (0, 2), 0
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, soc=soc, rules=rules)
    assert (rows.values.ravel().tolist(), places.values.tolist()) == ([0, 2], [-1, 1, -1])


@pytest.mark.parametrize(
    ("soc", "tokens", "rules"), [("A2", 512, WARNED), ("A2", 2, WARNED), ("950", 512, [])]
)
def test_the_a2_loses_the_scales_with_a_capacity(soc, tokens, rules):
    zeros, scales = np.zeros((tokens, 1)), like("FLOAT", [0])
    given = Tensor("INT8", zeros), Tensor("INT32", zeros), Tensor("FLOAT", [3] * tokens), None
    outputs = like("INT8", [[[0]]]), like("INT32", [0] * tokens), like("INT64", [0]), scales
    options = -1, 1, 1, 1, 1, True, -1, (0, 1), 0
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, soc=soc, rules=rules)
    assert scales.values.tolist() == [3]


@pytest.mark.parametrize(
    ("soc", "slots", "width", "rules"),
    [
        ("950", 2, 20864, WARNED),
        ("950", 2, 20480, []),
        ("950", 1024, 18432, WARNED),
        ("950", 3072, 8960, []),
        ("A2", 2, 20864, []),
    ],
)
def test_the_950_smooths_many_wide_rows_for_one_expert(soc, slots, width, rules):
    ids, smoothing = np.arange(slots)[None].clip(max=2), np.ones((2, width)) * [[127], [254]]
    given = Tensor("BF16", np.ones((1, width))), Tensor("INT32", ids), Tensor("FLOAT", smoothing)
    rows, scales = Tensor("INT8", shape=(slots, width)), like("FLOAT", ids[0])
    outputs = rows, like("INT32", ids[0]), like("INT64", [0, 0]), scales
    options = None, -1, 0, 3, 0, 1, True, 1, (0, 2), 0
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, soc=soc, rules=rules)
    assert scales.values[:2].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("tokens", "width", "count", "rules"),
    [(100, 48, 1, WARNED), (100, 64, 1, []), (8, 48, 1, []), (100, 48, 2, []), (6000, 1, 1, [])],
)
def test_the_950_loses_the_ends_of_statically_quantized_rows(tokens, width, count, rules):
    x, ids = np.ones((tokens, width)), np.zeros((tokens, 1))
    given = Tensor("FLOAT", x), Tensor("INT32", ids), Tensor("FLOAT", [2]), Tensor("FLOAT", [1])
    outputs = like("INT8", x), like("INT32", ids.ravel()), like("INT64", [0]), like("FLOAT", [0])
    options = -1, 0, count, 0, 1, True, 0, (0, 1), 0
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, rules=rules)
    assert (outputs[0].values == 3).all()


@pytest.mark.parametrize(("dtype", "rules"), [(E4M3, WARNED), (E2M1, WARNED), ("INT8", [])])
def test_the_950_has_no_capacity_for_mx_elements(dtype, rules):
    given = Tensor(dtype, [[1, 2], [3, 4]]), SWAP, None, None
    rows = like(dtype, np.zeros((2, 1, 2)))
    scales = like(E8M0 if rules else "FLOAT", [0, 0])
    outputs = rows, like("INT32", [0, 0]), like("INT64", [0, 0]), scales
    options = -1, 1, 2, 1, 1, True, -1, (0, 2), 0
    call("aclnnMoeInitRoutingV3", *given, *options, *outputs, rules=rules)
    assert rows.values.ravel().tolist() == [3, 4, 1, 2]


def test_an_mx_scale_follows_from_the_bf16_bits_of_a_peak():
    """449 is cut to 448, which fits; 450 has a BF16 of its own."""
    given = Tensor("FLOAT16", [[450], [449]]), SWAP, None, None
    rows, scales = like(E4M3, [[0], [0]]), like(E8M0, np.zeros((2, 2)))
    outputs = rows, like("INT32", [0, 0]), like("INT64", [0, 0]), scales
    call("aclnnMoeInitRoutingV3", *given, -1, 0, 2, 0, 1, True, 3, (0, 2), 0, *outputs)
    assert (rows.values.ravel().tolist(), scales.values[:, 0].tolist()) == ([448, 224], [1, 2])


def test_an_empty_range_permutes_every_slot():
    given = Tensor("FLOAT", [[1], [2]]), SWAP, None, (1, 1), 0, False
    outputs = like("FLOAT", [[0], [0]]), like("INT32", [0, 0]), like("FLOAT", [0, 0])
    call("aclnnMoeTokenPermuteWithEp", *given, *outputs, soc="A2")
    assert outputs[0].values.tolist() == [[2], [1]]


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_permuting_sorts_experts_as_float(soc):
    """The first two become 2^24 + 2, and stay in their order."""
    ids, places = Tensor("INT32", np.add([2, 1, 0], 1 << 24)), like("INT32", [0] * 3)
    given = Tensor("FLOAT", [[1], [2], [3]]), ids, 0, False, like("FLOAT", [[0]] * 3)
    call("aclnnMoeTokenPermute", *given, places, soc=soc)
    assert places.values.tolist() == [1, 2, 0]


@pytest.mark.parametrize(("width", "rules"), [(3, WARNED), (2, [])])
def test_rerouted_rows_of_fp4_must_fill_their_bytes(width, rules):
    rows = np.ones((2, width)) * [[1], [2]]
    given = Tensor(E2M1, rows), Tensor("INT32", [[0, 1], [1, 0]]), Tensor("FLOAT", [1, 1]), 1, 0
    out, others = like(E2M1, rows), [like(each, [0, 0]) for each in ("FLOAT", "INT32", "INT32")]
    call("aclnnMoeReRouting", *given, out, *others, rules=rules)
    np.testing.assert_array_equal(out.values, rows[::-1])
