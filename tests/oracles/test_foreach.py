import torch
from support.differential import T, differential, oracle

_UNARY = (
    "Abs Acos Asin Atan Cos Cosh Erf Erfc Log Log10 Log1p Log2 Neg Reciprocal Sigmoid Sign Sin "
    "Sinh Sqrt Tan Tanh"
)


def _tensors(edges=0, **options):
    return [T(3, 4, **options), T(**options), T(0, 2), T(edges=edges)]


def _in_torch(name):
    return getattr(torch, f"_foreach_{name.lower()}")


def _saturated(function):
    """The vendor computes 8- and 16-bit integers as floats, and clamps the rounded result."""

    def saturated(x, *others):
        if x[0].is_floating_point() or x[0].dtype == torch.int32:
            return function(x, *others)
        others = [[t.double() for t in each] if type(each) is list else each for each in others]
        results, limits = function([t.double() for t in x], *others), torch.iinfo(x[0].dtype)
        return [each.round().clamp(limits.min, limits.max).to(x[0].dtype) for each in results]

    return saturated


def _foreach(name, function, *cases, soc="A2", **options):
    return oracle("aclnnForeach" + name, function, *cases or [(_tensors(),)], soc=soc, **options)


test_one_list = differential(
    *(_foreach(name, _in_torch(name)) for name in _UNARY.split()),
    *(
        _foreach(name, _saturated(_in_torch(name)), (_tensors(low=-12, high=12),))
        for name in ("Exp", "Expm1")
    ),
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
