import ctypes

import numpy as np
import pytest
import torch
from support.differential import S, T, differential, oracle
from support.experts import run
from support.library import Acl
from support.low_bits import Tensor, like, normal
from support.quantized import assert_close

_UNARY = "Abs Acos Asin Cos Cosh Erf Erfc Log Log10 Log2 Neg Reciprocal Sigmoid Sign Sin Sqrt Tan"


def _tensors(edges=0, **options):
    return [T(3, 4, **options), T(**options), T(0, 2), T(edges=edges)]


def _in_torch(name):
    return getattr(torch, f"_foreach_{name.lower()}")


def _of_a_difference(name):
    """The kernel's formula adds or subtracts, so -0 gives +0."""
    return lambda x: [each + 0 for each in _in_torch(name)(x)]


def _saturated(function):
    """The vendor computes 8- and 16-bit integers as floats, and clamps the rounded result."""

    def saturated(x, *others):
        if x[0].is_floating_point() or x[0].dtype == torch.int32:
            return function(x, *others)
        others = [[t.double() for t in each] if type(each) is list else each for each in others]
        results, limits = function([t.double() for t in x], *others), torch.iinfo(x[0].dtype)
        return [each.round().clamp(limits.min, limits.max).to(x[0].dtype) for each in results]

    return saturated


# A card mishandles strides in the list that any other writes.
_TAKE_STRIDED_RESULTS = (
    "AddList AddListV2 AddcdivScalar AddcdivScalarList Copy DivList DivScalarV2 LerpList "
    "LerpScalar MulList Norm Sqrt"
)


def _foreach(name, function, *cases, soc="A2", **options):
    warns = () if name in _TAKE_STRIDED_RESULTS.split() else ("operator.unspecified",)
    cases = cases or [(_tensors(),)]
    return oracle("aclnnForeach" + name, function, *cases, soc=soc, warns=warns, **options)


test_one_list = differential(
    *(_foreach(name, _in_torch(name)) for name in _UNARY.split()),
    *(
        _foreach(name, _saturated(function), (_tensors(low=-12, high=12),))
        for name, function in (
            ("Exp", torch._foreach_exp),
            ("Expm1", lambda x: [each.exp() - 1 for each in x]),
        )
    ),
    _foreach("Log1p", lambda x: [(1 + each).log() for each in x]),
    _foreach("Atan", lambda x: [each.clamp(-1e4, 1e4).atan() for each in x]),
    *(_foreach(name, _of_a_difference(name)) for name in ("Sinh", "Tanh")),
    *(_foreach(name, _of_a_difference(name), soc="950") for name in ("Log1p", "Expm1", "Tanh")),
    _foreach("Sinh", torch._foreach_sinh, soc="950"),
    _foreach("ACosInplace", torch._foreach_acos, soc="950"),
    _foreach("LogInplace", torch._foreach_log, soc="950"),
    _foreach("Copy", lambda x: [each.clone() for each in x]),
    _foreach("Copy", lambda x: x, dtypes="FLOAT", outputs=("BF16",)),
    _foreach("Copy", lambda x: x, dtypes="FLOAT16 BF16", outputs=("FLOAT",)),
    _foreach("ZeroInplace", lambda: [torch.zeros(3, 4), torch.zeros(())], ()),
    _foreach(
        "Norm",
        torch._foreach_norm,
        (_tensors(), 1),
        (_tensors(), 2.0),
        ([T(5), T(2, 3), T(edges=0)], float("inf")),
        soc="950",
    ),
)


def _by_value(function):
    """A tensor of one scalar, or of one for each member, as PyTorch wants it."""

    def call(*operands):
        *lists, factor = operands
        if isinstance(factor, torch.Tensor):
            factor = factor.item() if factor.numel() == 1 else factor.tolist()
        return function(*lists, factor)

    return call


def _with_alpha(function):
    return lambda x1, x2, alpha: function(x1, x2, alpha=alpha)


