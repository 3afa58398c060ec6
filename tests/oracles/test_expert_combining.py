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
        if first <= row < end:
            out[slot // k] += table[row - first] * (1 if probs is None else probs.flatten()[slot])
    return out


def unpermute_backward(upstream, indices, table, probs, padded, restored, span, k):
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
        (T(2, 4), ORDER, None, None, False, None, [2, 4], 3),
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
    by_slot = table.new_zeros(len(table)).masked_scatter(indices >= 0, probs[chosen])
    return out, unused, unused, by_slot


def unpermute_by_map_backward(upstream, order, owners, chosen, table, probs, padded, restored):
    return gradients(lambda t, p: summed_by_map(t, chosen, p, padded), upstream, table, probs)


MAP = T(values=[[1, 0, 1], [0, 0, 1], [0, 1, 1]], dtype="BOOL")  # the second has a slot to spare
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
        (T(6, 4), BY_SLOT, MAP, T(3, 3), False, [3, 4]),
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
