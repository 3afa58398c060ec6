"""An overlap is harmless where the vendor's operator works on a copy in its workspace."""

import numpy as np
import pytest
from support.library import Acl

DENSE, SPACED, TRANSPOSED = [2, 1], [8, 2], [1, 2]
VALUES = np.arange(1, 17, dtype=np.float32)


def views(acl, *strides):
    """Of one block, each one element further on."""
    address = acl.upload(VALUES)
    return address, *(
        acl.describe(address, [2, 2], "FLOAT", each, at, [16]) for at, each in enumerate(strides)
    )


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("soc", ["A2", "950"])
def test_a_conjugate_in_place_from_views_of_the_parts(soc, count):
    acl, numbers = Acl(soc=soc), np.array([1 + 2j, 3 - 4j, 5j][:count], np.complex64)
    z, address = acl.tensor(numbers)
    real = acl.describe(address, [count], "FLOAT", [2], 0, [2 * count])
    assert acl.run("aclnnComplex", real, acl.tensor(-numbers.imag)[0], z) == 0
    assert acl.download(address, count, np.complex64).tolist() == numbers.conj().tolist()
    assert acl.rules == []


@pytest.mark.parametrize(
    ("soc", "operator", "source", "target", "is_unsafe"),
    [
        ("A2", "aclnnMul", DENSE, DENSE, True),
        ("A2", "aclnnMul", SPACED, DENSE, False),
        ("A2", "aclnnMul", TRANSPOSED, DENSE, False),
        ("A2", "aclnnMul", DENSE, SPACED, False),
        ("950", "aclnnMul", SPACED, DENSE, True),  # its kernel follows the strides
        ("950", "aclnnMul", SPACED, TRANSPOSED, False),
        ("950", "aclnnMaximum", SPACED, DENSE, False),
        ("A2", "aclnnMatmul", SPACED, DENSE, False),
        ("A2", "aclnnMatmul", TRANSPOSED, DENSE, True),  # the cube reads it where it is
        ("A2", "aclnnMatmul", [4, 1], DENSE, False),
        ("950", "aclnnMatmul", [4, 1], DENSE, True),
    ],
)
def test_an_output_on_top_of_an_input(soc, operator, source, target, is_unsafe):
    acl, other = Acl(soc=soc), np.float32([[2, 7], [0, 1]])
    address, x, out = views(acl, source, target)
    assert acl.run(operator, x, acl.tensor(other)[0], out, *[0] * (operator == "aclnnMatmul")) == 0
    assert acl.rules == ["memory.overlap"] * is_unsafe

    def elements(block, strides):
        return np.lib.stride_tricks.as_strided(block, (2, 2), [4 * each for each in strides])

    function = {"aclnnMul": np.multiply, "aclnnMaximum": np.maximum, "aclnnMatmul": np.matmul}
    result = elements(acl.download(address, 16, np.float32)[1:], target)
    assert result.tolist() == function[operator](elements(VALUES, source), other).tolist()


@pytest.mark.parametrize(("source", "is_unsafe"), [(DENSE, True), (SPACED, False)])
def test_a_copy_goes_straight_into_a_strided_target(acl, source, is_unsafe):
    _, src, target = views(acl, source, TRANSPOSED)
    assert acl.run("aclnnInplaceCopy", target, src) == 0
    assert acl.rules == ["memory.overlap"] * is_unsafe


def test_a_strided_input_inside_the_workspace_is_still_reported(acl):
    pool = acl.upload(np.ones(1024, np.float32))
    x, out = acl.describe(pool, [2, 2], "FLOAT", SPACED, 0, [16]), acl.tensor(np.eye(2, dtype="f"))
    _, size, executor = acl.prepare("aclnnNeg", x, out[0])
    acl.ok("aclnnNeg", pool, size, executor, None)
    assert acl.rules == ["memory.overlap"]