# Their factor must fill its storage, which in `differential` it does not: on A2, and for DivScalar.
_WHOLE_STORAGE = {
    "AddList": (_with_alpha(torch._foreach_add), "x x2"),
    "AddcdivScalar": (torch._foreach_addcdiv, "x x2 x3"),
    "AddcdivScalarList": (torch._foreach_addcdiv, "x x2 x3"),
    "DivScalar": (torch._foreach_div, "x"),
}


def _combining(name, function, lists, *, saturates=False, whole=True):
    """The oracles of an operator, whose name tells how it takes its factor, if it has one."""
    function = _by_value(_saturated(function) if saturates else function)
    spread = {"low": -120, "high": 120} if saturates else {}
    lists = [_tensors(edges, **spread) for edges in range(lists)]
    soc = "950" if name.endswith("Inplace") or name in _WHOLE_STORAGE else "A2"
    floats, integers = "FLOAT FLOAT16 BF16", "INT8 INT16 INT32 UINT8"
    if name.startswith("Addc") and name.endswith("List"):
        factors = {"": T(values=[2, -1, 3, 1])}
    elif name.endswith("ScalarList"):
        factors = {floats: [2.0, -1.0, 0.75, 3.0], integers: [2, 0, 3, 1]}
    elif name.endswith("V2"):
        factors = {floats: S(1.5, "DOUBLE"), integers: S(3, "INT32")}
    else:
        factors = {"": T(values=[3])}
    for dtypes, factor in factors.items():
        if whole or dtypes != integers:
            yield _foreach(name, function, (*lists, factor), dtypes=dtypes, soc=soc)


def _oracles_with_factors():
    for base in ("Add", "Sub", "Mul", "Div", "Pow", "Maximum", "Minimum"):
        forms = ["Scalar", "ScalarV2", "ScalarList"] + ["ScalarInplace"] * (base in ("Sub", "Mul"))
        options = {"saturates": base == "Add", "whole": base != "Div"}
        for form in forms[base == "Div" :]:
            yield from _combining(base + form, _in_torch(base), 1, **options)
    for base in ("Add", "Sub"):
        for form in ("List", "ListV2", "ListInplace"):
            yield from _combining(base + form, _with_alpha(_in_torch(base)), 2, saturates=True)
    for base in ("Addcmul", "Addcdiv"):
        for form in ("Scalar", "ScalarV2", "ScalarList", "List"):
            yield from _combining(base + form, _in_torch(base), 3, whole=base == "Addcmul")


_PAIR = _tensors(0), _tensors(1)
_FINITE = [T(3, 4), T()]

test_with_factors = differential(*_oracles_with_factors())
test_several_lists = differential(
    *(_foreach(base + "List", _in_torch(base), _PAIR) for base in ("Mul", "Div", "Pow")),
    *(
        _foreach(base + "List", _in_torch(base), _PAIR, signed_zeros=False)
        for base in ("Maximum", "Minimum")
    ),
    *(_foreach(base + "ListInplace", _in_torch(base), _PAIR, soc="950") for base in ("Mul", "Div")),
    _foreach("LerpList", torch._foreach_lerp, (_FINITE, _FINITE, _FINITE)),
    _foreach("LerpScalar", torch._foreach_lerp, (_FINITE, _FINITE, 0.3), (_FINITE, _FINITE, 1.0)),
    _foreach("PowScalarAndTensor", torch._foreach_pow, (1.5, _tensors()), skip="INT32"),
    _foreach("PowScalarAndTensor", torch._foreach_pow, (3, _tensors()), dtypes="INT32"),
)


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize("name", _WHOLE_STORAGE)
def test_factor_that_fills_its_storage(name, soc, dtype):
    function, aliases = _WHOLE_STORAGE[name]
    values = {each: [normal(3, 4, dtype=dtype), normal(5, dtype=dtype)] for each in aliases.split()}
    is_for_each = name.endswith("ScalarList")
    numbers = [3.0, -2.0][: 1 + is_for_each]
    lists = ([torch.tensor(each) for each in members] for members in values.values())
    expected = function(*lists, numbers if is_for_each else numbers[0])
    spare = [7.0] if soc == "950" and name != "DivScalar" else []
    factor = Tensor(dtype if is_for_each or dtype == "FLOAT16" else "FLOAT", numbers + spare)
    given = {alias: [Tensor(dtype, each) for each in members] for alias, members in values.items()}
    out = [like(dtype, each) for each in expected]
    run("aclnnForeach" + name, soc, **given, factor=factor, out=out)
    for each, wanted in zip(out, expected, strict=True):
        assert_close(each, wanted.numpy())


