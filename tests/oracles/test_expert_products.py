"""Grouped products of floats and INT8, against a loop over experts; gradients by autograd."""

import pytest
import torch
from support.differential import T, differential, oracle
from support.draws import RANDOM
from support.experts import gradients, ints, leading
from support.low_bits import Tensor, call, held, like, normal
from support.quantized import assert_close
from torch.nn import functional

ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "fastgelu": lambda x: x * torch.sigmoid(1.702 * x),
    "silu": functional.silu,
}
BY_NUMBER = [lambda x: x, *map(ACTIVATIONS.get, ("relu", "gelu", "", "fastgelu", "silu"))]


def longs(*values):
    return ints(*values, dtype="INT64")


def bytes_(*shape):
    return T(*shape, dtype="INT8", low=-128, high=128)


def small(*shape, dtype=None):
    return T(*shape, dtype=dtype, low=0.001, high=0.01)


def experts_of_rows(numbers, kind=0):
    numbers = torch.as_tensor(numbers)
    if kind == 2:
        return numbers[:, 0].repeat_interleave(numbers[:, 1])
    sizes = numbers if kind else numbers.diff(prepend=torch.zeros(1, dtype=torch.long))
    return torch.arange(len(sizes)).repeat_interleave(sizes)


def linear(x, weight, bias, scale, antiquant_scale, antiquant_offset):
    """One expert's. Without a scale, integers stay INT32."""
    if antiquant_scale is not None:
        spread = len(weight) // len(torch.atleast_2d(antiquant_scale))
        factor, shift = (
            torch.atleast_2d(torch.as_tensor(each)).repeat_interleave(spread, 0)
            for each in (antiquant_scale, 0 if antiquant_offset is None else antiquant_offset)
        )
        weight = (weight + shift) * factor
    sums = x @ weight if x.is_floating_point() else x.int() @ weight.int()
    return (sums if bias is None else sums + bias) * (1 if scale is None else scale)


def grouped(x, weight, bias, scale, offset, aq_scale, aq_offset, tokens, numbers, *rest):
    split, group_type, kind, activation = rest[3:7]

    def by(expert, rows):
        factors = weight, bias, scale, aq_scale, aq_offset
        own = [each and (each[0] if weight[0].ndim == 3 else each)[expert] for each in factors]
        return linear(rows, *[None if isinstance(each, list) else each for each in own])

    if group_type == -1 or len(x) > 1:
        results = [by(*each) for each in enumerate(x)]
        return [torch.cat(results)] if split >= 2 else results, None, None
    experts = experts_of_rows(numbers, kind)
    rows = torch.stack([by(expert, row) for expert, row in zip(experts, x[0], strict=False)])
    rows = BY_NUMBER[activation](rows * tokens[0][: len(rows), None] if tokens else rows)
    if split < 2:
        return [rows[experts == each] for each in range(len(weight))], None, None
    return [leading(rows, len(x[0]))], None, None


def older(x, weight, bias, scale, offset, aq_scale, aq_offset, numbers, split, group_type=None):
    group_type = -(split < 2 and len(x) == len(weight)) if group_type is None else group_type
    rest = None, None, None, split, group_type, 0, 0
    return grouped(x, weight, bias, scale, offset, aq_scale, aq_offset, None, numbers, *rest)[0]


def case(x, weight, numbers, *values, bias=None, scale=None, aq=(None, None), tokens=None):
    """`values` start with splitItem."""
    return [x], [weight], bias, scale, None, *aq, tokens, numbers, None, None, None, *values


def weight_gradients(x, upstream, numbers, total, *values):
    experts = experts_of_rows(numbers, *values[3:])
    count, weights = len(experts), x.new_zeros(len(numbers), x.shape[1], upstream.shape[1])
    (found,) = gradients(lambda w: (x[:count, None] @ w[experts])[:, 0], upstream[:count], weights)
    return total + found.reshape(total.shape)


def bias_gradients(upstream, numbers, kind=0):
    if numbers is None:
        return upstream.sum(1)
    experts, biases = experts_of_rows(numbers, kind), upstream.new_zeros(len(numbers), 4)
    return gradients(lambda bias: bias[experts], upstream[: len(experts)], biases)[0]


