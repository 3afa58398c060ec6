"""Valid calls whose plain computation would need far more memory than their operands."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from support.draws import small_numbers
from support.library import int64s

NCHW = 0
MOST = 96 << 20  # bytes; the plain computation of each call needs several times that
small = partial(small_numbers, dtype=np.float32)


def ints(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def image(acl, array):
    return acl.describe(acl.upload(array), array.shape, "FLOAT", form=NCHW)


def result_of(acl, operator, shape, before, after=(), form=2, dtype="FLOAT"):
    kind = {"FLOAT": np.float32, "FLOAT16": np.float16}[dtype]
    address = acl.upload(np.zeros(shape, kind))
    out = acl.describe(address, shape, dtype, form=form)
    tracemalloc.start()
    try:
        status = acl.run(operator, *before, out, *after)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (status, acl.rules) == (0, [])
    assert peak < MOST
    return acl.download(address, shape, kind)


def convolved(acl, x, weight, shape, stride=(1, 1), padding=(0, 0), transposed=False):
    geometry = ints(acl, *stride), ints(acl, *padding), ints(acl, 1, 1), transposed, ints(acl, 0, 0)
    before = image(acl, x), image(acl, weight), None, *geometry, 1
    return result_of(acl, "aclnnConvolution", shape, before, [0], NCHW)


@pytest.mark.parametrize(
    ("left", "right"), [((4096, 3, 4), (1, 4, 4096)), ((1, 4096, 4), (4096, 4, 3))]
)
def test_addbmm_does_not_repeat_a_broadcast_matrix(acl, left, right):
    left, right = small(*left), small(*right)
    addend = small(left.shape[1], right.shape[2])
    tensors = [acl.tensor(each)[0] for each in (addend, left, right)]
    before = *tensors, acl.scalar(2.0), acl.scalar(1.0)
    result = result_of(acl, "aclnnAddbmm", addend.shape, before, [0])
    assert np.array_equal(result, 2 * addend + left.sum(0) @ right.sum(0))


@pytest.mark.parametrize("far", [2**40, 2**61])
def test_padding_and_dilation_may_be_huge(acl, far):
    x, weight = small(1, 2, 3, 3), small(2, 1, 3, 3)
    geometry = ints(acl, 1, 1), ints(acl, far, far), ints(acl, far, far)
    before = image(acl, x), image(acl, weight), ints(acl, 3, 3), None, *geometry
    result = result_of(acl, "aclnnConvDepthwise2d", x.shape, before, [0], NCHW)
    assert np.array_equal(result, x * weight[:, :, 1:2, 1])


def test_many_channels_are_not_padded_all_at_once(acl):
    x, weight = small(1, 2048, 2, 3), small(1, 2048, 1, 1)
    result = convolved(acl, x, weight, (1, 1, 202, 203), padding=(100, 100))
    assert np.array_equal(result[0, 0], np.pad((x * weight).sum((0, 1)), 100))


def test_a_long_row_is_not_unfolded_all_at_once(acl):
    x, weight = small(1, 1, 1, 1 << 16), small(1, 1, 1, 1024)
    expected = np.correlate(x.ravel(), weight.ravel())
    assert np.array_equal(convolved(acl, x, weight, (1, 1, 1, expected.size)).ravel(), expected)


def test_a_transposed_convolution_may_crop_nearly_everything(acl):
    x, weight = small(1, 1, 201, 202), small(1, 2048, 1, 1)
    result = convolved(acl, x, weight, (1, 2048, 1, 2), padding=(100, 100), transposed=True)
    assert np.array_equal(result, x[:, :, 100:101, 100:102] * weight)


def test_columns_of_a_tall_image_with_wide_padding(acl):
    height, margin = 4096, 8192
    x = small(1, height, 1) + 3
    window = [ints(acl, *each) for each in ((2, 1), (height - 1, 1), (0, margin), (1, 1))]
    columns = result_of(acl, "aclnnIm2col", (2, 2 * margin + 1), [acl.tensor(x)[0], *window])
    assert np.array_equal(columns, np.pad(x[0, [0, -1]], [(0, 0), (margin, margin)]))
    before = acl.tensor(columns + 1)[0], ints(acl, height, 1), *window
    expected = x + 1
    expected[0, 1:-1] = 0
    assert np.array_equal(result_of(acl, "aclnnIm2colBackward", x.shape, before), expected)


def attended(acl, query, key, value, length=None, table=None):
    """BNSD, with one head of keys."""
    caches = [acl.tensor_list([acl.tensor(each)[0]]) for each in (key, value)]
    lengths, blocks = length and ints(acl, length), None if table is None else acl.tensor(table)[0]
    optional = [None] * 3 + [lengths] + [None] * 7 + [blocks] + [None] * 9
    options = (query.shape[1], 0.25, 0, 0, b"BNSD", 1, 0, 0, key.shape[2], 0, False, 0, 0)
    before = acl.tensor(query)[0], *caches, *optional, *options
    operator = "aclnnFusedInferAttentionScoreV2"
    return result_of(acl, operator, query.shape, before, [None], dtype="FLOAT16")


def softmax_product(query, key, value, repeats):
    weights = np.exp(query.astype(float) @ key.T / 4) * repeats
    return weights @ value / weights.sum(-1, keepdims=True)


def test_a_block_table_may_repeat_its_blocks(acl):
    query, key, value = (small(n, 1, s, 64, dtype="f2") for n, s in ((1, 1), (2, 128), (2, 128)))
    table = np.int32([[0] * 3000 + [1] * 1000])
    result = attended(acl, query, key, value, table.size * 128, table)
    repeats = np.repeat([3, 1], 128)
    expected = softmax_product(query, key.reshape(-1, 64), value.reshape(-1, 64), repeats)
    np.testing.assert_allclose(result, expected, rtol=2e-3, atol=1e-3)


def test_many_heads_may_share_a_long_cache(acl):
    query, key, value = (small(1, *shape, 2, dtype="f2") for shape in ((2048, 1), (1, 4), (1, 4)))
    result = attended(acl, query, key.repeat(8192, 2), value.repeat(8192, 2))
    expected = softmax_product(query, key[0, 0], value[0, 0], 1)
    np.testing.assert_allclose(result, expected, rtol=2e-3, atol=1e-3)
