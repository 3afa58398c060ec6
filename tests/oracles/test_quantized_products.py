"""Quantised products, against NumPy's products of integers and of doubles."""

import ctypes

import numpy as np
import pytest
import torch
from support.library import Acl, int64s
from support.low_bits import (
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    HIF8,
    Tensor,
    call,
    decoded,
    held,
    like,
    mx,
    nearest,
    normal,
)
from support.quantized import (
    F16,
    F32,
    INT4,
    INT8,
    WORDS,
    as_words,
    assert_close,
    assert_nearest,
    output,
    packed,
    positive,
    tiled,
    transposed,
    whole,
)

BF16, INT32 = "BF16", "INT32"
UNSPECIFIED = ["operator.unspecified"]
_TENSORS = "x1Scale", "x2Scale", "yScale", "x1Offset", "x2Offset", "yOffset", "bias"


def matmul(x1, x2, out, *, swaps=(False, False), group=0, soc="A2", rules=(), **tensors):
    name = "aclnnQuantMatmulWeightNz" if "form" in x2.layout else "aclnnQuantMatmulV5"
    call(name, x1, x2, *map(tensors.get, _TENSORS), *swaps, group, out, soc=soc, rules=rules)


def test_sums_are_exact_beyond_the_precision_of_float32():
    x1, x2, bias = whole(3, 5000) | 121, whole(5000, 130) | 121, whole(130)
    x1[0], x2[:, 0] = 127, 127
    out = like(INT32, x1 @ x2)
    scale = Tensor(F32, [3])
    matmul(Tensor(INT8, x1), Tensor(INT8, x2), out, x2Scale=scale, bias=Tensor(INT32, bias))
    np.testing.assert_array_equal(out.values, x1 @ x2 + bias)


