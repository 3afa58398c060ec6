"""Grouped products of quantised operands, against those of the same operands in float64."""

import numpy as np
import pytest
from support.draws import RANDOM
from support.experts import run, stored
from support.low_bits import E1M2, E2M1, E4M3, E5M2, E8M0, UNTOUCHED, Tensor, held, like, mx

E, M, K, N = 3, 7, 256, 256
EXPERTS, ROWS = np.array([0, 0, 2, 2, 2, 2]), np.arange(6)  # the last row is in no group
ENDS, COUNTS = Tensor("INT64", [2, 2, 6]), Tensor("INT64", [2, 0, 4])


def whole(most, *shape):
    return RANDOM.integers(-most, most + 1, shape).astype(float)


def powers(*shape):
    return 2.0 ** RANDOM.integers(-6, -2, shape)


def unpaired(pairs):
    """From [..., k / 64, n, 2] to [..., k, n]."""
    return pairs.swapaxes(-1, -2).reshape(*pairs.shape[:-3], -1, pairs.shape[-2]).repeat(32, -2)


def grouped(x, weight):
    return (x @ weight)[EXPERTS, ROWS]


def by_channel(dtype, scale_dtype="FLOAT", shape=(E, N), bias="", **form):
    """Each function like this gives operands, and the rows of their product."""
    most = 127 if dtype == "INT8" else 2
    x, w, scale, tokens = whole(most, M, K), whole(most, E, K, N), powers(*shape), powers(M)
    operands = {"x": stored(dtype, x), "weight": stored(dtype, w, **form)}
    operands |= {"scale": stored(scale_dtype, scale), "token_scale": Tensor("FLOAT", tokens)}
    rows, added = grouped(x * tokens[:, None], w * scale.reshape(E, 1, -1)), whole(9, E, N)
    return (
        (operands | {"bias": Tensor(bias, added)}, rows + added[EXPERTS])
        if bias
        else (operands, rows)
    )


def by_tensor():
    operands, rows = by_channel(E5M2, shape=(E,))
    scales, rows = powers(E, 1), rows / operands["token_scale"].values[ROWS, None]
    return operands | {"token_scale": Tensor("FLOAT", scales)}, rows * scales[EXPERTS]


def by_block():
    x, w, scale, tokens = whole(2, M, K), whole(2, E, K, N), powers(E, 2, 2), powers(M, 2)
    operands = {"x": stored(E4M3, x), "weight": stored(E5M2, w)}
    operands |= {"scale": Tensor("FLOAT", scale), "token_scale": Tensor("FLOAT", tokens)}
    return operands, grouped(x * tokens.repeat(128, 1), w * np.kron(scale, np.ones((128, 128))))


def microscaled(x_dtype, dtype, role="scale", **form):
    x, w, scale, tokens = (
        whole(1, M, K),
        whole(1, E, K, N),
        powers(E, 4, N, 2),
        32 * powers(M, 4, 2),
    )
    operands = {"x": stored(x_dtype, x), "weight": stored(dtype, w, **form)}
    operands[role] = stored(E8M0, scale, form.get("transposed", False))
    rows = grouped(x * tokens.reshape(M, -1).repeat(32, 1), w * unpaired(scale))
    return operands | {"token_scale": Tensor(E8M0, tokens)}, rows


