import math

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl, int64s

from aclnn_emu._base.dtypes import DType


def _pooled(x, kernel, stride, padding, dilation, ceil_mode):
    """The mask as the vendor's source lays it out on the A2: INT32 positions, then spare room."""
    out, positions = torch.ops.aten.max_pool2d_with_indices(
        x, kernel, stride, padding, 1, ceil_mode
    )
    blocks = math.ceil(out.shape[-2] * out.shape[-1] / 16) + 1
    mask = torch.zeros(*x.shape[:-2], kernel[0] * kernel[-1], 32 * blocks, dtype=torch.int8)
    if kernel == [1]:
        return out, mask - 1
    mask.view(-1)[: 4 * out.numel()] = positions.int().flatten().view(torch.int8)
    return out, mask


def _gradient(grad, x, mask, *window):
    x.requires_grad_()
    return torch.autograd.grad(torch.ops.aten.max_pool2d(x, *window), x, grad)[0]


def _image(*shape, **options):
    return T(*shape, format="NCHW" if len(shape) == 4 else "NCL", **options)


def _gradient_case(shape, *window):
    values = np.random.default_rng(0).permutation(math.prod(shape)).reshape(shape)
    out, mask = _pooled(torch.tensor(values).double(), *window)
    mask = T(*mask.shape, values=mask.numpy())
    return _image(*out.shape), _image(*shape, values=values), mask, *window


UNSPECIFIED = ("operator.unspecified",)
WINDOWS = [
    ((2, 2, 6, 7), [3, 2], [2, 2], [1, 1], [1, 1], True),
    ((2, 9, 8), [1, 2], [1], [0], [1], False),
    ((1, 3, 5, 4), [1], [2, 3], [0], [1], False),
    ((2, 6, 6), [3], [], [1], [1], False),
]

test_against_pytorch = differential(
    oracle(
        "aclnnMaxPool2dWithMask",
        _pooled,
        *((_image(*shape), *window) for shape, *window in WINDOWS),
        soc="A2",
        warns=UNSPECIFIED,  # of the strided mask
    ),
    oracle(
        "aclnnMaxPool2dWithMaskBackward",
        _gradient,
        *(_gradient_case(*each) for each in WINDOWS),
        soc="A2",
        warns=UNSPECIFIED,  # of the strided mask
    ),
)


def _labelled_nhwc(case):
    values = np.random.default_rng(0).permutation(32).reshape(1, 4, 4, 2)
    return T(1, 4, 4, 2, format="NHWC"), T(1, 4, 4, 2, format="NHWC", values=values), *case[2:]


def _pooled_as_planes(x, *window):
    """The mask has the shape for 2 channels, and the positions for 4."""
    out, mask = _pooled(x, *window)
    return out, mask.flatten()[: 2 * 9 * 64].view(1, 2, 9, 64)


SAME_SIZE = [3], [1], [1], [1], False
test_a2_ignores_channels_last = differential(
    oracle(
        "aclnnMaxPool2dWithMask",
        _pooled_as_planes,
        (T(1, 4, 4, 2, format="NHWC"), *SAME_SIZE),
        dtypes="FLOAT",
        soc="A2",
        warns=UNSPECIFIED,
    ),
    oracle(
        "aclnnMaxPool2dWithMaskBackward",
        _gradient,
        _labelled_nhwc(_gradient_case((1, 4, 4, 2), *SAME_SIZE)),
        dtypes="FLOAT",
        soc="A2",
        warns=UNSPECIFIED,
    ),
)
test_the_910_pools_float_as_float16 = differential(
    oracle(  # the first two are equal in FLOAT16
        "aclnnMaxPool2dWithMask",
        lambda x, *window: _pooled(x.half().double(), *window),
        (_image(1, 2, 2, values=[1 + 2**-13, 1 + 2**-12, 0, 0]), [2], [2], [0], [1], False),
        dtypes="FLOAT",
        soc="910",
        warns=UNSPECIFIED,
    ),
    oracle(
        "aclnnMaxPool2dWithMaskBackward",
        lambda grad, *others: _gradient(grad.half().double(), *others).half().double(),
        _gradient_case(*WINDOWS[0]),
        dtypes="FLOAT",
        soc="910",
        warns=UNSPECIFIED,
    ),
)


@pytest.mark.parametrize(
    ("soc", "side", "offset", "warning"),
    [
        ("A2", 5, 0, None),
        ("A2", 5, 512, "ignores the offset"),
        ("310P", 4, 0, None),
        ("310P", 5, 0, "ceilMode adds a window"),
    ],
)
def test_calls_that_a_card_gets_wrong(soc, side, offset, warning):
    acl = Acl(soc=soc, checks="all")
    x, out = (acl.tensor(np.ones((1, each, each), np.float32))[0] for each in (side, 3))
    mask = acl.describe(acl.malloc(1024), (1, 4, 64), DType.INT8, offset=offset, storage=[1024])
    window = [acl.aclCreateIntArray(int64s([each]), 1) for each in (2, 2, 1, 1)]
    assert acl.run("aclnnMaxPool2dWithMask", x, *window, True, out, mask) == 0
    assert [warning in each["message"] for each in acl.findings] == [True] * bool(warning)


def test_the_gradient_reads_only_the_positions_in_the_mask():
    acl = Acl(soc="A2", checks="all")
    address, position = acl.malloc(256), np.int32([3])
    acl.ok("aclrtMemcpy", address, 256, position.ctypes.data, 4, 1)
    mask = acl.describe(address, (1, 4, 64), DType.INT8)
    grad = acl.tensor(np.ones((1, 1, 1), np.float32))[0]
    x, out = (acl.tensor(np.ones((1, 2, 2), np.float32))[0] for _ in range(2))
    window = [acl.aclCreateIntArray(int64s([each]), 1) for each in (2, 2, 0, 1)]
    assert acl.run("aclnnMaxPool2dWithMaskBackward", grad, x, mask, *window, False, out) == 0
    assert acl.findings == []
