"""NaNs that the 950's sorting kernels misplace, and neighbouring calls that they get right."""

import numpy as np
import pytest
from support.library import Acl

NAN = np.float32("nan")
SIGNED = np.copysign(NAN, -1)
CORES = 64
SOC = "950PR_9589"


def lines_with(nan, count, length, dtype="f4", at=1):
    """Ascending lines, the last of which has a NaN."""
    lines = np.tile(np.arange(length, dtype=dtype), (count, 1))
    lines[-1, at] = nan
    return lines


def run(name, x, *arguments, outputs, soc=SOC):
    """The warning, if there is one. An output is a shape and a dtype."""
    acl = Acl(soc=soc) if soc else Acl()
    tensors = [acl.tensor(np.zeros(*each))[0] for each in outputs]
    assert acl.run("aclnn" + name, acl.tensor(x)[0], *arguments, *tensors) == 0
    assert acl.rules in ([], ["operator.unspecified"])
    return "".join(each["message"] for each in acl.findings)


def pair(shape, x):
    return [(shape, x.dtype), (shape, "i8")]


def check(message, fault):
    assert fault in message if fault else not message


@pytest.mark.parametrize(
    ("nan", "count", "length", "dtype", "fault"),
    [
        (NAN, 15 * CORES, 4, "f4", None),
        (NAN, 15 * CORES + 1, 4, "f4", "past a NaN"),
        (NAN, 47 * CORES, 5, "f2", None),
        (NAN, 63 * CORES, 8, "f2", "past a NaN"),
        (NAN, 63 * CORES, 9, "f4", None),
        (NAN, 64 * CORES, 4, "f4", None),
        (SIGNED, 64 * CORES, 24, "f4", None),
        (SIGNED, 1, 1025, "f2", None),
    ],
)
def test_the_shape_decides_which_kernel_sorts(nan, count, length, dtype, fault):
    x = lines_with(nan, count, length, dtype)
    check(run("Sort", x, True, 1, False, outputs=pair(x.shape, x)), fault)
    check(run("Argsort", x.T.copy(), 0, True, outputs=[(x.T.shape, "i8")]), fault)


@pytest.mark.parametrize(
    ("at", "descending", "soc", "fault"),
    [
        (3, False, SOC, None),
        (3, True, SOC, "past a NaN"),
        (0, True, SOC, None),
        (0, False, SOC, "past a NaN"),
        (1, False, "A2", None),
        (1, False, None, None),
    ],
)
def test_a_nan_in_its_place_or_another_product_is_not_reported(at, descending, soc, fault):
    x = lines_with(NAN, 20 * CORES, 4, at=at)
    check(run("Sort", x, True, 1, descending, outputs=pair(x.shape, x), soc=soc), fault)


@pytest.mark.parametrize(
    ("nan", "count", "length", "k", "fault"),
    [
        (SIGNED, 1, 2000, 5, None),
        (NAN, 20 * CORES, 4, 4, "past a NaN"),
        (NAN, 20 * CORES, 4, 2, None),
    ],
)
def test_topk(nan, count, length, k, fault):
    x = lines_with(nan, count, length)
    check(run("Topk", x, k, 1, True, True, outputs=pair((count, k), x)), fault)


@pytest.mark.parametrize(
    ("name", "k", "at", "fault"),
    [
        ("Kthvalue", [1], 1, None),
        ("Kthvalue", [2], 1, "past a NaN"),
        ("MedianDim", [], 1, "past a NaN"),
        ("MedianDim", [], 2, None),
        ("NanMedianDim", [], 1, "past a NaN"),
        ("NanMedianDim", [], 2, None),
    ],
)
def test_only_the_chosen_rank_matters(name, k, at, fault):
    x = lines_with(NAN, 20 * CORES, 4, at=at)
    check(run(name, x, *k, 1, False, outputs=pair(len(x), x)), fault)


@pytest.mark.parametrize(
    ("rows", "dtype", "fault"),
    [
        ([[1], [NAN], [1]], "f4", "equal to every value"),
        ([[1, 5], [NAN, 2]], "f2", "equal to every value"),
        ([[1], [2], [NAN]], "f4", None),
        ([[2, NAN], [1, 3]], "f4", None),
        ([[1], [NAN], [1]], "f8", None),
        ([[1], [SIGNED]], "f8", None),
    ],
)
def test_unique_slices(rows, dtype, fault):
    x = np.array(rows, dtype)
    outputs = [(x.shape, dtype), (len(x), "i8"), (len(x), "i8")]
    check(run("UniqueDim", x, True, True, 0, outputs=outputs), fault)
