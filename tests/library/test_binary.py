"""What PyTorch cannot show of the elementwise operators: the vendor's own rules, and findings."""

import ml_dtypes
import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._base.dtypes import DType

INVALID, REFUSED = 161002, 561103


def run(acl, name, *inputs, out, out_dtype=None):
    tensors = [acl.tensor(each)[0] if isinstance(each, np.ndarray) else each for each in inputs]
    result, address = acl.tensor(out, out_dtype)
    assert acl.run(name, *tensors, result) == 0
    return acl.download(address, out.shape, out.dtype).tolist()


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("source", ["f2", "f4", "f8"])
@pytest.mark.parametrize("target", ["int32", "int64"])
def test_a_cast_to_integers_saturates_and_turns_nan_into_zero(acl, source, target):
    x, limits = np.array([np.nan, np.inf, -np.inf, -2.75], source), np.iinfo(target)
    actual = run(acl, "aclnnCast", x, DType[target.upper()], out=np.ones(4, target))
    assert actual == [0, limits.max, limits.min, -2]


# Codes of the published format: the ends of its range, of each width of mantissa, and specials.
HIFLOAT8 = {
    0x00: 0.0,
    0x01: 2.0**-22,
    0x07: 2.0**-16,
    0x08: 1.0,
    0x09: 1.125,
    0x10: 2.0,
    0x18: 0.5,
    0x2F: 15.0,
    0x40: 16.0,
    0x4F: 224.0,
    0x60: 256.0,
    0x6E: 2.0**15,
    0x6F: np.inf,
    0x7E: 2.0**-15,
    0x88: -1.0,
    0xEF: -np.inf,
}


def test_hifloat8_codes_decode():
    acl, codes = Acl(soc="950"), np.array([*HIFLOAT8, 0x80], np.uint8)
    x, _ = acl.tensor(codes, "HIFLOAT8")
    actual = run(acl, "aclnnCast", x, DType.FLOAT, out=np.ones(codes.size, "f4"))
    np.testing.assert_array_equal(actual, [*HIFLOAT8.values(), np.nan])


def test_hifloat8_rounds_ties_away_from_zero():
    expected = {value: code for code, value in HIFLOAT8.items()}
    expected |= {1.0625: 0x09, 1.06: 0x08, -1.0625: 0x89, -1e-9: 0, 40960: 0x6F, np.nan: 0x80}
    x, out = np.array([*expected], "f4"), np.ones(len(expected), "u1")
    actual = run(Acl(soc="950"), "aclnnCast", x, DType.HIFLOAT8, out=out, out_dtype="HIFLOAT8")
    assert actual == [*expected.values()]


def to_nibbles(acl, values, dtype):
    """The packed bytes, in a block of just their size, and a descriptor of them."""
    size = (values.size + 1) // 2
    address = acl.malloc(size)
    packed = acl.describe(address, values.shape, dtype)
    assert acl.run("aclnnCast", acl.tensor(values)[0], DType[dtype], packed) == 0
    return acl.download(address, size, np.uint8).tolist(), packed


def test_int4_packs_the_low_bits():
    acl = Acl(soc="950")
    assert to_nibbles(acl, ints(1, 2, -1, 7, -8, 19).reshape(3, 2), "INT4")[0] == [0x21, 0x7F, 0x38]
    assert acl.rules == []


