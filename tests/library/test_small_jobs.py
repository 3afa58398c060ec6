"""A small job with extreme arguments: the right result, in memory like that of its tensors."""

import tracemalloc

import numpy as np
import pytest
from support.library import BY_NUMPY_NAME, Acl, int64s

from aclnn_emu._ops.image import filters

NCHW = 0
N = 2000  # a table of N by N floats takes 16 MB
LINE = np.random.default_rng(0).random(N, np.float32)
ROW, COLUMN = LINE.reshape(1, 1, 1, N), LINE.reshape(1, 1, N, 1)


class Result:
    """Stands for an output among the arguments."""

    def __init__(self, expected, dtype=np.float32):
        self.expected = np.asarray(expected, dtype)


def check(name, *values, limit=4 << 20):
    """An array is a tensor, and a tuple an int array."""
    acl, results = Acl(soc="950"), []

    def argument(value):
        if isinstance(value, tuple):
            return acl.aclCreateIntArray(int64s(value), len(value))
        if not isinstance(value, np.ndarray | Result):
            return value
        array = np.full_like(value.expected, 77) if isinstance(value, Result) else value
        address = acl.upload(array)
        if isinstance(value, Result):
            results.append((address, value.expected))
        form = {"form": NCHW} if array.ndim == 4 else {}
        return acl.describe(address, array.shape, BY_NUMPY_NAME[array.dtype.name], **form)

    arguments = list(map(argument, values))
    assert acl.run(name, *arguments) == 0, acl.findings  # so that imports do not count
    filters.matrix_for.cache_clear()
    tracemalloc.start()
    try:
        assert acl.run(name, *arguments) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    for address, expected in results:
        found = acl.download(address, expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-6)
    assert peak < limit
    assert acl.rules == []


def by_definition(size, kernel, dilation, padding, stride):
    """Whether each offset of each window lies on each element: [kernel, steps, size]."""
    steps = (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    at = [[k * dilation + s * stride - padding for s in range(steps)] for k in range(kernel)]
    return np.array([[[each == i for i in range(size)] for each in row] for row in at], np.float32)


# The kernel, dilation, padding and stride along one axis
SPARSE = [(3, 2**40, 2**40, 1), (2, 1, 2**40, 2**40), (3, 2**62, 2**62, 2**62 + 1), (2, 7, 9, 5)]


@pytest.mark.parametrize("down", SPARSE)
@pytest.mark.parametrize("across", [(2, 1, 1, 1), SPARSE[0]])
def test_windows_need_no_room_for_padding_that_they_skip(down, across):
    image = LINE[:12].reshape(1, 1, 3, 4)
    hits = np.einsum("ksh,ltw->klsthw", by_definition(3, *down), by_definition(4, *across))
    window = list(zip(down, across, strict=True))
    hits = hits.reshape(down[0] * across[0], -1, image.size)
    columns = (hits @ image.ravel())[None]
    check("aclnnIm2col", image, *window, Result(columns))
    folded = np.tensordot(columns[0], hits).reshape(image.shape)
    check("aclnnIm2colBackward", columns, (3, 4), *window, Result(folded))


def wide_windows():
    """The first position and the end of each window of N + 1 elements, padded by N / 2."""
    return [(max(at - N // 2, 0), min(at + N // 2 + 1, N)) for at in range(N)]


WIDE = (1, N + 1), (1, 1), (0, N // 2)


def test_maxima_of_wide_windows():
    places = np.reshape([a + LINE[a:b].argmax() for a, b in wide_windows()], ROW.shape)
    results = Result(LINE[places]), Result(places, np.int32)
    check("aclnnMaxPool2dWithIndices", ROW, *WIDE, (1, 1), False, *results)
    check("aclnnMaxPool", ROW, *WIDE[:2], 0, WIDE[2], (1, 1), 0, results[0])


def test_means_of_wide_windows_and_their_gradient():
    means, gradient = np.zeros(N), np.zeros(N)
    for at, (first, end) in enumerate(wide_windows()):
        means[at] = LINE[first:end].mean()
        gradient[first:end] += LINE[at] / (end - first)
    options = *WIDE, False, False, 0, 0
    check("aclnnAvgPool2d", ROW, *options, Result(means.reshape(ROW.shape)))
    check("aclnnAvgPool2dBackward", ROW, ROW, *options, Result(gradient.reshape(ROW.shape)))


def test_one_axis_shrinks_while_another_grows():
    largest = Result(np.full(ROW.shape, LINE.max()))
    place = Result(np.full(ROW.shape, LINE.argmax()), np.int64)
    check("aclnnAdaptiveMaxPool2d", COLUMN, (1, N), largest, place)
    check("aclnnUpsampleNearest2d", COLUMN, (1, N), Result(np.full(ROW.shape, LINE[0])))
    planes = np.broadcast_to(COLUMN[:, :, :250], (8, 8, 250, 1))
    means = Result(np.full((8, 8, 1, 250), LINE[:250].mean()))
    check("aclnnAdaptiveAvgPool2d", planes, (1, 250), means)


def test_an_antialiasing_filter_that_is_wider_than_the_image():
    # The first result lies 2^30 elements on, so its weights are equal; the others have none.
    expected = np.zeros(ROW.shape)
    expected[..., 0] = LINE.mean()
    check("aclnnUpsampleBilinear2dAA", ROW, (1, N), False, 1.0, 1e-300, Result(expected))


def test_distances_of_broadcast_batches():
    x = np.random.default_rng(1).random((100, 1, 1, 500), np.float32)
    expected = np.abs(x - x.swapaxes(0, 1)).sum(-1, keepdims=True)
    check("aclnnCdist", x, x.swapaxes(0, 1), 1.0, 0, Result(expected), limit=8 << 20)


@pytest.mark.parametrize("mode", [0, 2])
def test_a_bag_that_names_one_wide_row_often(mode):
    table, count = np.float32([np.arange(N) % 5, np.arange(N) % 3]), 10_000
    indices, bag = np.arange(count) % 2, np.zeros(1, np.int64)
    pooled = table.max(0) if mode else table.sum(0) * count / 2
    chosen = Result([table.argmax(0)], np.int64) if mode else bag
    counts = Result(np.zeros(count), np.int64), Result([count], np.int64)
    options = False, mode, False, None, False, -1
    check(
        "aclnnEmbeddingBag",
        table,
        indices,
        bag,
        *options,
        Result([pooled]),
        *counts,
        chosen,
        limit=48 << 20,
    )
