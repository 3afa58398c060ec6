"""Products of FP8, FP4 and sparse operands, against those of their decoded values in double."""

import ctypes

import numpy as np
import pytest
import torch
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle
from support.draws import RANDOM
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
    expect,
    held,
    like,
    mx,
    nearest,
    normal,
)
from support.named_calls import fetched, run

from aclnn_emu._base.dtypes import DType

NZ, NZ_32 = 29, 51


def _tiles(matrices, width=32):
    *batch, rows, columns = matrices.shape
    padded = np.pad(matrices, [(0, 0)] * len(batch) + [(0, -rows % 16), (0, -columns % width)])
    return np.moveaxis(padded.reshape(*batch, -1, 16, padded.shape[-1] // width, width), -2, -4)


def _tiled(dtype, matrices):
    tiles = _tiles(matrices)
    return Tensor(dtype, tiles, shape=matrices.shape, storage=tiles.shape, form=NZ)


def _operand(*shape, dtype=E4M3, turned=False, tiled=False):
    """The values [..., k], and the elements and scales as they are passed, perhaps turned."""
    elements, scales = mx(normal(*shape) * normal(*shape[:-1], 1, spread=2), dtype)
    stored, pairs = (
        (elements[1].mT, scales[1].swapaxes(-2, -3)) if turned else (elements[1], scales[1])
    )
    return (
        decoded(elements, scales),
        (_tiled if tiled else Tensor)(dtype, stored),
        Tensor(E8M0, pairs),
    )


def _hifloat8(*shape):
    return RANDOM.integers(8, 16, shape) / 8 * RANDOM.choice([-1, 1], shape)


def _assert_close(tensor, expected):
    tolerance = {"FLOAT": 1e-5, "FLOAT16": 2**-10, "BF16": 2**-7}[tensor.dtype]
    np.testing.assert_allclose(tensor.values, expected, tolerance, 1e-6 * abs(expected).max())


@pytest.mark.parametrize("by_flag", [True, False])
def test_adding_an_mx_product(by_flag):
    left, x1, x1_scale = _operand(5, 70, dtype=E5M2, turned=True)
    right, x2, x2_scale = _operand(6, 70, turned=True)
    if not by_flag:  # as torch_npu passes it
        x1.shape, x1.layout = (5, 70), {"strides": (1, 5)}
        x1_scale.shape, x1_scale.layout = (5, 2, 2), {"strides": (2, 10, 1)}
    y = Tensor("FLOAT", old := normal(5, 6))
    call("aclnnQuantBatchMatmulInplaceAdd", x1, x2, x1_scale, x2_scale, y, by_flag, False, 32)
    _assert_close(y, old + left @ right.T)


def test_adding_a_hifloat8_product():
    left, right, y = _hifloat8(9, 5), _hifloat8(9, 6), Tensor("FLOAT", old := normal(5, 6))
    tensors = Tensor(HIF8, left), Tensor(HIF8, right), Tensor("FLOAT", [3]), Tensor("FLOAT", [0.5])
    call("aclnnQuantBatchMatmulInplaceAdd", *tensors, y, True, False, 0)
    _assert_close(y, old + 1.5 * left.T @ right)


def test_the_product_of_two_scales_is_cut_to_ten_fraction_bits():
    one, y = Tensor(HIF8, [[1]]), Tensor("FLOAT", [[0]])
    factors = Tensor("FLOAT", [1 + 2**-10 + 2**-11 + 2**-12]), Tensor("FLOAT", [4])
    call("aclnnQuantBatchMatmulInplaceAdd", one, one, *factors, y, True, False, 0)
    assert y.values == 4 + 2**-8


def test_adding_to_a_strided_gradient_is_reported():
    ones, scale = Tensor(HIF8, np.ones((1, 2))), Tensor("FLOAT", [1])
    y, rules = Tensor("FLOAT", np.ones((2, 2)), strides=(1, 2)), ["operator.unspecified"]
    name = "aclnnQuantBatchMatmulInplaceAdd"
    call(name, ones, ones, scale, scale, y, True, False, 0, rules=rules)
    np.testing.assert_array_equal(y.values, 2)


@pytest.mark.parametrize(
    ("batch", "turns_x1", "turns_x2", "kind"),
    [((), False, True, "tanh"), ((2,), True, False, "erf")],
)
def test_gelu_of_a_product(batch, turns_x1, turns_x2, kind):
    left, x1, x1_scale = _operand(*batch, 3, 70, turned=turns_x1)
    right, x2, x2_scale = _operand(*batch, 40, 70, turned=not turns_x2, tiled=True)
    bias = normal(*batch, *[1] * len(batch), 40)
    sums = torch.tensor(left @ right.mT + bias, dtype=torch.float32)
    y = torch.nn.functional.gelu(sums, approximate="tanh" if kind == "tanh" else "none")
    tensors = x1, x2, x1_scale, x2_scale, Tensor("FLOAT", bias)
    inputs = *tensors, turns_x1, turns_x2, 0, f"gelu_{kind}", "mx", "rint", 1, 0
    expect("aclnnQuantMatmulActivationQuantWeightNz", inputs, *mx(held(y), E4M3, limit=448))


def test_gelu_with_a_turned_view_of_tiles_is_reported_the_second_time():
    acl, tiles = Acl(soc="950"), _tiles(np.ones((16, 64)))
    tensors = [
        Tensor(E4M3, np.ones((1, 64))),
        Tensor(E4M3, tiles, shape=(64, 16), strides=(1, 64), storage=tiles.shape, form=NZ),
        Tensor(E8M0, np.ones((1, 1, 2))),
        Tensor(E8M0, np.ones((1, 16, 2)), strides=(2, 2, 1)),
        Tensor(E4M3, shape=(1, 16)),
        Tensor(E8M0, shape=(1, 1, 2)),
    ]
    *inputs, y, scale = (each.place(acl) for each in tensors)
    arguments = *inputs, None, False, False, 0, b"gelu_erf", b"mx", b"rint", 0, 0, y, scale
    for rules in ([], ["operator.unspecified"]):
        assert acl.run("aclnnQuantMatmulActivationQuantWeightNz", *arguments) == 0
        assert acl.rules == rules


def test_two_levels():
    left, x1, x1_scale = _operand(3, 576, dtype=E2M1)
    right, x2, x2_scale = _operand(20, 576, dtype=E2M1)
    outer, bias = [normal(count, 2) for count in (3, 20)], normal(20)
    left, right = (x * s.repeat([512, 64], 1) for x, s in zip((left, right), outer, strict=True))
    weight = _tiled("INT8", x2.data.view(np.int8).reshape(20, -1))
    scales = Tensor("FLOAT", outer[0]), Tensor("FLOAT", outer[1].T), x1_scale, x2_scale
    out, attributes = Tensor("BF16", shape=(3, 20)), (False, True, 512, 32)
    inputs = x1, weight, *scales, Tensor("FLOAT", bias), *attributes
    call("aclnnDualLevelQuantMatmulWeightNz", *inputs, out)
    _assert_close(out, left @ right.T + bias)


def _permuted(x1, x2, scales, out, turns=False, name="aclnnTransposeQuantBatchMatMul"):
    orders = (1, 0, 2), (0, 2, 1) if turns else (0, 1, 2), (1, 0, 2)
    call(name, x1, x2, None, *scales, DType[out.dtype], 32, *orders, 1, out)
    return out


@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("suffix", ["", "WeightNz"])
def test_a_permuted_mx_product(turns, suffix):
    left, x1, x1_scale = _operand(3, 2, 128)
    right, x2, x2_scale = _operand(2, 20, 128, turned=not turns, tiled=bool(suffix))
    expected, name = (
        np.einsum("mbk,bnk->mbn", left, right),
        "aclnnTransposeQuantBatchMatMul" + suffix,
    )
    out = _permuted(x1, x2, (x1_scale, x2_scale), like("BF16", expected), turns, name)
    _assert_close(out, expected)


def test_a_permuted_product_with_float_scales():
    left, right = normal(3, 2, 512, dtype=E5M2), normal(2, 512, 128, dtype=E4M3)
    by_row, by_column = normal(3), normal(128)
    expected = np.einsum("mbk,bkn,m,n->mbn", left, right, by_row, by_column)
    scales = Tensor("FLOAT", by_row), Tensor("FLOAT", by_column)
    out = _permuted(Tensor(E5M2, left), Tensor(E4M3, right), scales, like("FLOAT16", expected))
    _assert_close(out, expected)


@pytest.mark.parametrize("ignored", [None, [2], [[2, 3]]])
def test_a_permuted_product_with_packed_scales(ignored):
    left, right, by_column = _hifloat8(3, 2, 9), _hifloat8(2, 4, 9), np.float32([1, 0.5, -3, 2**20])
    y = nearest(np.einsum("mbk,bnk,n->mbn", left, right, by_column), HIF8, "round")
    of_x1 = ignored and Tensor("UINT64", np.float32(ignored).view(np.uint32))
    scales = of_x1, Tensor("UINT64", by_column.view(np.uint32))
    out = _permuted(Tensor(HIF8, left), Tensor(HIF8, right), scales, like(HIF8, y), True)
    np.testing.assert_array_equal(out.values, y)


@pytest.mark.parametrize(
    ("dtype", "out", "scale", "expected"),
    [
        ("FLOAT16", "FLOAT16", 1 + 2**-11 + 2**-12, 1),  # the scale is cut to ten fraction bits
        ("BF16", "FLOAT", 1 + 2**-7 + 2**-10, 1 + 2**-7),
        (HIF8, "FLOAT16", 1 + 2**-3 + 2**-6, 1 + 2**-3),
    ],
)
def test_the_roundings_of_a_permuted_product_with_packed_scales(dtype, out, scale, expected):
    one, scales = Tensor(HIF8, [[[1]]]), Tensor("UINT64", np.float32([scale]).view(np.uint32))
    inputs = one, one, None, None, scales, DType[dtype], 0, (1, 0, 2), (0, 1, 2), (1, 0, 2), 1
    expect("aclnnTransposeQuantBatchMatMul", inputs, (out, [[[expected]]]))


def test_a_permuted_product_with_a_turned_view_of_tiles_is_reported():
    tiles, out = _tiles(np.ones((1, 16, 64))), Tensor("BF16", shape=(1, 1, 16))
    view = {"shape": (1, 64, 16), "strides": (1024, 1, 64), "storage": tiles.shape, "form": NZ}
    x1, x2 = Tensor(E4M3, np.ones((1, 1, 64))), Tensor(E4M3, tiles, **view)
    scales = (Tensor(E8M0, np.ones((1, 1, count, 2))) for count in (1, 16))
    inputs = x1, x2, None, *scales, DType.BF16, 32, (1, 0, 2), (0, 1, 2), (1, 0, 2), 1
    call("aclnnTransposeQuantBatchMatMulWeightNz", *inputs, out, rules=["operator.unspecified"])
    np.testing.assert_array_equal(out.values, 64)


@pytest.mark.parametrize("strides", [(80, 2, 4, 1), (80, 40, 2, 1)])
def test_preprocessing_a_weight(strides):
    (_, elements), (_, pairs) = mx(normal(2, 20, 128), E2M1)
    tiles, bias = _tiles(elements), normal(2, 20)
    weight = Tensor(E2M1, elements, shape=(2, 128, 20), strides=(2560, 1, 128))
    view = {"shape": (2, 2, 20, 2), "strides": (80, 2, 4, 1)}
    out = Tensor(E2M1, np.ones_like(tiles), shape=weight.shape, storage=tiles.shape, form=NZ_32)
    outputs = out, Tensor(E8M0, **view | {"strides": strides}), None, like("BF16", bias)
    inputs = weight, Tensor(E8M0, pairs, **view), None, Tensor("BF16", bias)
    call("aclnnWeightQuantPreprocess", *inputs, DType[E4M3], DType[E8M0], 32, *outputs)
    np.testing.assert_array_equal(out.data, Tensor(E2M1, tiles).data)
    np.testing.assert_array_equal(outputs[1].data, inputs[1].data)
    np.testing.assert_array_equal(outputs[3].values, bias)


def test_preprocessing_an_odd_number_of_rows_is_reported():
    weight = Tensor(E2M1, np.ones((2, 3)), shape=(3, 2), strides=(1, 3))
    scales = [Tensor(E8M0, np.ones((1, 2, 2)), strides=(2, 2, 1)) for _ in range(2)]
    out = Tensor(E2M1, np.ones(512), shape=(3, 2), storage=(1, 1, 16, 32), form=NZ_32)
    inputs = weight, scales[0], None, None, DType[E4M3], DType[E8M0], 32
    outputs = out, scales[1], None, None
    call("aclnnWeightQuantPreprocess", *inputs, *outputs, rules=["operator.unspecified"])


def _compressed(weight):
    """The status, and then the values and the index."""
    acl, weight = Acl(soc="A2"), np.array(weight, np.int8)
    results = [(ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()) for _ in range(2)]
    shape = acl.aclCreateIntArray(int64s(weight.shape), weight.ndim)
    pointers = [ctypes.addressof(each) for result in results for each in result]
    yield acl.aclnnTransSparse4to2Para(weight.ctypes.data, shape, *pointers)
    for data, sizes, rank in results:
        stored = np.frombuffer(ctypes.string_at(sizes, 8 * rank.value), np.int64)
        yield np.frombuffer(ctypes.string_at(data, int(stored.prod())), np.uint8).reshape(stored)
        for each in (data, sizes):
            ctypes.CDLL(None).free(each)


def test_the_form_of_a_sparse_weight():
    status, values, index = _compressed([[0, 5, 0, 6, 0, 0, 7, 0, 0, 0, 0, 8, 9, 1]])
    assert (status, values.shape, index.shape) == (0, (1, 1, 16, 32), (1, 1, 16, 8))
    assert values.ravel().tolist() == [5, 6, 7, 0, 0, 8, 9, 1] + [0] * 504
    assert index.ravel().tolist() == [0b0010_1001, 0b0000_1000] + [0] * 126


@pytest.mark.parametrize("weight", [[[0, 0, 0, 0, 1, 2, 0, 3]], [1, 0, 0, 0]])
def test_a_dense_weight_or_a_vector_is_refused(weight):
    assert next(_compressed(weight)) == 161002


def test_a_sparse_product():
    x, by_row, by_column, bias = (
        RANDOM.integers(-128, 128, (3, 76)),
        normal(3),
        normal(20),
        normal(20),
    )
    is_kept = RANDOM.permuted(np.tile([1, 1, 0, 0], (20, 19, 1)), axis=-1).reshape(20, 76)
    weight = RANDOM.integers(-2, 3, (20, 76)) * 63 * is_kept
    _, values, index = _compressed(weight)
    sparse = (
        Tensor("INT8", values.view(np.int8), shape=(20, 40), storage=values.shape),
        Tensor("UINT8", index, shape=(20, 10), storage=index.shape),
    )
    factors = Tensor("FLOAT", by_row), Tensor("FLOAT", by_column), Tensor("BF16", bias)
    out = Tensor("BF16", shape=(3, 20))
    call("aclnnSparse4to2QuantMatmulWeightNz", Tensor("INT8", x), *sparse, *factors, out, soc="A2")
    _assert_close(out, x @ weight.T * by_row[:, None] * by_column + bias)


@pytest.mark.parametrize(
    ("of_x", "of_scale", "count"),
    [((3, 8), (16,), 0), ((24,), (16,), 1), ((4, 8), (16,), 1), ((3, 8), (1, 16), 1)],
)
def test_a_sparse_product_warns_of_storage_shapes(of_x, of_scale, count):
    acl, out = Acl(soc="A2"), Tensor("BF16", shape=(3, 16))
    _, values, index = _compressed(np.tile([1, 1, 0, 0], (16, 2)))
    run(
        acl,
        "aclnnSparse4to2QuantMatmulWeightNz",
        x=Tensor("INT8", np.ones(32), shape=(3, 8), storage=of_x),
        sparseWeight=Tensor("INT8", values.view(np.int8), shape=(16, 4), storage=values.shape),
        index=Tensor("UINT8", index, shape=(16, 1), storage=index.shape),
        xScale=Tensor("FLOAT", np.ones(3)),
        sparseWeightScale=Tensor("FLOAT", np.arange(16), storage=of_scale),
        out=out,
    )
    assert (fetched(acl, out) == 4 * np.arange(16)).all()
    assert acl.rules == ["operator.unspecified"] * count


def _add_lora(y, x, up, indices, down, layer, scale, offset, _):
    y = y.clone()
    for row, adapter in enumerate(indices):
        low = (
            x[row, : up.shape[3]]
            if down is None
            else (down[adapter, layer] @ x[row]).half().double()
        )
        y[row, offset : offset + up.shape[2]] += scale * up[adapter, layer] @ low * (adapter >= 0)
    return y, y


_ADAPTERS = T(4, values=[2, -1, 0, 2])

dense_inputs = keeping_dense({"aclnnAddLora": ("y", "x", "weightB", "indices", "weightA")})

test_float_products = differential(
    oracle(
        "aclnnMatmulEmuSplitWeight",
        lambda x, high, low, scale, _: x @ high + scale * (x @ low),
        (T(3, 9), T(9, 4), T(9, 4, low=-99, high=99), 1 / 256, 0),
    ),
    oracle(
        "aclnnAddLora",
        _add_lora,
        (T(4, 48), T(4, 32), T(3, 2, 16, 16), _ADAPTERS, T(3, 2, 16, 32), 1, 0.01, 16, 16),
        (T(4, 32), T(4, 16), T(3, 2, 32, 16), _ADAPTERS, None, 0, 2.0, 0, -1),
        (T(4, 32), T(4, 16), T(3, 2, 16, 16), _ADAPTERS, None, 0, 2.0, 16, 8),
        (T(4, 32), T(4, 48), T(3, 2, 32, 16), _ADAPTERS, None, 0, 2.0, 0, -1),
        soc="A2",
    ),
)
