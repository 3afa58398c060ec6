"""Choosing experts, against compositions in PyTorch as DeepSeek's and Mixtral's routers are."""

import pytest
import torch
from support.differential import T, differential, oracle
from support.experts import gradients, ints, untouched
from support.low_bits import Tensor, call, held, like, normal
from support.quantized import assert_close
from torch.nn import functional

FINISHED = T(values=[False, True, False], dtype="BOOL")


def top(scores, k):
    values, experts = scores.sort(descending=True, stable=True)
    return values[..., :k], experts[..., :k]


def softmax_v2(x, finished, k, renorm, wanted):
    y, experts = top(x if renorm else x.softmax(-1), k)
    if finished is not None:
        experts[finished] = x.shape[-1]
    softmax = x.softmax(-1) if wanted and not renorm else untouched(1)
    return y.softmax(-1) if renorm else y, experts, softmax


def softmax_v1(x, finished, k):
    y, experts, _ = softmax_v2(x, finished, k, 0, False)
    tokens = x[..., 0].numel()
    slots = [[choice * tokens + token for choice in range(k)] for token in range(tokens)]
    return y, experts, torch.tensor(slots).view(y.shape)


def within_groups(scores, k, kept, total, summed, dropped=-torch.inf):
    groups = scores.view(len(scores), total, -1).topk(summed).values.sum(-1)
    mask = torch.zeros_like(groups).scatter(1, top(groups, kept)[1], 1)
    mask = mask.repeat_interleave(scores.shape[1] // total, 1)
    return top(scores.masked_fill(mask == 0, dropped), k)[1]


def gate(x, bias, ids, table, k, kept, total, mode, renorm, kind, wanted, factor, eps):
    scores = (x.softmax(-1), x.sigmoid(), functional.softplus(x).sqrt())[kind]
    biased = scores if bias is None else scores + bias
    experts = within_groups(biased, k, kept, total, mode + 1) if ids is None else table[ids].long()
    y = scores.gather(1, experts)
    y = y / (y.sum(1, True) + eps) if kind or renorm else y
    return y * factor, experts, scores if wanted else untouched(1, 1)


def gate_backward(scores, upstream, experts, renorm, kind, factor, eps):
    def forward(x):
        y = x.sigmoid().gather(1, experts.long())
        return factor * y / (y.sum(1, True) + eps)

    return gradients(forward, upstream, scores.logit())[0]


def fused(x, bias, counts, table, total, kept, summed, k, activation, is_norm, scale, maps):
    experts = within_groups(x.sigmoid() + bias, k, kept, total, summed, 0)
    y = x.sigmoid().gather(1, experts)
    if maps:
        rows = enumerate(experts.tolist())
        experts = torch.tensor([[table[e, t % max(counts[e], 1)] for e in row] for t, row in rows])
    return functional.normalize(y, 1) * scale if is_norm else y, experts


def update(ids, table, scales, thresholds, active, rank, ranks, by_token):
    def replica(token, count, *replicas):
        return replicas[token % count if by_token else rank // len(range(0, ranks, count))]

    rows = enumerate(ids.tolist())
    out = torch.tensor([[replica(t, *table[e].tolist()) for e in row] for t, row in rows])
    if scales is None:
        return out.to(ids.dtype), untouched(*ids.shape, dtype=torch.bool)
    return out.to(ids.dtype), (scales / scales.sum(1, True) >= thresholds) & active[:, None]


REPLICAS = ints([1, 5, 0, 0], [3, 6, 7, 8], [2, 9, 4, 0])
CHOICES = T(values=[[0, 1], [1, 2], [2, 1]])
PRUNING = T(3, 2, low=0.1, dtype="FLOAT16"), T(values=[0.3, 0.55], dtype="FLOAT")
TOKENS = T(values=[True, True, False], dtype="BOOL")

test_gating = differential(
    oracle("aclnnMoeGatingTopKSoftmax", softmax_v1, (T(3, 6), FINISHED, 2), (T(2, 3, 5), None, 3)),
    oracle(
        "aclnnMoeGatingTopKSoftmaxV2",
        softmax_v2,
        (T(3, 6), FINISHED, 2, 0, True),
        (T(2, 3, 5), None, 3, 1, True),
        (T(values=[[1, 2, 2, 1]]), None, 3, 0, False),
    ),
    oracle(
        "aclnnMoeGatingTopKV2",
        gate,
        (T(3, 8), None, ints(1, 0, 1), ints([7, 2], [0, 4]), 2, 1, 1, 0, 0, 2, False, 2.5, 0.0),
        (T(5, 12), T(12), None, None, 3, 2, 4, 0, 1, 0, True, 1.0, 0.25),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnMoeGatingTopK",
        lambda x, bias, *options: gate(x, bias, None, None, *options),
        (T(9, 12), T(12, low=-1, high=1), 3, 2, 4, 1, 0, 1, True, 2.5, 1e-20),
        (T(3, 8), None, 2, 1, 1, 0, 0, 0, False, 2.0, 1e-20),
    ),
    oracle(
        "aclnnMoeFusedTopk",
        fused,
        (T(4, 3), T(3), ints(2, 0, 4), REPLICAS, 1, 1, 1, 2, 0, False, 3.0, True),
        (T(9, 12), T(12), None, None, 3, 2, 3, 4, 0, True, 2.5, False),
        soc="A2",
    ),
    oracle(
        "aclnnMoeUpdateExpert",
        update,
        (CHOICES, REPLICAS, *PRUNING, TOKENS, 5, 8, 0),
        (CHOICES, REPLICAS, None, None, None, -1, -1, 1),
    ),
)


# These two take no strided tensors, which `differential` would pass.
def test_softmax_on_the_310p():
    x = normal(3, 16, dtype="FLOAT16")
    y, experts = top(torch.tensor(x).softmax(-1), 2)
    outputs = like("FLOAT16", y), like("INT32", y), like("INT32", y)
    given = Tensor("FLOAT16", x), Tensor("BOOL", FINISHED.values)
    call("aclnnMoeGatingTopKSoftmax", *given, 2, *outputs, soc="310P")
    assert_close(outputs[0], y.numpy())
    assert outputs[1].values.tolist() == experts.tolist()
    assert outputs[2].values.tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(("experts", "rules"), [(256, []), (272, ["operator.unspecified"])])
def test_the_310p_supports_256_experts(experts, rules):
    x = Tensor("FLOAT16", [[0] * (experts - 1) + [1]])
    outputs = like("FLOAT16", [[0]]), like("INT32", [[0]]), like("INT32", [[0]])
    call("aclnnMoeGatingTopKSoftmax", x, None, 1, *outputs, soc="310P", rules=rules)
    assert outputs[1].values.item() == experts - 1


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
def test_gradient_of_the_gate(dtype):
    scores = held(torch.tensor(normal(2, 5)).sigmoid(), "FLOAT")
    upstream, experts, options = (
        normal(2, 3, dtype=dtype),
        [[4, 0, 2], [1, 0, 3]],
        (0, 1, 2.5, 0.125),
    )
    given = Tensor("FLOAT", scores), Tensor(dtype, upstream), Tensor("INT32", experts)
    call("aclnnMoeGatingTopKBackward", *given, *options, out := like(dtype, scores))
    assert_close(
        out, gate_backward(*map(torch.tensor, (scores, upstream, experts)), *options).numpy()
    )


def test_of_an_expert_that_is_chosen_twice_the_last_gradient_counts():
    """Both shares are a half, so the slopes are 1 - 2 and 3 - 2; the sigmoid's is a quarter."""
    given = Tensor("FLOAT", [[0.5, 0.5]]), Tensor("FLOAT", [[1, 3]]), Tensor("INT32", [[0, 0]])
    out = like("FLOAT", [[0, 0]])
    call("aclnnMoeGatingTopKBackward", *given, 0, 1, 1.0, 0.0, out, soc="A2")
    assert out.values.tolist() == [[0.25, 0]]


def test_the_root_of_softplus_is_not_guarded():
    x, options = Tensor("FLOAT", [[-20, 100]]), (1, 1, 1, 0, 0, 2, True, 1.0, 0.0)
    outputs = like("FLOAT", [[0]]), like("INT32", [[0]]), like("FLOAT", x.values)
    call("aclnnMoeGatingTopK", x, None, *options, *outputs)
    assert outputs[2].values.tolist() == [[0, float("inf")]]


@pytest.mark.parametrize("total", [1, 2])
def test_a_score_of_nan_is_chosen_first(total):
    x, options = [[3, 2, 1, float("nan")]], (2, 1, total, 0, 0, 1, False, 1.0, 0.0)
    y, experts = like("FLOAT", [[0, 0]]), like("INT32", [[0, 0]])
    call("aclnnMoeGatingTopK", Tensor("FLOAT", x), None, *options, y, experts, like("FLOAT", x))
    expected = gate(torch.tensor(x), None, None, None, *options)
    assert experts.values.tolist() == expected[1].tolist()
    assert torch.tensor(y.values).isnan().all()


@pytest.mark.parametrize(("activation", "rules"), [(0, []), (1, ["operator.unspecified"])])
def test_a_dropped_group_beats_a_negative_score(activation, rules):
    """With the bias, the scores are 1.5 and -0.5, and twice 0.25 in the group that is dropped."""
    x, bias = Tensor("FLOAT", [[0] * 4]), Tensor("FLOAT", [1, -1, -0.25, -0.25])
    y, experts = like("FLOAT", [[0, 0]]), like("INT32", [[0, 0]])
    options = 2, 1, 1, 2, activation, False, 1.0, False
    call("aclnnMoeFusedTopk", x, bias, None, None, *options, y, experts, soc="A2", rules=rules)
    assert experts.values.tolist() == [[0, 2]]
    assert y.values.tolist() == [[0.5, 0.5]]


def test_minus_infinity_in_a_dropped_group_becomes_nan_and_wins():
    x, bias = Tensor("FLOAT", [[0] * 4]), Tensor("FLOAT", [1, 1, 0, -torch.inf])
    y, experts = like("FLOAT", [[0]]), like("INT32", [[0]])
    options = 2, 1, 1, 1, 0, False, 1.0, False
    call("aclnnMoeFusedTopk", x, bias, None, None, *options, y, experts, soc="A2")
    assert experts.values.tolist() == [[3]]


def test_minus_infinity_in_a_kept_group_beats_a_dropped_group():
    x, bias = Tensor("FLOAT", [[0] * 4]), Tensor("FLOAT", [0, 0, 1, -torch.inf])
    outputs = like("FLOAT", [[0, 0]]), like("INT32", [[0, 0]]), like("FLOAT", x.values)
    call("aclnnMoeGatingTopK", x, bias, 2, 1, 2, 0, 0, 1, False, 1.0, 0.0, *outputs)
    assert outputs[1].values.tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("soc", "count", "second"), [("310P", 16, 1), ("A2", 12, 1), ("A2", 16, 2), ("950", 12, 2)]
)
def test_older_kernels_rank_a_softmax_in_float16(soc, count, second):
    """Every share but the first is 0 in FLOAT16."""
    x = Tensor("FLOAT16", [[30, 0, 1] + [0] * (count - 3)])
    outputs = like("FLOAT16", [[0, 0]]), like("INT32", [[0, 0]]), like("INT32", [[0, 0]])
    call("aclnnMoeGatingTopKSoftmax", x, None, 2, *outputs, soc=soc)
    assert outputs[1].values.tolist() == [[0, second]]


def test_groups_overrule_a_table_on_the_a2():
    x = Tensor("FLOAT", [[0, 1, 3, 2]])
    given = x, None, Tensor("INT32", [0]), Tensor("INT32", [[1]])
    options = 1, 1, 2, 0, 0, 1, False, 1.0, 0.0
    outputs = like("FLOAT", [[0]]), like("INT32", [[0]]), like("FLOAT", x.values)
    call(
        "aclnnMoeGatingTopKV2", *given, *options, *outputs, soc="A2", rules=["operator.unspecified"]
    )
    assert outputs[1].values.tolist() == [[2]]
