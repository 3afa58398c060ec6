"""Sums, products, quotients, remainders and powers, with tensors and with scalars."""

import torch
from support.differential import S, T, differential, oracle

EDGES = (T(edges=0), T(edges=1))
PAIRS = [(T(3, 1, 4), T(2, 1)), (T(), T()), (T(0, 3), T(3)), EDGES]
# Without zeros in the second, for integer division.
DIVISIONS = [(T(2, 3, 4, low=-20, high=20), T(3, 1, low=1, high=5)), (T(), T(low=1)), EDGES]
MIXED = [(T(3, 4), T(4, dtype="FLOAT")), (T(3, 4), T(4, dtype="INT64", low=1))]
BY_SCALARS = [(T(3, 4, low=-20, high=20), 3), (T(), 1.5), (T(0, 3), 2), (T(edges=0), 2)]
COMPLEX = "COMPLEX64 COMPLEX128"
FLOATS = "FLOAT FLOAT16 BF16"
NO_REMAINDER = "BOOL INT8 UINT8 INT16 UINT16 UINT32 UINT64"  # the 950 has no kernel for them


def each(cases, *more):
    return [(*case, *more) for case in cases]


def in_each_mode(cases):
    return [case for mode in (2, 1, 0) for case in each(cases, mode)]


def floating(x):
    return x if x.is_floating_point() or x.is_complex() else x.double()


def add(x, y, alpha):
    return torch.add(x, y, alpha=alpha)


def sub(x, y, alpha):
    if torch.result_type(x, y) is torch.bool:  # which PyTorch refuses
        return x ^ y
    return torch.sub(x.to(torch.result_type(x, y)), y, alpha=alpha)


def div_mod(x, y, mode):
    x = floating(x) if mode == 0 or x.dtype is torch.bool else x
    return torch.div(x, y, rounding_mode=(None, "trunc", "floor")[mode])


def float_div_mod(x, y, mode=2):
    """The 950 floors the quotient as it is, where PyTorch goes by the remainder."""
    return torch.floor(x.float() / torch.as_tensor(y).float()) if mode == 2 else div_mod(x, y, mode)


def integer_power(x, y):
    """PyTorch takes negative integer exponents only from a tensor of the base's dtype."""
    kind = torch.result_type(x, y)
    return torch.pow(torch.as_tensor(x, dtype=kind), torch.as_tensor(y, dtype=kind))


def addcdiv(x, y, z, value):
    if x.is_floating_point():
        return torch.addcdiv(x, y, z, value=value)
    return x + torch.div(value * y, z, rounding_mode="trunc")


SCALED = [*each(PAIRS, 1), (T(3, 4), T(4), 2), (T(3, 4), T(3, 4, dtype="FLOAT"), -0.5)]
SCALED_SCALARS = [*each(BY_SCALARS, 1), (T(3, 4), 2, 3), (T(3, 4), 0.25, 1.5), (T(4), 1 + 2j, 1)]
THREE = [(T(2, 3, 4), T(3, 1), T(4, low=1), 2), (T(), T(), T(low=1), 1)]
THREE_EDGES = (T(edges=0), T(edges=1), T(edges=2), 3)