def test_float4_e2m1_agrees_with_ml_dtypes():
    acl, values = Acl(soc="950"), np.arange(-64, 65, dtype="f4") / 8
    expected = values.astype(ml_dtypes.float4_e2m1fn)
    stored, packed = to_nibbles(acl, values, "FLOAT4_E2M1")
    codes = [half for byte in stored for half in (byte % 16, byte // 16)]
    assert codes[:-1] == expected.view(np.uint8).tolist()
    back = run(acl, "aclnnCast", packed, DType.FLOAT16, out=np.ones(values.size, "f2"))
    assert back == expected.astype("f2").tolist()
    assert acl.rules == []


def test_float4_e1m2_counts_quarters():
    acl, values = Acl(soc="950"), np.array([0.25, -1.75, 0.375, 0.625, 9, np.nan], "f2")
    stored, packed = to_nibbles(acl, values, "FLOAT4_E1M2")
    assert stored == [0xF1, 0x22, 0x07]
    back = run(acl, "aclnnCast", packed, DType.FLOAT, out=np.ones(6, "f4"))
    assert back == [0.25, -1.75, 0.5, 0.5, 1.75, 0]


@pytest.mark.parametrize(
    ("source", "target", "size", "step", "status", "rule"),
    [
        ("FLOAT", "FLOAT4_E2M1", 4, 2, REFUSED, "emulator.unsupported"),
        ("INT32", "INT4", 3, 1, INVALID, "call.failed"),
        ("INT32", "HIFLOAT8", 4, 1, REFUSED, "call.failed"),
        ("COMPLEX32", "FLOAT", 4, 1, REFUSED, "call.failed"),
    ],
)
def test_casts_that_are_left_out_or_have_no_kernel(source, target, size, step, status, rule):
    acl = Acl(soc="950")
    x, out = acl.describe(None, [size], source), acl.describe(None, [size], target, [step], 0, [8])
    assert acl.prepare("aclnnCast", x, DType[target], out)[0] == status
    assert acl.rules == [rule]


def test_halves_pair_into_complex32(acl):
    real, imag = np.array([1, -2], "f2"), np.array([np.inf], "f2")
    actual = run(acl, "aclnnComplex", real, imag, out=np.ones(2, "u4"), out_dtype="COMPLEX32")
    assert actual == [0x7C00_3C00, 0x7C00_C000]


def test_fmod_by_an_integer_zero_gives_minus_one_on_the_950():
    assert run(Acl(soc="950"), "aclnnFmodTensor", ints(7, 7), ints(0, 4), out=ints(0, 0)) == [-1, 3]


def test_an_integer_remainder_by_zero_is_the_dividend(acl):
    operands = ints(7, -7, 7), ints(0, 0, -3)
    assert run(acl, "aclnnRemainderTensorTensor", *operands, out=ints(1, 1, 1)) == [7, -7, -2]
    assert acl.rules == []


@pytest.mark.parametrize(
    ("name", "second", "more", "first_result"),
    [
        ("aclnnFloorDivide", 0, (), 4),
        ("aclnnFmodTensor", 0, (), 1),
        ("aclnnDivMod", 0, (2,), 4),
        ("aclnnLeftShift", 32, (), 36),
    ],
)
def test_operands_without_a_documented_result_are_reported(acl, name, second, more, first_result):
    assert run(acl, name, ints(9, 9), ints(2, second), *more, out=ints(0, 0))[0] == first_result
    assert acl.rules == ["operator.unspecified"]


def test_a_right_shift_takes_any_amount(acl):
    operands = ints(9, 9, 9, -9), ints(2, -1, 40, 40)
    assert run(acl, "aclnnRightShift", *operands, out=ints(1, 1, 1, 1)) == [2, 9, 0, -1]
    assert acl.rules == []


@pytest.mark.parametrize(
    ("soc", "dtype", "exponent", "status"),
    [
        ("950", "INT32", np.int64(-1), INVALID),
        ("950", "INT8", np.int64(128), INVALID),
        ("950", "FLOAT16", np.float32(1e6), INVALID),
        ("950", "FLOAT16", np.float32("inf"), 0),
        ("A2", "INT32", np.int64(-1), 0),
    ],
)
def test_the_950_checks_the_range_of_an_exponent(soc, dtype, exponent, status):
    acl = Acl(soc=soc)
    x = acl.describe(None, [4], dtype)
    assert acl.prepare("aclnnInplacePowTensorScalar", x, acl.scalar(exponent))[0] == status


@pytest.mark.parametrize(("step", "status"), [(1, 0), (2, INVALID)])
def test_logical_not_takes_nine_dimensions_if_they_are_contiguous(acl, step, status):
    x = acl.describe(None, [1] * 8 + [2], "BOOL", [step] * 9, storage=[4])
    assert acl.prepare("aclnnInplaceLogicalNot", x)[0] == status


@pytest.mark.parametrize("name", ["aclnnSum", "aclnnAddN"])
@pytest.mark.parametrize(("second", "rules"), [("f4", []), ("i4", ["operator.unspecified"])])
def test_a_list_whose_dtypes_a_kernel_misreads_is_reported(name, second, rules):
    acl = Acl(soc="A2")
    tensors = acl.tensor_list([acl.tensor(np.ones(2, each))[0] for each in ("f4", second)])
    run(acl, name, tensors, out=np.zeros(2, "f4"))
    assert acl.rules == rules