LAYOUTS = {
    "plain": (INT8, False, lambda w: Tensor(INT8, w)),
    "flag": (INT8, True, lambda w: Tensor(INT8, w.T)),
    "view": (INT8, False, lambda w: transposed(Tensor(INT8, w.T))),
    "flag and view": (INT8, True, lambda w: transposed(Tensor(INT8, w))),
    "tiles": (INT8, False, lambda w: tiled(INT8, w, 32)),
    "tiles and flag": (INT8, True, lambda w: tiled(INT8, w.T, 32)),
    "view of tiles": (INT8, False, lambda w: transposed(tiled(INT8, w.T, 32))),
    "nibbles": (INT4, False, lambda w: Tensor(INT4, w)),
    "words and flag": (WORDS, True, lambda w: as_words(Tensor(INT4, w.T))),
    "view of words": (WORDS, False, lambda w: transposed(as_words(Tensor(INT4, w.T)))),
    "tiles of nibbles": (INT4, True, lambda w: tiled(INT4, w.T, 64)),
    "tiles of words": (WORDS, False, lambda w: as_words(tiled(INT4, w, 64))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    dtype, swaps, stored = LAYOUTS[layout]
    x1, x2 = (whole(*shape, dtype=dtype) for shape in ((2, 3, 72), (72, 40)))
    rows, columns, out = positive(3), positive(40, about=0.01), like(F16, x1 @ x2)
    left = as_words(Tensor(INT4, x1)) if dtype == WORDS else Tensor(dtype, x1)
    scales = {"x1Scale": Tensor(F32, rows), "x2Scale": Tensor(F32, columns)}
    rules = UNSPECIFIED * (dtype != INT8)  # A2 has no kernel for such a batch
    matmul(left, stored(x2), out, swaps=(False, swaps), rules=rules, **scales)
    assert_close(out, x1 @ x2 * np.outer(rows, columns))


@pytest.mark.parametrize("kind", [INT32, F32, BF16])
def test_where_the_bias_goes(kind):
    x1, x2, bias = whole(2, 3, 8), whole(2, 8, 5), whole(2, 1, 5)
    rows, columns, out = positive(3), positive(5, dtype=BF16, about=0.01), like(BF16, x1 @ x2)
    given = Tensor(INT8, x1.mT), Tensor(INT8, x2), Tensor(BF16, columns), None, Tensor(F32, rows)
    call("aclnnQuantMatmulV4", *given, Tensor(kind, bias), True, False, out, soc="A2")
    scales = np.outer(rows, columns)
    assert_close(out, (x1 @ x2 + bias) * scales if kind == INT32 else x1 @ x2 * scales + bias)


@pytest.mark.parametrize(
    ("shape", "rules"), [((1, 1), []), ((5, 1), []), ((1, 5), ["operator.unspecified"])]
)
def test_the_a2_counts_only_the_rows_of_a_matrix_of_scales(shape, rules):
    x1, x2, scales = whole(3, 8), whole(8, 5), positive(*shape, about=0.01)
    given, out = (Tensor(INT8, x1), Tensor(INT8, x2), Tensor(F32, scales)), like(BF16, x1 @ x2)
    call("aclnnQuantMatmulV3", *given, None, None, False, False, out, soc="A2", rules=rules)
    assert_close(out, x1 @ x2 * scales[:, 0])


@pytest.mark.parametrize("dtype", [F16, INT8])
def test_packed_scales(dtype):
    x1, x2, bias, offsets = whole(3, 8), whole(8, 5), whole(5), whole(5) * (dtype == INT8)
    scales, out = positive(5, dtype=F16, about=0.005), like(dtype, x1 @ x2)
    given = Tensor(INT8, x1), Tensor(INT8, x2), packed(scales, offsets)
    offset = Tensor(F32, offsets) if dtype == INT8 else None
    call("aclnnQuantMatmulV3", *given, offset, Tensor(INT32, bias), False, False, out, soc="310P")
    (assert_close if dtype == F16 else assert_nearest)(out, (x1 @ x2 + bias) * scales + offsets)


@pytest.mark.parametrize("soc", ["A2", "310P", "950"])
@pytest.mark.parametrize(
    ("left", "right", "is_mispaired"),
    [((2, 1), (2, 3), True), ((2, 3), (2, 1), True), ((1, 3), (2, 3), False), ((2, 3), (), False)],
)
def test_only_the_950_broadcasts_inner_axes_of_a_batch(left, right, is_mispaired, soc):
    x1, x2, scales = whole(*left, 3, 8), whole(*right, 8, 5), positive(5, dtype=F16, about=0.005)
    out, rules = like(F16, x1 @ x2), UNSPECIFIED * (is_mispaired and soc != "950")
    rules += UNSPECIFIED * (soc == "310P")  # where V5 wants x2 in tiles
    matmul(Tensor(INT8, x1), Tensor(INT8, x2), out, x2Scale=packed(scales), soc=soc, rules=rules)
    assert_close(out, x1 @ x2 * scales)


@pytest.mark.parametrize(
    ("version", "rows", "count", "dtype", "is_faulty"),
    [
        ("V3", (1024,), 5, F16, False),
        ("V5", (1023,), 1, INT8, False),
        ("V5", (1024,), 5, F16, True),
        ("V3", (1, 1024), 5, F16, True),
        ("V3", (1024,), 1, F16, True),
        ("V3", (1024,), 5, INT8, True),
    ],
)
def test_many_rows_with_a_bias_on_the_310p(version, rows, count, dtype, is_faulty):
    x1, x2, bias, scales = whole(*rows, 8), whole(8, 5), whole(5), np.full(count, 2.0**-10)
    operands, out = (Tensor(INT8, x1), Tensor(INT8, x2)), like(dtype, x1 @ x2)
    scale, addend = packed(scales), Tensor(INT32, bias)
    options = {"soc": "310P", "rules": UNSPECIFIED * is_faulty}
    if version == "V5":
        tensors = map({"x2Scale": scale, "bias": addend}.get, _TENSORS)
        given = operands[0], tiled(INT8, x2.T, 32), *tensors
        call("aclnnQuantMatmulV5", *given, False, True, 0, out, **options)
    else:
        call("aclnnQuantMatmulV3", *operands, scale, None, addend, False, False, out, **options)
    (assert_close if dtype == F16 else assert_nearest)(out, (x1 @ x2 + bias) * scales)


@pytest.mark.parametrize("offset", [3, 4])
def test_a_weight_only_product_applies_just_the_packed_offset(offset):
    given = Tensor(F16, [[2]]), Tensor(INT8, [[5]]), Tensor(F16, [1]), None
    quantizing, out = (packed([1.0], np.array([3])), Tensor(F32, [offset])), output(INT8, 1, 1)
    options = {"soc": "A2", "rules": UNSPECIFIED * (offset != 3)}
    call("aclnnWeightQuantBatchMatmulV2", *given, *quantizing, None, 0, out, **options)
    assert out.values.item() == 2 * 5 + 3


@pytest.mark.parametrize(
    ("storage", "is_view", "is_faulty"),
    [([16], True, True), ([16], False, False), ([8, 1], True, False), ([1, 8], True, True)],
)
def test_a_slice_of_scales_beside_a_transposed_weight(storage, is_view, is_faulty):
    x, weight, scales = whole(2, 32), whole(32, 8), positive(16, dtype=F16, about=0.01)
    stored = transposed(Tensor(INT8, weight.T)) if is_view else Tensor(INT8, weight)
    given = Tensor(F16, x), stored, Tensor(F16, scales, shape=(8,), storage=storage)
    out, rules = output(F16, 2, 8), UNSPECIFIED * is_faulty
    call("aclnnWeightQuantBatchMatmulV2", *given, None, None, None, None, 0, out, rules=rules)
    assert_close(out, x @ weight * scales[:8])


def test_a_packed_scale_of_a_weight_keeps_19_bits():
    x, weight, out = np.eye(1, 64), transposed(Tensor(INT8, np.ones((64, 64)))), output(F16, 1, 64)
    given = Tensor(F16, x), weight, packed([1 + 3 * 2.0**-12] * 64), *[None] * 4
    call("aclnnWeightQuantBatchMatmulV2", *given, 0, out, soc="A2")
    assert (out.values == 1).all()


def test_an_offset_beside_scales_for_tokens_has_no_effect():
    x1, x2, rows, columns = whole(3, 8), whole(8, 5), positive(3), positive(5, about=0.01)
    given = Tensor(INT8, x1), Tensor(INT8, x2), Tensor(F32, rows), Tensor(F32, columns), None, None
    others, out = (Tensor(F32, whole(5)), None, None, False, False, 0), like(F16, x1 @ x2)
    call("aclnnQuantMatmulV5", *given, *others, out, soc="A2", rules=["operator.unspecified"])
    assert_close(out, x1 @ x2 * np.outer(rows, columns))


def test_an_offset_that_was_not_packed_is_reported(acl):
    given = Tensor(INT8, [[1]]), Tensor(INT8, [[1]]), packed([1.0]), Tensor(F32, [4])
    *tensors, out = (each.place(acl) for each in (*given, output(INT8, 1, 1)))
    assert acl.run("aclnnQuantMatmulV3", *tensors, None, False, False, out) == 0
    assert acl.rules == ["operator.unspecified"]


@pytest.mark.parametrize(("left", "right"), [(E4M3, E5M2), (HIF8, HIF8)])
@pytest.mark.parametrize("is_static", [False, True])
def test_float8(left, right, is_static):
    x1, x2 = whole(3, 40, dtype=INT4) / 4, whole(40, 5, dtype=INT4) * 2
    scales, bias, out = positive(5, dtype=F16), normal(5), like(F32, x1 @ x2)
    given = {"x1Scale": Tensor(F32, [3]), "x2Scale": Tensor(F32, scales)}
    given = {"x2Scale": packed(scales)} if is_static else given
    matmul(Tensor(left, x1), Tensor(right, x2), out, bias=Tensor(F32, bias), soc="950", **given)
    assert_close(out, (x1 @ x2 + bias) * scales if is_static else x1 @ x2 * scales * 3 + bias)


@pytest.mark.parametrize("mode", ["packed", "both for the tensor", "with a bias"])
def test_the_cube_keeps_ten_fraction_bits_of_a_scale(mode):
    scale, out = 1 + 2**-10 + 2**-11, output(F32, 1, 1)
    given = {"x1Scale": Tensor(F32, [2]), "x2Scale": Tensor(F32, [scale / 2])}
    if mode == "packed":
        given = {"x2Scale": packed([scale])}
    bias = Tensor(F32, [0]) if mode == "with a bias" else None
    matmul(Tensor(E4M3, [[1]]), Tensor(E4M3, [[1]]), out, bias=bias, soc="950", **given)
    assert out.values == (scale if bias else 1 + 2**-10)


@pytest.mark.parametrize(
    ("soc", "count", "kind", "is_cut"),
    [
        ("950", 1, None, True),
        ("950", 1, INT32, True),
        ("950", 1, F32, False),
        ("950", 2, None, False),
        ("A2", 1, None, False),
    ],
)
def test_the_950_cuts_a_single_scale_of_int8_off(soc, count, kind, is_cut):
    scale, out = Tensor(F32, [1 + 2**-8 + 2**-12] * count), output(BF16, 1, 2)
    bias = kind and Tensor(kind, [0, 0])
    matmul(Tensor(INT8, [[1]]), Tensor(INT8, [[1, 1]]), out, x2Scale=scale, bias=bias, soc=soc)
    assert (out.values == (1 if is_cut else 1 + 2**-7)).all()  # the cut leaves a tie


@pytest.mark.parametrize(
    ("value", "scale", "offset", "expected"),
    [(1, 100.5 + 2**-6, 0, 100), (100, 4, -200, 255 - 200), (-100, 4, 200, -256 + 200)],
)
def test_int8_results_come_from_19_bits_of_scale_and_9_of_product(value, scale, offset, expected):
    scales, out = packed([scale], np.array([offset])), output(INT8, 1, 1)
    matmul(Tensor(INT8, [[value]]), Tensor(INT8, [[1]]), out, x2Scale=scales)
    assert out.values == expected


def test_one_pair_of_mx_scales_for_each_channel_may_lie_either_way():
    x1, x2, out = mx(normal(3, 64), E4M3), mx(normal(8, 64, spread=3), E4M3), output(BF16, 3, 8)
    scales = {"x1Scale": Tensor(*x1[1]), "x2Scale": Tensor(E8M0, x2[1][1].swapaxes(0, 1))}
    matmul(Tensor(*x1[0]), Tensor(*x2[0]), out, swaps=(False, True), soc="950", **scales)
    assert_close(out, decoded(*x1) @ decoded(*x2).T)


def test_the_fourth_version_takes_mx_scales():
    x1, x2, out = mx(normal(3, 128), E4M3), mx(normal(8, 128), E4M3), output(BF16, 3, 8)
    given = Tensor(*x1[0]), Tensor(*x2[0]), Tensor(*x2[1]), None, Tensor(*x1[1]), None
    call("aclnnQuantMatmulV4", *given, False, True, out)
    assert_close(out, decoded(*x1) @ decoded(*x2).T)


def test_the_310p_takes_both_operands_in_tiles_and_a_row_of_scales():
    x1, x2, rows, columns = whole(3, 40), whole(40, 5), positive(3), positive(1, 5, about=0.01)
    out, scales = (
        like(F16, x1 @ x2),
        {"x1Scale": Tensor(F32, rows), "x2Scale": Tensor(F32, columns)},
    )
    matmul(
        tiled(INT8, x1, 32), tiled(INT8, x2.T, 32), out, swaps=(False, True), soc="310P", **scales
    )
    assert_close(out, x1 @ x2 * np.outer(rows, columns))


@pytest.mark.parametrize(("dtype", "rows", "swaps"), [(INT8, 1, True), (E4M3, 128, False)])
def test_scales_for_blocks(dtype, rows, swaps):
    x1, x2 = whole(130, 200, dtype=INT4), whole(200, 140, dtype=INT4)
    left, right, out = positive(-(-130 // rows), 2), positive(2, 2), like(BF16, x1 @ x2)
    stored = np.transpose if swaps else np.asarray
    scales = {"x1Scale": Tensor(F32, left), "x2Scale": Tensor(F32, stored(right))}
    settings = {"swaps": (False, swaps), "group": rows << 32 | 128 << 16 | 128, "soc": "950"}
    matmul(Tensor(dtype, x1), Tensor(dtype, stored(x2)), out, **settings, **scales)
    x1 = x1 * np.kron(left, np.ones((rows, 128)))[:130, :200]
    assert_close(out, x1 @ (x2 * np.kron(right, np.ones((128, 128)))[:200, :140]))


@pytest.mark.parametrize("dtype", [INT8, E4M3])
def test_the_950_loses_the_inferred_sizes_of_int8_blocks(dtype):
    x1, x2, out = np.ones((1, 128)), np.ones((128, 128)), output(BF16, 1, 128)
    scales = {"x1Scale": Tensor(F32, [[2]]), "x2Scale": Tensor(F32, [[3]])}
    rules = UNSPECIFIED * (dtype == INT8)
    matmul(Tensor(dtype, x1), Tensor(dtype, x2), out, soc="950", rules=rules, **scales)
    assert_close(out, x1 @ x2 * 6)


@pytest.mark.parametrize(
    ("left", "right", "stored", "swaps"),
    [
        *((E4M3, E5M2, lambda w: Tensor(E5M2, w), swaps) for swaps in (True, False)),
        *((E2M1, E2M1, lambda w: tiled(E2M1, w, 64), swaps) for swaps in (True, False)),
        (E4M3, E2M1, lambda w: as_words(tiled(E2M1, w, 32), F32), True),
    ],
)
def test_mx(left, right, stored, swaps):
    x1, x2 = mx(normal(3, 96, spread=2), left), mx(normal(24, 96, spread=2), right)
    weight, pairs = (x2[0][1], x2[1][1]) if swaps else (x2[0][1].T, x2[1][1].swapaxes(0, 1))
    out, scales = output(BF16, 3, 24), {"x1Scale": Tensor(*x1[1]), "x2Scale": Tensor(E8M0, pairs)}
    matmul(Tensor(*x1[0]), stored(weight), out, swaps=(False, swaps), group=32, soc="950", **scales)
    assert_close(out, decoded(*x1) @ decoded(*x2).T)


def test_fp4_weight_in_groups():
    x1, x2 = normal(3, 64, dtype=E4M3), nearest(normal(8, 64) * 3, E2M1)
    groups, columns, out = positive(8, 2, dtype=F16), positive(1, 8, dtype=F16), output(F16, 3, 8)
    scales = {"x2Scale": Tensor(F16, groups), "yScale": packed(columns)}
    matmul(
        Tensor(E4M3, x1), Tensor(E2M1, x2), out, swaps=(False, True), group=32, soc="950", **scales
    )
    weight = torch.tensor(x2 * groups.repeat(32, 1)).half().to(torch.float8_e4m3fn)
    assert_close(out, x1 @ weight.double().numpy().T * columns)


@pytest.mark.parametrize("is_float", [False, True])
def test_a_packed_scale_beside_a_weight_of_four_bits_keeps_19_bits(is_float):
    x1, x2, out = np.eye(1, 64), np.ones((8, 64)), output(F16, 1, 8)
    scales = np.full((1, 8), 1 + 3 * 2.0**-12)
    if is_float:
        given = {"x2Scale": Tensor(F16, np.ones((8, 2))), "yScale": packed(scales), "group": 32}
        matmul(Tensor(E4M3, x1), Tensor(E2M1, x2), out, swaps=(False, True), soc="950", **given)
    else:
        given = {"x1Scale": Tensor(F32, [1]), "yOffset": Tensor(F32, [0] * 8)}
        operands = Tensor(INT8, x1 + 8), as_words(Tensor(INT4, x2.T))
        matmul(*operands, out, x2Scale=packed(scales[0]), **given)
    assert (out.values == 1).all()


@pytest.mark.parametrize("shape", [(2, 8), (8,)])
def test_int8_by_int4(shape):
    x1, x2, rows = whole(3, 512), whole(512, 8, dtype=INT4), positive(3, 1)
    groups, out = positive(*shape, dtype=F16, about=0.01), output(F16, 3, 8)
    in_groups = len(shape) > 1
    weight = x2 * (groups.repeat(256, 0) if in_groups else groups)
    given = {
        "x1Scale": Tensor(F32, rows if in_groups else rows[:, 0]),
        "yOffset": Tensor(F32, 8 * weight.sum(0)),
    }
    matmul(
        Tensor(INT8, x1),
        as_words(Tensor(INT4, x2)),
        out,
        x2Scale=packed(groups),
        group=256 * in_groups,
        **given,
    )
    assert_close(out, x1 @ weight * rows)


def test_int4_with_offsets_in_groups():
    x1, x2, rows = whole(3, 1024, dtype=INT4), whole(1024, 256, dtype=INT4), positive(3, 1)
    groups, zeros, out = positive(4, 256), normal(4, 256, dtype=F16), output(BF16, 3, 256)
    given = {
        "x1Scale": Tensor(F32, rows),
        "x2Scale": Tensor(F32, groups),
        "x2Offset": Tensor(F16, zeros),
    }
    matmul(Tensor(INT4, x1), Tensor(INT4, x2.T), out, swaps=(False, True), group=256, **given)
    assert_close(out, x1 @ ((x2 - zeros.repeat(256, 0)) * groups.repeat(256, 0)) * rows)


@pytest.mark.parametrize(
    ("version", "kind", "approximate"), [("", "erf", "none"), ("WeightNz", "tanh", "tanh")]
)
def test_with_gelu(version, kind, approximate):
    x1, x2, bias, rows = whole(9, 8), whole(8, 40), whole(40), positive(9)
    out, weight = like(F16, x1 @ x2), tiled(INT8, x2, 32) if version else Tensor(INT8, x2)
    given = Tensor(INT8, x1), weight, Tensor(F32, rows), Tensor(F32, [2**-13]), *[None] * 4
    name = "aclnnFusedQuantMatmul" + version
    call(name, *given, Tensor(INT32, bias), None, "gelu_" + kind, 0, out, soc="A2")
    values = torch.tensor((x1 @ x2 + bias) * rows[:, None] * 2**-13)
    assert_close(out, torch.nn.functional.gelu(values, approximate=approximate).numpy())


def fused(version, x1, x2, out, bias=None, rules=()):
    scales = Tensor(F32, np.ones(out.shape[-2])), Tensor(F32, [1])
    others = *[None] * 4, bias, None, "gelu_erf", 0
    call("aclnnFusedQuantMatmul" + version, x1, x2, *scales, *others, out, soc="A2", rules=rules)


@pytest.mark.parametrize(
    ("version", "left", "right", "is_faulty"),
    [
        ("", (2, 1), (2, 3, 8, 5), True),
        ("", (3,), (2, 3, 8, 5), False),
        ("WeightNz", (2,), (2, 16, 40), True),
        ("WeightNz", (2,), (2, 16, 32), False),
        ("WeightNz", (2,), (1, 16, 40), False),
    ],
)
def test_batches_that_the_fused_kernel_misreads(version, left, right, is_faulty):
    x1, x2 = whole(*left, 3, right[-2], dtype=INT4), whole(*right, dtype=INT4)
    out, weight = like(F16, x1 @ x2), tiled(INT8, x2, 32) if version else Tensor(INT8, x2)
    fused(version, Tensor(INT8, x1), weight, out, rules=UNSPECIFIED * is_faulty)
    assert_close(out, torch.nn.functional.gelu(torch.tensor(x1 @ x2).double()).numpy())


def test_the_exact_gelu_of_minus_infinity_is_zero():
    out = output(F16, 1, 1)
    fused("", Tensor(INT8, [[1]]), Tensor(INT8, [[1]]), out, Tensor(F32, [-np.inf]))
    assert out.values == 0


@pytest.mark.parametrize(("terms", "expected"), [([256, 1, 1], 256), ([257, -256], 0), ([], 0)])
def test_the_sum_of_a_batch_is_kept_in_bf16(terms, expected):
    ones, out = np.ones((len(terms), 1, 1), int), output(BF16, 1, 1)
    scales = Tensor(F32, np.reshape(terms, (-1, 1))), Tensor(BF16, [1])
    given = Tensor(INT8, ones), tiled(INT8, ones, 32), *scales, *[None] * 5
    call("aclnnQuantMatmulReduceSumWeightNz", *given, False, False, 0, (0,), False, out, soc="A2")
    assert out.values == expected


def test_sum_of_a_batch():
    x1, x2, rows, columns = (
        whole(2, 3, 20),
        whole(2, 20, 40),
        positive(2, 3),
        positive(40, dtype=BF16),
    )
    out = output(BF16, 3, 40)
    given = Tensor(INT8, x1), tiled(INT8, x2, 32), Tensor(F32, rows), Tensor(BF16, columns)
    settings = *[None] * 5, False, False, 0, (0,), False
    call("aclnnQuantMatmulReduceSumWeightNz", *given, *settings, out, soc="A2")
    terms = torch.tensor(np.einsum("bmk,bkn,bm,n->bmn", x1, x2, rows, columns)).bfloat16()
    assert_close(out, (terms[0] + terms[1]).double().numpy())
    acl = Acl(soc="A2")
    dims = acl.aclCreateIntArray(int64s([1]), 1)
    arguments = *(each.place(acl) for each in given), *settings[:-2], dims, False, out.place(acl)
    assert acl.run("aclnnQuantMatmulReduceSumWeightNz", *arguments) == 0
    assert acl.rules == ["operator.unspecified"]


def test_the_first_two_versions():
    x1, x2, bias, scales = (
        whole(2, 3, 8),
        whole(2, 8, 5),
        whole(5),
        positive(16, dtype=F16, about=0.1),
    )
    out, addend = like(F16, x1 @ x2), Tensor(INT32, bias)
    call("aclnnQuantMatmul", Tensor(INT8, x1), Tensor(INT8, x2), addend, 0.25, out, soc="A2")
    assert_close(out, (x1 @ x2 + bias) / 4)
    given, last = (Tensor(INT8, [[1]]), Tensor(INT8, [[1]]), Tensor(INT32, [0])), output(F16, 1, 1)
    call("aclnnQuantMatmul", *given, 1 + 0.9 * 2**-10, last, soc="A2")
    assert last.values == 1  # the scale is cut off after ten bits
    given = Tensor(INT8, x1.mT), Tensor(INT8, x2.mT), addend, packed(scales)
    call("aclnnQuantMatmulV2", *given, True, True, out, soc="A2")
    assert_close(out, (x1 @ x2 + bias) * scales[:5])


def test_the_second_version_does_not_heed_the_strides_of_its_scales():
    scales, out = packed([2.0, 0] * 16), output(F16, 1, 2)
    scales.shape, scales.layout = (16,), {"strides": (2,), "storage": (32,)}
    given = Tensor(INT8, [[3]]), Tensor(INT8, [[1, 1]]), None, scales, False, False
    call("aclnnQuantMatmulV2", *given, out, soc="A2", rules=UNSPECIFIED)
    assert (out.values == 6).all()


def test_float16_to_int8():
    x1, x2, bias, scales, offsets = (
        normal(3, 8),
        normal(8, 5),
        normal(5),
        positive(16, dtype=F16, about=9),
        whole(16),
    )
    out = like(INT8, x1 @ x2)
    given = Tensor(F16, x1), Tensor(F16, x2.T), packed(scales, offsets), Tensor(F16, bias)
    call("aclnnBatchMatmulQuant", *given, False, True, out, soc="A2")
    assert_nearest(out, (x1 @ x2 + bias) * scales[:5] + offsets[:5])
    given = given[0], transposed(given[1]), *given[2:]
    call(
        "aclnnBatchMatmulQuant", *given, False, False, out, soc="A2", rules=["operator.unspecified"]
    )
    assert_nearest(out, (x1 @ x2 + bias) * scales[:5] + offsets[:5])


@pytest.mark.parametrize("mode", ["dynamic", "pertoken", "pertensor"])
def test_quantize_multiply_and_restore(mode):
    steps = np.array([0.25] if mode == "pertensor" else [0.25, 0.5, 2])
    x1, x2, scales = whole(3, 64).clip(-126, 126), whole(64, 32), positive(32, about=0.01)
    x1[:, 0] = 127
    x = Tensor(F16, (x1 - 0.25 * (x1 < 127)) * steps[:, None] * 2)
    factors = Tensor(F32, scales), None, None if mode == "dynamic" else Tensor(F32, steps)
    if mode == "pertensor":
        factors = Tensor("INT64", packed(scales * steps).values), None, Tensor(F16, steps)
    out, settings = (
        output(F16, 3, 32),
        (Tensor(F16, [0.5] * 64), mode.replace("dynamic", "pertoken"), True),
    )
    weight = tiled(INT8, x2.T, 32)
    weight.shape = weight.layout["storage"]
    call("aclnnQuantMatmulDequant", x, weight, *factors, None, *settings, out, soc="310P")
    assert_close(out, x1 @ x2 * np.outer(steps, scales))


@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
@pytest.mark.parametrize("rows", [64, 65])
def test_the_first_weight_only_product(rows, batch):
    x1, x2, bias = normal(*batch, rows, 8), whole(*batch, 8, 5), normal(5)
    out = output(F16, *batch, rows, 5)
    zeros, scales, added, factors = whole(5), positive(5), normal(5), positive(5, dtype=F16)
    few = Tensor(INT8, np.eye(32)), Tensor(INT32, zeros), packed(scales)
    given = Tensor(F16, x1), Tensor(INT8, x2), *few, Tensor(F16, added), Tensor(F16, factors)
    call(
        "aclnnWeightQuantBatchMatmul",
        *given,
        Tensor(F32, bias),
        False,
        False,
        0.5,
        3.0,
        out,
        soc="A2",
    )
    weight = (x2 + zeros) * scales if rows == 64 else ((x2 + 3) * 0.5 + added) * factors
    assert_close(out, x1 @ weight + bias)


def test_the_first_weight_only_product_broadcasts_over_the_weight_as_given():
    x1, x2, out = normal(65, 8, dtype=F16), whole(5, 8), output(F16, 65, 5)
    added, factors = normal(5, 8, dtype=F16), positive(1, 8, dtype=F16)
    given = Tensor(F16, x1), Tensor(INT8, x2), *[None] * 3, Tensor(F16, added), Tensor(F16, factors)
    call("aclnnWeightQuantBatchMatmul", *given, None, False, True, 1.0, 0.0, out, soc="A2")
    assert_close(out, x1 @ ((x2 + added) * factors).T)


@pytest.mark.parametrize(
    ("version", "soc", "stored", "kind"),
    [
        ("V3", "A2", lambda w: as_words(tiled(INT4, w, 64)), F16),
        ("V2", "950", lambda w: as_words(Tensor(E2M1, w), F32), E8M0),
        ("Nz", "950", lambda w: tiled(INT4, w, 16), F16),
        ("Nz", "950", lambda w: as_words(tiled(E2M1, w, 16), F32), F16),
    ],
)
def test_weights_of_four_bits(version, soc, stored, kind):
    group, n = (64, 128) if soc == "A2" else (32, 72)
    x, weight = normal(3, 3 * group), whole(3 * group, n, dtype=INT4).clip(-4, 4)
    scales, out = held(positive(3, n), kind), output(F16, 3, n)
    settings = (group, 1) if version == "V3" else (group,)
    given = Tensor(F16, x), stored(weight), Tensor(kind, scales), *[None] * 4
    call("aclnnWeightQuantBatchMatmul" + version, *given, *settings, out, soc=soc)
    assert_close(out, x @ (weight * scales.repeat(group, 0)))


@pytest.mark.parametrize(
    ("soc", "source", "stored"),
    [
        ("A2", INT32, lambda w: Tensor(INT4, w)),
        ("A2", INT32, lambda w: as_words(tiled(INT4, w, 64))),
        ("950", INT32, lambda w: tiled(INT4, w, 32)),
        ("950", F32, lambda w: as_words(tiled(E2M1, w, 16), F32)),
    ],
)
def test_phase_one_packs_the_weight(soc, source, stored):
    acl, weight = Acl(soc=soc), whole(2, 20, 72, dtype=INT4).clip(-4, 4)
    out, size, executor = stored(weight * 0 + 1), ctypes.c_uint64(), ctypes.c_void_p()
    given = (
        Tensor(source, weight).place(acl),
        out.place(acl),
        ctypes.byref(size),
        ctypes.byref(executor),
    )
    acl.ok("aclnnConvertWeightToINT4PackGetWorkspaceSize", *given)
    out.fetch(acl)
    np.testing.assert_array_equal(out.data, stored(weight).data)
    acl.ok("aclnnConvertWeightToINT4Pack", None, size.value, executor, None)
    # A card misplaces all but the first of these padded matrices.
    assert acl.rules == ["operator.unspecified"] * ("form" in out.layout)


@pytest.mark.parametrize(("source", "target"), [(0, 0), (1, 0), (0, 1)])
def test_packing_a_slice(source, target):
    rows = [[1] * 8, [2] * 8]
    weight = Tensor("INT32", rows, shape=(1, 8), offset=8 * source, storage=[16])
    out = Tensor("INT32", [0, 0], shape=(1, 1), offset=target, storage=[2])
    call("aclnnConvertWeightToINT4Pack", weight, out, rules=UNSPECIFIED * (source + target))
    assert out.data.view(np.int32)[target] == 0x11111111 * (1 + source)


def test_packing_cuts_floats_off(acl):
    weight = np.array([[0.75, 1.25, 2.9, 7, 8, -0.6, -3.5, 0.3]], np.float32)
    (source, _), (out, address) = acl.tensor(weight), acl.tensor(np.zeros((1, 1), np.float32))
    assert acl.run("aclnnConvertWeightToINT4Pack", source, out) == 0
    # E2M1 codes of 0, 1, 2, 6, 0, -0.5, -3 and 0, the first in the lowest bits
    assert acl.download(address, (1,), "u4").item() == 0x0D907420


@pytest.mark.parametrize("group", [32, 128])
def test_the_310p_takes_any_groups_in_tiles(group):
    x, weight, y = whole(2, 192) // 16, whole(128, 192) // 16, output(F16, 2, 128)
    scale, offset = positive(128, -(-192 // group), dtype=F16), whole(128, -(-192 // group)) // 16
    given = Tensor(F16, x), tiled(INT8, weight, 32), Tensor(F16, scale), Tensor(F16, offset)
    call("aclnnWeightQuantBatchMatmulV2", *given, None, None, None, group, y, soc="310P")
    own = np.arange(192) // group
    assert_close(y, x @ ((weight + offset[:, own]) * scale[:, own]).T)


def test_the_310p_ignores_the_strides_of_a_weight_in_tiles():
    x, weight, y = whole(2, 32) // 16, whole(32, 32) // 16, output(F16, 2, 32)
    given = Tensor(F16, x), transposed(tiled(INT8, weight.T, 32)), Tensor(F16, [0.5]), *[None] * 4
    call("aclnnWeightQuantBatchMatmulV2", *given, 0, y, soc="310P")
    assert_close(y, x @ weight / 2)


@pytest.mark.parametrize("soc", ["A2", "310P"])
def test_the_scales_of_groups_are_read_as_the_weight_is(soc):
    x, weight, scales = whole(2, 64) // 16, whole(64, 8) // 16, positive(2, 8, dtype=F16)
    y, stored = output(F16, 2, 8), Tensor(F16, scales.T, shape=scales.shape)
    given = Tensor(F16, x), transposed(Tensor(INT8, weight.T)), stored, None, None, None, None
    call("aclnnWeightQuantBatchMatmulV2", *given, 32, y, soc=soc, rules=["operator.unspecified"])
    assert_close(y, x @ (weight * scales.repeat(32, 0)))