test = differential(
    oracle("aclnnAdd", add, *SCALED),
    oracle("aclnnAdds", add, *SCALED_SCALARS),
    oracle(
        "aclnnAddV3",
        lambda x, y, alpha: x + alpha * y,
        (2, T(3, 4), 1),
        (0.25, T(3, 4), -1.5),
        (1, T(edges=0), 3),
    ),
    oracle("aclnnSub", sub, *SCALED),
    oracle("aclnnSubs", sub, *SCALED_SCALARS),
    oracle("aclnnRsub", lambda x, y, alpha: torch.rsub(x, y, alpha=alpha), *SCALED),
    oracle("aclnnRsubs", lambda x, y, alpha: y - alpha * x, *SCALED_SCALARS),
    oracle("aclnnMul", torch.mul, *PAIRS, *MIXED),
    oracle("aclnnMuls", torch.mul, *BY_SCALARS, (T(3), 1 - 2j), (T(3), S(0.25, "DOUBLE"))),
    oracle("aclnnDiv", lambda x, y: floating(x) / y, *DIVISIONS, *MIXED),
    oracle("aclnnDivs", lambda x, y: floating(x) / y, *BY_SCALARS, (T(edges=0), 0), (T(3), 2j)),
    oracle("aclnnDivMod", div_mod, *in_each_mode(DIVISIONS), skip=f"{FLOATS} {COMPLEX}"),
    oracle("aclnnDivMod", float_div_mod, *in_each_mode(DIVISIONS), dtypes=FLOATS),
    oracle("aclnnDivMods", div_mod, *in_each_mode(BY_SCALARS), skip=f"{FLOATS} {COMPLEX} BOOL"),
    oracle("aclnnDivMods", float_div_mod, *in_each_mode(BY_SCALARS), dtypes=FLOATS),
    oracle("aclnnFloorDivide", float_div_mod, *DIVISIONS, dtypes=FLOATS),
    oracle("aclnnFloorDivide", lambda x, y: div_mod(x, y, 2), *DIVISIONS, skip=FLOATS),
    oracle("aclnnFloorDivides", float_div_mod, *BY_SCALARS, dtypes=FLOATS),
    oracle("aclnnFloorDivides", lambda x, y: div_mod(x, y, 2), *BY_SCALARS, skip=FLOATS),
    oracle("aclnnFmodTensor", torch.fmod, *DIVISIONS),
    oracle("aclnnFmodScalar", torch.fmod, *BY_SCALARS),
    oracle(
        "aclnnRemainderTensorTensor",
        torch.remainder,
        *DIVISIONS,
        skip=NO_REMAINDER,
    ),
    oracle(
        "aclnnRemainderTensorScalar",
        torch.remainder,
        *BY_SCALARS,
        (T(3, 4), -2),
        skip=NO_REMAINDER,
    ),
    oracle(
        "aclnnRemainderScalarTensor",
        torch.remainder,
        (7, T(3, 4, low=1)),
        (7, T(edges=0)),
        (-7.5, T(3, 4, low=1)),
        skip=NO_REMAINDER,
    ),
    oracle("aclnnFrac", lambda x: x.double().frac().to(x.dtype), signed_zeros=False),
    oracle("aclnnGcd", torch.gcd, (T(3, 9, low=-60, high=60), T(9, low=0, high=60)), skip="BOOL"),
    oracle(
        "aclnnAddcmul",
        lambda x, y, z, value: torch.addcmul(x, y, z, value=value),
        *THREE,
        THREE_EDGES,
    ),
    oracle("aclnnAddcdiv", addcdiv, *THREE, THREE_EDGES),
    oracle(
        "aclnnLerp",
        # The 950 measures from the start for every negative weight, which shows at infinities.
        lambda a, b, w: torch.where(w < 0, a + w * (b - a), torch.lerp(a, b, w)),
        (T(2, 3, 4), T(3, 1), T(4)),
        (T(), T(), T()),
        THREE_EDGES[:3],
        signed_zeros=False,
    ),
    oracle("aclnnLerps", torch.lerp, *each(PAIRS[:3], 0.25), (T(3, 4), T(4), 1.5), (T(3), T(3), 1)),
    oracle(
        "aclnnPowTensorTensor",
        torch.pow,
        (T(3, 4, low=1), T(4)),
        (T(), T(dtype="INT8")),
        EDGES,
        skip="BOOL",
    ),
    oracle(
        "aclnnPowTensorScalar",
        integer_power,
        (T(3, 4), 3),
        (T(edges=0), 2),
        (T(edges=0), 0),
        (T(3, 4, low=1), -0.5),
    ),
    oracle("aclnnPowScalarTensor", integer_power, (2, T(3, 4)), (1.5, T(3)), (1, T(edges=0))),
    oracle("aclnnExp2", lambda x: floating(x).exp2()),
    oracle("aclnnAtan2", lambda x, y: torch.atan2(floating(x), floating(y)), soc="A2"),
    *(
        oracle(name, lambda x, y, f=function: f(x.double(), y.double()), *PAIRS, signed_zeros=False)
        for name, function in (
            ("aclnnLogAddExp", torch.logaddexp),
            ("aclnnLogAddExp2", torch.logaddexp2),
            ("aclnnXLogYTensor", torch.xlogy),
            ("aclnnXlog1py", torch.special.xlog1py),
        )
    ),
    oracle("aclnnXLogYScalarOther", lambda x, y: torch.xlogy(floating(x), y), *BY_SCALARS),
    oracle(
        "aclnnXLogYScalarSelf",
        lambda x, y: torch.xlogy(x, floating(y)),
        (2.5, T(3, 4)),
        (0, T(edges=0)),
    ),
    oracle("aclnnComplex", torch.complex, *PAIRS, skip="FLOAT16"),
    oracle("aclnnPolar", torch.polar, *PAIRS[:3]),
    *(
        oracle(
            name,
            lambda tensors, f=function: f(torch.stack(torch.broadcast_tensors(*tensors))),
            ([T(2, 3, 16), T(3, 1), T(16)],),
            ([T()],),
            ([*EDGES],),
            signed_zeros=False,
        )
        for name, function in (
            ("aclnnSum", lambda x: x.sum(0, dtype=x.dtype)),
            ("aclnnMaxN", lambda x: x.amax(0)),
            ("aclnnMinN", lambda x: x.amin(0)),
        )
    ),
    oracle("aclnnAddN", sum, ([T(3, 4)] * 3,), ([T()],), ([*EDGES],), soc="A2", signed_zeros=False),
)
