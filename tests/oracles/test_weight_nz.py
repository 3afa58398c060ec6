"""Products with a weight in FRACTAL_NZ, and permuted ones, against PyTorch on the plain weight."""

import numpy as np
import pytest
import torch
from support.library import Acl, int64s
from torch.nn.functional import pad

FRACTAL_NZ = 29
NAMES = {torch.half: "FLOAT16", torch.bfloat16: "BF16", torch.float: "FLOAT", torch.int8: "INT8"}
NAMES[torch.int64] = "INT64"
AS_IS, ROWS_FIRST, TRANSPOSED = (0, 1, 2), (1, 0, 2), (0, 2, 1)


@pytest.fixture(params=["A2", "950"])
def acl(request):
    return Acl(soc=request.param)


def whole_numbers(*shape, dtype=torch.half):
    """Their products and sums are exact, even in BF16."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-2, 3, shape, generator=generator).to(dtype)


def upload(acl, x):
    return acl.upload(x.contiguous().view(torch.uint8).numpy())


def plain(acl, x):
    return acl.describe(upload(acl, x), x.shape, NAMES[x.dtype])


def tiled(acl, x, is_transposed=False, width=16):
    """The padding holds NaN, which must not count."""
    stored = x.mT if is_transposed else x
    padded = pad(stored, (0, -stored.shape[-1] % width, 0, -stored.shape[-2] % 16), value=np.nan)
    tiles = torch.stack(padded.split(width, -1), -3).unflatten(-2, (-1, 16))
    strides = stored.contiguous().mT.stride() if is_transposed else None
    return acl.describe(
        upload(acl, tiles), x.shape, NAMES[x.dtype], strides, 0, tiles.shape, FRACTAL_NZ
    )


def check(acl, operator, before, expected, after=(), rules=()):
    address = acl.malloc(expected.nbytes)
    out = acl.describe(address, expected.shape, NAMES[expected.dtype])
    assert acl.run(operator, *before, out, *after) == 0
    found = torch.from_numpy(acl.download(address, expected.nbytes, "u1")).view(expected.dtype)
    torch.testing.assert_close(found.reshape(expected.shape), expected, rtol=0, atol=0)
    assert acl.rules == list(rules)


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(3, 20, 37), (1, 32, 48)])
def test_matrices(acl, dtype, is_transposed, m, k, n):
    x, w, bias = (whole_numbers(*each, dtype=dtype) for each in ((m, k), (k, n), (n,)))
    operands = plain(acl, x), tiled(acl, w, is_transposed)
    check(acl, "aclnnMatmulWeightNz", operands, x @ w, [0])
    factors = acl.scalar(np.float32(3)), acl.scalar(np.float32(-2))
    expected = torch.addmm(bias, x, w, beta=3, alpha=-2)
    check(acl, "aclnnAddmmWeightNz", (plain(acl, bias), *operands, *factors), expected, [0])


def test_addmm_keeps_a_product_whose_factor_is_tiny(acl):
    x, w, alpha = whole_numbers(3, 20), whole_numbers(20, 37), 2.0**-30
    factors = acl.scalar(np.float32(1)), acl.scalar(np.float32(alpha))
    operands = plain(acl, torch.zeros(37)), plain(acl, x), tiled(acl, w), *factors
    check(acl, "aclnnAddmmWeightNz", operands, alpha * (x.float() @ w.float()), [0])


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("batches", [(2, 2), (1, 3), (3, 1)])
def test_batches(acl, is_transposed, batches):
    x, w = whole_numbers(batches[0], 3, 20), whole_numbers(batches[1], 20, 37)
    operands = plain(acl, x), tiled(acl, w, is_transposed)
    for expected in (x @ w, x.float() @ w.float()):
        check(acl, "aclnnBatchMatMulWeightNz", operands, expected, [0])


@pytest.mark.parametrize(("width", "rules"), [(8, []), (16, ["operator.unspecified"])])
def test_a_float_weight_in_the_tiles_of_float16_is_reported(width, rules):
    acl, x, w = Acl(soc="A2"), whole_numbers(3, 20).float(), whole_numbers(20, 32).float()
    operands = plain(acl, x), tiled(acl, w, width=width)
    check(acl, "aclnnMatmulWeightNz", operands, x @ w, [0], rules)


@pytest.mark.parametrize(
    ("operator", "soc", "mode", "is_narrow"),
    [
        ("aclnnMm", "310P", 0, True),
        ("aclnnMatmul", "A2", 0, True),
        ("aclnnAddmm", "950", 0, True),
        ("aclnnAddmm", "A2", 0, False),
        ("aclnnMatmulWeightNz", "950", 0, False),
        ("aclnnMatmulWeightNz", "950", 2, True),
        ("aclnnMatmulWeightNz", "310P", -1, True),
        ("aclnnAddmmWeightNz", "950", 2, True),
        ("aclnnAddmmWeightNz", "A2", 2, False),
        ("aclnnBatchMatMulWeightNz", "A2", 2, True),
    ],
)
def test_a_product_of_tiles_may_pass_through_float16(operator, soc, mode, is_narrow):
    acl, batch = Acl(soc=soc), (2,) * ("Batch" in operator)
    x, w = torch.tensor([2048, 1]).half().expand(*batch, 2, 2), torch.ones(*batch, 2, 2).half()
    operands, exact = (plain(acl, x), tiled(acl, w)), x.float() @ w.float()
    if "Addmm" in operator:
        operands = plain(acl, torch.zeros(2, 2)), *operands, acl.scalar(1.0), acl.scalar(1.0)
    check(acl, operator, operands, exact.half().float() if is_narrow else exact, [mode])


def test_bf16_keeps_a_float_weight_from_float16():
    acl, x = Acl(soc="A2"), torch.tensor([[1, -1]]).bfloat16()
    w = torch.tensor([[2049.0] * 2, [2048.0] * 2])
    operands = plain(acl, x), tiled(acl, w, width=8)
    check(acl, "aclnnMatmulWeightNz", operands, (x.float() @ w).bfloat16(), [2])


@pytest.mark.parametrize(
    ("dtype", "rules"), [(torch.half, []), (torch.float, ["operator.unspecified"])]
)
def test_a_lone_addend_that_needs_a_cast_is_reported(acl, dtype, rules):
    addend, x = whole_numbers(3, 16), acl.describe(None, (3, 0), "FLOAT16")
    w = acl.describe(None, (0, 16), "FLOAT16", None, 0, (1, 0, 16, 16), FRACTAL_NZ)
    operands = plain(acl, addend), x, w, acl.scalar(2.0), acl.scalar(1.0)
    check(acl, "aclnnAddmmWeightNz", operands, 2 * addend.to(dtype), [0], rules)


def permuted(acl, x1, x2, first=ROWS_FIRST, second=AS_IS, splits=1, scale=None, mode=0):
    orders = [acl.aclCreateIntArray(int64s(each), 3) for each in (first, second, ROWS_FIRST)]
    return plain(acl, x1.permute(first)), x2, None, scale, *orders, mode, splits


@pytest.mark.parametrize(
    ("soc", "suffix", "place"), [("A2", "", plain), ("950", "", plain), ("950", "WeightNz", tiled)]
)
@pytest.mark.parametrize(
    ("first", "second", "splits"),
    [(AS_IS, AS_IS, 1), (ROWS_FIRST, AS_IS, 1), (ROWS_FIRST, TRANSPOSED, 1), (AS_IS, AS_IS, 2)],
)
def test_permuted_products(soc, suffix, place, first, second, splits):
    acl, x1, x2 = Acl(soc=soc), whole_numbers(6, 3, 16), whole_numbers(6, 16, 32)
    expected = torch.einsum("bmk,bkn->mbn", x1, x2)
    if splits > 1:
        expected = torch.stack(expected.flatten(1).chunk(splits, 1))
    arguments = permuted(acl, x1, place(acl, x2.permute(second)), first, second, splits)
    check(acl, "aclnnTransposeBatchMatMul" + suffix, arguments, expected)


def test_a_permuted_product_scaled_to_int8(acl):
    x1, x2 = whole_numbers(2, 3, 16), whole_numbers(2, 16, 8)
    scale, offset = torch.arange(-8, 8) * 2.25, torch.arange(16) % 5 * 7 - 14
    words = scale.view(torch.int32).long() & 0xFFFFFFFF | (offset & 0x1FF) << 37 | 1 << 46
    product = torch.einsum("bmk,bkn->mbn", x1, x2).float().reshape(3, 1, 16)
    expected = ((product * scale).round() + offset).clamp(-128, 127).to(torch.int8)
    arguments = permuted(acl, x1, plain(acl, x2), scale=plain(acl, words))
    check(acl, "aclnnTransposeBatchMatMul", arguments, expected)


def test_a_permuted_product_saturates_to_9_bits_before_its_offset(acl):
    one = torch.ones(1, 1, 1).half()
    words = torch.tensor([300.0]).view(torch.int32).long() | (-200 & 0x1FF) << 37 | 1 << 46
    arguments = permuted(acl, one, plain(acl, one), scale=plain(acl, words))
    check(acl, "aclnnTransposeBatchMatMul", arguments, (one * (255 - 200)).to(torch.int8))


@pytest.mark.parametrize(("mode", "result"), [(1, 1 + 2.0**-20), (2, 1 + 2.0**-20), (3, 1.0)])
def test_only_use_hf32_rounds_a_permuted_product(acl, mode, result):
    one = torch.ones(1, 1, 1)
    arguments = permuted(acl, one + 2.0**-20, plain(acl, one), mode=mode)
    check(acl, "aclnnTransposeBatchMatMul", arguments, one * result)


def test_tiles_given_to_the_plain_permuted_product_are_reported(acl):
    x1, x2 = whole_numbers(2, 3, 16), whole_numbers(2, 16, 32)
    arguments, expected = permuted(acl, x1, tiled(acl, x2)), (x1 @ x2).transpose(0, 1)
    check(acl, "aclnnTransposeBatchMatMul", arguments, expected, rules=["operator.unspecified"])