def feed_forward(x, weight1, weight2, numbers, bias1, bias2, scale, offset, *rest):
    deq1, deq2, scale1, scale2, offset1, offset2, name, is_narrow, *is_cumulative = rest
    rows, has_experts = x.flatten(0, -2), weight1.ndim == 3
    experts = experts_of_rows(numbers, not any(is_cumulative)) if has_experts else [...] * len(rows)

    def by(expert, row):
        def own(*factors):
            return [None if each is None else each[expert] for each in factors]

        hidden = linear(row, *own(weight1, bias1, deq1, scale1, offset1))
        hidden = hidden.half().double() if is_narrow else hidden
        if name.endswith("glu"):
            gate = {"geglu": "gelu", "swiglu": "silu", "reglu": "relu"}[name]
            hidden = hidden.chunk(2)[0] * ACTIVATIONS[gate](hidden.chunk(2)[1])
        else:
            hidden = ACTIVATIONS[name.lower()](hidden)
        if scale is None:
            hidden = hidden.half().double()
        else:
            hidden = (hidden * scale[expert] + offset[expert]).round().clamp(-128, 127).char()
        return linear(hidden, *own(weight2, bias2, deq2, scale2, offset2))

    return torch.stack(list(map(by, experts, rows))).reshape(x.shape)


def quantize_and_multiply(x, weight, scale, numbers, x_scale, smooth):
    experts, x = experts_of_rows(numbers), x if smooth is None else x * smooth
    steps = (x.abs().amax(1) / 127 if x_scale is None else x_scale.expand(len(x)))[:, None]
    rows = ((x / steps).round().clamp(-128, 127) * steps)[: len(experts), :, None]
    return leading((weight[experts].double() @ rows)[..., 0] * scale[experts], len(x))


ENDS, COUNTS, PAIRS = longs(2, 2, 6), longs(2, 0, 4), longs([2, 3], [0, 4], [1, 0])
X, WEIGHT, BIAS = T(7, 5), T(3, 5, 4), [T(3, 4)]
WEIGHTS, NO_FACTORS = [T(5, 4), T(5, 4), T(5, 4)], [None] * 5
INT8 = bytes_(7, 5), bytes_(3, 5, 4)
SCALED = {"scale": [small(3, 4, dtype="FLOAT")], "tokens": [small(7, dtype="FLOAT")]}
SUMS = [T(3, 4, dtype="INT32", low=-999, high=999)]
LAYERS = T(2, 3, 4), T(3, 4, 6), T(3, 6, 4)
INT8_LAYERS = bytes_(3, 4, 6), bytes_(3, 6, 4), COUNTS