@pytest.mark.parametrize("divisor", [3, -0.5, 0.0, -0.0, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
@pytest.mark.parametrize("soc", ["A2", "950"])
def test_div_scalar_of_special_values(soc, dtype, divisor):
    x = torch.tensor([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -21])
    factor = Tensor("FLOAT16" if dtype == "FLOAT16" else "FLOAT", [divisor])
    out, (expected,) = like(dtype, x), torch._foreach_div([x], divisor)
    run("aclnnForeachDivScalar", soc, x=Tensor(dtype, x.numpy()), factor=factor, out=out)
    actual, is_number = np.float32(out.values), ~expected.isnan().numpy()
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual)[is_number], expected.signbit()[is_number])


def test_the_950_pairs_elements_whatever_the_shapes():
    x, other = normal(3, 4), normal(4, 3)
    given = {"x": Tensor("FLOAT", x), "x2": Tensor("FLOAT", other)}
    run("aclnnForeachMaximumList", "950", **given, out=(out := like("FLOAT", x)))
    np.testing.assert_array_equal(out.values, np.maximum(x, other.reshape(3, 4)))


@pytest.mark.parametrize(
    ("name", "dtype", "alpha", "other", "is_wrong"),
    [
        ("SubList", "BF16", 1, 2, True),
        ("SubList", "BF16", 1, 0, False),
        ("SubList", "BF16", 0, 2, False),
        ("SubList", "FLOAT", 1, 2, False),
        ("AddList", "FLOAT16", -(2**-15), 2**14, True),
        ("AddList", "FLOAT16", -(2**-14), 2**14, False),
        ("AddList", "FLOAT", -(2**-15), 2**14, False),
    ],
)
def test_an_alpha_that_the_950_misreads_gets_a_warning(name, dtype, alpha, other, is_wrong):
    acl, x, x2 = Acl(soc="950"), Tensor(dtype, [3]), Tensor(dtype, [other])
    lists = [acl.tensor_list([each.place(acl)]) for each in (x, x2)]
    assert acl.run(f"aclnnForeach{name}V2", *lists, acl.scalar(float(alpha)), lists[0]) == 0
    x.fetch(acl)
    assert x.values == 3 + (alpha if name == "AddList" else -alpha) * other
    assert acl.rules == ["operator.unspecified"] * is_wrong


@pytest.mark.parametrize(
    ("soc", "shape", "is_wrong"), [("950", (3,), True), ("950", (1, 3), False), ("A2", (3,), False)]
)
def test_mixed_ranks_get_a_warning_where_the_kernel_miscounts(soc, shape, is_wrong):
    values = [normal(2, 2), normal(*shape)]
    lists = {alias: [Tensor("FLOAT", each) for each in values] for alias in ("x", "x2", "x3")}
    given = {"factor": Tensor("FLOAT", [2, 2]), "out": [like("FLOAT", each) for each in values]}
    run("aclnnForeachAddcmulScalarList", soc, ["operator.unspecified"] * is_wrong, **lists, **given)
    for out, x in zip(given["out"], values, strict=True):
        assert_close(out, x + 2 * x * x)


