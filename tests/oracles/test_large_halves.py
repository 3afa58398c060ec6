"""Large FLOAT16 and BF16 tensors take other paths than small ones: tables, and a kernel of sums."""

import numpy as np
import pytest
import torch
from support.library import int64s

from aclnn_emu._base.dtypes import DType

KINDS = {DType.FLOAT16: torch.float16, DType.BF16: torch.bfloat16}
pytestmark = pytest.mark.parametrize("dtype", KINDS, ids=str)


def downloaded(acl, address, shape, dtype):
    return torch.tensor(acl.download(address, shape, np.uint16)).view(KINDS[dtype])


@pytest.mark.parametrize("name", ["Sigmoid", "InplaceSigmoid", "Muls"])
def test_a_function_of_every_kind_of_value(acl, dtype, name):
    bits = np.random.default_rng(0).integers(1 << 16, size=(3, 70_001), dtype=np.uint16)
    wide = torch.tensor(bits).view(KINDS[dtype]).float()
    for factor in range(2, 6):  # a table must not outlive its scalar
        (x, at_x), (out, at_out) = acl.tensor(bits, dtype), acl.tensor(bits * 0, dtype)
        scalars = [acl.scalar(np.float32(factor))] * (name == "Muls")
        is_in_place = name.startswith("Inplace")
        assert acl.run(f"aclnn{name}", x, *scalars, *[out] * (not is_in_place)) == 0
        found = downloaded(acl, at_x if is_in_place else at_out, bits.shape, dtype)
        expected = wide * factor if scalars else wide.sigmoid()
        torch.testing.assert_close(found, expected.to(KINDS[dtype]), equal_nan=True)


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((5, 9, 4096), [2]), ((7, 600, 48), [1, 2]), ((300, 501), [1]), ((512, 512), [0])],
)
def test_sums(acl, dtype, name, shape, axes):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(KINDS[dtype])
    expected = getattr(values.double(), name)(axes).to(KINDS[dtype])
    x, _ = acl.tensor(values.view(torch.uint16).numpy(), dtype)
    out, address = acl.tensor(np.zeros(expected.shape, np.uint16), dtype)
    operator = "aclnnReduceSum" if name == "sum" else "aclnnMean"
    assert (
        acl.run(operator, x, acl.aclCreateIntArray(int64s(axes), len(axes)), False, dtype, out) == 0
    )
    torch.testing.assert_close(downloaded(acl, address, expected.shape, dtype), expected)
