"""Summing each token's rows, against loops over tokens and experts; gradients by autograd."""

import itertools

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.experts import gradients, ints, leading, untouched
from support.low_bits import Tensor, call, like

ORDER = ints(4, 0, 5, 2, 1, 3)  # three tokens with two slots each
WITH_GAPS = ints(4, -1, 5, 2, -1, 0)
EXPERTS = ints([0, 2], [3, 1], [4, 3])


def unpermute(table, indices, probs, k, span=None, *_):
    k = probs.shape[1] if probs is not None else k if span else 1
    first, end = span or (0, len(table))
    out = table.new_zeros(len(indices) // k, table.shape[1])
    for slot, row in enumerate(indices.tolist()):
        if first <= row < min(end, first + len(table)):
            out[slot // k] += table[row - first] * (1 if probs is None else probs.flatten()[slot])
    return out


def unpermute_backward(upstream, indices, table, probs, padded, restored, span, k):
    span = span and slice(*span).indices(len(indices))[:2]
    if table is None:
        table = upstream.new_zeros(span[1] - span[0] if span else len(indices), upstream.shape[1])
    found = gradients(lambda t, p: unpermute(t, indices, p, k, span), upstream, table, probs)
    return found[0], untouched(1) if probs is None else found[1]


def permute_backward(upstream, indices, by_prob, k, span, padded):
    slots = indices.argsort()[slice(*span or [len(upstream)])]
    tokens = upstream.new_zeros(len(indices) // k, upstream.shape[1])
    by_token = gradients(lambda x: x[slots // k], upstream, tokens)[0]
    if by_prob is None:
        return by_token, None
    probs = upstream.new_zeros(len(tokens), k)
    return by_token, gradients(lambda p: p.flatten()[slots], by_prob, probs)[0]


def finalize(table, indices, x1, x2, bias, scales, experts, x, a1, a2, v, mode, *ranges, k=1):
    zero, copy, constant = (range(*each or [0]) for each in ranges or [None] * 3)
    table, k = table.flatten(0, -2), k if scales is None else scales.shape[1]
    tokens = len(indices) // k
    out = sum((each for each in (x1, x2) if each is not None), table.new_zeros(tokens, 4))
    for token, choice in itertools.product(range(tokens), range(k)):
        row = indices[token * k + choice if mode >= 2 else choice * tokens + token]
        expert = -1 if experts is None else int(experts[token, choice])
        if not 0 <= row < len(table) or expert in zero:
            continue
        value = x[token] if expert in copy else table[row]
        if expert in constant:
            at = constant.index(expert)
            value = a1[at] * x[token] + a2[at] * v[at]
        value = value if bias is None else value + bias[expert]
        out[token] += value * (1 if scales is None else scales[token, choice])
    return out


def finalize_v2(*arguments):
    return finalize(*arguments[:-1], None, None, None, None, arguments[-1])


def finalize_backward(upstream, indices, table, scales, experts, bias, mode, *_):
    def forward(table, scales):
        return finalize_v2(table, indices, None, None, bias, scales, experts, 2 + mode)

    table = upstream.new_zeros(len(indices), 4) if table is None else table
    by_row, by_scale = gradients(forward, upstream, table, scales)
    if bias is not None:  # the kernels count it for dropped slots too
        by_bias = (bias[experts.long()] * upstream[:, None]).sum(-1)
        by_scale = torch.where(indices.reshape(scales.shape) < 0, by_bias, by_scale)
    return by_row, untouched(1) if scales is None else by_scale


TERMS = T(3, 4), T(3, 4), T(5, 4), T(3, 2), EXPERTS
SHORTCUTS = T(3, 4), T(2, 4), T(2, 4), T(2, 4), 2, [1, 2], [2, 3], [3, 5]

test_combining = differential(
    oracle(
        "aclnnMoeTokenUnpermute",
        lambda table, indices, probs, *_: unpermute(table, indices, probs, 1),
        (T(6, 4), ORDER, T(3, 2), False, None),
        (T(4, 4), WITH_GAPS, T(3, 2, dtype="FLOAT"), False, [1]),
        (T(6, 4), ORDER, None, False, None),
    ),
    oracle(
        "aclnnMoeTokenUnpermuteWithEp",
        unpermute,
        (T(4, 4), ORDER, T(3, 2), 2, [1, 5], False, None),
        (T(2, 4), ORDER, None, 3, [2, 4], False, None),
        dtypes="BF16",
        soc="A2",
    ),
    oracle(
        "aclnnMoeTokenUnpermuteGrad",
        lambda table, upstream, order, *rest: unpermute_backward(
            upstream, order, table, *rest, None, 1
        ),
        (T(6, 4), T(3, 4), ORDER, T(3, 2), False, None),
        (T(6, 4), T(6, 4), ORDER, None, False, None),
    ),
    oracle(
        "aclnnMoeTokenUnpermuteWithEpGrad",
        unpermute_backward,
        (T(3, 4), ORDER, T(4, 4), T(3, 2), False, None, [1, 5], 2),
        (T(2, 4), ORDER, T(2, 4), None, False, None, [2, 4], 3),
        (T(3, 4), ORDER, T(4, 4), T(3, 2), False, None, [-4, 9], 2),
        (T(3, 4), ORDER, T(4, 4), T(3, 2), False, None, [0, 6], 2),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnMoeTokenPermuteGrad",
        lambda upstream, order, k, _: permute_backward(upstream, order, None, k, None, False)[0],
        (T(6, 4), ORDER, 2, False),
        (T(4, 4), ORDER, 3, False),
    ),
    oracle(
        "aclnnMoeTokenPermuteWithEpGrad",
        permute_backward,
        (T(4, 4), ORDER, T(4), 2, [1, 5], False),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnMoeInitRoutingV2Grad",
        lambda table, order, k, *_: unpermute(table.flatten(0, -2), order, torch.ones(3, k), k),
        (T(3, 2, 4), WITH_GAPS, 2, 1, 0),
        (T(4, 4), ORDER, 2, 0, 4),
    ),
    oracle(
        "aclnnMoeFinalizeRouting",
        lambda table, *rest: finalize_v2(table, rest[4], *rest[:4], rest[5], 0),
        (T(6, 4), *TERMS[:4], ORDER, EXPERTS),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnMoeFinalizeRoutingV2",
        finalize_v2,
        (T(5, 2, 4), WITH_GAPS, *TERMS, 1),
        (T(5, 2, 4), WITH_GAPS, *TERMS, 3),
        (T(4, 4), ORDER, None, None, None, T(3, 2, dtype="FLOAT"), None, 2),
    ),
    oracle(
        "aclnnMoeFinalizeRoutingV3", finalize, (T(6, 4), ORDER, *TERMS, *SHORTCUTS), dtypes="FLOAT"
    ),
    oracle(
        "aclnnMoeFinalizeRoutingV4",
        lambda *arguments: finalize(*arguments[:-1], k=arguments[-1]),
        (T(6, 4), ORDER, None, None, None, None, EXPERTS, *SHORTCUTS, 2),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnMoeFinalizeRoutingV2Grad",
        finalize_backward,
        (T(3, 4), WITH_GAPS, T(5, 2, 4), T(3, 2), EXPERTS, T(5, 4), 1, 0, 5, 2),
        (T(3, 4), ORDER, T(4, 4), T(3, 2), None, None, 0, 4, 0, 0),
        (T(6, 4), ORDER, None, None, None, None, 0, 0, 0, 0),
    ),
)


def rows_of(chosen, rows, padded):
    """The token and the expert of each row, as Megatron's `permute` finds them."""
    if not padded:
        return chosen.T.nonzero().T.flip(0)
    ranked = chosen.T.int().argsort(descending=True, stable=True)[:, : rows // chosen.shape[1]]
    return ranked.flatten(), torch.arange(chosen.shape[1]).repeat_interleave(ranked.shape[1])


def permute_by_map(tokens, chosen, probs, count, padded):
    rows = count - count % chosen.shape[padded]
    owners, experts = rows_of(chosen, rows, padded)
    own_rows = [(owners == token).nonzero()[:, 0].tolist() for token in range(len(tokens))]
    slots = [(each + [-1] * rows)[: rows // len(tokens)] for each in own_rows]
    weights = None if probs is None else leading(probs[owners, experts], rows)
    index = owners if padded else torch.tensor(slots).flatten()
    return leading(tokens[owners], rows), weights, index


def permute_by_map_backward(upstream, by_prob, indices, chosen, experts, tokens, padded):
    def forward(x, probs):
        return permute_by_map(x, chosen, probs, len(indices), padded)[:2]

    leaves = upstream.new_zeros(tokens, 4), upstream.new_zeros(tokens, experts)
    return gradients(forward, (upstream, by_prob), *leaves)


def summed_by_map(table, chosen, probs, padded):
    owners, experts = rows_of(chosen, len(table), padded)
    rows = table[: len(owners)] * (1 if probs is None else probs[owners, experts, None])
    return table.new_zeros(len(chosen), 4).index_add(0, owners, rows)


def unpermute_by_map(table, indices, chosen, probs, padded, restored):
    out = summed_by_map(table, chosen, probs, padded)
    if padded:
        owners, order = indices.sort(stable=True)
        return out, order, owners, probs[(*rows_of(chosen, len(table), True),)]
    unused = untouched(len(table), dtype=torch.int32)
    if probs is None:
        return out, unused, unused, None
    return out, unused, unused, leading(probs[chosen], len(table))


def unpermute_by_map_backward(upstream, order, owners, chosen, table, probs, padded, restored):
    rows, weights = gradients(
        lambda t, p: summed_by_map(t, chosen, p, padded), upstream, table, probs
    )
    return rows if padded else leading(rows[: chosen.sum()], len(rows)), weights


MAP = T(values=[[1, 0, 1], [0, 0, 1], [0, 1, 1]], dtype="BOOL")  # the second has a slot to spare
LAST_SPARE = T(values=[[1, 0, 1], [0, 1, 1], [0, 0, 1]], dtype="BOOL")
BY_SLOT, BY_ROW = ints(0, 2, 3, -1, 1, 4), ints(0, 1, 2, 0, 0, 1)
BY_TOKEN = ints(0, 3, 4, 1, 5, 2), ints(0, 0, 0, 1, 1, 2)

test_routing_maps = differential(
    oracle(
        "aclnnMoeTokenPermuteWithRoutingMap",
        permute_by_map,
        (T(3, 4), MAP, T(3, 3), 7, False),
        (T(3, 4), MAP, T(3, 3), 7, True),
        (T(3, 4), MAP, None, 3, True),
    ),
    oracle(
        "aclnnMoeTokenPermuteWithRoutingMapGrad",
        permute_by_map_backward,
        (T(6, 4), T(6), BY_SLOT, MAP, 3, 3, False),
        (T(6, 4), T(6), BY_ROW, MAP, 3, 3, True),
    ),
    oracle(
        "aclnnMoeTokenUnpermuteWithRoutingMap",
        unpermute_by_map,
        (T(6, 4), ints(0, 2, 1, 3, 4, -1), LAST_SPARE, T(3, 3), False, [3, 4]),
        (T(6, 4), BY_SLOT, MAP, None, False, [3, 4]),
        (T(6, 4), BY_ROW, MAP, T(3, 3), True, None),
    ),
    oracle(
        "aclnnMoeTokenUnpermuteWithRoutingMapGrad",
        unpermute_by_map_backward,
        (T(3, 4), BY_SLOT, BY_SLOT, MAP, T(6, 4), T(3, 3), False, None),
        (T(3, 4), BY_SLOT, BY_SLOT, MAP, T(6, 4), None, False, None),
        (T(3, 4), *BY_TOKEN, MAP, T(6, 4), T(3, 3), True, [3, 4]),
    ),
)


@pytest.mark.parametrize(("soc", "expected"), [("A2", [2, 4]), ("950", [np.nan, 4])])
def test_a_weight_of_zero_hides_nan_only_before_the_950(soc, expected):
    rows, out = Tensor("FLOAT", [[1, 2], [np.nan, 3]]), like("FLOAT", [expected])
    given = rows, Tensor("INT32", [0, 1]), Tensor("FLOAT", [[2, 0]]), False, None
    call("aclnnMoeTokenUnpermute", *given, out, soc=soc)
    np.testing.assert_array_equal(out.values, [expected])


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_a_weight_of_zero_hides_nan_with_a_routing_map(soc):
    rows, out = Tensor("FLOAT", [[1, 2], [np.nan, 3]]), like("FLOAT", [[0, 0]])
    given = rows, Tensor("INT32", [0, 1]), Tensor("INT8", [[1, 1]]), Tensor("FLOAT", [[2, 0]])
    others = like("INT32", [0, 0]), like("INT32", [0, 0]), like("FLOAT", [0, 0])
    call("aclnnMoeTokenUnpermuteWithRoutingMap", *given, False, (1, 2), out, *others, soc=soc)
    assert out.values.tolist() == [[2, 4]]


WARNED = ["operator.unspecified"]


@pytest.mark.parametrize(
    ("soc", "weight", "rules"), [("A2", 3, WARNED), ("A2", 0, []), ("950", 3, [])]
)
def test_older_kernels_drop_a_slot_only_if_its_weight_is_zero(soc, weight, rules):
    given = Tensor("FLOAT", [[1], [5]]), Tensor("INT32", [0, -1])
    weights, first, second = Tensor("FLOAT", [[2, weight]]), *(like("FLOAT", [[0]]) for _ in "12")
    call("aclnnMoeTokenUnpermute", *given, weights, False, None, first, soc=soc, rules=rules)
    rest = None, None, None, weights, None, 2
    call("aclnnMoeFinalizeRoutingV2", *given, *rest, second, soc=soc, rules=rules)
    assert first.values.item() == second.values.item() == 2


@pytest.mark.parametrize(("has_weights", "rules"), [(True, WARNED), (False, [])])
def test_the_a2_drops_a_slot_of_bf16_only_if_it_just_moves_rows(has_weights, rules):
    given, out = (Tensor("BF16", [[1], [5]]), Tensor("INT32", [1, -1])), like("BF16", [[0], [0]])
    rest = None, None, None, Tensor("BF16", [[1], [1]]) if has_weights else None, None, 2
    call("aclnnMoeFinalizeRoutingV2", *given, *rest, out, soc="A2", rules=rules)
    assert out.values.tolist() == [[5], [0]]


@pytest.mark.parametrize(
    ("width", "weight", "rules"), [(1024, 2, WARNED), (1024, 0, []), (8, 2, [])]
)
def test_the_950_keeps_a_lone_dropped_slot_among_many_rows(width, weight, rules):
    rows, weights = np.ones((80, width)), np.array([[weight]] + [[2]] * 79)
    given = Tensor("FLOAT", rows), Tensor("INT32", [-1, *range(79)])
    first, second, scales = like("FLOAT", rows), like("FLOAT", rows), Tensor("FLOAT", weights)
    call("aclnnMoeTokenUnpermute", *given, scales, False, None, first, rules=rules)
    rest = None, None, None, scales, None, 2
    call("aclnnMoeFinalizeRoutingV2", *given, *rest, second, rules=rules)
    assert first.values.tolist() == second.values.tolist() == [[0] * width] + [[2] * width] * 79


@pytest.mark.parametrize(("soc", "rules"), [("A2", WARNED), ("950", [])])
@pytest.mark.parametrize(
    ("name", "options"), [("TokenPermuteGrad", (2, False)), ("InitRoutingV2Grad", (2, 0, 0))]
)
def test_older_gradients_do_not_drop_minus_one(name, options, soc, rules):
    given, out = (Tensor("FLOAT", [[1], [5]]), Tensor("INT32", [1, -1])), like("FLOAT", [[0]])
    call(f"aclnnMoe{name}", *given, *options, out, soc=soc, rules=rules)
    assert out.values.item() == 5


def test_the_a2_writes_gradients_past_rows_that_were_cut_off():
    given = Tensor("FLOAT", [[1]]), Tensor("FLOAT", [[5], [7]]), Tensor("INT32", [1, 0]), None
    outputs = like("FLOAT", [[0]]), like("FLOAT", [0])
    call("aclnnMoeTokenUnpermuteGrad", *given, False, None, *outputs, soc="A2", rules=WARNED)
    assert outputs[0].values.item() == 7


def test_a_null_range_is_reported():
    rows, order = Tensor("FLOAT", [[1], [5]]), Tensor("INT32", [1, 0])
    for name, options, has_probs in (
        ("UnpermuteWithEp", (None, 1, None, False, None), False),
        ("PermuteWithEpGrad", (None, 1, None, False), True),
        ("UnpermuteWithEpGrad", (rows, None, False, None, None, 1), True),
    ):
        outputs = like("FLOAT", rows.values), *[like("FLOAT", [0])] * has_probs
        call(f"aclnnMoeToken{name}", rows, order, *options, *outputs, soc="A2", rules=WARNED)
        assert outputs[0].values.tolist() == [[5], [1]]


@pytest.mark.parametrize(
    ("soc", "has_x", "expected"), [("950", True, 0), ("950", False, 5), ("A2", True, 5)]
)
def test_only_the_950_has_experts_without_weights(soc, has_x, expected):
    given = Tensor("FLOAT", [[5]]), Tensor("INT32", [0]), *[None] * 4, Tensor("INT32", [[0]])
    x, out = Tensor("FLOAT", [[7]]) if has_x else None, like("FLOAT", [[1]])
    rest, rules = (x, None, None, None, 2, (0, 1), None, None), WARNED * bool(expected)
    call("aclnnMoeFinalizeRoutingV3", *given, *rest, out, soc=soc, rules=rules)
    assert out.values.item() == expected


def test_without_rows_a_routing_map_gives_zeros():
    given = Tensor("FLOAT", shape=(0, 2)), Tensor("INT32", shape=(0,)), Tensor("INT8", [[1]])
    outputs = [Tensor("FLOAT", [[1, 1]]), *(Tensor(t, [1]) for t in ("INT32", "INT32", "FLOAT"))]
    weights = Tensor("FLOAT", [[2]])
    call("aclnnMoeTokenUnpermuteWithRoutingMap", *given, weights, False, None, *outputs)
    assert not any(each.values.any() for each in outputs)


@pytest.mark.parametrize(
    ("chosen", "places", "sums", "rules"),
    [([1, 0], [0, -1], [10, 0], []), ([0, 1], [-1, 0], [0, 15], WARNED)],
)
def test_a_spare_slot_shifts_the_weights_on_a_card(chosen, places, sums, rules):
    given = Tensor("FLOAT", [[5], [7]]), Tensor("INT32", places), Tensor("INT8", np.c_[chosen])
    rest, out = (Tensor("FLOAT", [[2], [3]]), False, None), like("FLOAT", [[0], [0]])
    call("aclnnMoeTokenUnpermuteWithRoutingMap", *given, *rest, out, None, None, None, rules=rules)
    assert out.values.ravel().tolist() == sums


def wide_sums(dtype, width, places, has_x1, has_bias, rules):
    """Of one token on the A2, whose rows and biases hold 1 and whose weights are 2."""
    k, mode = len(places), 3 if -1 in places else 2
    rows = Tensor(dtype, np.ones((k, 1, width) if mode == 3 else (k, width)))
    x1 = Tensor(dtype, np.zeros((1, width))) if has_x1 else None
    bias = Tensor(dtype, np.ones((k, width))) if has_bias else None
    choices = Tensor(dtype, [[2] * k]), Tensor("INT32", [range(k)])
    given, out = (rows, Tensor("INT32", places), x1, None, bias), Tensor(dtype, shape=(1, width))
    call("aclnnMoeFinalizeRoutingV2", *given, *choices, mode, out, soc="A2", rules=rules)
    return out.values


@pytest.mark.parametrize(
    ("dtype", "width", "places", "has_x1", "has_bias", "rules"),
    [
        ("BF16", 6144, [0, 1, 2, 3], False, True, WARNED),
        ("BF16", 6096, [0, 1, 2, 3], False, True, []),
        ("BF16", 6144, [0, 1, 2, 3], True, True, []),
        ("BF16", 6144, [0, 1, 2, 3], False, False, []),
        ("BF16", 10240, [0, 1, 2, 3], False, False, WARNED),
        ("BF16", 7168, [0, -1, 2], False, True, []),
        ("FLOAT", 7168, [0, 1, 2, 3], False, True, []),
        ("FLOAT", 7168, [-1, 1, 2, 3], True, True, WARNED),
        ("FLOAT", 7168, [0, -1, 2, 3], True, True, []),
        ("FLOAT", 7168, [0, -1, 2], False, True, WARNED),
        ("FLOAT", 7168, [0, -1], False, True, []),
        ("FLOAT16", 7168, [0, -1, 2], False, True, []),
    ],
)
def test_the_a2_miscounts_choices_of_wide_rows(dtype, width, places, has_x1, has_bias, rules):
    sums = wide_sums(dtype, width, places, has_x1, has_bias, rules)
    assert (sums == 2 * (1 + has_bias) * (len(places) - places.count(-1))).all()


def test_the_950_keeps_a_lone_zero_expert_among_many_rows():
    rows, experts = np.ones((80, 1024)), np.arange(80)[:, None]
    given = Tensor("FLOAT", rows), Tensor("INT32", range(80)), *[None] * 4, Tensor("INT32", experts)
    rest, out = (
        (Tensor("FLOAT", rows), None, None, None, 2, (0, 1), None, None),
        like("FLOAT", rows),
    )
    call("aclnnMoeFinalizeRoutingV3", *given, *rest, out, rules=WARNED)
    assert out.values[:, 0].tolist() == [0] + [1] * 79


def test_the_950_ignores_a_bias_without_experts():
    given = Tensor("FLOAT", [[5]]), Tensor("INT32", [0]), None, None, Tensor("FLOAT", [[3]])
    out = like("FLOAT", [[0]])
    call("aclnnMoeFinalizeRoutingV2", *given, None, None, 2, out, rules=WARNED)
    assert out.values.item() == 5


def test_the_a2_passes_over_slots_that_are_left_over():
    given = Tensor("FLOAT", [[1], [2], [4], [8], [16]]), Tensor("INT32", range(5)), *[None] * 3
    weights, out = Tensor("FLOAT", np.ones((2, 2))), like("FLOAT", [[0], [0]])
    call("aclnnMoeFinalizeRoutingV2", *given, weights, None, 0, out, soc="A2")
    assert out.values.tolist() == [[1 + 4], [2 + 8]]


@pytest.mark.parametrize(
    ("name", "bias", "expected"),
    [
        ("TokenUnpermuteGrad", None, [np.inf, 0]),
        ("FinalizeRoutingV2Grad", None, [np.inf, 0]),
        ("FinalizeRoutingV2Grad", [[-1]], [np.inf, -np.inf]),
    ],
)
def test_an_infinite_gradient_gives_the_weights_no_nan(name, bias, expected):
    upstream, places = Tensor("FLOAT", [[np.inf]]), Tensor("INT32", [0, -1])
    rows, weights = Tensor("FLOAT", [[2], [3]]), Tensor("FLOAT", [[1, 1]])
    given = rows, upstream, places, weights, False, None
    if name != "TokenUnpermuteGrad":
        biased = Tensor("INT32", [[0, 0]]), bias and Tensor("FLOAT", bias)
        given = upstream, places, rows, weights, *biased, 0, 0, 0, 0
    by_weight = like("FLOAT", [expected])
    call(f"aclnnMoe{name}", *given, like("FLOAT", rows.values), by_weight)
    assert by_weight.values.tolist() == [expected]


@pytest.mark.parametrize(("has_rows", "rules"), [(True, []), (False, WARNED)])
def test_a_ranged_gradient_leaves_spare_rows_and_needs_the_tokens(has_rows, rules):
    given = Tensor("FLOAT", [[5], [7]]), Tensor("INT32", [1, 0])
    rows, out = Tensor("FLOAT", [[1], [1]]) if has_rows else None, Tensor("FLOAT", [[9], [9]])
    rest = rows, None, False, None, (1, 2), 1, out, like("FLOAT", [0])
    call("aclnnMoeTokenUnpermuteWithEpGrad", *given, *rest, soc="A2", rules=rules)
    assert out.values.tolist() == [[5], [9]]


@pytest.mark.parametrize(("soc", "rules"), [("A2", WARNED), ("950", [])])
@pytest.mark.parametrize("name", ["Permute", "PermuteGrad", "Unpermute", "UnpermuteGrad"])
def test_the_a2_writes_strided_rows_as_if_contiguous(name, soc, rules):
    rows, order = Tensor("FLOAT", [[1, 2], [3, 4]]), Tensor("INT32", [1, 0])
    out = Tensor("FLOAT", shape=(2, 2), strides=(1, 2))
    arguments = {
        "Permute": (rows, order, 0, False, out, like("INT32", [0, 0])),
        "PermuteGrad": (rows, order, 1, False, out),
        "Unpermute": (rows, order, None, False, None, out),
        "UnpermuteGrad": (rows, rows, order, None, False, None, out, like("FLOAT", [0])),
    }
    call(f"aclnnMoeToken{name}", *arguments[name], soc=soc, rules=rules)
    assert out.values.T.tolist() == [[3, 4], [1, 2]]


def test_padding_takes_the_greatest_bytes_of_a_map_first():
    given = Tensor("FLOAT", [[5], [6], [7]]), Tensor("INT8", [[1], [2], [-1]]), None, 2, True
    out = like("FLOAT", [[0], [0]])
    call("aclnnMoeTokenPermuteWithRoutingMap", *given, out, None, like("INT32", [0, 0]))
    assert out.values.tolist() == [[7], [6]]


@pytest.mark.parametrize(("soc", "rules"), [("A2", WARNED), ("950", [])])
def test_the_a2_gathers_by_a_strided_index_as_if_contiguous(soc, rules):
    given = Tensor("FLOAT", [[5], [6]]), Tensor("INT8", [[0], [1]]), None, 2, True
    out = like("FLOAT", [[0], [0]])
    index = Tensor("INT32", [0] * 3, shape=(2,), strides=(2,), storage=(3,))
    call("aclnnMoeTokenPermuteWithRoutingMap", *given, out, None, index, soc=soc, rules=rules)
    assert out.values.tolist() == [[6], [5]]


def test_the_gradient_of_weights_follows_only_the_map():
    given = Tensor("FLOAT", [[5], [6]]), Tensor("FLOAT", [1, 2, 3]), Tensor("INT32", [0, 1])
    chosen, by_weight = Tensor("INT8", [[1, 1], [1, 0]]), like("FLOAT", np.zeros((2, 2)))
    rest = 2, 2, False, like("FLOAT", [[0], [0]]), by_weight
    call("aclnnMoeTokenPermuteWithRoutingMapGrad", *given, chosen, *rest)
    assert by_weight.values.tolist() == [[1, 3], [2, 0]]