@pytest.mark.parametrize(
    ("soc", "scalar", "is_wrong"),
    [("950", 2**24 + 1, True), ("950", 2**24 + 2, False), ("A2", 2**24 + 1, False)],
)
@pytest.mark.parametrize("name", ["Add", "Mul"])
def test_a_whole_scalar_that_the_950_rounds_gets_a_warning(name, soc, scalar, is_wrong):
    acl, x = Acl(soc=soc), Tensor("INT32", [3])
    both = acl.tensor_list([x.place(acl)])
    scalars = acl.aclCreateScalarList((ctypes.c_void_p * 1)(acl.scalar(np.int64(scalar))), 1)
    assert acl.run(f"aclnnForeach{name}ScalarList", both, scalars, both) == 0
    x.fetch(acl)
    assert x.values == (3 + scalar if name == "Add" else 3 * scalar)
    assert acl.rules == ["operator.unspecified"] * is_wrong


@pytest.mark.parametrize("name", ["Pow", "Minimum", "Maximum"])
def test_an_empty_list_gets_a_warning_where_a_card_reads_its_first_tensor(name):
    acl = Acl(soc="950")
    both = acl.tensor_list([])
    assert acl.run(f"aclnnForeach{name}ScalarV2", both, acl.scalar(2.0), both) == 0
    assert acl.rules == ["operator.unspecified"] * (name != "Maximum")


def test_a_power_of_one_half_is_no_root_at_rank_0():
    x, x2, out = (Tensor("FLOAT", np.float32(each)) for each in (-np.inf, 0.5, 0))
    run("aclnnForeachPowList", "950", x=[x], x2=[x2], out=[out])
    assert out.values == np.inf


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize("name", ["Log1p", "Expm1", "Tanh", "Sinh"])
def test_a_tiny_input_is_lost(name, soc):
    x, out = Tensor("FLOAT", [2**-40]), Tensor("FLOAT", [9])
    run("aclnnForeach" + name, soc, x=x, out=out)
    assert out.values == (2**-40 if (name, soc) == ("Sinh", "950") else 0)


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_atan_stops_short_of_a_right_angle(soc):
    x, out = Tensor("FLOAT", [np.inf, -1e6]), Tensor("FLOAT", [9, 9])
    run("aclnnForeachAtan", soc, x=x, out=out)
    np.testing.assert_allclose(out.values, [np.pi / 2 - 1e-4, 1e-4 - np.pi / 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "mode", "expected", "is_wrong"),
    [
        ("FLOAT", 6, 3, True),
        ("BF16", 0, 2.5, True),
        ("FLOAT16", 8, 2.5, True),
        ("FLOAT", 7, 0.5, False),
        ("INT16", 6, 2, False),
    ],
)
def test_a_mode_that_the_a2_lacks_gets_a_warning(dtype, mode, expected, is_wrong):
    x, out = Tensor(dtype, [2 if dtype == "INT16" else 2.5]), Tensor(dtype, [9])
    given = {"x": x, "factor": Tensor("INT8", [mode]), "out": out}
    run("aclnnForeachRoundOffNumber", "A2", ["operator.unspecified"] * is_wrong, **given)
    assert out.values == expected


def test_further_members_are_ignored():
    x, out = [Tensor("FLOAT", [1, 4])], [Tensor("FLOAT", [9, 9]), Tensor("FLOAT", [7])]
    x2 = [Tensor("FLOAT", [2, 3]), Tensor("FLOAT", [8])]
    run("aclnnForeachMaximumList", "950", x=x, x2=x2, out=out)
    assert [each.values.tolist() for each in out] == [[2, 4], [7]]


def test_a_dense_out_is_no_finding():
    acl, x = Acl(soc="950"), np.float32([[1, 2], [3, 4]])
    tensor, address = acl.tensor(x)
    both = acl.tensor_list([tensor])
    assert acl.run("aclnnForeachMulScalarV2", both, acl.scalar(np.float32(2)), both) == 0
    np.testing.assert_array_equal(acl.download(address, x.shape, x.dtype), 2 * x)
    assert acl.rules == []
