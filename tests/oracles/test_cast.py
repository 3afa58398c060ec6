import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl

from aclnn_emu._base.dtypes import DType

INTEGERS = ["INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"]
OTHERS = ["FLOAT", "FLOAT16", "BF16", "DOUBLE", "BOOL", "COMPLEX64", "COMPLEX128"]
IN_TORCH = {
    "FLOAT": torch.float32,
    "FLOAT16": torch.float16,
    "BF16": torch.bfloat16,
    "DOUBLE": torch.float64,
    "BOOL": torch.bool,
    "COMPLEX32": torch.complex32,
    "COMPLEX64": torch.complex64,
    "COMPLEX128": torch.complex128,
    "FLOAT8_E5M2": torch.float8_e5m2,
    "FLOAT8_E4M3FN": torch.float8_e4m3fn,
} | {name: getattr(torch, name.lower()) for name in INTEGERS}
VALUES = torch.tensor([0, 1, 0.3, 0.99, 1.5, 2.5, 2.75, 17, 100.6, 1.125, 1.0625], dtype=float)
NARROW_PAIRS = [
    *((wide, narrow) for wide in OTHERS[:3] for narrow in ("FLOAT8_E5M2", "FLOAT8_E4M3FN")),
    ("FLOAT16", "COMPLEX32"),
    ("COMPLEX64", "COMPLEX32"),
]

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex", "ignore:ComplexHalf")

test = differential(
    oracle(
        "aclnnCast",
        lambda x, dtype: x.to(dtype),
        (T(3, 4, low=0, high=100), "INT32"),
        (T(), "BOOL"),
        (T(edges=0), "BOOL"),
        (T(0, 3), "INT8"),
    )
)


def check(acl, source, target, values):
    x = values.to(IN_TORCH[source])
    expected = x.to(IN_TORCH[target]).view(torch.uint8).numpy()
    address = acl.malloc(expected.size)
    given = acl.describe(acl.upload(x.view(torch.uint8).numpy()), x.shape, source)
    assert acl.run("aclnnCast", given, DType[target], acl.describe(address, x.shape, target)) == 0
    actual = acl.download(address, expected.shape, np.uint8)
    np.testing.assert_array_equal(actual, expected, f"{source} to {target}")


@pytest.mark.parametrize("source", INTEGERS + OTHERS)
def test_every_usual_pair_gives_the_same_bits(acl, source):
    for target in INTEGERS + OTHERS:
        is_signed = "U" not in (source[0], target[0])
        values = torch.cat((VALUES, -VALUES)) if is_signed else VALUES
        check(acl, source, target, values + 0.5j if source.startswith("COMPLEX") else values)


@pytest.mark.parametrize(("wide", "narrow"), NARROW_PAIRS)
def test_the_narrow_dtypes_of_the_950(wide, narrow):
    acl, values = Acl(soc="950"), VALUES - 0.3j if wide == "COMPLEX64" else -VALUES
    check(acl, wide, narrow, values)
    check(acl, narrow, wide, values)
