"""Comparisons, logical and bitwise operators, and those that select among their operands."""

import numpy as np
import pytest
import torch
from support.differential import S, T, differential, oracle
from support.library import Acl

EDGES = (T(edges=0), T(edges=1))
PAIRS = [(T(2, 3, 4), T(3, 1)), (T(), T()), (T(0, 3), T(3)), EDGES]
WITH_SCALARS = [(T(3, 4), 1), (T(edges=0), 1), (T(), 2)]
UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
BITS = [(T(3, 4, low=-100, high=100), T(4, low=-100, high=100)), (T(), T())]
SHIFTS = [(T(3, 8, low=-100, high=100), T(8, low=0, high=8)), (T(), T(low=0))]


def via_signed(function):
    """PyTorch has few kernels for the wide unsigned dtypes."""

    def call(x, *others):
        if x.dtype not in UNSIGNED:
            return function(x, *others)
        result = function(x.long(), *(y.long() if torch.is_tensor(y) else y for y in others))
        return result.to(x.dtype) if getattr(result, "dtype", None) is torch.int64 else result

    return call


def comparisons():
    for stem in ("Eq", "Ne", "Gt", "Ge", "Lt", "Le"):
        function = via_signed(getattr(torch, stem.lower()))
        yield oracle(f"aclnn{stem}Tensor", function, *PAIRS)
        yield oracle(f"aclnn{stem}Scalar", function, *WITH_SCALARS)
    reversed_ge = via_signed(lambda x, scalar: torch.ge(torch.tensor(scalar), x))
    yield oracle("aclnnLessScalar", reversed_ge, *WITH_SCALARS, soc="A2", skip="UINT16")


def bitwise():
    for stem in ("And", "Or", "Xor"):
        function = via_signed(getattr(torch, "bitwise_" + stem.lower()))
        yield oracle(f"aclnnBitwise{stem}Tensor", function, *BITS)
        yield oracle(f"aclnnBitwise{stem}Scalar", function, (BITS[0][0], 0x35), (T(4), True))


BOUNDS = [(T(3, 4), 1), (T(edges=0), 1), (T(3, 4), 0.5), (T(), 2), (T(3), float("nan"))]

