import numpy as np
import pytest
import torch
from support.differential import S, T, differential, oracle
from support.library import Acl

pytestmark = pytest.mark.filterwarnings("ignore:torch.range is deprecated")

UNSPECIFIED = ["operator.unspecified"]
FLOATS = "FLOAT FLOAT16 BF16 DOUBLE"
INTEGERS = "INT8 UINT8 INT16 INT32 INT64"
STEPS = [(0, 10, 3), (7, -5, -2), (0, 9, 3)]
FRACTIONS = [(0.5, 3.0, 0.25), (1.0, -1.0, -0.375), (S(0, "DOUBLE"), 1, S(0.1, "DOUBLE"))]

POWERS = [(-1, 2.5, 6, 10.0), (3, 0, 1, 2.0), (0, 100, 8, 1.1)]


def for_each(dtypes, name, function, *cases, **options):
    """For the operators that have no input tensor to take a dtype from."""
    return [
        oracle(name, function, *cases, dtypes=dtype, outputs=(dtype,), **options)
        for dtype in dtypes.split()
    ]


def in_double(function):
    return lambda *arguments: function(*arguments, dtype=torch.float64)


def in_int64(function):
    return lambda *arguments: function(*arguments, dtype=torch.int64)


def logspace_in(dtype):
    def held(values):
        return torch.as_tensor(values).to(dtype).double()

    return lambda start, end, steps, base: held(base) ** held(torch.linspace(start, end, steps))


def one_hot(x, count, on, off, axis):
    is_known = (x >= 0) & (x < count)
    hot = torch.nn.functional.one_hot(x.long() * is_known, count).bool() & is_known[..., None]
    return torch.where(hot, on.flatten()[0], off.flatten()[0]).movedim(-1, axis)


test = differential(
    *for_each(
        "FLOAT BF16 INT8 BOOL COMPLEX64",
        "aclnnInplaceFillScalar",
        lambda value: torch.full((2, 3), value),
        (2.5,),
        (-3,),
        (True,),
    ),
    *for_each(
        "FLOAT16 INT64 BOOL",
        "aclnnInplaceFillTensor",
        lambda value: torch.empty(2, 3).fill_(value.squeeze()),
        (T(dtype="FLOAT"),),
        (T(1, dtype="INT32"),),
    ),
    *for_each("FLOAT BF16 BOOL COMPLEX128", "aclnnInplaceZero", lambda: torch.zeros(2, 3), ()),
    *for_each("FLOAT16 INT16 BOOL", "aclnnInplaceOne", lambda: torch.ones(2, 3), ()),
    *for_each("FLOAT BF16 INT64 BOOL", "aclnnEye", torch.eye, (3, 4), (4, 2), (0, 2)),
    *for_each(FLOATS, "aclnnArange", in_double(torch.arange), *STEPS, *FRACTIONS, (1, 1, 1)),
    *for_each("INT32 INT64", "aclnnArange", torch.arange, *STEPS),
    *for_each("INT32", "aclnnArange", lambda *ends: torch.arange(*ends).int(), (0, 5.5, 1)),
    *for_each("INT64", "aclnnArange", torch.arange, (2**60, 2**60 + 5, 1)),
    *for_each("FLOAT", "aclnnRange", in_double(torch.range), *STEPS, *FRACTIONS),
    *for_each(
        "DOUBLE", "aclnnRange", in_double(torch.range), *STEPS, *FRACTIONS, warns=UNSPECIFIED
    ),
    *for_each("INT32 INT64", "aclnnRange", in_int64(torch.range), *STEPS, (1, 1, 1)),
    *for_each(
        FLOATS,
        "aclnnLinspace",
        in_double(torch.linspace),
        *[(-1.5, 4, steps) for steps in (7, 2, 1, 0)],
    ),
    *for_each(INTEGERS, "aclnnLinspace", in_int64(torch.linspace), (1, 20, 7), (9, 0, 5)),
    *for_each("FLOAT", "aclnnLogSpace", in_double(torch.logspace), *POWERS),
    *for_each("FLOAT16", "aclnnLogSpace", logspace_in(torch.float16), *POWERS),
    *for_each("BF16", "aclnnLogSpace", logspace_in(torch.bfloat16), *POWERS),
    *[
        oracle(
            "aclnnOneHot",
            one_hot,
            *[(T(3, 4, high=7), 5, T(2, dtype=dtype), T(dtype=dtype), axis) for axis in (-1, 0, 1)],
            outputs=(dtype,),
        )
        for dtype in ("FLOAT16", "INT32")
    ],
)

ZERO, TWO, TENTH = np.int64(0), np.int64(2), np.float64(0.1)