test_products = differential(
    oracle(
        "aclnnGroupedMatmulV5",
        grouped,
        case(X, WEIGHT, ENDS, 3, 0, 0, 0, [2], bias=BIAS),
        case(X, WEIGHT, COUNTS, 2, 0, 1, 0, None, bias=[], scale=[]),
        dtypes="FLOAT BF16",
    ),
    oracle(
        "aclnnGroupedMatmulV5",
        grouped,
        case(X, WEIGHT, PAIRS, 2, 0, 2, 0, None),
        dtypes="FLOAT BF16",
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmulV4",
        grouped,
        *[case(*INT8, COUNTS, 3, 0, 1, each, bias=SUMS, **SCALED) for each in (0, 1, 2, 4, 5)],
        case(X, INT8[1], ENDS, 3, 0, 0, 0, bias=BIAS, aq=([small(3, 4)], [T(3, 4)])),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmulV3",
        older,
        ([X], WEIGHTS, [T(4)] * 3, None, None, None, None, ENDS, 2, 0),
        ([T(2, 5), T(0, 5), T(3, 5)], WEIGHTS, *NO_FACTORS, None, 2, 0),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnGroupedMatmulV3",
        older,
        ([INT8[0]], [INT8[1]], SUMS, None, None, None, None, ENDS, 2, 0),
        (
            [INT8[0]],
            [bytes_(5, 4)] * 3,
            None,
            [small(4, dtype="FLOAT")] * 3,
            None,
            None,
            None,
            ENDS,
            2,
            0,
        ),
        ([X], [bytes_(5, 4)] * 3, None, None, None, [small(4)] * 3, [T(4)] * 3, ENDS, 2, 0),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmulV2",
        older,
        ([X], WEIGHTS, *NO_FACTORS, [2, 2, 7], 0, 0),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmul",
        older,
        ([T(2, 3, 5), T(4, 2)], [T(5, 4), T(2, 3)], [T(4), T(3)], *NO_FACTORS, 0),
        ([X], WEIGHTS, *NO_FACTORS, [1, 3, 7], 3),
        ([T(2, 5), T(4, 2)], [T(5, 4), T(2, 3)], *NO_FACTORS, [2, 6], 0),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmulAdd",
        weight_gradients,
        (X, T(7, 4), ENDS, T(15, 4), True, False, 2),
        warns=("operator.unspecified",),  # of the strided yRef
        soc="A2",
    ),
    oracle(
        "aclnnGroupedMatmulAddV2",
        weight_gradients,
        (X, T(7, 4), COUNTS, T(3, 5, 4), True, False, 2, 1),
        warns=("operator.unspecified",),
    ),
    oracle("aclnnGroupedBiasAddGrad", bias_gradients, (T(7, 4), ENDS), (T(2, 3, 4), None)),
    oracle("aclnnGroupedBiasAddGradV2", bias_gradients, (T(7, 4), ints(2, 0, 4), 1)),
    oracle(
        "aclnnMoeComputeExpertTokens",
        lambda experts, count: experts.bincount(minlength=count)[:count].cumsum(0),
        (ints(1, 1, 2, 4, 4, 6), 6),
    ),
    oracle(
        "aclnnFFN",
        feed_forward,
        (*LAYERS, [2, 0, 4], T(3, 6), T(3, 4), *[None] * 8, "fastgelu", 0),
        *[
            (T(3, 4), T(4, 6), T(3, 4), [], *[None] * 10, each, 1)
            for each in ("geglu", "swiglu", "reglu")
        ],
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnFFNV2",
        feed_forward,
        (*LAYERS, [2, 2, 6], *[None] * 10, "ReLU", 1, True),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnFFNV3",
        feed_forward,
        (
            *(bytes_(6, 4), *INT8_LAYERS, T(3, 6, dtype="INT32"), SUMS[0], T(3), T(3)),
            *(
                small(3, 6, dtype="FLOAT"),
                small(3, 4, dtype="FLOAT"),
                *[None] * 4,
                "gelu",
                0,
                False,
            ),
        ),
        (
            *(T(6, 4), *INT8_LAYERS, *[None] * 6, small(3, 6), small(3, 4), T(3, 6), T(3, 4)),
            *("silu", 0, False),
        ),
        dtypes="FLOAT16",
        soc="A2",
    ),
)


# It takes no strided weight, which `differential` would pass.
@pytest.mark.parametrize("mode", ["pertoken", "pertensor"])
def test_quantizing_before_the_product(mode):
    operands = [
        ("FLOAT16", normal(7, 16, dtype="FLOAT16")),
        ("INT8", RANDOM.integers(-128, 128, (3, 16, 16))),
        ("FLOAT", held(RANDOM.uniform(0.01, 0.02, (3, 16)), "FLOAT")),
        ("INT64", [2, 2, 7]),
        ("FLOAT", held([0.015], "FLOAT")) if mode == "pertensor" else None,
        ("FLOAT16", 2.0 ** RANDOM.integers(-2, 3, 16)) if mode == "pertoken" else None,
    ]
    expected = quantize_and_multiply(*(each and torch.tensor(each[1]) for each in operands))
    *leading_four, x_scale, smooth = (each and Tensor(*each) for each in operands)
    given, out = (*leading_four, None, x_scale, None, smooth), like("FLOAT16", expected)
    call("aclnnQuantGroupedMatmulDequant", *given, mode, True, out, soc="310P")
    assert_close(out, expected.numpy())


@pytest.mark.parametrize(
    ("hidden", "dtypes", "last", "rules"),
    [
        (8192, ("BF16", "BF16"), 2, ["operator.unspecified"]),
        (8192, ("BF16", "BF16"), 1, []),
        (8192, ("FLOAT", "FLOAT16"), 2, []),
        (256, ("BF16", "BF16"), 2, []),
    ],
)
def test_a_wide_feed_forward_warns_of_scales_of_bf16(hidden, dtypes, last, rules):
    x, up = Tensor("INT8", [[3]]), Tensor("INT8", [[0] * (hidden - 1) + [1]])
    down, y = Tensor("INT8", [[1]] * hidden), like(dtypes[1], [[0]])
    quantizing = Tensor("FLOAT", [1]), Tensor("FLOAT", [0])
    scales = Tensor(dtypes[0], [1] * (hidden - 1) + [last]), Tensor(dtypes[0], [1])
    given = x, up, down, *[None] * 3, *quantizing, *scales, *[None] * 4
    call("aclnnFFNV3", *given, "relu", 0, False, y, soc="A2", rules=rules)
    assert y.values.item() == 3 * last
