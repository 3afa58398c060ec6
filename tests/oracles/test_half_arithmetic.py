"""Large dense FLOAT16 and BF16 operands go to a kernel, which must give PyTorch's bits."""

import numpy as np
import pytest
import torch

from aclnn_emu._base.dtypes import DType

COUNT = 70_001  # more than one part, with a tail


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BF16])
@pytest.mark.parametrize(
    ("name", "alpha"), [("Add", 1), ("Add", 2), ("Sub", 1), ("Mul", None), ("Div", None)]
)
def test_every_kind_of_value(acl, name, alpha, dtype, is_in_place):
    bits = np.random.default_rng(0).integers(1 << 16, size=(3, COUNT), dtype=np.uint16)
    kind = torch.float16 if dtype is DType.FLOAT16 else torch.bfloat16
    left, right, _ = torch.tensor(bits).view(kind).float()
    expected = getattr(torch, name.lower())(left, right * (alpha or 1)).to(kind)
    (x, at_x), (y, _), (out, at_out) = (acl.tensor(each, dtype) for each in bits)
    arguments = [x, y] + ([acl.scalar(np.float32(alpha))] if alpha else [])
    if is_in_place:
        assert acl.run(f"aclnnInplace{name}", *arguments) == 0
    else:
        assert acl.run(f"aclnn{name}", *arguments, out) == 0
    found = torch.tensor(acl.download(at_x if is_in_place else at_out, COUNT, np.uint16)).view(kind)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