test = differential(
    *comparisons(),
    *bitwise(),
    oracle("aclnnLogicalAnd", torch.logical_and, *PAIRS),
    oracle("aclnnLogicalOr", torch.logical_or, *PAIRS),
    # The strided form of a single complex element is contiguous, with an offset.
    oracle("aclnnLogicalXor", torch.logical_xor, *PAIRS, warns=("operator.unspecified",)),
    oracle("aclnnLogicalNot", torch.logical_not),
    oracle("aclnnBitwiseAndTensorOut", via_signed(torch.bitwise_and), *BITS),
    oracle("aclnnBitwiseNot", via_signed(torch.bitwise_not)),
    oracle("aclnnLeftShift", via_signed(torch.bitwise_left_shift), *SHIFTS),
    oracle("aclnnRightShift", via_signed(torch.bitwise_right_shift), *SHIFTS),
    oracle(
        "aclnnLeftShifts",
        lambda x, bits: x.long() << bits,  # an INT64 scalar widens the tensor
        (SHIFTS[0][0], 9),
        (T(), 0),
        skip="UINT16 UINT32 UINT64",
    ),
    oracle(
        "aclnnIsClose",
        torch.isclose,
        (T(2, 3, 4), T(3, 1), 0.5, 0.25, False),
        (*EDGES, 0.0, 0.0, True),
        (*EDGES, 0.5, 0.0, False),
    ),
    oracle(
        "aclnnEqual",
        lambda x, y: torch.tensor([via_signed(torch.equal)(x, y)]),
        (T(values=[1, 0]), T(values=[1, 0])),
        EDGES,
        (T(edges=0), T(edges=0)),
        (T(values=[1, 1]), T(values=[1])),
        (T(0, 2), T(0, 2)),
        (T(0, 2), T(2, 0)),
    ),
    oracle(
        "aclnnIsInScalarTensor",
        lambda x, among, unique, invert: torch.isin(x, among, invert=invert),
        (1, T(12), False, False),
        (3, T(edges=0), False, False),
        (4, T(edges=0), True, False),
        (1.5, T(values=[1, 2]), False, True),
        (float("nan"), T(edges=0), False, False),
        (1, T(0), False, True),
    ),
    oracle(
        "aclnnIsInTensorScalar",
        lambda x, among, unique, invert: torch.isin(x, among, invert=invert),
        (T(3, 4), 1, False, False),
        (T(edges=0), 1, False, False),
        (T(edges=0), 1.5, True, True),
    ),
    oracle(
        "aclnnClamp",
        torch.clamp,
        (T(3, 4), 2, 1),
        (T(edges=0), 1, 2),
        (T(3, 4), None, 0.5),
        (T(), S(1, "INT32"), None),
        (T(3), 0, float("nan")),
    ),
    oracle("aclnnClampMin", torch.clamp_min, *BOUNDS),
    oracle("aclnnClampMax", torch.clamp_max, *BOUNDS),
    oracle(
        "aclnnClampTensor",
        torch.clamp,
        (T(3, 4), T(2, 1, 1), T(4)),
        (*EDGES, T(edges=2)),
        (T(4), None, T(3, 4, dtype="FLOAT")),
        (T(), T(), None),
        signed_zeros=False,
    ),
    *(
        oracle(name, function, *PAIRS, (T(3), T(3, dtype="FLOAT")), signed_zeros=False)
        for name, function in (
            ("aclnnClampMinTensor", torch.clamp_min),
            ("aclnnClampMaxTensor", torch.clamp_max),
            ("aclnnMaximum", torch.maximum),
            ("aclnnMinimum", torch.minimum),
        )
    ),
    oracle(
        "aclnnSWhere",
        lambda condition, x, y: torch.where(condition.bool(), x, y),
        *(
            (T(2, 1, 4), T(3, 1, dtype=first), T(4, dtype=second))
            for first, second in (
                ("FLOAT", "FLOAT"),
                ("BF16", "FLOAT16"),
                ("INT8", "UINT8"),
                ("BOOL", "BOOL"),
                ("UINT32", "UINT32"),
                ("COMPLEX64", "INT64"),
            )
        ),
    ),
)


@pytest.mark.parametrize(
    ("dtype", "offset", "step", "is_wrong"),
    [("c8", 1, 1, True), ("c8", 0, 1, False), ("c8", 1, 2, False), ("f4", 1, 1, False)],
)
def test_xor_of_a_complex_slice_gets_a_warning(dtype, offset, step, is_wrong):
    acl, stored = Acl(soc="950"), np.array([1, 0, 2, 3], dtype)
    name = "COMPLEX64" if dtype == "c8" else "FLOAT"
    x = acl.describe(acl.upload(stored), [2], name, [step], offset, [4])
    out, address = acl.tensor(np.zeros(2, bool))
    assert acl.run("aclnnLogicalXor", x, acl.tensor(np.ones(2, bool))[0], out) == 0
    assert list(acl.download(address, (2,), np.dtype(bool))) == list(stored[offset::step][:2] == 0)
    assert acl.rules == ["operator.unspecified"] * is_wrong


@pytest.mark.parametrize(("dtype", "codes"), [("HIFLOAT8", [8, 12]), ("FLOAT4_E2M1", [0x32])])
@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("aclnnGtTensor", [1.25, 1.5], [True, False]),
        ("aclnnGeTensor", [0.75, 1.5], [False, True]),
        ("aclnnEqual", [1, 1.5], [True]),
    ],
)
def test_the_950_compares_with_any_narrow_float(name, values, expected, dtype, codes):
    acl = Acl(soc="950")
    other = acl.describe(acl.upload(np.uint8(codes)), [2], dtype)  # 1 and 1.5
    out, address = acl.tensor(~np.array(expected))
    assert acl.run(name, acl.tensor(np.float32(values))[0], other, out) == 0
    assert list(acl.download(address, (len(expected),), np.dtype(bool))) == expected