def of_int4(x_dtype, shape, has_offset=False, in_column=False, packed="UINT64", **form):
    x, w = whole(7 if x_dtype == "INT4" else 127, M, K), whole(7, E, K, N)
    scale, tokens, offset = powers(*shape), powers(M), whole(2, E, 1, N) * has_offset
    w_expanded = w * scale.reshape(E, -1, N).repeat(K * E * N // scale.size, 1)
    words = form.get("words", "") * (x_dtype == "INT4")
    operands = {"x": stored(x_dtype, x, words=words), "weight": stored("INT4", w, **form)}
    operands |= {"scale": stored(packed, scale), "token_scale": Tensor("FLOAT", tokens)}
    operands |= {"bias": Tensor("FLOAT", 8 * w_expanded.sum(1))} if x_dtype == "INT8" else {}
    operands |= {"offset": Tensor("FLOAT", offset)} if has_offset else {}
    operands |= {"token_scale": Tensor("FLOAT", tokens[:, None])} if in_column else {}
    return operands, grouped(x * tokens[:, None], w_expanded + offset)


def weight_only(dtype, scale_dtype, groups, **form):
    x, w, scale = whole(3, M, K), whole(2, E, K, N), powers(E, groups, N)
    operands = {"x": Tensor("FLOAT16", x), "weight": stored(dtype, w, **form)}
    operands["antiquant_scale"] = Tensor(scale_dtype, scale[:, 0] if groups == 1 else scale)
    return operands, grouped(x, w * scale.repeat(K // groups, 1))


def of_halves(**form):
    x, w = whole(3, M, K), whole(3, E, K, N)
    return {"x": Tensor("FLOAT16", x), "weight": stored("FLOAT16", w, **form)}, grouped(x, w)


def assert_rows(out, expected, tolerance=0):
    """Those past the groups stay as they were."""
    np.testing.assert_allclose(out.values[ROWS], expected, tolerance)
    assert (out.data.reshape(M, -1)[len(ROWS) :] == UNTOUCHED).all()


def cases(*rows):
    """Each row is a version, a product, a function that makes operands, and its arguments."""
    ids = [
        "-".join([name, soc, make.__name__, *map(str, rest[:1])]) for name, soc, make, *rest in rows
    ]
    values = [
        (name, soc, lambda make=make, rest=rest: make(*rest[:-1], **rest[-1]))
        for name, soc, make, *rest in rows
    ]
    return pytest.mark.parametrize(("version", "soc", "make"), values, ids=ids)


@cases(
    ("WeightNz", "310P", of_halves, {"width": 16, "transposed": True}),
    ("WeightNz", "A2", by_channel, "INT8", {"width": 32}),
    ("WeightNz", "A2", of_int4, "INT4", (E, 4, N), {"width": 64, "transposed": True}),
    ("WeightNz", "A2", of_int4, "INT8", (E, 2, N), {"width": 64, "words": "INT32"}),
    ("WeightNz", "950", weight_only, E2M1, E8M0, 8, {"width": 16, "words": "FLOAT"}),
    (
        "WeightNz",
        "950",
        microscaled,
        E4M3,
        E1M2,
        "antiquant_scale",
        {"width": 32, "transposed": True},
    ),
    ("V5", "A2", of_int4, "INT4", (E, N), {"words": "INT32"}),
    ("V5", "A2", of_int4, "INT8", (E, 1, N), {"has_offset": True, "in_column": True}),
    ("V5", "950", of_int4, "INT8", (E, 1, N), {"has_offset": True}),
    ("V5", "950", weight_only, "INT4", "FLOAT16", 4, {}),
    ("V5", "A2", weight_only, "INT4", "FLOAT16", 4, {"transposed": True}),
    ("V5", "950", weight_only, "HIFLOAT8", "FLOAT16", 1, {"transposed": True}),
    ("V5", "950", by_channel, "INT8", {"bias": "FLOAT16"}),
    ("V5", "950", by_channel, "HIFLOAT8", {"shape": (E, 1)}),
    ("V5", "950", by_tensor, {}),
    ("V5", "950", by_block, {}),
    ("V4", "950", microscaled, E5M2, E4M3, {"transposed": True}),
    ("V4", "950", microscaled, E2M1, E2M1, {}),
)
def test_grouped_matmul(version, soc, make):
    (operands, rows), out = make(), Tensor("FLOAT16", shape=(M, N))
    run(
        f"aclnnGroupedMatmul{version}",
        soc,
        **operands,
        numbers=COUNTS,
        kind=1,
        splitItem=3,
        out=out,
    )
    assert_rows(out, rows, 2**-10)


def test_int4_weights_take_ends_for_counts():
    (operands, rows), out = of_int4("INT8", (E, 1, N)), Tensor("FLOAT16", shape=(M, N))
    operands |= {"numbers": COUNTS, "splitItem": 3, "actType": 1, "out": out}
    run("aclnnGroupedMatmulV4", "A2", ["operator.unspecified"] * 2, **operands)
    assert_rows(out, rows, 2**-10)


@pytest.mark.parametrize(
    ("soc", "rows", "has_bias", "is_used"),
    [("A2", 0, 1, 1), ("A2", 6, 1, 1), ("A2", 7, 1, 0), ("A2", 0, 0, 0), ("950", 0, 1, 0)],
)
def test_which_kernels_for_int4_weights_use_the_bias(soc, rows, has_bias, is_used):
    """With 32 columns, groups of 7 rows count as many."""
    x, w, out = whole(9, M, K), whole(7, E, K, 32), Tensor("FLOAT16", shape=(M, 32))
    operands = {"x": Tensor("INT8", x), "weight": stored("INT4", w), "tuning": [rows], "out": out}
    operands |= {"scale": stored("UINT64", np.ones((E, 1, 32))), "numbers": COUNTS, "kind": 1}
    operands |= {"token_scale": Tensor("FLOAT", np.ones(M))}
    operands |= {"bias": Tensor("FLOAT", np.zeros((E, 32)))} if has_bias else {}
    run("aclnnGroupedMatmulV5", soc, **operands, splitItem=3)
    assert_rows(out, grouped(x - 8 * is_used, w), 2**-10)


def test_sums_in_int32_are_not_scaled():
    (operands, _), out = by_channel("INT8", "UINT64"), Tensor("INT32", shape=(M, N))
    run("aclnnGroupedMatmulV5", "A2", **operands, numbers=ENDS, splitItem=3, out=out)
    assert_rows(out, grouped(*(operands[each].values.astype(float) for each in ("x", "weight"))))


def test_a_bias_that_the_a2_loses_gets_a_warning():
    x, w, scale, bias = whole(2, M, K), whole(2, E, K, N), powers(E, N), whole(9, E, N)
    operands = {"x": Tensor("INT8", x), "weight": stored("INT8", w, width=32), "numbers": ENDS}
    operands |= {"scale": Tensor("BF16", scale), "bias": Tensor("BF16", bias), "splitItem": 3}
    out = Tensor("BF16", shape=(M, N))
    run("aclnnGroupedMatmulWeightNz", "A2", ["operator.unspecified"], **operands, out=out)
    assert_rows(out, grouped(x, w * scale[:, None]) + bias[EXPERTS], 2**-8)


@pytest.mark.parametrize(("count", "warns"), [(1, 0), (E, 1)])
def test_listed_biases_of_bf16_get_a_warning(count, warns):
    def listed(dtype, values, **form):
        return [stored(dtype, each, **form) for each in (values if count > 1 else [values])]

    x, w, scale, bias = whole(2, M, K), whole(2, E, K, N), powers(E, N), whole(9, E, N)
    operands = {"x": Tensor("INT8", x), "weight": listed("INT8", w, width=32), "numbers": ENDS}
    operands |= {"scale": listed("BF16", scale), "bias": listed("BF16", bias), "splitItem": 3}
    operands |= {"token_scale": Tensor("FLOAT", np.ones(M)), "out": Tensor("BF16", shape=(M, N))}
    run("aclnnGroupedMatmulWeightNz", "A2", ["operator.unspecified"] * warns, **operands)
    assert_rows(operands["out"], grouped(x, w * scale[:, None]) + bias[EXPERTS], 2**-8)


@pytest.mark.parametrize(("kind", "numbers", "warns"), [(1, [M, M], 0), (2, [[0, M], [1, M]], 1)])
def test_several_x_with_pairs_get_a_warning(kind, numbers, warns):
    x, w, out = whole(3, 2, M, 8), whole(3, 2, 8, 4), Tensor("FLOAT", shape=(2 * M, 4))
    operands = {"x": [Tensor("FLOAT", v) for v in x], "weight": [Tensor("FLOAT", v) for v in w]}
    operands |= {"numbers": Tensor("INT64", numbers), "kind": kind, "splitItem": 3}
    run("aclnnGroupedMatmulV5", "A2", ["operator.unspecified"] * warns, **operands, out=out)
    np.testing.assert_array_equal(out.values, np.concatenate(x @ w))


def test_int4_by_a_transposed_plain_weight_gets_a_warning_on_the_950():
    operands, rows = of_int4("INT4", (E, N), transposed=True)
    operands |= {"numbers": ENDS, "splitItem": 3, "out": Tensor("FLOAT16", shape=(M, N))}
    run("aclnnGroupedMatmulV5", "950", ["operator.unspecified"], **operands)
    assert_rows(operands["out"], rows, 2**-10)


def test_listed_weights_in_mx_get_a_warning():
    x, w, out = whole(1, M, 64), whole(1, E, 64, 64), Tensor("FLOAT16", shape=(M, 64))
    operands = {"x": stored(E4M3, x), "weight": [stored(E4M3, each, width=32) for each in w]}
    operands |= {"scale": [Tensor(E8M0, np.ones((1, 64, 2))) for _ in w], "numbers": ENDS}
    operands |= {"token_scale": Tensor(E8M0, np.ones((M, 1, 2))), "splitItem": 3, "out": out}
    run("aclnnGroupedMatmulWeightNz", "950", ["operator.unspecified"], **operands)
    assert_rows(out, grouped(x, w))


def test_int4_weights_with_pairs_get_a_warning():
    (operands, rows), out = of_int4("INT8", (E, 1, N)), Tensor("FLOAT16", shape=(M, N))
    operands |= {"numbers": Tensor("INT64", [[0, 2], [2, 4], [1, 0]]), "kind": 2, "splitItem": 3}
    run("aclnnGroupedMatmulV5", "A2", ["operator.unspecified"], **operands, out=out)
    assert_rows(out, rows, 2**-10)


@pytest.mark.parametrize(("second", "warns"), [(1, 0), (2, 1)])
def test_listed_scales_get_a_warning_if_pairs_skip_an_expert(second, warns):
    x, w, scale, out = whole(2, M, K), whole(2, E, K, N), powers(E, N), Tensor("BF16", shape=(M, N))
    operands = {"x": Tensor("INT8", x), "weight": [Tensor("INT8", each) for each in w]}
    operands |= {"scale": [Tensor("BF16", each) for each in scale], "kind": 2, "splitItem": 3}
    operands |= {"numbers": Tensor("INT64", [[0, 2], [second, 4], [3 - second, 0]])}
    run("aclnnGroupedMatmulV5", "A2", ["operator.unspecified"] * warns, **operands, out=out)
    assert_rows(out, (x @ (w * scale[:, None]))[[0] * 2 + [second] * 4, ROWS], 2**-8)


@pytest.mark.parametrize(
    ("soc", "make", "pairs", "warns"),
    [
        ("950", lambda: by_channel("INT8"), [[2, 2], [0, 4], [1, 0]], 1),
        ("950", lambda: by_channel("INT8"), [[1, 2], [2, 4], [0, 0]], 0),
        ("950", lambda: by_channel("INT8"), [[0, 2], [2, 4], [1, 0]], 0),
        ("950", by_block, [[2, 2], [0, 4], [1, 0]], 1),
        ("950", lambda: microscaled(E4M3, E4M3), [[2, 2], [0, 4], [1, 0]], 0),
        ("A2", lambda: by_channel("INT8"), [[2, 2], [0, 4], [1, 0]], 0),
    ],
)
def test_pairs_with_a_late_first_expert_get_a_warning_on_the_950(soc, make, pairs, warns):
    operands = make()[0] | {"numbers": Tensor("INT64", pairs), "kind": 2, "splitItem": 3}
    out = Tensor("FLOAT16", shape=(M, N))
    run("aclnnGroupedMatmulV5", soc, ["operator.unspecified"] * warns, **operands, out=out)


@pytest.mark.parametrize(("soc", "warns"), [("A2", 1), ("950", 0)])
def test_int4_tokens_without_scales_get_a_warning(soc, warns):
    (operands, rows), out = of_int4("INT4", (E, N)), Tensor("FLOAT16", shape=(M, N))
    tokens = operands.pop("token_scale").values[ROWS, None]
    operands |= {"numbers": ENDS, "splitItem": 3, "out": out}
    run("aclnnGroupedMatmulV5", soc, ["operator.unspecified"] * warns, **operands)
    assert_rows(out, rows / tokens, 2**-10)


@pytest.mark.parametrize(
    ("rows", "transposed", "warns"), [(32, True, 1), (32, False, 0), (64, True, 0)]
)
def test_groups_that_cut_the_tiles_of_int4_get_a_warning(rows, transposed, warns):
    operands, expected = of_int4("INT4", (E, K // rows, N), width=64, transposed=transposed)
    operands["numbers"], rules = ENDS, ["operator.unspecified"] * warns
    out = Tensor("FLOAT16", shape=(M, N))
    run("aclnnGroupedMatmulWeightNz", "A2", rules, **operands, splitItem=3, out=out)
    assert_rows(out, expected, 2**-10)
    operands |= {"out": Tensor("INT8", shape=(M, N // 2)), "scales": like("FLOAT", range(M))}
    run("aclnnGroupedMatmulSwigluQuantWeightNzV2", "A2", rules, **operands, dequantMode=1)


@pytest.mark.parametrize(("count", "warns"), [(1, 0), (2, 1)])
def test_several_scaled_results_of_int8_get_a_warning(count, warns):
    x, w, scale = whole(2, count, M, K), whole(2, count, K, N), powers(count, N)
    operands = {"x": [Tensor("INT8", v) for v in x], "weight": [Tensor("INT8", v) for v in w]}
    operands |= {"scale": [Tensor("BF16", each) for each in scale], "groupType": -1}
    results = [Tensor("BF16", shape=(M, N)) for _ in x]
    run("aclnnGroupedMatmulV5", "A2", ["operator.unspecified"] * warns, **operands, out=results)
    np.testing.assert_allclose([each.values for each in results], x @ w * scale[:, None], 2**-8)


@pytest.mark.parametrize(("soc", "groups", "warns"), [("A2", 2, 1), ("A2", 1, 0), ("950", 2, 0)])
def test_a_lone_matrix_with_scales_for_groups_gets_a_warning(soc, groups, warns):
    x, w, scale = whole(3, M, K), whole(2, K, N), powers(groups, N)
    operands = {"x": Tensor("FLOAT16", x), "weight": stored("INT4", w), "groupType": -1}
    operands |= {"antiquant_scale": Tensor("FLOAT16", scale)}
    operands |= {"antiquant_offset": Tensor("FLOAT16", 0 * scale)}
    out = Tensor("FLOAT16", shape=(M, N))
    run("aclnnGroupedMatmulV5", soc, ["operator.unspecified"] * warns, **operands, out=out)
    np.testing.assert_allclose(out.values, x @ (w * scale.repeat(K // groups, 0)), 2**-10)


@pytest.mark.parametrize(("soc", "batch", "warns"), [("950", 2, 1), ("950", 1, 0), ("A2", 2, 0)])
def test_a_batch_of_floats_gets_a_warning_on_the_950(soc, batch, warns):
    x, w, out = whole(3, batch, M, 8), whole(3, 8, 4), Tensor("FLOAT16", shape=(batch, M, 4))
    operands = {"x": Tensor("FLOAT16", x), "weight": Tensor("FLOAT16", w), "groupType": -1}
    run("aclnnGroupedMatmulV5", soc, ["operator.unspecified"] * warns, **operands, out=out)
    np.testing.assert_array_equal(out.values, x @ w)


def test_a_packed_scale_has_the_offset_of_an_int8_result():
    x, w, scale, offset = whole(9, M, K), whole(9, E, K, N), powers(E, N), whole(99, E, N)
    packed = scale.astype("f4").view("u4") | (offset.astype(int) & 511) << 37
    operands = {"x": Tensor("INT8", x), "weight": Tensor("INT8", w), "numbers": ENDS}
    out = Tensor("INT8", shape=(M, N))
    run(
        "aclnnGroupedMatmulV3",
        "A2",
        **operands,
        scale=Tensor("UINT64", packed),
        splitItem=2,
        out=out,
    )
    assert_rows(out, (grouped(x, w * scale[:, None]).round() + offset[EXPERTS]).clip(-128, 127))


def along_k(dtype, block):
    """Groups of 70, 0 and 130 of 256, whose scales start at the places that the page gives."""
    x, w, step = whole(2, M, K), whole(2, K, N), max(block, 64)
    count, pair = K // step + E, (2,) * (block == 32)
    scale = powers(count, N // 128 if block == 128 else N, *pair) if block else powers(E, N)
    tokens, sums = powers(M, count, *pair) if block else powers(E, 1), np.zeros((E, M, N))
    for expert, start, stop in (0, 0, 70), (2, 70, 200):
        for k in range(start, stop):
            at = start // step + expert + (k - start) // step, *[(k - start) // 32 % 2] * len(pair)
            left, right = tokens[expert], scale[expert]
            if block:
                left, right = tokens[:, *at], scale[at[0], :, *at[1:]]
            sums[expert] += np.outer(x[:, k] * left, w[k] * right.repeat(N // len(right)))
    kind = E8M0 if pair else "FLOAT"
    operands = {"x": stored(dtype, x, transposed=True), "weight": stored(dtype, w)}
    operands |= {
        "scale": Tensor(kind, scale),
        "token_scale": stored(kind, tokens, block and "rows"),
    }
    return operands | {"numbers": Tensor("INT64", [70, 70, 200])}, sums


@pytest.mark.parametrize(("dtype", "block"), [("HIFLOAT8", 0), (E4M3, 32), (E5M2, 128)])
def test_groups_along_k(dtype, block):
    (operands, sums), out = along_k(dtype, block), Tensor("FLOAT", shape=(E, M, N))
    run("aclnnGroupedMatmulV5", "950", **operands, splitItem=3, groupType=2, out=out)
    np.testing.assert_array_equal(out.values, sums)
    if block < 128:
        run("aclnnQuantGroupedMatmulInplaceAdd", "950", **operands, yRef=out)
        np.testing.assert_array_equal(out.values, 2 * sums)


FINE = 1 + 2**-10 + 2**-11  # 19 bits hold all but the last term


@pytest.mark.parametrize(
    ("dtype", "shape", "tokens", "expected"),
    [
        ("FLOAT", (E,), None, 1 + 2**-10),
        ("FLOAT", (E, 1), (E,), 3 + 2**-8),
        ("UINT64", (E, N), None, 1 + 2**-10),
        ("FLOAT", (E, N), (E,), 3 * FINE),
        ("FLOAT", (E, 1), (M,), 3 * FINE),
    ],
)
def test_the_cube_cuts_the_scales_that_it_applies(dtype, shape, tokens, expected):
    x, w, out = whole(2, M, K), whole(2, E, K, N), Tensor("FLOAT", shape=(M, N))
    operands = {"x": stored(E4M3, x), "weight": stored(E4M3, w), "numbers": ENDS, "out": out}
    operands |= {"scale": stored(dtype, np.full(shape, FINE))}
    operands |= {"token_scale": Tensor("FLOAT", np.full(tokens, 3))} if tokens else {}
    run("aclnnGroupedMatmulV5", "950", **operands, splitItem=3)
    assert_rows(out, grouped(x, w) * expected)


@pytest.mark.parametrize(("columns", "expected"), [(1, 3 + 2**-8), (N, 3 * FINE)])
def test_the_cube_cuts_scales_for_whole_groups_along_k(columns, expected):
    x, w, out = whole(2, M, 6), whole(2, 6, N), Tensor("FLOAT", shape=(E, M, N))
    operands = {"x": stored("HIFLOAT8", x, transposed=True), "weight": stored("HIFLOAT8", w)}
    operands |= {"scale": Tensor("FLOAT", np.full((E, columns), FINE)), "numbers": ENDS}
    operands |= {"token_scale": Tensor("FLOAT", np.full(E, 3))}
    sums = np.stack([x[:, a:b] @ w[a:b] for a, b in [(0, 2), (2, 2), (2, 6)]]) * expected
    run("aclnnGroupedMatmulV5", "950", **operands, splitItem=3, groupType=2, out=out)
    np.testing.assert_array_equal(out.values, sums)
    run("aclnnQuantGroupedMatmulInplaceAdd", "950", **operands, yRef=out)
    np.testing.assert_array_equal(out.values, 2 * sums)


def test_scales_for_tokens_along_k_may_have_the_shapes_of_those_for_blocks():
    x, w, scale, tokens = whole(2, E, 6), whole(2, 6, 8), powers(E, 1), whole(99, E, E)
    operands = {"x": stored(E5M2, x, transposed=True), "weight": stored(E5M2, w), "numbers": ENDS}
    operands |= {"scale": Tensor("FLOAT", scale), "token_scale": Tensor("FLOAT", tokens)}
    out = Tensor("FLOAT", shape=(E, E, 8))
    run("aclnnGroupedMatmulV5", "950", **operands, splitItem=3, groupType=2, out=out)
    sums = np.stack([x[:, a:b] @ w[a:b] for a, b in [(0, 2), (2, 2), (2, 6)]])
    np.testing.assert_array_equal(out.values, sums * (scale * tokens)[..., None])


def test_accumulating_into_a_view_warns():
    rules, start = ["operator.unspecified"], np.zeros((E, M, N))
    operands = along_k("HIFLOAT8", 0)[0]
    operands["yRef"] = stored("FLOAT", start, transposed=True)
    run("aclnnQuantGroupedMatmulInplaceAdd", "950", rules, **operands)
    operands = {"x": Tensor("BF16", whole(3, 6, M)), "weight": Tensor("BF16", whole(3, 6, N))}
    operands |= {"numbers": ENDS, "yRef": stored("FLOAT", start, transposed=True)}
    run("aclnnGroupedMatmulAdd", "A2", rules, **operands, transposeX=True, groupType=2)


def test_groups_along_k_with_a_weight_for_each():
    x, weights = whole(3, M, 7), [whole(3, 3, 4), whole(3, 4, 2)]
    results = [Tensor("FLOAT", shape=(M, each.shape[1])) for each in weights]
    operands = {"x": stored("FLOAT", x, transposed=True), "out": results, "groupType": 2}
    run("aclnnGroupedMatmulV2", "A2", **operands, weight=[Tensor("FLOAT", w) for w in weights])
    for out, part, weight in zip(results, np.split(x, [3], 1), weights, strict=True):
        np.testing.assert_array_equal(out.values, part @ weight)


@pytest.mark.parametrize(
    ("soc", "sizes", "is_listed", "warns"),
    [
        ("950", [0, 7], False, 1),
        ("950", [0, 7], True, 1),
        ("A2", [0, 7], False, 1),
        ("A2", [0, 7], True, 0),
        ("A2", [7, 0], True, 1),
    ],
)
def test_an_empty_weight_along_k_gives_zeros_and_a_warning(soc, sizes, is_listed, warns):
    weights = [Tensor("FLOAT", np.ones((size, 4))) for size in sizes]
    results = [Tensor("FLOAT", shape=(M, 4)) for _ in sizes]
    operands = {"x": stored("FLOAT", np.ones((M, 7)), transposed=True), "weight": weights}
    operands |= {"numbers": Tensor("INT64", np.cumsum(sizes))} if is_listed else {}
    rules = ["operator.unspecified"] * warns
    run("aclnnGroupedMatmulV5", soc, rules, **operands, groupType=2, out=results)
    for out, size in zip(results, sizes, strict=True):
        np.testing.assert_array_equal(out.values, size)


def feed_forward(dtype, **operands):
    """With ReLU. Every row is in a group."""
    y = Tensor(dtype, shape=(len(ROWS), 16))
    run("aclnnFFNV3", "A2", **operands, numbers=COUNTS, activation="relu", y=y)
    return y.values


@pytest.mark.parametrize(("dtype", "scale_dtype"), [("FLOAT16", "UINT64"), ("BF16", "BF16")])
def test_feed_forward_quantizes_by_column(dtype, scale_dtype):
    x, w1, w2 = whole(9, len(ROWS), 16), whole(9, E, 16, 32), whole(9, E, 32, 16)
    first, second, scale, offset = powers(E, 32), powers(E, 16), 48 * powers(E, 32), whole(9, E)
    operands = {
        "x": Tensor("INT8", x),
        "weight1": Tensor("INT8", w1),
        "weight2": Tensor("INT8", w2),
    }
    operands |= {"deqScale1": stored(scale_dtype, first), "deqScale2": stored(scale_dtype, second)}
    operands |= {"scale": Tensor("FLOAT", scale), "offset": Tensor("FLOAT", offset)}
    hidden = grouped(x, w1 * first[:, None]).clip(0) * scale[EXPERTS] + offset[EXPERTS, None]
    expected = grouped(hidden.round().clip(-128, 127), w2 * second[:, None])
    np.testing.assert_allclose(feed_forward(dtype, **operands), expected, 2**-8)


def test_feed_forward_without_a_hidden_layer_gives_the_second_bias():
    bias, scale, ones = whole(99, E, 16), powers(E, 16), Tensor("FLOAT", np.ones(E))
    shapes = {"x": (len(ROWS), 16), "weight1": (E, 16, 0), "weight2": (E, 0, 16)}
    operands = {name: Tensor("INT8", whole(9, *shape)) for name, shape in shapes.items()}
    operands |= {"deqScale1": Tensor("FLOAT", powers(E, 0)), "deqScale2": Tensor("FLOAT", scale)}
    found = feed_forward(
        "FLOAT16", **operands, bias2=Tensor("INT32", bias), scale=ones, offset=ones
    )
    np.testing.assert_array_equal(found, (bias * scale)[EXPERTS])


def test_feed_forward_with_scales_for_groups():
    x, operands, weights = whole(2, len(ROWS), 16), {}, []
    for layer, depth, columns, groups in (1, 16, 32, 2), (2, 32, 16, 4):
        w, offset = whole(3, E, depth, columns), whole(1, E, groups, columns)
        scale = 8 * powers(E, groups, columns)
        operands[f"weight{layer}"] = stored("INT4", w)
        operands[f"antiquantScale{layer}"] = Tensor("FLOAT16", scale)
        operands[f"antiquantOffset{layer}"] = Tensor("FLOAT16", offset)
        weights.append((w + offset.repeat(8, 1)) * scale.repeat(8, 1))
    found = feed_forward("FLOAT16", x=Tensor("FLOAT16", x), **operands)
    np.testing.assert_allclose(found, grouped(grouped(x, weights[0]).clip(0), weights[1]), 2**-10)


def swiglu(rows):
    with np.errstate(over="ignore"):
        return rows[:, : N // 2] / (1 + np.exp(-rows[:, : N // 2])) * rows[:, N // 2 :]


def as_tiles(operands, has_format=False):
    """The same weight, described by the shape of its tiles."""
    weight = operands["weight"]
    weight.shape, weight.layout = weight.layout["storage"], {"form": 29} if has_format else {}


@cases(
    ("", "A2", by_channel, "INT8", "BF16", {"width": 32}),
    ("WeightNZ", "A2", of_int4, "INT8", (E, 2, N), {"width": 64, "words": "INT32"}),
    ("V2", "950", by_channel, "INT8", {"transposed": True}),
    ("V2", "A2", by_channel, "INT8", "FLOAT16", {"width": 32}),
    ("WeightNzV2", "A2", of_int4, "INT4", (E, N), {"width": 64, "words": "INT32"}),
)
def test_swiglu_by_token(version, soc, make):
    (operands, rows), smooth = make(), 1
    if soc == "A2":
        as_tiles(operands, has_format="Weight" not in version)
    if soc == "950":
        operands["dequantDtype"] = 27
    if version == "WeightNzV2":
        operands["smooth"] = Tensor("FLOAT", powers(E, N // 2))
        smooth = operands["smooth"].values[EXPERTS]
    out, scales, gated = (
        Tensor("INT8", shape=(M, N // 2)),
        like("FLOAT", range(M)),
        held(swiglu(rows)) if soc == "950" else swiglu(rows) * smooth,
    )
    run(
        f"aclnnGroupedMatmulSwigluQuant{version}",
        soc,
        ["operator.unspecified"] * (operands["scale"].dtype == "FLOAT16"),
        **operands,
        numbers=ENDS,
        out=out,
        scales=scales,
    )
    steps = abs(gated).max(1) / 127
    assert_rows(scales, steps, 1e-5)
    scaled = gated / steps[:, None]
    scaled = scaled if version == "V2" else held(scaled, "FLOAT16")
    assert abs(out.values[ROWS] - scaled).max() < 0.501


def swiglu_of_a_row(version, soc, dtype, values, rules=(), **others):
    """Each gate is 32, so the 16 values are only scaled."""
    x, w = np.eye(1, 16), np.ones((1, 16, 32))
    operands = {"x": Tensor(dtype, x), "weight": stored(dtype, w, width=32 * (soc == "A2"))}
    operands |= {"scale": Tensor("FLOAT", [[32] * 16 + values]), "numbers": Tensor("INT64", [1])}
    operands |= {"token_scale": Tensor("FLOAT", [1]), "scales": like("FLOAT", [0])}
    out = Tensor(dtype, shape=(1, 16))
    run(f"aclnnGroupedMatmulSwigluQuant{version}", soc, rules, **operands, **others, out=out)
    return out.values[0]


@pytest.mark.parametrize(("version", "expected"), [("WeightNZ", 102), ("WeightNzV2", 101)])
def test_the_first_swiglu_rounds_to_float16_on_the_way(version, expected):
    assert swiglu_of_a_row(version, "A2", "INT8", [127] + [101.48] * 15)[1] == expected


def test_swiglu_gives_nan_in_fp8_for_a_row_of_zeros():
    assert np.isnan(swiglu_of_a_row("V2", "950", E4M3, [0] * 16)).all()


def test_swiglu_ignores_its_reserved_bias_on_the_a2():
    values, bias = list(range(112, 128)), Tensor("FLOAT", np.full((1, 32), 50))
    rules = ["operator.unspecified"]
    assert list(swiglu_of_a_row("WeightNzV2", "A2", "INT8", values, rules, reserved=bias)) == values


@pytest.mark.parametrize(
    ("depth", "columns", "offset", "warns"),
    [(64, 32, 0, 0), (96, 32, 0, 1), (64, 24, 0, 1), (64, 32, 8, 1)],
)
@pytest.mark.parametrize("version", ["", "V2"])
def test_swiglu_warns_of_int4_that_a_card_misreads(version, depth, columns, offset, warns):
    size = depth * columns // 8 + offset
    weight = Tensor("INT32", np.zeros(size), offset=offset, storage=[size])
    weight.shape = 1, depth, columns // 8
    operands = {"x": Tensor("INT8", whole(9, 1, depth)), "numbers": Tensor("INT64", [1])}
    operands |= {"weight": weight, "scale": stored("UINT64", powers(1, columns))}
    operands |= {"bias": Tensor("FLOAT", whole(9, 1, columns)), "token_scale": Tensor("FLOAT", [1])}
    operands |= {"out": Tensor("INT8", shape=(1, columns // 2)), "scales": like("FLOAT", [0])}
    rules = ["operator.unspecified"] * warns
    run(f"aclnnGroupedMatmulSwigluQuant{version}", "A2", rules, **operands)


@pytest.mark.parametrize("layout", [{"storage": [E * N // 2]}, {"strides": [1, E]}])
def test_swiglu_warns_of_a_smoothing_scale_that_a_card_misreads(layout):
    operands = of_int4("INT4", (E, N), words="INT32")[0]
    operands |= {"out": Tensor("INT8", shape=(M, N // 2)), "scales": like("FLOAT", range(M))}
    operands |= {"smooth": Tensor("FLOAT", powers(E, N // 2), **layout), "numbers": ENDS}
    run("aclnnGroupedMatmulSwigluQuantV2", "A2", ["operator.unspecified"], **operands)


@pytest.mark.parametrize(("first", "rows", "warns"), [(1, 7, 0), (1, 240, 1), (120, 240, 0)])
def test_swiglu_warns_if_a_core_has_two_listed_experts(first, rows, warns):
    run(
        "aclnnGroupedMatmulSwigluQuantV2",
        "A2",
        ["operator.unspecified"] * warns,
        x=stored("INT8", whole(9, rows, 64)),
        weight=[stored("INT4", whole(7, 64, 64)) for _ in range(2)],
        scale=[stored("UINT64", powers(64)) for _ in range(2)],
        bias=[Tensor("FLOAT", whole(9, 64)) for _ in range(2)],
        token_scale=Tensor("FLOAT", powers(rows)),
        numbers=Tensor("INT64", [first, rows]),
        out=Tensor("INT8", shape=(rows, 32)),
        scales=like("FLOAT", range(rows)),
    )


def assert_microscaled(name, operands, expected):
    (dtype, elements), (_, pairs) = expected
    out, scales = (
        Tensor(dtype, shape=(M, *elements.shape[1:])),
        Tensor(E8M0, shape=(M, *pairs.shape[1:])),
    )
    run(name, "950", **operands, numbers=ENDS, out=out, scales=scales)
    assert_rows(out, elements)
    assert_rows(scales, pairs)


@pytest.mark.parametrize(("version", "dtype", "width"), [("V2", E2M1, 0), ("WeightNzV2", E4M3, 32)])
def test_swiglu_in_mx(version, dtype, width):
    operands, rows = microscaled(dtype, E2M1, width=width, transposed=True)
    operands |= {"dequantMode": 2, "quantMode": 2}
    expected = mx(held(swiglu(rows)), dtype)
    assert_microscaled(f"aclnnGroupedMatmulSwigluQuant{version}", operands, expected)


@pytest.mark.parametrize("algorithm", [0, 1])
def test_gelu_in_mx(algorithm):
    operands, rows = microscaled(E5M2, E4M3, width=32)
    gelu = rows / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (rows + 0.044715 * rows**3)))
    operands |= {"activationType": "gelu_tanh", "quantMode": "", "roundMode": None}
    operands |= {"scaleAlg": algorithm}
    expected = mx(held(gelu), E4M3, limit=448 * algorithm)
    assert_microscaled("aclnnGroupedMatmulActivationQuantWeightNz", operands, expected)


@pytest.mark.parametrize(("algorithm", "expected"), [(0, 0), (1, 16)])
def test_gelu_flushes_tiny_blocks_only_by_the_first_algorithm(algorithm, expected):
    """The product is 2^-122, and GELU halves it."""
    operands = {"x": Tensor(E4M3, np.eye(1, 64)), "numbers": Tensor("INT64", [1])}
    operands |= {"weight": stored(E4M3, np.ones((1, 64, 64)), width=32), "scaleAlg": algorithm}
    operands |= {"scale": Tensor(E8M0, np.full((1, 1, 64, 2), 2.0**-122))}
    operands |= {"token_scale": Tensor(E8M0, np.ones((1, 1, 2))), "activationType": "gelu_tanh"}
    operands |= {"out": Tensor(E4M3, shape=(1, 64)), "scales": Tensor(E8M0, shape=(1, 1, 2))}
    run("aclnnGroupedMatmulActivationQuantWeightNz", "950", **operands, quantMode="", roundMode="")
    np.testing.assert_array_equal(operands["out"].values, expected)


@cases(
    ("", "A2", of_int4, "INT8", (E, 1, N), {"packed": "INT64", "words": "INT32"}),
    ("WeightNz", "A2", of_int4, "INT8", (E, 1, N), {"packed": "INT64", "width": 64}),
    (
        "V2",
        "A2",
        of_int4,
        "INT8",
        (E, 1, N),
        {"packed": "INT64", "has_offset": True, "words": "INT32"},
    ),
    ("V3", "950", microscaled, E2M1, E2M1, {"transposed": True}),
    ("WeightNz", "A2", by_channel, "INT8", {"width": 32, "bias": "BF16"}),
    ("WeightNzV2", "950", by_channel, "HIFLOAT8", {"width": 32, "shape": (E, 1, N)}),
    ("WeightNzV2", "950", microscaled, E4M3, E2M1, {"width": 32, "transposed": True}),
)
def test_finalize_routing(version, soc, make):
    (operands, rows), tokens, logits = make(), [3, 0, 3, 1, 1, 0, 99], whole(4, M)
    if operands["scale"].dtype == E8M0:  # described as they lie, for transposeX2
        for each in operands["weight"], operands["scale"]:
            each.shape = (E, each.shape[2], each.shape[1], *each.shape[3:])
            each.layout["strides"], operands["is_transposed"] = None, True
    shared, expected, out = whole(9, 2, N), np.zeros((4, N)), Tensor("FLOAT", shape=(4, N))
    expected[1:3] = shared / 2
    np.add.at(expected, tokens[:-1], rows * logits[ROWS, None])
    operands |= {"tokens": Tensor("INT64", tokens), "logits": Tensor("FLOAT", logits)}
    operands |= {"shared": Tensor("BF16", shared), "sharedInputWeight": 0.5, "first_shared": 1}
    run(f"aclnnGroupedMatmulFinalizeRouting{version}", soc, **operands, numbers=ENDS, out=out)
    np.testing.assert_allclose(out.values, expected, 1e-5, 1e-4)


@pytest.mark.parametrize("shows_scale_as_it_lies", [False, True])
def test_fp8_by_fp4_drops_the_rows_of_negative_tokens(shows_scale_as_it_lies):
    operands, rows = microscaled(E4M3, E2M1, width=32, transposed=True)
    if shows_scale_as_it_lies:
        operands["scale"].shape, operands["scale"].layout = (E, N, 4, 2), {}
    operands |= {"tokens": Tensor("INT64", [-1, 1, -9, 0, -1, -1, 0]), "numbers": ENDS}
    operands |= {"logits": Tensor("FLOAT", np.ones(M)), "out": Tensor("FLOAT", shape=(2, N))}
    run("aclnnGroupedMatmulFinalizeRoutingWeightNzV2", "950", **operands)
    np.testing.assert_array_equal(operands["out"].values, rows[[3, 1]])


def test_finalize_routing_warns_of_words_at_an_offset():
    operands = of_int4("INT8", (E, 1, N), packed="INT64", words="INT32")[0]
    weight = operands["weight"]
    weight.data = np.pad(weight.data, (32, 0))
    weight.layout |= {"offset": 8, "storage": [weight.data.size // 4]}
    operands |= {"tokens": Tensor("INT64", [0] * M), "logits": Tensor("FLOAT", np.ones(M))}
    operands |= {"numbers": ENDS, "out": Tensor("FLOAT", shape=(1, N))}
    run("aclnnGroupedMatmulFinalizeRouting", "A2", ["operator.unspecified"], **operands)


@pytest.mark.parametrize(("dtype", "is_empty", "step"), [("INT64", False, 1), ("FLOAT", True, 2)])
def test_doubtful_dynamic_quantization_gets_a_warning(dtype, is_empty, step):
    """Each x becomes 127, with a scale of 2 that a packed weightScale leaves out."""
    operands = {"x": Tensor("FLOAT16", np.full((1, 32), 254)), "numbers": Tensor("INT64", [1])}
    operands |= {"weight": Tensor("INT8", [np.eye(32)]), "scale": stored(dtype, np.ones((1, 32)))}
    operands |= {"x_scale": Tensor("FLOAT", [])} if is_empty else {}
    operands |= {"xQuantMode": "pertoken", "transposeWeight": True}
    out = Tensor("FLOAT16", shape=(1, 32))
    run("aclnnQuantGroupedMatmulDequant", "310P", ["operator.unspecified"], **operands, out=out)
    np.testing.assert_array_equal(out.values, 127 * step)


def test_a_packed_weight_scale_has_that_of_x():
    """k is no multiple of a tile's width, so the tiles have padding, which is not read."""
    x, w, scale = whole(60, M, 48), whole(9, E, N, 64), powers(E, N)
    operands = {"x": Tensor("FLOAT16", x), "weight": stored("INT8", w, width=32), "numbers": ENDS}
    operands |= {"scale": stored("INT64", scale / 2), "x_scale": Tensor("FLOAT16", [0.5])}
    as_tiles(operands)
    operands |= {"xQuantMode": "pertensor", "transposeWeight": True}
    out = Tensor("FLOAT16", shape=(M, N))
    run("aclnnQuantGroupedMatmulDequantWeightNZ", "310P", **operands, out=out)
    assert_rows(out, grouped(x, w[..., :48].mT * scale[:, None]), 2**-10)


def test_unsorted_experts_get_a_warning():
    operands = {"sortedExperts": Tensor("INT32", [1, 0]), "out": like("INT32", [0, 0])}
    run("aclnnMoeComputeExpertTokens", "A2", ["operator.unspecified"], **operands, numExperts=2)
