"""Weights in tiles or in INT8, against PyTorch. tests/library/test_cube.py has their layouts."""

import numpy as np
import pytest
import torch


@pytest.mark.parametrize("shape", [(32, 48), (17, 20), (1, 70)])
def test_tiles(acl, shape):
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(1)).half()
    padded = torch.nn.functional.pad(weight, (0, -shape[1] % 16, 0, -shape[0] % 16))
    expected = torch.cat(padded.split(16, 1)).flatten().numpy()
    address = acl.upload(np.resize(weight.numpy(), expected.size))
    assert acl.run("aclnnTransMatmulWeight", acl.describe(address, shape, "FLOAT16")) == 0
    np.testing.assert_array_equal(acl.download(address, expected.size, "f2"), expected)


@pytest.mark.parametrize("group", [0, 32])
def test_quantised_product(acl, group):
    generator, rows = torch.Generator().manual_seed(2), 96 // (group or 96)
    shapes = ((5, 96), (rows, 40), (rows, 40), (40,))
    x, scale, offset, bias = (torch.randn(each, generator=generator).half() for each in shapes)
    weight = torch.randint(-128, 128, (96, 40), generator=generator, dtype=torch.int8)
    shift, factor = (each.double().repeat_interleave(96 // rows, 0) for each in (offset, scale))
    expected = torch.addmm(bias.double(), x.double(), (weight + shift) * factor)
    *given, added = (acl.tensor(each.numpy())[0] for each in (x, weight, scale, offset, bias))
    out, address = acl.tensor(np.zeros((5, 40), "f2"))
    assert acl.run("aclnnWeightQuantBatchMatmulV2", *given, None, None, added, group, out) == 0
    np.testing.assert_allclose(acl.download(address, (5, 40), "f2"), expected, 2**-10, 2**-10)
