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


def test_a_transposed_view_keeps_its_strides_beside_the_tiles(acl):
    """So a product takes the tiles for those of the transposed matrix."""
    stored = torch.arange(256.0).reshape(16, 16).half()
    weight = acl.describe(acl.upload(stored.numpy()), (16, 16), "FLOAT16", (1, 16))
    assert acl.run("aclnnTransMatmulWeight", weight) == 0
    x, (out, address) = acl.tensor(np.eye(16, dtype="f2"))[0], acl.tensor(np.zeros((16, 16), "f2"))
    assert acl.run("aclnnMatmulWeightNz", x, weight, out, 0) == 0
    np.testing.assert_array_equal(acl.download(address, (16, 16), "f2"), stored)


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
