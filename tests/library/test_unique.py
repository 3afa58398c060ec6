"""The outputs that the kernels of the unique operators write and resize themselves."""

import ctypes

import numpy as np
import pytest
from support.library import Acl

OUTPUTS = {"valueOut": "FLOAT", "inverseOut": "INT64", "countsOut": "INT64"}


def run(acl, name, flags, strided=None):
    """Returns the shapes that the outputs have afterwards."""
    x, _ = acl.tensor(np.array([1, 1, 2, 3], np.float32))
    outputs = [
        acl.describe(acl.malloc(64), [4], dtype, *([[2], 0, [8]] if each == strided else []))
        for each, dtype in OUTPUTS.items()
    ]
    assert acl.run(name, x, *flags, *outputs) == 0
    return [shape_of(acl, each) for each in outputs]


def shape_of(acl, tensor):
    sizes, rank = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64()
    acl.ok("aclGetViewShape", tensor, ctypes.byref(sizes), ctypes.byref(rank))
    return sizes[: rank.value]


@pytest.mark.parametrize(
    ("soc", "name", "flags", "strided", "warns"),
    [
        ("950", "aclnnUniqueConsecutive", (False, False, 1000), "valueOut", True),
        ("950", "aclnnUniqueConsecutive", (False, True, 1000), "countsOut", True),
        ("950", "aclnnUniqueConsecutive", (False, True, 1000), "inverseOut", False),
        ("A2", "aclnnUniqueConsecutive", (True, False, 0), "inverseOut", True),
        ("950", "aclnnUnique2", (True, True, True), "valueOut", True),
        ("A2", "aclnnUnique2", (True, False, True), "inverseOut", True),
        ("A2", "aclnnUnique2", (True, True, False), "countsOut", False),
        ("A2", "aclnnUnique2", (True, True, True), None, False),
        ("950", "aclnnUniqueDim", (True, False, 0), "countsOut", True),
    ],
)
def test_a_strided_output_is_reported_if_the_kernel_writes_it(soc, name, flags, strided, warns):
    acl = Acl(soc=soc)
    run(acl, name, flags, strided)
    assert acl.rules == ["operator.unspecified"] * warns
    assert all(f"{strided} has strides [2]" in each["message"] for each in acl.findings)


@pytest.mark.parametrize(
    ("soc", "name", "flags", "shapes"),
    [
        ("950", "aclnnUniqueConsecutive", (False, False, 1000), [[3], [1], [1]]),
        ("950", "aclnnUniqueConsecutive", (False, True, 1000), [[3], [1], [3]]),
        ("950", "aclnnUniqueConsecutive", (True, False, 1000), [[3], [4], [4]]),
        ("950", "aclnnUniqueConsecutive", (False, False, 0), [[3], [4], [4]]),
        ("A2", "aclnnUniqueConsecutive", (False, False, 1000), [[3], [4], [4]]),
        ("950", "aclnnUniqueDim", (True, False, 0), [[3], [1], [3]]),
        ("A2", "aclnnUniqueDim", (True, False, 0), [[3], [4], [3]]),
    ],
)
def test_the_kernels_of_the_950_shrink_unwanted_outputs(soc, name, flags, shapes):
    assert run(Acl(soc=soc), name, flags) == shapes


@pytest.mark.parametrize(
    ("soc", "dtype", "length"), [("950", np.int32, 4), ("950", np.float64, 3), ("A2", np.int32, 3)]
)
def test_only_the_ai_cpu_shrinks_the_counts_of_unique2(soc, dtype, length):
    acl = Acl(soc=soc)
    x, values = (acl.tensor(np.array([3, 1, 1, 2], dtype))[0] for _ in range(2))
    (inverse, _), (counts, address) = (acl.tensor(np.full(4, 9)) for _ in range(2))
    assert acl.run("aclnnUnique2", x, True, False, True, values, inverse, counts) == 0
    assert (shape_of(acl, values), shape_of(acl, counts)) == ([3], [length])
    assert acl.download(address, 4, np.int64).tolist() == [2, 1, 1, 9]
