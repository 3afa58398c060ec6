"""`explain OPERATOR` states shapes and limits."""

import pytest

from aclnn_emu._cli.constraints import constraints
from aclnn_emu._ops import all_operators


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("aclnnSoftmax", "dim: ", "an axis of self"),
        ("aclnnSoftmax", "out: ", "; the shape of self"),
        ("aclnnAdd", "out: ", "the broadcast shape of self, other"),
        ("aclnnMatmul", "mat2: ", "; rank 1 to 6"),
        ("aclnnMatmul", "  self is ... and mat2 is ...", "must match the rows of the second"),
        ("aclnnConvolution", "bias: ", "; format ND NCL NCHW NCDHW; may be null"),
        ("aclnnConvolution", "Same rank: ", "input, weight, output"),
        ("aclnnConvolution", "  groups is ...", "up to 65535"),
        ("aclnnInplaceQuantScatter", "  selfRef is ...", "must be a multiple of 32"),
    ],
)
def test_a_constraint_is_stated(name, start, end):
    lines = constraints(all_operators()[name])
    assert any(line.startswith(start) and line.endswith(end) for line in lines), lines


def test_an_in_place_twin_compares_no_tensor_with_itself():
    lines = constraints(all_operators()["aclnnInplaceRelu"])
    assert not [line for line in lines if line.startswith("Same") or "shape of" in line]