@pytest.mark.parametrize(
    ("name", "soc", "arguments", "expected"),
    [
        ("aclnnLinspace", "950", (ZERO, TWO, 15), torch.linspace(0, 2, 15).long()),
        ("aclnnLinspace", "950", (ZERO, np.int64(4098), 3), torch.tensor([0, 2049, 4098]).short()),
        (
            "aclnnLinspace",
            "A2",
            (ZERO, np.int64(4098), 3),
            torch.tensor([0, 2049, 4098]).half().short(),
        ),
        ("aclnnLinspace", "A2", (ZERO, np.int64(32767), 2), torch.tensor([0, 32767]).short()),
        ("aclnnLinspace", "A2", (ZERO, np.int64(2**31 - 1), 2), torch.tensor([0, 2**31 - 1]).int()),
        ("aclnnRange", "950", (TENTH, np.float64(0.3), TENTH), torch.tensor([0.1, 0.2, 0.3])),
        (
            "aclnnArange",
            "950",
            (np.int64(-1), TENTH / 2, TENTH),
            (torch.tensor([0.1]).double() * torch.arange(11) - 1).float(),
        ),
    ],
)
def test_a_progression_has_the_precision_of_its_kernel(name, soc, arguments, expected):
    acl, expected = Acl(soc=soc), expected.numpy()
    out, address = acl.tensor(np.ones_like(expected))
    values = [acl.scalar(each) if isinstance(each, np.generic) else each for each in arguments]
    assert acl.run(name, *values, out) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, expected.dtype), expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32("nan"), np.False_),
        (np.float32(1e-8), np.False_),
        (np.float64(1e-8), np.True_),
        (np.complex64(2), np.float32(0)),
    ],
)
def test_a_fill_converts_its_scalar_as_the_vendor_does(value, expected):
    acl = Acl()
    target, address = acl.tensor(np.full(1, not expected, expected.dtype))
    assert acl.run("aclnnInplaceFillScalar", target, acl.scalar(value)) == 0
    assert acl.download(address, (1,), expected.dtype) == expected


@pytest.mark.parametrize(
    ("start", "end", "step", "size", "rules"),
    [
        (0.0, 1023.0, 1.0, 1024, []),
        (0.0, 0.3, 0.1, 3, []),
        (0.0, 0.3, 0.1, 4, []),
        (4.0, 0.5, -1.0, 4, []),
        (4.0, 1.0, -1.0, 4, UNSPECIFIED),
        (0.0, 1024.0, 1.0, 1025, UNSPECIFIED),
    ],
)
def test_a_closed_range_of_double_is_an_open_one_to_a_later_end(start, end, step, size, rules):
    acl = Acl(soc="950")
    out, address = acl.tensor(np.full(size, -1.0))
    assert acl.run("aclnnRange", *map(acl.scalar, (start, end, step)), out) == 0
    np.testing.assert_allclose(acl.download(address, size, "d"), start + step * np.arange(size))
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "steps", "dtype", "rules"),
    [
        ("A2", 40 * 8192, np.int32, UNSPECIFIED),
        ("A2", 39 * 8200 + 8192, np.int32, UNSPECIFIED),  # only the last core
        ("310P", 8 * 16384 - 1, np.uint8, UNSPECIFIED),
        ("A2", 40 * 4096, np.int32, []),
        ("A2", 40 * 8192, np.float32, []),
        ("950", 72 * 8192, np.int32, []),
    ],
)
def test_a_linspace_in_whole_chunks_is_reported_before_the_950(soc, steps, dtype, rules):
    acl = Acl(soc=soc)
    out, _ = acl.tensor(np.zeros(steps, dtype))
    assert acl.run("aclnnLinspace", acl.scalar(0), acl.scalar(100), steps, out) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(("steps", "rules"), [(40 * 8192, UNSPECIFIED), (40 * 4096, [])])
def test_a_logspace_of_bf16_in_whole_chunks_is_reported(steps, rules):
    acl = Acl(soc="A2")
    out, _ = acl.tensor(np.zeros(steps, np.uint16), "BF16")
    assert acl.run("aclnnLogSpace", acl.scalar(0), acl.scalar(1), steps, 2.0, out) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("count", "classes", "rules"),
    [(640 * 288, 19, UNSPECIFIED), (320 * 288, 19, []), (36 * 48640, 2, [])],
)
def test_one_hot_codes_in_whole_chunks_are_reported_on_the_950(count, classes, rules):
    acl = Acl(soc="950")
    labels, on, off = (acl.tensor(np.zeros(size, np.int64))[0] for size in (count, 1, 1))
    out, _ = acl.tensor(np.zeros((count, classes), np.int64))
    assert acl.run("aclnnOneHot", labels, classes, on, off, -1, out) == 0
    assert acl.rules == rules
